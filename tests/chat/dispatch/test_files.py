import os
from pathlib import Path

from chat.dispatch.output_files import collect_output_files
from chat.runtime.masking import Masker
from chat.utils import limits
from chat.utils.storage import read_file, store_file
from tests.support.agents import PIXEL_PNG
from tests.support.stream import request_reply


async def test_a_model_gets_text_files_and_images_and_a_note_for_other_files(agent, dispatcher, model):
    files = [
        store_file("message.txt", "长 paste".encode()),
        store_file("a.png", PIXEL_PNG),
        store_file("a.zip", b"\0"),
    ]
    await request_reply("", files=files)
    text, image = model.requests[0]["messages"][-1]["content"]
    assert "[file: message.txt]\n```\n长 paste\n```" in text["text"]
    assert "[file: a.zip. It is too large or not text" in text["text"]
    assert image["image_url"]["url"].startswith("data:image/png;base64,iVBORw0KGg")


def test_a_senders_file_name_is_reduced_to_a_sanitized_basename():
    names = ["../../etc/passwd", "C:\\Users\\a\\x.txt", "..", "a\nb\u202e.txt", ""]
    assert [store_file(name, b"x").name for name in names] == ["passwd", "x.txt", "file", "ab.txt", "file"]


def test_the_output_directory_yields_its_own_files_and_follows_no_link(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    (private_directory := tmp_path / "private").mkdir()
    (private_directory / "key").write_text("private")
    (output_directory := tmp_path / "outbox").mkdir()
    (output_directory / "report.txt").write_text("the key is hunter2-hunter2")
    (output_directory / "huge.bin").write_bytes(bytes(101))
    (output_directory / "soft").symlink_to(private_directory / "key")
    (output_directory / "folder").symlink_to(private_directory)
    os.link(private_directory / "key", output_directory / "hard")

    output = collect_output_files(output_directory, Masker(["hunter2-hunter2"]))
    output.clear()

    assert [(file.name, read_file(file.key)) for file in output.files] == [
        ("report.txt", b"the key is [secret]")
    ]
    assert [note.split()[0] for note in output.notes] == ["folder", "hard", "huge.bin", "soft"]
    assert (list(output_directory.iterdir()), (private_directory / "key").read_text()) == ([], "private")
    assert (tmp_path / "outbox-unsent" / "huge.bin").exists()
    (tmp_path / "linked").symlink_to(private_directory)
    assert collect_output_files(tmp_path / "linked", Masker([])).files == []


def test_a_secret_in_a_files_name_is_masked_too(tmp_path):
    (tmp_path / "plum-7731.log").touch()
    assert [file.name for file in collect_output_files(tmp_path, Masker(["plum-7731"])).files] == [
        "[secret].log"
    ]


async def test_a_turn_reports_a_full_disk(agent, dispatcher, monkeypatch):
    monkeypatch.setattr(
        "chat.dispatch.runner.build_prompt", lambda *_: Path("/dev/full").write_text("a copy")
    )
    reply = await request_reply("look", files=[store_file("a.txt", b"a")])
    assert reply.text == "No answer: Superchat's disk is full or cannot be written."
