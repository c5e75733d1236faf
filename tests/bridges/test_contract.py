"""The contract of every transport, tested with the real bridge core and dispatch service."""

from pathlib import Path

import pytest

from bridges.actions.channels import request_login
from bridges.configuration.importer import import_channel
from bridges.models import Connection
from chat.models import Approval, Delivery, Message, Turn
from chat.utils import limits
from tests.fakes.model import Pause, get_last_prompt
from tests.support.platforms import (
    DISCORD_PLATFORMS,
    PLATFORMS,
    WECHAT_PLATFORMS,
    Bro,
    DiscordGateway,
    FileHelper,
    ILink,
)
from tests.support.service_harness import (
    claim_next_turn,
    complete_turn,
    get_channel_status,
    get_delivery_states,
    get_user_texts,
    request_approval,
    send_panel_message,
    wait_for_channel_state,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until


def parametrize_platforms(platform_classes):
    return pytest.mark.parametrize(
        "platform_class", platform_classes, ids=lambda platform_class: platform_class.name
    )


@parametrize_platforms(PLATFORMS)
def test_messages_sent_while_stopped_are_answered_in_order_and_earlier_history_is_ignored(
    dispatch_harness, model, platform_class
):
    platform = dispatch_harness.open(platform_class)
    if platform_class is not ILink:  # A new bot has no history.
        platform.simulate_message("history")
    channel = dispatch_harness.add(platform)
    dispatch_harness.start("bridges")
    wait_for_channel_state(channel, "connected")
    wait_until(lambda: platform_class is ILink or Connection.objects.get().cursors)
    dispatch_harness.stop("bridges")
    assert get_channel_status(channel).state == "not-running"

    for text in ("one", "two", "three"):
        platform.simulate_message(text)
    dispatch_harness.start("bridges")

    wait_for_sent_deliveries(3)
    assert get_user_texts() == model.prompts == ["one", "two", "three"]
    assert platform.texts == ["echo: one", "echo: two", "echo: three"]


@parametrize_platforms(PLATFORMS)
def test_a_replayed_message_is_handled_once(dispatch_harness, model, platform_class):
    platform = dispatch_harness.connect(platform_class)
    platform.simulate_message("run the tests")
    wait_for_sent_deliveries(1)

    platform.replay_all()
    dispatch_harness.restart(platform.channel)
    platform.replay_all()
    for _ in range(5):
        platform.stop_listening()
        platform.start_listening()
    platform.simulate_message("run the tests")

    wait_for_sent_deliveries(2)
    assert get_user_texts() == model.prompts == ["run the tests"] * 2
    assert platform.texts == ["echo: run the tests"] * 2


@parametrize_platforms(PLATFORMS)
def test_a_reply_is_delivered_after_an_outage_and_a_restart(dispatch_harness, model, platform_class):
    platform = dispatch_harness.connect(platform_class)
    model.on("build", [pause := Pause(), "Built."])
    platform.simulate_message("build")
    wait_until(lambda: model.requests)
    platform.stop_listening()
    pause.set()
    delivery = wait_until(lambda: Delivery.objects.filter(attempts__gt=0).first())
    assert delivery.state == "pending" and "reach" in delivery.error

    dispatch_harness.stop("bridges")
    dispatch_harness.start("bridges")
    platform.start_listening()

    wait_for_sent_deliveries(1)
    assert platform.texts == ["Built."]
    assert len(model.requests) == 1
    assert Delivery.objects.get().ended_at


@parametrize_platforms(PLATFORMS)
def test_twenty_replies_arrive_once_and_in_order_after_a_long_outage(dispatch_harness, model, platform_class):
    platform = dispatch_harness.connect(platform_class)
    model.on("job 0", [pause := Pause(), "echo: job 0"])
    for number in range(20):
        platform.simulate_message(f"job {number}")
    wait_until(lambda: len(get_user_texts()) == 20 and model.requests)
    assert model.prompts == ["job 0"]  # The other turns are queued.

    platform.stop_listening()
    pause.set()
    # Without the harness's speedup, the retry delays before attempt 13 total more than 90 seconds.
    wait_until(lambda: Delivery.objects.filter(attempts__gte=13) and Delivery.objects.count() == 20)
    assert wait_for_channel_state(platform.channel, "reconnecting").remedy
    platform.start_listening()
    if platform_class is ILink:  # iLink allows ten sends per inbound message.
        wait_until(lambda: get_delivery_states() == ["sent"] * 10 + ["held"] * 10)
        platform.simulate_message("stop")

    wait_until(lambda: get_delivery_states()[:20] == ["sent"] * 20)
    assert platform.texts == [f"echo: job {number}" for number in range(20)]
    assert model.prompts == [f"job {number}" for number in range(20)]


@parametrize_platforms(PLATFORMS)
def test_an_interrupted_delivery_resumes_at_the_failed_part(harness, platform_class):
    platform = harness.connect(platform_class)
    platform.simulate_message("write")
    paragraphs = [letter * 1500 for letter in "abc"]
    turn = claim_next_turn()
    if platform_class in DISCORD_PLATFORMS:
        platform.reject_next(429, retry_after=0.2, after=1)
        complete_turn(turn, "\n\n".join(paragraphs))
    else:
        platform.fake.is_responding = False
        complete_turn(turn, "\n\n".join(paragraphs))
        wait_until(lambda: platform.texts)
        platform.reject_next()
        platform.fake.is_responding = True
        wait_until(lambda: Delivery.objects.filter(state="held", parts_sent=1))
        platform.simulate_message("well?")

    wait_for_sent_deliveries(1)
    assert platform.texts == paragraphs


@parametrize_platforms([*DISCORD_PLATFORMS, ILink, FileHelper])
def test_a_send_whose_response_is_lost_is_not_duplicated(dispatch_harness, platform_class):
    platform = dispatch_harness.connect(platform_class)
    platform.drop_next_response()
    platform.simulate_message("hello")
    wait_for_sent_deliveries(1)
    platform.simulate_message("again")
    wait_for_sent_deliveries(2)
    assert platform.texts == ["echo: hello", "echo: again"]
    assert get_user_texts() == ["hello", "again"]


@parametrize_platforms([*DISCORD_PLATFORMS, FileHelper, Bro])
def test_each_reply_goes_only_to_the_originating_place(dispatch_harness, model, platform_class):
    first_platform, second_platform = (
        dispatch_harness.connect(platform_class),
        dispatch_harness.connect(ILink, default=True),
    )
    model.on("diff", [pause := Pause(), "It is small."])
    first_platform.simulate_message("summarise the diff")
    wait_until(lambda: model.requests)
    second_platform.simulate_message("几点了")
    send_panel_message("and from here")
    wait_until(lambda: len(get_user_texts()) == 3)
    pause.set()

    wait_until(lambda: Message.objects.filter(role="agent").count() == 3)
    wait_for_sent_deliveries(2)
    assert (first_platform.texts, second_platform.texts) == (["It is small."], ["echo: 几点了"])


@parametrize_platforms(PLATFORMS)
def test_an_echo_is_ignored_but_the_same_text_from_the_user_is_a_prompt(
    dispatch_harness, model, platform_class
):
    platform = dispatch_harness.connect(platform_class)
    model.on("go", "完成")
    platform.simulate_message("go")
    wait_for_sent_deliveries(1)
    platform.simulate_message("完成")
    wait_for_sent_deliveries(2)
    assert get_user_texts() == model.prompts == ["go", "完成"]
    assert platform.texts == ["完成", "echo: 完成"]


@parametrize_platforms(DISCORD_PLATFORMS)
def test_a_webhook_post_is_not_received_as_a_prompt(dispatch_harness, model, platform_class):
    discord = dispatch_harness.open(platform_class)
    channel = dispatch_harness.add(discord, webhookUrl=discord.webhook_url)
    dispatch_harness.start("bridges")
    wait_for_channel_state(channel, "connected")
    model.on("status", "Build is green")
    for count in (1, 2):
        discord.simulate_message("status")
        wait_for_sent_deliveries(count)
    assert [post.get("webhook_id") is not None for post in discord.get_posts()] == [True, True]
    assert get_user_texts() == model.prompts == ["status"] * 2


@parametrize_platforms(PLATFORMS)
def test_a_topic_tag_is_parsed_before_any_unicode_space(dispatch_harness, model, platform_class):
    platform = dispatch_harness.connect(platform_class)
    model.on("看下首页", "好的")
    for text in [*(f"@设计{space}看下首页" for space in "\u2005 \u3000"), "mail a@example.org"]:
        platform.simulate_message(text)

    wait_for_sent_deliveries(4)
    messages = Message.objects.filter(role="user").order_by("pk")
    stored_messages = [(message.text, [topic.name for topic in message.get_topics()]) for message in messages]
    assert stored_messages == [("看下首页", ["设计"])] * 3 + [("mail a@example.org", [])]
    assert platform.texts[0] == ("好的" if platform_class in DISCORD_PLATFORMS else "「设计」好的")


@parametrize_platforms(PLATFORMS)
def test_a_file_reaches_the_agent_and_oversize_or_unsupported_content_gets_one_notice(
    dispatch_harness, model, settings, monkeypatch, platform_class
):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    files_before = set(Path(settings.MEDIA_ROOT).glob("*"))
    platform = dispatch_harness.connect(platform_class)
    model.on("message.txt", "Read it.")
    platform.simulate_file("message.txt", b"a long paste\n" * 500)
    wait_for_sent_deliveries(1)
    platform.simulate_file("huge.bin", bytes(2**20 + 100))
    platform.simulate_sticker()
    wait_for_sent_deliveries(3)
    platform.replay_all()
    platform.simulate_message("done")

    wait_for_sent_deliveries(4)
    assert model.prompts[0].count("a long paste") == 500
    _file_reply, size_notice, unsupported_notice, _done_reply = platform.texts
    assert "huge.bin" in size_notice and "1 MiB" in size_notice
    assert "cannot read" in unsupported_notice
    assert Turn.objects.count() == 2
    assert len(set(Path(settings.MEDIA_ROOT).glob("*")) - files_before) == 1


@parametrize_platforms(PLATFORMS)
def test_a_very_long_reply_is_sent_as_an_excerpt_and_a_file(dispatch_harness, model, platform_class):
    platform = dispatch_harness.connect(platform_class)
    essay = "\n\n".join(f"Paragraph {number} is as long as the others." for number in range(400))
    model.on("essay", essay)
    platform.simulate_message("essay")
    wait_for_sent_deliveries(1)
    (excerpt,) = platform.texts
    assert "Paragraph 0 " in excerpt and "reply.md" in excerpt and len(excerpt) < 1200
    assert platform.files == [("reply.md", essay.encode())]


@parametrize_platforms(PLATFORMS)
def test_an_approval_is_requested_and_answered_in_the_chat(harness, platform_class):
    platform = harness.connect(platform_class)
    platform.simulate_message("clean up")
    approval = request_approval(claim_next_turn())
    wait_for_sent_deliveries(1)
    (approval_text,) = platform.texts
    assert "rm -r build" in approval_text and f"allow {approval.pk}" in approval_text

    platform.simulate_message(f"Allow {approval.pk}.")
    wait_until(lambda: Approval.objects.get().state == "allowed")
    assert Turn.objects.count() == 1


@parametrize_platforms(PLATFORMS)
def test_a_change_of_settings_applies_without_a_restart(dispatch_harness, model, platform_class):
    platform = dispatch_harness.connect(platform_class)
    import_channel({"id": platform_class.name, "instructions": "Be brief.", "minReplyChars": 10})
    wait_for_channel_state(platform.channel, "connected")
    model.on("ok?", "Done.")
    platform.simulate_message("ok?")
    platform.simulate_message("say more")

    wait_until(lambda: get_delivery_states() == ["cancelled", "sent"])
    assert "Be brief." in get_last_prompt(model.requests[0])
    assert platform.texts == ["echo: say more"]


@parametrize_platforms(WECHAT_PLATFORMS)
def test_a_rejected_reply_is_held_until_the_next_inbound_message(dispatch_harness, platform_class):
    platform = dispatch_harness.connect(platform_class)
    platform.reject_next()
    platform.simulate_message("first")
    assert "Write anything" in wait_for_channel_state(platform.channel, "holding").detail
    dispatch_harness.stop("bridges")
    dispatch_harness.start("bridges")
    wait_for_channel_state(platform.channel, "holding")
    assert (platform.texts, get_delivery_states()) == ([], ["held"])

    platform.simulate_message("second")
    wait_for_sent_deliveries(2)
    assert platform.texts == ["echo: first", "echo: second"]
    assert get_channel_status(platform.channel).ok


@parametrize_platforms(PLATFORMS)
def test_revoked_credentials_show_a_remedy_affect_no_other_channel_and_keep_deliveries_pending(
    dispatch_harness, model, platform_class
):
    platform = dispatch_harness.connect(platform_class)
    other_platform = dispatch_harness.connect(
        ILink if platform_class in DISCORD_PLATFORMS else DiscordGateway
    )
    model.on("slow", [pause := Pause(), "At last."])
    platform.simulate_message("slow")
    wait_until(lambda: model.requests)
    platform.revoke_credentials()
    expected_state = (
        "broken" if platform_class in DISCORD_PLATFORMS else "scan" if platform_class is Bro else "signed-out"
    )
    status = wait_for_channel_state(platform.channel, expected_state)
    assert (status.detail or status.qr_text) and status.remedy and not status.ok

    pause.set()
    other_platform.simulate_message("still there?")
    wait_until(lambda: sorted(get_delivery_states()) == ["pending", "sent"])
    assert (platform.texts, other_platform.texts) == ([], ["echo: still there?"])

    if platform_class in DISCORD_PLATFORMS:
        import_channel({"id": platform_class.name, "botToken": platform.token})
    else:
        request_login(platform.channel.pk)
        platform.scan()
    if platform_class is ILink:  # After a new login, sending needs an inbound message first.
        wait_until(lambda: "held" in get_delivery_states())
        platform.simulate_message("stop")
    wait_until(lambda: get_delivery_states()[:2] == ["sent"] * 2)
    assert platform.texts[0] == "At last."
