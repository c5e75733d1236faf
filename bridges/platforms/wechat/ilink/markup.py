"""Replies in the Markdown that WeChat renders for an iLink bot.

Tencent's own plugin preserves fences, inline code, bold and tables. Outside code, WeChat hides the rest of a
line after `<`, decodes no entities, and has no documented escapes. So `<` becomes `＜`, and other text that
WeChat could parse as markup is sent as inline code.
"""

import re
from xml.etree.ElementTree import Element

from bridges.rendering import MarkdownRenderer
from bridges.splitting import TextBlock, get_utf16_length
from chat.utils.text import build_fence, format_code_span

# Well below the message limit, so that code spans are never split and a table header fits with its rows.
MAX_SPAN_CHARACTERS = 400

_WORD_PATTERN = r"(?:\\\w*+|[!-~])++"
_MARKUP_PATTERN = r"(?:[\\`]|(?<! )\*|\*(?! )|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|~~|\]\()"
_URL_PATTERN = r"https?://[^\s<`*\\]++(?![!-~])"
_MARKUP_WORD_PATTERN = rf"(?<![!-~])(?!{_URL_PATTERN})(?=[!-~]*?{_MARKUP_PATTERN}){_WORD_PATTERN}"
# A match includes the variables and operators between two markup words, so a formula is one code span.
_ESCAPE_PATTERN = re.compile(
    rf"{_MARKUP_WORD_PATTERN}(?:(?: (?![A-Za-z]{{2}})[!-~]++){{0,6}}? {_MARKUP_WORD_PATTERN})*+"
)
_LINE_START_ESCAPE_PATTERN = re.compile(r"^ *+(#{1,6}(?= |$)|>++|[-+*](?= )|[0-9]{1,9}[.)](?= ))")


class ILinkRenderer(MarkdownRenderer):
    # WeChat has no italics for Chinese, and shows their markers.
    emphasis_delimiters = {"strong": "**", "del": "~~"}
    unbreakable_pattern = re.compile(
        r"(`++).+?\1|(\*\*|~~)(?:[^`\n]|`[^`\n]*+`){1,400}?\2|https?://[!-_a-~]+"
    )

    def render_text(self, text: str) -> str:
        spans, start = [], 0
        for match in _ESCAPE_PATTERN.finditer(text):
            spans += [text[start : match.start()].replace("<", "＜"), self.render_code_span(match[0])]
            start = match.end()
        return self.join_spans([*spans, text[start:].replace("<", "＜")])

    def render_line(self, line: str) -> str:
        if not (marker := _LINE_START_ESCAPE_PATTERN.match(line)):
            return line
        return self.join_spans(
            [line[: marker.start(1)], self.render_code_span(marker[1]), line[marker.end() :]]
        )

    def render_code_span(self, code: str) -> str:
        offsets = range(0, len(code), MAX_SPAN_CHARACTERS)
        return " ".join(format_code_span(code[start : start + MAX_SPAN_CHARACTERS]) for start in offsets)

    def render_code_block(self, code: str, language: str) -> TextBlock:
        code = re.sub(r"`{20}(?=`)", "\\g<0>\u200b", code)  # Bounds the length of the fence.
        fence = build_fence(code)
        return TextBlock(code, prefix=f"{fence}{language}\n", suffix=f"\n{fence}", is_verbatim=True)

    def render_table(self, table: Element) -> TextBlock:
        header, *rows = [[self._format_cell(cell) for cell in row] for row in table.iter("tr")]
        rows = [row for row in rows if any(row)]
        header += [""] * (max(map(len, [header, *rows])) - len(header))
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        header_text = f"{lines[0]}\n{lines[1]}\n"
        if not rows or get_utf16_length(header_text) > MAX_SPAN_CHARACTERS:
            return TextBlock("\n".join(lines), unbreakable_pattern=self.unbreakable_pattern, is_verbatim=True)
        return TextBlock(
            "\n".join(lines[2:]),
            prefix=header_text,
            unbreakable_pattern=self.unbreakable_pattern,
            is_verbatim=True,
        )

    def _format_cell(self, cell: Element) -> str:
        return self.render_inline(cell).replace("\n", " ").replace("|", "\\|")
