"""Renders parsed Markdown as `TextBlock`s. Platforms subclass a renderer to use their own markup."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from xml.etree.ElementTree import Element

from bridges.splitting import TextBlock
from chat.markdown import parse_markdown

HORIZONTAL_RULE = "─" * 10


class PlainTextRenderer:
    """Renders Markdown as plain text: removes the markup and keeps all content."""

    bullet = "• "
    quote_prefix = "│ "
    unbreakable_pattern = re.compile(r"https?://[!-~]+")

    def render_blocks(self, markdown: str) -> list[TextBlock]:
        text_blocks = [
            text_block for block in parse_markdown(markdown) for text_block in self._render_block(block, "")
        ]
        if not text_blocks and markdown.strip():
            # A reply that contains only markup, such as `>`, must still be delivered.
            return [self._build_paragraph(self.render_text(markdown.strip()), "")]
        return text_blocks

    def render_text(self, text: str) -> str:
        return text

    def render_line(self, line: str) -> str:
        """Post-process one rendered line of a paragraph, before its bullet or quote prefix is added."""
        return line

    def render_emphasis(self, tag: str, content: str) -> str:
        return content

    def render_code_span(self, code: str) -> str:
        return code

    def render_code_block(self, code: str, language: str) -> TextBlock:
        return TextBlock(code, is_verbatim=True)

    def render_table(self, table: Element) -> TextBlock:
        return self._build_paragraph("\n".join(" | ".join(row) for row in extract_table_rows(table)), "")

    def get_quote_indent(self, indent: str) -> str:
        return indent + self.quote_prefix

    def render_inline(self, element: Element, active_tags: frozenset[str] = frozenset()) -> str:
        """Render the content of `element`. `active_tags` are the emphasis tags of its ancestors."""
        spans = [self.render_text(element.text or "")]
        for child in element:
            spans += [self._render_span(child, active_tags), self.render_text(child.tail or "")]
        return self.join_spans(spans)

    def join_spans(self, spans: Iterable[str]) -> str:
        return "".join(spans)

    def _render_span(self, element: Element, active_tags: frozenset[str]) -> str:
        match element.tag:
            case "br":
                return "\n"
            case "code":
                return self.render_code_span(element.text or "")
            case "a":
                return self._render_link(element, active_tags)
        return self._render_emphasis_element(element, element.tag, active_tags)

    def _render_emphasis_element(self, element: Element, tag: str, active_tags: frozenset[str]) -> str:
        content = self.render_inline(element, active_tags | {tag})
        return content if tag in active_tags else self.render_emphasis(tag, content)

    def _render_link(self, link: Element, active_tags: frozenset[str]) -> str:
        url = link.get("href", "").removeprefix("mailto:")
        if "".join(link.itertext()).removeprefix("mailto:") in ("", url) and link.find("a") is None:
            return self.render_text(url)
        label = self.render_inline(link, active_tags)
        return f"{label} ({self.render_text(url)})" if url else label

    def _render_block(self, block: Element, indent: str) -> Iterator[TextBlock]:
        match block.tag:
            case "pre":
                # Do not indent code, because users would copy the indent with it.
                if block.text and block.text.strip():
                    yield self.render_code_block(block.text, block.get("language", ""))
            case "table":
                yield self.render_table(block)
            case "blockquote":
                for child in block:
                    yield from self._render_block(child, self.get_quote_indent(indent))
            case "ul" | "ol":
                yield from self._render_list(block, indent)
            case "hr":
                yield self._build_paragraph(HORIZONTAL_RULE, indent)
            case _:
                text = (
                    self.render_inline(block)
                    if block.tag == "p"
                    else self._render_emphasis_element(block, "strong", frozenset())
                )
                if text.strip():
                    yield self._build_paragraph(text, indent)

    def _render_list(self, element: Element, indent: str) -> Iterator[TextBlock]:
        separator = "\n\n"
        for item in element:
            marker = f"{item.get('value')}. " if element.tag == "ol" else self.bullet
            item_indent = indent + " " * len(marker)
            text_blocks = [
                text_block for block in item for text_block in self._render_block(block, item_indent)
            ]
            if text_blocks and not text_blocks[0].is_verbatim and text_blocks[0].text.startswith(item_indent):
                text_blocks[0] = replace(
                    text_blocks[0], text=indent + marker + text_blocks[0].text[len(item_indent) :]
                )
            else:
                text_blocks.insert(0, TextBlock(indent + marker.rstrip()))
            for text_block in text_blocks:
                yield replace(text_block, separator=separator)
                separator = "\n" if "tight" in element.attrib else "\n\n"

    def _build_paragraph(self, text: str, indent: str) -> TextBlock:
        lines = (indent + self.render_line(line) for line in text.split("\n"))
        return TextBlock("\n".join(lines), unbreakable_pattern=self.unbreakable_pattern)


class MarkdownRenderer(PlainTextRenderer):
    """Base class for platforms that render their own dialect of Markdown."""

    bullet = "- "
    quote_prefix = "> "
    emphasis_delimiters: Mapping[str, str] = {"strong": "**", "em": "*", "del": "~~"}

    def render_emphasis(self, tag: str, content: str) -> str:
        # Wrap each line separately, because the text may be split into messages at any line break.
        delimiter = self.emphasis_delimiters.get(tag, "")
        return "\n".join(_wrap_line(line, delimiter) for line in content.split("\n"))

    def join_spans(self, spans: Iterable[str]) -> str:
        """A space keeps the delimiters of two adjacent code spans from merging."""
        joined_spans: list[str] = []
        for span in filter(None, spans):
            if joined_spans and span[0] == "`" and joined_spans[-1].endswith("`"):
                joined_spans.append(" ")
            joined_spans.append(span)
        return "".join(joined_spans)

    def get_quote_indent(self, indent: str) -> str:
        # Chat clients have one level of quotation, and only at the start of a line.
        return indent if indent.startswith(self.quote_prefix) else self.quote_prefix


def _wrap_line(line: str, delimiter: str) -> str:
    content = line.strip()
    return line.replace(content, f"{delimiter}{content}{delimiter}", 1) if content else line


def extract_table_rows(table: Element) -> list[list[str]]:
    """Return the rows of `table`, header first, with each cell as one line of plain text."""
    renderer = PlainTextRenderer()
    rows = [[renderer.render_inline(cell).replace("\n", " ") for cell in row] for row in table.iter("tr")]
    return rows[:1] + [row for row in rows[1:] if any(row)]
