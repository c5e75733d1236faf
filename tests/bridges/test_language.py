"""Translation of notices and errors into a channel's language."""

import pytest
from django.utils import translation

from bridges.configuration.forms import ChannelForm
from bridges.configuration.login import start_login
from bridges.http import HttpClient
from bridges.models import Channel
from bridges.status import get_status
from bridges.transport import TransientError
from chat.models import Approval
from tests.support.platforms import DiscordGateway, FileHelper
from tests.support.service_harness import claim_next_turn, request_approval, wait_for_sent_deliveries
from tests.support.waiting import reserve_port, wait_until


def test_a_chinese_channel_gets_notices_and_approvals_in_chinese(harness):
    wechat = harness.connect(FileHelper, language="zh-hans")
    wechat.simulate_sticker()
    wechat.simulate_message("清理一下")
    approval = request_approval(claim_next_turn())
    wait_for_sent_deliveries(2)
    assert "无法读取表情" in wechat.texts[0]
    assert f"同意{approval.pk}" in wechat.texts[1]

    wechat.simulate_message(f"同意{approval.pk}")
    wait_until(lambda: Approval.objects.get().state == "allowed")


async def test_a_network_error_is_translated_into_the_channels_language():
    with translation.override("zh-hans"), pytest.raises(TransientError, match=r"无法连接 127\.0\.0\.1"):
        await HttpClient().request("GET", f"http://127.0.0.1:{reserve_port()}/")


def test_an_english_channels_error_is_shown_in_the_viewers_language(harness):
    channel = harness.add(harness.open(DiscordGateway), botToken="revoked")
    harness.start("bridges")

    def get_error_detail():
        return get_status(Channel.objects.get(pk=channel.pk)).detail

    assert "refuses the bot token" in wait_until(get_error_detail)
    with translation.override("zh-hans"):
        assert "不接受此机器人令牌" in get_error_detail()


def test_a_new_channel_defaults_to_the_active_language(db):
    with translation.override("zh-hans"):
        assert ChannelForm()["language"].value() == "zh-hans"
        assert start_login("wechat").language == "zh-hans"
