"""Fuzzes the parsers of user message text."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges import pairing
from chat.inbound.actions import IncomingMessage, receive_message
from chat.markdown.blocks import BlockParser
from chat.models import Message, Place
from chat.search.words import tokenize_text
from chat.tickets.request_parser import parse_worker_request
from chat.utils.control_parser import parse_control
from chat.utils.errors import InvalidRequestError
from chat.utils.tag_parser import build_topic_key
from chat.utils.text import normalize_unicode
from tests.fuzz.inputs import build_text_strategy, fuzz_settings
from tests.support.markdown_samples import MARKUP
from tests.support.stream import OWNER

TAGS = ("@", "@web", " @设计", '@"', "`", "```", "\n", " ", "://", "def f(", "\u0301")
CONTROLS = ("stop", "allow", "all", "deny", "merge", "new chat", "同意", "#", "7", "７", " ", "。")
REQUESTS = (
    "start a new worker",
    " to ",
    " with ",
    "model ",
    "gpt",
    '"',
    "请",
    "用",
    "模型",
    "开一个工单",
    "：",
    ". ",
)


@fuzz_settings
@given(build_text_strategy(*TAGS, *CONTROLS, *REQUESTS), st.lists(build_text_strategy("web"), max_size=2))
def test_any_message_is_stored_or_rejected(isolate_example, text, tags):
    with isolate_example():
        try:
            message, _ = receive_message(IncomingMessage(Place.get_panel(), OWNER, text, tags, quote=text))
        except InvalidRequestError:
            assert not Message.objects.exists()
        else:
            assert message.kind == Message.Kind.CONTROL or message.turns.exists()


@fuzz_settings
@given(build_text_strategy(*CONTROLS))
def test_a_control_is_never_part_of_a_longer_message(text):
    if control := parse_control(text):
        assert 0 <= control.number < 10**15
    assert parse_control(f"do not {text}") is None


@fuzz_settings
@given(st.sampled_from(["", "start a new worker", "开一个工单"]), build_text_strategy(*REQUESTS))
def test_a_workers_task_is_a_subsequence_of_the_message(prefix, suffix):
    request, remaining_characters = parse_worker_request(prefix + suffix), iter(prefix + suffix)
    assert request is None or all(character in remaining_characters for character in request.task)
    assert parse_worker_request(f"    {prefix}{suffix}") is None


@fuzz_settings
@given(build_text_strategy(*MARKUP))
def test_the_block_parser_preserves_the_order_of_letters(text):
    def get_block_text(block):
        return block.language + "".join(block.lines) + "".join(map(get_block_text, block.children))

    text = f"{text}\nlast"
    parsed_text, remaining_characters = get_block_text(BlockParser(text).document), iter(text)
    assert all(character in remaining_characters for character in parsed_text if character.isalpha())
    assert parsed_text.endswith("last")


@fuzz_settings
@given(st.integers(190, 200), st.text("eＡ\u0301\u0316\u1100\u1161\u11a8\uff76\uff9e ", max_size=20))
def test_chunked_normalization_equals_nfkc_of_the_whole_text(padding_length, suffix):
    text = "x" * padding_length + suffix
    assert normalize_unicode(text) == unicodedata.normalize("NFKC", text)


@pytest.mark.parametrize("normalize", [build_topic_key, tokenize_text, pairing.normalize_code])
def test_a_long_sequence_of_combining_marks_is_processed_in_linear_time(normalize):
    """With quadratic complexity, this input would take about 15 minutes."""
    assert "".join(normalize("a" + "\u0315" * 500_000 + "\u0316" * 500_000 + "z")).lower().endswith("z")
