"""Splits a rendered reply into messages that fit a platform's length limit."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

# Split points in order of preference: the end of a sentence, then the end of a clause or word.
_BREAK_PATTERNS = (re.compile(r"[.!?] |[。！？]"), re.compile(r"[ \t，；、]"))
_GRAPHEME_CONTINUATION_PATTERN = re.compile(r"[\u0300-\u036f\u200d\ufe0f\U0001f3fb-\U0001f3ff]|(?<=\u200d).")


@dataclass(frozen=True)
class TextBlock:
    """A paragraph, list item or code block, already in the platform's own markup."""

    text: str
    separator: str = "\n\n"  # Written between the previous block and this block, if they share a message.
    prefix: str = ""  # Written before each chunk of the block, such as an opening code fence.
    suffix: str = ""
    unbreakable_pattern: re.Pattern[str] | None = None  # Matches spans that should not be split.
    is_verbatim: bool = False  # Code: nothing may be added to its lines.


def get_utf16_length(text: str) -> int:
    """Return the length of `text` in UTF-16 units, the strictest measure among platforms: an emoji is 2."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split_blocks(blocks: Iterable[TextBlock], limit: int) -> list[str]:
    """Return messages of at most `limit` UTF-16 units, none of them blank.

    A block or a line that fits in one message is never split.
    """
    messages = [""]
    for block in blocks:
        capacity = limit - get_utf16_length(block.prefix + block.suffix)
        if capacity < 2:
            raise ValueError(f"limit={limit} leaves no room for text after the block's prefix and suffix.")
        first_capacity = (
            capacity - get_utf16_length(messages[-1] + block.separator) if messages[-1] else capacity
        )
        for index, chunk in enumerate(_split_block(block, first_capacity, capacity)):
            wrapped_chunk = block.prefix + chunk + block.suffix
            if index or get_utf16_length(chunk) > first_capacity:
                messages.append(wrapped_chunk)
            else:
                messages[-1] += block.separator + wrapped_chunk if messages[-1] else wrapped_chunk
    return [message for message in messages if message.strip()]


def _split_block(block: TextBlock, first_capacity: int, capacity: int) -> Iterator[str]:
    text = block.text
    if get_utf16_length(text) <= capacity:
        yield text
        return
    start = 0
    # Fill the current message, unless that splits a line that would fit whole in the next message.
    first_line_length = get_utf16_length(text.partition("\n")[0])
    window_length = (
        first_capacity
        if first_line_length <= first_capacity
        or (first_line_length > capacity and first_capacity > capacity / 2)
        else capacity
    )
    while True:
        window = _truncate_to_length(text[start : start + window_length], window_length)
        end = start + len(window)
        if end == len(text):
            yield window
            return
        if (line_end := text.rfind("\n", start, end + 1)) >= 0:
            yield text[start:line_end]
            start = line_end + 1
        else:
            split_index = _find_split_index(
                text[start : end + capacity], len(window), block.unbreakable_pattern
            )
            yield window[:split_index]
            start += split_index
        window_length = capacity


def _truncate_to_length(text: str, max_length: int) -> str:
    """Return the longest prefix of `text` that has at most `max_length` UTF-16 units."""
    while (excess := get_utf16_length(text) - max_length) > 0:
        text = text[: -((excess + 1) // 2)]
    return text


def _find_split_index(line: str, max_index: int, unbreakable_pattern: re.Pattern[str] | None) -> int:
    spans = [span.span() for span in unbreakable_pattern.finditer(line)] if unbreakable_pattern else []
    # A span that starts at index 0 and ends after `max_index` has to be split.
    forbidden_indexes = {
        index for start, end in spans if start or end <= max_index for index in range(start + 1, end)
    }
    for pattern in _BREAK_PATTERNS:
        break_indexes = [match.end() for match in pattern.finditer(line, max_index // 2, max_index)]
        if allowed_indexes := [
            split_index for split_index in break_indexes if split_index not in forbidden_indexes
        ]:
            return allowed_indexes[-1]
    fallback_indexes = (
        split_index for split_index in range(max_index, 0, -1) if split_index not in forbidden_indexes
    )
    return next(
        (
            split_index
            for split_index in fallback_indexes
            if not _GRAPHEME_CONTINUATION_PATTERN.match(line, split_index)
        ),
        max_index,
    )
