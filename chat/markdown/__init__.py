"""Parses and renders the Markdown that agents write.

`blocks` finds the blocks, and `parser` uses Python-Markdown for their tables and inline markup. The panel and
every channel render the resulting tree. The libraries are imported lazily, so that commands which render
nothing start faster.
"""

from xml.etree.ElementTree import Element

lazy from chat.markdown.markup import render_tree
lazy from chat.markdown.parser import parse_document

MAX_INLINE_RENDER_CHARACTERS = 500  # Rendering this many characters costs less than a thread switch.


def parse_markdown(text: str) -> Element:
    """Return the element tree that `chat.markdown.parser` documents. Thread-safe, and accepts any `text`."""
    return parse_document(text)


def render_html(text: str) -> str:
    """Return sanitized HTML. Thread-safe, and accepts any `text`."""
    return render_tree(parse_markdown(text))
