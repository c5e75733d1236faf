"""Configures Python-Markdown for text with many identifiers, paths and angle brackets."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from markdown import Markdown
from markdown.extensions.tables import TableProcessor
from markdown.inlinepatterns import InlineProcessor, SubstituteTagInlineProcessor
from markdown.util import AtomicString

from chat.markdown.literals import register_literal_patterns

# HTML and reference links stay text. A link definition would consume a log line like `[ERROR]: failed`.
_DISABLED_PATTERNS = (
    "html",
    "entity",
    "autolink",
    "automail",
    "linebreak",
    "reference",
    "image_reference",
    "short_reference",
    "short_image_ref",
)
_AUTOLINK_PATTERN = r"<((?:https?://|mailto:)[^\s<>\x02]++|[\w.+-]++@[\w-]++\.[\w.-]++)>"
# A URL ends at Chinese punctuation, which no space precedes, and includes only balanced brackets.
_URL_CHARACTER_PATTERN = r"""[^\s<>()\[\]"`*\x02\u2018-\u201f\u3000-\u303f\uff00-\uffef]"""
_BARE_URL_PATTERN = (
    rf"(?<![A-Za-z0-9])(https?://(?:{_URL_CHARACTER_PATTERN}"
    rf"|\({_URL_CHARACTER_PATTERN}*+\)|\[{_URL_CHARACTER_PATTERN}*+\])+"
    r"(?<![.,:;!?'~]))"
)


class _AutolinkProcessor(InlineProcessor):
    ANCESTOR_EXCLUDES = ("a",)

    def handleMatch(self, m: re.Match[str], data: str) -> tuple[Element, int, int]:  # type: ignore[override]
        link = Element("a", href=m[1] if ":" in m[1] else f"mailto:{m[1]}")
        link.text = AtomicString(m[1])
        return link, *m.span()


class _RaggedTableProcessor(TableProcessor):
    """Keeps every cell of a row. `TableProcessor` drops the cells beyond the header's column count."""

    def _build_row(self, row: str, parent: Element, align: Sequence[str | None]) -> None:
        cell_count = len(self._split_row(row))  # type: ignore[attr-defined]
        super()._build_row(row, parent, [*align[:cell_count], *[None] * (cell_count - len(align))])  # type: ignore[misc]


def build_markdown() -> Markdown:
    markdown = Markdown(
        extensions=["pymdownx.tilde"],
        extension_configs={"pymdownx.tilde": {"subscript": False, "smart_delete": False}},
    )
    markdown.parser.blockprocessors.register(
        _RaggedTableProcessor(markdown.parser, {"use_align_attribute": True}), "table", 75
    )
    patterns = markdown.inlinePatterns
    for name in _DISABLED_PATTERNS:
        patterns.deregister(name)
    patterns.register(_AutolinkProcessor(_AUTOLINK_PATTERN), "bracketed_address", 120)
    patterns.register(_AutolinkProcessor(_BARE_URL_PATTERN), "bare_url", 110)
    register_literal_patterns(markdown)
    patterns.register(SubstituteTagInlineProcessor(r"\n", "br"), "line_break", 5)
    return markdown
