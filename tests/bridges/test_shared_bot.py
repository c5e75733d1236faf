from tests.support.platforms import DiscordPolling
from tests.support.service_harness import get_user_texts, wait_for_channel_state
from tests.support.waiting import wait_until


def test_a_reenabled_channel_does_not_repeat_a_dm_that_another_channel_of_the_bot_received(dispatch_harness):
    discord = dispatch_harness.connect(DiscordPolling, pollSeconds=0.1)
    dispatch_harness.add(discord, enabled=False)
    other_entry = {"id": "other", "channel": discord.add_channel("other"), "pollSeconds": 0.1}
    wait_for_channel_state(dispatch_harness.add(discord, **other_entry), "connected")
    discord.simulate_message("once", channel_id=(dm_id := discord.open_dm()))
    wait_until(lambda: discord.get_texts(dm_id))

    dispatch_harness.add(discord, **other_entry, enabled=False)
    dispatch_harness.add(discord, enabled=True)
    discord.simulate_message("later", channel_id=dm_id)
    wait_until(lambda: "later" in get_user_texts())
    assert get_user_texts() == ["once", "later"]
