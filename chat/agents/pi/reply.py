"""Converts pi's events, which are the same over RPC and in an extension, to driver events."""

from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from chat.agents.driver import AgentError, DriverEvent, KeepAlive, ToolResult, Usage
from chat.agents.provider_errors import describe_abnormal_stop, describe_length_limit, format_provider_error
from chat.agents.reply_writer import ReplyWriter

REMOVAL_ENTRY_TYPE = "superchat-removal"  # superchat_recovery.ts appends entries of this type.


class PiEventReader:
    """Joins a turn's assistant messages into one text."""

    def __init__(self) -> None:
        self.failure = ""
        self.writer = ReplyWriter()
        self._is_streaming = False
        self._has_deltas = False
        self._is_truncated = False
        self._is_superseded = False  # The next message replaces the previous message.
        self._removed_kinds: set[str] = set()

    def read(self, event: dict[str, Any]) -> Iterator[DriverEvent]:
        match event:
            case {"type": "message_update", "assistantMessageEvent": update}:
                yield from self._start_message()
                yield from self._read_update(update)
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                yield from self._start_message()
                yield from self._end_message(message)
            case {"type": "tool_execution_end", "toolCallId": str(call_id)}:
                yield ToolResult(call_id, _extract_text(event.get("result")), bool(event.get("isError")))
            case {"type": "tool_execution_update"}:
                yield KeepAlive()
            case {"type": "compaction_end", "willRetry": True}:
                self._is_superseded |= self._is_truncated
            case {"type": "entry_appended", "entry": entry} if (
                _get_nested_value(entry, str, "customType") == REMOVAL_ENTRY_TYPE
            ):
                self._removed_kinds.add(_get_nested_value(entry, str, "data", "kind"))
            case {"type": "agent_settled", "aborted": True}:
                self.failure = self.failure or _("pi was aborted before it finished.")

    def finish(self) -> Iterator[DriverEvent]:
        """Yield the last events after `agent_settled`, or raise `AgentError` if the last message failed."""
        if "images" in self._removed_kinds:
            yield from self.writer.write_note(
                _("The model's provider rejected an image, so it was left out.")
            )
        if "messages" in self._removed_kinds:
            yield from self.writer.write_note(
                _("The model's provider rejected an earlier message or tool result, so it was left out.")
            )
        if self.failure:
            raise AgentError(self.failure)
        if self._is_truncated:
            yield self.writer.build_incomplete_note(describe_length_limit())

    def _start_message(self) -> Iterator[DriverEvent]:
        """Discards a failed message's text only when pi retries, because otherwise it is the only output."""
        if not self._is_streaming:
            yield from self.writer.discard_message() if self._is_superseded else self.writer.end_message()
            self._is_streaming, self._has_deltas = True, False

    def _read_update(self, update: object) -> Iterator[DriverEvent]:
        match update:
            case {"type": "text_delta", "delta": str(text)}:
                self._has_deltas |= bool(text)
                yield from self.writer.write(text)
            case {"type": "thinking_start"}:
                self.writer.record_reasoning()
        yield KeepAlive()

    def _end_message(self, message: dict[str, Any]) -> Iterator[DriverEvent]:
        if not self._has_deltas:
            yield from self.writer.write(_extract_text(message))
        yield from self.writer.flush()
        stop_reason = _get_nested_value(message, str, "stopReason")
        if stop_reason in ("stop", "toolUse", "length"):
            self.failure = ""
        elif stop_reason in ("error", "aborted"):
            self.failure = format_provider_error(
                str(message.get("errorMessage") or _("pi gave up without a reason."))
            )
        else:
            self.failure = describe_abnormal_stop("stopReason", stop_reason)
        self._is_streaming, self._is_superseded = False, bool(self.failure)
        self._is_truncated = stop_reason == "length"
        usage = message.get("usage")
        input_tokens = sum(
            _get_nested_value(usage, int, field) for field in ("input", "cacheRead", "cacheWrite")
        )
        cost = _get_nested_value(usage, float, "cost", "total") or _get_nested_value(
            usage, int, "cost", "total"
        )
        yield Usage(input_tokens, _get_nested_value(usage, int, "output"), cost)


def _extract_text(message: object) -> str:
    parts = _get_nested_value(message, list, "content")
    return "".join(
        _get_nested_value(part, str, "text")
        for part in parts
        if _get_nested_value(part, str, "type") == "text"
    )


def _get_nested_value[Value](value: object, expected_type: type[Value], *keys: str) -> Value:
    """Return `expected_type()` if the value is missing or mistyped, as any extension may have made it."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, expected_type) else expected_type()
