"""Fuzzes Discord and WeChat payloads, from parsing to storage in the message stream."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bridges.actions.connections import Lease
from bridges.actions.inbound import Downloads, receive_inbound
from bridges.configuration.importer import import_channel
from bridges.platforms.discord import payloads
from bridges.platforms.discord.inbound import InboundConverter
from bridges.platforms.wechat import web
from bridges.platforms.wechat.bro import inbound as bro
from bridges.platforms.wechat.bro.files import MediaReader
from bridges.platforms.wechat.filehelper import inbound as filehelper
from bridges.platforms.wechat.ilink import inbound as ilink
from bridges.platforms.wechat.payload import Payload
from bridges.transport import Conversation, ReceiveStatus
from chat.models import Message
from chat.utils.errors import MALFORMED_DATA_ERRORS
from tests.fuzz.inputs import (
    DEEPLY_NESTED_JSON,
    build_text_strategy,
    fuzz_settings,
    json_values,
    mutate_document,
)

MARKUP = build_text_strategy(
    *("<br/>", '<span class="emoji emoji', "1f600", "d800", '">', "</span>", "&amp;", "&#", "&#x", ";"),
    *("「", "」\n" + "- " * 14 + "-\n", '@"', '"', "@ab:\n", "<@", "<@&", "7", "8", ">"),
)
DISCORD_USER = {"id": "7", "username": "ada", "global_name": "Ada"}
BASE_DISCORD_MESSAGE = {
    "id": "1" * 19,
    "channel_id": "5",
    "author": DISCORD_USER,
    "content": "hi",
    "mentions": [DISCORD_USER],
    "flags": 0,
}
DISCORD_ATTACHMENT = {"filename": "a", "size": 1, "url": "http://127.0.0.1:9/a"}
DISCORD_MESSAGE = BASE_DISCORD_MESSAGE | {
    "attachments": [DISCORD_ATTACHMENT],
    "embeds": [{"title": "t"}],
    "referenced_message": BASE_DISCORD_MESSAGE,
    "message_reference": {"message_id": "4"},
    "message_snapshots": [{"message": BASE_DISCORD_MESSAGE}],
}
ILINK_ITEMS = [
    {"type": 1, "text_item": {"text": "hi"}, "ref_msg": {"svr_id": "4", "title": "t"}},
    {"type": 4, "file_item": {"file_name": "a", "len": "1"}},
]
ILINK_MESSAGE = {"message_id": 1, "from_user_id": "o@im", "create_time_ms": 10**12, "item_list": ILINK_ITEMS}
WEB_MESSAGE = {"MsgId": "1", "MsgType": 1, "ToUserName": "filehelper", "Content": "hi", "CreateTime": 10**9}
WEB_FILE_MESSAGE = WEB_MESSAGE | {
    "MsgType": 49,
    "AppMsgType": 6,
    "FileName": "a",
    "FileSize": "1",
    "Url": "u",
}
BRO_MESSAGE = WEB_MESSAGE | {"from": "me", "mentions": []}
BRO_GROUP_MESSAGE = BRO_MESSAGE | {"from": "Team", "sender": "bob"}
GROUP_CONVERSATION, MEDIA_READER = (
    Conversation("Team", "Team", group=True),
    MediaReader("ws://127.0.0.1:9", None),
)
WECHAT_PARSERS = {
    "ilink": (
        [ILINK_MESSAGE],
        lambda payload: ilink.parse_message(payload, payload.get_text("from_user_id"), None),
    ),
    "filehelper": (
        [WEB_MESSAGE, WEB_FILE_MESSAGE],
        lambda payload: filehelper.parse_message(payload, {"uin": "1"}, "ada"),
    ),
    "bro": (
        [
            BRO_MESSAGE,
            BRO_MESSAGE | {"type": "image", "content": "/a.jpg"},
            BRO_MESSAGE | {"type": "voice", "voiceText": "hi"},
        ],
        lambda payload: bro.parse_message(payload, web.FILE_HELPER, False, MEDIA_READER),
    ),
    "bro in a group": (
        [BRO_GROUP_MESSAGE],
        lambda payload: bro.parse_message(payload, GROUP_CONVERSATION, False, MEDIA_READER),
    ),
}


@pytest.fixture
def receive_twice(isolate_example):
    """A function that passes one inbound message to `receive_inbound` twice, like a replay."""
    channel = import_channel(
        {"id": "d", "type": "discord", "channel": "5", "botToken": "t", "ownerUserId": "7"}
    )
    lease = Lease(channel.pk, channel.connection.epoch)

    def receive_twice(inbound):
        with isolate_example():
            first_status, second_status = (
                receive_inbound(lease, inbound, Downloads(), True).status for _ in range(2)
            )
            assert second_status is not ReceiveStatus.ACCEPTED
            assert Message.objects.filter(role="user").count() == (first_status is ReceiveStatus.ACCEPTED)

    return receive_twice


@fuzz_settings
@given(mutate_document(DISCORD_MESSAGE))
@example(BASE_DISCORD_MESSAGE | {"id": float("inf")})
def test_any_json_parses_as_a_discord_message_or_raises_a_malformed_data_error(data):
    with suppress(*MALFORMED_DATA_ERRORS):
        assert isinstance(payloads.DiscordMessage.parse(data).id, int)


@fuzz_settings
@given(MARKUP, MARKUP)
def test_any_discord_text_and_name_is_accepted_at_most_once(receive_twice, text, name):
    payload = BASE_DISCORD_MESSAGE | {"content": text, "author": DISCORD_USER | {"global_name": name}}
    payload["mentions"] = [payload["author"]]
    message = payloads.DiscordMessage.parse(payload | {"referenced_message": payload})
    converter = InboundConverter(["8"], [payloads.DiscordRole("7", name, 0, "")], mention_only=False)
    receive_twice(converter.build_inbound(message, payloads.DiscordChannel("5", type=0, name=name)))


@pytest.mark.parametrize("transport", WECHAT_PARSERS)
@fuzz_settings
@given(st.data())
def test_any_wechat_message_is_accepted_once_or_ignored(receive_twice, transport, data):
    samples, parse_message = WECHAT_PARSERS[transport]
    payload = data.draw(mutate_document(*samples, replacements=json_values | MARKUP))
    if inbound := parse_message(Payload.parse(json.dumps(payload))):
        receive_twice(inbound)


@fuzz_settings
@given(MARKUP)
@example(f"&#{'9' * 5_000};")
@example("<span " + 'class="emoji emoji1"' * 200_000)  # About 15 minutes with quadratic complexity.
def test_decoded_web_wechat_content_is_never_longer_than_its_input(content):
    text, quote = web.split_quote(web.decode_content(content))
    assert len(text) + len(quote) <= len(content)


@fuzz_settings
@given(st.binary(max_size=20))
@example(DEEPLY_NESTED_JSON.encode())
def test_only_a_json_object_is_a_payload(body):
    assert Payload.parse(body) is None or body.strip().startswith(b"{")
