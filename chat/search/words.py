"""Tokenizes text for search. Chinese and Japanese have no spaces, so they are indexed as bigrams."""

import re
from dataclasses import dataclass
from itertools import pairwise

from chat.utils.text import normalize_unicode

_CJK_RANGES = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")
_RUN_PATTERN = re.compile(rf"([{_CJK_RANGES}]+)|[^\W_{_CJK_RANGES}]+")


@dataclass(frozen=True)
class Phrase:
    words: list[str]
    is_prefix: bool  # Whether the last word is matched as a prefix.


def tokenize_text(text: str) -> list[str]:
    return [word for run in _find_runs(text) for word in _tokenize_run(run)]


def build_phrase(term: str) -> Phrase | None:
    """Return None if `term` has no letter or digit."""
    if not (runs := _find_runs(term)):
        return None
    ends_in_bigram = len(runs[-1][1] or "") > 1  # The last character may start another bigram in the text.
    return Phrase(tokenize_text(term)[:-1], False) if ends_in_bigram else Phrase(tokenize_text(term), True)


def _find_runs(text: str) -> list[re.Match[str]]:
    unaccented_text = _ACCENT_PATTERN.sub("", normalize_unicode(text, "NFKD").casefold())
    return list(_RUN_PATTERN.finditer(normalize_unicode(unaccented_text, "NFC")))


def _tokenize_run(run: re.Match[str]) -> list[str]:
    # The last character is also a token, so that every character starts a token.
    return [*map("".join, pairwise(run[1])), run[1][-1]] if run[1] else [run[0]]
