"""An OpenAI-compatible server in a subprocess that streams a fixed reply in 20 chunks without delay."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

from aiohttp import web

WORDS = [f"word{number} " for number in range(20)]
REPLY = "".join(WORDS).strip()
USAGE = {"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 30}


def build_completion(object_type: str, **choice: Any) -> dict[str, Any]:
    return {
        "id": "c",
        "object": object_type,
        "created": 0,
        "model": "mock",
        "choices": [{"index": 0, **choice}],
    }


CHUNKS = [
    build_completion("chat.completion.chunk", delta={"content": word}, finish_reason=None) for word in WORDS
]
CHUNKS.append(build_completion("chat.completion.chunk", delta={}, finish_reason="stop") | {"usage": USAGE})
EVENTS = [f"data: {data}\n\n".encode() for data in (*map(json.dumps, CHUNKS), "[DONE]")]


async def handle_completion(request: web.Request) -> web.StreamResponse:
    if not (await request.json()).get("stream"):
        message = {"role": "assistant", "content": REPLY}
        return web.json_response(build_completion("chat.completion", message=message, finish_reason="stop"))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for event in EVENTS:
        await response.write(event)
    return response


def run_server(listener: socket.socket) -> None:
    application = web.Application(client_max_size=2**26)
    application.router.add_post("/v1/chat/completions", handle_completion)
    web.run_app(application, sock=listener, print=None)


@dataclass
class Endpoint:
    base_url: str
    name: str = "mock"
    api_key: str = "not-a-real-key"


@contextmanager
def run_instant_model() -> Iterator[Endpoint]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = get_context("fork").Process(target=run_server, args=[listener])
        process.start()
        try:
            yield Endpoint(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        finally:
            process.kill()
