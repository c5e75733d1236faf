"""A load balancer may route each connection of a terminal to a different web process."""

import json
from contextlib import ExitStack
from copy import copy

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from chat.attached.connection import CLOSE_STANDBY
from tests.chat.attached.test_connection import END_FRAME, RECEIVED_FRAME, build_reply_event
from tests.support.installation import read_frames_until
from tests.support.waiting import TIMEOUT_SECONDS, wait_until


@pytest.fixture
def servers(stopped_installation):
    stopped_installation.configure(agents=[{"id": "terminal", "type": "attached", "default": True}])
    return [copy(stopped_installation).start("--no-bridges") for _ in range(2)]


@pytest.fixture
def connect_extension(servers):
    [(agent_id,)] = servers[0].query("SELECT id FROM chat_agent")

    def connect_client(server, client, **fields):
        url = f"ws://127.0.0.1:{server.port}/super-chat/attached"
        headers = {"Authorization": f"Bearer {server.token}"}
        pi = exit_stack.enter_context(connect(url, additional_headers=headers))
        pi.send(
            json.dumps({"type": "hello", "agent": agent_id, "client": client, "cwd": "/nowhere", **fields})
        )
        return pi

    with ExitStack() as exit_stack:
        yield connect_client


def receive_frame(pi, frame_type):
    return read_frames_until(pi, lambda frame: frame["type"] == frame_type)[-1]


def send_events(pi, exchange_id, *events):
    for index, event in enumerate(events):
        pi.send(json.dumps({"type": "event", "id": exchange_id, "index": index, "event": event}))


def wait_for_close_code(pi):
    with pytest.raises(ConnectionClosed) as close_error:
        pi.recv(TIMEOUT_SECONDS)
    return close_error.value.rcvd.code


def test_a_second_terminal_stands_by_and_can_take_over_from_another_process(servers, connect_extension):
    first_server, second_server = servers
    receive_frame(first_terminal := connect_extension(first_server, "a"), "serving")
    assert wait_for_close_code(connect_extension(second_server, "b")) == CLOSE_STANDBY

    receive_frame(second_terminal := connect_extension(second_server, "b", takeOver=True), "serving")
    wait_for_close_code(first_terminal)
    assert wait_for_close_code(connect_extension(first_server, "a")) == CLOSE_STANDBY
    message_id = first_server.send("hi")
    assert receive_frame(second_terminal, "prompt")["id"] == message_id


def test_a_terminal_with_a_stale_connection_delivers_its_reply_through_another_process(
    servers, connect_extension
):
    first_server, second_server = servers
    stale_terminal, message_id = connect_extension(first_server, "a"), first_server.send("deploy")
    send_events(stale_terminal, receive_frame(stale_terminal, "prompt")["id"], RECEIVED_FRAME)

    receive_frame(pi := connect_extension(second_server, "a"), "serving")
    send_events(pi, message_id, RECEIVED_FRAME, build_reply_event("Deployed."), END_FRAME)
    wait_until(lambda: first_server.wait_for_reply(message_id)["text"] == "Deployed.")
    next_id = first_server.send("next")
    assert receive_frame(pi, "prompt")["id"] == next_id
