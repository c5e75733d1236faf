"""Fuzzes configuration and import files. Each must be accepted, or raise InvalidRequestError."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from chat.models import Message
from chat.transfer.importer import Importer
from chat.transfer.sources import read_source
from chat.utils.errors import InvalidRequestError
from superchat.importing.config_file import import_config, read_config
from tests.fuzz.inputs import EDGE_CASE_TEXTS, build_text_strategy, fuzz_settings, mutate_document
from tests.support import dsh_super_chat

MODEL_ENTRY = {"id": "m", "type": "model", "baseUrl": "http://127.0.0.1:9/v1", "apiKey": "k", "model": "m"}
PI_ENTRY = {
    "id": "pi",
    "type": "pi",
    "command": ["pi"],
    "workspace": ".",
    "permissions": "ask",
    "env": {"A": "b"},
}
DISCORD_ENTRY = {
    "id": "d",
    "type": "discord",
    "channel": "5",
    "botToken": "t",
    "pollSeconds": 5,
    "ownerUserId": "7",
}
BRO_ENTRY = {
    "id": "w",
    "type": "wechat",
    "channel": "filehelper",
    "wechatDaemon": "ws://127.0.0.1:9",
    "dataFolder": "/a",
}
CONFIGS = (
    {"agents": [PI_ENTRY]},
    {"agents": [{"id": "a", "type": "acp", "command": "dsh --profile acp", "preset": ""}]},
    {
        "agents": [MODEL_ENTRY],
        "topics": [{"name": "web", "agent": "m", "workspace": ".", "instructions": "i"}],
    },
    {
        "agents": [MODEL_ENTRY],
        "orchestrator": {"agent": "m", "model": "m"},
        "workers": {"max": 2, "prepare": "p"},
    },
    {
        "channels": [
            DISCORD_ENTRY | {"allowedUserIds": ["8"], "webhookUrl": "http://127.0.0.1:9/w", "language": "en"}
        ]
    },
    {"channels": [BRO_ENTRY]},
)
TOPIC = dsh_super_chat.build_topic("t", "web")
USER_MESSAGE, AGENT_MESSAGE = (
    dsh_super_chat.build_message("a", "user", 1, tags=["t"]),
    dsh_super_chat.build_message("b", "agent", 2),
)
OPTIONAL_FIELDS = {
    "via": "discord",
    "place": "p",
    "sender": "s",
    "replyTo": "a",
    "files": [{"name": "f", "data": "YQ=="}],
}
EXPORT = [
    {"type": "superchat-export", "version": 1, "messages": 2},
    TOPIC | {"type": "topic"},
    USER_MESSAGE | {"type": "message"},
    AGENT_MESSAGE | OPTIONAL_FIELDS | {"type": "message"},
]


@pytest.fixture
def check_import(isolate_example, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "files"

    def check_import(path):
        importer = Importer(on_progress=lambda count: None)
        with isolate_example():
            with suppress(InvalidRequestError):
                importer.import_items(read_source(path))
            assert Message.objects.count() == importer.added_count
            assert "\n".join(importer.build_report()).encode()

    return check_import


@fuzz_settings
@given(mutate_document(*CONFIGS))
def test_any_configuration_is_saved_or_rejected(isolate_example, tmp_path, config):
    (project_directory := tmp_path / "project").mkdir(exist_ok=True)
    (path := project_directory / "config.json").write_text(json.dumps(config))
    with isolate_example(), suppress(InvalidRequestError):
        assert "\n".join(import_config(read_config(path), project_directory)).encode()


@fuzz_settings
@given(
    build_text_strategy("{", "}", "[", "]", '"', "'", "a", ":", ",", "//", "/*", "\\u", "\\", "0x", "\ufeff")
)
def test_any_config_text_is_parsed_to_an_object_or_rejected(tmp_path, text):
    (path := tmp_path / "config.json").write_text(text, errors="surrogatepass")
    with suppress(InvalidRequestError):
        assert isinstance(read_config(path), dict)


@fuzz_settings
@given(mutate_document(EXPORT))
def test_any_export_is_imported_or_rejected(check_import, tmp_path, rows):
    (path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    check_import(path)


@fuzz_settings
@given(
    mutate_document(
        {"topics": [TOPIC], "messages": [USER_MESSAGE, AGENT_MESSAGE]},
        {"messages": {"web": [USER_MESSAGE, AGENT_MESSAGE]}},
    )
)
@example({"messages": {"\ud800": [USER_MESSAGE, 5]}})
def test_any_chat_json_is_imported_or_rejected(check_import, tmp_path, chat):
    (path := tmp_path / "chat.json").write_text(json.dumps(chat))
    check_import(path)


@fuzz_settings
@given(
    st.sampled_from(["message.id", "message.text", "message.at", "topic.name", "message_topic.ordinal"]),
    st.sampled_from([0, 1.5, b"\xff", *(text for text in EDGE_CASE_TEXTS if text != "\ud800")]),
)
def test_any_column_value_in_a_chat_sqlite_is_imported_or_rejected(check_import, tmp_path, column, value):
    (path := tmp_path / "chat.sqlite").unlink(missing_ok=True)
    database = dsh_super_chat.open_store(path, [TOPIC], [USER_MESSAGE | {"tags": ["t", "u"]}, AGENT_MESSAGE])
    with database:
        database.execute("UPDATE {} SET {} = ? WHERE rowid = 1".format(*column.split(".")), [value])
    database.close()
    check_import(path)
