"""A closing `</think>` tag removes the reasoning before it. A mention of the tag removes nothing."""

import pytest

from chat.agents.driver import DiscardText
from chat.agents.reply_writer import ReplyWriter


def write_message(chunks):
    """Write `chunks` as the second message of a turn, and return that message's text."""
    writer, text = ReplyWriter(), ""
    for message in (["Earlier."], chunks):
        for event in [*(event for chunk in message for event in writer.write(chunk)), *writer.end_message()]:
            text = text[: -event.character_count] if isinstance(event, DiscardText) else text + event.text
    return text.removeprefix("Earlier.\n\n")


def list_splits(text):
    return [list(text), *([text[:index], text[index:]] for index in range(len(text)))]


@pytest.mark.parametrize(
    "reasoning",
    [
        "They want a sum.\n</think>\n\n",
        "They want a sum.\r\n</think>\r\n",
        "They want a sum.</think>",
        "They want a sum. </think>\n\n",
        "a sum</think>",
        "用户想要求和。</think>",
        "用户想要求和</think>\n\n",
        "</think>\n\n",
        "Try\n```py\n2 + 2\n```\nand mention `<think>` and `</think>`.\n</think>\n\n",
    ],
)
def test_reasoning_without_an_opening_tag_is_removed(reasoning):
    answer = "It is 4.\n</think>\n\nOnly the first tag counts."
    assert {write_message(chunks) for chunks in list_splits(reasoning + answer)} == {answer}


@pytest.mark.parametrize(
    "answer",
    [
        "The tag </think> ends the reasoning.",
        "It ends with </think>\n\nThen comes the answer.",
        "</think> is the closing tag.",
        "Split at `done.</think>` and keep the rest.",
        'Call text.split("</think>") first.',
        "用</think>标签结束思考。",
        "The closing tag is:\n\n</think>\n\nPut it last.",
        "Like this.\n\n```\nhmm\n</think>\n\nanswer\n```",
        "Like this.\n\n~~~~\n~~~\nhmm.</think>answer\n~~~~",
        "Like this.\n\n    hmm.\n    </think>\n    answer",
        "Like this.\n\n    hmm.</think>answer",
        "It printed\n> hmm.\n> </think>\n> answer",
        "It printed\n<think>\nhmm\n</think>\n\nanswer",
        "The last line is\n</think>",
    ],
)
def test_an_answer_that_mentions_the_tag_is_unchanged(answer):
    assert {write_message(chunks) for chunks in list_splits(answer)} == {answer}


def test_a_message_with_very_many_tags_is_read_to_its_end():
    """A quadratic algorithm would take many minutes on this input."""
    chunks = ["a `</think>` b\n"] * 100_000
    assert write_message(chunks) == "".join(chunks)
