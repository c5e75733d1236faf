"""A ticket still works after its workspace, repository or home moves, and never uses another repository."""

import shutil

import pytest

from chat.agents.actions import save_agent
from chat.agents.driver import AgentError
from chat.models import Agent, Topic, Turn
from chat.tickets.settings import update_work_settings
from tests.support.repository import commit_files, make_repository, run_git
from tests.support.stream import send_message
from tests.support.tickets import TicketHarness, read_files, write_files


@pytest.fixture
def ticket(repository):
    with (ticket := TicketHarness()).run_turn() as directory:
        commit_files(directory, header="Hello\n")
        write_files(directory, {"draft": "Uncommitted\n"})
    return ticket


@pytest.fixture
def move_directories(repository, settings, tmp_path):
    """Return a function that performs the moves named in `kind` and returns the repository's new path."""

    def apply_moves(kind):
        new_path = repository
        if "home" in kind:
            settings.HOME = settings.HOME.rename(tmp_path / "new-home")
        if "repository" in kind:
            new_path = repository.rename(tmp_path / "renamed")
            Agent.objects.update(workspace=str(new_path))
        if "pruned" in kind:
            run_git(new_path, "worktree", "prune")
        if "cloned" in kind:
            run_git(tmp_path, "clone", "-q", new_path, repository)
        return new_path

    return apply_moves


@pytest.mark.parametrize(
    "kind", ["repository", "home", "home and repository", "home, pruned", "repository, cloned"]
)
def test_a_diff_a_follow_up_and_a_merge_work_after_a_move(ticket, move_directories, kind):
    repository = move_directories(kind)
    assert ticket.list_changed_paths() == ["draft", "header"]
    with ticket.run_turn("and the footer") as directory:
        commit_files(directory, footer="Goodbye\n")
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert read_files(repository) == {"header": "Hello\n", "footer": "Goodbye\n", "draft": "Uncommitted\n"}
    assert (run_git(repository, "branch"), len(run_git(repository, "worktree", "list").splitlines())) == (
        "* main",
        1,
    )
    assert ticket.row.source == str(repository)


def test_a_discard_works_after_a_move(ticket, move_directories):
    repository = move_directories("home and repository")
    assert ticket.run_operation("discard") == "Discarded."
    assert (run_git(repository, "branch"), len(run_git(repository, "worktree", "list").splitlines())) == (
        "* main",
        1,
    )


def test_a_merged_ticket_keeps_its_diff_and_reopens_after_a_move(ticket, move_directories):
    ticket.run_operation("merge")
    repository = move_directories("repository")
    assert ticket.list_changed_paths() == ["draft", "header"]
    with ticket.run_turn("and the footer") as directory:
        assert read_files(directory) == read_files(repository)


def test_a_ticket_merges_into_a_fresh_clone_that_replaced_the_repository(repository, ticket, tmp_path):
    run_git(tmp_path, "clone", "-q", "--no-local", "--single-branch", repository, "clone")
    shutil.rmtree(repository)
    (tmp_path / "clone").rename(repository)
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert read_files(repository) == {"header": "Hello\n", "footer": "Bye\n", "draft": "Uncommitted\n"}


@pytest.mark.parametrize("is_merged", [False, True])
def test_no_other_repository_is_adopted(repository, ticket, tmp_path, is_merged):
    if is_merged:
        ticket.run_operation("merge")
    run_git(tmp_path, "clone", "-q", repository, "clone")
    save_agent(Agent(name="other", type="pi", workspace=str(tmp_path / "clone")))
    repository.rename(tmp_path / "away")
    repository.mkdir()
    run_git(repository, "init", "-q", "--initial-branch=main")
    commit_files(repository, unrelated="")
    send_message(f"#{ticket.number} go on")
    with pytest.raises(AgentError, match="Its repository cannot be found"):
        ticket.start_turn()
    ticket.finish_turn(Turn.State.FAILED)
    if not is_merged:
        assert "Not merged. Its repository cannot be found" in ticket.run_operation("merge")
        assert "Discarded. Its branch was not deleted" in ticket.run_operation("discard")
        assert "Uncommitted\n" in read_files(ticket.directory.parent).values()
    assert run_git(repository, "branch") == run_git(tmp_path / "clone", "branch") == "* main"


def test_a_ticket_that_has_not_started_follows_a_rename_of_its_topics_workspace(repository, tmp_path):
    (shop_directory := tmp_path / "shop").mkdir()
    Topic.objects.create(name="shop", key="shop", workspace=str(make_repository(shop_directory)))
    ticket = TicketHarness("@shop start a new worker to fix it")
    Topic.objects.update(workspace=str(shop_directory.rename(tmp_path / "store")))
    ticket.start_turn()
    assert ticket.row.repository == str(tmp_path / "store")


def test_the_workers_agent_does_not_move_work_out_of_the_default_workspace(repository, settings):
    Agent.objects.update(workspace="")
    save_agent(worker := Agent(name="elsewhere", type="pi", workspace=str(repository)))
    update_work_settings(worker=worker)
    (ticket := TicketHarness()).start_turn()
    assert ticket.row.source == str(settings.HOME / "workspace")


def test_a_worker_cannot_leave_its_directory_through_a_symlink(repository, tmp_path):
    write_files(repository, {"web/index": ""})
    commit_files(repository)
    Agent.objects.update(workspace=str(repository / "web"))
    with (ticket := TicketHarness()).run_turn() as directory:
        shutil.rmtree(directory / "web")
        (directory / "web").symlink_to(repository / "web")
    send_message(f"#{ticket.number} go on")
    with pytest.raises(AgentError, match="`web/` is now a link"):
        ticket.start_turn()


def test_files_outside_a_sparse_checkout_are_not_treated_as_deleted(repository, move_directories):
    write_files(repository, {"web/index": "Web", "api/index": "API"})
    commit_files(repository)
    run_git(repository, "sparse-checkout", "set", "web")
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"web/index": "Changed"})
    move_directories("home, pruned")
    assert ticket.run_operation("merge") == "Merged into `main`."
    assert run_git(repository, "diff", "--name-only", "main^", "main") == "web/index"
    assert (run_git(repository, "status", "--porcelain"), (repository / "api").exists()) == ("", False)
