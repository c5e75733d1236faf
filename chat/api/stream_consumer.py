import asyncio
import logging
from collections.abc import Callable
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django.core.handlers.asgi import ASGIRequest
from django.db import OperationalError
from django.utils import translation
from django.utils.translation import gettext as _

from chat.api.requests import Number, RequestSchema, Text, parse_json_object, validate_request
from chat.api.sending import SendRequest, receive_from_panel
from chat.feed.hub import encode_frame, get_hub
from chat.models import Place
from chat.runtime import counters
from chat.runtime.executors import run_in_database_thread, run_in_read_pool
from chat.runtime.storage_errors import describe_failed_write
from chat.serializers import JsonObject
from chat.stream.authors import Author
from chat.utils import limits
from chat.utils.errors import InvalidRequestError
from chat.utils.languages import override_language

logger = logging.getLogger(__name__)

CLOSE_UNAUTHENTICATED = 4401


class _ConnectRequest(RequestSchema):
    after: Number | None = None
    html: Text = ""


class _FrameHeader(RequestSchema):
    type: Text = ""
    client_id: Text = ""


class StreamConsumer(AsyncWebsocketConsumer):
    """Expects `authenticate` in its scope: a blocking call that returns the signed-in `Author`, or None."""

    needs_html = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._authenticate: Callable[[], Author | None] = scope["authenticate"]
        try:
            await super().__call__(scope, receive, send)
        finally:
            get_hub().unsubscribe(self)

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Skip Channels' `close_old_connections`, which costs a switch to a shared thread for every frame.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        # Read before accepting, so that the replay includes every change that the client then makes.
        change_number = (await run_in_read_pool(counters.read_values))[counters.CHANGE_NUMBER]
        if not (author := await run_in_read_pool(self._authenticate)):
            return await self.close()
        try:
            query = validate_request(
                _ConnectRequest, dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
            )
        except InvalidRequestError:
            return await self.close()
        self._author = author
        handshake = ASGIRequest({**self.scope, "method": "GET"}, BytesIO())
        self._language = translation.get_language_from_request(handshake)
        self._panel = await run_in_database_thread(Place.get_panel)
        self.needs_html = query.html == "1"
        await self.accept()
        return await get_hub().subscribe(self, change_number if query.after is None else query.after)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        # Only responses are translated. Feed frames are encoded once for all sockets.
        with override_language(self._language):
            await self._handle_frame(text_data or bytes_data or "")

    async def websocket_oversized(self, event: object) -> None:
        with override_language(self._language):
            limit_message = _("A frame can have at most %d MiB.") % (limits.MAX_FRAME_BYTES // 2**20)
            await self.send_encoded(
                encode_frame({"type": "error", "error": f"{limit_message} {limits.describe_message_limit()}"})
            )

    async def _handle_frame(self, frame: str | bytes) -> None:
        correlation_fields: JsonObject = {}
        try:
            values = parse_json_object(frame)
            header = validate_request(_FrameHeader, values)
            if header.client_id:
                correlation_fields = {"clientId": header.client_id}
            response = await self._build_response(header.type, values)
        except InvalidRequestError as error:
            response = {"type": "error", "error": str(error), **correlation_fields}
        except OperationalError as error:
            logger.warning("Cannot store a message: %s", error)
            response = {
                "type": "error",
                "error": describe_failed_write(error),
                "retry": True,
                **correlation_fields,
            }
        await self.send_encoded(encode_frame(response))

    async def _build_response(self, frame_type: str, values: JsonObject) -> JsonObject:
        match frame_type:
            case "send":
                params = validate_request(SendRequest, values)
                message, is_new = await run_in_database_thread(
                    receive_from_panel, params, self._author, self._panel
                )
                return {
                    "type": "accepted",
                    "id": message.public_id,
                    "result": "stored" if is_new else "duplicate",
                }
            case "ping":
                return {"type": "pong"}
        raise InvalidRequestError(_("type must be send or ping."))

    async def send_encoded(self, frame: str) -> None:
        await self.send(text_data=frame)

    def check_access(self) -> None:
        async def close_if_unauthenticated() -> None:
            if not await run_in_read_pool(self._authenticate):
                get_hub().unsubscribe(self)
                await self.close(CLOSE_UNAUTHENTICATED)

        self._access_task = asyncio.create_task(close_if_unauthenticated())
