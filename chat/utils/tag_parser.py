"""Normalizing topic names, and parsing `@topic` tags."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from chat.utils.limits import MAX_TOPIC_NAME_CHARACTERS
from chat.utils.text import collapse_whitespace, normalize_unicode

_BROADCAST_MENTIONS = {"here", "everyone", "所有人"}
_SPACES = " \t\u00a0\u2005\u3000"
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

_NAME_CHARACTER_PATTERN = r"[^\s`@,，。.!！?？、:：;；)（）「」【】《》“”…]"

# Code, URLs and mentions match first, so that an `@` inside them is skipped.
_TOKEN_PATTERN = re.compile(
    r"""
      ^[ \t>]*+ (?:(?:[-*+]|\d{1,9}[.)])[ ]++)? (?P<fence>`{3,}+(?![^\n]*`)|~{3,}+)
        .*? (?: (?<![`~])(?P=fence)[`~]*+[ \t\r]*+$ | ^[ ]*+(?P=fence)[`~]*+(?=\s) | \Z )
    | ^(?:[ ]{4}|[ ]{0,3}\t) [^\n]*
    | (?<!`)(?P<long_ticks>`{3,4})(?!`) .*? (?<!`)(?P=long_ticks)(?!`)
    | (?<!`)(?P<ticks>`{1,2})(?!`) (?:(?!\n\r?\n).)*? (?<!`)(?P=ticks)(?!`)
    | :// [^\s`，。！？、；]*
    | @" [^"\n]{0,200} "
    | @ (?P<name> """
    + _NAME_CHARACTER_PATTERN
    + "*+ )",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_WORD_PATTERN = re.compile(_NAME_CHARACTER_PATTERN + "++")
_NAME_PATTERN = re.compile(r"(?:[-+#&\w]|[^\x00-\x9f])+")
# A suffix that marks a name as the prefix of a version, a host, a time, a handle or code.
_CONTINUATION_PATTERN = re.compile(r"\.[A-Za-z0-9_]|:[0-9]|(?<=[A-Za-z0-9_])@|`")
_DEFINITION_PATTERN = re.compile(
    r"\s*+(?:(?:async )?def \w+ ?[(\[]"
    r"|(?:export )?class \w+ ?(?:[:({\[<]|extends |implements )"
    r"|(?:public|private|protected) [\w<>\[\], ]+[({;])"
)
_TAG_SEPARATOR_PATTERN = re.compile(r"[\s,，、]*")


@dataclass(frozen=True)
class _TagMatch:
    name: str
    start: int
    end: int


def clean_topic_name(name: str) -> str:
    """The name as it is stored and shown: one trimmed line."""
    return normalize_unicode(collapse_whitespace(_CONTROL_CHARACTER_PATTERN.sub(" ", name)), "NFC")


def build_topic_key(name: str) -> str:
    """Return a key that is invariant under case, character width and Unicode composition."""
    casefolded_name = normalize_unicode(name).casefold()
    return clean_topic_name(normalize_unicode(casefolded_name))


def is_similar_key(key: str, saved_key: str) -> bool:
    """Whether `key` is a likely typo of `saved_key`, or `saved_key` followed directly by CJK text."""
    has_attached_text = key.startswith(saved_key) and _is_chinese(key[len(saved_key) :][:1])
    return has_attached_text or _is_one_edit_apart(key, saved_key)


def _is_one_edit_apart(first_key: str, second_key: str) -> bool:
    """Whether one character is added, removed or replaced, or two adjacent ones are swapped."""
    while first_key and first_key[0] == second_key[:1]:
        first_key, second_key = first_key[1:], second_key[1:]
    is_swap = first_key[:2] == second_key[1::-1] and first_key[2:] == second_key[2:]
    return first_key != second_key and (
        is_swap or first_key[1:] in (second_key, second_key[1:]) or first_key == second_key[1:]
    )


def extract_tags(text: str, saved_names: Iterable[str] = ()) -> tuple[str, list[str]]:
    """Return the body of a message and its distinct tags, in order. The caller enforces limits.

    Each of `saved_names` is a tag even if it has spaces or punctuation, which end any other tag.
    """
    irregular_names = {build_topic_key(name): len(name) for name in saved_names if not _is_regular_name(name)}
    tags = list(_find_tags(text, irregular_names)) if "@" in text else []
    if not tags:
        return text, []
    names: dict[str, str] = {}
    for tag in tags:
        names.setdefault(build_topic_key(tag.name), tag.name)
    body = _strip_tags(text, tags)
    return (body if body.strip() else text), list(names.values())


def _find_tags(text: str, irregular_names: Mapping[str, int]) -> Iterator[_TagMatch]:
    """`irregular_names` maps the key of each saved name with spaces or punctuation to its length."""
    decorator_positions, end = set(_find_decorator_positions(text)), 0
    lengths = sorted(set(irregular_names.values()), reverse=True)
    while token := _TOKEN_PATTERN.search(text, end):
        start, end = token.span()
        if (
            text[start] != "@"
            or start in decorator_positions
            or (start and not _can_precede_tag(text[start - 1]))
        ):
            continue
        for name in (text[start + 1 : start + 1 + length] for length in lengths):
            name_end = start + 1 + len(name)
            is_whole = name == name.strip() and "\n" not in name and _is_name_boundary(text, name_end)
            if is_whole and build_topic_key(name) in irregular_names:
                yield _TagMatch(clean_topic_name(name), start, end := name_end)
                break
        else:
            if token["name"] and _is_tag_name(token["name"]) and not _CONTINUATION_PATTERN.match(text, end):
                yield _TagMatch(clean_topic_name(token["name"]), start, end)


def _is_name_boundary(text: str, index: int) -> bool:
    return not (_WORD_PATTERN.match(text, index, index + 1) or _CONTINUATION_PATTERN.match(text, index))


def _is_regular_name(name: str) -> bool:
    if name.isalnum():
        return name.casefold() not in _BROADCAST_MENTIONS
    return bool(_WORD_PATTERN.fullmatch(name)) and _is_tag_name(name)


def _is_tag_name(word: str) -> bool:
    # NFC composes at most four code points into one.
    if len(word) > 4 * MAX_TOPIC_NAME_CHARACTERS or not _NAME_PATTERN.fullmatch(word):
        return False
    has_valid_start = word[0].isalnum() or unicodedata.category(word[0]) == "So"  # Emoji are "So".
    is_within_limit = len(clean_topic_name(word)) <= MAX_TOPIC_NAME_CHARACTERS
    return has_valid_start and is_within_limit and build_topic_key(word) not in _BROADCAST_MENTIONS


def _find_decorator_positions(text: str) -> Iterator[int]:
    """Yield the index of each `@` that starts a decorator line directly above a definition."""
    line_start = len(text) + 1
    above_definition = False
    for line in reversed(text.split("\n")):
        line_start -= len(line) + 1
        if not line.lstrip().startswith("@"):
            above_definition = bool(_DEFINITION_PATTERN.match(line))
        elif above_definition and len(line.partition("(")[0].split()) == 1:
            yield line_start + line.index("@")
        else:
            above_definition = False


def _can_precede_tag(character: str) -> bool:
    if character.isascii():
        return character.isspace() or character in ",.!?:;("
    # Chinese is written without spaces, so a tag may directly follow a word.
    return _is_chinese(character) or not character.isalnum()


def _is_chinese(text: str) -> bool:
    """Whether `text` contains a CJK letter."""
    return any(letter.isalpha() and unicodedata.east_asian_width(letter) == "W" for letter in text)


def _strip_tags(text: str, tags: list[_TagMatch]) -> str:
    start, first_index = 0, 0
    while first_index < len(tags) and _TAG_SEPARATOR_PATTERN.fullmatch(text, start, tags[first_index].start):
        start = tags[first_index].end
        first_index += 1
    end, last_index = len(text), len(tags)
    while last_index > first_index and _TAG_SEPARATOR_PATTERN.fullmatch(text, tags[last_index - 1].end, end):
        last_index -= 1
        end = tags[last_index].start

    body = _strip_chinese_tags(text, start, end, tags[first_index:last_index])
    # Remove a line that contained only tags.
    if first_index:
        body = body.lstrip(_SPACES).removeprefix("\r").removeprefix("\n")
    if last_index < len(tags):
        body = body.rstrip(_SPACES).removesuffix("\n").removesuffix("\r")
    return body


def _strip_chinese_tags(text: str, start: int, end: int, tags: list[_TagMatch]) -> str:
    """Other tags stay in mid-sentence, where they may be part of the text, such as `@property`."""
    segments = []
    after_space = False
    for tag in tags:
        if not _is_chinese(tag.name):
            continue
        if tag.start > start:
            segments.append(text[start : tag.start])
            after_space = text[tag.start - 1].isspace()
        start = tag.end
        while after_space and start < end and text[start] in _SPACES:
            start += 1
    return "".join([*segments, text[start:end]])
