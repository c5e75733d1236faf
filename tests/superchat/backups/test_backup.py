import io
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

from chat.utils.errors import InvalidRequestError
from superchat.backups.archive import DATABASE_NAME, KEY_FILE_NAME, MANIFEST_NAME, extract_archive
from tests.fakes.model import Pause
from tests.support.installation import Installation
from tests.support.waiting import wait_until


def test_a_backup_of_a_running_server_restores_completely_and_reruns_no_turn(installation, model, tmp_path):
    answered_id = installation.send("hello")
    installation.wait_for_reply(answered_id)
    model.on("slow", [pause := Pause(), "done"])
    unfinished_id = installation.send("slow")
    wait_until(lambda: "slow" in model.prompts)
    expected_files = {"files/a": "bytes", "pi-sessions/s.jsonl": "memory", "tickets/1-abc/package.json": "{}"}
    for name, text in {**expected_files, "tickets/1-abc/node_modules/big": "bulk"}.items():
        (installation.home / name).parent.mkdir(parents=True, exist_ok=True)
        (installation.home / name).write_text(text)
    (installation.home / ".env").write_text(
        f"MY_SETTING=1\nSUPERCHAT_DATABASE_URL=sqlite:///{installation.home / DATABASE_NAME}\n"
    )
    installation.run("backup", archive := tmp_path / "home.tar.gz")
    pause.set()
    assert archive.stat().st_mode & 0o777 == 0o600
    assert "Stop it, then restore" in installation.run("restore", archive, check=False).stderr

    (tmp_path / "new").mkdir()
    with closing(Installation(tmp_path / "new")) as restored:
        assert "Not resumed: 1 turns" in restored.run("restore", archive).stdout
        assert {name: (restored.home / name).read_text() for name in expected_files} == expected_files
        assert not (restored.home / "tickets/1-abc/node_modules").exists()
        assert (restored.home / ".env").read_text("utf-8-sig") == "MY_SETTING=1\n"
        restored.start()
        assert restored.wait_for_reply(answered_id)["text"] == "echo: hello"
        assert "Restored from a backup" in restored.wait_for_reply(unfinished_id)["text"]
        assert restored.wait_for_reply(restored.send("the key works"))["text"] == "echo: the key works"
    assert model.prompts.count("slow") == 1


@pytest.mark.sqlite
def test_a_restorable_backup_is_created_before_a_migration(stopped_installation):
    home = stopped_installation.home
    assert not list(home.glob("backups/*"))
    (home / "backups").mkdir(exist_ok=True)
    for day in range(1, 8):
        (home / "backups" / f"before-migration-2020010{day}T000000Z-{day}.sqlite3").touch()
    stopped_installation.run("migrate", "admin", "0001")
    backup_paths = sorted(home.glob("backups/*"))
    assert [path.stem[-2:] for path in backup_paths[:-1]] == ["-4", "-5", "-6", "-7"]
    assert backup_paths[-1].stat().st_mode & 0o777 == 0o600

    (home / DATABASE_NAME).write_bytes(b"damaged" * 1000)
    stopped_installation.run("restore", backup_paths[-1])
    assert next(home.glob(f"backups/replaced-*/{DATABASE_NAME}")).read_bytes().startswith(b"damaged")
    with closing(sqlite3.connect(home / DATABASE_NAME)) as database, database:
        assert database.execute("SELECT username FROM auth_user").fetchall() == [("ada",)]
        database.execute("INSERT INTO django_migrations VALUES (NULL, 'chat', '9999_future', '2099-01-01')")

    shutil.copy(home / DATABASE_NAME, newer_database := stopped_installation.directory / "newer.sqlite3")
    assert "newer Superchat" in stopped_installation.run("restore", newer_database, check=False).stderr
    assert len(list(home.glob("backups/re*"))) == 1


def build_archive(*members):
    """Each of `members` is a file name, or the `(name, target)` of a symlink."""
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w:gz") as archive:
        for member in members:
            header, data = tarfile.TarInfo(member), b'{"format": 1}'
            if isinstance(member, tuple):
                header.type, (header.name, header.linkname), data = tarfile.SYMTYPE, member, b""
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return output.getvalue()


REQUIRED_MEMBERS = (MANIFEST_NAME, DATABASE_NAME, KEY_FILE_NAME)
VALID_ARCHIVE = build_archive(*REQUIRED_MEMBERS)


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"", "damaged"),
        (b"a letter", "damaged"),
        (VALID_ARCHIVE[:-4], "damaged"),
        (VALID_ARCHIVE[:-8] + bytes(4) + VALID_ARCHIVE[-4:], "damaged"),
        (build_archive("photo.jpg"), "not a Superchat backup"),
        (build_archive(MANIFEST_NAME, DATABASE_NAME), "not a Superchat backup"),
        (build_archive(*REQUIRED_MEMBERS, "../outside"), "does not belong"),
        (build_archive(*REQUIRED_MEMBERS, "locks/in-use.lock"), "does not belong"),
        (build_archive(*REQUIRED_MEMBERS, ("files", "..")), "does not belong"),
        (
            build_archive(*REQUIRED_MEMBERS, ("workspace/up", "../.."), "workspace/up/outside"),
            "does not belong",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_corrupt_or_foreign_archive_is_rejected(tmp_path, content, expected_error):
    (tmp_path / "archive").write_bytes(content)
    (tmp_path / "staged").mkdir()
    with pytest.raises(InvalidRequestError, match=expected_error):
        extract_archive(tmp_path / "archive", tmp_path / "staged")
    assert {path.name for path in tmp_path.iterdir()} == {"archive", "staged"}
