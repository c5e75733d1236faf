import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.markdown import render_html, streaming
from chat.markdown.streaming import StreamRenderer
from tests.support.markdown_samples import CASES, deterministic_settings


def render_incrementally(text, chunk_size):
    """Return the panel's HTML after `text` has arrived in chunks of `chunk_size` characters."""
    renderer = StreamRenderer()
    stable_html = tail_html = ""
    for end in range(chunk_size, len(text) + chunk_size, chunk_size):
        new_stable_html, tail_html = renderer.render(text[:end])
        stable_html += new_stable_html
    return stable_html + tail_html


def test_a_finished_block_is_sent_once():
    renderer = StreamRenderer()
    assert renderer.render("One **tw") == ("", "<p>One **tw</p>")
    assert renderer.render("One **two**\n\nThr") == ("<p>One <strong>two</strong></p>", "<p>Thr</p>")
    assert renderer.render("One **two**\n\nThr") == ("", "<p>Thr</p>")


@deterministic_settings
@given(st.lists(st.sampled_from([case["markdown"] for case in CASES]), max_size=4), st.integers(3, 40))
def test_incremental_rendering_equals_rendering_the_whole_text(blocks, chunk_size):
    text = "\n\n".join(blocks)
    assert render_incrementally(text, chunk_size) == render_html(text)


@pytest.mark.parametrize(
    ("prefix", "unit", "expected_tag"),
    [
        ("```\n", "# 文\n", "pre"),
        ("```\n", "文", "pre"),
        ("1. Run:\n   ```\n", "   # 文\n", "pre"),
        ("> ```\n", "> # 文\n", "pre"),
        ("", "    文\n", "pre"),
        ("", "some 文 words ", "p"),
        ("", "文", "p"),
        ("", "- item 文\n", "ul"),
        ("- top\n", "    - item 文\n", "ul"),
        ("", "> line 文\n", "blockquote"),
        ("a | b\n--|--\n", "cell | 文\n", "table"),
    ],
)
def test_a_long_block_is_rendered_in_bounded_segments_and_keeps_its_block_type(
    prefix, unit, expected_tag, monkeypatch
):
    lengths = []
    monkeypatch.setattr(streaming, "render_html", lambda text: lengths.append(len(text)) or render_html(text))
    repeat_count = 9000 // len(unit)

    html = render_incrementally(prefix + unit * repeat_count, 450)

    assert max(lengths) <= streaming.MAX_TAIL_CHARACTERS + 450
    assert (
        "".join(re.findall(rf"<{expected_tag}>.*?</{expected_tag}>", html, re.DOTALL)).count("文")
        == repeat_count
    )
    assert expected_tag == "pre" or "<pre>" not in html
