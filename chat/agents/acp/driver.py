"""Runs turns on an agent that implements the Agent Client Protocol."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from acp import RequestError
from django.utils.translation import gettext as _

from chat.agents.acp.client import EventCollector
from chat.agents.acp.connection import IMAGES_OMITTED_NOTE, AcpConnection
from chat.agents.acp.json_rpc import AUTH_REQUIRED_CODE
from chat.agents.acp.presets import get_preset
from chat.agents.acp.session_ids import SessionIdStore
from chat.agents.driver import (
    AgentError,
    DriverConfig,
    DriverEvent,
    ModelInfo,
    Prompt,
    ToolRequest,
    ToolResult,
    Usage,
)
from chat.agents.provider_errors import UNRELATED_ERROR_PATTERN, describe_abnormal_stop, describe_history_loss
from chat.models import Permissions
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import cancel_tasks

START_TIMEOUT_SECONDS = 60


class AcpDriver:
    runs_tools_without_approval = True

    def __init__(self, config: DriverConfig) -> None:
        self._config = replace(config, permissions=Permissions.READ_ONLY) if config.tools_disabled else config
        self._preset = get_preset(config.preset, config.command)
        self._session_store = SessionIdStore(config, self._preset.get_fixed_mode(self._config))
        self._connection: AcpConnection | None = None
        self._has_stored_session = False  # The context has had an ACP session, with any agent.

    async def run(self, prompt: Prompt) -> AsyncGenerator[DriverEvent]:
        if self._config.guest and not self._preset.supports_guests:
            params = {"agent": self._preset.label, "behavior": self._preset.permission_gaps}
            raise AgentError(_("%(agent)s does not answer guests, because it %(behavior)s.") % params)
        connection = await self._prepare_session()
        collector = connection.client.collector = EventCollector(connection.session_id)
        turn_task = asyncio.create_task(self._run_turn(connection, collector, prompt))
        turn_task.add_done_callback(lambda _task: collector.events.put_nowait(None))
        try:
            lacks_sandbox = False
            while event := await collector.events.get():
                if self._config.tools_disabled and isinstance(event, ToolRequest):
                    event.answer("No tools.")
                    continue
                if isinstance(event, ToolResult):
                    # A successful tool call could leak file contents into the reply.
                    if self._config.tools_disabled and not event.failed:
                        raise AgentError(_("The agent used a tool where it may use none."))
                    lacks_sandbox |= event.failed and "sandbox" in event.output.lower()
                yield event
            collector.end_message()
            if lacks_sandbox and (hint := self._preset.describe_missing_sandbox(self._config.env)):
                collector.write_note(hint)
            while not collector.events.empty():
                if event := collector.events.get_nowait():
                    yield event
            yield await self._compute_usage(connection, collector)
            if cause := _check_stop_reason(turn_task.result()):
                yield collector.build_incomplete_note(cause)
        finally:
            connection.client.collector = None
            await cancel_tasks([turn_task])

    async def list_models(self) -> list[ModelInfo]:
        try:
            await self.close()  # Probing models must not change the model of an open session.
            async with self._connect() as connection:
                await connection.open_session()
                return await connection.options.list_models()
        finally:
            await self.close()

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()
            self._connection = None

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[AcpConnection]:
        """Yield a connection, starting the agent if needed. The block has `START_TIMEOUT_SECONDS`."""
        if self._connection and not self._connection.rpc.process.is_alive:
            await self.close()
        is_new = self._connection is None
        connection = self._connection = self._connection or AcpConnection(self._config, self._preset)
        try:
            with connection.rpc.translate_errors():
                async with asyncio.timeout(START_TIMEOUT_SECONDS):
                    if is_new:
                        await connection.start()
                    yield connection
        except TimeoutError:
            cause = _("The agent was not ready within %d seconds. Check that its command speaks ACP.")
            raise AgentError(cause % START_TIMEOUT_SECONDS) from None

    async def _prepare_session(self) -> AcpConnection:
        """Return a connection that is ready for a prompt, in the stored session if that can be reopened."""
        async with self._connect() as connection:
            if connection.session_id and not self._config.tools_disabled:
                await connection.set_mode()
                return connection
            self._has_stored_session = not self._config.tools_disabled and await run_in_read_pool(
                self._session_store.load
            )
            if self._session_store.session_id:
                try:
                    await connection.reopen_session(self._session_store.session_id)
                except ConnectionError:  # A corrupt session may crash the agent.
                    await self.close()
        async with self._connect() as connection:
            await _configure_session(
                connection, open_new=self._config.tools_disabled or not connection.session_id
            )
        return connection

    async def _run_turn(self, connection: AcpConnection, collector: EventCollector, prompt: Prompt) -> str:
        """Return the stop reason."""
        store, preamble = self._session_store, ""
        if not self._config.tools_disabled and connection.session_id != store.session_id:
            preamble = await run_in_read_pool(prompt.load_transcript)
            if preamble or self._has_stored_session:
                collector.write_note(describe_history_loss())
            await self._store_session(connection)
        elif store.is_stale:
            if preamble := await run_in_read_pool(prompt.load_transcript):
                collector.write_note(
                    _("The agent's history lacks some turns, so it was given the latest messages.")
                )
            await self._save_session_state()
        connection.rpc.result_usage = None
        try:
            stop_reason = await _send_prompt(connection, replace(prompt, text=preamble + prompt.text))
        except AgentError as error:
            if self._config.tools_disabled or not _may_be_input_rejection(error):
                raise
            may_recover = (prompt.images or store.has_failed_prompt) and not collector.has_output
            store.has_failed_prompt = True
            await self._save_session_state()
            if may_recover:
                return await self._retry_in_new_session(connection, collector, prompt)
            raise
        if store.has_failed_prompt:
            store.has_failed_prompt = False
            await self._save_session_state()
        return stop_reason

    async def _retry_in_new_session(
        self, connection: AcpConnection, collector: EventCollector, prompt: Prompt
    ) -> str:
        """ACP cannot remove rejected input from a history. The new session is stored only on success."""
        async with self._connect():
            await _configure_session(connection, open_new=True)
        collector.session_id = connection.session_id
        text = (
            await run_in_read_pool(prompt.load_transcript)
            + prompt.text
            + (IMAGES_OMITTED_NOTE if prompt.images else "")
        )
        stop_reason = await _send_prompt(connection, Prompt(text))
        await self._store_session(connection)
        collector.write_note(
            _(
                "The model's provider rejected an image or an earlier message, so the agent continued "
                "in a new session, with only the text of the latest messages."
            )
        )
        return stop_reason

    async def _store_session(self, connection: AcpConnection) -> None:
        store = self._session_store
        store.session_id, store.cost, store.has_failed_prompt = connection.session_id, 0, False
        await self._save_session_state()

    async def _compute_usage(self, connection: AcpConnection, collector: EventCollector) -> Usage:
        cost, store = 0.0, self._session_store
        if (total_cost := collector.total_cost) is not None:
            # A lower total means that the agent's process restarted and reset it.
            cost, store.cost = total_cost - store.cost if total_cost >= store.cost else total_cost, total_cost
            await self._save_session_state()
        match None if collector.has_token_usage else connection.rpc.result_usage:
            case {"totalTokens": int(total_tokens), "outputTokens": int(output_tokens)} if (
                0 <= output_tokens <= total_tokens
            ):
                return Usage(total_tokens - output_tokens, output_tokens, cost)
        return Usage(0, 0, cost)

    async def _save_session_state(self) -> None:
        if not self._config.tools_disabled:
            await run_in_read_pool(self._session_store.save)


async def _configure_session(connection: AcpConnection, open_new: bool) -> None:
    if open_new:
        await connection.open_session()
    await connection.select_model()
    await connection.set_mode()


async def _send_prompt(connection: AcpConnection, prompt: Prompt) -> str:
    with connection.rpc.translate_errors():
        return await connection.prompt(prompt)


def _may_be_input_rejection(error: AgentError) -> bool:
    is_error_response = (
        isinstance(cause := error.__cause__, RequestError) and cause.code != AUTH_REQUIRED_CODE
    )
    return is_error_response and not UNRELATED_ERROR_PATTERN.search(str(error))


def _check_stop_reason(stop_reason: str) -> str:
    """Return why the reply is incomplete, or "" if it is complete. Raise `AgentError` if the turn failed."""
    match stop_reason:
        case "end_turn":
            return ""
        case "max_tokens" | "max_turn_requests":
            return _("The agent reached its limit for one turn. Tell it to continue.")
        case "cancelled":
            return _("The agent ended the turn before it had finished.")
        case "refusal":
            raise AgentError(_("The agent's model refused to answer."))
    raise AgentError(describe_abnormal_stop("stopReason", stop_reason))
