"""Running the preparation command, and recording its files so that they are excluded from the diff."""

import asyncio
import logging
import uuid
from contextlib import suppress
from pathlib import Path

from django.utils.translation import gettext as _

from chat.agents.process import PROCESS_MARKER_VARIABLE, get_inherited_environment, kill_processes
from chat.models import Ticket
from chat.runtime.executors import run_in_thread
from chat.tickets.worktrees.directory import get_ticket_directory, get_verified_worktree, lock_directory
from chat.tickets.worktrees.errors import PrivateError
from chat.tickets.worktrees.git import run_git
from chat.tickets.worktrees.manifest import format_signature, load_manifest, save_manifest
from chat.tickets.worktrees.output import list_tracked_files, scan_files
from chat.tickets.worktrees.snapshots import stage_all_files
from chat.tickets.worktrees.trees import compare_trees
from chat.utils.errors import InvalidRequestError
from chat.utils.text import decode_output_tail, format_code_block

logger = logging.getLogger(__name__)

PREPARATION_TIMEOUT_SECONDS = 600
MAX_OUTPUT_TAIL_BYTES = 1_500


async def run_preparation(ticket: Ticket, directory: Path, command: str, holder: str) -> None:
    """Raises `InvalidRequestError` if `command` fails."""
    process_marker = f"{holder}-{uuid.uuid4().hex}"
    env = get_inherited_environment() | {
        PROCESS_MARKER_VARIABLE: process_marker,
        "TICKET_NUMBER": str(ticket.pk),
        "TICKET_DIR": str(directory),
        "TICKET_SOURCE": ticket.source,
    }
    # Use a file, because a background child process would hold a pipe open.
    log_path = get_ticket_directory(ticket).with_suffix(".log")
    await run_in_thread(_record_initial_state, ticket)
    try:
        with log_path.open("wb") as output:
            process = await asyncio.create_subprocess_shell(
                command.replace("\r\n", "\n"),
                cwd=directory,
                env=env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        if exit_code := await asyncio.wait_for(process.wait(), PREPARATION_TIMEOUT_SECONDS):
            summary = _("The preparation command failed (code %d).") % exit_code
            tail = decode_output_tail(log_path.read_bytes(), MAX_OUTPUT_TAIL_BYTES)
            raise PrivateError(f"{summary}\n\n{format_code_block(tail)}", summary)
    except TimeoutError:
        raise InvalidRequestError(
            _("The preparation command ran for over %d seconds.") % PREPARATION_TIMEOUT_SECONDS
        ) from None
    finally:
        await run_in_thread(kill_processes, process_marker)
        log_path.unlink(missing_ok=True)
        await run_in_thread(_record_prepared_files, ticket)


def _record_initial_state(ticket: Ticket) -> None:
    """Keep a state recorded by a killed run, because the files that run created still exist."""
    # If git cannot read the directory, the worker must still run, so that it can repair the directory.
    with lock_directory(ticket), suppress(InvalidRequestError):
        if (manifest := load_manifest(ticket)).initial_tree is None:
            manifest.initial_tree, manifest.initial_signatures = _read_state(ticket)
            save_manifest(ticket, manifest)


def _record_prepared_files(ticket: Ticket) -> None:
    with lock_directory(ticket):
        if (manifest := load_manifest(ticket)).initial_tree is None:
            return
        try:
            tree, signatures = _read_state(ticket)
            changes = compare_trees(get_ticket_directory(ticket), manifest.initial_tree, tree) if tree else {}
        except (InvalidRequestError, OSError) as error:
            logger.warning("Cannot list the prepared files of ticket %d: %s", ticket.pk, error)
            signatures, changes = {}, {}
        for path, (old_entry, new_entry) in changes.items():
            original_entry, previous_entry = manifest.entries.get(path, (old_entry, old_entry))
            manifest.entries[path] = [original_entry if previous_entry == old_entry else old_entry, new_entry]
            if new_entry:
                signatures[path] = format_signature((get_ticket_directory(ticket) / path).lstat())
        # Output that was there before the command stays output, even if the command changed it.
        output = dict(manifest.initial_signatures.items() - manifest.signatures.items())
        manifest.signatures |= {
            name: signature for name, signature in signatures.items() if name not in output
        }
        manifest.initial_tree, manifest.initial_signatures = None, {}
        save_manifest(ticket, manifest)


def _read_state(ticket: Ticket) -> tuple[str, dict[str, str]]:
    """Return the tree id of the ticket's directory ("" outside git), and the other files' signatures."""
    directory, tree, tracked_files = get_ticket_directory(ticket), "", set()
    if ticket.repository:
        with stage_all_files(get_verified_worktree(ticket)) as variables:
            tree = run_git(directory, "write-tree", **variables)
        tracked_files = list_tracked_files(directory, tree)
    return tree, {
        name: format_signature(file_stat) for name, file_stat in scan_files(directory, tracked_files)
    }
