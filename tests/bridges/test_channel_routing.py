"""A channel's message runs once, and only with the intended agent and permissions."""

import pytest

from bridges.actions.channels import delete_channel, request_login
from bridges.actions.senders import delete_sender, set_role
from bridges.configuration.importer import import_channel
from bridges.models import Channel, Sender
from chat.models import Message, Place, Turn
from chat.utils.errors import InvalidRequestError
from tests.support.platforms import Bro, DiscordGateway, DiscordPolling
from tests.support.service_harness import get_user_texts, wait_for_channel_state
from tests.support.waiting import wait_until

GUEST_ID = "8"
DISCORD_ENTRY = {"id": "d", "name": "Main", "type": "discord", "channel": "123", "botToken": "MTIz.a.b"}
BRO_ENTRY = {"id": "w", "name": "Main", "type": "wechat", "channel": "filehelper"}


@pytest.mark.parametrize(
    ("entry", "overrides"),
    [
        (DISCORD_ENTRY, {}),
        (DISCORD_ENTRY, {"botToken": "MTIz.another.token-of-the-bot"}),
        (BRO_ENTRY, {}),
        (BRO_ENTRY, {"wechatDaemon": "ws://localhost:9231/", "channel": "文件传输助手"}),
    ],
)
def test_a_second_channel_for_the_same_account_and_address_is_rejected(db, entry, overrides):
    import_channel(entry)
    second_entry = entry | overrides | {"id": "second", "name": "Second"}
    with pytest.raises(InvalidRequestError, match="Main"):
        import_channel(second_entry)
    import_channel(second_entry | {"enabled": False})
    with pytest.raises(InvalidRequestError, match="Main"):
        import_channel({"id": "second", "enabled": True})
    with pytest.raises(InvalidRequestError, match="Main"):
        request_login(Channel.objects.get(public_id="second").pk)


@pytest.mark.parametrize("overrides", [{"botToken": "NDU2.a.b"}, {"channel": "456"}, {"channel": ""}])
def test_another_bot_or_another_address_is_not_a_duplicate(db, overrides):
    import_channel(DISCORD_ENTRY)
    assert import_channel(DISCORD_ENTRY | overrides | {"id": "second"}).enabled


def test_the_admin_shows_why_a_duplicate_is_rejected(owner_client):
    import_channel(DISCORD_ENTRY)
    fields = {"public_id": "second", "name": "Second", "transport": "discord", "enabled": "on"}
    fields |= {"discord-bot_token": DISCORD_ENTRY["botToken"], "discord-channel": "123"}
    fields |= {"discord-poll_seconds": 5, "min_reply_chars": 0}
    response = owner_client.post("/admin/bridges/channel/add/", fields)
    assert (response.status_code, Channel.objects.count()) == (200, 1)
    assert "“Main” already reads" in response.text


def test_a_duplicate_that_an_earlier_version_stored_does_not_run(harness):
    discord = harness.open(DiscordGateway)
    first_channel, second_channel = harness.add(discord), harness.add(discord, id="second", enabled=False)
    Channel.objects.update(enabled=True)
    harness.start("bridges")
    assert "already reads" in wait_for_channel_state(second_channel, "broken").detail
    wait_for_channel_state(first_channel, "connected")


def test_a_channel_does_not_repeat_what_its_duplicate_ran_while_it_was_disabled(harness):
    discord = harness.connect(DiscordPolling)
    harness.add(discord, enabled=False)
    wait_for_channel_state(harness.add(discord, id="second"), "connected")
    discord.simulate_message("once")
    wait_until(get_user_texts)
    harness.add(discord, id="second", enabled=False)
    harness.add(discord, enabled=True)
    discord.simulate_message("later")
    wait_until(lambda: "later" in get_user_texts())
    assert get_user_texts() == ["once", "later"]


def test_a_thread_with_its_own_channel_is_never_routed_to_the_parents_channel(harness):
    discord = harness.connect(DiscordGateway)
    thread_id = discord.add_thread("restricted")
    harness.add(discord, id="thread", channel=thread_id, enabled=False)
    discord.simulate_message("in the thread", channel_id=thread_id)
    discord.simulate_message("in the room")
    wait_until(lambda: "in the room" in get_user_texts())
    assert get_user_texts() == ["in the room"]


ROLE_CHANGES = {
    "owner made a guest": ("7", lambda: set_role(Sender.objects.get(external_id="7"), Sender.Role.GUEST)),
    "owner replaced": ("7", lambda: import_channel({"id": "discord-gateway", "ownerUserId": "9"})),
    "owner deleted": ("7", lambda: delete_sender(Sender.objects.get(external_id="7"))),
    "room no longer private": ("7", lambda: import_channel({"id": "discord-gateway", "private": False})),
    "guest unlisted": (GUEST_ID, lambda: import_channel({"id": "discord-gateway", "allowedUserIds": []})),
    "guest made to wait": (
        GUEST_ID,
        lambda: set_role(Sender.objects.get(external_id=GUEST_ID), Sender.Role.WAITING),
    ),
    "channel deleted": (GUEST_ID, lambda: delete_channel(Channel.objects.get())),
    "guest promoted": ("", lambda: set_role(Sender.objects.get(external_id=GUEST_ID), Sender.Role.APPROVER)),
}


@pytest.mark.parametrize("change", ROLE_CHANGES)
def test_a_waiting_turn_is_stopped_when_its_senders_permissions_are_revoked(harness, change):
    affected_sender_id, apply_change = ROLE_CHANGES[change]
    discord = harness.connect(DiscordGateway, allowedUserIds=[GUEST_ID], private=True)
    for user_id in (discord.user_id, GUEST_ID):
        discord.simulate_message("work", user_id=user_id)
    wait_until(lambda: Turn.objects.count() == 2)
    apply_change()
    assert dict(Turn.objects.values_list("message__sender_id", "state")) == {
        sender_id: "stopped" if sender_id == affected_sender_id else "waiting"
        for sender_id in ("7", GUEST_ID)
    }


@pytest.mark.parametrize(
    ("entry", "key", "address"),
    [(DISCORD_ENTRY | {"private": True}, "private", "456"), (BRO_ENTRY | {"mirror": True}, "mirror", "Team")],
)
def test_an_import_that_changes_the_address_must_repeat_private_or_mirror(db, entry, key, address):
    import_channel(entry)
    places_before = list(Place.objects.order_by("pk").values())
    with pytest.raises(InvalidRequestError, match=f"^{key}: "):
        import_channel({"id": entry["id"], "channel": address})
    assert list(Place.objects.order_by("pk").values()) == places_before

    import_channel({"id": entry["id"], "channel": address, key: True})
    assert getattr(Place.objects.get(on_channel__address=address), key)


def test_the_default_data_directory_of_a_local_daemon_is_read_after_a_disconnect(
    harness, monkeypatch, tmp_path
):
    wechat = harness.open(Bro)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".wechat-bro").symlink_to(wechat.directory)
    monkeypatch.setattr(
        "bridges.platforms.wechat.bro.form.DEFAULT_DAEMON_URL", wechat.settings["wechat_daemon"]
    )
    channel = harness.add(wechat, dataFolder="")
    harness.start("bridges")
    wait_for_channel_state(channel, "connected")
    harness.stop("bridges")
    wechat.simulate_message("missed")
    harness.start("bridges")
    wait_for_channel_state(channel, "connected")
    assert list(Message.objects.values_list("text", flat=True)) == ["missed"]
