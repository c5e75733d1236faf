"""The state of one ACP tool call, merged from the agent's successive updates."""

import json
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from acp import schema

from chat.agents.driver import ToolEffect, ToolRequest, ToolResult, ToolUse
from chat.agents.previews import format_argument, format_changed_lines

# A search pattern can match any path and a move has two paths, so those kinds are `ToolEffect.OTHER`.
EFFECT_BY_KIND = {"read": ToolEffect.READ, "edit": ToolEffect.CHANGE}
PATH_ARGUMENTS = ("file_path", "filePath", "path")

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class ToolCall:
    def __init__(self, call_id: str) -> None:
        self._state = schema.ToolCallUpdate(tool_call_id=call_id)

    def merge(self, update: ToolUpdate) -> None:
        fields = {name: getattr(update, name) for name in schema.ToolCallUpdate.model_fields}
        self._state = self._state.model_copy(
            update={name: value for name, value in fields.items() if value not in (None, {}, [])}
        )

    def build_use(self) -> ToolUse:
        state = self._state
        tool = state.name or (state.kind if state.kind != "other" else None) or state.title or "tool"
        title = state.title if state.title != tool else ""
        subject = self._get_command() or "\n".join(self._get_paths()) or title or ""
        effect, paths = (
            ToolEffect.OTHER
            if self._get_command()
            else EFFECT_BY_KIND.get(state.kind or "", ToolEffect.OTHER),
            self._get_paths(),
        )
        path = Path(paths[0]) if effect is not ToolEffect.OTHER and len(paths) == 1 else None
        if path and (not path.is_absolute() or ".." in path.parts or "\0" in paths[0]):
            path = None  # The path is ambiguous: the agent may resolve it differently.
        return ToolUse(state.tool_call_id, tool, self._get_arguments(), subject, effect, path)

    def build_request(self, answer: Callable[[str | None], None]) -> ToolRequest:
        tool_use, paths = self.build_use(), self._get_paths()
        subject, preview = tool_use.subject or tool_use.tool, "\n".join(self._build_preview_lines())
        if tool_use.arguments and not (self._get_command() or paths):
            subject, preview = json.dumps(tool_use.arguments, ensure_ascii=False, indent=2), ""
        return ToolRequest(
            tool_use.call_id,
            tool_use.tool,
            tool_use.arguments,
            tool_use.effect,
            tool_use.path,
            subject,
            preview,
            answer,
        )

    def build_result(self) -> ToolResult | None:
        state = self._state
        if state.status not in ("completed", "failed"):
            return None
        blocks = [item.content for item in state.content or () if item.type == "content"]
        output = "\n".join(block.text for block in blocks if block.type == "text")
        return ToolResult(
            state.tool_call_id, output or _format_value(state.raw_output), state.status == "failed"
        )

    def _get_arguments(self) -> dict[str, Any]:
        raw_input = self._state.raw_input
        return raw_input if isinstance(raw_input, dict) else {} if raw_input is None else {"input": raw_input}

    def _get_command(self) -> str:
        command = self._get_arguments().get("command")
        return shlex.join(map(str, command)) if isinstance(command, list) else _format_value(command)

    def _get_diffs(self) -> list[schema.FileEditToolCallContent]:
        return [item for item in self._state.content or () if item.type == "diff"]

    def _get_paths(self) -> list[str]:
        reported_paths = [item.path for item in self._state.locations or ()] + [
            item.path for item in self._get_diffs()
        ]
        argument_paths = [str(path) for path in map(self._get_arguments().get, PATH_ARGUMENTS) if path]
        return list(dict.fromkeys(reported_paths or argument_paths))

    def _build_preview_lines(self) -> Iterator[str]:
        """Yield every argument that the subject and the diffs do not show, then the diffs."""
        diffs = self._get_diffs()
        displayed_values = [text for diff in diffs for text in (diff.old_text, diff.new_text)]
        displayed_values += self._get_paths()
        other_arguments = (
            item
            for item in self._get_arguments().items()
            if item[0] != "command" and item[1] not in displayed_values
        )
        # Shortest first, so that a long argument cannot hide a working directory or a sandbox override.
        yield from sorted((format_argument(name, value) for name, value in other_arguments), key=len)
        for diff in diffs:
            if len(self._get_paths()) > 1:
                yield f"@@ {diff.path}"
            yield from format_changed_lines("-", diff.old_text or "")
            yield from format_changed_lines("+", diff.new_text or "")


def _format_value(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
