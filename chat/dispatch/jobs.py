"""A claimed turn and all the data needed to run it, loaded in the transaction that claims the turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from chat.agents.config import build_driver_config, resolve_workspace
from chat.agents.driver import DriverConfig
from chat.dispatch.permissions import FileScope, get_effective_permissions
from chat.dispatch.shared_files import find_shared_context_file
from chat.models import Agent, Attachment, Permissions, Ticket, Topic, Turn, WorkSettings
from chat.runtime.executors import run_in_read_pool
from chat.runtime.masking import Masker
from chat.tickets.visibility import build_ticket_reports
from chat.tickets.worker import prepare_directory
from chat.turns.routing import get_turn_workspace
from chat.utils.compiled_queries import compiled_query

MAX_HISTORY_TURNS = 30


@dataclass(frozen=True)
class TurnJob:
    turn: Turn  # With its message, place and session, as they were when it was claimed.
    agent: Agent  # With its secrets.
    workspace: str  # The configured path, not yet resolved.
    topics: Sequence[Topic]
    files: Sequence[Attachment]
    history: Sequence[tuple[str, str]]
    tickets: Sequence[
        Mapping[str, object]
    ]  # Status reports on the place's tickets. Empty for a ticket's turn.
    prepare_command: str
    needs_start_approval: bool  # True for a guest's ticket that has not started yet.
    masker: Masker
    holder: str
    change_number: int

    @property
    def input_directory(self) -> Path:
        """The directory for attachments. It is outside the workspace, which other sessions share."""
        return Path(settings.HOME, "inbox", self.turn.context.hex)

    @property
    def permissions(self) -> Permissions:
        return get_effective_permissions(self.agent.permissions, self.turn.message.from_guest)

    def build_file_scope(self, workspace: Path) -> FileScope:
        source = Path(self.turn.ticket.source) if self.turn.ticket else None
        return FileScope(workspace, self.input_directory, source, self.turn.message.from_guest)

    async def prepare_driver_config(self) -> DriverConfig:
        """Prepare the workspace directory, and return the driver's config."""
        config = replace(
            build_driver_config(self.agent, self.turn.context.hex, self.holder),
            permissions=self.permissions,
            guest=self.turn.message.from_guest and self.agent.has_tools,
        )
        ticket = self.turn.ticket
        if ticket and ticket.model and ticket.agent_id == self.agent.pk:
            config = replace(config, model=ticket.model, effort=ticket.effort)
        if not self.agent.has_tools:
            return config
        if ticket:
            workspace = await prepare_directory(ticket, self.workspace, self.prepare_command, self.holder)
        else:
            workspace = resolve_workspace(self.workspace)
        if config.guest and self.agent.type == Agent.Type.PI:
            config = replace(
                config, guest_context_file=await run_in_read_pool(find_shared_context_file, workspace)
            )
        return replace(config, workspace=workspace)


def build_job(turn: Turn, agent: Agent, masker: Masker, holder: str, change_number: int) -> TurnJob:
    message = turn.message
    return TurnJob(
        turn=turn,
        agent=agent,
        workspace=get_turn_workspace(turn, agent),
        topics=message.get_topics(),
        files=list(message.files.all()) if message.has_files else [],
        history=load_history(turn) if agent.type == Agent.Type.MODEL else [],
        tickets=[] if turn.ticket else build_ticket_reports(message.place, not message.from_guest),
        prepare_command=WorkSettings.load().prepare_command if turn.ticket else "",
        needs_start_approval=message.from_guest and not _has_started(turn.ticket, agent),
        masker=masker,
        holder=holder,
        change_number=change_number,
    )


def _has_started(ticket: Ticket | None, agent: Agent) -> bool:
    if not ticket:
        return True
    if agent.has_tools:
        return ticket.has_directory and ticket.is_prepared
    return ticket.turns.filter(state=Turn.State.DONE).exists()


@compiled_query
def _list_latest_turns(context: UUID) -> QuerySet[Turn, tuple[str, str | None, str]]:
    # The caller filters by `state`: in SQL, the planner would prefer that index to the one on `context`.
    previous_turns = Turn.objects.filter(context=context).exclude(prompt="").order_by("-pk")
    return previous_turns.values_list("prompt", "reply__text", "state")[:MAX_HISTORY_TURNS]


def load_history(turn: Turn) -> list[tuple[str, str]]:
    heading = turn.ticket.heading if turn.ticket else ""
    return [
        (prompt, reply.removeprefix(heading))
        for prompt, reply, state in reversed(_list_latest_turns(turn.context))
        if reply and state == Turn.State.DONE
    ]
