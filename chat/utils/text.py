import re
import unicodedata
from typing import Literal

# A chunk of text, plus the combining marks or Hangul vowels that belong to its last letter.
_CHUNK_PATTERN = re.compile(r".{1,200}(?:[^\w\s]|[\u1160-\u11ff\uff9e\uff9f]){0,30}", re.DOTALL)
# A drive, `.`, `..` or `%TEMP%`. A backslash after one is a path separator, and no Markdown escape.
WINDOWS_PATH_ROOT_PATTERN = r"(?<![A-Za-z0-9.])(?:[A-Za-z]:|\.{1,2}|%[A-Za-z0-9]{1,64}%)"
# `]` needs no escape once `[` has one, and `\[…\]` would be read as a formula.
_MARKUP_CHARACTER_PATTERN = re.compile(rf"({WINDOWS_PATH_ROOT_PATTERN})?([\\`*_\[~|&<$])")


def sanitize_text(text: str) -> str:
    """Replace characters that JSON allows and a database rejects: NUL and unpaired surrogates."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")


def normalize_unicode(text: str, form: Literal["NFC", "NFKC", "NFKD"] = "NFKC") -> str:
    """Normalize in chunks, since `unicodedata` takes quadratic time on a long run of combining marks."""
    return "".join(unicodedata.normalize(form, chunk) for chunk in _CHUNK_PATTERN.findall(text))


def collapse_whitespace(text: object) -> str:
    return " ".join(str(text).split())


def build_fence(code: str, min_length: int = 3) -> str:
    """Return a run of backticks that is longer than any in `code`."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", code))])


def format_code_block(code: str, language: str = "") -> str:
    """Return a Markdown code block that nothing in `code` can close."""
    fence = build_fence(code)
    return f"{fence}{language}\n{code}\n{fence}"


def format_code_span(code: str) -> str:
    """Return inline Markdown code that nothing in the one line `code` can close."""
    delimiter = build_fence(code, min_length=1)
    padding = " " if "`" in code else ""
    return f"{delimiter}{padding}{code}{padding}{delimiter}" if code else ""


def escape_markdown(text: str) -> str:
    """Return Markdown that shows one line of `text` as it is."""
    return _MARKUP_CHARACTER_PATTERN.sub(_escape_character, collapse_whitespace(text))


def _escape_character(match: re.Match[str]) -> str:
    path_root, character = match[1] or "", match[2]
    if path_root and character != "\\":
        return f"{path_root}&#{ord(character)};"
    return f"{path_root}\\{character}"


def decode_output_tail(output: bytes, max_bytes: int) -> str:
    """Decode the last `max_bytes`, dropping the truncated word: a partial secret would not be masked."""
    if len(output) > max_bytes:
        output = re.sub(rb"^\S*", b"", output[-max_bytes:])
    return output.decode(errors="replace").strip()
