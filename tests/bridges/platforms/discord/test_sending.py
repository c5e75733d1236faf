import asyncio

import pytest

from bridges.transport import ConfigurationError, File, PermanentError, ReactionStatus, TransientError

REPORT_FILE = File("报告.txt", "text/plain", b"all green")


async def test_a_rate_limit_delays_later_sends_and_duplicates_nothing(discord, start_channel):
    channel = await start_channel()
    discord.reject_next(429, retry_after=0.2, after=1)
    await channel.send("1")
    with pytest.raises(TransientError) as error:
        await channel.send("2")
    for text in "234":
        await channel.send(text)
    assert error.value.seconds == 0.2
    assert discord.get_texts() == ["1", "2", "3", "4"]
    rejected_call, retried_call = discord.get_calls()[1:3]
    assert retried_call.at - rejected_call.at >= 0.2


async def test_channels_of_one_bot_never_exceed_a_rate_limit_bucket(discord, build_channel):
    discord.limit_rate(2, seconds=0.1)
    channels = [build_channel(), build_channel()]
    await channels[0].send("first")
    await asyncio.gather(*(channel.send("more") for channel in channels * 3))
    assert (len(discord.get_texts()), discord.buckets.overrun_count) == (7, 0)


async def test_a_global_limit_pauses_every_route_of_the_bot(discord, build_channel):
    discord.reject_next(429, retry_after=60, is_global=True)
    with pytest.raises(TransientError):
        await build_channel().send("one")
    with pytest.raises(TransientError):
        await build_channel().transport.show_typing(discord.channel_id)
    assert len(discord.calls) == 1


async def test_an_agents_text_pings_nobody(discord, start_channel):
    text = "@everyone ask <@&42> or <@77>"
    bot_channel, webhook_channel = (
        await start_channel(),
        await start_channel(bot_token="", webhook_url=discord.webhook_url),
    )
    preview_id = await bot_channel.transport.show_preview(discord.channel_id, text, "", "nonce")
    await bot_channel.transport.show_preview(discord.channel_id, text, preview_id, "nonce")
    post_ids = [await bot_channel.send(text), await webhook_channel.send(text), preview_id]
    assert discord.get_texts() == [text, text]
    assert [discord.get_pinged_ids(post_id) for post_id in post_ids] == [set(), set(), set()]
    assert [call.body["allowed_mentions"] for call in discord.get_calls("PATCH")] == [{"parse": []}]


async def test_only_the_requested_users_are_pinged(discord, build_channel):
    channel, question_id = build_channel(), discord.simulate_message("deploy?")
    answer_id = await channel.send("Done.", reply_to=question_id, ping=["7"])
    prompt_id = await channel.send("<@77> may I?", reply_to=question_id, ping=["8"])
    assert discord.get_texts() == ["Done.", "<@77> may I?\n<@8>"]
    assert (discord.get_pinged_ids(answer_id), discord.get_pinged_ids(prompt_id)) == ({"7"}, {"8"})


async def test_a_message_at_the_length_limit_still_pings(discord, build_channel):
    await build_channel().send("x" * 2000, ping=["8"])
    assert discord.get_texts() == ["x" * 2000, "<@8>"]


@pytest.mark.parametrize("cause", ["deleted", "no history"])
async def test_a_reply_is_sent_even_if_it_cannot_reference_the_question(discord, build_channel, cause):
    question_id = discord.simulate_message("hello")
    discord.delete_message(question_id) if cause == "deleted" else discord.deny_permission(
        "READ_MESSAGE_HISTORY"
    )
    assert discord.get_pinged_ids(await build_channel().send("Hi.", reply_to=question_id, ping=["7"])) == {
        "7"
    }


@pytest.mark.parametrize("content", ["Done.", REPORT_FILE])
@pytest.mark.parametrize("deduplication", ["nonce", "history", "history by webhook"])
async def test_a_post_whose_response_was_lost_is_not_duplicated(
    discord, build_channel, content, deduplication
):
    channel = build_channel(webhook_url=discord.webhook_url if "webhook" in deduplication else "")
    send_options = {"nonce": "same", "ping": ["8"], "last_sent_id": await channel.send(content)}
    discord.drop_next_response()
    with pytest.raises(TransientError):
        await channel.send(content, **send_options)
    discord.deny_permission("READ_MESSAGE_HISTORY") if deduplication == "nonce" else discord.expire_nonces()
    post_id = await channel.send(content, may_be_duplicate=True, **send_options)
    assert [post["id"] for post in discord.get_posts()] == [send_options["last_sent_id"], post_id]


