"""Distinguishes the bridge's sent messages (echoes) from the owner's, which share one account.

Echoes are matched by message id. A send that returned no id matches one echo by content and timestamp.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass

from django.utils.translation import gettext as _
from urllib3.exceptions import ConnectTimeoutError

from bridges.platforms.wechat.replies import ForbiddenRequestError, WeChatApiError
from bridges.transport import (
    AuthenticationError,
    PermanentError,
    TransientError,
    TransportContext,
    TransportError,
)

CURSOR_NAME = "echoes"
MAX_TRACKED_MESSAGES = 50
# The maximum difference between WeChat's timestamp and the local send time: latency plus clock skew.
MAX_TIMESTAMP_SKEW_SECONDS = 120
# How long to wait for the echo of an unconfirmed send before retrying the send.
ECHO_TIMEOUT_SECONDS = 3
BACKLOG_ECHO_TIMEOUT_SECONDS = 60


@dataclass
class SentMessage:
    digest: str
    time: int
    id: str = ""
    nonce: str = ""


class SentMessageTracker:
    """Stores recently sent messages in the cursor `CURSOR_NAME`, so that they survive a restart."""

    def __init__(self, context: TransportContext) -> None:
        self.has_backlog = True  # True while the listener may have unread echoes.
        self._context = context
        self._send_lock = asyncio.Lock()

    def find_previous_attempt(self, nonce: str) -> str:
        """Return the id of a delivered attempt with `nonce`, or "".

        Raise `TransientError` until the echo timeout of the last unconfirmed attempt has expired.
        """
        attempts = [sent_message for sent_message in self._load_messages() if sent_message.nonce == nonce]
        if message_id := next((sent_message.id for sent_message in attempts if sent_message.id), ""):
            return message_id
        timeout_seconds = BACKLOG_ECHO_TIMEOUT_SECONDS if self.has_backlog else ECHO_TIMEOUT_SECONDS
        if attempts and 0 <= time.time() - attempts[-1].time < timeout_seconds:
            raise TransientError(
                _("WeChat did not confirm it. Waiting to see whether it arrived."), seconds=1
            )
        return ""

    async def send_and_track(self, signature: str, nonce: str, send: Callable[[], Awaitable[str]]) -> str:
        """Record the attempt, then call `send`. Return the sent message's id."""
        async with self._send_lock:
            previous_messages, sent_message = (
                self._load_messages(),
                SentMessage(_hash_signature(signature), int(time.time()), nonce=nonce),
            )
            await self._save_messages([*previous_messages, sent_message])
            try:
                sent_message.id = await send()
            except TransportError as error:
                if _is_definitely_unsent(error):
                    await self._save_messages(previous_messages)
                raise
            await self._save_messages([*previous_messages, sent_message])
            return sent_message.id

    async def is_echo(self, message_id: str, signature: str, created_at: float) -> bool:
        # Call `was_sent` outside `_send_lock`: it waits for in-flight sends, which need that lock.
        is_matched = await self._match_echo(message_id, signature, created_at)
        is_recorded = await self._context.was_sent(message_id)
        if is_matched and not is_recorded:
            # Persist the id, because the echo can be replayed after the tracker has evicted its entry.
            await self._context.record_sent_id(message_id)
        return is_matched or is_recorded

    async def _match_echo(self, message_id: str, signature: str, created_at: float) -> bool:
        async with self._send_lock:
            sent_messages, digest = self._load_messages(), _hash_signature(signature)
            for index, sent_message in enumerate(sent_messages):
                if sent_message.id == message_id:
                    # Echoes arrive in order, so an earlier attempt without an echo was not delivered.
                    retained_messages = [
                        attempt for attempt in sent_messages[:index] if attempt.id or attempt.digest != digest
                    ]
                    if len(retained_messages) < index:
                        await self._save_messages(retained_messages + sent_messages[index:])
                    return True
            for sent_message in sent_messages:
                if (
                    not sent_message.id
                    and sent_message.digest == digest
                    and abs(created_at - sent_message.time) <= MAX_TIMESTAMP_SKEW_SECONDS
                ):
                    sent_message.id = message_id
                    await self._save_messages(sent_messages)
                    return True
            return False

    def _load_messages(self) -> list[SentMessage]:
        return [SentMessage(*fields) for fields in json.loads(self._context.cursors.get(CURSOR_NAME) or "[]")]

    async def _save_messages(self, sent_messages: list[SentMessage]) -> None:
        await self._context.update_cursors(
            {CURSOR_NAME: json.dumps(list(map(astuple, sent_messages[-MAX_TRACKED_MESSAGES:])))}
        )


def _hash_signature(signature: str) -> str:
    """Hash `signature` without whitespace and emoji variation selectors, which WeChat may change."""
    normalized_signature = "".join(signature.split()).replace("\ufe0f", "")
    return hashlib.sha256(normalized_signature.encode()).hexdigest()[:16]


def _is_definitely_unsent(error: TransportError) -> bool:
    if isinstance(error, WeChatApiError | ForbiddenRequestError | PermanentError | AuthenticationError):
        return True
    # urllib3 derives all connect errors from `ConnectTimeoutError`, and `requests` wraps them twice.
    wrapped_errors = error.__cause__.args if error.__cause__ else ()
    return any(
        isinstance(getattr(wrapped_error, "reason", None), ConnectTimeoutError)
        for wrapped_error in wrapped_errors
    )
