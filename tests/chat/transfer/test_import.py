import json
from contextlib import closing

import pytest
from django.core.management import CommandError

from bridges.actions.channels import sign_out
from bridges.models import Channel
from chat.feed.replay import read_changes
from chat.models import Delivery, Message, Place, Topic, Turn
from chat.runtime import counters
from chat.serializers import format_timestamp
from chat.stream.topics import find_or_create_topics, save_topic
from tests.fakes.filehelper import FakeFileHelper
from tests.support.dsh_super_chat import build_message, build_topic, open_store
from tests.support.stream import send_message

TOPICS = [build_topic("tp-a", "Web"), build_topic("tp-b", "设计")]
MESSAGES = [
    build_message("q1", "user", 1, tags=["tp-b", "tp-a"], via="wechat"),
    build_message("a1", "agent", 2, tags=["tp-b"]),
    build_message("q2", "user", 3, via=" Panel"),
    build_message("error:q2", "agent", 4, kind="error"),
]


@pytest.fixture(autouse=True)
def use_small_batches(monkeypatch):
    monkeypatch.setattr("chat.transfer.importer.MAX_BATCH_MESSAGES", 3)


@pytest.fixture
def write_chat_json(tmp_path):
    def write_file(messages=MESSAGES, topics=TOPICS, encoding="utf-8"):
        chat = {"version": 2, "topics": topics, "messages": messages}
        (tmp_path / "chat.json").write_text(json.dumps(chat, ensure_ascii=False), encoding)
        return tmp_path / "chat.json"

    return write_file


def get_message_summaries():
    return [
        (
            message.public_id,
            [tag.name for tag in message.get_topics()],
            message.reply_to and message.reply_to.public_id,
        )
        for message in Message.objects.order_by("pk")
    ]


EXPECTED_SUMMARIES = [
    ("q1", ["设计", "Web"], None),
    ("a1", ["设计"], "q1"),
    ("q2", [], None),
    ("error:q2", [], "q2"),
]


