import pytest

from bridges.transport import ConfigurationError, Conversation, PermanentError, TransientError
from tests.fakes.transport_context import RecordingContext


@pytest.mark.parametrize("clock_skew_seconds", [0, -600])
async def test_the_first_start_ignores_history(discord, start_channel, clock_skew_seconds):
    discord.guild_state.clock_skew_seconds = clock_skew_seconds - 5
    thread_id = discord.add_thread("old")
    for channel_id in (discord.channel_id, thread_id, discord.open_dm()):
        discord.simulate_message("history", channel_id=channel_id)
    discord.guild_state.clock_skew_seconds = clock_skew_seconds
    channel = await start_channel(RecordingContext(allowed_sender_ids=[discord.user_id]))
    await channel.simulate_and_receive("new", channel_id=thread_id)
    assert channel.context.texts == ["new"]


async def test_a_message_posted_before_the_first_connection_is_not_lost(discord, build_channel):
    discord.stop_listening()
    channel = build_channel(gateway=False)
    channel.listen()
    await channel.wait_until(lambda: channel.errors)
    discord.simulate_message("early")
    discord.start_listening()
    assert await channel.wait_for_texts("early") == ["early"]


async def test_messages_posted_while_stopped_arrive_once_and_in_order(discord, start_channel):
    channel = await start_channel()
    await channel.stop()
    texts = [f"message {number}" for number in range(230)]
    for text in texts:
        discord.simulate_message(text)
    channel = await start_channel(channel.context)
    await channel.simulate_and_receive("live")
    assert [inbound.text for inbound in channel.context.inbound_attempts] == [*texts, "live"]


async def test_threads_and_dms_are_backfilled_including_archived_threads(discord, start_channel):
    channel = await start_channel(RecordingContext(allowed_sender_ids=[discord.user_id]))
    await channel.stop()
    active_thread_id, archived_thread_id = discord.add_thread("active"), discord.add_thread("archived")
    for text, channel_id in [("a", active_thread_id), ("b", archived_thread_id), ("c", discord.open_dm())]:
        discord.simulate_message(text, channel_id=channel_id)
    discord.archive_thread(archived_thread_id)
    await start_channel(channel.context)
    assert [inbound.conversation for inbound in channel.context.received] == [
        Conversation(active_thread_id, "active", group=True),
        Conversation(archived_thread_id, "archived", group=True),
        Conversation(discord.open_dm(), "alice", group=False),
    ]


async def test_messages_are_deduplicated_by_id_and_not_by_text(discord, start_channel):
    channel = await start_channel()
    first_inbound = await channel.simulate_and_receive("run the tests")
    discord.replay(first_inbound.id)
    discord.close_gateway(resumable=False)
    second_inbound = await channel.simulate_and_receive("run the tests")
    assert channel.context.inbound_attempts == [first_inbound, second_inbound]


async def test_only_user_messages_in_the_configured_channel_are_received(discord, start_channel):
    channel = await start_channel(webhook_url=discord.webhook_url)
    other_channel_id = discord.add_channel("other")
    await channel.send("Build is green")
    await channel.send("Allow?", approval=1)
    discord.simulate_message("beep", author={"id": "5", "username": "other bot", "bot": True})
    discord.simulate_message("thread name", type=18)
    discord.simulate_message("elsewhere", channel_id=other_channel_id)
    discord.simulate_message("elsewhere", channel_id=discord.add_thread("t", other_channel_id))
    await channel.simulate_and_receive("hello")
    assert channel.context.texts == ["hello"]
    assert "webhook_id" in discord.get_posts()[0]


async def test_ignored_messages_advance_the_cursor(discord, build_channel):
    channel = await build_channel(gateway=False).start()
    notice_id = discord.simulate_message("", type=7)
    await channel.wait_until(lambda: channel.context.cursors[discord.channel_id] == notice_id)
    assert channel.context.inbound_attempts == []


async def test_a_forum_is_read_through_its_posts(discord, start_channel):
    forum_id = discord.add_channel("help", type=15)
    channel = await start_channel(channel=forum_id)
    inbound = await channel.simulate_and_receive("how?", channel_id=discord.add_thread("question", forum_id))
    assert inbound.conversation.name == "question"


async def test_mention_only_accepts_bot_mentions_role_mentions_replies_and_dms(discord, start_channel):
    channel = await start_channel(RecordingContext(allowed_sender_ids=[discord.user_id]), mention_only=True)
    bot_post_id = await channel.send("Done.")
    messages = [
        await channel.simulate_and_receive("just talk <@8>"),
        await channel.simulate_and_receive(f"<@{discord.bot_id}> fix it"),
        await channel.simulate_and_receive(f"fix <@&{discord.bot_role_id}> it"),
        await channel.simulate_and_receive("thanks", reply_to=bot_post_id),
        await channel.simulate_and_receive("psst", channel_id=discord.open_dm()),
    ]
    assert [inbound.is_addressed for inbound in messages] == [False, True, True, True, True]
    assert [inbound.text for inbound in messages[1:3]] == ["fix it", "fix it"]
    assert (messages[3].quote, messages[3].quoted_id) == ("Done.", bot_post_id)


