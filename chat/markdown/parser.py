"""Parses text into the element tree that every renderer traverses.

Blocks are `p`, `h1` to `h6`, `hr`, `blockquote`, `ul` and `ol` (marked `tight` if written without blank
lines), `li` (with its `value` in an `ol`), `table`, and `pre` (with its `language`). Inside them are
`strong`, `em`, `del`, `code`, `a` and `br`. All text in the tree is unescaped.
"""

import html
import re
import threading
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement

from chat.markdown.blocks import Block, BlockParser
from chat.markdown.dialect import build_markdown

# Python-Markdown's time is quadratic in a paragraph's length, so long paragraphs are parsed in chunks.
MAX_CHUNK_CHARACTERS = 4000
MAX_EMPHASIS_DEPTH = 12
MAX_RESCANS = 12
MAX_BACKTICKS_PER_TABLE_ROW = 200

_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")
_PLACEHOLDER_PATTERN = re.compile(r"[\x00\x02\x03]")
_MARKUP_HINT_PATTERN = re.compile(r"[\\`*_~\[<&\n]|://")
_SPAN_OR_GAP_PATTERN = re.compile(
    r"`[^`\n]*+`?|\*\*[^*\n]*+\*{0,2}|\*\w[^*\n]*+\*?|\[[^\[\]\n]*+|(?P<gap>[ \n。])"
)
_BRACKET_PATTERN = re.compile(r"[\[\]()]")
_UNCLOSED_LINK_TITLE_PATTERN = re.compile(r"""\]\([^()"']*+["'][^()]*+(?<!["'])\)""")
_LINE_END_PATTERN = re.compile(r"(?<![ \t])[ \t]++\n")
_ESCAPED_PARENTHESIS_PATTERN = re.compile(r"\\(?=[()])")
_CODE_OR_BREAK_TAG_PATTERN = re.compile(r"(`[^`]*+`)|<br ?/?>")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.markdown = build_markdown()


_thread_state = _ThreadState()


def parse_document(text: str) -> Element:
    root = Element("div")
    _add_blocks(root, BlockParser(_SURROGATE_PATTERN.sub("\ufffd", text)).document.children)
    if not len(root) and text.strip():
        SubElement(root, "p").text = text.strip()
    return root


