import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.splitting import TextBlock, get_utf16_length, split_blocks
from tests.support.markdown_samples import deterministic_settings


def test_a_block_that_fits_in_one_message_is_not_split():
    assert split_blocks([TextBlock("a"), TextBlock("b"), TextBlock("cccc\ndddd")], 10) == [
        "a\n\nb",
        "cccc\ndddd",
    ]


def test_a_long_line_is_split_at_a_sentence_or_word_boundary():
    assert split_blocks([TextBlock("One and two. Three and four and five")], 20) == [
        "One and two. ",
        "Three and four and ",
        "five",
    ]
    assert split_blocks([TextBlock("第一句话说完了。第二句话")], 10) == ["第一句话说完了。", "第二句话"]


def test_an_emoji_counts_as_two_utf16_units_and_is_not_split():
    assert split_blocks([TextBlock("ab👩\u200d💻cd")], 6) == ["ab", "👩\u200d💻c", "d"]


def test_a_limit_too_small_for_the_code_fence_is_rejected():
    with pytest.raises(ValueError, match="no room"):
        split_blocks([TextBlock("code", prefix="```\n", suffix="\n```")], 8)


@deterministic_settings
@given(st.lists(st.text("ab 。\n😀", max_size=60), max_size=5), st.integers(2, 30))
def test_every_message_fits_and_no_text_is_lost(texts, limit):
    messages = split_blocks([TextBlock(text) for text in texts], limit)
    assert all(message.strip() and get_utf16_length(message) <= limit for message in messages)
    assert "".join("".join(messages).split()) == "".join("".join(texts).split())


@deterministic_settings
@given(st.lists(st.text("a \t😀", max_size=8), min_size=1, max_size=30), st.integers(18, 60))
def test_lines_between_a_prefix_and_a_suffix_are_preserved(lines, limit):
    messages = split_blocks([TextBlock("\n".join(lines), prefix="<", suffix=">")], limit)
    assert all(
        message[0] + message[-1] == "<>" and get_utf16_length(message) <= limit for message in messages
    )
    assert [line for message in messages for line in message[1:-1].split("\n")] == lines
