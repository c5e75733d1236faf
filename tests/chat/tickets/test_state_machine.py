"""Seeded random histories on a real repository. `TICKET_SEEDS=200` runs more of them.

Each write adds a unique token. After every step, each token is still reachable unless it was discarded
on request, the owner's checkout has only the owner's changes, and the ticket's state matches the repository.
"""

import os
import random
import re
import shutil
import subprocess
from contextlib import suppress

import pytest
from django.conf import settings

from chat.dispatch.actions import recover_sessions
from chat.models import Agent, Turn
from chat.utils.errors import InvalidRequestError
from tests.support.repository import commit_files, run_git
from tests.support.stream import send_message
from tests.support.tickets import (
    HOLDER,
    TicketHarness,
    read_files,
    run_operations,
    run_operations_until_killed,
)

STEP_COUNT = 40
TOKEN_PATTERN = re.compile(r"token-\d+")


def try_git(directory, *arguments):
    """Run git, and return "" if the command fails because it does not apply in the current state."""
    with suppress(subprocess.CalledProcessError):
        return run_git(directory, *arguments)
    return ""


def find_tokens(*texts):
    return set(TOKEN_PATTERN.findall(" ".join(texts)))


class StateMachine:
    def __init__(self, repository, seed):
        self.repository, self.random, self.ticket = repository, random.Random(seed), TicketHarness()
        self.token_count = 0
        self.owner_tokens, self.ignored_tokens = set(), set()
        self.unmerged_tokens, self.merged_tokens = set(), set()  # Written by the worker.
        self.history = []

    def get_step_weights(self):
        row = self.ticket.row
        weights = {self.edit_as_owner: 1, self.commit_as_owner: 2, self.send_follow_up: 1}
        if self.ticket.turn:
            edits = {self.edit_as_worker: 3, self.write_ignored_file: 3, self.commit_as_worker: 2}
            git_commands = {self.merge_base_branch: 2, self.resolve_conflicts: 1, self.detach_head: 1}
            return (
                weights | edits | git_commands | {self.finish_turn: 8, self.stop_turn: 2, self.kill_turn: 2}
            )
        if row.operation:
            return weights | {run_operations: 6, self.kill_operation: 8}
        if row.state == "queued":
            return weights | {self.start_turn: 20}
        if row.state in ("merged", "discarded"):
            return weights | {self.send_follow_up: 20, self.move_repository: 2}
        if "conflicts" in row.note:
            weights[self.merge_base_branch_and_resolve] = 10
        if "uncommitted" in row.note:
            weights[self.commit_as_owner] = 10
        return weights | {
            self.request_merge: 12,
            self.request_discard: 2,
            self.retry_turns: 2,
            self.move_repository: 2,
        }

    def run_step(self):
        weights = self.get_step_weights()
        [step] = self.random.choices(list(weights), list(weights.values()))
        self.history.append(step.__name__)
        with suppress(InvalidRequestError):
            step()

    def merge_remaining_work(self):
        """Assert that the ticket can still be merged after any sequence of steps."""
        if self.ticket.turn:
            self.finish_turn()
        run_operations()
        self.send_follow_up()
        while self.ticket.row.state == "queued":
            self.ticket.start_turn()
            self.edit_as_worker()
            self.finish_turn()
        self.commit_as_owner()
        self.merge_base_branch_and_resolve()
        self.ticket.run_operation("merge")
        assert self.ticket.row.state == "merged"

    def start_turn(self):
        self.ticket.start_turn()
        for _ in range(self.random.choice([0, 1, 2, 3])):
            self.edit_as_worker()

    def merge_base_branch_and_resolve(self):
        self.merge_base_branch()
        self.resolve_conflicts()

    def append_token(self, path):
        self.token_count += 1
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(f"token-{self.token_count}\n")
        return f"token-{self.token_count}"

    def edit_as_owner(self):
        name = self.random.choice(["header", "owner", "docs/owner", "owner.log"])
        self.owner_tokens.add(self.append_token(self.repository / name))

    def commit_as_owner(self):
        if not (self.repository / ".git" / "index.lock").exists():
            self.edit_as_owner()
            try_git(self.repository, "add", "--all")
            try_git(self.repository, "commit", "-qm", "By the owner")

    def edit_as_worker(self):
        name = self.random.choice(["header", "footer", "worker", "docs/worker", "target/worker"])
        self.unmerged_tokens.add(self.append_token(self.ticket.directory / name))

    def write_ignored_file(self):
        name = self.random.choice(["run.log", "target/run.log", "node_modules/run.log"])
        self.ignored_tokens.add(self.append_token(self.ticket.directory / name))

    def commit_as_worker(self):
        try_git(self.ticket.directory, "add", "--all")
        try_git(self.ticket.directory, "commit", "-qm", "By the worker")

    def merge_base_branch(self):
        self.resolve_conflicts()
        self.commit_as_worker()
        try_git(self.ticket.directory, "merge", "-q", "--no-edit", "main")

    def resolve_conflicts(self):
        header = self.ticket.directory / "header"
        header.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", header.read_text()))

    def detach_head(self):
        try_git(self.ticket.directory, "switch", "-q", "--detach")

    def finish_turn(self):
        self.ticket.finish_turn()

    def stop_turn(self):
        self.ticket.call("stop")
        self.ticket.finish_turn(Turn.State.STOPPED)

    def kill_turn(self):
        Turn.objects.filter(state="running").update(may_have_side_effects=True)
        recover_sessions(HOLDER, crashed=True)
        self.ticket.turn = None

    def send_follow_up(self):
        send_message(f"#{self.ticket.number} go on")

    def retry_turns(self):
        self.ticket.call("retry")

    def request_merge(self):
        self.ticket.call("merge")

    def request_discard(self):
        self.ticket.call("discard")
        self.merged_tokens |= self.unmerged_tokens & find_tokens(self.read_main())
        self.unmerged_tokens.clear()

    def kill_operation(self):
        run_operations_until_killed(self.repository, self.random.randint(1, 18))

    def move_repository(self):
        self.repository = shutil.move(
            self.repository, self.repository.with_name(f"moved-{len(self.history)}")
        )
        Agent.objects.update(workspace=str(self.repository))

    def read_main(self):
        return try_git(self.repository, "grep", "-h", "", "main")

    def check_invariants(self):
        row, main_text = self.ticket.row, self.read_main()
        checkout_tokens = find_tokens(*read_files(self.repository).values())
        files = read_files(settings.HOME / "tickets")
        disk_tokens = find_tokens(*(text for name, text in files.items() if ".staging/" not in name))
        main_tokens = find_tokens(main_text)
        assert self.owner_tokens <= checkout_tokens
        assert self.ignored_tokens <= disk_tokens
        assert self.unmerged_tokens <= disk_tokens | main_tokens
        assert self.merged_tokens <= main_tokens
        assert "<<<<<<<" not in main_text
        if row.operation:
            return
        assert not (self.repository / ".git" / "index.lock").exists()
        # `header` is exempt, because a rollback keeps a file that the owner edited after a kill.
        owner_files = read_files(self.repository).items()
        assert (
            find_tokens(*(text for name, text in owner_files if name != "header"))
            <= main_tokens | self.owner_tokens
        )
        assert main_tokens <= checkout_tokens or "header" in run_git(
            self.repository, "diff", "--name-only", "HEAD"
        )
        merge_commits = run_git(
            self.repository, "rev-list", "--reverse", "--merges", "--first-parent", "main"
        )
        assert [merge.commit for merge in row.merges.all()] == merge_commits.split()
        if row.state == "merged":
            assert self.unmerged_tokens <= main_tokens and row.merges.exists()
            self.merged_tokens |= self.unmerged_tokens
        if row.state in ("merged", "discarded"):
            assert (self.ticket.directory.exists(), run_git(self.repository, "branch")) == (False, "* main")
        if row.state == "done":
            assert not row.turns.filter(state="interrupted", ended_at__gt=row.closed_at or row.created_at)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TICKET_SEEDS", 4))))
def test_no_step_sequence_loses_work_or_reports_an_incorrect_state(repository, seed):
    commit_files(repository, **{".gitignore": "*.log\n"})
    (settings.HOME / "tickets").mkdir()
    machine = StateMachine(repository, seed)
    try:
        for _ in range(STEP_COUNT):
            machine.run_step()
            machine.check_invariants()
        machine.merge_remaining_work()
        machine.check_invariants()
    except AssertionError as error:
        error.add_note(f"Steps: {', '.join(machine.history)}. Note: {machine.ticket.row.note}")
        raise
