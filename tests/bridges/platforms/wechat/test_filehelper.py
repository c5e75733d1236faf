import asyncio
import time

import pytest

from bridges.platforms.wechat import filehelper
from bridges.platforms.wechat.filehelper import SPEC
from bridges.platforms.wechat.filehelper.session import get_file_base_url
from bridges.transport import (
    AuthenticationError,
    DeliveryBlockedError,
    File,
    Identity,
    PermanentError,
    TransientError,
)
from tests.fakes.filehelper import PASS_TICKET, FakeFileHelper
from tests.support.waiting import async_wait_until
from tests.support.wechat_transport import build_outbound, build_transport, run_listener, wait_for_inbound

CHAT_ADDRESS = "filehelper"


@pytest.fixture
def package():
    return filehelper


async def send_without_response(wechat, transport, reply):
    wechat.drop_next_response()
    with pytest.raises(TransientError):
        await transport.send(reply)


async def wait_for_received_ids(context, last_id):
    await async_wait_until(lambda: any(inbound.id == last_id for inbound in context.received))
    return [inbound.id for inbound in context.received]


async def test_a_login_uses_the_api_host_from_the_redirect(wechat, context, transport):
    context.credentials = {}
    with FakeFileHelper() as api_host:
        wechat.api_url = api_host.url
        wechat.login_codes = [408, 400, 408]
        wechat.scan()
        await transport.sign_in()
        async with run_listener(transport, context):
            api_host.simulate_message("你好")
            [inbound] = await wait_for_inbound(context, 1)
        await transport.send(build_outbound(CHAT_ADDRESS, File("a.txt", "text/plain", b"a")))
    qr_codes = [(text.removeprefix(wechat.url), scanned) for text, scanned in context.qr_codes]
    assert qr_codes == [("/l/u1==", False), ("/l/u2==", False), ("/l/u2==", True)]
    assert (inbound.text, inbound.sender_name, inbound.identity) == ("你好", "小明", Identity.ACCOUNT_HOLDER)
    assert api_host.files == [("a.txt", b"a")]


async def test_an_account_without_web_access_gets_an_error_that_suggests_ilink(wechat, context, transport):
    context.credentials = {}
    wechat.login_result = 1203
    wechat.scan()
    with pytest.raises(TransientError, match=r"1203.*iLink"):
        await transport.sign_in()
    assert context.credentials == {}


async def test_an_unconfirmed_login_ends_with_an_error(wechat, transport):
    wechat.login_codes = [400, 500, 400]
    with pytest.raises(TransientError, match="Start the login again"):
        await transport.sign_in()


def test_the_ban_risk_is_stated_before_login():
    assert "ban" in str(SPEC.login_warning)


async def test_renewed_keys_and_cookies_are_saved(wechat, context, transport):
    wechat.skey, wechat.auth_cookie = "@crypt_2", "auth-1"
    await transport.send(build_outbound(CHAT_ADDRESS, "hello"))
    assert context.credentials == wechat.credentials


async def test_a_host_that_expects_a_double_encoded_ticket_is_supported(wechat, transport):
    wechat.expected_ticket = PASS_TICKET
    await transport.send(build_outbound(CHAT_ADDRESS, "hello"))
    assert wechat.texts == ["hello"]


async def test_a_restart_fetches_missed_messages_but_the_first_start_skips_history(
    wechat, context, transport
):
    wechat.simulate_message("history")
    async with run_listener(transport, context):
        pass
    wechat.simulate_message("one")
    wechat.simulate_message("two")
    async with run_listener(build_transport(SPEC, context, wechat.settings), context):
        assert (context.texts, context.warning) == (["one", "two"], "")


async def test_an_expired_sync_key_causes_a_warning_and_keeps_the_login(wechat, context, transport):
    async with run_listener(transport, context):
        pass
    wechat.simulate_message("lost")
    wechat.oldest_key = 1
    async with run_listener(transport, context):
        wechat.simulate_message("new")
        await wait_for_inbound(context, 1)
    assert context.texts == ["new"]
    assert "may be missing" in context.warning


