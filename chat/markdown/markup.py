"""Renders the element tree as HTML for the panel."""

import re
from html import escape
from xml.etree.ElementTree import Element

import nh3

from chat.markdown.highlighting import Highlighter

_WEB_URL_PATTERN = re.compile(r"https?://|mailto:", re.IGNORECASE)
_SCHEME_PATTERN = re.compile(r"\s*[A-Za-z]{2,}:")

# `_HtmlWriter` escapes all text and attributes. The sanitizer is defense in depth.
_SANITIZER = nh3.Cleaner(
    tags={
        *("p", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "blockquote", "ul", "ol", "li", "div", "pre"),
        *("table", "thead", "tbody", "tr", "th", "td", "strong", "em", "del", "code", "a", "br", "span"),
    },
    attributes={
        "*": set(),
        "a": {"href"},
        "ol": {"start"},
        "li": {"value"},
        "th": {"align"},
        "td": {"align"},
        "div": {"class"},
        "span": {"class"},
    },
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)


def render_tree(root: Element) -> str:
    return _SANITIZER.clean(_HtmlWriter().render_content(root))


class _HtmlWriter:
    def __init__(self) -> None:
        self._highlighter = Highlighter()
        self._is_in_link = False

    def render_content(self, element: Element) -> str:
        children = (self._render_element(child) + _escape_text(child.tail) for child in element)
        return _escape_text(element.text) + "".join(children)

    def _render_element(self, element: Element) -> str:
        match element.tag:
            case "br" | "hr":
                return f"<{element.tag}>"
            case "pre":
                return self._highlighter.render_block(element.text or "", element.get("language", ""))
            case "ul" | "ol":
                return self._render_list(element)
            case "a":
                return self._render_link(element)
        return _render_tag(element.tag, self.render_content(element), align=element.get("align"))

    def _render_list(self, element: Element) -> str:
        first_number = element[0].get("value", "1")
        expected_number = int(first_number)
        is_tight = "tight" in element.attrib
        items = []
        for item in element:
            number = int(item.get("value", expected_number))
            content = "".join(
                self.render_content(block)
                if is_tight and block is item[0] and block.tag == "p"
                else self._render_element(block)
                for block in item
            )
            items.append(_render_tag("li", content, value=None if number == expected_number else str(number)))
            expected_number = number + 1
        return _render_tag(element.tag, "".join(items), start=None if first_number == "1" else first_number)

    def _render_link(self, element: Element) -> str:
        url = element.get("href", "")
        if self._is_in_link:  # An image in a link, as in a badge: HTML forbids nested links.
            return self.render_content(element) or _escape_text(url)
        self._is_in_link = True
        label = self.render_content(element)
        self._is_in_link = False
        if _WEB_URL_PATTERN.match(url):
            return _render_tag("a", label or _escape_text(url), href=url)
        if _SCHEME_PATTERN.match(url) or url in "".join(element.itertext()):
            return label
        # A browser cannot open a path on the agent's machine, so show the path as code.
        return f"{label} ({_render_tag('code', _escape_text(url))})".lstrip()


def _escape_text(text: str | None) -> str:
    return escape(text, quote=False) if text else ""


def _render_tag(name: str, content: str, **attributes: str | None) -> str:
    attribute_text = "".join(
        f' {key}="{escape(value)}"' for key, value in attributes.items() if value is not None
    )
    return f"<{name}{attribute_text}>{content}</{name}>"
