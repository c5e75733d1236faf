"""A ticket's long-running steps: preparing its directory, and merging or discarding it."""

import asyncio
import logging
from pathlib import Path

from django.db import OperationalError
from django.utils.translation import gettext as _

from chat.agents.config import resolve_workspace
from chat.agents.driver import AgentError
from chat.models import Ticket
from chat.runtime.executors import run_in_database_thread, run_in_git_pool, run_in_read_pool, run_in_thread
from chat.runtime.masking import get_masker
from chat.runtime.supervisor import RESTART_DELAY_SECONDS, run_with_retry
from chat.stream.ticket_state import record_directory
from chat.tickets.operation_runner import apply_operation
from chat.tickets.preparation import run_preparation
from chat.tickets.worktrees import directory
from chat.tickets.worktrees.errors import PrivateError, get_public_message
from chat.tickets.worktrees.relocation import repair_ticket
from chat.turns.routing import GENERAL_SCOPE
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

logger = logging.getLogger(__name__)


async def prepare_directory(ticket: Ticket, workspace: str, command: str, holder: str) -> Path:
    """Return the worker's working directory. Each stage is recorded, and completed stages are skipped.

    `workspace` is used only for a ticket that was opened before any agent existed.
    """
    template = _("The ticket's directory could not be made. %s")
    try:
        working_directory = await _ensure_directory(ticket, workspace)
        template = "%s"
        if not ticket.is_prepared:
            if command.strip():
                await run_preparation(ticket, working_directory, command, holder)
            await run_with_retry(record_directory, ticket, is_prepared=True)
    except (InvalidRequestError, OSError) as error:
        if ticket.scope == GENERAL_SCOPE:
            raise AgentError(template % error) from error
        masker = await run_in_database_thread(get_masker)
        await run_with_retry(record_directory, ticket, note=sanitize_text(masker.mask(template % error)))
        raise AgentError(template % get_public_message(error)) from error
    return working_directory


async def _ensure_directory(ticket: Ticket, workspace: str) -> Path:
    await run_in_read_pool(repair_ticket, ticket)
    root = directory.get_ticket_directory(ticket)
    if not (ticket.has_directory and root.is_dir()):
        if not ticket.branch:
            try:
                source = resolve_workspace(ticket.source or ("" if ticket.source_setting else workspace))
            except AgentError as error:
                raise PrivateError(str(error)) from error
            await run_with_retry(
                record_directory, ticket, **await run_in_thread(directory.plan_directory, ticket, source)
            )
        await run_in_thread(directory.create_directory, ticket)
        await run_with_retry(record_directory, ticket, has_directory=True, is_prepared=False, is_merged=False)
    elif ticket.is_merged:
        await run_with_retry(record_directory, ticket, is_merged=False)
    if not (working_directory := (root / ticket.subdirectory).resolve()).is_relative_to(root.resolve()):
        raise InvalidRequestError(_("`%s` is now a link that leads out of it.") % ticket.subdirectory)
    working_directory.mkdir(parents=True, exist_ok=True)
    return working_directory


async def execute_operation(ticket: Ticket) -> None:
    """The caller holds the lease on the ticket's session, and has stopped its agent."""
    with (ticket.operation_place or ticket.place).override_language():
        while True:
            try:
                return await run_in_git_pool(apply_operation, ticket)
            except OperationalError as error:
                logger.warning(
                    "Cannot record the operation of ticket %d, and will retry: %s", ticket.pk, error
                )
                await asyncio.sleep(RESTART_DELAY_SECONDS)