async def test_a_failed_sync_is_retried_from_the_same_sync_key(wechat, context, transport):
    async with run_listener(transport, context) as task:
        wechat.fail_next("webwxsync", text='{"BaseResponse": {"Ret": -1}, "SyncKey": {"List": []}}')
        wechat.simulate_message("kept")
        with pytest.raises(TransientError, match="code -1"):
            await task
    async with run_listener(transport, context):
        assert context.texts == ["kept"]


@pytest.mark.parametrize(("code", "cause"), [(1100, "phone"), (1101, "elsewhere"), (1102, "expired")])
async def test_an_ended_login_reports_the_cause_and_requests_a_scan(wechat, context, transport, code, cause):
    async with run_listener(transport, context) as task:
        wechat.sign_out(code)
        with pytest.raises(AuthenticationError, match=f"{cause}.*Scan"):
            await task
    with pytest.raises(AuthenticationError):
        await transport.send(build_outbound(CHAT_ADDRESS, "kept"))
    with pytest.raises(AuthenticationError):
        await transport.listen()


@pytest.mark.parametrize("echoes", [True, False])
async def test_an_echo_is_ignored_but_the_same_text_from_the_user_is_received(
    wechat, context, transport, echoes
):
    wechat.echoes = echoes
    async with run_listener(transport, context):
        await transport.send(build_outbound(CHAT_ADDRESS, "完成"))
        user_message_id = wechat.simulate_message("完成")
        assert await wait_for_received_ids(context, user_message_id) == [user_message_id]


async def test_an_echo_that_arrives_before_the_send_response_is_ignored(wechat, context, transport):
    async with run_listener(transport, context):
        wechat.is_responding = False
        send_task = asyncio.create_task(transport.send(build_outbound(CHAT_ADDRESS, "完成")))
        await async_wait_until(lambda: "webwxsync" in wechat.calls)
        user_message_id = wechat.simulate_message("完成")
        wechat.is_responding = True
        await send_task
        assert await wait_for_received_ids(context, user_message_id) == [user_message_id]


@pytest.mark.parametrize(
    "content",
    ["完成", "a < b & c\n  😀", File("a&b.txt", "text/plain", b"a"), File("a.png", "image/png", b"a")],
    ids=["text", "markup", "file", "picture"],
)
async def test_the_echo_of_an_unconfirmed_send_is_ignored_after_a_restart(
    wechat, context, transport, content
):
    async with run_listener(transport, context):
        pass
    await send_without_response(wechat, transport, build_outbound(CHAT_ADDRESS, content))
    user_message_id = wechat.simulate_message("完成")
    async with run_listener(build_transport(SPEC, context, wechat.settings), context):
        wechat.replay()
        await async_wait_until(lambda: len(context.inbound_attempts) >= 2)
    assert [inbound.id for inbound in context.inbound_attempts] == [user_message_id, user_message_id]


async def test_the_echo_of_a_send_cancelled_by_a_shutdown_is_ignored(wechat, context, transport):
    async with run_listener(transport, context):
        pass
    wechat.is_responding = False
    send_task = asyncio.create_task(transport.send(build_outbound(CHAT_ADDRESS, "完成")))
    await async_wait_until(lambda: wechat.texts)
    send_task.cancel()
    user_message_id = wechat.simulate_message("完成")
    async with run_listener(build_transport(SPEC, context, wechat.settings), context):
        assert await wait_for_received_ids(context, user_message_id) == [user_message_id]


@pytest.mark.parametrize("deduplicates", [True, False])
async def test_a_retried_send_suppresses_only_its_own_echoes(
    wechat, context, transport, deduplicates, monkeypatch
):
    monkeypatch.setattr("bridges.platforms.wechat.filehelper.sent_messages.BACKLOG_ECHO_TIMEOUT_SECONDS", 0)
    wechat.deduplicates = deduplicates
    async with run_listener(transport, context):
        pass
    await send_without_response(wechat, transport, reply := build_outbound(CHAT_ADDRESS, "完成"))
    await transport.send(reply)
    user_message_id = wechat.simulate_message("完成")
    async with run_listener(transport, context):
        assert await wait_for_received_ids(context, user_message_id) == [user_message_id]
    assert len(wechat.texts) == (1 if deduplicates else 2)


