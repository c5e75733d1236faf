"""Worktrees, diffs and merges, on real repositories."""

import shutil

import pytest

from chat.agents.driver import AgentError
from chat.models import Secret, Ticket
from chat.runtime.executors import run_in_database_thread
from chat.tickets import preparation
from chat.tickets.worker import prepare_directory
from chat.tickets.worktrees import diff, directory, merging, removal
from chat.utils.errors import InvalidRequestError
from tests.support.repository import commit_files, make_repository, run_git
from tests.support.stream import async_send_message

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def repository(workspace):
    return make_repository(workspace)


async def prepare_ticket(source, title="fix the header", command=""):
    message = await async_send_message(f"start a new worker to {title}")
    ticket = await run_in_database_thread(message.opened_tickets.get)
    return ticket, await prepare_directory(ticket, str(source), command, "holder")


async def test_a_diff_includes_all_changes_and_a_merge_applies_them(repository):
    ticket, worktree = await prepare_ticket(repository)
    assert run_git(worktree, "branch", "--show-current") == f"superchat/{ticket.pk}-fix-the-header"
    commit_files(worktree, header="Hello\n")
    (worktree / "新\tfile").write_text("new\n")
    (worktree / ".superchat").mkdir()
    (worktree / ".superchat" / "ours").touch()
    commit_files(repository, footer="Goodbye\n")
    (repository / "untracked").touch()

    initial_diff = await run_in_database_thread(diff.compute_diff, ticket)
    assert initial_diff["files"] == [
        {"path": "header", "added": 1, "removed": 1},
        {"path": "新\tfile", "added": 1, "removed": 0},
    ]
    assert "-Helo\n+Hello" in initial_diff["patch"]
    assert run_git(worktree, "diff", "--cached") == ""

    result = merging.merge_ticket(ticket)
    assert [(repository / name).read_text() for name in ("header", "footer", "新\tfile")] == [
        "Hello\n",
        "Goodbye\n",
        "new\n",
    ]
    assert merging.merge_ticket(ticket) == result
    removal.remove_directory(ticket, discard_commits=False)
    assert (run_git(repository, "branch"), len(run_git(repository, "worktree", "list").splitlines())) == (
        "* main",
        1,
    )
    ticket.has_directory, ticket.state = False, Ticket.State.MERGED
    merge = await ticket.merges.acreate(**vars(result))
    assert await run_in_database_thread(diff.compute_diff, ticket) == initial_diff | {
        "output": [],
        "tree": "",
        "merge": merge.pk,
    }


@pytest.mark.parametrize(
    ("modify_repository", "expected_error"),
    [
        (lambda repository: commit_files(repository, header="Hi\n"), "conflicts in `header`"),
        (lambda repository: (repository / "footer").write_text("mine"), "uncommitted changes"),
        (lambda repository: (repository / "added").write_text("mine"), "would be overwritten"),
        (lambda repository: run_git(repository, "switch", "--quiet", "-c", "other"), "is on `other`"),
    ],
)
async def test_a_rejected_merge_changes_neither_the_repository_nor_the_worktree(
    repository, modify_repository, expected_error
):
    def get_repository_state():
        files = {path.name: path.read_text() for path in repository.iterdir() if path.is_file()}
        return files, run_git(repository, "rev-parse", "HEAD"), run_git(repository, "status", "--porcelain")

    ticket, worktree = await prepare_ticket(repository)
    (worktree / "header").write_text("Hello\n")
    (worktree / "added").write_text("the worker's\n")
    modify_repository(repository)
    initial_state = get_repository_state()
    with pytest.raises(InvalidRequestError, match=expected_error):
        merging.merge_ticket(ticket)
    assert get_repository_state() == initial_state
    assert (worktree / "header").read_text() == "Hello\n"


async def test_a_diff_shows_no_part_of_a_secret(repository, monkeypatch):
    await run_in_database_thread(Secret.store_value, secret := "lime-9034-not-a-real-key")
    ticket, worktree = await prepare_ticket(repository)
    (worktree / secret).write_text(secret)
    full_patch = (await run_in_database_thread(diff.compute_diff, ticket))["patch"]
    monkeypatch.setattr(diff, "MAX_PATCH_CHARACTERS", full_patch.rindex("[secret]") + 4)
    truncated_diff = await run_in_database_thread(diff.compute_diff, ticket)
    assert (truncated_diff["truncated"], "lime" in str(truncated_diff), truncated_diff["patch"][-5:]) == (
        True,
        False,
        "+[sec",
    )


