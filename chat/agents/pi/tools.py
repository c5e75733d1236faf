"""Classifies calls to pi's built-in tools. Any other tool has `ToolEffect.OTHER`."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from chat.agents.driver import ToolEffect, ToolRequest
from chat.agents.previews import format_argument, format_changed_lines

EFFECT_BY_TOOL = {
    "read": ToolEffect.READ,
    "ls": ToolEffect.READ,
    "grep": ToolEffect.READ,
    "find": ToolEffect.READ,
    "write": ToolEffect.CHANGE,
    "edit": ToolEffect.CHANGE,
}
SHELL_TOOLS = ("bash", "powershell")
# For a missing file pi tries other spellings of accents, spaces and apostrophes.
UNAMBIGUOUS_PATH_PATTERN = re.compile(r"[!-&(-~]*")


def build_tool_request(
    tool_call: Mapping[str, Any], workspace: Path, home: Path, answer: Callable[[str | None], None]
) -> ToolRequest:
    tool, arguments = str(tool_call["tool"]), tool_call["input"]
    effect = EFFECT_BY_TOOL.get(tool, ToolEffect.OTHER)
    subject = get_tool_subject(tool, arguments)
    path = (
        None
        if effect is ToolEffect.OTHER
        else _resolve_path(subject, workspace, home, must_exist=tool != "write")
    )
    return ToolRequest(
        str(tool_call["id"]), tool, arguments, effect, path, subject, _build_preview(tool, arguments), answer
    )


def get_tool_subject(tool: str, arguments: Mapping[str, Any]) -> str:
    if tool in EFFECT_BY_TOOL:
        return str(arguments.get("path") or ".")
    if tool in SHELL_TOOLS:
        return str(arguments.get("command"))
    return json.dumps(arguments, ensure_ascii=False, indent=2)


def _resolve_path(raw_path: str, workspace: Path, home: Path, must_exist: bool) -> Path | None:
    """Resolve `raw_path` as pi does, collapsing `..` before symlinks. Returns None if it is ambiguous."""
    if raw_path.startswith(("@", "file:")) or not raw_path.isprintable():
        return None
    is_in_home = raw_path == "~" or raw_path.startswith("~/")
    path = Path(os.path.normpath(f"{home}/{raw_path[1:]}" if is_in_home else workspace / raw_path))
    is_unambiguous = not must_exist or UNAMBIGUOUS_PATH_PATTERN.fullmatch(raw_path) or os.path.lexists(path)
    return path if is_unambiguous else None


def _build_preview(tool: str, arguments: Mapping[str, Any]) -> str:
    if tool == "write":
        changes = [("+", arguments.get("content"))]
    elif tool == "edit":
        raw_edits = arguments.get("edits")
        edits = (
            [edit for edit in raw_edits if isinstance(edit, Mapping)] if isinstance(raw_edits, list) else []
        )
        changes = [
            (sign, edit.get(key))
            for edit in edits or [arguments]
            for sign, key in (("-", "oldText"), ("+", "newText"))
        ]
    else:
        displayed_names = ("path", "command") if tool in (*EFFECT_BY_TOOL, *SHELL_TOOLS) else arguments
        return "\n".join(
            format_argument(name, value) for name, value in arguments.items() if name not in displayed_names
        )
    return "\n".join(line for sign, text in changes for line in format_changed_lines(sign, str(text or "")))
