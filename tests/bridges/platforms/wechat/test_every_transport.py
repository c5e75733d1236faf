import pytest

from bridges.transport import DeliveryBlockedError, Identity, TransientError
from tests.support.waiting import async_wait_until
from tests.support.wechat_transport import build_outbound, run_listener, wait_for_inbound


async def test_inbound_text_is_preserved_exactly(wechat, context, transport):
    texts = [f"@设计{space}看下首页" for space in "\u2005 \u3000"]
    texts += ["mail a@example.org", 'if a < b && c:\n\n    print("<br/>&amp;") 😀 @"x"']
    async with run_listener(transport, context):
        message_ids = [wechat.simulate_message(text) for text in texts]
        messages = await wait_for_inbound(context, len(texts))
    assert [(inbound.id, inbound.text) for inbound in messages] == list(zip(message_ids, texts, strict=True))
    senders = {(inbound.conversation.address, inbound.sender_id, inbound.identity) for inbound in messages}
    assert senders == {(wechat.address, wechat.owner_id, Identity.ACCOUNT_HOLDER)}


async def test_a_replay_has_the_same_id(wechat, context, transport):
    async with run_listener(transport, context):
        message_id = wechat.simulate_message("run the tests")
        await wait_for_inbound(context, 1)
        wechat.replay()
        await async_wait_until(lambda: len(context.inbound_attempts) == 2)
    assert [inbound.id for inbound in context.inbound_attempts] == [message_id, message_id]


async def test_messages_and_replies_are_delivered_after_an_outage(wechat, context, transport):
    reply = build_outbound(wechat.address, "好的")
    async with run_listener(transport, context) as task:
        wechat.stop_listening()
        with pytest.raises(TransientError):
            await task
    with pytest.raises(TransientError):
        await transport.send(reply)
    wechat.simulate_message("meanwhile")
    wechat.start_listening()
    async with run_listener(transport, context):
        await transport.send(reply)
        await wait_for_inbound(context, 1)
    assert (context.texts, wechat.texts) == (["meanwhile"], ["好的"])


async def test_a_failure_in_the_body_of_a_successful_response_blocks_the_delivery(wechat, transport):
    reply = build_outbound(wechat.address, "the answer")
    wechat.reject_next()
    with pytest.raises(DeliveryBlockedError):
        await transport.send(reply)
    assert wechat.texts == []
    await transport.send(reply)
    assert wechat.texts == ["the answer"]


async def test_a_long_reply_is_split_without_losing_text(wechat, transport):
    lines = [f"第{number}行 load_user_data" for number in range(200)]
    for part in transport.render("\n\n".join(lines), ["设计"]):
        await transport.send(build_outbound(wechat.address, part))
    assert len(wechat.texts) > 1
    assert "\n\n".join(wechat.texts) == "「设计」" + "\n\n".join(lines)
