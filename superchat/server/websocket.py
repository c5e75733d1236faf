"""Drops an oversized WebSocket frame while it is received. Daphne would disconnect without an error."""

from daphne.ws_protocol import WebSocketProtocol

from chat.utils import limits


class BoundedSocket(WebSocketProtocol):  # type: ignore[misc]
    """The consumer gets the event `websocket.oversized` in place of the frame."""

    _is_oversized = False

    def onMessageFrameBegin(self, length: int) -> None:
        super().onMessageFrameBegin(length)
        if self.message_data_total_length > limits.MAX_FRAME_BYTES and not self._is_oversized:
            self._is_oversized = True
            self.application_queue.put_nowait({"type": "websocket.oversized"})

    def onMessageFrameData(self, payload: bytes) -> None:
        if not self._is_oversized:
            super().onMessageFrameData(payload)

    def onMessageEnd(self) -> None:
        if not self._is_oversized:
            super().onMessageEnd()
        self._is_oversized = False
