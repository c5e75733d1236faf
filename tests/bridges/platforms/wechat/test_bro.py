import json
from contextlib import asynccontextmanager

import pytest

from bridges.platforms.wechat.bro import SPEC
from bridges.platforms.wechat.bro.files import MediaReader
from bridges.transport import DeliveryBlockedError, File, Identity, PermanentError, TransientError
from tests.fakes.transport_context import RecordingContext
from tests.fakes.wechat_bro import FakeWeChatBro
from tests.support.waiting import async_wait_until
from tests.support.wechat_transport import build_outbound, build_transport, run_listener, wait_for_inbound

CHAT_ADDRESS = "filehelper"


@pytest.fixture(params=["newer", "older"])
def daemon(request):
    with FakeWeChatBro(uses_newer_protocol=request.param == "newer") as fake:
        yield fake


@pytest.fixture
def transport(daemon):
    return build_transport(SPEC, RecordingContext(), daemon.settings)


@asynccontextmanager
async def run_channel(daemon, name=CHAT_ADDRESS, context=None, **settings):
    context = context or RecordingContext()
    async with run_listener(
        build_transport(SPEC, context, daemon.settings | {"channel": name} | settings), context
    ):
        yield context


async def test_channels_on_one_daemon_each_receive_only_their_own_chat(daemon):
    async with (
        run_channel(daemon) as own_context,
        run_channel(daemon, "Alice") as alice_context,
        run_channel(daemon, "Team") as team_context,
    ):
        daemon.simulate_message("from a stranger", chat="Mallory")
        daemon.simulate_message("note")
        daemon.simulate_message("hi", chat="Alice")
        daemon.simulate_message("hello all", chat="Team", sender="Bob")
        messages = [
            (await wait_for_inbound(context, 1))[0] for context in (own_context, alice_context, team_context)
        ]
    assert [
        (
            inbound.text,
            inbound.conversation.address,
            inbound.conversation.group,
            inbound.sender_id,
            inbound.identity,
        )
        for inbound in messages
    ] == [
        ("note", CHAT_ADDRESS, False, "me", Identity.ACCOUNT_HOLDER),
        ("hi", "Alice", False, "Alice", Identity.NAME_ONLY),
        ("hello all", "Team", True, "Bob", Identity.NAME_ONLY),
    ]


@pytest.mark.parametrize("name", ["Alice", "Team"])
async def test_the_owners_messages_to_other_chats_are_ignored(daemon, name):
    async with run_channel(daemon) as own_context, run_channel(daemon, name) as other_context:
        daemon.simulate_message("as the owner", to=name)
        daemon.simulate_message("as a member", chat=name, sender="me")
        daemon.simulate_message("theirs", chat=name)
        daemon.simulate_message("mine")
        await async_wait_until(lambda: own_context.texts and other_context.texts)
    assert (own_context.texts, other_context.texts) == (["mine"], ["theirs"])


async def test_a_spoofed_name_does_not_identify_a_sender_as_the_owner(daemon):
    async with run_channel(daemon) as context:
        daemon.simulate_message("a contact named me", chat="me")
        daemon.simulate_message("a contact named filehelper", chat="filehelper")
        daemon.simulate_message("a member named me", chat="filehelper", sender="me")
        daemon.simulate_message(
            "the owner to a contact named filehelper", MMPeerUserName="@9f", MMIsSend=True
        )
        daemon.simulate_message("not sent by the owner", MMPeerUserName="filehelper", MMIsSend=False)
        daemon.simulate_message("real", to="檔案傳輸助手", MMPeerUserName="filehelper", MMIsSend=True)
        await wait_for_inbound(context, 1)
    assert context.texts == ["real"]


async def test_the_daemons_own_posts_are_ignored_but_the_same_text_from_the_user_is_received(daemon):
    async with run_channel(daemon) as context:
        daemon.simulate_message("\u200b\u200c\u200b\u200c🤖 完成")
        daemon.add_message(49, ClientMsgId="17", FileName="reply.md")
        user_message_id = daemon.simulate_message("完成")
        assert [inbound.id for inbound in await wait_for_inbound(context, 1)] == [user_message_id]


async def test_mention_only_requires_a_group_message_to_mention_the_owner(daemon):
    async with run_channel(daemon, "Team", mention_only=True) as context:
        daemon.simulate_message("lunch?", chat="Team", sender="Bob")
        mention_fields = {"mentions": ["me", "Li Lei", "设计"], "mentionMe": True}
        daemon.simulate_message(
            '@"me"ask @"Li Lei"about @设计\u2005it', chat="Team", sender="Bob", **mention_fields
        )
        unaddressed_message, addressed_message = await wait_for_inbound(context, 2)
    assert (unaddressed_message.is_addressed, addressed_message.is_addressed) == (False, True)
    assert addressed_message.text == "ask Li Lei about @设计\u2005it"


