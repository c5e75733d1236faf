"""Runs turns on a pi subprocess in RPC mode."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from chat.agents.driver import (
    AgentError,
    DriverConfig,
    DriverEvent,
    ModelInfo,
    Prompt,
    ToolRequest,
)
from chat.agents.pi.reply import PiEventReader
from chat.agents.pi.sessions import HistoryState, get_session_directory, prepare_session
from chat.agents.pi.tools import build_tool_request
from chat.agents.process import AgentProcess
from chat.agents.provider_errors import describe_history_loss
from chat.runtime.executors import run_in_read_pool

PERMISSION_EXTENSION_NAME = "superchat-gate"
PERMISSION_EXTENSION_FILE = Path(__file__).with_name("pi_permissions.ts")
RECOVERY_EXTENSION_FILE = Path(__file__).with_name("superchat_recovery.ts")
GUEST_EXTENSION_FILE = Path(__file__).with_name("pi_guest.ts")
DIALOG_METHODS = ("confirm", "select", "input", "editor")
START_TIMEOUT_SECONDS = 60
# Extensions stay enabled, because they can register providers. The empty prompt overrides APPEND_SYSTEM.md.
ONESHOT_OPTIONS = (
    *("--no-session", "--no-tools", "--no-mcp", "--no-context-files", "--no-skills", "--no-prompt-templates"),
    *("--append-system-prompt", ""),
)
STANDARD_EFFORTS = ("off", "minimal", "low", "medium", "high")
EXTENDED_EFFORTS = ("xhigh", "max")  # Only for a model that lists them in `thinkingLevelMap`.


class PiDriver:
    runs_tools_without_approval = False

    def __init__(self, config: DriverConfig) -> None:
        self._config = config
        self._process = AgentProcess(config)

    async def run(self, prompt: Prompt) -> AsyncGenerator[DriverEvent]:
        is_prompt_accepted, reader, transcript = False, PiEventReader(), ""
        if not self._process.is_alive:
            transcript = await self._prepare_history(prompt)
            await self._start_process([*self._build_context_options(prompt), *self._build_model_options()])
        message = {"message": transcript + prompt.text, "images": build_image_parts(prompt)}
        self._process.send({"type": "prompt", **message, "streamingBehavior": "followUp"})
        if transcript:
            for note in reader.writer.write_note(describe_history_loss()):
                yield note
        while True:
            rpc_message = await self._process.receive()
            match rpc_message.get("type"):
                case "response" if rpc_message.get("command") == "prompt":
                    if _get_response_data(rpc_message).get("disposition") == "handled":
                        raise AgentError(_("One of pi's extensions took the message, so pi did not answer."))
                    is_prompt_accepted = True
                case "extension_ui_request":
                    if request := self._handle_dialog(rpc_message):
                        yield request
                # An extension may have started a run between turns, which ends before the prompt is accepted.
                case "agent_settled" if is_prompt_accepted:
                    for event in chain(reader.read(rpc_message), reader.finish()):
                        yield event
                    return
                case _ if is_prompt_accepted:
                    for event in reader.read(rpc_message):
                        yield event

    async def list_models(self) -> list[ModelInfo]:
        # No `--model` option, because an invalid model id would prevent pi from starting.
        await self._start_process(ONESHOT_OPTIONS)
        return [
            _parse_model_info(row)
            for row in (await self._send_request("get_available_models")).get("models", [])
        ]

    async def close(self) -> None:
        self._process.send({"type": "abort"})
        await self._process.terminate()

    async def _prepare_history(self, prompt: Prompt) -> str:
        """Return the transcript that replaces a lost history, or "" if nothing was lost."""
        if self._config.tools_disabled:
            return ""
        assert self._config.workspace
        state = await run_in_read_pool(prepare_session, self._config.context, self._config.workspace)
        return "" if state is HistoryState.COMPLETE else await run_in_read_pool(prompt.load_transcript)

    def _build_context_options(self, prompt: Prompt) -> Sequence[str]:
        if not self._config.tools_disabled:
            session_options = (
                "--session-dir",
                str(get_session_directory()),
                "--session-id",
                self._config.context,
            )
            return (
                *session_options,
                "--extension",
                str(RECOVERY_EXTENSION_FILE),
                *self._build_guest_options(),
            )
        # Passed as a file, because arguments have a length limit and are visible to other users.
        assert self._config.workspace
        system_prompt_path = self._config.workspace / "system.md"
        system_prompt_path.write_text(prompt.system or "Answer the message.", encoding="utf-8")
        return (*ONESHOT_OPTIONS, "--system-prompt", str(system_prompt_path))

    def _build_guest_options(self) -> Sequence[str]:
        """The empty prompt options override the owner's SYSTEM.md and APPEND_SYSTEM.md."""
        if not self._config.guest:
            return ()
        return (
            *("--no-context-files", "--no-skills", "--extension", str(GUEST_EXTENSION_FILE)),
            *("--system-prompt", "", "--append-system-prompt", str(self._config.guest_context_file or "")),
        )

    def _build_model_options(self) -> Iterator[str]:
        if self._config.model:
            yield from ("--model", self._config.model)
        if self._config.effort:
            yield from ("--thinking", self._config.effort)

    async def _start_process(self, options: Sequence[str]) -> None:
        await self._process.terminate()
        self._process = AgentProcess(self._config)
        command = self._config.command or ["pi"]
        await self._process.start(
            [*command, "--mode", "rpc", "--offline", "--extension", str(PERMISSION_EXTENSION_FILE), *options]
        )
        try:
            commands = (await self._send_request("get_commands")).get("commands", [])
        except AgentError as error:
            if "SyntaxError" in str(error):
                raise AgentError(_("pi needs Node 22.19 or newer, and the one on PATH is older.")) from error
            raise
        if not any(entry.get("name") == PERMISSION_EXTENSION_NAME for entry in commands):
            raise AgentError(_("pi did not load Superchat's permission extension, so no prompt was sent."))
        self._process.clear_stderr()

    async def _send_request(self, command: str) -> dict[str, Any]:
        """Call this only before the first prompt: events that arrive before the response are dropped."""
        self._process.send({"type": command})
        try:
            async with asyncio.timeout(START_TIMEOUT_SECONDS):
                while (rpc_message := await self._process.receive()).get("command") != command:
                    self._handle_dialog(rpc_message)
        except TimeoutError:
            raise AgentError(_("pi did not start within %d seconds.") % START_TIMEOUT_SECONDS) from None
        return _get_response_data(rpc_message)

    def _handle_dialog(self, rpc_message: dict[str, Any]) -> ToolRequest | None:
        if rpc_message.get("method") not in DIALOG_METHODS:
            return None
        process, response = self._process, {"type": "extension_ui_response", "id": rpc_message["id"]}
        if rpc_message.get("title") != PERMISSION_EXTENSION_NAME:
            process.send({**response, "cancelled": True})  # No user can answer another extension's dialog.
            return None

        def answer(denial_reason: str | None) -> None:
            process.send({**response, "value": "allow" if denial_reason is None else denial_reason})

        assert self._config.workspace
        home = Path(self._config.env.get("HOME") or Path.home())
        return build_tool_request(
            json.loads(rpc_message["placeholder"]), self._config.workspace, home, answer
        )


def build_image_parts(prompt: Prompt) -> list[dict[str, str]]:
    return [
        {"type": "image", "data": image.base64, "mimeType": image.content_type} for image in prompt.images
    ]


def _parse_model_info(row: dict[str, Any]) -> ModelInfo:
    levels = dict.fromkeys(STANDARD_EFFORTS, "") | (row.get("thinkingLevelMap") or {})
    efforts = [effort for effort in (*STANDARD_EFFORTS, *EXTENDED_EFFORTS) if levels.get(effort) is not None]
    provider, name = row["provider"], row.get("name") or row["id"]
    return ModelInfo(f"{provider}/{row['id']}", name, provider, efforts if row.get("reasoning") else ())


def _get_response_data(response: dict[str, Any]) -> dict[str, Any]:
    if not response.get("success"):
        raise AgentError(str(response.get("error")))
    return response.get("data") or {}
