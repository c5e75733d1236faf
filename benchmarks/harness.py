"""A temporary Superchat installation, and helpers that send it messages and measure its resource use."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psutil
from websockets.sync.client import ClientConnection

from tests.support.installation import Installation

SESSION_COUNT = 20
TIMEOUT_SECONDS = 600


@contextmanager
def create_installation(**sections: Any) -> Iterator[Installation]:
    """Yield a stopped installation with an owner, an API token and the `import_config` `sections`."""
    with tempfile.TemporaryDirectory() as directory, closing(Installation(directory)) as installation:
        installation.env = {
            "PATH": os.environ["PATH"],
            "HOME": directory,
            "SUPERCHAT_HOME": str(installation.home),
        }
        installation.add_owner()
        if sections:
            installation.configure(**sections)
        yield installation


def build_session_topics(agent: dict[str, Any]) -> list[dict[str, str]]:
    """Return topics that are bound to `agent`, so that each has a separate session."""
    return [{"name": f"s{index}", "agent": agent["id"]} for index in range(SESSION_COUNT)]


def build_send_frame(text: str, *tags: str) -> dict[str, Any]:
    return {"type": "send", "text": text, "tags": tags, "clientId": uuid.uuid4().hex}


def receive_message(socket: ClientConnection, role: str) -> dict[str, Any]:
    while True:
        frame = json.loads(socket.recv(TIMEOUT_SECONDS))
        assert frame["type"] != "error", frame
        if frame.get("message", {}).get("role") == role:
            return frame["message"]


def request_reply(socket: ClientConnection, text: str) -> dict[str, Any]:
    """Send `text`, and return the stored reply."""
    socket.send(json.dumps(frame := build_send_frame(text)))
    while (reply := receive_message(socket, "agent"))["replyTo"] != frame["clientId"]:
        pass
    assert reply["status"] == "done", reply
    return reply


def get_memory_mib(process: psutil.Process) -> float:
    """Return the resident memory of `process` and its child processes (the agents)."""
    return sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]) / 2**20


def get_cpu_seconds(process: psutil.Process) -> float:
    cpu_times = process.cpu_times()
    return cpu_times.user + cpu_times.system
