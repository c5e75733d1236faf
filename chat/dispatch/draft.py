import io

from chat.runtime.masking import Masker
from chat.utils.text import sanitize_text


class Draft:
    """Accumulates an agent's reply, and buffers any suffix that could be the start of a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._text = io.StringIO()
        self._pending_tail = ""

    def __len__(self) -> int:
        return self._text.tell()

    def append(self, text: str) -> str:
        """Append `text`, and return the masked text that is now safe to publish as a delta."""
        self._text.write(text)
        safe_text, self._pending_tail = self._masker.split(self._pending_tail + text)
        if "\ud800" <= safe_text[-1:] <= "\udbff":  # A high surrogate: its pair is in the next chunk.
            safe_text, self._pending_tail = safe_text[:-1], safe_text[-1] + self._pending_tail
        return sanitize_text(safe_text)

    def discard(self, character_count: int) -> str:
        """Remove the last `character_count` characters, and return all the text that is safe to publish."""
        remaining_text = self._text.getvalue()[: len(self) - character_count]
        self._text, self._pending_tail = io.StringIO(), ""
        return self.append(remaining_text)

    def finish(self) -> str:
        """Flush the buffered suffix, masked."""
        tail, self._pending_tail = self._pending_tail, ""
        return sanitize_text(self._masker.mask(tail))
