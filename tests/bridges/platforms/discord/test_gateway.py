import asyncio

import discord as discord_py
import pytest
import yarl

from bridges.platforms.discord import gateway, reader
from bridges.transport import ConfigurationError
from tests.fakes.transport_context import RecordingContext
from tests.support.waiting import async_wait_until


async def test_channels_of_one_bot_share_a_connection(discord, start_gateway_channel):
    other_channel_id = discord.add_channel("other")
    first_channel, second_channel = (
        await start_gateway_channel(),
        await start_gateway_channel(channel=other_channel_id),
    )
    await first_channel.simulate_and_receive("one")
    await first_channel.stop()
    await second_channel.simulate_and_receive("two", channel_id=other_channel_id)
    assert (first_channel.context.texts, second_channel.context.texts, discord.gateway.identify_count) == (
        ["one"],
        ["two"],
        1,
    )
    await second_channel.stop()
    await async_wait_until(lambda: not discord.gateway.connections)


@pytest.mark.parametrize(
    "drop_connection",
    [
        lambda discord: discord.close_gateway(4000),
        lambda discord: discord.send_opcode(7),
        lambda discord: discord.send_opcode(9, True),
        lambda discord: discord.stall_gateway(),
    ],
    ids=["closed", "asked to reconnect", "resumable session", "heartbeats unanswered"],
)
async def test_a_dropped_connection_resumes_without_identifying(
    discord, start_gateway_channel, drop_connection
):
    discord.gateway.heartbeat_ms = 150
    channel = await start_gateway_channel()
    await channel.simulate_and_receive("before")
    drop_connection(discord)
    discord.simulate_message("during")
    await channel.wait_until(lambda: discord.gateway.resume_count)
    await channel.simulate_and_receive("after")
    assert [inbound.text for inbound in channel.context.inbound_attempts] == ["before", "during", "after"]
    assert discord.gateway.identify_count == 1


async def test_a_requested_heartbeat_carries_the_last_sequence_number(discord, start_gateway_channel):
    channel = await start_gateway_channel()
    await channel.simulate_and_receive("hello")
    discord.send_opcode(1)
    [session] = discord.gateway.sessions.values()
    await channel.wait_until(lambda: len(session.events) in discord.gateway.heartbeats)


@pytest.mark.parametrize("code", [4000, 4009])
async def test_a_lost_session_is_backfilled_before_live_messages(discord, start_gateway_channel, code):
    channel = await start_gateway_channel()
    discord.gateway.is_available = False
    discord.close_gateway(code, resumable=False)
    await channel.wait_until(lambda: "Gateway is down" in channel.context.warning)
    discord.simulate_message("missed")
    discord.gateway.is_available = True
    await channel.wait_until(lambda: discord.gateway.live_connections)
    await channel.simulate_and_receive("live")
    assert channel.context.texts == ["missed", "live"]
    await channel.wait_until(lambda: channel.context.warning == "")


async def test_a_missed_event_is_backfilled_even_after_a_later_event(
    discord, start_gateway_channel, monkeypatch
):
    monkeypatch.setattr(reader, "LIVE_BACKFILL_INTERVAL_SECONDS", 0.3)
    channel = await start_gateway_channel()
    await channel.simulate_and_receive("first")
    discord.simulate_message("skipped", live=False)
    later_inbound = await channel.simulate_and_receive("later")
    await channel.wait_for_texts("skipped")
    assert len(channel.context.inbound_attempts) == 3
    assert channel.context.cursors[discord.channel_id] == later_inbound.id


async def test_polling_is_the_fallback_and_the_identify_reserve_is_never_used(discord, build_channel):
    discord.gateway.remaining_identify_count = gateway.MIN_REMAINING_IDENTIFIES + 3
    discord.gateway.close_after_identify = 4009
    channel = build_channel()
    channel.listen()
    await channel.wait_until(lambda: len(discord.get_calls("/gateway/bot")) > 3)
    await channel.simulate_and_receive("polled")
    await channel.wait_until(lambda: "polled" in (channel.context.warning or ""))
    assert discord.gateway.identify_count == 3


async def test_repeated_connection_failures_stay_within_the_daily_identify_limit(monkeypatch):
    now = 0.0

    async def sleep(seconds):
        nonlocal now
        now += max(seconds, 0)

    monkeypatch.setattr(gateway, "time", type("Clock", (), {"monotonic": lambda: now}))
    monkeypatch.setattr(gateway, "asyncio", type("Loop", (), {"sleep": sleep}))
    backoff = gateway.Backoff(*gateway.IDENTIFY_BACKOFF_SECONDS)
    for _ in range(300):
        await backoff.wait()
        backoff.record_attempt()
    assert now > 24 * 3600