async def test_an_unresolved_group_member_gets_a_fallback_sender_id(daemon):
    async with run_channel(daemon, "Team") as context:
        await async_wait_until(
            lambda: SPEC.get_default_conversation({"channel": "Team"}, context.credentials).group
        )
        daemon.add_message(1, chat="Team", Content="@0c4f:<br/>hello")
        daemon.simulate_sticker(chat="Team")
        prefixed_message, unprefixed_message = await wait_for_inbound(context, 2)
    assert (prefixed_message.text, prefixed_message.sender_id, unprefixed_message.sender_id) == (
        "hello",
        "@0c4f",
        "@unknown",
    )
    assert unprefixed_message.conversation.group


async def test_irrelevant_messages_are_ignored_and_unsupported_content_is_reported(daemon):
    async with run_channel(daemon) as context:
        daemon.broadcast("not JSON")
        daemon.emit("message:text", "not an object")
        daemon.add_message(51, summary="[status]")
        daemon.add_message(10000, Content="You recalled a message")
        daemon.simulate_sticker()
        daemon.add_message(48, summary="Tower Bridge")
        daemon.add_message(42, summary="[contact card: Bob]")
        daemon.add_message(43, summary="[video not downloaded: a.mp4]")
        daemon.add_message(3, summary="[image download failed]")
        daemon.add_message(34, summary="/data/voice.amr", voiceFile="/data/voice.amr")
        daemon.add_message(34, summary="跑一下测试", voiceText="跑一下测试", voiceFile="/data/voice.amr")
        *unsupported_messages, transcribed_message = await wait_for_inbound(context, 7)
    assert [inbound.unsupported_content for inbound in unsupported_messages] == [
        "a sticker",
        "a location",
        "a contact card",
        "a video",
        "a picture that could not be fetched",
        "a voice message without a transcript",
    ]
    assert (transcribed_message.text, transcribed_message.unsupported_content) == ("跑一下测试", "")


async def test_a_file_is_read_only_for_a_media_message(daemon):
    async with run_channel(daemon) as context:
        daemon.simulate_file("shot.png", b"ten bytes!")
        daemon.simulate_message(str(daemon.directory / "messages.jsonl"))
        image_message, text_message = await wait_for_inbound(context, 2)
    [file] = image_message.files
    assert (file.name, await file.fetch(10), text_message.files) == ("shot.png", b"ten bytes!", ())
    with pytest.raises(PermanentError, match="larger"):
        await file.fetch(9)


async def test_a_path_that_is_not_the_daemons_download_is_not_read(tmp_path):
    (secret_path := tmp_path / "secret").write_text("secret")
    (directory := tmp_path / "data").mkdir()
    (directory / "symlink.jpg").symlink_to(secret_path)
    local_url, remote_url = "ws://127.0.0.1:9", "ws://daemon.invalid"
    for url, data_directory, path in [
        (local_url, directory, directory / ".." / "secret"),
        (local_url, None, directory / "symlink.jpg"),
        (local_url, None, directory),
        (local_url, None, directory / "gone.jpg"),
        (remote_url, None, secret_path),
    ]:
        with pytest.raises(PermanentError):
            await MediaReader(url, data_directory).build_remote_file(str(path)).fetch(100)
    assert await MediaReader(local_url, None).build_remote_file(str(secret_path)).fetch(100) == b"secret"


async def test_messages_missed_while_disconnected_are_read_from_the_log(daemon):
    history = {"MsgId": "1", "MsgType": 1, "from": "me", "to": CHAT_ADDRESS, "Content": "history"}
    line = json.dumps({"event": "message:text", "data": history, "ts": 1000})
    (daemon.directory / "messages.jsonl").write_text(f"{line}\n{line[:20]}\n")
    context = RecordingContext()
    transport = build_transport(SPEC, context, daemon.settings)
    async with run_listener(transport, context) as task:
        daemon.simulate_message("one")
        await wait_for_inbound(context, 1)
        daemon.stop_listening()
        with pytest.raises(TransientError, match="wechat-bro --daemon"):
            await task
    daemon.simulate_message("two")
    daemon.simulate_message("not ours", chat="Alice")
    daemon.simulate_message("three")
    daemon.start_listening()
    async with run_listener(transport, context):
        daemon.simulate_message("four")
        await wait_for_inbound(context, 4)
    assert [inbound.text for inbound in context.inbound_attempts] == ["one", "two", "three", "four"]


async def test_the_log_is_read_only_from_the_configured_data_directory(daemon, tmp_path):
    async with run_channel(daemon, data_folder="") as context:
        pass
    daemon.simulate_message("missed")
    async with run_channel(daemon, context=context, data_folder=""):
        assert (context.texts, context.warning) == ([], "")
    async with run_channel(daemon, context=context, data_folder=str(tmp_path)):
        assert "Cannot read messages.jsonl" in context.warning


async def test_the_daemons_qr_code_is_shown_until_it_is_signed_in_again(daemon):
    async with run_channel(daemon) as context:
        daemon.sign_out()
        await async_wait_until(lambda: context.qr_codes)
        assert "signed out" in context.warning
        daemon.scan()
        await async_wait_until(lambda: context.warning == "")
    assert context.qr_codes == [(f"{daemon.url}/l/u1", False), (f"{daemon.url}/l/u1", True)]


