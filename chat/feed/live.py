"""The text and HTML preview of a reply that is still streaming."""

import io

from chat.markdown.streaming import StreamRenderer
from chat.runtime.executors import run_in_read_pool
from chat.serializers import JsonObject

# Limits the rendering per preview frame, because the whole reply is rendered again when it is stored.
MAX_PREVIEW_STEP_CHARACTERS = 20_000


class LiveReply:
    def __init__(self, reply_id: str, request_id: str, *, is_local: bool) -> None:
        self.is_local = is_local  # If False, the text comes from another process's deltas and saved draft.
        self.needs_preview = False
        self.is_complete = False
        self._ids = {"id": reply_id, "replyTo": request_id}
        self._clear()

    def _clear(self) -> None:
        self._text = io.StringIO()
        self._renderer = StreamRenderer()
        self._finalized_html: list[str] = []
        self._tail = ""
        self._previewed_length = 0
        self._buffered_chunks: dict[int, str] = {}  # Relayed chunks that arrived after a gap, by offset.

    @property
    def text(self) -> str:
        return self._text.getvalue()

    def write(self, text: str, reset: bool) -> JsonObject:
        if reset:
            self._clear()
        frame = {"type": "delta", **self._ids, "text": text, "offset": self._text.tell()}
        self._text.write(text)
        self.needs_preview = True
        return frame | {"reset": True} if reset else frame

    def buffer_chunk(self, offset: int, text: str) -> None:
        if offset >= self._text.tell():
            self._buffered_chunks[offset] = text

    def pop_next_chunk(self) -> str:
        return self._buffered_chunks.pop(self._text.tell(), "")

    async def render_next_preview(self) -> JsonObject | None:
        renderer, text = self._renderer, self.text
        self._previewed_length = min(len(text), self._previewed_length + MAX_PREVIEW_STEP_CHARACTERS)
        self.needs_preview = self._previewed_length < len(text) and not self.is_complete
        finalized_html, tail = await run_in_read_pool(renderer.render, text[: self._previewed_length])
        if renderer is not self._renderer:
            return None
        frame: JsonObject = {"type": "preview", **self._ids, "settled": finalized_html, "tail": tail}
        if not self._finalized_html:
            frame["reset"] = True
        self._finalized_html.append(finalized_html)
        self._tail = tail
        return frame

    def build_replay_frames(self, with_preview: bool) -> list[JsonObject]:
        """Return the frames that bring a new subscriber up to the current text."""
        frames: list[JsonObject] = []
        if text := self.text:
            frames.append({"type": "delta", **self._ids, "text": text, "offset": 0, "reset": True})
        if with_preview and self._finalized_html:
            html = {"settled": "".join(self._finalized_html), "tail": self._tail}
            frames.append({"type": "preview", **self._ids, **html, "reset": True})
        return frames
