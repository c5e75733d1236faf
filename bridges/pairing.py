"""Pairing codes. The user who sends a channel's code becomes the channel's owner."""

import re
import secrets

from chat.utils.text import normalize_unicode

# Omits the ambiguous characters 0, 1, I, L and O. A 12-character code has 59 bits of entropy.
_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
_CODE_PATTERN = re.compile(r"\s*+[A-Za-z0-9]{3,5}(?:-[A-Za-z0-9]{3,5}){2}\s*+")


def generate_code() -> str:
    return "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3))


def matches_code_format(text: str) -> bool:
    """Return whether all of `text` has the format of a code, even a mistyped or rotated code."""
    return bool(_CODE_PATTERN.fullmatch(text))


def normalize_code(text: str) -> str:
    """Normalize `text` so that code comparison ignores case, character width, spaces and punctuation."""
    return "".join(filter(str.isalnum, normalize_unicode(text).upper()))
