"""Inline patterns for text that only resembles Markdown: paths, formulas, globs and identifiers."""

import html
import re
from html.entities import html5

from markdown import Markdown
from markdown.inlinepatterns import InlineProcessor
from markdown.util import ETX, STX

from chat.utils.text import WINDOWS_PATH_ROOT_PATTERN

# `\x02` starts the placeholder of a code span, which is matched first and must stay whole.
_FORMULA_PATTERN = (
    r"(?<!\\)(?:"
    r"(?<![\]A-Za-z0-9_])\\\([^\x02]*?\\\)"
    # Without whitespace or a math symbol, `\[1\]` is a pair of escaped brackets.
    r"|\\\[(?=\s|[^\]\x02]*?(?:[=^+{]|\\[A-Za-z]))[^\x02]*?(?<!\\)\\\]"
    r"|\$\$[^\x02$]++\$\$"
    r"|\$(?=[^$\n\x02]*?(?:\\[^$]|\^|_\{))(?!\s)[^$\n\x02]++(?<![\s\\])\$(?![A-Za-z0-9])"
    r"|(?m:^)[ \t]*+(?:\\\[|\$\$)(?:\n[^\x02]*+)?\Z"  # A display formula that is still streaming.
    r")"
)

_PATH_CHARACTER_PATTERN = r"""[^\s\\*`<>|"()\[\]\x02\x03\u2018-\u201f\u3000-\u303f\uff00-\uffef]"""
# `**` after a backslash is a glob if the path continues, and otherwise the end of bold text.
_PATH_SEPARATOR_PATTERN = r"\\(?:\*\*(?=\\)|\*(?!\*))?"
_BACKSLASH_WORD_PATTERN = (
    rf"(?<!{_PATH_CHARACTER_PATTERN})(?<!\\){_PATH_CHARACTER_PATTERN}*+{_PATH_SEPARATOR_PATTERN}"
    # A directory such as `Program Files (x86)` continues the path across its spaces.
    rf"(?:{_PATH_CHARACTER_PATTERN}|{_PATH_SEPARATOR_PATTERN}|(?<=\w)(?: [A-Z0-9(][\w()]*+){{1,3}}(?=\\))*+"
)
# A backslash that Markdown would not read as an escape shows that the word was not written with escapes.
_PATH_HINT_PATTERN = re.compile(
    rf"(?<!\\)(?:\\\\)*+\\(?:[^\W_]|\.\w|\*\*\\)|{WINDOWS_PATH_ROOT_PATTERN}\\(?!\\)"
)

# A backslash is removed only where the next character could be markup. `\{` and `\.` keep theirs.
_ESCAPE_PATTERN = (
    r"(?:\\\]|(?<=\]))\\\([^\\\x02]*+\\\)"  # [not a link]\(x\)
    r"|\\[\\`*_\[\]~|&<>#$!]|(?<=\S)\\(?=\n)"
    r"|(?m:^)[ \t]*+(?:\\[-+=]|[0-9]{1,9}\\[.)])"
)
_SUBSCRIPT_CALL_PATTERN = r"(?<=[A-Za-z0-9\])])\[(?=[^\[\]\n]{0,200}+\]\((?!https?:|mailto:))"  # a[0](x)
_ENTITY_PATTERN = r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
_FALSE_EMPHASIS_PATTERN = (
    r"(?<![A-Za-z0-9_])__(?:[a-z][a-z0-9_]{0,40}|[A-Z][A-Z0-9_]{1,40})__(?![A-Za-z0-9_])"  # __init__
    r"|(?<=/)_\w*+"  # pkg/_a_/b
    r"|(?<=[0-9)])\*\*(?=[0-9])|(?<=\b[a-z])\*\*(?=[0-9]|[a-z]\b)"  # 2**8, x**2
    r"|(?<=[A-Za-z0-9)\]])\*(?=[A-Za-z0-9(])"  # a*b, (a)*(b)
    r"|(?<=[A-Za-z0-9_]\()\*{1,2}(?=[a-z_]++[,)]|\))"  # f(*args), count(*)
    r"|(?<=/)\*\*(?=/)|(?<=/)\*(?![*\w])|(?<=\s)\*(?=/)"  # src/**/*, /* comment */
    r"|(?:(?<!\*)|(?<=\*\*))\*(?=\.[a-z])"  # *.py
)

Replacement = tuple[str, int, int] | tuple[None, None, None]


class _LiteralProcessor(InlineProcessor):
    """Hides a match from later patterns by encoding it as placeholders, as a backslash escape does."""

    def get_literal_text(self, match: re.Match[str]) -> str | None:
        """Return the text to show for `match`, or None to leave it to later patterns."""
        return match[0]

    def handleMatch(self, m: re.Match[str], data: str) -> Replacement:  # type: ignore[override]
        if (text := self.get_literal_text(m)) is None:
            return None, None, None
        return "".join(f"{STX}{ord(character)}{ETX}" for character in text), *m.span()


class _PathProcessor(_LiteralProcessor):
    def get_literal_text(self, match: re.Match[str]) -> str | None:
        return match[0] if _PATH_HINT_PATTERN.search(match[0]) else None


class _EscapeProcessor(_LiteralProcessor):
    def get_literal_text(self, match: re.Match[str]) -> str:
        return re.sub(r"\\(.?)", r"\1", match[0])


class _EntityProcessor(_LiteralProcessor):
    def get_literal_text(self, match: re.Match[str]) -> str:
        # `html.unescape` decodes the start of `&notify;`, and drops a control character such as `&#2;`.
        is_entity = match[0][1] == "#" or match[0][1:] in html5
        return (html.unescape(match[0]) if is_entity else "") or match[0]


def register_literal_patterns(markdown: Markdown) -> None:
    """The priorities go between Python-Markdown's own: code at 190, links at 160 and emphasis at 60."""
    patterns = markdown.inlinePatterns
    patterns.register(_LiteralProcessor(_FORMULA_PATTERN), "formula", 186)
    patterns.register(_PathProcessor(_BACKSLASH_WORD_PATTERN), "path", 185)
    patterns.register(_EscapeProcessor(_ESCAPE_PATTERN), "escape", 180)
    patterns.register(_LiteralProcessor(_SUBSCRIPT_CALL_PATTERN), "subscript", 165)
    patterns.register(_EntityProcessor(_ENTITY_PATTERN), "entity", 81)
    patterns.register(_LiteralProcessor(_FALSE_EMPHASIS_PATTERN), "literal", 80)
