"""A backup contains every file that cannot be regenerated."""

import shutil

import pytest

from chat.models import Ticket, Turn
from chat.tickets.worktrees.backup import restore_worktrees
from superchat.backups.archive import extract_archive, write_archive
from superchat.backups.contents import iter_backup_entries
from superchat.backups.pending_work import cancel_pending_work
from tests.support.repository import commit_files, run_git
from tests.support.stream import send_message
from tests.support.tickets import TicketHarness, read_files, repository, run_operations, write_files  # noqa: F401

pytestmark = pytest.mark.usefixtures("repository")


@pytest.fixture
def restore_files(tmp_path, settings):
    """A function that backs up the home, and replaces its directories with those of the backup."""

    def restore(after_backup=lambda: None):
        scratch_directory, staging_directory, replaced_directory = (
            tmp_path / name for name in ("scratch", "staged", "replaced")
        )
        for directory in (scratch_directory, staging_directory, replaced_directory):
            directory.mkdir()
        with (archive := tmp_path / "backup").open("wb") as output:
            write_archive(output, iter_backup_entries(scratch_directory, archive, pytest.fail))
        after_backup()
        extract_archive(archive, staging_directory)
        for directory in filter(lambda path: path.is_dir(), list(staging_directory.iterdir())):
            shutil.move(settings.HOME / directory.name, replaced_directory)
            shutil.move(directory, settings.HOME)
        assert not list(restore_worktrees(replaced_directory / "tickets"))

    return restore


def test_outside_git_only_a_verified_cache_directory_is_omitted(settings, restore_files):
    expected_files = {
        "notes/node_modules/list.md": "which modules we use",
        "notes/.venv": "the name of a virtual environment",
        "notes/__pycache__/explained.md": "notes",
        "scripts/.venv/activate.sh": "written by hand",
        "app/package.json": "{}",
    }
    caches = {"app/node_modules/a.js": "", "app/.venv/pyvenv.cfg": "", "app/__pycache__/a.pyc": ""}
    write_files(settings.HOME / "workspace", expected_files | caches)
    restore_files()
    assert read_files(settings.HOME / "workspace") == expected_files


def test_ignored_output_files_of_a_merged_ticket_are_backed_up(workspace, settings, restore_files):
    commit_files(workspace, **{".gitignore": "out/\n"})
    output = {"out/report.csv": "42", "out/node_modules/inventory.txt": "a list"}
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"header": "Hello\n"} | output)
    ticket.run_operation("merge")
    restore_files()
    assert sorted(ticket.list_output_paths()) == sorted(output)
    assert ticket.list_changed_paths() == ["header"]


def test_a_cleanup_is_not_reported_as_a_cancelled_merge():
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"header": "Hello\n"})
    ticket.run_operation("merge")
    send_message(f"#{ticket.number} thanks")
    ticket.start_turn()
    assert "1 turns, 0 deliveries, 0 merges or discards" in cancel_pending_work()[0]
    run_operations()
    assert (ticket.row.state, ticket.row.note) == (Ticket.State.MERGED, "")
    assert not Turn.objects.filter(state__in=Turn.OPEN).exists()


@pytest.mark.parametrize("situation", ["an empty inner repository", "another branch checked out"])
def test_a_workers_commits_are_restored_into_a_fresh_clone(workspace, tmp_path, restore_files, situation):
    run_git(tmp_path, "clone", "--quiet", "--no-local", workspace, "clone")
    with TicketHarness().run_turn() as directory:
        commit_files(directory, header="Hello\n")
        commit_id = run_git(directory, "rev-parse", "HEAD")
        if situation == "an empty inner repository":
            run_git(directory, "init", "--quiet", "library")
        else:
            run_git(directory, "switch", "--quiet", "--create", "experiment", "main")

    def replace_repository():
        shutil.rmtree(workspace)
        (tmp_path / "clone").rename(workspace)

    restore_files(after_backup=replace_repository)
    assert run_git(workspace, "branch", "--contains", commit_id)
