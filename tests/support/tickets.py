"""Drives a ticket through its lifecycle step by step, with the test simulating the agent."""

import asyncio
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from django.conf import settings

from chat.agents.actions import save_agent
from chat.api import ticket_schemas
from chat.api import tickets as api
from chat.dispatch.actions import claim_turns, finish_turn
from chat.models import Agent, Ticket, Turn
from chat.tickets.operations import claim_operations
from chat.tickets.worker import execute_operation
from chat.tickets.worktrees.directory import get_ticket_directory
from chat.tickets.worktrees.saved_diffs import record_turn_changes
from chat.turns.actions import TurnOutcome
from tests.support.repository import make_repository
from tests.support.stream import OWNER, send_message

HOLDER = "holder"
ENDPOINTS = {
    "detail": (api.read_ticket_detail, ticket_schemas.TicketRequest),
    "diff": (api.read_ticket_diff, ticket_schemas.DiffRequest),
    "discard": (api.discard_ticket, ticket_schemas.TicketRequest),
    "merge": (api.merge_ticket, ticket_schemas.TicketMergeRequest),
    "retry": (api.retry_ticket_turns, ticket_schemas.TicketRequest),
    "stop": (api.stop_ticket_turns, ticket_schemas.TicketRequest),
}
MUTATING_COMMANDS = {
    "read-tree",
    "update-ref",
    "symbolic-ref",
    "commit",
    "branch",
    "worktree",
    "checkout-index",
}


class TicketHarness:
    def __init__(self, request="start a new worker to fix the header", place=None):
        self.number = send_message(request, place).opened_tickets.get().pk
        self.turn = None

    @property
    def row(self):
        return Ticket.objects.get(pk=self.number)

    @property
    def directory(self):
        return get_ticket_directory(self.row)

    def call(self, name, **params):
        endpoint, schema = ENDPOINTS[name]
        return endpoint(SimpleNamespace(author=OWNER), schema(number=self.number, **params))

    def start_turn(self):
        """Claim the ticket's next turn, and return the ticket's working directory."""
        [job] = claim_turns(HOLDER, ())
        self.turn = job.turn
        asyncio.run(job.prepare_driver_config())
        return self.directory

    def finish_turn(self, state=Turn.State.DONE):
        record_turn_changes(self.turn.ticket)
        finish_turn(self.turn, TurnOutcome(state, "Finished."), prompt=self.turn.message.text)
        self.turn = None

    @contextmanager
    def run_turn(self, follow_up=""):
        if follow_up:
            send_message(f"#{self.number} {follow_up}")
        yield self.start_turn()
        self.finish_turn()
        run_operations()

    def run_operation(self, name, **params):
        """Request and execute the operation `name`, and return the ticket's `note`."""
        self.call(name, **params)
        run_operations()
        return self.row.note

    def list_changed_paths(self, **params):
        return [file["path"] for file in self.call("diff", **params)["files"]]

    def list_output_paths(self):
        return [file["path"] for file in self.call("diff")["output"]]


def run_operations():
    for ticket in claim_operations(HOLDER, ()).values():
        asyncio.run(execute_operation(ticket))


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    files = {path.relative_to(directory): path for path in paths}
    return {str(name): path.read_text() for name, path in files.items() if ".git" not in name.parts}


@pytest.fixture
def repository(transactional_db, workspace, tmp_path, settings):
    """A git repository that is the default agent's workspace. Also sets a per-test `settings.HOME`."""
    settings.HOME = tmp_path / "home"
    (settings.HOME / "locks").mkdir(parents=True)
    save_agent(Agent(name="worker", type="pi", workspace=str(workspace)))
    return make_repository(workspace)


class KilledError(BaseException):
    pass


def run_operations_until_killed(repository, step_count):
    """Simulate a kill at write number `step_count`, or when a git process is killed. Return whether it did.

    The files are restored to their state at the kill, because a killed process runs no `finally` block.
    """
    roots = [repository, settings.HOME / "tickets"]
    snapshots, is_killed = [root.with_name(f"{root.name}-at-kill") for root in roots], False

    def kill():
        nonlocal is_killed
        if not is_killed:
            is_killed = True
            for root, snapshot in zip(roots, snapshots, strict=True):
                shutil.copytree(root, snapshot, symlinks=True)
        raise KilledError

    def count_step():
        nonlocal step_count
        if (step_count := step_count - 1) == 0:
            kill()

    def wrap_file_operation(function):
        def wrapper(path, *arguments, **options):
            if os.path.lexists(path) and any(str(path).startswith(str(root)) for root in roots):
                count_step()
            return function(path, *arguments, **options)

        return wrapper

    class Popen(subprocess.Popen):
        def communicate(self, *arguments, **options):
            output = super().communicate(*arguments, **options)
            if self.returncode < 0:
                kill()
            if MUTATING_COMMANDS & {*self.args} and "--show-current" not in self.args:
                count_step()
            return output

    with pytest.MonkeyPatch.context() as patch, suppress(KilledError):
        patch.setattr(subprocess, "Popen", Popen)
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, wrap_file_operation(getattr(os, name)))
        run_operations()
    for root, snapshot in zip(roots, snapshots, strict=True) if is_killed else ():
        shutil.rmtree(root)
        snapshot.rename(root)
    return is_killed
