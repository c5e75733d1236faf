"""Files that a merge excludes are listed, downloadable, and kept after the ticket's directory is removed."""

import os
import shutil
from pathlib import Path

import pytest
from asgiref.sync import async_to_sync

from chat.models import Secret, Ticket
from chat.tickets.settings import update_work_settings
from chat.tickets.worktrees import downloads
from tests.support.repository import commit_files, run_git
from tests.support.stream import send_message
from tests.support.tickets import TicketHarness, read_files, write_files

SECRET = "lime-9034-not-a-real-key"
CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


@pytest.fixture
def ticket(repository):
    commit_files(repository, **{".gitignore": "data/\nout/\n"})
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"out/report.csv": "a,b\n"})
    return ticket


def read_saved_files(note):
    return read_files(Path(note.split("`")[-2]))


def download_file(client, url):
    async def read_body():
        return b"".join([chunk async for chunk in response.streaming_content])

    response = client.get(url)
    return response, async_to_sync(read_body)() if response.streaming else response.content


def test_only_recognized_cache_directories_are_deleted(ticket):
    names = ["target/zh.txt", "venv/notes", "node_modules/notes", ".http_cache/page", "__pycache__/notes"]
    names += ["web/package.json", "rust/Cargo.toml", "fake/CACHEDIR.TAG", "clone/.git/HEAD"]
    expected = {f"data/{name}": "Only copy" for name in names}
    caches = ["web/node_modules/a.js", "rust/target/a.o", "env/pyvenv.cfg", "__pycache__/a.pyc", "tool/a"]
    write_files(ticket.directory, expected | {f"data/{name}": "" for name in caches})
    write_files(ticket.directory, {"header": "Hello\n", "data/tool/CACHEDIR.TAG": CACHE_TAG})
    archive_directory = Path(ticket.run_operation("merge").split("`")[-2])
    assert {
        str(path.relative_to(archive_directory)) for path in archive_directory.rglob("*") if path.is_file()
    } == {
        *expected,
        "out/report.csv",
    }


def test_ignored_output_is_listed_downloaded_and_kept_by_each_discard(ticket, admin_client):
    assert "only files that git ignores" in ticket.run_operation("merge")
    [file] = ticket.call("diff")["output"]
    response, body = download_file(admin_client, file["url"])
    assert (file["path"], file["size"], body) == ("out/report.csv", 4, b"a,b\n")
    assert response["Content-Disposition"] == 'attachment; filename="report.csv"'
    assert "sandbox" in response["Content-Security-Policy"]

    assert read_saved_files(ticket.run_operation("discard")) == {"out/report.csv": "a,b\n"}
    with ticket.run_turn("again") as directory:
        write_files(directory, {"out/report.csv": "c,d\n"})
    ticket.run_operation("discard")
    bodies = [download_file(admin_client, file["url"])[1] for file in ticket.call("diff")["output"]]
    assert (bodies, ticket.directory.exists()) == ([b"a,b\n", b"c,d\n"], False)


def test_new_output_reopens_a_merged_ticket(ticket):
    (ticket.directory / "header").write_text("Hello\n")
    ticket.run_operation("merge")
    with ticket.run_turn("another report") as directory:
        write_files(directory, {"out/second.csv": ""})
    assert (ticket.row.state, ticket.list_output_paths()) == ("done", ["out/second.csv", "out/report.csv"])


def test_a_download_is_masked_across_chunks_and_otherwise_exact(ticket, admin_client, monkeypatch):
    monkeypatch.setattr(downloads, "CHUNK_BYTES", 7)
    Secret.store_value(SECRET)
    content = bytes(range(256)) + f"报告 {SECRET} {SECRET[:9]}".encode() + b"\xe6"
    (ticket.directory / "out" / SECRET).write_bytes(content)
    file = ticket.call("diff")["output"][0]
    response, body = download_file(admin_client, file["url"])
    assert body == content.replace(SECRET.encode(), b"[secret]")
    assert "lime" not in f"{file} {response.headers}"


@pytest.mark.parametrize("kind", ["symbolic link", "hard link", "linked parent", "path as id"])
def test_a_download_serves_only_a_listed_file_of_the_ticket(ticket, admin_client, tmp_path, kind):
    url, report_path = ticket.call("diff")["output"][0]["url"], ticket.directory / "out" / "report.csv"
    write_files(tmp_path, {"private/report.csv": "Private"})
    report_path.unlink()
    if kind == "linked parent":
        report_path.parent.rmdir()
        report_path.parent.symlink_to(tmp_path / "private")
    elif kind == "path as id":
        url = f"{url.partition('&')[0]}&id=../../../private/report.csv"
    else:
        (os.link if kind == "hard link" else os.symlink)(tmp_path / "private" / "report.csv", report_path)
    assert admin_client.get(url).status_code == 404
    assert not any(file["url"] for file in ticket.call("diff")["output"])


def test_a_download_requires_authentication(ticket, client, admin_user):
    assert client.get(ticket.call("diff")["output"][0]["url"]).status_code == 401


def test_discarding_a_plain_directory_keeps_its_files(repository):
    shutil.rmtree(repository / ".git")
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {"essay.md": "The only copy"})
    assert read_saved_files(ticket.run_operation("discard")) == {"essay.md": "The only copy"}
    assert (ticket.row.state, ticket.list_output_paths()) == ("discarded", ["essay.md"])


@pytest.mark.parametrize("branch_changes", [{}, {"branch": ""}])
def test_a_used_directory_that_is_not_recorded_in_the_database_is_not_deleted(ticket, branch_changes):
    write_files(ticket.directory, {"draft": "Uncommitted"})
    # Simulate a restore of only the database.
    Ticket.objects.update(has_directory=False, **branch_changes)
    send_message(f"#{ticket.number} go on")
    ticket.start_turn()
    assert "Uncommitted" in read_files(ticket.directory.parent).values()


def test_a_merge_is_kept_when_moving_the_output_fails(repository, ticket, monkeypatch):
    (ticket.directory / "header").write_text("Hello\n")
    with monkeypatch.context() as patch:
        patch.setattr(
            "chat.tickets.worktrees.removal.choose_archive_directory", lambda _ticket: repository / "header"
        )
        assert ticket.run_operation("merge").startswith("Merged into `main`. Its directory stays")
    assert ((repository / "header").read_text(), ticket.list_output_paths()) == (
        "Hello\n",
        ["out/report.csv"],
    )
    assert read_saved_files(ticket.run_operation("merge")) == {"out/report.csv": "a,b\n"}
    assert (ticket.row.state, len(ticket.call("detail")["merges"])) == ("merged", 1)


def test_a_prepared_file_that_the_worker_edits_and_then_ignores_is_kept(repository):
    update_work_settings(prepare_command="echo generated > settings")
    with (ticket := TicketHarness()).run_turn() as directory:
        write_files(directory, {".gitignore": "settings\n", "settings": "Edited"})
    assert read_saved_files(ticket.run_operation("merge")) == {"settings": "Edited"}


@pytest.mark.parametrize("has_inner_repository", [False, True])
def test_output_is_still_kept_after_the_preparation_has_run_again(ticket, has_inner_repository):
    if has_inner_repository:
        run_git(ticket.directory, "init", "-q", "app")
    update_work_settings(prepare_command="echo c,d >> out/report.csv")
    Ticket.objects.update(is_prepared=False)  # Simulates a restore from a backup.
    with ticket.run_turn("go on"):
        pass
    assert read_saved_files(ticket.run_operation("discard"))["out/report.csv"] == "a,b\nc,d\n"
