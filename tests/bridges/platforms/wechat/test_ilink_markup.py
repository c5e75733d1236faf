"""How WeChat's Markdown renderer displays an iLink reply."""

import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bridges.platforms.wechat.ilink import SPEC
from bridges.splitting import get_utf16_length
from tests.fakes.transport_context import RecordingContext
from tests.support.markdown_samples import (
    LITERAL_TEXTS,
    deterministic_settings,
    parametrize_cases,
    random_markdown,
)
from tests.support.wechat_transport import build_transport

CLIENT_PARSER = (
    MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"]).disable("entity")
)


def render_parts(markdown, tags=()):
    return build_transport(SPEC, RecordingContext(), {}).render(markdown, tags)


def get_visible_text(part):
    """WeChat decodes no entities, and hides the rest of a line after a `<` outside code."""
    html = CLIENT_PARSER.render(part)
    assert "&lt;" not in re.sub(r"<code[^>]*>.*?</code>", "", html, flags=re.DOTALL), part
    return unescape(re.sub(r"<[^>]*>", "", html)).strip()


@parametrize_cases
def test_each_markdown_case_renders_as_expected(case):
    assert render_parts(case["markdown"]) == [case["ilink"]]


@pytest.mark.parametrize("text", LITERAL_TEXTS)
def test_text_that_only_resembles_markdown_is_displayed_unmodified(text):
    (part,) = render_parts(text)
    assert get_visible_text(part) == text


def test_a_less_than_sign_is_replaced_only_outside_code():
    markdown = "使用率<80%时**正常**，见 `List<T>`\n\n```sh\nsort < in.txt\n```"
    assert render_parts(markdown) == [markdown.replace("<80", "＜80")]


def test_the_topic_prefix_is_escaped_and_separated_from_a_code_fence():
    assert render_parts("```\nls\n```", ["a<b"]) == ["「a＜b」\n\n```\nls\n```"]


def test_long_code_and_long_tables_are_reopened_in_each_part():
    lines = [f"sort < in{number}.txt" for number in range(200)]
    parts = render_parts("```\n" + "\n".join(lines) + "\n```")
    assert len(parts) > 1 and "\n".join(map(get_visible_text, parts)).split("\n") == lines

    parts = render_parts("n | square\n-|-\n" + "".join(f"{n} | {n * n}\n" for n in range(300)))
    assert len(parts) > 1 and all(part.startswith("| n | square |\n| --- | --- |\n") for part in parts)
    assert sum(part.count("\n") - 1 for part in parts) == 300


def test_a_code_span_longer_than_a_message_stays_code():
    parts = render_parts("**`" + "a<b " * 900 + "c`**")
    assert "".join(map(get_visible_text, parts)).count("<") == 900


@deterministic_settings
@given(random_markdown, st.sampled_from([1, 60]))
def test_every_part_is_within_the_length_limit_and_fully_visible(text, repeat_count):
    parts = render_parts(text * repeat_count, ["设计"])
    assert bool(parts) == bool(text.strip())
    for part in parts:
        assert part.strip() and get_utf16_length(part) <= 1800
        get_visible_text(part)
