import asyncio
import base64

import pytest

from bridges.platforms.wechat import ilink
from bridges.platforms.wechat.ilink import SPEC, media
from bridges.transport import (
    AuthenticationError,
    DeliveryBlockedError,
    File,
    Identity,
    PermanentError,
    TransientError,
)
from tests.fakes.ilink import BOT_ID, OWNER_ID, FakeILink, encrypt_bytes
from tests.support.waiting import async_wait_until
from tests.support.wechat_transport import build_outbound, build_transport, run_listener, wait_for_inbound

AES_KEY = bytes(range(16))


@pytest.fixture
def package():
    return ilink


async def test_the_user_who_scans_is_the_account_holder(wechat, context, transport):
    context.credentials = {}
    wechat.login_statuses = ["wait", "wait"]
    wechat.scan()
    await transport.sign_in()
    assert context.qr_codes == [(f"{wechat.url}/q/qr-1", False), (f"{wechat.url}/q/qr-1", True)]
    assert SPEC.get_default_conversation({}, context.credentials).address == OWNER_ID

    wechat.simulate_message("mine")
    wechat.simulate_message("not mine", from_user_id="other@im.wechat")
    async with run_listener(transport, context):
        owner_message, other_message = await wait_for_inbound(context, 2)
    assert (owner_message.identity, other_message.identity) == (Identity.ACCOUNT_HOLDER, Identity.VERIFIED)
    assert other_message.conversation.address == "other@im.wechat"


async def test_a_wrong_pin_is_requested_again(wechat, context, transport):
    context.credentials = {}
    wechat.scan(pin="4821")
    context.pins.put_nowait("1111")
    context.pins.put_nowait("4821")
    await transport.sign_in()
    assert context.pin_requests == [False, True]
    assert [poll.get("verify_code") for poll in wechat.get_request_bodies("get_qrcode_status")] == [
        None,
        "1111",
        "4821",
        None,
    ]
    assert context.credentials["bot_token"] == wechat.token


async def test_login_follows_a_redirect_to_another_host(wechat, context, transport):
    with FakeILink() as other_host:
        wechat.login_statuses = [
            {"status": "scaned_but_redirect", "redirect_host": f"127.0.0.1:{other_host.port}"}
        ]
        other_host.scan()
        await transport.sign_in()
        other_host.simulate_message("hello")
        async with run_listener(transport, context):
            await wait_for_inbound(context, 1)
    assert context.texts == ["hello"]


async def test_an_expired_qr_code_is_replaced_up_to_the_limit_of_three(wechat, context, transport):
    wechat.login_statuses = ["expired", "verify_code_blocked", "expired"]
    with pytest.raises(TransientError, match="Start the login again"):
        await transport.sign_in()
    assert len({text for text, _ in context.qr_codes}) == 3