def test_a_live_database_is_imported_completely_and_not_modified(run_command, tmp_path):
    def get_modification_times():
        return {path.name: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.iterdir()]}

    out_of_order_rows = [*MESSAGES[:3], MESSAGES[3] | {"at": "2020-01-01T00:00:00.001Z"}]
    with closing(open_store(tmp_path / "chat.sqlite", TOPICS, out_of_order_rows)):
        initial_times = get_modification_times()
        output = run_command("import_chat", tmp_path)
        assert get_modification_times() == initial_times
    assert "Messages read: 3" in output and "Imported messages: 4. New topics: 2." in output
    assert get_message_summaries() == EXPECTED_SUMMARIES
    messages = list(Message.objects.order_by("pk"))
    assert [(format_timestamp(message.at), message.text) for message in messages] == [
        (row["at"], row["text"]) for row in out_of_order_rows
    ]
    assert [message.place.type for message in messages] == ["wechat", "wechat", "panel", "panel"]
    assert messages[3].kind == "error"
    assert not (
        Turn.objects.exists() or Delivery.objects.exists() or any(message.unread for message in messages)
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_import_updates_the_counts_and_resets_open_panels(run_command, write_chat_json, encoding):
    last_revision = send_message("already here @web").revision
    run_command("import_chat", write_chat_json(MESSAGES[::-1], encoding=encoding))
    assert get_message_summaries()[1:] == [
        (id_, [tag.lower() for tag in tags], parent_id) for id_, tags, parent_id in EXPECTED_SUMMARIES
    ]
    totals = counters.read_values()
    assert (totals[counters.MESSAGE_COUNT], totals[counters.UNTAGGED_COUNT]) == (5, 2)
    assert dict(Topic.objects.values_list("name", "message_count")) == {"web": 2, "设计": 2}
    assert format_timestamp(Topic.objects.get(public_id="tp-b").updated_at) == MESSAGES[1]["at"]
    assert Message.objects.filter(revision__gt=last_revision).count() == 4
    assert read_changes(last_revision)[1] == [{"type": "reset"}]


def test_in_version_1_a_reply_answers_its_own_conversation(run_command, tmp_path):
    conversations = {
        "one": [build_message("q1", "user", 1), build_message("a1", "agent", 4)],
        "two": [build_message("q2", "user", 2), build_message("a2", "agent", 3)],
    }
    (tmp_path / "chat.json").write_text(json.dumps({"messages": conversations}))
    run_command("import_chat", tmp_path / "chat.json")
    assert get_message_summaries() == [("q1", [], None), ("q2", [], None), ("a2", [], "q2"), ("a1", [], "q1")]


def test_a_repeated_import_adds_only_new_messages(run_command, write_chat_json):
    run_command("import_chat", write_chat_json(MESSAGES[:3]))
    topic = Topic.objects.get(name="Web")
    topic.name = "Site"
    save_topic(topic)
    output = run_command("import_chat", write_chat_json())
    assert "Imported messages: 1. New topics: 0.\nMessages that were already here: 3." in output
    assert get_message_summaries() == [("q1", ["设计", "Site"], None), *EXPECTED_SUMMARIES[1:]]


def test_id_collisions_lose_no_messages_or_topics(run_command, write_chat_json):
    send_message("another message", client_id="q2")
    Topic.objects.filter(pk=find_or_create_topics(["Other"])[0].pk).update(public_id="tp-a")
    assert "Given a new id, since theirs was taken or too long: 1." in run_command(
        "import_chat", write_chat_json()
    )
    assert "Imported messages: 0." in run_command("import_chat", write_chat_json())
    assert Message.objects.get(public_id="q2").text == "another message"
    assert Message.objects.get(public_id="error:q2").reply_to.text == "q2 你好"
    assert get_message_summaries()[1] == EXPECTED_SUMMARIES[0]


def test_skipped_records_are_reported_with_a_reason(run_command, write_chat_json):
    rows = [
        build_message("good", "user", 1, tags=["tp-gone", "tp-a", "tp-same"]),
        build_message("when", "user", 2, at="01/02/2026"),
        build_message("who", "system", 3),
        "a line",
    ]
    output = run_command(
        "import_chat",
        write_chat_json(rows, [*TOPICS, build_topic("tp-same", "ＷＥＢ"), build_topic("tp-blank", " ")]),
    )
    assert get_message_summaries() == [("good", ["Web"], None)]
    for expected_text in (
        "Bad “at”",
        "messages #2",
        "Bad “role”",
        "not an object",
        "names no topic",
        "name: tp-blank",
    ):
        assert expected_text in output


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"", "It is empty"),
        (b'{"messages": [', "not valid JSON"),
        (b'{"channels": []}', "not a chat.sqlite or chat.json"),
        (b'{"messages": [{"id": "a"}]}', "No message in it can be read"),
        ('{"messages": ["设计"]}'.encode("gbk"), "Save it as UTF-8"),
        (b"SQLite format 3\0" + b"x" * 200, "not a valid chat.sqlite"),
        (b'{"type": "superchat-export", "version": 9}', "Upgrade Superchat"),
    ],
)
def test_an_invalid_file_is_rejected_with_the_cause(run_command, tmp_path, content, expected_error):
    (tmp_path / "chat").write_bytes(content)
    with pytest.raises(CommandError, match=expected_error):
        run_command("import_chat", tmp_path / "chat")
    assert not Message.objects.exists()


def test_the_saved_wechat_login_becomes_a_mirror_channel_once(run_command, write_chat_json, tmp_path):
    login = FakeFileHelper().credentials
    (tmp_path / "wechat").mkdir()
    (tmp_path / "wechat" / "creds.json").write_text(json.dumps(login))
    (tmp_path / "wechat" / "state.json").write_text('{"peers": {"filehelper": {"outbox": [{"text": "hi"}]}}}')
    output = run_command("import_chat", write_chat_json())
    assert login["sid"] not in output and "Skipped 1. WeChat messages that never reached" in output
    channel = Channel.objects.get(transport="filehelper")
    assert channel.connection.decrypt_credentials() | {"appId": login["appId"]} == login
    assert Place.objects.get(mirror=True).private and not Delivery.objects.exists()
    sign_out(channel)
    run_command("import_chat", write_chat_json())
    assert not Channel.objects.get().connection.credentials