def _add_blocks(parent: Element, blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block.kind:
            case "quote":
                _add_blocks(SubElement(parent, "blockquote"), block.children)
            case "list":
                _add_list(parent, block)
            case "code":
                code = "\n".join(block.lines)
                SubElement(parent, "pre", language=block.language).text = (
                    code if block.marker else code.rstrip()
                )
            case "rule":
                SubElement(parent, "hr")
            case "table":
                _add_table(parent, _get_block_text(block))
            case "heading":
                _add_inline_content(SubElement(parent, f"h{len(block.marker)}"), _get_block_text(block))
            case _:
                _add_inline_content(SubElement(parent, "p"), _get_block_text(block))


def _get_block_text(block: Block) -> str:
    return _LINE_END_PATTERN.sub("\n", _PLACEHOLDER_PATTERN.sub("\ufffd", "\n".join(block.lines))).rstrip()


def _add_list(parent: Element, block: Block) -> None:
    element = SubElement(parent, "ul" if block.number is None else "ol")
    later_blocks = block.children[1:] + [child for item in block.children for child in item.children[1:]]
    if not any(later_block.is_after_blank for later_block in later_blocks):
        element.set("tight", "")
    number = -1
    for item in block.children:
        item_element = SubElement(element, "li")
        if item.number is not None:
            # `1. 1. 1.` is renumbered in sequence, while `2. 5. 9.` keeps its numbers.
            number = max(item.number, number + 1)
            item_element.set("value", str(number))
        _add_blocks(item_element, item.children)


def _add_table(parent: Element, text: str) -> None:
    table_processor = _thread_state.markdown.parser.blockprocessors["table"]
    exceeds_limit = any(row.count("`") > MAX_BACKTICKS_PER_TABLE_ROW for row in text.split("\n"))
    if exceeds_limit or not table_processor.test(parent, text):
        _add_inline_content(SubElement(parent, "p"), text)
        return
    table_processor.run(parent, [text])
    for cell in [cell for row in parent[-1].iter("tr") for cell in row]:
        # In a cell, a line break can only be written as `<br>`, and a pipe in code as `\|`.
        source = _CODE_OR_BREAK_TAG_PATTERN.sub(
            lambda match: (match[1] or "\n").replace("\\|", "|"), cell.text or ""
        )
        cell.text = None
        _add_inline_content(cell, source)


def _add_inline_content(element: Element, text: str) -> None:
    """Parse `text` as inline Markdown into `element`, which must be empty."""
    if not _MARKUP_HINT_PATTERN.search(text):
        element.text = text
        return
    for chunk in _split_into_chunks(text):
        paragraph = _parse_inline(chunk)
        if len(element):
            element[-1].tail = (element[-1].tail or "") + (paragraph.text or "")
        else:
            element.text = (element.text or "") + (paragraph.text or "")
        element.extend(paragraph)


def _split_into_chunks(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > MAX_CHUNK_CHARACTERS:
        end = start + _find_split_index(text[start : start + MAX_CHUNK_CHARACTERS])
        yield text[start:end]
        start = end
    yield text[start:]


def _find_split_index(text: str) -> int:
    """Return an index in the second half of `text` that splits no code span, bold phrase or link."""
    split_index = len(text)
    for match in _SPAN_OR_GAP_PATTERN.finditer(text):
        if match["gap"] and match.end() > len(text) // 2:
            split_index = match.end()
    return split_index


def _exceeds_scan_limit(text: str) -> bool:
    """Whether Python-Markdown, which scans from each bracket to its matching one, would take too long."""
    open_indexes: dict[str, list[int]] = {"[": [], "(": []}
    scanned_length = 0
    for bracket in _BRACKET_PATTERN.finditer(text):
        if bracket[0] in open_indexes:
            open_indexes[bracket[0]].append(bracket.start())
        elif stack := open_indexes["[" if bracket[0] == "]" else "("]:
            scanned_length += bracket.start() - stack.pop()
    unclosed_indexes = open_indexes["["] + [start for start in open_indexes["("] if text[start - 1] == "]"]
    unclosed_indexes += [link.start() for link in _UNCLOSED_LINK_TITLE_PATTERN.finditer(text)]
    return scanned_length + sum(len(text) - start for start in unclosed_indexes) > MAX_RESCANS * len(text)


def _parse_inline(text: str) -> Element:
    if _exceeds_scan_limit(text):
        return _build_plain_paragraph(text)
    root = Element("div")
    paragraph = SubElement(root, "p")
    paragraph.text = text
    try:
        for processor_name in ("inline", "unescape"):
            _thread_state.markdown.treeprocessors[processor_name].run(root)
        _normalize_element(paragraph, depth=0)
    except RecursionError, ValueError:
        _thread_state.markdown = build_markdown()  # The exception left the parser in an unknown state.
        return _build_plain_paragraph(text)
    return paragraph


def _normalize_element(element: Element, depth: int) -> None:
    """Convert Python-Markdown's elements to the form in the module docstring, or raise `ValueError`."""
    if element.tag == "code":
        element.text = html.unescape(element.text or "").replace("\n", " ")
    elif element.tag == "img":
        element.tag, element.text = "a", element.get("alt")
        element.attrib = {"href": element.get("src", "")}
    if element.tag == "a":
        element.set(
            "href", _ESCAPED_PARENTHESIS_PATTERN.sub("", element.get("href", "")).replace("&amp;", "&")
        )
    if depth > MAX_EMPHASIS_DEPTH:
        raise ValueError("The nesting depth exceeds MAX_EMPHASIS_DEPTH.")
    if _PLACEHOLDER_PATTERN.search(f"{element.text}{element.tail}{element.get('href')}"):
        raise ValueError("One of Python-Markdown's placeholders was left in place of the text.")
    for child in element:
        _normalize_element(child, depth + 1)


def _build_plain_paragraph(text: str) -> Element:
    element = Element("p")
    element.text, *lines = text.split("\n")
    for line in lines:
        SubElement(element, "br").tail = line
    return element
