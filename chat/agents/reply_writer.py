"""Joins the assistant messages of one turn into text events, and strips the model's reasoning."""

import io
from collections.abc import Iterator

from chat.agents.driver import DiscardText, IncompleteNote, TextDelta
from chat.agents.reasoning import CLOSING_TAG, ReasoningFilter, find_open_fence, is_reasoning_end

PARAGRAPH_BREAK = "\n\n"
MAX_TAG_CHECKS = 20  # Each check reads the whole message so far.


class ReplyWriter:
    def __init__(self) -> None:
        self._has_earlier_text = False
        self._open_fence = ""  # The fence of the code block that the previous message left open.
        self._start_message()

    def write(self, text: str) -> Iterator[TextDelta | DiscardText]:
        """Add `text` to the current message."""
        text = self._filter.feed(text)
        if (answer_index := self._find_answer_index(text)) is not None:
            yield from self.discard_message()
            self.record_reasoning()
            text = self._filter.feed(text[answer_index:])
        yield from self._emit_text(text)

    def record_reasoning(self) -> None:
        """Record that the reasoning arrived separately, so a closing tag in this message is content."""
        self._remaining_tag_checks = 0

    def flush(self) -> Iterator[TextDelta]:
        """Emit the text that was buffered because it could be the start of a tag."""
        text = self._filter.finish()
        yield from self._emit_text(text if text.strip() else "")

    def end_message(self) -> Iterator[TextDelta]:
        yield from self.flush()
        if text := self._message.getvalue():
            self._has_earlier_text, self._open_fence = True, find_open_fence(text)
        self._start_message()

    def discard_message(self) -> Iterator[DiscardText]:
        if length := self._message.tell():
            yield DiscardText(length + len(self._separator))
        self._start_message()

    def write_note(self, note: str) -> Iterator[TextDelta]:
        """Append `note` as a paragraph from Superchat, after closing any open code block."""
        yield from self.end_message()
        closing_fence = f"\n{self._open_fence}" if self._open_fence else ""
        yield TextDelta(f"{closing_fence}{self._separator}({note})")
        self._has_earlier_text, self._open_fence = True, ""

    def build_incomplete_note(self, cause: str) -> IncompleteNote:
        """Return the reply's last event."""
        return IncompleteNote("".join(event.text for event in self.write_note(cause)), cause)

    @property
    def has_text(self) -> bool:
        return self._has_earlier_text or bool(self._message.tell())

    @property
    def _separator(self) -> str:
        return PARAGRAPH_BREAK if self._has_earlier_text else ""

    def _start_message(self) -> None:
        self._filter = ReasoningFilter()
        self._message = io.StringIO()
        self._tail = ""
        self._remaining_tag_checks = MAX_TAG_CHECKS

    def _emit_text(self, text: str) -> Iterator[TextDelta]:
        if text:
            separator = "" if self._message.tell() else self._separator
            self._message.write(text)
            yield TextDelta(separator + text)

    def _find_answer_index(self, text: str) -> int | None:
        """Return the index in `text` after a closing tag that ends reasoning with no opening tag."""
        if self._filter.has_reasoning:
            return None
        window, offset = self._tail + text, len(self._tail)
        self._tail = window[-len(CLOSING_TAG) :]
        end = 0
        # A tag is checked once the character after it has arrived.
        while self._remaining_tag_checks and (start := window.find(CLOSING_TAG, end, len(window) - 1)) >= 0:
            self._remaining_tag_checks -= 1
            end = start + len(CLOSING_TAG)
            preceding_text = (self._message.getvalue() + text[: end - offset]).removesuffix(CLOSING_TAG)
            if is_reasoning_end(preceding_text, window[end]):
                return end - offset
        return None
