"""A merge includes exactly the reviewed changes, and the ticket's state matches the repository."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from chat.dispatch.actions import claim_turns, recover_sessions
from chat.models import Turn
from chat.tickets.settings import update_work_settings
from tests.support.repository import commit_files, run_git
from tests.support.stream import send_message
from tests.support.tickets import HOLDER, TicketHarness, read_files, run_operations, write_files

CONFLICT_MARKERS = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"


@pytest.fixture
def ticket(repository):
    with (ticket := TicketHarness()).run_turn() as directory:
        (directory / "header").write_text("Hello\n")
    return ticket


def run_conflicting_command(directory, *arguments):
    with suppress(subprocess.CalledProcessError):
        run_git(directory, *arguments)
        pytest.fail("git found no conflict.")


@pytest.mark.parametrize("commands", [[], [["add", "-A"]], [["commit", "-qam", "Resolved"]]])
def test_conflict_markers_are_refused_until_the_file_is_fixed_staged_or_not(repository, ticket, commands):
    commit_files(repository, header="Hi\n")
    assert "It conflicts in `header`" in ticket.run_operation("merge")
    run_conflicting_command(ticket.directory, "merge", "main")
    for command in commands:
        run_git(ticket.directory, *command)
    assert "Not merged. The worker has not resolved the conflicts in `header`" in ticket.run_operation(
        "merge"
    )
    assert (repository / "header").read_text() == "Hi\n"

    (ticket.directory / "header").write_text("Hi and hello\n")
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert (repository / "header").read_text() == "Hi and hello\n"


@pytest.mark.parametrize("kind", ["binary", "deleted"])
def test_a_conflict_without_markers_is_refused_until_it_is_staged(repository, ticket, kind):
    commit_files(ticket.directory, header="\0ours")
    if kind == "deleted":
        run_git(repository, "rm", "-q", "header")
    commit_files(repository, **{"header": "\0theirs"} if kind == "binary" else {})
    run_conflicting_command(ticket.directory, "merge", "main")
    assert "has not resolved the conflicts in `header`" in ticket.run_operation("merge")
    run_git(ticket.directory, "add", "header")
    assert ticket.run_operation("merge") == "Merged into `main`."


def test_text_that_only_resembles_a_conflict_merges(repository):
    commit_files(repository, guide=CONFLICT_MARKERS)
    files = {
        "fixture": CONFLICT_MARKERS,
        "guide": f"Title\n=======\n{CONFLICT_MARKERS}",
        "footer": CONFLICT_MARKERS,
    }
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, files | {".gitattributes": "footer conflict-marker-size=32\n"})
    assert ticket.run_operation("merge") == "Merged into `main`."


def test_a_merged_ticket_stays_merged_until_it_has_new_changes_and_keeps_every_merge(repository, ticket):
    update_work_settings(prepare_command="touch installed")
    ticket.run_operation("merge")
    with ticket.run_turn("thanks"):
        assert ticket.list_changed_paths() == ["header"]
    assert (ticket.row.state, ticket.list_changed_paths()) == ("merged", ["header"])
    assert (run_git(repository, "branch"), ticket.directory.exists()) == ("* main", False)

    for name, operation, state in (("footer", "merge", "merged"), ("extra", "discard", "discarded")):
        with ticket.run_turn(f"change the {name}") as directory:
            (directory / name).write_text("New\n")
        assert (ticket.row.state, ticket.list_changed_paths()) == ("done", [name])
        ticket.run_operation(operation)
        assert ticket.row.state == state
    merges = ticket.call("detail")["merges"]
    assert [merge["commit"] for merge in merges] == run_git(
        repository, "rev-list", "--merges", "--reverse", "main"
    ).split()
    assert [ticket.list_changed_paths(merge=merge["id"]) for merge in merges] == [["header"], ["footer"]]


@pytest.mark.parametrize(("files", "state"), [({}, "merged"), ({"footer": "Half"}, "unfinished")])
def test_the_state_is_correct_after_a_crash_during_a_follow_up_to_a_merged_ticket(ticket, files, state):
    ticket.run_operation("merge")
    send_message(f"#{ticket.number} and the footer")
    write_files(ticket.start_turn(), files)
    Turn.objects.update(may_have_side_effects=True)
    recover_sessions(HOLDER, crashed=True)
    run_operations()
    assert (ticket.row.state, ticket.directory.exists()) == (state, bool(files))
    assert [turn["state"] for turn in ticket.call("detail")["unfinished"]] == ["interrupted"]


def test_a_ticket_from_a_detached_head_merges_only_into_a_branch_that_has_its_base(repository):
    run_git(repository, "switch", "-q", "--detach")
    commit_files(repository, footer="Unreviewed\n")
    with (ticket := TicketHarness()).run_turn() as directory:
        (directory / "header").write_text("Hello\n")
    assert "Not merged. There is no branch to merge into" in ticket.run_operation("merge")
    run_git(repository, "branch", "feature")
    run_git(repository, "switch", "-q", "main")
    assert "Not merged. There is no branch to merge into" in ticket.run_operation("merge")
    run_git(repository, "switch", "-q", "feature")
    assert ticket.run_operation("merge") == "Merged into `feature`."
    assert run_git(repository, "show", "feature:header") == "Hello"


def test_a_ticket_follows_a_rename_of_its_base_branch(repository, ticket):
    run_git(repository, "branch", "-m", "trunk")
    assert ticket.run_operation("merge") == "Merged into `trunk`."


@pytest.mark.parametrize("options", ["--squash", "--no-commit --no-ff", "--strategy=ours"])
def test_the_owners_merge_options_do_not_change_a_merge(repository, ticket, options):
    run_git(repository, "config", "branch.main.mergeoptions", options)
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert (run_git(repository, "show", "main:header"), run_git(repository, "status", "--porcelain")) == (
        "Hello",
        "",
    )


@pytest.mark.parametrize("target", ["--detach", "develop"])
def test_a_worker_that_switched_branches_moves_none_of_the_owners_branches(repository, ticket, target):
    run_git(repository, "branch", "develop")
    develop_commit = run_git(repository, "rev-parse", "develop")
    run_git(ticket.directory, "switch", "-q", target)
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert (run_git(repository, "show", "main:header"), run_git(repository, "rev-parse", "develop")) == (
        "Hello",
        develop_commit,
    )


def test_commits_that_the_worker_left_on_its_branch_block_the_merge(ticket):
    commit_files(ticket.directory)
    run_git(ticket.directory, "switch", "-q", "--detach", "main")
    (ticket.directory / "footer").write_text("Goodbye\n")
    assert "Not merged. The worker left commits on" in ticket.run_operation("merge")


def test_stashed_and_detached_work_is_kept_and_reported(repository, ticket):
    commit_files(directory := ticket.directory)
    run_git(directory, "switch", "-q", "--detach")
    commit_files(directory, experiment="Detached\n")
    run_git(directory, "switch", "-q", ticket.row.branch)
    (directory / "footer").write_text("Stashed\n")
    run_git(directory, "stash", "-q")
    note = ticket.run_operation("merge")
    assert run_git(repository, "show", f"{note.split('`')[3]}:experiment") == "Detached"
    assert "git stash list" in note and run_git(repository, "show", "stash:footer") == "Stashed"


def test_an_unfinished_rebase_is_not_merged(ticket):
    commit_files(ticket.directory)
    commit_files(ticket.directory, footer="Goodbye\n")
    run_conflicting_command(ticket.directory, "rebase", "--exec", "false", "main")
    assert "Not merged. The worker is in the middle of a rebase" in ticket.run_operation("merge")


def test_a_worker_that_only_merged_the_base_branch_has_nothing_to_merge(repository):
    with (ticket := TicketHarness()).run_turn() as directory:
        commit_files(repository, footer="Goodbye\n")
        run_git(directory, "merge", "-q", "main")
    assert ticket.run_operation("merge") == "Not merged. The worker changed nothing."


@pytest.mark.parametrize("option", ["--ff-only", "--no-ff"])
def test_a_merge_that_the_owner_made_is_recorded(repository, ticket, option):
    commit_files(ticket.directory)
    run_git(repository, "merge", "-q", "--no-edit", option, ticket.row.branch)
    assert (ticket.run_operation("merge"), ticket.list_changed_paths()) == ("Merged into `main`.", ["header"])


@pytest.mark.parametrize("option", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_the_index_hides_is_merged(repository, ticket, option):
    run_git(ticket.directory, "update-index", option, "footer")
    (ticket.directory / "footer").write_text("Goodbye\n")
    ticket.run_operation("merge")
    assert read_files(repository) == {"header": "Hello\n", "footer": "Goodbye\n"}


def test_a_missing_directory_is_merged_from_its_index_despite_a_stale_lock(repository, ticket):
    commit_files(ticket.directory)
    (ticket.directory / "footer").write_text("Staged\n")
    run_git(ticket.directory, "add", "footer")
    (repository / ".git" / "worktrees" / ticket.directory.name / "index.lock").touch()
    shutil.rmtree(ticket.directory)
    assert ticket.list_changed_paths() == ["header"]
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert read_files(repository) == {"header": "Hello\n", "footer": "Staged\n"}


@pytest.mark.parametrize("owners_file", ["local", "local/settings", "data"])
def test_a_merge_never_overwrites_the_owners_ignored_files(repository, ticket, owners_file):
    write_files(repository, {".git/info/exclude": "local\ndata\n", owners_file: "Mine"})
    write_files(ticket.directory, {"local": "Theirs", "data/rows": "Theirs"})
    run_git(ticket.directory, "add", "--force", "--all")
    assert f"would be overwritten: `{owners_file}`" in ticket.run_operation("merge")
    assert read_files(repository) == {"header": "Helo\n", "footer": "Bye\n", owners_file: "Mine"}


def test_only_the_reviewed_changes_are_merged(repository, ticket):
    reviewed_tree = ticket.call("diff")["tree"]
    with ticket.run_turn("one more thing") as directory:
        (directory / "unread").touch()
    assert "Not merged. Its files have changed" in ticket.run_operation("merge", tree=reviewed_tree)

    ticket.call("merge", tree=ticket.call("diff")["tree"])
    send_message(f"#{ticket.number} and another")
    assert claim_turns(HOLDER, ()) == []
    run_operations()
    assert ((repository / "unread").exists(), ticket.row.state) == (True, "queued")


@pytest.mark.parametrize("is_committed", [False, True])
def test_files_from_the_prepare_command_are_not_counted_as_worker_changes(repository, is_committed):
    commit_files(repository, **{".gitignore": "node_modules/\n.env\n"})
    write_files(repository, {"node_modules/left-pad.js": "", ".env": "KEY=1"})
    update_work_settings(
        prepare_command='ln -s "$TICKET_SOURCE/node_modules"; cp "$TICKET_SOURCE/.env" .; '
        "echo lock >> footer; echo generated | tee edited > untouched"
    )
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"header": "Hello\n", "edited": "By the worker\n"})
        if is_committed:
            commit_files(directory)
    assert (ticket.list_changed_paths(), ticket.list_output_paths()) == (["edited", "header"], [])
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert run_git(repository, "diff", "--name-only", "main^", "main").split() == ["edited", "header"]
    assert (repository / "node_modules" / "left-pad.js").exists()


def test_file_names_that_are_not_utf8_are_merged_and_kept(repository, ticket):
    tracked_name, ignored_name = os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe9.log")
    write_files(ticket.directory, {".gitignore": "*.log\n", tracked_name: "Tracked", ignored_name: "Ignored"})
    assert ticket.list_output_paths() == ["caf\ufffd.log"]
    ticket.run_operation("merge")
    assert (ticket.row.state, (repository / tracked_name).read_text()) == ("merged", "Tracked")
    assert read_files(ticket.directory.parent) == {
        f"{ticket.directory.name}-ignored-1/{ignored_name}": "Ignored"
    }


def test_a_ticket_merges_into_a_repository_without_files(repository):
    shutil.rmtree(repository)
    run_git(repository.parent, "init", "-q", "--initial-branch=main", repository)
    run_git(repository, "commit", "-q", "--allow-empty", "-m", "Empty")
    update_work_settings(prepare_command="true")
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"first": "File"})
    assert (ticket.run_operation("merge"), read_files(repository)) == (
        "Merged into `main`.",
        {"first": "File"},
    )
