"""A scripted, streaming, OpenAI-compatible model.

Without a script, it responds with `echo: ` and the user message.
`on("delete", ScriptedToolCall("bash", command="rm x"), "Ok")` scripts the requests whose last user message
contains "delete": each request consumes one step, and the last step repeats.
"""

import asyncio
import base64
import io
import itertools
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web
from PIL import Image

from tests.fakes.loopback import LoopbackServer

# Anthropic's limits, the strictest of the large providers.
IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
MAX_IMAGE_BASE64_BYTES = 5 * 2**20
MAX_IMAGE_SIDE_PIXELS = 8_000


class Pause(threading.Event):
    """A reply part that suspends the stream until `set()` is called."""


class Disconnect:
    """A reply part that aborts the connection."""


@dataclass
class FinishReason:
    """A reply part that sets the final chunk's `finish_reason`, which is null if `reason` is None."""

    reason: str | None


@dataclass
class Reasoning:
    text: str


class ScriptedToolCall:
    def __init__(self, name, /, **arguments):
        self.name, self.arguments = name, arguments


@dataclass
class ScriptedFailure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


def _build_error_response(failure):
    return web.json_response(
        {"error": {"message": failure.message}}, status=failure.status, headers=failure.headers
    )


def list_image_urls(request):
    contents = (message.get("content") for message in request["messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def _validate_image(url):
    """Return the provider's error message for an invalid data URL, or None."""
    header, _, base64_data = url.partition(",")
    if len(base64_data) > MAX_IMAGE_BASE64_BYTES:
        return "image exceeds 5 MB maximum"
    try:
        with Image.open(io.BytesIO(base64.b64decode(base64_data)), formats=IMAGE_FORMATS) as image:
            if max(image.size) > MAX_IMAGE_SIDE_PIXELS:
                return "At least one of the image dimensions exceed max allowed size: 8000 pixels"
            image.load()
    except OSError, Image.DecompressionBombError:
        return "Could not process image"
    if header != f"data:image/{image.format.lower()};base64":
        return "Image does not match the provided media type"
    return None


def get_message_text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def get_last_prompt(request):
    texts = (
        get_message_text(message) for message in reversed(request["messages"]) if message["role"] == "user"
    )
    return next(text for text in texts if not text.startswith("Current runtime context."))  # Added by DSH.


def strip_context(prompt):
    return prompt.partition("</channel-ctx>\n\n")[2] or prompt


class FakeModel(LoopbackServer):
    name = "scripted"

    def __init__(self, api_key="plum-7731-not-a-real-key"):
        super().__init__()
        self.api_key = api_key
        self.other_models = []  # Model ids that are served in addition to `name`.
        self.model_list_response = (
            None  # A ScriptedFailure or JSON body that overrides the `GET /models` response.
        )
        self.model_list_request_count = 0
        self.usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
        self.requests = []
        self.rejections = []  # The error message of each request that failed validation.
        self.failures_by_text = {}  # Maps a substring of a request's messages to a ScriptedFailure.
        self.active_stream_count = 0
        self._scripts = {}
        self._call_ids = itertools.count(1)

    @property
    def base_url(self):
        return f"{self.url}/v1"

    @property
    def prompts(self):
        """The last user message of each request, without its context block."""
        return [strip_context(get_last_prompt(request)) for request in self.requests]

    def on(self, trigger, *steps):
        """Script the responses to prompts that contain `trigger`.

        A step is a string, a ScriptedToolCall, a ScriptedFailure, or a list of reply parts: strings, delays
        in seconds, and Reasoning, ScriptedToolCall, Pause, Disconnect or FinishReason instances.
        """
        self._scripts[trigger] = list(steps)

    def build_application(self):
        application = web.Application(client_max_size=2**26)
        application.router.add_post("/v1/chat/completions", self._handle_completion)
        application.router.add_get("/v1/models", self._list_models)
        return application

    async def _list_models(self, request):
        self.model_list_request_count += 1
        if failure := self._check_api_key(request):
            return _build_error_response(failure)
        if isinstance(self.model_list_response, ScriptedFailure):
            return _build_error_response(self.model_list_response)
        rows = [{"id": name, "object": "model"} for name in (self.name, *self.other_models)]
        return web.json_response(self.model_list_response or {"object": "list", "data": rows})

    def _check_api_key(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return ScriptedFailure(401, "Incorrect API key provided")
        return None

    def _validate_messages(self, body):
        """Return the failure for an invalid image or blocked text anywhere in the history, or None."""
        if error := next(filter(None, map(_validate_image, list_image_urls(body))), None):
            return ScriptedFailure(400, error)
        return next(
            (
                failure
                for text, failure in self.failures_by_text.items()
                if text in json.dumps(body["messages"])
            ),
            None,
        )

    def _get_next_step(self, prompt):
        for trigger, steps in reversed(self._scripts.items()):
            if trigger in prompt:
                return steps.pop(0) if len(steps) > 1 else steps[0]
        return ["echo: ", prompt]

    async def _handle_completion(self, request):
        if failure := self._check_api_key(request):
            return _build_error_response(failure)
        body = await request.json()
        if body.get("model") not in (self.name, *self.other_models):
            return _build_error_response(ScriptedFailure(404, "The model does not exist"))
        if body.get("stream") is not True or body["messages"][-1]["role"] not in ("user", "tool"):
            self.violations.append(f"Not a streaming request that ends in a user or tool message: {body}")
        if rejection := self._validate_messages(body):
            self.rejections.append(rejection.message)
            return _build_error_response(rejection)
        self.requests.append(body)
        step = self._get_next_step(strip_context(get_last_prompt(body)))
        if isinstance(step, ScriptedFailure):
            return _build_error_response(step)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self.active_stream_count += 1
        try:
            await self._stream_reply(request, response, step if isinstance(step, list) else [step])
        except ConnectionError:
            pass  # The client has disconnected.
        finally:
            self.active_stream_count -= 1
        return response

    async def _stream_reply(self, request, response, parts):
        async def send_chunk(delta, finish_reason=None, **extra_fields):
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            chunk = {
                "id": "c1",
                "object": "chat.completion.chunk",
                "model": self.name,
                "choices": [choice],
                **extra_fields,
            }
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        tool_call_count, finish_reason = 0, "stop"
        for part in parts:
            if isinstance(part, str):
                await send_chunk({"content": part})
            elif isinstance(part, Reasoning):
                await send_chunk({"reasoning_content": part.text})
            elif isinstance(part, ScriptedToolCall):
                function = {"name": part.name, "arguments": json.dumps(part.arguments)}
                call = {
                    "index": tool_call_count,
                    "id": f"call{next(self._call_ids)}",
                    "type": "function",
                    "function": function,
                }
                await send_chunk({"tool_calls": [call]})
                tool_call_count, finish_reason = tool_call_count + 1, "tool_calls"
            elif isinstance(part, FinishReason):
                finish_reason = part.reason
            elif isinstance(part, Pause):
                while not part.is_set():
                    await asyncio.sleep(0.01)
            elif isinstance(part, Disconnect):
                await asyncio.sleep(0.05)  # Lets the client read the earlier chunks.
                request.transport.abort()
                return
            else:
                await asyncio.sleep(part)
        await send_chunk({}, finish_reason, usage=self.usage)
        await response.write(b"data: [DONE]\n\n")
        await response.write_eof()
