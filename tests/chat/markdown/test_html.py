import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from chat.markdown import highlighting, render_html
from tests.support.markdown_samples import CASES, deterministic_settings, parametrize_cases, random_markdown


def parse_elements(html):
    elements = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(html)
    return elements


def extract_text(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


@parametrize_cases
def test_each_case_renders_the_expected_panel_html(case):
    assert render_html(case["markdown"]) == case["panel"]


@pytest.mark.parametrize(
    "url",
    ["javascript:alert(1)", "JaVaScRiPt:x", "data:text/html,x", "//a.example", "/admin/", "file:///x"],
)
def test_only_web_and_mail_urls_become_links(url):
    html = render_html(f"[click]({url}) ![look]({url}) <{url}>")
    assert {tag for tag, _ in parse_elements(html)} <= {"p", "code"}
    assert "click" in html


@deterministic_settings
@given(random_markdown)
def test_rendered_html_has_no_scripts_images_or_styles(text):
    for tag, attributes in parse_elements(render_html(text)):
        assert tag not in ("script", "img")
        assert set(attributes) <= {"href", "rel", "target", "class", "align", "start", "value"}
        assert tag != "a" or attributes["href"].startswith(("https://", "mailto:"))


@pytest.mark.parametrize(
    "unit", ["[", "[a](", '[a](b "c) ', "*", "*a **b ", "`", "` `` ", "> ", "- ", "|", "\ud800", "\x02"]
)
def test_pathological_text_is_still_rendered(unit):
    text = extract_text(render_html(f"first\n\n{unit * 3000}last"))
    assert text.startswith("first")
    assert "last" in text or unit == "`"  # After a code fence, "last" is the language name.


def test_a_pathological_paragraph_does_not_affect_the_other_paragraphs():
    pathological_text = "[" * 500 + "<b>**a**"
    assert (
        render_html(f"**a**\n\n{pathological_text}")
        == f"<p><strong>a</strong></p><p>{'[' * 500}&lt;b&gt;**a**</p>"
    )


def test_a_very_long_paragraph_is_formatted_throughout():
    line = "Some <strong>bold</strong> words."
    assert render_html("Some **bold** words.\n" * 600) == f"<p>{'<br>'.join([line] * 600)}</p>"


def test_a_table_right_after_a_list_is_a_table():
    assert "</ul><table>" in render_html("- a\n| b | c |\n|---|---|\n| 1 | 2 |")


def test_an_ampersand_in_a_url_is_escaped_once():
    html = render_html("[q](https://a.example/?x=1&amp;y=2&copy=3)")
    assert parse_elements(html)[1][1]["href"] == "https://a.example/?x=1&y=2&copy=3"


def test_code_is_rendered_plain_after_a_highlighting_timeout(monkeypatch):
    monkeypatch.setattr(highlighting, "MAX_CPU_SECONDS_PER_REPLY", 1e-12)
    assert render_html("```python\nx = 1\n```") == render_html("```\nx = 1\n```")


def test_rendering_is_thread_safe():
    with ThreadPoolExecutor(4) as pool:
        rendered_html = list(pool.map(render_html, [case["markdown"] for case in CASES] * 10))
    assert rendered_html == [case["panel"] for case in CASES] * 10


BLOCKS = [
    "Some text.",
    "## Title",
    "#word",
    "- a\n- b",
    "- a\n  - b\n    - c\n- d",
    "1. a\n   - b\n2. c",
    "1. a\n\n   more\n2. b",
    "1. a\n   ```sh\n   ls\n\n   ```\n2. b",
    "> quoted\n> - item",
    "```\n# code\n- code\n```",
    "\n| a | b |\n|---|---|\n| 1 | 2 |\n",
    "***",
]


@deterministic_settings
@given(st.lists(st.tuples(st.sampled_from(BLOCKS), st.sampled_from(["\n", "\n\n"])), max_size=6))
def test_blocks_nest_as_in_commonmark(blocks):
    def list_block_tags(html):
        return re.findall(r"<(/?(?:h\d|hr|p|ul|ol|li|blockquote|pre|table|tr))\b", html)

    text = "".join(block + separator for block, separator in blocks)
    assert list_block_tags(render_html(text)) == list_block_tags(MarkdownIt().enable("table").render(text))
