"""Formats the lines of a tool call's preview, which an approval request shows."""

import json


def format_changed_lines(sign: str, text: str) -> list[str]:
    """Splits on line feeds only, so that the approval can show every other control character."""
    return [f"{sign} {line}" for line in text.removesuffix("\n").split("\n")] if text else []


def format_argument(name: str, value: object) -> str:
    return f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
