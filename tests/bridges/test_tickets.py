"""Creating and continuing tickets from Discord and WeChat."""

import pytest

from bridges.models import PendingThread
from chat.models import Place, Ticket, Turn
from tests.support.platforms import Bro, DiscordGateway, DiscordPolling, FileHelper, ILink
from tests.support.waiting import wait_until


def open_ticket(platform):
    request_id = platform.simulate_message("@web start a new worker to fix the header")
    wait_until(lambda: len(platform.texts) == 2)
    return request_id, Ticket.objects.get()


@pytest.mark.parametrize("platform_class", [DiscordPolling, DiscordGateway])
@pytest.mark.parametrize("private", [False, True])
def test_a_ticket_gets_a_thread_and_receives_thread_messages_and_replies(
    dispatch_harness, platform_class, private
):
    discord = dispatch_harness.connect(platform_class, private=private, pollSeconds=0.1)
    discord.drop_next_response(matching="POST .*/threads")
    request_id, ticket = open_ticket(discord)
    acknowledgement, result = discord.get_posts()
    heading = f"**#{ticket.pk} fix the header**"
    assert all(post["content"].startswith(heading) for post in (acknowledgement, result))
    wait_until(lambda: Place.objects.filter(ticket=ticket) and discord.get_reactions(request_id) == ["✅"])
    thread_id = acknowledgement["id"]
    assert discord.guild_state.channels[thread_id]["name"] == f"#{ticket.pk} fix the header"

    discord.simulate_message("and the footer", channel_id=thread_id)
    [thread_reply] = wait_until(lambda: discord.get_texts(thread_id))
    discord.simulate_message("and the logo", reply_to=result["id"])
    [channel_reply] = wait_until(lambda: discord.texts[2:])
    assert (thread_reply.startswith(heading), thread_reply.endswith("and the footer")) == (True, True)
    assert (channel_reply.startswith(heading), channel_reply.endswith("and the logo")) == (True, True)


def test_a_tickets_thread_needs_no_mention(dispatch_harness):
    discord = dispatch_harness.connect(DiscordGateway, mentionOnly=True)
    discord.simulate_message(f"<@{discord.bot_id}> start a new worker to fix it")
    wait_until(Place.objects.filter(ticket__isnull=False).exists)
    discord.simulate_message("and this", channel_id=(thread_id := discord.get_posts()[0]["id"]))
    assert wait_until(lambda: discord.get_texts(thread_id))[0].endswith("and this")


def test_a_bot_without_permission_to_create_threads_still_runs_tickets(dispatch_harness):
    discord = dispatch_harness.connect(DiscordGateway)
    discord.deny_permission("CREATE_PUBLIC_THREADS")
    _, ticket = open_ticket(discord)
    wait_until(lambda: not PendingThread.objects.exists())
    discord.simulate_message(f"#{ticket.pk} more")
    assert wait_until(lambda: discord.texts[2:])[0].startswith(f"**#{ticket.pk} ")
    assert not Place.objects.filter(ticket=ticket).exists()


def test_wechat_shows_the_ticket_number_and_the_tags(dispatch_harness):
    _, ticket = open_ticket(wechat := dispatch_harness.connect(ILink))
    assert wechat.texts[1].startswith(f"「web」**#{ticket.pk} fix the header**\n")


@pytest.mark.parametrize("platform_class", [FileHelper, Bro])
def test_quoting_a_tickets_message_on_wechat_reaches_the_ticket(dispatch_harness, platform_class):
    _, ticket = open_ticket(wechat := dispatch_harness.connect(platform_class))
    for quoted_text in (wechat.texts[1], f"see #{ticket.pk} in the bug tracker"):
        wechat.simulate_message(f"「Ada：{quoted_text}」\n- - - - - - - - - - - - - - -\n再改一下")
    wait_until(lambda: Turn.objects.count() == 3)
    assert [turn.ticket_id for turn in Turn.objects.order_by("pk")] == [ticket.pk, ticket.pk, None]