async def test_an_unattended_login_times_out(context, transport, monkeypatch):
    monkeypatch.setattr("bridges.platforms.wechat.scanning.LOGIN_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(TransientError, match="Start the login again"):
        await transport.sign_in()


async def test_a_rejected_login_reports_the_setting_to_change(wechat, transport):
    wechat.fail_next("get_bot_qrcode", text='{"ret": -1}')
    with pytest.raises(TransientError, match="protocol version"):
        await transport.sign_in()


async def test_a_login_continues_after_a_network_error(wechat, context, transport):
    context.credentials = {}
    login_task = asyncio.create_task(transport.sign_in())
    await async_wait_until(lambda: wechat.get_request_bodies("get_qrcode_status"))
    wechat.stop_listening()
    wechat.start_listening()
    wechat.scan()
    await login_task
    assert context.credentials["bot_id"] == BOT_ID


async def test_an_account_already_bound_keeps_its_login(wechat, context, transport):
    wechat.login_statuses = ["binded_redirect"]
    await transport.sign_in()
    assert wechat.get_request_bodies("get_bot_qrcode") == [{"local_token_list": [wechat.token]}]
    assert context.credentials == wechat.credentials


async def test_a_restart_resumes_after_the_last_batch(wechat, context, transport):
    wechat.simulate_message("one")
    async with run_listener(transport, context):
        await async_wait_until(lambda: context.cursors)
    wechat.simulate_message("two")
    wechat.simulate_message("three")
    async with run_listener(build_transport(SPEC, context, wechat.settings), context):
        await wait_for_inbound(context, 3)
    assert [inbound.text for inbound in context.inbound_attempts] == ["one", "two", "three"]


async def test_a_crash_within_a_batch_loses_nothing(wechat, context, transport, monkeypatch):
    original_receive = context.receive

    async def crash_on_second_message(inbound):
        assert context.credentials["context_tokens"][OWNER_ID] == f"context-{last_message_id}"
        if inbound.text == "two":
            raise OSError
        return await original_receive(inbound)

    wechat.simulate_message("one")
    last_message_id = wechat.simulate_message("two")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(context, "receive", crash_on_second_message)
        await transport.listen()
    async with run_listener(transport, context):
        await wait_for_inbound(context, 2)
    assert context.texts == ["one", "two"]


async def test_replayed_messages_have_stable_ids_even_without_a_message_id(wechat, context, transport):
    first_message_id = wechat.simulate_message("same")
    wechat.simulate_message("same", message_id=None)
    async with run_listener(transport, context):
        await wait_for_inbound(context, 2)
        wechat.replay()
        await async_wait_until(lambda: len(context.inbound_attempts) == 4)
    assert context.texts == ["same", "same"]
    assert context.received[0].id == first_message_id


async def test_a_poll_timeout_is_not_an_error(wechat, context, transport, monkeypatch):
    monkeypatch.setattr("bridges.platforms.wechat.ilink.transport.EMPTY_POLL_DELAY_SECONDS", 0)
    wechat.poll_timeout_ms = 30
    wechat.simulate_message("one")
    async with run_listener(transport, context) as task:
        await async_wait_until(lambda: len(wechat.get_request_bodies("getupdates")) > 3)
        assert not task.done()


async def test_a_failed_notifystart_request_does_not_stop_receiving(wechat, context, transport):
    wechat.fail_next("msg/notifystart", status=404)
    wechat.simulate_message("hello")
    async with run_listener(transport, context):
        await wait_for_inbound(context, 1)
    assert context.connections == [(BOT_ID, "")]


async def test_own_and_malformed_messages_do_not_block_later_messages(wechat, context, transport):
    wechat.simulate_message("ours", message_type=2)
    wechat.simulate_message("nobody's", from_user_id=None)
    wechat.simulate_message("odd", item_list="not a list", create_time_ms=10**30)
    wechat.simulate_message("half \ud83d")
    async with run_listener(transport, context):
        malformed_message, lone_surrogate_message = await wait_for_inbound(context, 2)
    assert (malformed_message.unsupported_content, malformed_message.sent_at) == (
        "a message of an unknown kind",
        None,
    )
    assert lone_surrogate_message.text == "half \ufffd"


async def test_a_voice_message_arrives_as_its_transcript_or_as_unsupported(wechat, context, transport):
    wechat.simulate_item({"type": 3, "voice_item": {"text": "跑一下测试"}})
    wechat.simulate_sticker()
    async with run_listener(transport, context):
        transcribed_message, untranscribed_message = await wait_for_inbound(context, 2)
    assert (transcribed_message.text, transcribed_message.unsupported_content) == ("跑一下测试", "")
    assert "voice" in untranscribed_message.unsupported_content


async def test_a_quote_is_separate_from_the_text(wechat, context, transport):
    sent_id = await transport.send(build_outbound(OWNER_ID, "Tests pass."))
    text_item = {"type": 1, "text_item": {"text": "why?"}}
    wechat.simulate_item(
        text_item | {"ref_msg": {"message_item": {"type": 1, "text_item": {"text": "stop"}}}}
    )
    wechat.simulate_item(text_item | {"ref_msg": {"svr_id": int(sent_id)}})
    async with run_listener(transport, context):
        quoted_by_text, quoted_by_id = await wait_for_inbound(context, 2)
    assert (quoted_by_text.text, quoted_by_text.quote) == ("why?", "stop")
    assert (quoted_by_id.quote, quoted_by_id.quoted_id) == ("", sent_id)


async def test_a_reply_after_a_restart_uses_the_newest_context_token(wechat, context, transport):
    newest_message_id = wechat.simulate_message("hello")
    async with run_listener(transport, context):
        await wait_for_inbound(context, 1)
    await build_transport(SPEC, context, wechat.settings).send(build_outbound(OWNER_ID, "好的"))
    assert (
        wechat.get_request_bodies("sendmessage")[0]["msg"]["context_token"] == f"context-{newest_message_id}"
    )


async def test_a_reply_over_the_quota_is_blocked_until_the_next_inbound_message(wechat, transport):
    for number in range(SPEC.quota):
        await transport.send(build_outbound(OWNER_ID, str(number)))
    reply = build_outbound(OWNER_ID, "the answer")
    with pytest.raises(DeliveryBlockedError, match=r"code -2.*Write anything"):
        await transport.send(reply)
    assert len(wechat.get_request_bodies("sendmessage")) == SPEC.quota + 1

    wechat.simulate_message("and?")
    await transport.send(reply)
    assert wechat.texts[-1] == "the answer"


async def test_an_expired_login_requests_a_scan(wechat, context, transport):
    async with run_listener(transport, context) as task:
        wechat.sign_out()
        with pytest.raises(AuthenticationError, match="Scan a new QR code"):
            await task
    with pytest.raises(AuthenticationError):
        await transport.send(build_outbound(OWNER_ID, "kept"))


@pytest.mark.parametrize(
    ("response", "error_class"),
    [
        ({"status": 502}, TransientError),
        ({"text": "<html>Sign in to the Wi-Fi</html>"}, TransientError),
        ({"status": 413}, PermanentError),
        ({"status": 401}, AuthenticationError),
        ({"text": '{"ret": -14}'}, AuthenticationError),
        ({"text": '{"errcode": 7, "errmsg": "ilink-token-0"}'}, PermanentError),
        ({"text": '{"ret": -2, "errmsg": "ilink-token-0"}'}, DeliveryBlockedError),
    ],
)
async def test_a_failed_send_raises_the_matching_error_class(wechat, transport, response, error_class):
    wechat.fail_next("sendmessage", **response)
    with pytest.raises(error_class) as error_info:
        await transport.send(build_outbound(OWNER_ID, "hello"))
    assert wechat.token not in str(error_info.value)


async def test_a_retry_after_a_lost_response_is_deduplicated(wechat, transport):
    reply = build_outbound(OWNER_ID, "once")
    wechat.drop_next_response()
    with pytest.raises(TransientError):
        await transport.send(reply)
    assert await transport.send(reply)
    assert wechat.texts == ["once"]


async def test_typing_fetches_its_ticket_once_and_sends_no_message(wechat, transport):
    await transport.show_typing(OWNER_ID)
    await transport.show_typing(OWNER_ID)
    assert (wechat.typing, len(wechat.get_request_bodies("getconfig"))) == ([OWNER_ID, OWNER_ID], 1)
    assert wechat.texts == []


async def test_typing_before_the_first_message_is_skipped(wechat, context, transport):
    del context.credentials["context_tokens"]
    await transport.show_typing(OWNER_ID)
    assert wechat.typing == []


@pytest.mark.parametrize("full_urls", [True, False])
async def test_files_are_encrypted_in_both_directions(wechat, context, transport, full_urls):
    wechat.full_urls = full_urls
    await transport.send(build_outbound(OWNER_ID, File("报告.md", "text/markdown", b"exactly 16 bytes")))
    await transport.send(build_outbound(OWNER_ID, File("shot.png", "image/png", b"pixels")))
    assert (wechat.files[0], wechat.images) == (("报告.md", b"exactly 16 bytes"), [b"pixels"])

    wechat.simulate_file("notes.txt", b"ten bytes!")
    async with run_listener(transport, context):
        [file] = (await wait_for_inbound(context, 1))[0].files
    assert (file.name, file.size, await file.fetch(10)) == ("notes.txt", 10, b"ten bytes!")
    with pytest.raises(PermanentError, match="larger"):
        await file.fetch(9)


@pytest.mark.parametrize(
    ("stored_data", "image_fields", "media_fields"),
    [
        (encrypt_bytes(b"pixels", AES_KEY), {"aeskey": AES_KEY.hex()}, {}),
        (encrypt_bytes(b"pixels", AES_KEY), {}, {"aes_key": base64.b64encode(AES_KEY).decode()}),
        (b"pixels", {}, {}),
    ],
    ids=["hex key", "raw key", "no key"],
)
async def test_an_image_is_decrypted_with_any_key_format(
    wechat, context, transport, stored_data, image_fields, media_fields
):
    wechat.simulate_item(
        {"type": 2, "image_item": {"media": wechat.store_blob(stored_data) | media_fields, **image_fields}}
    )
    async with run_listener(transport, context):
        [image] = (await wait_for_inbound(context, 1))[0].files
    assert await image.fetch(100) == b"pixels"


async def test_a_corrupt_or_missing_file_raises_a_permanent_error(wechat, context, transport):
    wechat.simulate_file("notes.txt", b"text")
    async with run_listener(transport, context):
        [file] = (await wait_for_inbound(context, 1))[0].files
    wechat.cdn = dict.fromkeys(wechat.cdn, b"cut short")
    with pytest.raises(PermanentError, match="decrypted"):
        await file.fetch(100)
    wechat.cdn.clear()
    with pytest.raises(PermanentError, match="404"):
        await file.fetch(100)


def test_only_the_real_api_uses_the_real_cdn(settings):
    assert media.get_cdn_url().startswith("http://127.0.0.1:")
    settings.ILINK_URL = "https://ilinkai.weixin.qq.com"
    assert media.get_cdn_url() == "https://novac2c.cdn.weixin.qq.com/c2c"


@pytest.mark.parametrize(
    ("version", "is_valid"), [("3.0.1/superchat-0.1.0", True), ("3.0", False), ("", False)]
)
def test_the_protocol_version_is_validated(version, is_valid):
    assert SPEC.form({"channel_version": version}).is_valid() is is_valid
