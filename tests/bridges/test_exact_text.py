"""Text and file names are preserved exactly, inbound and outbound."""

import re

import pytest

from bridges.platforms.discord.render import render_markdown as render_for_discord
from bridges.platforms.wechat.render import render_markdown as render_plain_text
from chat.models import Attachment
from chat.utils.storage import store_file
from tests.support.agents import PIXEL_PNG
from tests.support.markdown_samples import LITERAL_TEXTS
from tests.support.platforms import WECHAT_PLATFORMS, Bro, DiscordGateway
from tests.support.service_harness import (
    claim_next_turn,
    complete_turn,
    get_user_texts,
    wait_for_sent_deliveries,
)
from tests.support.waiting import wait_until

parametrize_transports = pytest.mark.parametrize(
    "platform_class", [DiscordGateway, *WECHAT_PLATFORMS], ids=lambda platform_class: platform_class.name
)


@pytest.mark.parametrize("text", LITERAL_TEXTS)
def test_a_reply_keeps_text_that_only_resembles_markdown(text):
    (discord_text,) = render_for_discord(text, [])
    assert re.sub(r"\\([^0-9A-Za-z\s])", r"\1", discord_text) == text  # Discord's rule for escapes.
    assert render_plain_text(text, []) == [text]


@parametrize_transports
def test_an_inbound_message_is_stored_unmodified(harness, platform_class):
    platform = harness.connect(platform_class)
    text = "\n".join([*LITERAL_TEXTS, "List<T> &lt; <br/>", "```", "\tif a < b:  ", "```"])
    platform.simulate_message(text)
    assert wait_until(get_user_texts) == [text]


def test_a_discord_mention_inside_code_is_preserved(harness):
    discord = harness.connect(DiscordGateway)
    code = f"`<@{discord.bot_id}>` and ```\nsend('<@{discord.bot_id}> hi')\n```"
    discord.simulate_message(f"<@{discord.bot_id}> fix {code}")
    assert wait_until(get_user_texts) == [f"fix {code}"]


def test_only_real_wechat_mentions_are_rewritten(harness):
    wechat = harness.connect(Bro, channel="Team", allowedUserIds=["Bob"])
    wechat.simulate_message(
        '@"me" fix NSLog(@"hi")', chat="Team", sender="Bob", mentions=["me"], mentionMe=True
    )
    assert wait_until(get_user_texts) == ['fix NSLog(@"hi")']


@parametrize_transports
def test_a_file_keeps_its_name_in_both_directions(harness, platform_class):
    platform = harness.connect(platform_class)
    names = [".eslintrc.json", ".env.example", ".gitignore", "__init__.py", "周报 1.txt"]
    for name in names:
        platform.simulate_file(name, b"data")
    wait_until(lambda: Attachment.objects.count() == len(names))
    assert list(Attachment.objects.order_by("pk").values_list("name", flat=True)) == names

    complete_turn(claim_next_turn(), "", files=[store_file(name, b"data") for name in names])
    wait_for_sent_deliveries(1)
    assert [name for name, _ in platform.files] == names


@pytest.mark.parametrize("platform_class", WECHAT_PLATFORMS, ids=lambda platform_class: platform_class.name)
def test_only_a_valid_image_is_sent_as_an_image_message(harness, platform_class):
    wechat = harness.connect(platform_class)
    wechat.simulate_message("send them")
    complete_turn(
        claim_next_turn(), "", files=[store_file("text.png", b"no image"), store_file("chart.jpg", PIXEL_PNG)]
    )
    wait_for_sent_deliveries(1)
    assert (wechat.files[0], wechat.images) == (("text.png", b"no image"), [PIXEL_PNG])


def test_the_notice_about_an_oversize_file_keeps_its_name(harness):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("send it")
    name = "_a_ *b* [c](d).zip"
    complete_turn(
        claim_next_turn(), "", files=[store_file(name, bytes(discord.channel.spec.max_file_bytes + 1))]
    )
    wait_for_sent_deliveries(1)
    assert f"`{name}`" in discord.texts[0]
