"""Sender authorization: pairing, roles and unknown senders."""

import logging

import pytest

from bridges.actions import senders
from bridges.actions.senders import delete_sender, set_role
from bridges.configuration.importer import import_channel
from bridges.models import Channel, Connection, Sender
from chat.models import Approval, Message, Place, Turn
from chat.utils import limits
from chat.utils.errors import InvalidRequestError
from tests.support.platforms import DISCORD_PLATFORMS, Bro, DiscordGateway, ILink
from tests.support.service_harness import (
    claim_next_turn,
    get_user_texts,
    request_approval,
    wait_for_channel_state,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until

GUEST_ID, UNKNOWN_SENDER_ID = "8", "66"


def get_roles():
    return dict(Sender.objects.values_list("external_id", "role"))


def get_stream_text():
    return " ".join(f"{message.text} {message.quote}" for message in Message.objects.all())


@pytest.mark.parametrize("platform_class", DISCORD_PLATFORMS, ids=lambda platform_class: platform_class.name)
def test_the_sender_of_the_pairing_code_becomes_the_owner_and_unknown_senders_wait(
    dispatch_harness, model, caplog, platform_class
):
    caplog.set_level(logging.INFO)
    discord = dispatch_harness.connect(platform_class, ownerUserId="")
    code = discord.channel.pairing_code
    assert code in caplog.text

    discord.simulate_message("let me in", user_id=UNKNOWN_SENDER_ID, name="alice")
    discord.simulate_message("2345-6789-ABCD", user_id=UNKNOWN_SENDER_ID)
    reformatted_code = f" {code.lower().replace('-', '  ')} "
    pairing_message_id = discord.simulate_message(reformatted_code)
    discord.replay(pairing_message_id)
    discord.simulate_message(code, user_id=UNKNOWN_SENDER_ID)
    discord.simulate_message("hello", reply_to=pairing_message_id)

    wait_for_sent_deliveries(2)
    assert get_roles() == {discord.user_id: "owner", UNKNOWN_SENDER_ID: "waiting"}
    assert get_user_texts() == model.prompts == ["hello"]
    assert discord.texts[0].startswith("Paired") and discord.texts[1:] == ["echo: hello"]
    assert code not in get_stream_text() and reformatted_code.strip() not in get_stream_text()

    set_role(Sender.objects.get(external_id=UNKNOWN_SENDER_ID), Sender.Role.GUEST)
    discord.simulate_message("thanks", user_id=UNKNOWN_SENDER_ID)
    wait_for_sent_deliveries(3)
    assert Message.objects.get(text="thanks").from_guest


def test_a_pairing_code_is_single_use(harness):
    discord = harness.connect(DiscordGateway, ownerUserId="")
    used_code = discord.channel.pairing_code
    discord.simulate_message(used_code)
    wait_for_sent_deliveries(1)
    delete_sender(Sender.objects.get())
    assert Channel.objects.get().pairing_code not in ("", used_code)

    discord.simulate_message(used_code, user_id=UNKNOWN_SENDER_ID)
    wait_until(lambda: get_roles() == {UNKNOWN_SENDER_ID: "waiting"})


def test_a_code_that_is_sent_to_another_platform_is_replaced_and_not_stored(harness):
    discord, wechat = harness.connect(DiscordGateway, ownerUserId=""), harness.connect(ILink)
    code = discord.channel.pairing_code
    wechat.simulate_message(f"the code is {code}")
    wait_until(lambda: Channel.objects.get(type="discord").pairing_code not in ("", code))
    assert code not in get_stream_text()


def test_an_unknown_sender_gets_one_notice_in_a_dm_and_nothing_is_stored(dispatch_harness):
    discord = dispatch_harness.connect(DiscordGateway)
    dm_id = discord.open_dm(UNKNOWN_SENDER_ID)
    discord.simulate_message("hi", user_id=UNKNOWN_SENDER_ID, channel_id=dm_id, files={"payload.txt": b"x"})
    wait_until(lambda: discord.get_texts(dm_id))
    discord.simulate_message("hello?", user_id=UNKNOWN_SENDER_ID, channel_id=dm_id)
    discord.simulate_message("ping")

    wait_for_sent_deliveries(1)
    (notice,) = discord.get_texts(dm_id)
    assert "owner" in notice
    assert get_stream_text().split() == ["ping", "echo:", "ping"]
    assert Place.objects.filter(type="discord").count() == 1


def test_the_waiting_list_is_bounded_and_excludes_blocked_senders(harness, monkeypatch):
    monkeypatch.setattr(senders, "MAX_WAITING_SENDERS", 3)
    discord = harness.connect(DiscordGateway)
    set_role(Sender(channel=discord.channel, external_id=UNKNOWN_SENDER_ID), Sender.Role.BLOCKED)
    for user_id in [*map(str, range(100, 106)), UNKNOWN_SENDER_ID]:
        discord.simulate_message("hi", user_id=user_id)
    discord.simulate_message("mine")

    wait_until(lambda: get_user_texts() == ["mine"])
    assert get_roles() == {"7": "owner", UNKNOWN_SENDER_ID: "blocked"} | dict.fromkeys(
        ["103", "104", "105"], "waiting"
    )
    assert discord.texts == []


def test_only_the_owners_dm_is_private(harness):
    discord = harness.connect(DiscordGateway, allowedUserIds=[GUEST_ID], private=True)
    thread_id = discord.add_thread("idea")
    discord.simulate_message("room")
    discord.simulate_message("thread", channel_id=thread_id)
    discord.simulate_message("owner's dm", channel_id=discord.open_dm())
    discord.simulate_message("guest's dm", user_id=GUEST_ID, channel_id=discord.open_dm(GUEST_ID))
    wait_until(lambda: len(get_user_texts()) == 4)

    def get_private_texts():
        return set(Message.objects.filter(role="user", place__private=True).values_list("text", flat=True))

    assert get_private_texts() == {"room", "owner's dm"}
    assert Message.objects.values("place").distinct().count() == 4
    set_role(Sender.objects.get(external_id=discord.user_id), Sender.Role.GUEST)
    assert get_private_texts() == {"room"}


def test_a_name_only_sender_is_limited_to_the_guest_role(harness):
    wechat = harness.connect(Bro, channel="Alice", ownerUserId="Alice", private=True)
    wechat.simulate_message("hello", chat="Alice")
    wait_until(get_user_texts)

    message = Message.objects.get()
    assert message.from_guest and not message.place.private
    import_channel({"id": wechat.name, "ownerUserId": "Alice"})
    assert get_roles() == {"Alice": "guest"}
    with pytest.raises(InvalidRequestError, match="display name"):
        set_role(Sender.objects.get(), Sender.Role.APPROVER)


def test_only_an_approver_answers_an_approval_by_text_or_button(harness):
    discord = harness.connect(DiscordGateway, allowedUserIds=[GUEST_ID], approverUserIds=["9"])
    discord.simulate_message("clean up", user_id=GUEST_ID)
    approval = request_approval(claim_next_turn())
    wait_for_sent_deliveries(1)
    approval_post_id = discord.get_posts()[0]["id"]
    assert discord.get_pinged_ids(approval_post_id) == {discord.user_id, "9"}

    discord.simulate_message(f"allow {approval.pk}", user_id=GUEST_ID)
    wait_for_sent_deliveries(2)
    for user_id in (GUEST_ID, UNKNOWN_SENDER_ID):
        click = discord.click(approval_post_id, "Allow", user_id)
        wait_until(lambda click=click: click.private_replies)
    assert Approval.objects.get().state == "pending"

    discord.click(approval_post_id, "Allow", "9")
    wait_until(lambda: Approval.objects.get().state == "allowed")


def test_mention_only_mode_ignores_other_messages_but_executes_controls(harness):
    discord = harness.connect(DiscordGateway, mentionOnly=True)
    discord.simulate_message("lunch?")
    discord.simulate_message("yes", user_id=UNKNOWN_SENDER_ID)
    discord.simulate_message(f"<@{discord.bot_id}> build")
    discord.simulate_message("stop")

    wait_until(lambda: Turn.objects.filter(state="stopped"))
    assert get_user_texts() == ["build", "stop"]
    assert UNKNOWN_SENDER_ID not in get_roles()


def test_a_rejected_message_gets_one_notice_and_advances_the_cursor(harness, monkeypatch):
    monkeypatch.setattr(limits, "MAX_GUEST_MESSAGES_PER_MINUTE", 2)
    discord = harness.connect(DiscordGateway, allowedUserIds=[GUEST_ID])
    rejected_message_id = discord.simulate_message(" ".join(f"@t{number}" for number in range(9)) + " hello")
    discord.replay(rejected_message_id)
    last_message_id = [
        discord.simulate_message(f"message {number}", user_id=GUEST_ID) for number in range(6)
    ][-1]
    wait_until(
        lambda: any(
            int(cursor) >= int(last_message_id) for cursor in Connection.objects.get().cursors.values()
        )
    )
    harness.restart(discord.channel)

    wait_for_sent_deliveries(2)
    assert get_user_texts() == ["message 0", "message 1"]
    assert ["8 tags" in discord.texts[0], "2 messages a minute" in discord.texts[1]] == [True, True]
    assert discord.get_posts()[0]["message_reference"]["message_id"] == rejected_message_id


def test_only_the_signed_in_wechat_account_is_the_owner(dispatch_harness):
    wechat = dispatch_harness.connect(ILink)
    wechat.simulate_message("me too", from_user_id="other@im.wechat")
    wechat.simulate_message("hello")
    wait_for_sent_deliveries(1)
    assert get_roles() == {wechat.owner_id: "owner", "other@im.wechat": "waiting"}
    assert get_user_texts() == ["hello"]
    assert Message.objects.get(text="hello").place.private
    assert wait_for_channel_state(wechat.channel, "connected").remedy == ""


def test_blocking_a_sender_stops_only_that_senders_turns(harness):
    discord = harness.connect(DiscordGateway, allowedUserIds=[GUEST_ID])
    for user_id in (GUEST_ID, GUEST_ID, discord.user_id):
        discord.simulate_message("work", user_id=user_id)
    wait_until(lambda: Turn.objects.count() == 3)
    claim_next_turn()
    set_role(Sender.objects.get(external_id=GUEST_ID), Sender.Role.BLOCKED)
    assert list(Turn.objects.order_by("pk").values_list("state", "stop_requested")) == [
        ("running", True),
        ("stopped", False),
        ("waiting", False),
    ]