async def test_user_and_role_mentions_are_not_tags(discord, start_channel):
    discord.guild_state.names["8"] = 'we"b'
    inbound = await (await start_channel()).simulate_and_receive("@web ask <@!8> or <@&42>\n    indented")
    assert inbound.text == '@web ask @"we\'b" or @"Reviewers"\n    indented'


async def test_a_forwarded_message_is_a_quote_and_never_a_control(start_channel):
    forward_fields = {"message_reference": {"type": 1, "message_id": "5"}}
    inbound = await (await start_channel()).simulate_and_receive(
        "", message_snapshots=[{"message": {"content": "allow 7"}}], **forward_fields
    )
    assert (inbound.text, inbound.quote, inbound.unsupported_content) == ("", "allow 7", "")


async def test_an_attachment_is_downloaded_or_raises_an_error_with_the_reason(discord, start_channel):
    paste = b"x" * 6000
    inbound = await (await start_channel()).simulate_and_receive("", files={"message.txt": paste})
    [file] = inbound.files
    assert (file.name, inbound.unsupported_content, await file.fetch(6000)) == ("message.txt", "", paste)
    with pytest.raises(PermanentError, match="larger"):
        await file.fetch(5999)
    discord.reject_next(503, matching="/attachments/")
    with pytest.raises(TransientError):
        await file.fetch(6000)
    discord.guild_state.files.clear()
    with pytest.raises(PermanentError, match="Send it again"):
        await file.fetch(6000)


async def test_stickers_and_polls_are_reported_as_unsupported(start_channel):
    channel = await start_channel()
    assert (
        await channel.simulate_and_receive("", sticker_items=[{"id": "1"}])
    ).unsupported_content == "a sticker"
    assert (
        await channel.simulate_and_receive("", poll={"question": {"text": "Ship?"}})
    ).unsupported_content == "a poll"


async def test_polling_without_the_message_content_intent_warns(discord, build_channel):
    discord.guild_state.message_content = False
    channel = await build_channel(gateway=False).start()
    assert "Message Content Intent" in channel.context.warning
    assert "Message Content Intent" in (await channel.simulate_and_receive("hello")).unsupported_content


async def test_a_missing_read_message_history_permission_warns(discord, start_channel):
    discord.deny_permission("READ_MESSAGE_HISTORY")
    assert "Read Message History" in (await start_channel()).context.warning


async def test_reading_starts_automatically_once_view_channel_is_granted(discord, build_channel):
    discord.deny_permission("VIEW_CHANNEL")
    channel = build_channel()
    channel.listen()
    await channel.wait_until(lambda: channel.errors)
    assert "View Channel" in str(channel.errors[0])
    discord.grant_permission("VIEW_CHANNEL")
    assert (await channel.simulate_and_receive("hello")).text == "hello"


@pytest.mark.parametrize("gateway", [False, True])
@pytest.mark.parametrize(
    ("setting", "remedy"), [({"bot_token": "wrong.token"}, "Reset it"), ({"channel": "5"}, "Copy Channel ID")]
)
async def test_an_invalid_token_or_channel_raises_a_configuration_error_with_the_remedy(
    build_channel, gateway, setting, remedy
):
    channel = build_channel(gateway=gateway, **setting)
    with pytest.raises(ConfigurationError, match=remedy):
        await channel.listen()
    assert channel.context.connections == []


async def test_the_application_owner_can_pair_by_dm_in_either_mode(discord, start_channel):
    channel = await start_channel(RecordingContext(allowed_sender_ids=[]), channel="")
    assert not (await channel.simulate_and_receive("K7QM", channel_id=discord.open_dm())).conversation.group


async def test_a_dm_goes_to_the_one_channel_that_allows_its_sender(discord, start_channel):
    first_channel = await start_channel(RecordingContext(allowed_sender_ids=["8"]))
    second_channel = await start_channel(
        RecordingContext(allowed_sender_ids=["7"]), channel=discord.add_channel("second")
    )
    await second_channel.simulate_and_receive("for second", channel_id=discord.open_dm("7"))
    await first_channel.simulate_and_receive("for first", user_id="8", channel_id=discord.open_dm("8"))
    assert [inbound.text for inbound in second_channel.context.inbound_attempts] == ["for second"]

    first_channel.context.allowed_sender_ids, second_channel.context.allowed_sender_ids = ["7", "8"], []
    await first_channel.simulate_and_receive("moved", channel_id=discord.open_dm("7"))
    assert [inbound.text for inbound in first_channel.context.inbound_attempts] == ["for first", "moved"]
    assert second_channel.context.texts == ["for second"]  # A poll in progress may read it, and is refused.
