"""A failed pairing attempt gets a notice with the reason."""

from bridges.actions.senders import set_role
from bridges.models import Channel, Sender
from chat.models import Message
from tests.support.platforms import DiscordGateway, ILink
from tests.support.service_harness import get_user_texts, wait_for_sent_deliveries
from tests.support.waiting import wait_until

WRONG_CODE = "2345-6789-ABCD"


def test_a_blocked_sender_gets_the_reason_that_pairing_failed(harness):
    discord = harness.connect(DiscordGateway)
    set_role(Sender.objects.get(), Sender.Role.BLOCKED)
    code = Channel.objects.get().pairing_code
    discord.simulate_message(code)

    (notice,) = wait_until(lambda: discord.texts)
    assert "blocked" in notice and "new code" in notice
    assert Sender.objects.get().role == "blocked" and not Message.objects.exists()
    assert Channel.objects.get().pairing_code not in ("", code)


def test_a_code_sent_to_the_wrong_channel_gets_a_notice_there(harness):
    discord, wechat = harness.connect(DiscordGateway, ownerUserId=""), harness.connect(ILink)
    wechat.simulate_message(discord.channel.pairing_code)
    (notice,) = wait_until(lambda: wechat.texts)
    assert "another channel" in notice and "new code" in notice


def test_a_reused_code_gets_one_notice_and_a_replay_gets_none(harness):
    discord = harness.connect(DiscordGateway, ownerUserId="")
    code = discord.channel.pairing_code
    discord.simulate_message(code)
    wait_for_sent_deliveries(1)
    discord.simulate_message(code)
    wait_until(lambda: len(discord.texts) == 2)
    harness.restart(discord.channel)
    discord.replay_all()
    dm_id = discord.open_dm("66")
    discord.simulate_message(code, user_id="66", channel_id=dm_id)

    assert "already has an owner" in wait_until(lambda: discord.get_texts(dm_id))[0]
    assert len(discord.texts) == 2 and "already has an owner" in discord.texts[1]
    assert get_user_texts() == []


def test_every_wrong_code_in_a_dm_gets_a_notice(harness):
    discord = harness.connect(DiscordGateway, ownerUserId="")
    dm_id = discord.open_dm()
    for count in (1, 2):
        discord.simulate_message(WRONG_CODE, channel_id=dm_id)
        wait_until(lambda count=count: len(discord.get_texts(dm_id)) == count)
        assert "not the current pairing code" in discord.get_texts(dm_id)[-1]


def test_a_wrong_code_in_a_group_records_its_sender_even_without_a_mention(harness):
    discord = harness.connect(DiscordGateway, ownerUserId="", mentionOnly=True)
    discord.simulate_message(WRONG_CODE)
    assert wait_until(Sender.objects.first).role == "waiting"
