"""Paths, formulas and identifiers are shown as written, and Markdown escapes still work."""

import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.markdown import render_html
from chat.markdown.streaming import StreamRenderer
from chat.utils.text import escape_markdown, format_code_span
from tests.support.markdown_samples import LITERAL_TEXTS, deterministic_settings


def get_visible_text(html):
    return unescape(re.sub(r"<[^>]*>", "", html.replace("<br>", "\n")))


@pytest.mark.parametrize("text", LITERAL_TEXTS)
def test_text_is_shown_as_written(text):
    assert get_visible_text(render_html(text)) == text


@pytest.mark.parametrize(
    "text", [r"See D:\shop\.cache\_old and \(S = \{1, 2\}\) here", "\\[\na \\\\\n- b_{1}\n\\]"]
)
def test_every_prefix_of_a_streaming_reply_keeps_its_backslashes(text):
    renderer, stable_html = StreamRenderer(), ""
    for end in range(3, len(text) + 1):
        new_stable_html, tail_html = renderer.render(text[:end])
        stable_html += new_stable_html
        assert get_visible_text(stable_html + tail_html) == text[:end].rstrip()


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (r"\*a\* \_b\_ \`c\` \~\~d\~\~ snake\_case", "*a* _b_ `c` ~~d~~ snake_case"),
        (r"\[1\] \[not a link\](x) [a]\(b\)", "[1] [not a link](x) [a](b)"),
        (r"1\. one", "1. one"),
        ("a\n\\- b\n\\+ c\n\\# d\n\\> e\n2\\) f", "a\n- b\n+ c\n# d\n> e\n2) f"),
        (r"\<T\> \$5 a\|b \&amp; \\", "<T> $5 a|b &amp; \\"),
        ("hard\\\nbreak", "hard\nbreak"),
        (r"D:\shop\_old is \*not\* bold", r"D:\shop\_old is *not* bold"),
    ],
)
def test_a_markdown_escape_still_works(markdown, expected):
    assert get_visible_text(render_html(markdown)) == expected


@pytest.mark.parametrize("content", ["D:\\shop\\_old", "D:\\shop\\", r"\(a_1 * b\)", "$5", "*.py"])
def test_bold_works_around_literal_text(content):
    expected = f"<p><strong>{content}</strong> and <strong>{content}</strong></p>"
    assert render_html(f"**{content}** and **{content}**") == expected


def test_a_link_url_may_escape_its_parentheses():
    assert 'href="https://a.example/a_(b)"' in render_html(r"[a](https://a.example/a_\(b\))")


FRAGMENTS = [*"\\`*_[]()~|&<>$.:%{}^=!- aD1文", "D:", "%T%", "amp;", " .."]


@deterministic_settings
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=24).map("".join) | st.sampled_from(LITERAL_TEXTS))
def test_escaped_text_is_shown_exactly(text):
    assert get_visible_text(render_html(f"x {escape_markdown(text)} x")) == f"x {' '.join(text.split())} x"


@pytest.mark.parametrize("text", ["D:_old", "._x", "..*", "%TEMP%_x", "[x^2]", r"$a\b$", r"\(a\)"])
def test_escaped_text_is_not_parsed_as_a_path_or_a_formula(text):
    assert get_visible_text(render_html(escape_markdown(text))) == text


@pytest.mark.parametrize("code", ["a", "`a`", "a``b", "D:\\shop\\"])
def test_a_code_span_holds_any_line(code):
    assert render_html(format_code_span(code)) == f"<p><code>{code}</code></p>"