@pytest.mark.parametrize(
    ("code", "remedy"), [(4004, "Reset it"), (4014, "Message Content"), (4013, "Real time")]
)
async def test_a_fatal_close_code_stops_reconnecting_and_reports_the_remedy(
    discord, start_gateway_channel, code, remedy
):
    channel = await start_gateway_channel()
    discord.close_gateway(code)
    with pytest.raises(ConfigurationError, match=remedy):
        await channel.task
    assert discord.gateway.connection_attempt_count == 1


async def test_direct_messages_alone_need_no_privileged_intent(discord, start_gateway_channel, build_channel):
    discord.guild_state.message_content = False
    dm_channel = await start_gateway_channel(channel="")
    guild_channel = build_channel()
    with pytest.raises(ConfigurationError, match="Message Content Intent"):
        await guild_channel.listen()
    await guild_channel.stop()
    await dm_channel.wait_until(lambda: discord.gateway.live_connections)
    assert (await dm_channel.simulate_and_receive("hello", channel_id=discord.open_dm())).text == "hello"


async def test_an_unknown_senders_dm_is_passed_to_one_channel(discord, start_gateway_channel):
    first_channel = await start_gateway_channel(RecordingContext(allowed_sender_ids=["7"]))
    second_channel = await start_gateway_channel(
        RecordingContext(allowed_sender_ids=["7"]), channel=discord.add_channel("second")
    )
    await first_channel.simulate_and_receive("K7QM", user_id="55", channel_id=discord.open_dm("55"))
    assert second_channel.context.inbound_attempts == []


@pytest.mark.parametrize(
    ("label", "control"), [("Allow", "allow 7"), ("Allow all", "allow all 7"), ("Deny", "deny 7")]
)
@pytest.mark.parametrize("is_dm", [False, True])
async def test_a_button_click_sends_its_control_and_removes_the_buttons(
    discord, start_gateway_channel, label, control, is_dm
):
    channel = await start_gateway_channel()
    address = discord.open_dm() if is_dm else discord.add_thread("work")
    prompt_id = await channel.send("Run it?", address, approval=7)
    discord.click(prompt_id, label)
    await channel.wait_until(lambda: not discord.get_buttons(prompt_id))
    [inbound] = channel.context.received
    assert (inbound.text, inbound.is_button_click, inbound.conversation.address) == (control, True, address)


async def test_an_unauthorized_click_gets_an_ephemeral_rejection(discord, start_gateway_channel):
    channel = await start_gateway_channel(RecordingContext(allowed_sender_ids=["7"]))
    prompt_id = await channel.send("Run it?", approval=7)
    click = discord.click(prompt_id, "Allow", user_id="55")
    await channel.wait_until(lambda: click.private_replies)
    assert discord.get_buttons(prompt_id)
    assert discord.get_texts() == ["Run it?"]


async def test_a_click_is_acknowledged_while_receive_is_blocked(discord, start_gateway_channel):
    channel = await start_gateway_channel()
    channel.context.receive = lambda inbound: asyncio.Event().wait()
    click = discord.click(await channel.send("Run it?", approval=7), "Allow")
    await channel.wait_until(lambda: click.is_answered)


async def test_the_discord_py_client_works_against_the_fake(discord, monkeypatch):
    monkeypatch.setattr(discord_py.http.Route, "BASE", discord.api_url)
    monkeypatch.setattr(discord_py.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", yarl.URL(discord.gateway.url))
    client = discord_py.Client(
        intents=discord_py.Intents(guilds=True, messages=True, message_content=True),
        allowed_mentions=discord_py.AllowedMentions.none(),
        guild_ready_timeout=0.01,
    )

    @client.event
    async def on_message(message):
        if not message.author.bot:
            await message.channel.send(f"{message.author.name} said {message.content}")

    async with client:
        client_task = asyncio.create_task(client.start(discord.token))
        await async_wait_until(client.is_ready)
        discord.reject_next(429, retry_after=0.01)
        discord.simulate_message("one")
        await async_wait_until(discord.get_texts)
        discord.send_opcode(7)
        discord.simulate_message("two")
        await async_wait_until(lambda: discord.gateway.resume_count and len(discord.get_texts()) == 2)
    await client_task
    assert discord.get_texts() == ["alice said one", "alice said two"]
    assert discord.gateway.identify_count == 1
