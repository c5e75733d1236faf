"""After a kill at any step, a merge or discard is completed, or the repository is untouched."""

import itertools
import os

import pytest

from chat.models import Ticket
from tests.fakes.model import ScriptedToolCall
from tests.support.repository import commit_files, make_repository, run_git
from tests.support.tickets import (
    TicketHarness,
    read_files,
    run_operations,
    run_operations_until_killed,
    write_files,
)
from tests.support.waiting import wait_until

ORIGINAL_FILES = {"footer": "Bye\n", "header": "Helo\n", "module": "A file\n", "obsolete": "Old\n"}
CHANGED_FILES = {"added/file": "New\n", "footer": "Goodbye\n", "header": "Hello\n", "module/part": "A part\n"}


def open_ticket(repository):
    write_files(repository, ORIGINAL_FILES | {".git/info/exclude": "*.log\n"})
    commit_files(repository)
    with (ticket := TicketHarness()).run_turn() as directory:
        run_git(directory, "rm", "-q", "module", "obsolete")
        write_files(directory, CHANGED_FILES | {"a.log": "First", "b.log": "Second"})
    return ticket


def add_smudge_filter(repository, command):
    """`command` runs once, when git is about to write `header` in the owner's checkout."""
    write_files(repository, {".git/info/attributes": "header filter=hook\n", ".git/armed": ""})
    run_git(
        repository, "config", "filter.hook.smudge", f"if rm .git/armed 2>/dev/null; then {command}; fi; cat"
    )


@pytest.mark.parametrize(
    ("operation", "state", "expected"),
    [("merge", "merged", CHANGED_FILES), ("discard", "discarded", ORIGINAL_FILES)],
)
def test_an_operation_resumes_after_a_kill_at_each_of_its_steps(repository, operation, state, expected):
    for step_count in itertools.count(1):
        (ticket := open_ticket(repository)).call(operation)
        is_killed = run_operations_until_killed(repository, step_count)
        run_operations()
        assert (ticket.row.state, read_files(repository)) == (state, expected), (step_count, ticket.row.note)
        assert (run_git(repository, "status", "--porcelain"), run_git(repository, "branch")) == ("", "* main")
        assert ticket.list_output_paths() == ["a.log", "b.log"]
        assert len(ticket.call("detail")["merges"]) == (operation == "merge")
        assert [*(repository / ".git").rglob("*.lock"), *(repository / ".git").glob("superchat*")] == []
        assert all("-ignored-" in path.name for path in ticket.directory.parent.iterdir())
        if not is_killed:
            break
        run_git(
            repository, "reset", "-q", "--hard", run_git(repository, "rev-list", "--max-parents=0", "main")
        )
    assert step_count > 5


@pytest.fixture
def killed_merge(repository):
    """A ticket whose merge process and git were killed after writing part of the owner's checkout."""
    ticket = open_ticket(repository)
    add_smudge_filter(repository, "kill -9 $PPID")
    ticket.call("merge")
    assert run_operations_until_killed(repository, 0)
    assert read_files(repository) not in (ORIGINAL_FILES, CHANGED_FILES)
    return ticket


@pytest.mark.parametrize("truncated_files", [{}, {"header": ""}])
def test_a_half_written_checkout_is_merged_at_the_next_start(repository, killed_merge, truncated_files):
    write_files(repository, truncated_files)
    run_operations()
    assert (killed_merge.row.state, read_files(repository)) == ("merged", CHANGED_FILES)
    assert run_git(repository, "status", "--porcelain") == ""


@pytest.mark.parametrize("is_lock_removed", [False, True])
def test_the_owners_edits_after_a_killed_merge_survive_its_rollback(
    repository, killed_merge, is_lock_removed
):
    write_files(repository, edits := {"footer": "Mine\n", "added/notes": "Also mine\n"})
    if is_lock_removed:
        (repository / ".git" / "index.lock").unlink()
        run_git(repository, "add", "--all")
    run_operations()
    assert "Not merged. The repository has uncommitted changes" in killed_merge.row.note
    assert read_files(repository) == ORIGINAL_FILES | edits
    assert "header" not in run_git(repository, "status", "--porcelain")


def test_changes_made_after_a_kill_are_not_merged(repository, killed_merge):
    write_files(killed_merge.directory, {"unread": ""})
    run_operations()
    assert "Not merged. Its files have changed" in killed_merge.row.note
    assert read_files(repository) == ORIGINAL_FILES


def test_the_merge_of_another_ticket_rolls_back_a_killed_one(repository):
    with (other_ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"other": "Other\n"})
    killed_ticket = open_ticket(repository)
    add_smudge_filter(repository, "kill -9 $PPID")
    killed_ticket.call("merge")
    assert run_operations_until_killed(repository, 0)
    Ticket.objects.update(operation="")  # Simulates a restore from a backup.
    assert other_ticket.run_operation("merge") == "Merged into `main`."
    assert read_files(repository) == ORIGINAL_FILES | {"other": "Other\n"}


def test_the_checkout_is_untouched_if_git_alone_is_killed(repository):
    ticket = open_ticket(repository)
    add_smudge_filter(repository, "kill -9 $PPID")
    assert ticket.run_operation("merge") == "Not merged. git: it exited with code -9."
    assert (read_files(repository), run_git(repository, "status", "--porcelain")) == (ORIGINAL_FILES, "")
    assert ticket.run_operation("merge").startswith("Merged")


def test_the_index_lock_of_another_process_is_not_removed(repository, monkeypatch):
    monkeypatch.setattr("chat.tickets.worktrees.checkout.LOCK_TIMEOUT_SECONDS", 0)
    ticket = open_ticket(repository)
    (lock_path := repository / ".git" / "index.lock").touch()
    assert "Not merged. Another git process" in ticket.run_operation("merge")
    assert (read_files(repository), lock_path.exists()) == (ORIGINAL_FILES, True)


def test_the_server_waits_for_a_git_process_from_before_its_restart(
    stopped_installation, acp_entry, model, workspace, tmp_path
):
    installation, repository = stopped_installation, make_repository(workspace)
    model.on("fix", ScriptedToolCall("bash", command="echo Hello > header; echo Goodbye > footer"), "Fixed.")
    installation.configure(agents=[acp_entry | {"permissions": "full"}])
    installation.start().wait_for_reply(installation.send("start a new worker to fix it"))
    pid_file, release_fifo = tmp_path / "git-pid", tmp_path / "release"
    os.mkfifo(release_fifo)
    add_smudge_filter(repository, f"echo $PPID > {pid_file}; read line < {release_fifo}")
    installation.post("tickets/merge", number=1)
    git_pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
    try:
        assert os.getpgid(git_pid) == git_pid  # Ctrl-C in the server's terminal must not reach git.
        installation.kill()
        assert installation.start().get("tickets/detail", number=1)["ticket"]["order"] == "merge"
    finally:
        release_fifo.write_text("\n")
    wait_until(lambda: installation.get("tickets/detail", number=1)["ticket"]["state"] == "merged")
    assert read_files(repository) == {"header": "Hello\n", "footer": "Goodbye\n"}
    assert run_git(repository, "status", "--porcelain") == ""
