"""The preprocessor: finds where blocks begin and end, in one pass over the lines.

Python-Markdown requires blank lines around lists and tables, four-space nesting and closed fences, and it
expands tabs in code. Agents write CommonMark, so this module splits blocks by CommonMark's rules instead.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

MAX_NESTING_DEPTH = 16

_QUOTE_PATTERN = re.compile(r" {0,3}> ?")
_ITEM_PATTERN = re.compile(r"[ \t]*+(?:[-*+]|(?P<number>[0-9]{1,9})[.)])(?: {1,4}(?! )|[ \t]|$)")
_FENCE_PATTERN = re.compile(
    r"[ \t]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)[ \t]*+(?P<language>[A-Za-z0-9_+#.-]{0,30})"
)
_HEADING_PATTERN = re.compile(r" {0,3}(?P<level>#{1,6})[ \t]+(?=\S)")
_RULE_PATTERN = re.compile(r" {0,3}([-*_])(?:[ \t]*+\1){2,}+[ \t]*$")
_UNDERLINE_PATTERN = re.compile(r" {0,3}(?:={2,}+|-{2,}+)[ \t]*$")
_TABLE_DIVIDER_PATTERN = re.compile(r"(?=.*\|)[ \t]*+\|?(?:[ \t]*+:?-++:?[ \t]*+(?:\||$))++[ \t]*$")
_FORMULA_CLOSERS = {"\\[": "\\]", "$$": "$$"}

BlockKind = Literal["document", "quote", "list", "item", "paragraph", "heading", "rule", "table", "code"]


@dataclass
class Block:
    kind: BlockKind
    first_line: int = 0
    is_after_blank: bool = False
    children: list[Block] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    marker: str = ""  # The opening marker: `> `, `1. `, `##` or a fence. Empty for indented code.
    indent: int = 0  # The number of columns to strip from each line.
    number: int | None = None  # An ordered item's number. For an ordered list, its first item's.
    language: str = ""
    formula_closer: str = ""  # The delimiter that closes this paragraph's open display formula.


class BlockParser:
    """Parses `text` into a block tree, and tracks the open blocks that further lines could extend."""

    def __init__(self, text: str) -> None:
        self.document = Block("document")
        self.containers: list[Block] = []  # Open quotes and items, outermost first.
        self.leaf: Block | None = None  # The open paragraph, table or code.
        self._line_number = 0
        self._is_after_blank = False
        for line in text.removesuffix("\n").split("\n"):
            self._read_line(line.removesuffix("\r"))
            self._line_number += 1

    def _read_line(self, line: str) -> None:
        line, depth = self._continue_containers(line)
        if self._continue_code(line, depth):
            return
        if not line.strip():
            self._close_blocks(depth)
            self._is_after_blank = True
            return
        if not (self._continue_formula(line, depth) or self._continue_paragraph_as_header(line, depth)):
            line, depth = self._open_containers(line, depth)
            if line.strip():
                self._read_leaf(line, depth)
                if self.leaf and self.leaf.kind == "paragraph":
                    self.leaf.formula_closer = _FORMULA_CLOSERS.get(line.strip(), "")
        self._is_after_blank = False

    def _continue_containers(self, line: str) -> tuple[str, int]:
        """Strip the open containers' prefixes. Returns the rest of `line` and how many containers matched."""
        for depth, container in enumerate(self.containers):
            if container.kind == "quote":
                if not (quote := _QUOTE_PATTERN.match(line)):
                    return line, depth
                line = line[quote.end() :]
                continue
            indent = _measure_indent(line)
            # CommonMark needs three spaces under `1.`, but agents use two for nesting.
            is_nested = indent >= _measure_indent(container.marker) + 2 and _ITEM_PATTERN.match(line)
            if indent < container.indent and line.strip() and not is_nested:
                return line, depth
            line = _dedent_line(line, container.indent)
        return line, len(self.containers)

    def _continue_code(self, line: str, depth: int) -> bool:
        code = self.leaf
        if code is None or code.kind != "code":
            return False
        exited_containers = self.containers[depth:]
        if code.marker:
            # Code under a list item often lacks the item's indentation, so only the end of a quote closes it.
            if any(container.kind == "quote" for container in exited_containers):
                return False
            stripped_line = line.strip(" \t")
            if (
                stripped_line.startswith(code.marker)
                and not stripped_line.strip(stripped_line[0])
                and _measure_indent(line) < code.indent + 4
            ):
                self.leaf = None
                return True
        elif exited_containers or (line.strip() and _measure_indent(line) < code.indent):
            return False
        code.lines.append(line if exited_containers else _dedent_line(line, code.indent))
        self._is_after_blank = not code.marker and not line.strip()
        return True

    def _continue_formula(self, line: str, depth: int) -> bool:
        """Inside a display formula, a line that starts with `-` or `+` is not a list item."""
        paragraph = self.leaf
        if paragraph is None or not paragraph.formula_closer or depth < len(self.containers):
            return False
        if _FENCE_PATTERN.match(line):
            return False
        paragraph.lines.append(line)
        if paragraph.formula_closer in line:
            paragraph.formula_closer = ""
        return True

    def _continue_paragraph_as_header(self, line: str, depth: int) -> bool:
        """An underline makes the open paragraph a heading. A divider makes its last line a table header."""
        paragraph = self.leaf
        if paragraph is None or paragraph.kind != "paragraph" or depth < len(self.containers):
            return False
        if _UNDERLINE_PATTERN.match(line):
            paragraph.kind, paragraph.marker = "heading", "#" if "=" in line else "##"
            self.leaf = None
            return True
        if "|" not in paragraph.lines[-1] or not _TABLE_DIVIDER_PATTERN.match(line):
            return False
        if len(paragraph.lines) == 1:
            paragraph.kind = "table"
            paragraph.lines.append(line)
        else:
            self.leaf = self._add_block(Block("table", lines=[paragraph.lines.pop(), line]), depth)
            self.leaf.first_line -= 1
        return True

    def _open_containers(self, line: str, depth: int) -> tuple[str, int]:
        while depth < MAX_NESTING_DEPTH and not _RULE_PATTERN.match(line):
            if marker_match := _QUOTE_PATTERN.match(line):
                container = self._add_block(Block("quote", marker="> "), depth)
            elif (marker_match := _ITEM_PATTERN.match(line)) and self._starts_item(marker_match, depth):
                container = self._add_item(marker_match, depth)
            else:
                break
            self.containers.append(container)
            line, depth = line[marker_match.end() :], depth + 1
        return line, depth

    def _starts_item(self, marker_match: re.Match[str], depth: int) -> bool:
        in_paragraph = self.leaf is not None and self.leaf.kind == "paragraph"
        if _measure_indent(marker_match[0]) >= 4:
            return in_paragraph and self._is_in_item(depth)
        if in_paragraph and depth == len(self.containers):
            # A line of a wrapped sentence can start with `2024.` or a single dash.
            has_text = bool(marker_match.string[marker_match.end() :].strip())
            return has_text and (marker_match["number"] in (None, "1") or self._is_in_item(depth))
        return True

    def _add_item(self, marker_match: re.Match[str], depth: int) -> Block:
        number = int(marker_match["number"]) if marker_match["number"] else None
        self._close_blocks(depth)
        siblings = self._get_parent().children
        if not siblings or siblings[-1].kind != "list" or (siblings[-1].number is None) != (number is None):
            self._add_block(Block("list", number=number), depth)
        marker = marker_match[0].expandtabs(4).ljust(len(marker_match[0].rstrip()) + 1)
        item = Block("item", self._line_number, self._is_after_blank, marker=marker, indent=len(marker))
        item.number = number
        siblings[-1].children.append(item)
        return item

    def _read_leaf(self, line: str, depth: int) -> None:
        indent = _measure_indent(line)
        leaf = self.leaf
        if (fence := _FENCE_PATTERN.match(line)) and (indent < 4 or self._is_in_item(depth)):
            code = Block("code", marker=fence["fence"], indent=indent, language=fence["language"])
            self.leaf = self._add_block(code, depth)
        elif heading := _HEADING_PATTERN.match(line):
            title = _strip_closing_hashes(line[heading.end() :])
            self._add_block(Block("heading", marker=heading["level"], lines=[title]), depth)
        elif _RULE_PATTERN.match(line):
            self._add_block(Block("rule"), depth)
        elif leaf and self._continues_leaf(leaf, line, depth):
            leaf.lines.append(line)
        elif indent >= 4:
            self.leaf = self._add_block(Block("code", indent=4, lines=[_dedent_line(line, 4)]), depth)
        else:
            self.leaf = self._add_block(Block("paragraph", lines=[line.lstrip(" \t")]), depth)

    def _continues_leaf(self, leaf: Block, line: str, depth: int) -> bool:
        if leaf.kind == "table":
            return "|" in line and depth == len(self.containers)
        # Lazy continuation: a paragraph continues without its container's prefix, unless a table starts.
        return leaf.kind == "paragraph" and (depth == len(self.containers) or not line.startswith("|"))

    def _is_in_item(self, depth: int) -> bool:
        return depth > 0 and self.containers[depth - 1].kind == "item"

    def _get_parent(self) -> Block:
        return self.containers[-1] if self.containers else self.document

    def _close_blocks(self, depth: int) -> None:
        del self.containers[depth:]
        self.leaf = None

    def _add_block(self, block: Block, depth: int) -> Block:
        self._close_blocks(depth)
        block.first_line, block.is_after_blank = self._line_number, self._is_after_blank
        self._get_parent().children.append(block)
        return block


def _measure_indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _dedent_line(line: str, column_count: int) -> str:
    """Strip up to `column_count` columns of indentation, and preserve any tabs after them."""
    removed_columns = index = 0
    while removed_columns < column_count and line.startswith((" ", "\t"), index):
        removed_columns += 1 if line[index] == " " else 4 - removed_columns % 4
        index += 1
    return " " * (removed_columns - column_count) + line[index:]


def _strip_closing_hashes(title: str) -> str:
    title = title.rstrip()
    stripped_title = title.rstrip("#")
    return stripped_title.rstrip() if stripped_title.endswith(" ") else title
