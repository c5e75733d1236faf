from base64 import b64encode

import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError
from markdown_it import MarkdownIt

from chat.models import Attachment, Delivery, Message, Secret, Ticket, Topic
from chat.stream.authors import Author
from chat.stream.messages import delete_message, post_notice
from chat.stream.topics import delete_topic
from chat.utils.storage import read_file, store_file
from tests.support.stream import GUEST, make_place, send_message

SECRET = "pear-4410-not-a-real-key"


@pytest.fixture
def history(transactional_db):
    place = make_place("设计 room")
    files = [store_file("图.png", bytes(range(256))), store_file("empty.txt", b"")]
    message = send_message(
        "a\u2028b\r\n```\n# open", place, GUEST, tags=["设计", "web"], quote="earlier", files=files
    )
    ticket = Ticket.objects.create(title="Fix the header", place=place)
    post_notice(place, "Accepted.", reply_to=message, kind=Message.Kind.TICKET, ticket=ticket)
    send_message("from the panel")
    Topic.objects.filter(name="web").update(instructions="Use tabs.", archived=True)


def take_snapshot():
    fields = ("public_id", "role", "kind", "text", "quote", "at", "sender_name", "sender_id", "from_guest")
    messages = Message.objects.order_by("pk")
    return (
        list(messages.values_list(*fields, "place__type", "place__name", "reply_to__public_id", "has_files")),
        [[topic.public_id for topic in row.get_topics()] for row in messages],
        [(row.message.public_id, row.name, read_file(row.key)) for row in Attachment.objects.all()],
        list(Topic.objects.values_list("name", "created_at", "instructions", "archived", "message_count")),
    )


def delete_history():
    for pk in Message.objects.values_list("pk", flat=True):
        delete_message(pk)
    for topic in Topic.objects.all():
        delete_topic(topic)


def test_an_export_round_trips_through_import(run_command, history, tmp_path):
    snapshot = take_snapshot()
    run_command("export_chat", tmp_path / "all.jsonl")
    assert (tmp_path / "all.jsonl").stat().st_mode & 0o777 == 0o600
    stored_files = default_storage.listdir("")
    assert "already here: 4" in run_command("import_chat", tmp_path / "all.jsonl")
    assert default_storage.listdir("") == stored_files
    delete_history()
    run_command("import_chat", tmp_path / "all.jsonl")
    assert take_snapshot() == snapshot
    assert "Fix the header" in Message.objects.get(kind="ticket").text and not Delivery.objects.exists()


def test_a_truncated_export_is_reported(run_command, history, tmp_path):
    run_command("export_chat", path := tmp_path / "all.jsonl")
    delete_history()
    path.write_bytes(path.read_bytes()[:-20])
    output = run_command("import_chat", path)
    assert "not valid JSON: line 7" in output and "3 of its 4 messages" in output


def test_a_corrupt_attachment_is_reported_and_not_stored(run_command, tmp_path):
    send_message("look", files=[store_file("a.bin", b"\xfb\xef\xbe\xff\xff\xffend")])
    run_command("export_chat", path := tmp_path / "all.jsonl")
    delete_history()
    path.write_text(path.read_text().replace("++++////", "----____"))
    with pytest.raises(CommandError, match=r"Bad “files” .*: line 2"):
        run_command("import_chat", path)
    assert not Attachment.objects.exists()


def test_file_names_survive_an_export(run_command, tmp_path):
    names = [".env.example", ".gitignore", "报告 (1).tar.gz"]
    send_message("look", files=[store_file(name, b"text") for name in names])
    run_command("export_chat", path := tmp_path / "all.jsonl")
    delete_history()
    run_command("import_chat", path)
    assert list(Attachment.objects.values_list("name", flat=True)) == names


@pytest.mark.parametrize("name", ["all.jsonl", "all.md"])
def test_an_export_contains_no_configured_secret(run_command, tmp_path, name):
    Secret.store_value(SECRET)
    files = [store_file(SECRET, SECRET.encode())]
    send_message(f"use {SECRET}", make_place(SECRET), Author(SECRET, owner=True), quote=SECRET, files=files)
    run_command("export_chat", tmp_path / name)
    text = (tmp_path / name).read_text()
    assert b64encode(SECRET.encode()).decode() not in text
    assert SECRET not in text and "use [secret]" in text


def test_an_unclosed_code_block_does_not_extend_into_the_next_markdown_message(
    run_command, history, tmp_path
):
    run_command("export_chat", tmp_path / "all.md")
    html = MarkdownIt().render((tmp_path / "all.md").read_text())
    assert html.count("<h2>") == Message.objects.count()
    for expected_text in ("bob", "设计 room", "@设计 · @web", "earlier", "图.png", "Fix the header"):
        assert expected_text in html


def test_an_export_overwrites_a_file_only_with_force(run_command, tmp_path):
    (path := tmp_path / "all.jsonl").write_text("precious")
    with pytest.raises(CommandError, match="--force"):
        run_command("export_chat", path)
    assert path.read_text() == "precious"
    run_command("export_chat", path, "--force")
    assert "Imported messages: 0." in run_command("import_chat", path)