async def test_a_signed_out_daemon_shows_its_qr_code_or_a_warning(daemon):
    daemon.sign_out()
    context = RecordingContext()
    async with run_listener(build_transport(SPEC, context, daemon.settings), context, connects=False):
        await async_wait_until(lambda: context.qr_codes or context.warning)
    if daemon.uses_newer_protocol:
        assert (context.qr_codes, context.connections) == ([(f"{daemon.url}/l/u1", False)], [])
    else:
        assert "Scan its QR code" in context.warning


async def test_a_starting_daemon_shows_its_qr_code(daemon):
    daemon.is_page_ready = False
    context = RecordingContext()
    async with run_listener(build_transport(SPEC, context, daemon.settings), context, connects=False):
        await async_wait_until(lambda: daemon.commands)
        daemon.show_qr(0)
        await async_wait_until(lambda: context.qr_codes)
    assert context.connections == []


async def test_retries_against_a_starting_daemon_do_not_send_duplicates(daemon, transport, monkeypatch):
    daemon.is_page_ready = False
    with monkeypatch.context() as patch:
        patch.setattr("bridges.platforms.wechat.bro.daemon.READY_TIMEOUT_SECONDS", 0.02)
        patch.setattr("bridges.platforms.wechat.bro.daemon.RESPONSE_TIMEOUT_SECONDS", 0.02)
        for _ in range(2):
            with pytest.raises(TransientError, match="does not answer"):
                await transport.send(build_outbound(CHAT_ADDRESS, "hello"))
    daemon.is_page_ready = True
    await transport.send(build_outbound(CHAT_ADDRESS, "hello"))
    assert daemon.texts == ["hello"]


async def test_a_suspended_page_and_an_unknown_chat_name_are_reported(daemon):
    async with run_channel(daemon, "alice") as context:
        await async_wait_until(lambda: "no chat named alice" in context.warning)
        daemon.emit("lifecycle", {"state": "suspended"})
        await async_wait_until(lambda: "asleep" in context.warning)


async def test_texts_files_and_images_are_sent_and_temporary_files_are_deleted(daemon, transport):
    await transport.send(build_outbound("Alice", "好的"))
    await transport.send(build_outbound("Team", File("../报告.md", "text/markdown", b"report")))
    await transport.send(build_outbound(CHAT_ADDRESS, File("shot.png", "image/png", b"pixels")))
    assert (daemon.recipients, daemon.texts) == (["Alice", "Team", CHAT_ADDRESS], ["好的"])
    assert (daemon.files[0], daemon.images) == (("../报告.md", b"report"), [b"pixels"])
    assert [path.exists() for path in daemon.paths] == [False, False]


@pytest.mark.parametrize("content", ["hello", File("a.txt", "text/plain", b"a")], ids=["text", "file"])
async def test_a_send_that_the_page_rejects_blocks_the_delivery(daemon, transport, content):
    daemon.reject_next()
    with pytest.raises(DeliveryBlockedError, match="Write anything"):
        await transport.send(build_outbound(CHAT_ADDRESS, content))
    assert not any(path.exists() for path in daemon.paths)


@pytest.mark.parametrize(
    ("error", "error_class", "remedy"),
    [
        ("login_required", TransientError, "Scan"),
        ("session_unavailable: suspended", TransientError, "wait"),
        ('Error: name "Alice" matches 2 contacts', TransientError, "alias"),
        ("File not found: /tmp/a", PermanentError, "same user"),
        ("POST /webwxuploadmedia?pass_ticket=plum failed", PermanentError, "IPv6"),
    ],
)
async def test_a_failed_send_reports_its_remedy(daemon, transport, error, error_class, remedy):
    daemon.next_error = error
    with pytest.raises(error_class, match=remedy) as failure:
        await transport.send(build_outbound("Alice", File("a.txt", "text/plain", b"a")))
    assert "plum" not in str(failure.value)


async def test_a_connection_lost_during_a_send_raises_a_transient_error(daemon, transport):
    daemon.drop_next_response()
    with pytest.raises(TransientError):
        await transport.send(build_outbound(CHAT_ADDRESS, "hello"))


@pytest.mark.parametrize(
    ("overrides", "field"),
    [
        ({"channel": "me"}, "channel"),
        ({"channel": "@0a1b"}, "channel"),
        ({"wechat_daemon": "http://127.0.0.1:9231"}, "wechat_daemon"),
        ({"wechat_daemon": "ws://127.0.0.1:port"}, "wechat_daemon"),
        ({"wechat_daemon": "ws://user:secret@127.0.0.1"}, "wechat_daemon"),
        ({"data_folder": "relative"}, "data_folder"),
    ],
)
def test_an_invalid_setting_is_rejected(overrides, field):
    assert list(
        SPEC.form({"channel": CHAT_ADDRESS, "wechat_daemon": "ws://127.0.0.1:9"} | overrides).errors
    ) == [field]


def test_file_transfer_helper_is_recognized_by_its_chinese_name():
    form = SPEC.form({"channel": "文件传输助手", "wechat_daemon": "ws://127.0.0.1:9"})
    assert form.is_valid()
    assert SPEC.get_default_conversation(form.cleaned_data, {}).address == CHAT_ADDRESS
