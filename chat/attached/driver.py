"""Converts one exchange with the terminal to driver events."""

from collections.abc import AsyncGenerator

from django.utils.translation import gettext as _

from chat.agents.driver import AgentError, DriverConfig, DriverEvent, KeepAlive, ModelInfo, Prompt, ToolUse
from chat.agents.pi.driver import build_image_parts
from chat.agents.pi.reply import PiEventReader
from chat.agents.pi.tools import get_tool_subject
from chat.attached.connection import Exchange, Frame, TerminalConnection, terminal_connections
from chat.dispatch.jobs import TurnJob
from chat.runtime.supervisor import run_with_retry
from chat.turns.actions import stop_turn


class AttachedDriver:
    runs_tools_without_approval = True

    def __init__(self, config: DriverConfig) -> None:
        self._config = config

    async def run(self, prompt: Prompt) -> AsyncGenerator[DriverEvent]:
        connection = terminal_connections.get(self._config.agent_id)
        if not (connection and (job := connection.jobs.get(self._config.context))):
            raise AgentError(_("An attached pi only answers messages. Choose another agent for this."))
        exchange = connection.exchanges.get(job.turn.message.public_id) or await _start_exchange(
            connection, job, prompt
        )
        reader, event_index = PiEventReader(), 0
        while True:
            if event_index == len(exchange.events):
                await connection.wait_for_activity()
                yield KeepAlive()
                continue
            pi_event, event_index = exchange.events[event_index], event_index + 1
            match pi_event:
                case {"type": "tool_execution_start", "toolCallId": str(call_id), "toolName": str(tool)}:
                    arguments = pi_event["args"] if isinstance(pi_event.get("args"), dict) else {}
                    yield ToolUse(call_id, tool, arguments, get_tool_subject(tool, arguments))
                case {"type": "end", "how": "aborted"}:
                    await run_with_retry(stop_turn, job.turn.pk)  # Stopping the turn cancels this task.
                    while True:
                        await connection.wait_for_activity()
                case {"type": "end", "how": "answered"}:
                    for event in reader.finish():
                        yield event
                    return
                case {"type": "end", "how": reason}:
                    raise AgentError(_describe_failure(reason))
                case _:
                    for event in reader.read(dict(pi_event)):
                        yield event

    async def list_models(self) -> list[ModelInfo]:
        return []  # The model is selected in the terminal.

    async def close(self) -> None:
        """Do nothing, as the user owns the pi process. `execute_turn` aborts its run after the turn ends."""


async def _start_exchange(connection: TerminalConnection, job: TurnJob, prompt: Prompt) -> Exchange:
    if job.turn.message.place.is_terminal:
        raise AgentError(_("The terminal no longer has the reply. Type the message there again."))
    if not connection.client:
        raise AgentError(_("pi left before it got the message."))
    frame = _build_prompt_frame(job, prompt)
    exchange = connection.exchanges[job.turn.message.public_id] = Exchange(prompt=frame)
    await connection.send(frame)
    return exchange


def _build_prompt_frame(job: TurnJob, prompt: Prompt) -> Frame:
    message = job.turn.message
    title = "panel" if message.place.is_panel else f"{message.place.type}/{message.place.name}"
    return {
        "type": "prompt",
        "id": message.public_id,
        "title": f"{title} ({message.sender_name})" if message.from_guest else title,
        "body": "\n".join(filter(None, [message.text, *(f"[{file.name}]" for file in job.files)])),
        "text": prompt.text,
        "images": build_image_parts(prompt),
    }


def _describe_failure(reason: str) -> str:
    causes = {
        "quit": _("pi was closed before it finished. It may already have acted."),
        "replaced": _("Another terminal took over before pi finished. It may already have acted."),
        "refused": _("pi could not start on the message. Its terminal says why."),
    }
    default_cause = _(
        "The connection to pi was lost. It may already have acted. If it returns with the reply, you get it."
    )
    return causes.get(reason, default_cause)