async def test_nothing_that_a_worker_wrote_is_run_by_a_diff_or_a_merge(repository, tmp_path):
    run_git(repository, "config", "core.hooksPath", "hooks")
    ticket, worktree = await prepare_ticket(repository)
    (worktree / "hooks").mkdir()
    for name in ("pre-commit", "post-commit", "post-merge"):
        (worktree / "hooks" / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
        (worktree / "hooks" / name).chmod(0o755)
    merging.merge_ticket(ticket)
    assert not (tmp_path / "ran").exists()
    (worktree / ".git").unlink()
    run_git(worktree, "init", "--quiet")
    with pytest.raises(InvalidRequestError, match="no longer a worktree"):
        await run_in_database_thread(diff.compute_diff, ticket)


async def test_an_existing_branch_named_superchat_changes_the_branch_prefix(repository):
    run_git(repository, "branch", "superchat")
    ticket, worktree = await prepare_ticket(repository)
    assert run_git(worktree, "branch", "--show-current") == f"superchat-{ticket.pk}-fix-the-header"


async def test_a_workspace_inside_a_repository_keeps_its_relative_path(repository):
    (package := repository / "web").mkdir()
    commit_files(repository, **{"web/index": "x"})
    ticket, worktree = await prepare_ticket(package, "修复首页")
    assert (worktree, (worktree / "index").exists()) == (directory.get_ticket_directory(ticket) / "web", True)


@pytest.mark.parametrize("kind", ["no repository", "no commit", "not tracked"])
async def test_an_untracked_workspace_gets_a_plain_directory(workspace, kind):
    if kind == "no commit":
        run_git(workspace, "init", "--quiet")
    elif kind == "not tracked":
        (workspace := make_repository(workspace) / "scratch").mkdir()
    ticket, worktree = await prepare_ticket(workspace)
    (worktree / "notes").touch()
    assert (ticket.repository, (await run_in_database_thread(diff.compute_diff, ticket))["files"]) == (
        "",
        [{"path": "notes"}],
    )


async def test_preparation_runs_until_it_has_succeeded_once(repository):
    command = 'echo "$TICKET_NUMBER" >> runs\r\ntest -e "$TICKET_SOURCE/go" || { echo no go >&2; exit 3; }'
    with pytest.raises(AgentError, match=r"failed \(code 3\)[\s\S]*no go"):
        await prepare_ticket(repository, command=command)
    (repository / "go").touch()
    ticket = await Ticket.objects.aget()
    for _ in range(2):
        worktree = await prepare_directory(ticket, "", command, "holder")
    assert (worktree / "runs").read_text().split() == [str(ticket.pk)] * 2


async def test_truncated_preparation_output_never_starts_inside_a_secret(repository, monkeypatch):
    monkeypatch.setattr(preparation, "MAX_OUTPUT_TAIL_BYTES", 30)
    with pytest.raises(AgentError, match="```\nwas refused\n```"):
        await prepare_ticket(repository, command="echo the key plum-7731-not-a-real-key was refused; false")


async def test_a_missing_worktree_is_recreated_with_its_commits(repository):
    ticket, worktree = await prepare_ticket(repository)
    commit_files(worktree, header="Hello\n")
    shutil.rmtree(worktree)
    assert await prepare_directory(ticket, "", "", "holder") == worktree
    assert (worktree / "header").read_text() == "Hello\n"


def add_submodule(repository, library):
    library.mkdir()
    run_git(
        repository,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "--quiet",
        make_repository(library),
    )
    commit_files(repository)


@pytest.mark.parametrize("kind", ["untracked", "committed", "committed, then its .git removed"])
async def test_a_merge_never_drops_a_nested_repository(repository, kind):
    ticket, worktree = await prepare_ticket(repository)
    (app := worktree / "app").mkdir()
    make_repository(app)
    if kind != "untracked":
        commit_files(worktree)
    if kind.endswith("removed"):
        shutil.rmtree(app / ".git")
    with pytest.raises(InvalidRequestError, match="`app` is a git repository of its own"):
        merging.merge_ticket(ticket)

    shutil.rmtree(app / ".git", ignore_errors=True)
    run_git(worktree, "rm", "--cached", "--quiet", "--ignore-unmatch", "app")
    merging.merge_ticket(ticket)
    assert (repository / "app" / "header").exists()


async def test_a_merge_waits_until_work_in_a_submodule_is_pushed(repository, tmp_path):
    add_submodule(repository, tmp_path / "library")
    ticket, worktree = await prepare_ticket(
        repository, command="git -c protocol.file.allow=always submodule update --init"
    )
    (library := worktree / "library").joinpath("header").write_text("Hello\n")
    for save_work in (
        lambda: commit_files(library),
        lambda: run_git(library, "push", "-q", "origin", "HEAD:refs/heads/fix"),
    ):
        with pytest.raises(InvalidRequestError, match="submodule `library` has work"):
            merging.merge_ticket(ticket)
        save_work()
    merging.merge_ticket(ticket)
    assert run_git(repository, "rev-parse", "HEAD:library") == run_git(
        tmp_path / "library", "rev-parse", "fix"
    )
