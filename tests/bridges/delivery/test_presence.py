"""Reactions, typing indicators and previews while a turn runs."""

import pytest

from bridges.delivery import presence
from bridges.models import Preview, Reaction
from chat.dispatch.actions import report_stall, save_draft
from chat.models import Turn
from chat.stream.messages import delete_message
from chat.turns.actions import retry_turn
from tests.fakes.model import ScriptedFailure
from tests.support.platforms import DiscordGateway, ILink
from tests.support.service_harness import (
    claim_next_turn,
    complete_turn,
    request_approval,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until


@pytest.fixture
def short_presence_intervals(monkeypatch):
    for name in ("TYPING_INTERVAL_SECONDS", "PREVIEW_DELAY_SECONDS", "PREVIEW_INTERVAL_SECONDS"):
        monkeypatch.setattr(presence, name, getattr(presence, name) / 100)


def test_the_done_reaction_replaces_the_seen_reaction_and_a_short_turn_has_no_preview(harness):
    discord = harness.connect(DiscordGateway)
    question_id = discord.simulate_message("hello")
    wait_until(lambda: discord.get_reactions(question_id) == ["👀"])
    turn = claim_next_turn()
    wait_until(lambda: discord.typing)
    complete_turn(turn, "Hello.")

    wait_until(lambda: discord.get_reactions(question_id) == ["✅"])
    assert len(discord.get_calls()) == 1
    wait_until(lambda: not Reaction.objects.exists())


def test_the_failed_reaction_stays_until_a_retry_succeeds(dispatch_harness, model):
    discord = dispatch_harness.connect(DiscordGateway)
    model.on("flaky", ScriptedFailure(400), "Fine.")
    question_id = discord.simulate_message("flaky")
    wait_until(lambda: discord.get_reactions(question_id) == ["❌"])
    retry_turn(Turn.objects.get().pk)
    wait_until(lambda: discord.get_reactions(question_id) == ["✅"])


def test_only_the_latest_failed_reactions_are_tracked_for_a_retry(dispatch_harness, model, monkeypatch):
    monkeypatch.setattr("bridges.actions.presence.MAX_RETRIABLE_REACTIONS", 1)
    discord = dispatch_harness.connect(DiscordGateway)
    model.on("flaky", ScriptedFailure(400), ScriptedFailure(400))
    older_id, newer_id = discord.simulate_message("flaky"), discord.simulate_message("flaky")
    wait_until(lambda: discord.get_reactions(older_id) == discord.get_reactions(newer_id) == ["❌"])
    wait_until(lambda: list(Reaction.objects.values_list("message__external_id", flat=True)) == [newer_id])


def test_a_preview_is_updated_and_then_removed_after_the_reply_even_across_a_restart(
    harness, short_presence_intervals
):
    discord = harness.connect(DiscordGateway)
    question_id = discord.simulate_message("write")
    turn = claim_next_turn()
    for draft in ("One", "One, two"):
        save_draft(turn, draft)
        wait_until(lambda draft=draft: discord.get_previews() == [draft])
    harness.stop("bridges")
    complete_turn(turn, "One, two, three.")
    harness.start("bridges")

    wait_until(lambda: not Preview.objects.exists() and discord.get_reactions(question_id) == ["✅"])
    assert (discord.get_previews(), discord.texts) == ([], ["One, two, three."])


def test_the_preview_of_a_long_draft_shows_its_end_in_a_code_block(harness, short_presence_intervals):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("write")
    save_draft(claim_next_turn(), "```python\n" + "a = b * c * d\n" * 5000 + "last_line()")
    (preview,) = wait_until(lambda: [text for text in discord.get_previews() if "last_line" in text])
    assert preview.startswith("```") and preview.endswith("last_line()\n```")


def test_a_reply_to_a_workers_preview_or_stall_notice_reaches_its_ticket(harness, short_presence_intervals):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("start a new worker to fix it")
    report_stall(turn := claim_next_turn(), 5)
    stall_notice = wait_until(lambda: discord.get_posts()[1:])[0]
    preview = wait_until(Preview.objects.exclude(remote_id="").first)
    wait_for_sent_deliveries(2)
    for post_id in (preview.remote_id, stall_notice["id"]):
        discord.simulate_message("try the other way", reply_to=post_id)
    wait_until(lambda: Turn.objects.count() == 3)
    assert [stored_turn.ticket_id for stored_turn in Turn.objects.all()] == [turn.ticket_id] * 3


def test_a_preview_is_removed_when_its_message_is_deleted(harness, short_presence_intervals):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("write")
    turn = claim_next_turn()
    wait_until(discord.get_previews)
    delete_message(turn.message_id)
    wait_until(lambda: not discord.get_previews())


def test_typing_stops_while_an_approval_is_pending(harness, short_presence_intervals):
    discord, wechat = harness.connect(DiscordGateway), harness.connect(ILink)
    discord.simulate_message("clean up")
    request_approval(claim_next_turn())
    wait_until(lambda: discord.get_previews() == ["Waiting for an approval…"])
    discord.typing.clear()

    wechat.simulate_message("think")
    claim_next_turn()
    wait_until(lambda: len(wechat.typing) >= 4)
    assert len(discord.typing) <= 1  # One request may have been in flight.


@pytest.mark.parametrize("status", [403, 429, 500])
def test_failed_reaction_and_typing_requests_do_not_block_replies(dispatch_harness, status):
    discord = dispatch_harness.connect(DiscordGateway)
    discord.reject_next(status, matching="/reactions/|/typing", retry_after=600, times=float("inf"))
    for text in ("one", "two"):
        discord.simulate_message(text)
    wait_for_sent_deliveries(2)
    assert discord.texts == ["echo: one", "echo: two"]