async def test_an_unconfirmed_send_is_not_repeated_after_its_echo(wechat, context, transport):
    wechat.deduplicates = False
    async with run_listener(transport, context):
        await send_without_response(wechat, transport, reply := build_outbound(CHAT_ADDRESS, "完成"))
        await wait_for_received_ids(context, wechat.simulate_message("after the echo"))
        assert {await transport.send(reply)} == context.sent_ids
        await transport.send(build_outbound(CHAT_ADDRESS, "完成"))
    assert wechat.texts == ["完成", "完成"]


async def test_an_unconfirmed_send_is_not_repeated_while_the_listener_has_a_backlog(
    wechat, context, transport, monkeypatch
):
    monkeypatch.setattr("bridges.platforms.wechat.filehelper.sent_messages.ECHO_TIMEOUT_SECONDS", 0)
    wechat.deduplicates = False
    async with run_listener(transport, context) as task:
        wechat.fail_next("webwxsync", status=502)
        await send_without_response(wechat, transport, reply := build_outbound(CHAT_ADDRESS, "完成"))
        with pytest.raises(TransientError):
            await task
    with pytest.raises(TransientError, match="whether it arrived"):
        await transport.send(reply)
    async with run_listener(transport, context):
        assert {await transport.send(reply)} == context.sent_ids
    assert wechat.texts == ["完成"]


async def test_an_unconfirmed_send_without_an_echo_is_repeated_after_the_echo_timeout(
    wechat, context, transport, monkeypatch
):
    wechat.echoes = wechat.deduplicates = False
    async with run_listener(transport, context):
        await send_without_response(wechat, transport, reply := build_outbound(CHAT_ADDRESS, "完成"))
        monkeypatch.setattr("bridges.platforms.wechat.filehelper.sent_messages.ECHO_TIMEOUT_SECONDS", 60)
        with pytest.raises(TransientError, match="whether it arrived"):
            await transport.send(reply)
        monkeypatch.setattr("bridges.platforms.wechat.filehelper.sent_messages.ECHO_TIMEOUT_SECONDS", 0)
        await transport.send(reply)
    assert wechat.texts == ["完成", "完成"]


async def test_a_file_is_not_uploaded_again_while_its_echo_is_awaited(wechat, transport):
    await send_without_response(
        wechat, transport, reply := build_outbound(CHAT_ADDRESS, File("a.txt", "text/plain", b"a"))
    )
    with pytest.raises(TransientError, match="whether it arrived"):
        await transport.send(reply)
    assert wechat.calls.count("webwxuploadmedia") == 1


async def test_a_missing_echo_does_not_suppress_a_later_message(wechat, context, transport):
    wechat.echoes = False
    async with run_listener(transport, context):
        await send_without_response(wechat, transport, build_outbound(CHAT_ADDRESS, "完成"))
        user_message_id = wechat.simulate_message("完成", CreateTime=int(time.time()) + 300)
        assert await wait_for_received_ids(context, user_message_id) == [user_message_id]


async def test_a_definitely_failed_send_suppresses_no_message(wechat, context, transport):
    async with run_listener(transport, context):
        pass
    wechat.reject_next()
    with pytest.raises(DeliveryBlockedError):
        await transport.send(build_outbound(CHAT_ADDRESS, "完成"))
    wechat.stop_listening()
    await transport.close()
    with pytest.raises(TransientError):
        await transport.send(build_outbound(CHAT_ADDRESS, "完成"))
    wechat.start_listening()
    wechat.simulate_message("完成")
    async with run_listener(transport, context):
        assert context.texts == ["完成"]


async def test_an_old_post_is_recognized_by_its_recorded_sent_id(wechat, context, transport):
    async with run_listener(transport, context):
        context.sent_ids.add("77")
        wechat.simulate_message("old reply", MsgId="77")
        user_message_id = wechat.simulate_message("new")
        assert await wait_for_received_ids(context, user_message_id) == [user_message_id]