async def test_a_reply_is_not_deduplicated_against_a_preview_or_an_older_identical_post(
    discord, build_channel
):
    channel = build_channel()
    older_post_id = await channel.send("Done.")
    await channel.transport.show_preview(discord.channel_id, "Done.", "", "nonce")
    await channel.send("Done.", may_be_duplicate=True, last_sent_id=older_post_id)
    assert discord.get_texts() == ["Done.", "Done."]


@pytest.mark.parametrize(
    ("failure", "error_class", "expected_message"),
    [
        ({"status": 401}, ConfigurationError, "Reset it"),
        ({"status": 403, "code": 50001}, TransientError, "View Channel"),
        ({"status": 403, "code": 50013}, TransientError, "Send Messages"),
        ({"status": 403, "code": 50007}, PermanentError, "direct messages"),
        ({"status": 400, "code": 200000}, PermanentError, "AutoMod"),
        ({"status": 404}, PermanentError, "no longer exists"),
        ({"status": 413, "html": True}, PermanentError, "too large"),
        ({"status": 429, "html": True}, TransientError, "slow down"),
        ({"status": 502, "html": True}, TransientError, "502"),
        ({"status": 200, "html": True}, TransientError, "proxy"),
    ],
)
async def test_an_error_response_maps_to_an_error_class_and_message(
    discord, build_channel, failure, error_class, expected_message
):
    discord.reject_next(**failure)
    with pytest.raises(error_class, match=expected_message):
        await build_channel().send("hello")


async def test_a_webhook_only_channel_sends_text_and_files(discord, build_channel):
    channel = await build_channel(bot_token="", channel="", webhook_url=discord.webhook_url).start()
    post_id = await channel.send("hello", "webhook", reply_to="5", approval=7)
    await channel.send(REPORT_FILE, "webhook")
    assert discord.get_posts()[0]["id"] == post_id
    assert discord.get_files() == [(REPORT_FILE.name, REPORT_FILE.data)]
    assert channel.context.connections == [("Hook", "")]


async def test_a_webhook_error_never_shows_its_url(discord, build_channel):
    channel = build_channel(bot_token="", webhook_url=discord.webhook_url)
    discord.is_webhook_deleted = True
    with pytest.raises(ConfigurationError, match="Make a new one") as deleted_error:
        await channel.send("hello")
    discord.stop_listening()
    with pytest.raises(TransientError) as connection_error:
        await channel.send("hello")
    assert discord.webhook_token not in f"{deleted_error.value} {connection_error.value}"


async def test_the_bot_sends_buttons_and_dms_instead_of_the_webhook(discord, build_channel):
    channel = build_channel(webhook_url=discord.webhook_url)
    post_ids = [
        await channel.send("room"),
        await channel.send("thread", discord.add_thread("work")),
        await channel.send("buttons", approval=7),
        await channel.send("private", discord.open_dm()),
    ]
    assert ["webhook_id" in discord.guild_state.messages[post_id] for post_id in post_ids] == [
        True,
        True,
        False,
        False,
    ]


async def test_there_are_no_buttons_without_the_gateway(discord, build_channel):
    assert discord.get_buttons(await build_channel(gateway=False).send("Run it?", approval=7)) == {}


async def test_each_reaction_replaces_the_previous_one_even_after_a_restart(discord, build_channel):
    question_id, previous_status = discord.simulate_message("hello"), None
    for status, emoji in [
        (ReactionStatus.SEEN, "👀"),
        (ReactionStatus.FAILED, "❌"),
        (ReactionStatus.SEEN, "👀"),
        (ReactionStatus.DONE, "✅"),
    ]:
        await build_channel().transport.set_reaction_status(
            discord.channel_id, question_id, status, previous_status
        )
        assert discord.get_reactions(question_id) == [emoji]
        previous_status = status


async def test_a_preview_is_silent_shows_the_end_of_the_text_and_is_removed_idempotently(
    discord, build_channel
):
    transport, address = build_channel().transport, discord.channel_id
    preview_id = await transport.show_preview(address, "Start", "", "nonce")
    await transport.show_preview(address, "word " * 900 + "end", preview_id, "nonce")
    [preview_text] = discord.get_previews()
    assert preview_text.endswith("end")
    assert discord.get_texts() == []
    await transport.remove_preview(address, preview_id)
    await transport.remove_preview(address, preview_id)
    assert discord.get_previews() == []


async def test_typing_is_shown_at_the_requested_address(discord, build_channel):
    thread_id = discord.add_thread("work")
    await build_channel().transport.show_typing(thread_id)
    assert discord.typing == [thread_id]
