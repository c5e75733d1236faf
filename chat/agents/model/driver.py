"""Streams chat completions from an OpenAI-compatible endpoint, with retries."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from django.utils.translation import gettext as _
from requests.utils import get_environ_proxies, select_proxy

from chat.agents.driver import (
    ENDPOINT_EFFORTS,
    AgentError,
    DriverConfig,
    DriverEvent,
    ModelInfo,
    Prompt,
    TextDelta,
    Usage,
)
from chat.agents.provider_errors import describe_abnormal_stop, describe_length_limit, format_provider_error
from chat.agents.reply_writer import ReplyWriter
from chat.utils.errors import MALFORMED_DATA_ERRORS

MAX_HISTORY_CHARACTERS = 48_000
RETRY_DELAYS_SECONDS = (0.5, 2.0, 5.0)
MAX_RETRY_AFTER_SECONDS = 30
MAX_LINE_BYTES = 32 * 2**20
MAX_ERROR_BODY_BYTES = 2**16
COMPLETION_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=300)
MODEL_LIST_TIMEOUT = aiohttp.ClientTimeout(total=20)
CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context.(length|size|window)|too long|too many tokens|maximum.{0,20}tokens", re.I
)
CONTENT_FILTER_PATTERN = re.compile(
    r"content.(exists.risk|filter|management|policy)|inappropriate|data.inspection|high.risk|敏感", re.I
)
# Values of `finish_reason`. Any other value fails the turn.
COMPLETE_REASONS = ("stop", "end", "end_turn", "eos", "eos_token", "stop_sequence")
LENGTH_REASONS = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
TRANSIENT_REASONS = ("insufficient_system_resource", "network_error", "error", "abort")


@dataclass(frozen=True)
class _Chunk:
    text: str = ""
    has_reasoning: bool = False
    finish_reason: str = ""
    usage: Usage | None = None
    is_last: bool = False


class _RetriableError(AgentError):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class _BadRequestError(AgentError):
    pass


class ModelDriver:
    runs_tools_without_approval = False

    def __init__(self, config: DriverConfig) -> None:
        self._config = config
        self._url = config.base_url.rstrip("/") + "/chat/completions"
        self._host = urlsplit(self._url).hostname
        is_loopback = self._host in ("localhost", "127.0.0.1", "::1")
        self._http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {config.api_key}"} if config.api_key else {},
            timeout=COMPLETION_TIMEOUT,
            proxy=None if is_loopback else select_proxy(self._url, get_environ_proxies(self._url)),
        )

    async def run(self, prompt: Prompt) -> AsyncGenerator[DriverEvent]:
        prompt = replace(prompt, history=_truncate_history(prompt.history))
        retry_delays, writer, note = iter(RETRY_DELAYS_SECONDS), ReplyWriter(), ""
        while True:
            try:
                async with aclosing(self._stream_completion(prompt, writer, note)) as events:
                    async for event in events:
                        yield event
                return
            except _BadRequestError as error:
                if reduced_prompt := _reduce_prompt(prompt, str(error)):
                    prompt = reduced_prompt
                elif prompt.history and CONTENT_FILTER_PATTERN.search(str(error)):
                    prompt = replace(prompt, history=())
                    note = _("The model's provider rejected the earlier messages, so they were left out.")
                else:
                    raise
            except _RetriableError as error:
                if (delay := next(retry_delays, None)) is None or error.retry_after > MAX_RETRY_AFTER_SECONDS:
                    raise
                for discard in writer.discard_message():
                    yield discard
                await asyncio.sleep(max(delay, error.retry_after))

    async def fetch_models(self) -> list[ModelInfo]:
        url = self._config.base_url.rstrip("/") + "/models"
        models: list[ModelInfo] = []
        try:
            async with self._http.get(url, allow_redirects=False, timeout=MODEL_LIST_TIMEOUT) as response:
                if response.status not in (404, 405, 501):  # Not every endpoint implements `/models`.
                    await _check_status(response)
                    models = _parse_models(await response.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._build_connection_error(error) from error
        return models

    async def list_models(self) -> list[ModelInfo]:
        models_by_id = {info.id: info for info in await self.fetch_models()}
        if configured_model := self._config.model:
            models_by_id.setdefault(
                configured_model, ModelInfo(configured_model, configured_model, efforts=ENDPOINT_EFFORTS)
            )
        return list(models_by_id.values())

    async def close(self) -> None:
        await self._http.close()

    def _build_connection_error(self, error: Exception) -> _RetriableError:
        params = {"host": self._host, "error": str(error) or type(error).__name__}
        return _RetriableError(_("The connection to %(host)s failed: %(error)s") % params)

    async def _stream_completion(
        self, prompt: Prompt, writer: ReplyWriter, note: str
    ) -> AsyncGenerator[DriverEvent]:
        """Make one request. `note`, if not empty, follows the answer."""
        body = {"model": self._config.model, "stream": True, "messages": _build_messages(prompt)}
        if self._config.effort:
            body["reasoning_effort"] = self._config.effort
        finish_reason, has_ended, usage = "", False, Usage(0, 0)
        try:
            async with self._http.post(self._url, json=body, allow_redirects=False) as response:
                await _check_status(response)
                async for payloads in _read_payloads(response):
                    chunks = list(map(_parse_chunk, payloads))
                    for chunk in chunks:
                        if chunk.has_reasoning:
                            writer.record_reasoning()
                        if chunk.finish_reason and finish_reason in ("", *COMPLETE_REASONS):
                            finish_reason = chunk.finish_reason
                        has_ended, usage = has_ended or chunk.is_last, chunk.usage or usage
                    for event in writer.write("".join(chunk.text for chunk in chunks)):
                        yield event
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._build_connection_error(error) from error
        yield usage
        if not (finish_reason or has_ended):
            raise _RetriableError(_("The model's reply was cut off."))
        for event in _finish_reply(writer, finish_reason, note):
            yield event


def _finish_reply(writer: ReplyWriter, finish_reason: str, note: str) -> Iterator[TextDelta]:
    yield from writer.flush()
    cause = describe_abnormal_stop("finish_reason", finish_reason)
    if finish_reason in TRANSIENT_REASONS:
        raise _RetriableError(cause)
    if not writer.has_text:
        raise AgentError(_("The model ended without an answer (%s).") % (finish_reason or "[DONE]"))
    if finish_reason not in ("", *COMPLETE_REASONS, *LENGTH_REASONS):
        raise AgentError(cause)
    if note:
        yield from writer.write_note(note)
    if finish_reason not in COMPLETE_REASONS:
        yield writer.build_incomplete_note(describe_length_limit() if finish_reason else cause)


def _truncate_history(history: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    remaining_characters = MAX_HISTORY_CHARACTERS
    for turn_count, (user_text, assistant_text) in enumerate(reversed(history)):
        remaining_characters -= len(user_text) + len(assistant_text)
        if remaining_characters < 0:
            return history[len(history) - turn_count :]
    return history


def _reduce_prompt(prompt: Prompt, cause: str) -> Prompt | None:
    """Return a smaller `prompt` to retry after a rejection with `cause`, or None if there is none."""
    if prompt.history and CONTEXT_OVERFLOW_PATTERN.search(cause):
        return replace(prompt, history=prompt.history[(len(prompt.history) + 1) // 2 :])
    if prompt.images:
        note = "\n\n[The attached images were left out, because this model cannot read them. Say so.]"
        return replace(prompt, text=prompt.text + note, images=())
    return None


def _build_messages(prompt: Prompt) -> list[dict[str, Any]]:
    messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
    for user_text, assistant_text in prompt.history:
        messages += [{"role": "user", "content": user_text}, {"role": "assistant", "content": assistant_text}]
    images = [
        {"type": "image_url", "image_url": {"url": f"data:{image.content_type};base64,{image.base64}"}}
        for image in prompt.images
    ]
    content = [{"type": "text", "text": prompt.text}, *images] if images else prompt.text
    return [*messages, {"role": "user", "content": content}]


async def _check_status(response: aiohttp.ClientResponse) -> None:
    if response.status == 200:
        return
    try:
        body = await response.content.readexactly(MAX_ERROR_BODY_BYTES)
    except asyncio.IncompleteReadError as error:
        body = error.partial
    detail = (
        ""
        if response.content_type == "text/html"
        else format_provider_error(body.decode(errors="replace").strip())
    )
    cause = _("The model endpoint answered %(status)d: %(detail)s") % {
        "status": response.status,
        "detail": detail or response.reason,
    }
    if response.status in (408, 429) or response.status >= 500:
        retry_after = response.headers.get("Retry-After", "")
        raise _RetriableError(cause, int(retry_after) if retry_after.isdecimal() else 0)
    if response.status in (400, 413, 422):
        raise _BadRequestError(cause)
    hint = _("Check the API key.") if response.status in (401, 403) else _("Check the base URL and model.")
    raise AgentError(f"{hint} {cause}")


async def _read_payloads(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """Yield the SSE payloads of each socket read as a batch, so that a fast model causes fewer frames."""
    if response.content_type == "application/json":  # The endpoint ignored `stream`.
        yield [await response.read(), b"[DONE]"]
        return
    if response.content_type == "text/html":
        raise AgentError(_("The base URL leads to a web page. It usually ends in /v1."))
    buffer = bytearray()
    async for data in response.content.iter_any():
        buffer += data
        if b"\n" in data:
            *lines, buffer = buffer.split(b"\n")
            yield _extract_data_fields(lines)
        elif len(buffer) > MAX_LINE_BYTES:
            raise AgentError(_("The model sent a line of over %d MiB.") % (MAX_LINE_BYTES // 2**20))
    if buffer.endswith(b"[DONE]"):
        yield [b"[DONE]"]


def _extract_data_fields(lines: list[bytearray]) -> list[bytes]:
    return [data for line in lines if line.startswith(b"data:") and (data := bytes(line[5:]).strip())]


def _parse_chunk(payload: bytes) -> _Chunk:
    if payload == b"[DONE]":
        return _Chunk(is_last=True)
    try:
        chunk = json.loads(payload)
        if chunk.get("error"):
            raise _RetriableError(
                _("The model failed: %s") % format_provider_error(payload.decode(errors="replace"))
            )
        choice = (chunk.get("choices") or [{}])[0]
        message = choice.get("delta") or choice.get("message") or {}
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        usage = None
        if token_counts := chunk.get("usage"):
            usage = Usage(
                int(token_counts.get("prompt_tokens") or 0), int(token_counts.get("completion_tokens") or 0)
            )
        has_reasoning = bool(message.get("reasoning_content") or message.get("reasoning"))
        return _Chunk(str(content), has_reasoning, str(choice.get("finish_reason") or "").lower(), usage)
    except MALFORMED_DATA_ERRORS as error:
        raise AgentError(_("The endpoint's answer is not in OpenAI's chat format.")) from error


def _parse_models(body: bytes) -> list[ModelInfo]:
    try:
        payload = json.loads(body)
        rows = payload if isinstance(payload, list) else payload["data"] or []
        return [_parse_model_info(row) for row in rows]
    except MALFORMED_DATA_ERRORS as error:
        raise AgentError(_("The endpoint's list of models is not in OpenAI's format.")) from error


def _parse_model_info(row: dict[str, Any]) -> ModelInfo:
    parameters = row.get("supported_parameters")
    supports_reasoning = parameters is None or any("reasoning" in name for name in parameters)
    name = row.get("name") or row.get("display_name") or row["id"]
    return ModelInfo(str(row["id"]), str(name), efforts=ENDPOINT_EFFORTS if supports_reasoning else ())
