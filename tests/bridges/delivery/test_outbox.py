"""Sending deliveries, and handling send failures."""

import time
from pathlib import Path

import pytest

from bridges.actions.channels import delete_channel
from bridges.configuration.importer import import_channel
from chat.dispatch.actions import begin_step, end_step
from chat.dispatch.permissions import PermissionDecision
from chat.models import Delivery, Message, Place, Secret, Step, Turn
from chat.stream.deliveries import cancel_delivery, retry_delivery
from chat.stream.messages import post_notice, update_message_text
from chat.turns.actions import retry_turn
from chat.utils.storage import store_file
from tests.fakes.model import ScriptedFailure, get_last_prompt
from tests.support.platforms import Bro, DiscordGateway, FileHelper, ILink
from tests.support.service_harness import (
    claim_next_turn,
    complete_turn,
    get_delivery_states,
    get_user_texts,
    request_approval,
    send_panel_message,
    wait_for_channel_state,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until


def test_a_reply_references_the_question_and_pings_only_its_sender(dispatch_harness, model):
    discord = dispatch_harness.connect(DiscordGateway)
    model.on("who", "@everyone ask <@&42> or <@77>")
    question_id = discord.simulate_message("who")
    wait_for_sent_deliveries(1)
    (post,) = discord.get_posts()
    assert post["content"] == "@everyone ask <@&42> or <@77>"
    assert post["message_reference"]["message_id"] == question_id
    assert discord.get_pinged_ids(post["id"]) == {discord.user_id}


def test_a_webhook_only_channel_mirrors_the_panel(dispatch_harness):
    discord = dispatch_harness.open(DiscordGateway)
    import_channel({"id": "hook", "type": "discord", "webhookUrl": discord.webhook_url, "mirror": True})
    dispatch_harness.start("bridges")
    send_panel_message("hello")
    wait_for_sent_deliveries(1)
    assert discord.texts == ["echo: hello"]


def test_a_rate_limited_send_is_retried_after_retry_after(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("hello")
    turn = claim_next_turn()
    discord.reject_next(429, retry_after=0.4)
    started_at = time.monotonic()
    complete_turn(turn, "Hello.")
    wait_for_sent_deliveries(1)
    assert time.monotonic() - started_at >= 0.4
    assert len(discord.get_calls()) == 2


def test_an_unconfirmed_post_is_not_duplicated_after_a_restart_and_nonce_expiry(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("hello")
    turn = claim_next_turn()
    discord.drop_next_response()
    discord.reject_next(503, matching=r"/messages$", times=float("inf"))
    complete_turn(turn, "Hello.")
    wait_until(lambda: Delivery.objects.get().attempts)
    harness.stop("bridges")
    discord.expire_nonces()
    discord.injected_failures.clear()
    update_message_text(Message.objects.get(role="agent"), "Edited since.")

    harness.start("bridges")
    wait_for_sent_deliveries(1)
    assert discord.texts == ["Hello."]


@pytest.mark.parametrize("text", ["First.", "long " * 200 + "end"], ids=["short", "long"])
@pytest.mark.parametrize("interim_action", ["nothing", "edited", "cancelled"])
def test_a_post_interrupted_by_a_shutdown_is_not_duplicated(harness, text, interim_action):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("one")
    discord.withhold_next_response()
    complete_turn(claim_next_turn(), text)
    wait_until(lambda: discord.texts)
    harness.stop("bridges")
    discord.expire_nonces()
    delivery = Delivery.objects.get()
    if interim_action == "edited":
        update_message_text(delivery.message, "Edited since.")
    elif interim_action == "cancelled":
        cancel_delivery(delivery.pk)

    harness.start("bridges")
    wait_for_channel_state(discord.channel, "connected")
    retry_delivery(delivery.pk)
    wait_for_sent_deliveries(1)
    assert discord.texts == [text]


def test_a_new_reply_is_not_deduplicated_against_an_unrecorded_post_with_the_same_text(harness):
    discord = harness.connect(DiscordGateway, mirror=True)
    discord.drop_next_response()
    discord.reject_next(503, matching=r"/messages$", times=float("inf"))
    send_panel_message("deploy a")
    complete_turn(claim_next_turn(), "Done.")
    wait_until(lambda: Delivery.objects.get().attempts)
    harness.stop("bridges")
    cancel_delivery(Delivery.objects.get().pk)
    discord.injected_failures.clear()
    send_panel_message("deploy b")
    complete_turn(claim_next_turn(), "Done.")

    harness.start("bridges")
    wait_until(lambda: get_delivery_states() == ["cancelled", "sent"])
    assert discord.texts == ["Done.", "Done."]


def test_a_rejected_reply_fails_with_its_reason_notifies_the_user_and_can_be_retried(dispatch_harness):
    discord = dispatch_harness.connect(DiscordGateway)
    discord.reject_next(400, code=200000)
    discord.simulate_message("first")
    wait_until(lambda: get_delivery_states() == ["failed", "sent"])
    failed_delivery = Delivery.objects.get(state="failed")
    assert failed_delivery.ended_at and failed_delivery.error and "could not be sent" in discord.texts[0]

    retry_delivery(failed_delivery.pk)
    wait_for_sent_deliveries(2)
    assert discord.texts[1:] == ["echo: first"]


def test_a_failing_place_does_not_delay_other_places(dispatch_harness):
    discord = dispatch_harness.connect(DiscordGateway)
    thread_id = discord.add_thread("idea")
    discord.reject_next(503, matching=f"POST /channels/{discord.channel_id}/messages", times=float("inf"))
    discord.simulate_message("room")
    wait_until(lambda: Delivery.objects.filter(attempts__gt=0))
    discord.simulate_message("thread", channel_id=thread_id)

    wait_until(lambda: get_delivery_states() == ["pending", "sent"])
    assert discord.get_texts(thread_id) == ["echo: thread"]


def test_files_follow_the_text_and_an_oversize_file_gets_a_notice(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("send them")
    max_file_bytes = discord.channel.spec.max_file_bytes
    complete_turn(
        claim_next_turn(),
        "Here.",
        files=[store_file("a.png", b"picture"), store_file("big.zip", bytes(max_file_bytes + 1))],
    )
    wait_for_sent_deliveries(1)
    assert discord.files == [("a.png", b"picture")]
    assert discord.texts[0] == "Here." and "big.zip" in discord.texts[1]


def test_a_reply_from_a_retried_turn_is_labeled(dispatch_harness, model):
    wechat = dispatch_harness.connect(FileHelper)
    model.on("flaky", ScriptedFailure(400), "Fine.")
    wechat.simulate_message("flaky")
    wait_for_sent_deliveries(1)
    retry_turn(Turn.objects.get().pk)
    wait_for_sent_deliveries(2)
    assert wechat.texts[0].startswith("No answer")
    assert wechat.texts[1] == "(Answered on a retry.)\n\nFine."


def test_tool_calls_are_forwarded_in_the_predecessors_format(harness):
    wechat = harness.connect(FileHelper, forwardToolCalls=True)
    wechat.simulate_message("tidy")
    turn = claim_next_turn()
    step = Step(tool="bash", title="ls", arguments='{\n  "command": "ls *.o *.a __x__ <b> &amp;\\n"\n}')
    begin_step(turn, step, PermissionDecision.ALLOW, "")
    end_step(turn, step, "a.o\n`b`.a", failed=False)
    complete_turn(turn, "**Two** files.")
    wait_for_sent_deliveries(1)
    assert wechat.texts == [
        '[tool: bash] {"command":"ls *.o *.a __x__ <b> &amp;\\n"}\n→ [result: a.o `b`.a]\n\n---\n\nTwo files.'
    ]


def test_a_long_approval_attaches_the_exact_command_and_ends_with_the_valid_answers(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("write it")
    command = "\n".join(f"echo line {number} >> notes.txt" for number in range(1000))
    approval = request_approval(claim_next_turn(), command)
    wait_for_sent_deliveries(1)
    assert command.encode() in discord.files[0][1]
    last_post = discord.get_posts()[-1]
    assert f"deny {approval.pk}" in last_post["content"] and discord.get_buttons(last_post["id"])


def test_notices_and_mirrored_replies_leave_quota_for_approvals_and_direct_replies(harness):
    wechat = harness.connect(ILink, mirror=True)
    for number in range(3):
        send_panel_message(f"desk {number}")
        complete_turn(claim_next_turn(), f"mirrored {number}")
    for number in range(9):
        post_notice(Place.objects.get(type="wechat"), f"notice {number}")
    wait_until(lambda: get_delivery_states() == ["sent"] * 4 + ["held"] * 8)

    wechat.simulate_message("clean up")
    turn = claim_next_turn()
    wait_until(lambda: get_delivery_states() == ["sent"] * 8 + ["held"] * 4)
    for count in (9, 10, 11):
        request_approval(turn)
        wait_until(lambda count=count: get_delivery_states().count("sent") == count)
    complete_turn(turn, "\n\n".join(letter * 1500 for letter in "abc"))
    wait_until(lambda: wechat.texts[-1] == "c" * 1500)
    assert wechat.texts[:4] == ["mirrored 0", "mirrored 1", "mirrored 2", "notice 0"]

    wechat.simulate_message("thanks")
    wait_for_sent_deliveries(16)


def test_replies_queued_after_a_held_delivery_are_not_sent_until_it_is_cancelled(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("one")
    wechat.simulate_message("two")
    wait_until(lambda: len(get_user_texts()) == 2)
    wechat.reject_next()
    complete_turn(claim_next_turn(), "first")
    complete_turn(claim_next_turn(), "second")
    wait_until(lambda: get_delivery_states() == ["held", "held"])
    assert len(wechat.get_request_bodies("sendmessage")) == 1

    cancel_delivery(Delivery.objects.earliest("pk").pk)
    wait_until(lambda: get_delivery_states() == ["cancelled", "sent"])
    assert wechat.texts == ["second"]


def test_a_quoted_reply_is_found_by_its_id(dispatch_harness, model):
    wechat = dispatch_harness.connect(ILink)
    model.on("plan", "Step one, then step two.")
    message_id = wechat.simulate_message("plan")
    wait_for_sent_deliveries(1)
    reply_reference = {"svr_id": str(int(message_id) + 1)}
    wechat.simulate_item({"type": 1, "text_item": {"text": "why?"}, "ref_msg": reply_reference})
    wait_for_sent_deliveries(2)
    assert "> Step one, then step two.\n\nwhy?" in get_last_prompt(model.requests[-1])


def test_a_disabled_channel_keeps_its_replies(harness):
    wechat = harness.connect(FileHelper)
    wechat.simulate_message("hello")
    turn = claim_next_turn()
    import_channel({"id": wechat.name, "enabled": False})
    complete_turn(turn, "Hello.")
    assert wait_for_channel_state(wechat.channel, "disabled").remedy

    import_channel({"id": wechat.name, "enabled": True})
    wait_for_sent_deliveries(1)
    assert wechat.texts == ["Hello."]


def test_deleting_a_channel_cancels_its_replies_and_keeps_its_messages(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("clean up")
    turn = claim_next_turn()
    wechat.stop_listening()
    request_approval(turn)
    delete_channel(wechat.channel)
    assert get_delivery_states() == ["cancelled"]

    complete_turn(turn, "Too late.")
    wait_until(lambda: get_delivery_states() == ["cancelled"] * 2)
    assert not Delivery.objects.filter(ended_at=None).exists()
    assert get_user_texts() == ["clean up"]
    assert Secret.objects.count() == 1  # The agent's API key.


def test_a_late_replay_of_an_unconfirmed_send_is_not_received_as_a_prompt(dispatch_harness, monkeypatch):
    monkeypatch.setattr("bridges.platforms.wechat.filehelper.sent_messages.MAX_TRACKED_MESSAGES", 2)
    wechat = dispatch_harness.connect(FileHelper)
    wechat.fake.deduplicates = False
    wechat.drop_next_response()
    texts = ["one", "two", "three", "four"]
    for count, text in enumerate(texts, 1):
        if text == "four":
            wechat.replay()
        wechat.simulate_message(text)
        wait_for_sent_deliveries(count)
    assert get_user_texts() == texts


def test_a_file_delivery_is_retried_after_a_disk_full_error(harness, monkeypatch):
    wechat = harness.connect(Bro)
    wechat.simulate_message("report")
    with monkeypatch.context() as patch:
        patch.setattr(
            "tempfile.NamedTemporaryFile",
            lambda **kwargs: Path("/dev/full").open("wb", buffering=0),  # noqa: SIM115
        )
        complete_turn(claim_next_turn(), "", files=[store_file("report.txt", b"all good")])
        wait_until(lambda: Delivery.objects.filter(state="pending", error__contains="disk is full").exists())
    wait_for_sent_deliveries(1)
    assert wechat.files == [("report.txt", b"all good")]
