"""Terminals that disconnect or are replaced, simulated frame by frame."""

import asyncio

import pytest
from channels.testing import WebsocketCommunicator

from chat.agents.actions import save_agent
from chat.api.terminal_consumer import TerminalConsumer
from chat.attached import connection
from chat.attached.service import run_terminal_connections
from chat.models import Agent, Message
from chat.runtime.executors import run_in_database_thread
from chat.runtime.supervisor import cancel_tasks
from tests.support.stream import OWNER, async_send_message, wait_for_reply
from tests.support.waiting import TIMEOUT_SECONDS, async_wait_until

RECEIVED_FRAME, END_FRAME = {"type": "received"}, {"type": "end", "how": "answered"}


def build_reply_event(text):
    return {
        "type": "message_end",
        "message": {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop"},
    }


class FakeExtension(WebsocketCommunicator):
    async def receive_frame(self):
        return await self.receive_json_from(TIMEOUT_SECONDS)

    async def send_events(self, exchange_id, *events):
        for index, event in enumerate(events):
            await self.send_json_to({"type": "event", "id": exchange_id, "index": index, "event": event})


@pytest.fixture
async def connect_extension(dispatcher, tmp_path):
    await run_in_database_thread(save_agent, agent := Agent(name="terminal", type="attached"))
    service_task, extensions = asyncio.create_task(run_terminal_connections()), []

    async def connect_client(client, **fields):
        extensions.append(extension := FakeExtension(TerminalConsumer.as_asgi(), "/"))
        extension.scope["authenticate"] = lambda: OWNER
        await extension.connect(TIMEOUT_SECONDS)
        hello = {"type": "hello", "agent": agent.pk, "client": client, "cwd": str(tmp_path)}
        await extension.send_json_to(hello | fields)
        assert await extension.receive_frame() == {"type": "serving"}
        return extension

    yield connect_client
    await cancel_tasks([service_task, *(extension.future for extension in extensions)])


async def test_a_disconnect_fails_the_turn_and_the_reply_still_arrives_after_a_reconnect(
    connect_extension, monkeypatch
):
    monkeypatch.setattr(connection, "RECONNECT_TIMEOUT_SECONDS", 0)
    pi = await connect_extension("a")
    message = await async_send_message("hi")
    await pi.send_events((await pi.receive_frame())["id"], RECEIVED_FRAME)
    await pi.disconnect(timeout=TIMEOUT_SECONDS)
    assert "The connection to pi was lost" in (await wait_for_reply(message)).text
    [terminal_connection] = connection.terminal_connections.values()
    await async_wait_until(lambda: not terminal_connection.exchanges)

    pi = await connect_extension("a")
    await pi.send_events(message.public_id, RECEIVED_FRAME, build_reply_event("Late."), END_FRAME)
    assert (await wait_for_reply(message, 2)).text == "Late."
    assert (await pi.receive_frame())["type"] == "forget"


async def test_an_unacknowledged_prompt_is_resent_after_a_reconnect(connect_extension):
    pi = await connect_extension("a")
    await async_send_message("hi")
    prompt = await pi.receive_frame()
    assert await (await connect_extension("a")).receive_frame() == prompt


async def test_a_turn_is_not_repeated_in_the_terminal_that_takes_over(connect_extension):
    first_terminal = await connect_extension("a")
    message = await async_send_message("deploy")
    await first_terminal.receive_frame()
    second_terminal = await connect_extension("b", takeOver=True)

    assert "Another terminal took over" in (await wait_for_reply(message)).text
    await async_send_message("next")
    while (frame := await second_terminal.receive_frame())["type"] != "prompt":
        pass  # Skip the `forget` frame, which is sent only if the old turn was still open at connection time.
    assert frame["body"] == "next"


async def test_typed_turns_are_stored_once_even_when_sent_again_just_before_quitting(connect_extension):
    pi = await connect_extension("a")
    turns = {
        f"t-{number}": [
            {"type": "typed", "text": f"ask {number}"},
            build_reply_event(f"reply {number}"),
            END_FRAME,
        ]
        for number in (1, 2, 3)
    }
    await pi.send_events("t-1", *turns["t-1"])
    await pi.receive_frame()
    for exchange_id, events in turns.items():
        await pi.send_events(exchange_id, *events)
    await pi.send_json_to({"type": "quit"})

    await async_wait_until(Message.objects.filter(text="reply 3").exists)
    texts = await run_in_database_thread(sorted, Message.objects.values_list("text", flat=True))
    assert texts == ["ask 1", "ask 2", "ask 3", "reply 1", "reply 2", "reply 3"]
