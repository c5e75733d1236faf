"""Adapters that start each benchmarked server (Superchat, nanobot) and use its WebSocket protocol."""

import asyncio
import json
import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import requests
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.harness import build_session_topics, create_installation
from benchmarks.instant_model import REPLY, Endpoint
from benchmarks.platforms import BenchmarkDiscord, add_discord, connect_channels
from tests.support.installation import Installation, build_model_entry
from tests.support.real_pi import configure_pi
from tests.support.waiting import reserve_port, wait_until

Frame = dict[str, Any]


class Superchat:
    def __init__(self, installation: Installation) -> None:
        self.installation = installation

    def launch(self) -> psutil.Process:
        self.installation.port = reserve_port()
        self.installation.server = self.installation.spawn("serve", "--port", self.installation.port)
        return psutil.Process(self.installation.server.pid)

    def wait_for_discord(self, discord: BenchmarkDiscord) -> None:
        self.installation.wait_until_ready()
        connect_channels(self.installation)

    async def open_socket(self, **options: Any) -> ClientConnection:
        headers = {"Authorization": f"Bearer {self.installation.token}"}
        return await connect(
            f"ws://127.0.0.1:{self.installation.port}/super-chat/ws", additional_headers=headers, **options
        )

    async def create_session(self, socket: ClientConnection, index: int) -> str:
        return f"s{index}"

    def build_message_frame(self, session: str, turn_id: str) -> Frame:
        return {"type": "send", "text": f"hello {turn_id}", "tags": [session], "clientId": turn_id}

    def parse_frame(self, frame: Frame) -> tuple[str | None, str | None]:
        """Return the frame's turn ID and its event type: "token", "end" or None."""
        if frame["type"] == "delta":
            return frame["replyTo"], "token"
        if (message := frame.get("message", {})).get("replyTo"):
            assert message["text"] == REPLY, message
            return message["replyTo"], "end"
        return None, None


@contextmanager
def prepare_superchat(
    model: Endpoint, discord: BenchmarkDiscord | None = None, use_pi: bool = False
) -> Iterator[Superchat]:
    with create_installation() as installation:
        agent = build_pi_entry(installation.directory, model) if use_pi else build_model_entry(model)
        installation.configure(agents=[agent], topics=build_session_topics(agent))
        if discord:
            add_discord(installation, discord)
        yield Superchat(installation)


def build_pi_entry(directory: Path, model: Endpoint) -> dict[str, Any]:
    return {"id": "pi", "type": "pi", "env": configure_pi(directory, model)}


class Nanobot:
    process: subprocess.Popen[bytes] | None = None

    def __init__(
        self, command: str, directory: Path, model: Endpoint, discord: BenchmarkDiscord | None
    ) -> None:
        self.command, self.directory = command, directory
        self.port, self.secret = reserve_port(), uuid.uuid4().hex
        self.env = {name: os.environ[name] for name in ("PATH", "TIKTOKEN_CACHE_DIR")}
        self.env |= {"HOME": str(directory), "NANOBOT_SKIP_WEBUI_BUILD": "1"}
        websocket_config = {
            "enabled": True,
            "host": "127.0.0.1",
            "port": self.port,
            "tokenIssueSecret": self.secret,
        }
        channels = {"websocket": websocket_config}
        if discord:
            channels["discord"] = {"enabled": True, "token": discord.token, "allowFrom": [discord.user_id]}
            self.env["PYTHONPATH"] = str(Path(__file__).with_name("nanobot_site"))
            self.env["FAKE_DISCORD_API_URL"] = discord.api_url
            self.env["FAKE_DISCORD_GATEWAY_URL"] = discord.gateway.url
        disabled_features = {"langfuseEnabled": False, "dream": {"enabled": False}}
        config = {
            "agents": {"defaults": {"provider": "custom", "model": model.name, **disabled_features}},
            "providers": {"custom": {"apiBase": model.base_url, "apiKey": model.api_key}},
            "transcription": {"enabled": False},
            "gateway": {"host": "127.0.0.1", "port": reserve_port(), "heartbeat": {"enabled": False}},
            "tools": {"web": {"enable": False}, "cliApps": {"enable": False}, "restrictToWorkspace": True},
            "channels": channels,
        }
        (directory / ".nanobot").mkdir()
        (directory / ".nanobot" / "config.json").write_text(json.dumps(config))

    def launch(self) -> psutil.Process:
        output_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(
            [self.command, "gateway"], env=self.env, cwd=self.directory, **output_options
        )
        return psutil.Process(self.process.pid)

    def wait_for_discord(self, discord: BenchmarkDiscord) -> None:
        wait_until(lambda: discord.has_commands, seconds=60)

    async def open_socket(self) -> ClientConnection:
        headers = {"Authorization": f"Bearer {self.secret}"}
        token = requests.get(f"http://127.0.0.1:{self.port}/webui/bootstrap", headers=headers).json()["token"]
        return await connect(f"ws://127.0.0.1:{self.port}/?client_id=benchmark&token={token}")

    async def create_session(self, socket: ClientConnection, index: int) -> str:
        await socket.send(json.dumps({"type": "new_chat"}))
        while (frame := json.loads(await socket.recv())).get("event") != "attached":
            pass
        return frame["chat_id"]

    def build_message_frame(self, session: str, turn_id: str) -> Frame:
        text = f"hello {turn_id}"
        return {"type": "message", "chat_id": session, "content": text, "turn_id": turn_id, "webui": True}

    def parse_frame(self, frame: Frame) -> tuple[str | None, str | None]:
        return frame.get("turn_id"), {"delta": "token", "turn_end": "end"}.get(frame.get("event"))


@contextmanager
def prepare_nanobot(
    command: str, model: Endpoint, discord: BenchmarkDiscord | None = None
) -> Iterator[Nanobot]:
    with tempfile.TemporaryDirectory() as directory:
        target = Nanobot(command, Path(directory), model, discord)
        try:
            yield target
        finally:
            if target.process:
                target.process.kill()
                target.process.wait()


BenchmarkTarget = Superchat | Nanobot


async def wait_for_connection(target: BenchmarkTarget) -> ClientConnection:
    async with asyncio.timeout(60):
        while True:
            try:
                return await target.open_socket()
            except OSError:
                await asyncio.sleep(0.02)


async def run_turns(
    target: BenchmarkTarget, socket: ClientConnection, sessions: list[str], turn_count: int
) -> list[float]:
    """Run `turn_count` sequential turns in each session, and return each turn's time to first token."""
    pending_turns, first_token_latencies, streamed_texts = {}, {}, {}

    async def send_message(session: str, remaining_count: int) -> None:
        pending_turns[turn_id := str(uuid.uuid4())] = session, remaining_count, time.perf_counter()
        await socket.send(json.dumps(target.build_message_frame(session, turn_id)))

    for session in sessions:
        await send_message(session, turn_count - 1)
    while pending_turns:
        async with asyncio.timeout(120):
            turn_id, event = target.parse_frame(frame := json.loads(await socket.recv()))
        if turn_id in pending_turns and event == "token":
            first_token_latencies.setdefault(turn_id, time.perf_counter() - pending_turns[turn_id][2])
            streamed_texts[turn_id] = streamed_texts.get(turn_id, "") + frame["text"]
        elif turn_id in pending_turns and event == "end":
            assert streamed_texts.pop(turn_id).strip() == REPLY
            session, remaining_count, _ = pending_turns.pop(turn_id)
            if remaining_count:
                await send_message(session, remaining_count - 1)
    return list(first_token_latencies.values())
