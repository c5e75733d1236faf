"""A message that the platform rejects does not block the later deliveries to its place."""

import json

import pytest

from bridges.delivery.retries import get_retry_delay
from bridges.transport import TransientError
from chat.models import Delivery
from chat.utils.storage import store_file
from tests.support.platforms import WECHAT_PLATFORMS, DiscordGateway, FileHelper, ILink
from tests.support.service_harness import (
    claim_next_turn,
    complete_turn,
    get_delivery_states,
    get_user_texts,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until


def assert_only_the_file_fails(platform):
    platform.simulate_message("report")
    complete_turn(claim_next_turn(), "Here.", files=[store_file("__a__.txt", b"data")])
    wait_until(lambda: get_delivery_states() == ["failed", "sent"])
    platform.simulate_message("stop")
    wait_until(lambda: get_delivery_states() == ["failed", "sent", "sent"])
    text, notice, stop_answer = platform.texts
    assert (text, stop_answer) == ("Here.", "Nothing is running.")
    assert "could not be sent" in notice and "__a__.txt" in notice


@pytest.mark.parametrize(
    ("platform_class", "endpoint", "response"),
    [
        (ILink, "getuploadurl", {"text": json.dumps({"ret": -1})}),
        (ILink, "getuploadurl", {"status": 500}),
        (ILink, "upload", {"status": 500}),
        (ILink, "upload", {"status": 200}),  # Lacks the x-encrypted-param header.
        (FileHelper, "webwxuploadmedia", {"status": 502}),
    ],
)
def test_a_permanently_failing_wechat_upload_fails_only_the_file(harness, platform_class, endpoint, response):
    wechat = harness.connect(platform_class)
    wechat.fail_always(endpoint, **response)
    assert_only_the_file_fails(wechat)


def test_a_bot_without_permission_to_attach_files_still_replies(harness):
    discord = harness.connect(DiscordGateway)
    discord.deny_permission("ATTACH_FILES")
    assert_only_the_file_fails(discord)


def test_a_permanently_failing_discord_upload_fails_only_the_file(harness):
    discord = harness.connect(DiscordGateway)
    discord.reject_next(500, after=1, times=8)
    assert_only_the_file_fails(discord)


def test_a_file_is_delivered_after_an_outage(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("report")
    turn = claim_next_turn()
    wechat.stop_listening()
    complete_turn(turn, "", files=[store_file("a.txt", b"data")])
    wait_until(lambda: Delivery.objects.filter(attempts__gte=12))
    wechat.start_listening()
    wait_for_sent_deliveries(1)
    assert wechat.files == [("a.txt", b"data")]


def test_ilink_holds_a_reply_only_for_the_quota_error_code(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("one")
    wechat.reject_next(-1)
    complete_turn(claim_next_turn(), "Refused.")
    wait_until(lambda: get_delivery_states() == ["failed", "sent"])
    assert "code -1" in wechat.texts[0]


@pytest.mark.parametrize("platform_class", WECHAT_PLATFORMS, ids=lambda platform_class: platform_class.name)
def test_a_reply_that_is_rejected_again_fails_once_a_later_reply_is_accepted(harness, platform_class):
    wechat = harness.connect(platform_class)
    wechat.simulate_message("one")
    for queue_response in (wechat.reject_next, wechat.reject_next, wechat.accept_next, wechat.reject_next):
        queue_response()
    complete_turn(claim_next_turn(), "Always refused.")
    wait_until(lambda: get_delivery_states() == ["held"])
    wechat.simulate_message("stop")
    wait_until(lambda: get_delivery_states() == ["failed", "sent", "sent"])
    assert wechat.texts[0] == "Nothing is running." and "could not be sent" in wechat.texts[1]


def test_replies_stay_in_order_while_wechat_rejects_all_of_them(harness):
    wechat = harness.connect(ILink)
    wechat.fake.quota = 0
    for count in range(1, 5):
        wechat.simulate_message(f"question {count}")
        complete_turn(claim_next_turn(), f"answer {count}")
        wait_until(lambda count=count: get_delivery_states() == ["held"] * count)
    wechat.fake.quota = 10
    wechat.simulate_message("hello?")
    wait_for_sent_deliveries(4)
    assert wechat.texts == [f"answer {count}" for count in range(1, 5)]


def test_a_transient_error_before_one_rejection_does_not_reorder_replies(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("one")
    wechat.fail_next("sendmessage", status=503)
    wechat.reject_next()
    wechat.simulate_message("two")
    complete_turn(claim_next_turn(), "first")
    wait_until(lambda: get_delivery_states() == ["held"])
    complete_turn(claim_next_turn(), "second")
    wait_until(lambda: get_delivery_states() == ["held", "held"])
    wechat.simulate_message("hello?")
    wait_for_sent_deliveries(2)
    assert wechat.texts == ["first", "second"]


def test_a_403_response_holds_the_delivery_instead_of_retrying_indefinitely(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("one")
    wechat.fail_next("sendmessage", status=403)
    complete_turn(claim_next_turn(), "../../etc/passwd")
    wait_until(lambda: get_delivery_states() == ["held"])


@pytest.mark.parametrize("seconds", [10**12, float("inf"), float("nan")])
def test_a_retry_delay_from_the_platform_is_bounded(seconds):
    assert 0 < get_retry_delay(TransientError("", seconds), 0) <= 3600


def test_an_out_of_range_poll_timeout_does_not_stop_ilink_from_receiving(harness):
    wechat = harness.connect(ILink)
    wechat.fake.poll_timeout_ms = 10**30
    for count in (1, 2):
        wechat.simulate_message("hello")
        wait_until(lambda count=count: len(get_user_texts()) == count)


def test_a_secret_in_a_platforms_error_is_masked(harness, model):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("one")
    discord.reject_next(400, message=f"Blocked: {model.api_key}")
    complete_turn(claim_next_turn(), "Refused.")
    wait_until(lambda: get_delivery_states() == ["failed", "sent"])
    for text in (Delivery.objects.get(state="failed").error, discord.texts[0]):
        assert "Blocked" in text and model.api_key not in text
