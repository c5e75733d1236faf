import pytest

from bridges.actions.channels import delete_channel
from bridges.actions.senders import set_role
from bridges.configuration.importer import import_channel
from bridges.models import Channel, Connection, Sender
from chat.models import Agent, Place, Secret
from chat.runtime.masking import get_masker
from chat.utils.errors import InvalidRequestError

pytestmark = pytest.mark.django_db

TOKEN = "MTIz.plum.not-a-real-token"
WEBHOOK_URL = "http://127.0.0.1:9/api/v10/webhooks/800/plum-not-a-real-hook"
DISCORD_ENTRY = {
    "id": "d",
    "name": "Main",
    "type": "discord",
    "enabled": True,
    "channel": "123",
    "botToken": TOKEN,
}


def get_roles():
    return dict(Sender.objects.values_list("external_id", "role"))


def test_every_option_is_read():
    agent = Agent.objects.create(name="pi", type="pi")
    channel = import_channel(
        DISCORD_ENTRY
        | {
            "channel": 1234567890123456789,
            "ownerUserId": 7,
            "allowedUserIds": [8, "9"],
            "approverUserIds": [9],
        }
        | {"gateway": False, "pollSeconds": 7, "mentionOnly": True, "private": True, "mirror": True}
        | {"agent": "pi", "default": True, "forwardToolCalls": True, "instructions": "Be brief."}
        | {"minReplyChars": 10, "language": "zh-Hans"}
    )
    settings = channel.decrypt_settings()
    actual_values = [
        settings[name] for name in ("channel", "bot_token", "gateway", "poll_seconds", "mention_only")
    ]
    assert actual_values == ["1234567890123456789", TOKEN, False, 7, True]
    assert (channel.is_default, channel.forward_tool_calls, channel.min_reply_chars) == (True, True, 10)
    assert get_roles() == {"7": "owner", "8": "guest", "9": "approver"}
    assert channel.pairing_code == ""
    place = Place.objects.get(type="discord")
    assert (place.name, place.agent, place.instructions, place.language) == (
        "Main",
        agent,
        "Be brief.",
        "zh-hans",
    )
    assert place.private and place.mirror and place.group and place.format_hint


def test_a_predecessors_wechat_entry_is_a_wechat_bro_channel():
    channel = import_channel(
        {"id": "w", "name": "Me", "type": "wechat", "enabled": True, "channel": "filehelper"}
    )
    assert (channel.transport, channel.pairing_code) == ("wechat-bro", "")
    assert channel.decrypt_settings()["wechat_daemon"] == "ws://127.0.0.1:9231"
    assert Place.objects.get(type="wechat").private


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"enabled": "false"}, "enabled: It must be true or false"),
        ({"gateway": 0}, "gateway: It must be true or false"),
        ({"pollSeconds": "5"}, "pollSeconds: It must be a number"),
        ({"minReplyChars": -1}, "minReplyChars: "),
        ({"minReplyChars": 1.5}, "minReplyChars: "),
        ({"bottoken": "x"}, "bottoken: .* Did you mean botToken"),
        ({"wechatDaemon": "ws://127.0.0.1:9"}, "wechatDaemon: A discord channel has no such setting"),
        ({"channel": 1.2e18}, "channel: It must be text"),
        ({"channel": "general"}, "channel: "),
        ({"botToken": ""}, "token"),
        ({"type": "slack"}, "type: It must be one of: discord, wechat"),
        ({"transport": "ilink"}, "transport: It must be one of: discord"),
        ({"agent": "nobody"}, "agent: There is no agent"),
        ({"language": "klingon"}, "language: "),
        ({"allowedUserIds": "8"}, "allowedUserIds: It must be a list"),
        ({"allowedUserIds": [True]}, "allowedUserIds: It must be text"),
        ({"ownerUserId": "alice"}, "ownerUserId: .* not a user id"),
        ({"name": ["Main"]}, "name: It must be text"),
        ({"id": ""}, "id: "),
    ],
)
def test_an_invalid_entry_is_rejected_with_the_key_name_and_stores_nothing(overrides, expected_error):
    with pytest.raises(InvalidRequestError, match=expected_error) as error:
        import_channel(DISCORD_ENTRY | overrides)
    assert TOKEN not in str(error.value)
    assert not (Channel.objects.exists() or Secret.objects.exists())


def test_a_repeated_import_changes_nothing_and_keeps_a_paired_owner():
    channel = import_channel(DISCORD_ENTRY | {"allowedUserIds": ["7"]})
    assert channel.pairing_code
    set_role(Sender.objects.get(), Sender.Role.OWNER)
    Connection.objects.update(cursors={"123": "55"}, state="connected")
    connection_before = Connection.objects.values().get()

    assert import_channel(DISCORD_ENTRY | {"allowedUserIds": ["7"], "ownerUserId": None}).pk == channel.pk
    assert Connection.objects.values().get() == connection_before
    assert get_roles() == {"7": "owner"}


def test_an_import_revokes_only_the_roles_that_an_import_granted():
    channel = import_channel(
        DISCORD_ENTRY | {"ownerUserId": "1", "allowedUserIds": ["2", "3"], "approverUserIds": ["4"]}
    )
    set_role(Sender(channel=channel, external_id="5"), Sender.Role.GUEST)
    set_role(Sender.objects.get(external_id="3"), Sender.Role.BLOCKED)

    import_channel({"id": "d", "ownerUserId": "6", "allowedUserIds": ["3", "4"], "approverUserIds": []})
    assert get_roles() == {"1": "waiting", "3": "blocked", "4": "guest", "5": "guest", "6": "owner"}


@pytest.mark.parametrize(
    ("overrides", "keeps_cursors"),
    [
        ({"name": "Renamed"}, True),
        ({"botToken": "MTIz.the-same-bot.a-new-token"}, True),
        ({"botToken": "NDU2.another-bot.its-token"}, False),
        ({"channel": "456"}, False),
    ],
)
def test_cursors_are_reset_only_when_the_bot_or_address_changes(overrides, keeps_cursors):
    import_channel(DISCORD_ENTRY)
    Connection.objects.update(cursors={"123": "55"})
    import_channel({"id": "d", **overrides})
    assert bool(Connection.objects.get().cursors) == keeps_cursors


def test_only_the_default_place_of_an_enabled_channel_mirrors():
    import_channel(DISCORD_ENTRY | {"mirror": True})
    import_channel({"id": "d", "channel": "456"})
    assert [place.on_channel.address for place in Place.objects.filter(mirror=True)] == ["456"]
    import_channel({"id": "d", "enabled": False})
    assert not Place.objects.filter(mirror=True).exists()


def test_at_most_one_channel_is_the_default():
    import_channel(DISCORD_ENTRY | {"default": True})
    import_channel(DISCORD_ENTRY | {"id": "e", "channel": "456", "default": True})
    assert Channel.objects.get(is_default=True).public_id == "e"


def test_secrets_are_encrypted_masked_and_deleted_with_the_channel():
    channel = import_channel(DISCORD_ENTRY | {"webhookUrl": WEBHOOK_URL})
    assert "plum" not in f"{Channel.objects.values().get()} {Secret.objects.get().ciphertext}"
    assert get_masker().mask(f"{TOKEN} {WEBHOOK_URL} bot_token") == "[secret] [secret] bot_token"
    delete_channel(channel)
    assert not Secret.objects.exists()


def test_a_send_only_channel_has_no_pairing_code():
    assert (
        import_channel(
            {"id": "d", "type": "discord", "channel": "123", "webhookUrl": WEBHOOK_URL}
        ).pairing_code
        == ""
    )