async def test_a_rejected_reply_is_blocked_and_a_rate_limit_sets_a_retry_delay(wechat, transport):
    reply = build_outbound(CHAT_ADDRESS, "the answer")
    wechat.reject_next()
    with pytest.raises(DeliveryBlockedError, match="Write anything"):
        await transport.send(reply)
    wechat.reject_next(1205)
    with pytest.raises(TransientError) as rate_limit_error:
        await transport.send(reply)
    assert (rate_limit_error.value.seconds, wechat.texts) == (60, [])
    await transport.send(reply)
    assert wechat.texts == ["the answer"]


async def test_the_response_size_is_limited(wechat, transport):
    wechat.fail_next("webwxinit", body=bytes(33 * 2**20))
    with pytest.raises(PermanentError, match="larger than 32 MiB"):
        await transport.listen()


async def test_a_connection_error_reveals_no_secret(wechat, transport):
    wechat.stop_listening()
    with pytest.raises(TransientError) as error:
        await transport.listen()
    assert str(error.value) == "Cannot reach 127.0.0.1 (ConnectionError)."


async def test_irrelevant_messages_are_ignored_and_unsupported_content_is_reported(
    wechat, context, transport
):
    async with run_listener(transport, context):
        wechat.add_message(51)
        wechat.add_message(10000, Content="You recalled a message")
        wechat.simulate_message("to a friend", ToUserName="@friend")
        wechat.simulate_sticker()
        wechat.add_message(34)
        wechat.add_message(49, AppMsgType=5, FileName="A guide", Url="https://example.org/?a=1&amp;b=2")
        sticker, voice, shared_link = await wait_for_inbound(context, 3)
    assert (sticker.unsupported_content, voice.unsupported_content) == (
        "a sticker",
        "a voice message without a transcript",
    )
    assert (shared_link.text, shared_link.quote) == ("https://example.org/?a=1&b=2", "A guide")


async def test_files_and_images_are_downloaded_within_the_size_limit(wechat, context, transport):
    async with run_listener(transport, context):
        wechat.simulate_file("R&D.txt", b"ten bytes!")
        wechat.simulate_image(b"pixels")
        [file], [image] = (inbound.files for inbound in await wait_for_inbound(context, 2))
    assert (file.name, file.size, await file.fetch(10)) == ("R&D.txt", 10, b"ten bytes!")
    assert await image.fetch(10) == b"pixels"
    with pytest.raises(PermanentError, match="larger"):
        await file.fetch(9)
    wechat.media.clear()
    with pytest.raises(PermanentError, match="no longer"):
        await image.fetch(10)


async def test_a_large_file_is_uploaded_in_chunks_and_an_image_is_sent_as_an_image_message(wechat, transport):
    data = bytes(range(256)) * 4097
    await transport.send(build_outbound(CHAT_ADDRESS, File("<报告>.bin", "application/octet-stream", data)))
    await transport.send(build_outbound(CHAT_ADDRESS, File("shot.png", "image/png", b"pixels")))
    assert (wechat.files[0], wechat.images) == (("<报告>.bin", data), [b"pixels"])
    assert wechat.calls.count("webwxuploadmedia") == 4


async def test_a_rejected_file_raises_a_permanent_error(wechat, transport):
    with pytest.raises(PermanentError, match="empty"):
        await transport.send(build_outbound(CHAT_ADDRESS, File("empty.txt", "text/plain", b"")))
    wechat.fail_next("webwxuploadmedia", text='{"BaseResponse": {"Ret": 1}}')
    with pytest.raises(PermanentError, match="code 1"):
        await transport.send(build_outbound(CHAT_ADDRESS, File("a.exe", "application/octet-stream", b"a")))


def test_a_reply_has_the_agent_prefix_by_default(context):
    transport = build_transport(SPEC, context, {})
    assert transport.render("好的", ["设计"]) == ["🤖 「设计」好的"]
    assert [part.startswith("🤖") for part in transport.render("word " * 500, [])] == [True, False]


@pytest.mark.parametrize(
    ("api_url", "expected_file_url"),
    [
        ("https://szfilehelper.weixin.qq.com", "https://file.wx2.qq.com"),
        ("https://filehelper.weixin.qq.com", "https://file.wx.qq.com"),
        ("http://127.0.0.1:9", "http://127.0.0.1:9"),
    ],
)
def test_the_file_host_is_derived_from_the_api_host(api_url, expected_file_url):
    assert get_file_base_url(api_url) == expected_file_url
