"""Renders replies in the subset of Markdown that Discord supports."""

import re
import unicodedata
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from bridges.rendering import MarkdownRenderer, extract_table_rows
from bridges.splitting import TextBlock, split_blocks

MAX_MESSAGE_CHARACTERS = 2000
MAX_PADDED_COLUMNS = 40  # One long cell should not stretch every row.

_ZERO_WIDTH_SPACE = "\u200b"
# Mentions, emoji and URLs break if escaped, and Discord leaves an underscore inside a word alone.
_ESCAPE_PATTERN = re.compile(
    r"(?P<safe><a?:\w{1,32}:\d+>|https?://[^\s<`*]+|(?<=[A-Za-z0-9])_(?=[A-Za-z0-9]))"
    r"|[*_`]|\\(?![A-Za-z0-9])|~(?=~)|(?<=~)~|\|(?=\|)|(?<=\|)\||(?<=\])\("
)
_LINE_START_ESCAPE_PATTERN = re.compile(r"^( *+)(?=(?:#{1,3}|-#|-|>|>>>) )")


def render_markdown(markdown: str, tags: Sequence[str]) -> list[str]:
    """Return self-contained messages within the length limit. `tags` are not shown on Discord."""
    return split_blocks(_DiscordRenderer().render_blocks(markdown), MAX_MESSAGE_CHARACTERS)


class _DiscordRenderer(MarkdownRenderer):
    unbreakable_pattern = re.compile(
        r"\\.|``.+?``|`[^`\n]+`|(\*{1,3}|~~)(?:\\.|[^\\\n])+?\1|<[^\s<>]+>|https?://[!-~]+"
    )

    def render_text(self, text: str) -> str:
        return _ESCAPE_PATTERN.sub(lambda match: match["safe"] or f"\\{match[0]}", text)

    def render_line(self, line: str) -> str:
        return _LINE_START_ESCAPE_PATTERN.sub(r"\1\\", line)

    def render_code_span(self, code: str) -> str:
        if "`" not in code:
            return f"`{code}`" if code else ""
        return "`` " + re.sub(r"(?<=`)(?=`)", _ZERO_WIDTH_SPACE, code) + " ``"

    def render_code_block(self, code: str, language: str) -> TextBlock:
        # Three backticks end a code block regardless of its fence, and code blocks have no escapes.
        code = re.sub(r"``(?=`)", f"``{_ZERO_WIDTH_SPACE}", code)
        return TextBlock(code, prefix=f"```{language}\n", suffix="\n```", is_verbatim=True)

    def render_table(self, table: Element) -> TextBlock:
        rows = extract_table_rows(table)
        widths = [0] * max(map(len, rows))
        for row in rows:
            for column, cell in enumerate(row):
                widths[column] = max(widths[column], min(_get_display_width(cell), MAX_PADDED_COLUMNS))
        alignments = [cell.get("align") for cell in table.iter("th")]
        alignments += [None] * (len(widths) - len(alignments))
        lines = [" | ".join(map(_pad_cell, row, widths, alignments, strict=False)).rstrip() for row in rows]
        lines.insert(1, "-+-".join("-" * width for width in widths))
        return self.render_code_block("\n".join(lines), "")


def _pad_cell(cell: str, width: int, alignment: str | None) -> str:
    padding = " " * (width - _get_display_width(cell))
    return padding + cell if alignment == "right" else cell + padding


def _get_display_width(text: str) -> int:
    """Return the width of `text` in monospace columns: 2 for CJK and emoji, 0 for combining marks."""
    visible_characters = (
        character for character in text if unicodedata.category(character) not in ("Mn", "Cf")
    )
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible_characters
    )
