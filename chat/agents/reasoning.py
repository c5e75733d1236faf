"""Detects the reasoning that some models write inline, before their answer."""

import re

CLOSING_TAG = "</think>"
_OPENING_TAG_PATTERN = re.compile(r"\s*+<(think|thinking|thought)>")
_MAX_OPENING_TAG_LENGTH = len("<thinking>")
_MAX_BUFFERED_CHARACTERS = 1_000  # Bounds the whitespace that is buffered in case an opening tag follows.
_FENCE_PATTERN = re.compile(r"^[ \t>]*+(`{3,}+(?!.*`)|~{3,}+)(.*)", re.MULTILINE)
_SENTENCE_TERMINATORS = (".", "!", "?", "。", "！", "？")


def find_open_fence(text: str) -> str:
    """Return the fence of the code block that `text` ends in, or ""."""
    open_fence = ""
    for fence, info in _FENCE_PATTERN.findall(text):
        if not open_fence:
            open_fence = fence
        elif fence.startswith(open_fence) and not info.strip():
            open_fence = ""
    return open_fence


def is_reasoning_end(preceding_text: str, next_character: str) -> bool:
    """Return whether a `CLOSING_TAG` after `preceding_text` ends reasoning, rather than mentions the tag.

    Some chat templates put the opening tag in the prompt, so the model writes only the closing one.
    """
    line = preceding_text.rpartition("\n")[2]
    is_code = line.count("`") % 2 or line.startswith(("    ", "\t")) or find_open_fence(preceding_text)
    is_quoted = line.startswith(">") or preceding_text.rstrip().endswith((":", "："))
    if is_code or is_quoted or preceding_text.count("<think>") > preceding_text.count("`<think>`"):
        return False
    ends_line = next_character in "\r\n"
    if line.endswith(_SENTENCE_TERMINATORS):
        return next_character not in "\"'”’)"
    if not line or (line[-1].isascii() and line[-1].isalnum()):
        return ends_line or (next_character.isascii() and next_character.isalnum())
    return ends_line and (line[-1].isalnum() or line.rstrip().endswith(_SENTENCE_TERMINATORS))


class ReasoningFilter:
    """Strips a leading `<think>…</think>` block from streamed text, wherever the chunk boundaries fall."""

    def __init__(self) -> None:
        self._buffer = ""
        self._closing_tag = ""
        self._is_in_answer = False
        self.has_reasoning = False

    def feed(self, text: str) -> str:
        if self._is_in_answer:
            return text
        text, index = self._buffer + text, 0
        while True:
            if self._closing_tag:
                if (end := text.find(self._closing_tag, index)) < 0:
                    self._buffer = text[index:][-len(self._closing_tag) :]
                    return ""
                index, self._closing_tag = end + len(self._closing_tag), ""
            if not (opening_tag := _OPENING_TAG_PATTERN.match(text, index)):
                break
            index, self._closing_tag = opening_tag.end(), f"</{opening_tag[1]}>"
            self.has_reasoning = True
        self._buffer = text[index:]
        stripped_text = self._buffer.lstrip()
        if not stripped_text or (stripped_text[0] == "<" and len(stripped_text) < _MAX_OPENING_TAG_LENGTH):
            self._buffer = self._buffer[-_MAX_BUFFERED_CHARACTERS:]
            return ""
        return self.finish()

    def finish(self) -> str:
        answer, self._buffer = "" if self._closing_tag else self._buffer.lstrip("\r\n"), ""
        self._is_in_answer = True
        return answer
