"""A reply stays in the session of the message that it answers, on every transport."""

import pytest

from bridges.models import Preview
from chat.models import Message, Topic, Turn
from tests.support.platforms import DISCORD_PLATFORMS, WECHAT_PLATFORMS, Bro, DiscordGateway, ILink
from tests.support.service_harness import (
    claim_next_turn,
    complete_turn,
    get_user_texts,
    send_panel_message,
    wait_for_channel_state,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until

GUEST_ID = "8"
QUOTE_SEPARATOR = "- " * 14 + "-"


@pytest.fixture(autouse=True)
def workspace_topics(harness, tmp_path):
    for name in ("shop", "blog"):
        (tmp_path / name).mkdir()
        Topic.objects.create(name=name, key=name, workspace=str(tmp_path / name), guests=True)


def get_session_topic(text):
    """Return the name of the topic whose session answers the message `text`, or None."""
    topic = wait_until(Turn.objects.filter(message__text=text).first).session.topic
    return topic and topic.name


def send_quote(wechat, quote, text):
    """Simulate a quoted reply from a client that sends no id for the quoted message."""
    if wechat.name == "ilink":
        reference = {"message_item": {"type": 1, "text_item": {"text": quote}}}
        wechat.simulate_item({"type": 1, "text_item": {"text": text}, "ref_msg": reference})
    else:
        wechat.simulate_message(f"「小明：{quote}」\n{QUOTE_SEPARATOR}\n{text}")


@pytest.mark.parametrize("platform_class", DISCORD_PLATFORMS, ids=lambda platform_class: platform_class.name)
def test_a_discord_reply_to_any_part_or_to_the_question_keeps_the_session(harness, platform_class):
    discord = harness.connect(platform_class)
    question_id = discord.simulate_message("@shop explain")
    complete_turn(claim_next_turn(), "a" * 1500 + "\n\n" + "b" * 1500)
    wait_for_sent_deliveries(1)
    for index, post_id in enumerate([question_id, *(post["id"] for post in discord.get_posts())]):
        discord.simulate_message(f"follow-up {index}", reply_to=post_id)
    discord.simulate_message("unrelated")

    assert [get_session_topic(f"follow-up {index}") for index in range(3)] == ["shop"] * 3
    assert get_session_topic("unrelated") is None


def test_a_reply_to_the_mention_that_follows_a_full_webhook_post_keeps_the_session(harness):
    discord = harness.open(DiscordGateway)
    channel = harness.add(discord, webhookUrl=discord.webhook_url)
    harness.start("bridges")
    wait_for_channel_state(channel, "connected")
    discord.simulate_message("@shop explain")
    complete_turn(claim_next_turn(), "a" * 2000)
    wait_for_sent_deliveries(1)
    _, mention = discord.get_posts()
    discord.simulate_message("more", reply_to=mention["id"])
    assert get_session_topic("more") == "shop"


def test_a_reply_to_a_preview_keeps_the_session(harness, monkeypatch):
    monkeypatch.setattr("bridges.delivery.presence.PREVIEW_DELAY_SECONDS", 0)
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("@shop explain")
    claim_next_turn()
    preview = wait_until(Preview.objects.exclude(remote_id="").first)
    discord.simulate_message("also this", reply_to=preview.remote_id)
    assert get_session_topic("also this") == "shop"


def test_a_thread_that_starts_at_an_answer_keeps_its_workspace(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("@shop explain")
    complete_turn(claim_next_turn(), "Done.")
    wait_for_sent_deliveries(1)
    thread_id = discord.add_thread("details", id=discord.get_posts()[0]["id"])
    discord.simulate_message("go on", channel_id=thread_id)
    discord.simulate_message("elsewhere", channel_id=discord.add_thread("other"))

    assert (get_session_topic("go on"), get_session_topic("elsewhere")) == ("shop", None)
    assert Message.objects.get(text="go on").quote == ""


def test_only_the_owner_inherits_the_tags_of_a_mirrored_reply(harness):
    discord = harness.connect(DiscordGateway, mirror=True, allowedUserIds=[GUEST_ID])
    send_panel_message("@shop explain")
    complete_turn(claim_next_turn(), "Done.")
    wait_for_sent_deliveries(1)
    post_id = discord.get_posts()[0]["id"]
    discord.simulate_message("from the owner", reply_to=post_id)
    discord.simulate_message("from a guest", reply_to=post_id, user_id=GUEST_ID)

    assert (get_session_topic("from the owner"), get_session_topic("from a guest")) == ("shop", None)
    assert Message.objects.get(text="from a guest").get_topics() == []


def test_an_ilink_quote_is_resolved_by_its_id(harness):
    wechat = harness.connect(ILink)
    question_id = wechat.simulate_message("@shop explain")
    complete_turn(claim_next_turn(), "Done.")
    wait_for_sent_deliveries(1)
    for text, remote_id in (("mine", question_id), ("yours", str(int(question_id) + 1))):
        wechat.simulate_item({"type": 1, "text_item": {"text": text}, "ref_msg": {"svr_id": remote_id}})
    assert (get_session_topic("mine"), get_session_topic("yours")) == ("shop", "shop")


@pytest.mark.parametrize("platform_class", WECHAT_PLATFORMS, ids=lambda platform_class: platform_class.name)
def test_a_wechat_quote_is_resolved_by_its_text_within_the_same_place_only(harness, platform_class):
    wechat = harness.connect(platform_class)
    for count, name in enumerate(("shop", "blog"), 1):
        wechat.simulate_message(f"@{name} run the tests")
        complete_turn(claim_next_turn(), "**All** 12 tests pass, and the `build` is green.")
        wait_for_sent_deliveries(count)
    send_panel_message("@shop a private question from the panel")
    shop_answer = wechat.texts[0]
    quotes = {
        "whole": (shop_answer, "shop"),
        "cut": (shop_answer[:30] + "...", "shop"),
        "question": ("@shop run the tests", "shop"),
        "other": (wechat.texts[1], "blog"),
        "panel": ("a private question from the panel", None),
        "fragment": ("the", None),
    }
    for text, (quote, _) in quotes.items():
        send_quote(wechat, quote, text)
    assert {text: get_session_topic(text) for text in quotes} == {
        text: expected for text, (_, expected) in quotes.items()
    }


def test_a_quote_that_contains_the_daemons_watermark_is_not_treated_as_an_echo(harness):
    wechat = harness.connect(Bro)
    send_quote(wechat, "\u200b\u200c\u200b\u200c🤖 Done.", "why?")
    wechat.simulate_message("next")
    wait_until(lambda: "next" in get_user_texts())
    assert get_user_texts() == ["why?", "next"]
