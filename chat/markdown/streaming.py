"""Incremental HTML rendering of a reply that is still streaming."""

from chat.markdown import render_html
from chat.markdown.blocks import BlockParser

MAX_TAIL_CHARACTERS = 2000


class StreamRenderer:
    """Renders only the end of a growing text, so that a call costs the same however long the reply is.

    A block longer than `MAX_TAIL_CHARACTERS` is finalized as several blocks, so render the finished reply
    with `render_html`. If the text is reset, create a new renderer.
    """

    def __init__(self) -> None:
        self._consumed_length = 0
        self._tail = ""

    def render(self, text: str) -> tuple[str, str]:
        """Take the whole `text` so far. Returns the newly finalized HTML and the HTML of the open tail."""
        self._tail += text[self._consumed_length :]
        self._consumed_length = len(text)
        finalized_html = self._finalize_prefix(_get_finished_length(self._tail))
        # Each fallback splits at a worse boundary, and runs only if the tail is still too long.
        if len(self._tail) > MAX_TAIL_CHARACTERS:
            finalized_html += self._finalize_prefix(_get_last_item_offset(self._tail))
        if len(self._tail) > MAX_TAIL_CHARACTERS:
            finalized_html += self._finalize_and_reopen(self._tail.rfind("\n") + 1)
        if len(self._tail) > MAX_TAIL_CHARACTERS:
            last_word_index = self._tail.rfind(" ", -MAX_TAIL_CHARACTERS // 4) + 1
            finalized_html += self._finalize_and_reopen(last_word_index or len(self._tail))
        return finalized_html, render_html(self._tail)

    def _finalize_prefix(self, length: int) -> str:
        chunk, self._tail = self._tail[:length], self._tail[length:]
        return render_html(chunk) if chunk else ""

    def _finalize_and_reopen(self, length: int) -> str:
        chunk = self._tail[:length]
        reopening_prefix = _build_reopening_prefix(chunk)
        if chunk == reopening_prefix:
            return ""
        html = self._finalize_prefix(length)
        if len(reopening_prefix) <= MAX_TAIL_CHARACTERS // 2:
            self._tail = reopening_prefix + self._tail
        return html


def _drop_partial_line(text: str) -> str:
    """An incomplete last line can still become any kind of block, so it must not affect parsing."""
    return text[: text.rfind("\n") + 1]


def _get_line_offset(text: str, line_number: int) -> int:
    return sum(len(line) + 1 for line in text.split("\n")[:line_number])


def _get_finished_length(text: str) -> int:
    """Return the length of the prefix of `text` whose blocks no appended text can change."""
    complete_text = _drop_partial_line(text)
    parser = BlockParser(complete_text)
    if not parser.containers and not parser.leaf:
        return len(complete_text)
    return _get_line_offset(complete_text, parser.document.children[-1].first_line)


def _get_last_item_offset(text: str) -> int:
    blocks = BlockParser(_drop_partial_line(text)).document.children
    if not blocks or blocks[-1].kind != "list":
        return 0
    return _get_line_offset(text, blocks[-1].children[-1].first_line)


def _build_reopening_prefix(chunk: str) -> str:
    """Return the Markdown that reopens the quotes, items, code block or table that `chunk` leaves open."""
    parser = BlockParser(chunk)
    markers = "".join(container.marker for container in parser.containers)
    margin = "".join(character if character == ">" else " " for character in markers)
    leaf = parser.leaf
    ends_mid_line = not chunk.endswith("\n")
    if leaf and leaf.kind == "code" and leaf.marker:
        indent = " " * leaf.indent
        return f"{markers}{indent}{leaf.marker}{leaf.language}\n" + (margin + indent if ends_mid_line else "")
    if leaf and leaf.kind == "table" and not ends_mid_line:
        header, divider = leaf.lines[:2]
        return f"{markers}{header}\n{margin}{divider}\n"
    if ends_mid_line:
        return markers + " " * (leaf.indent if leaf else 0)
    return f"{markers}\n" if markers.strip("> ") else ""
