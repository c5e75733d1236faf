"""An approval's complete, unmodified content is delivered before the approval can be answered."""

import json
from dataclasses import replace

import pytest

from bridges.models import RemoteMessage
from bridges.registry import SPECS
from chat.dispatch.actions import begin_step
from chat.dispatch.permissions import PermissionDecision
from chat.models import Approval, Message, Step
from chat.stream.messages import delete_message
from chat.utils.text import format_code_block
from tests.support.platforms import WECHAT_PLATFORMS, DiscordGateway, ILink
from tests.support.service_harness import claim_next_turn, get_delivery_states, wait_for_sent_deliveries
from tests.support.waiting import wait_until

SHORT_COMMAND = "sort < in.txt | grep '<@7> @everyone' \\\n\t  --x=`a`*b*  &amp; \\_"
LONG_CONTENT = "\n".join(f"line {number} < limit" for number in range(1500))
EDGE_CASE_CONTENTS = [
    SHORT_COMMAND,
    "cat <<'EOF'\n```sh\nrm -r x\n```\nEOF",
    "echo " + "x" * 2500 + " && rm -r y",
    "a\r\nb\r\n",
    " \t ",
    LONG_CONTENT,
]


def request_approval(turn, content):
    return begin_step(
        turn, Step(tool="bash", title="x", arguments="{}"), PermissionDecision.ASK, format_code_block(content)
    )


@pytest.mark.parametrize(
    "platform_class", [DiscordGateway, *WECHAT_PLATFORMS], ids=lambda platform_class: platform_class.name
)
def test_the_content_arrives_exactly_and_the_chat_shows_the_valid_answers(harness, platform_class):
    platform = harness.connect(platform_class)
    platform.simulate_message("work")
    turn = claim_next_turn()
    for count, content in enumerate(EDGE_CASE_CONTENTS, 1):
        platform.simulate_message("more")  # Renews iLink's quota.
        wait_until(lambda count=count: Message.objects.filter(text="more").count() == count)
        text_count, file_count = len(platform.texts), len(platform.files)
        approval = request_approval(turn, content)
        wait_for_sent_deliveries(count)

        texts = platform.texts[text_count:]
        files = [data.decode() for _, data in platform.files[file_count:]]
        assert any(f"\n{content}\n" in text for text in (*texts, *files)), content[:50]
        assert f"deny {approval.pk}" in texts[-1]
        if platform_class is DiscordGateway:
            assert platform.get_buttons(platform.get_posts()[-1]["id"])
    if platform_class is DiscordGateway:
        assert sum(bool(post["components"]) for post in platform.get_posts()) == len(EDGE_CASE_CONTENTS)


def test_ilink_shows_a_command_in_a_code_block(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("work")
    request_approval(claim_next_turn(), SHORT_COMMAND)
    wait_for_sent_deliveries(1)
    assert f"\n```\n{SHORT_COMMAND}\n```\n" in wechat.texts[0]


@pytest.mark.parametrize("cause", ["too large", "rejected", "no permission"])
def test_undeliverable_content_gets_no_button_and_a_notice_to_use_the_panel(harness, monkeypatch, cause):
    if cause == "too large":
        monkeypatch.setitem(SPECS, "discord", replace(SPECS["discord"], max_file_bytes=1000))
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("work")
    turn = claim_next_turn()
    if cause == "rejected":
        discord.reject_next(413, after=1)
    elif cause == "no permission":
        discord.deny_permission("ATTACH_FILES")
    approval = request_approval(turn, LONG_CONTENT)

    wait_until(lambda: get_delivery_states() == ["failed", "sent"])
    assert f"Approval {approval.pk}" in discord.texts[-1] and "Read it in the panel" in discord.texts[-1]
    assert not any(post["components"] for post in discord.get_posts())


def test_the_notice_to_use_the_panel_is_not_held_to_save_ilinks_quota(harness):
    wechat = harness.connect(ILink)
    wechat.simulate_message("work")
    turn = claim_next_turn()
    for count in range(1, 5):
        request_approval(turn, "ls")
        wait_for_sent_deliveries(count)
    wechat.fail_next("getuploadurl", text=json.dumps({"ret": -1}))
    request_approval(turn, LONG_CONTENT)
    wait_until(lambda: "Read it in the panel" in wechat.texts[-1])


def test_a_button_does_not_answer_another_approval_with_the_same_id(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("work")
    turn = claim_next_turn()
    first_approval = request_approval(turn, "ls")
    wait_for_sent_deliveries(1)
    # Simulate a restore from a backup: later rows are deleted, and their primary keys are reused.
    RemoteMessage.objects.all().delete()
    delete_message(first_approval.message_id)
    Step.objects.all().delete()
    second_approval = request_approval(turn, "rm -r src")
    wait_for_sent_deliveries(1)
    Approval.objects.filter(pk=second_approval.pk).update(id=first_approval.pk)

    old_post_id = discord.get_posts()[0]["id"]
    discord.click(old_post_id, "Allow")
    wait_until(lambda: not discord.get_buttons(old_post_id))
    assert Approval.objects.get().state == "pending"
    wait_until(lambda: "earlier request" in discord.texts[-1])
