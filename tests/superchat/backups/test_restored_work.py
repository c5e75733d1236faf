import shutil

import pytest

from bridges.configuration.importer import import_channel
from bridges.models import Channel, Connection
from chat.feed.replay import read_changes
from chat.models import Delivery, Message, Place, Session, Ticket, Turn
from chat.tickets.worktrees import directory, merging
from chat.tickets.worktrees.backup import restore_worktrees
from chat.turns.actions import retry_turn
from superchat.backups.archive import extract_archive, write_archive
from superchat.backups.contents import iter_backup_entries
from superchat.backups.pending_work import advance_numbering, cancel_pending_work
from superchat.first_run.link import get_first_run_path
from tests.support.repository import commit_files, make_repository, run_git
from tests.support.stream import send_message
from tests.support.tickets import read_files, write_files

pytestmark = pytest.mark.django_db(transaction=True)


def test_pending_work_waits_for_the_owner_after_a_restore():
    import_channel({"id": "d", "type": "discord", "channel": "123", "botToken": "t"})
    Connection.objects.update(cursors={"123": "5"})
    room = Place.objects.get(type="discord")
    message = send_message("deploy", room)  # With no agent, this queues a notice for the room.
    Session.objects.update(holder="elsewhere")
    Ticket.objects.create(title="Fix", place=room, operation="merge", operation_place=room)
    advance_numbering(9_000, {"chat_ticket": 700})
    assert "1 turns, 1 deliveries, 1 merges" in cancel_pending_work()[0]
    assert not Delivery.objects.filter(state__in=Delivery.OPEN).exists()
    assert Message.objects.filter(needs_you=True).count() == 2
    assert (Ticket.objects.get().operation, Session.objects.get().holder) == ("", "")
    assert Connection.objects.get().cursors == {}
    assert Ticket.objects.create(title="Next", place=room).pk > 700
    assert read_changes(9_000)[1] == [{"type": "reset"}]
    assert retry_turn(Turn.objects.get(message=message).pk)


def test_a_restore_invalidates_pairing_codes_and_the_first_run_link():
    used_code = import_channel({"id": "d", "type": "discord", "channel": "123", "botToken": "t"}).pairing_code
    used_path = get_first_run_path()
    cancel_pending_work()
    assert Channel.objects.get().pairing_code not in ("", used_code)
    assert get_first_run_path() not in (None, used_path)


@pytest.mark.parametrize("repository_state", ["newer commits", "a fresh clone", "no repository"])
def test_unmerged_work_is_restored_and_newer_work_is_preserved(
    workspace, tmp_path, settings, repository_state
):
    settings.HOME = home = tmp_path / "home"
    for path in (home / "locks", tmp_path / "scratch", tmp_path / "staged"):
        path.mkdir(parents=True)
    (home / "secret.key").write_text("key")
    commit_files(make_repository(workspace), **{".gitignore": "build/\n"})
    run_git(tmp_path, "clone", "--quiet", "--no-local", workspace, "clone")
    ticket = Ticket.objects.create(title="Fix", place=Place.get_panel(), has_directory=True)
    Ticket.objects.update(**directory.plan_directory(ticket, workspace))
    ticket.refresh_from_db()
    directory.create_directory(ticket)
    worktree = directory.get_ticket_directory(ticket)
    commit_files(worktree, header="Hello\n")
    (worktree / "footer").unlink()
    (worktree / "run.sh").touch(mode=0o755)
    (worktree / "link").symlink_to("header")
    write_files(worktree / "new" / "build", {"report": "ignored output", "env/pyvenv.cfg": "a cache"})
    (worktree / "new" / "code").write_text("untracked")
    with (archive := tmp_path / "backup").open("wb") as output:
        write_archive(output, iter_backup_entries(tmp_path / "scratch", archive, pytest.fail))

    commit_files(worktree, newer="after the backup")
    replaced_directory = (home / "tickets").rename(tmp_path / "replaced")
    if repository_state != "newer commits":
        shutil.rmtree(workspace)
    if repository_state == "a fresh clone":
        (tmp_path / "clone").rename(workspace)
    extract_archive(archive, tmp_path / "staged")
    (tmp_path / "staged" / "tickets").rename(home / "tickets")
    errors = list(restore_worktrees(replaced_directory))

    assert (worktree / "link").read_text() == "Hello\n"
    assert read_files(worktree / "new" / "build") == {"report": "ignored output"}
    if repository_state == "no repository":
        assert "cannot be merged" in errors[0]
        return
    assert not errors and merging.merge_ticket(Ticket.objects.get())
    assert run_git(workspace, "ls-files").split() == [".gitignore", "header", "link", "new/code", "run.sh"]
    assert (workspace / "run.sh").stat().st_mode & 0o100
    if repository_state == "newer commits":
        assert run_git(replaced_directory / ticket.directory_name, "show", "HEAD:newer") == "after the backup"
