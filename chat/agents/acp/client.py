"""Converts an ACP agent's session updates and permission requests to driver events."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from acp import schema

from chat.agents.acp.tools import ToolCall, ToolUpdate
from chat.agents.driver import DriverEvent, KeepAlive, ToolUse, Usage
from chat.agents.reply_writer import ReplyWriter


class EventCollector:
    """Queues one turn's events. Handlers run concurrently, so each queues its event before any `await`."""

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.events: asyncio.Queue[DriverEvent | None] = asyncio.Queue()
        self.total_cost: float | None = None
        self.has_token_usage = False
        self._calls: dict[str, ToolCall] = {}
        self._emitted_uses: dict[str, ToolUse] = {}
        self._finalized_call_ids: set[str] = set()  # Calls that later updates must not emit a `ToolUse` for.
        self._writer = ReplyWriter()
        self._message_id = ""
        self._has_reasoning = False  # A thought chunk arrived since the last text chunk.
        self.has_output = False  # The agent has written text or called a tool.

    def handle_update(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._write_text(text, update.message_id or "")
            case schema.AgentThoughtChunk():
                self._has_reasoning = True
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._handle_tool_update(update)
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)):
                self.total_cost = amount
            case schema.SessionUpdateTokenUsage(usage=usage):
                self.has_token_usage = True
                self.events.put_nowait(Usage(usage.input_tokens or 0, usage.output_tokens or 0))
        self.events.put_nowait(KeepAlive())

    def write_note(self, text: str) -> None:
        """Append `text` to the reply as a paragraph from Superchat."""
        self._queue_events(self._writer.write_note(text))

    def end_message(self) -> None:
        self._queue_events(self._writer.end_message())

    def build_incomplete_note(self, cause: str) -> DriverEvent:
        return self._writer.build_incomplete_note(cause)

    async def request_permission(self, update: ToolUpdate) -> bool:
        approval_future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def answer(denial_reason: str | None) -> None:
            if not approval_future.done():
                approval_future.set_result(denial_reason is None)

        self._finalized_call_ids.add(update.tool_call_id)
        self.events.put_nowait(self._merge_tool_update(update).build_request(answer))
        return await approval_future

    def _write_text(self, text: str, message_id: str) -> None:
        if not text:
            return
        if message_id != self._message_id:
            self.end_message()
        if self._has_reasoning:
            self._writer.record_reasoning()
        self._message_id, self._has_reasoning, self.has_output = message_id, False, True
        self._queue_events(self._writer.write(text))

    def _queue_events(self, events: Iterable[DriverEvent]) -> None:
        for event in events:
            self.events.put_nowait(event)

    def _merge_tool_update(self, update: ToolUpdate) -> ToolCall:
        if update.tool_call_id not in self._calls:
            self._calls[update.tool_call_id] = ToolCall(update.tool_call_id)
            self.has_output = True
            self.end_message()
        tool_call = self._calls[update.tool_call_id]
        tool_call.merge(update)
        return tool_call

    def _handle_tool_update(self, update: ToolUpdate) -> None:
        tool_call = self._merge_tool_update(update)
        tool_use = tool_call.build_use()
        if tool_use.call_id not in self._finalized_call_ids and tool_use != self._emitted_uses.get(
            tool_use.call_id
        ):
            self._emitted_uses[tool_use.call_id] = tool_use
            self.events.put_nowait(tool_use)
        if result := tool_call.build_result():
            self._finalized_call_ids.add(tool_use.call_id)
            self.events.put_nowait(result)


class AcpClient:
    """Outside a turn, such as during a history replay, updates are dropped and requests are denied."""

    def __init__(self) -> None:
        self.collector: EventCollector | None = None

    async def session_update(self, session_id: str, update: object, **meta: Any) -> None:
        if self.collector:
            self.collector.handle_update(update if session_id == self.collector.session_id else None)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: Sequence[schema.PermissionOption],
        **meta: Any,
    ) -> schema.RequestPermissionResponse:
        is_allowed = self.collector and await self.collector.request_permission(tool_call)
        # Never an "always" option: the agent would reuse that answer for other turns and other users.
        kind = "allow_once" if is_allowed else "reject_once"
        if selected_option := next((option for option in options if option.kind == kind), None):
            outcome = schema.AllowedOutcome(outcome="selected", option_id=selected_option.option_id)
            return schema.RequestPermissionResponse(outcome=outcome)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
