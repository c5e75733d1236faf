import asyncio
import base64
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.agents.driver import AgentError, DiscardText, DriverConfig, Image, Prompt, TextDelta
from chat.agents.model import driver as model_driver
from chat.agents.model.driver import ModelDriver
from chat.agents.reasoning import ReasoningFilter
from tests.fakes.model import Disconnect, FakeModel, Reasoning, ScriptedFailure
from tests.support.agents import PIXEL_PNG


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr(model_driver, "RETRY_DELAYS_SECONDS", (0, 0, 0))


async def request_reply(model, prompt=None, /, **changes):
    endpoint = {"model": model.name, "base_url": model.base_url, "api_key": model.api_key}
    driver, text = ModelDriver(DriverConfig("model", "context", "holder", **endpoint | changes)), ""
    try:
        async for event in driver.run(prompt or Prompt("go")):
            if isinstance(event, TextDelta):
                text += event.text
            elif isinstance(event, DiscardText):
                text = text[: -event.character_count]
    finally:
        await driver.close()
    return text


async def test_reasoning_is_not_the_answer(model):
    model.on(
        "go", [Reasoning("hmm"), "<thi", 0.02, "nk>let me see</th", 0.02, "ink>\n\n", "Use a `<think>` tag."]
    )
    assert await request_reply(model) == "Use a `<think>` tag."


@pytest.mark.parametrize("chunks", [[Reasoning("only this")], ["<think>never closed"], [" \n"]])
async def test_a_reply_with_no_answer_is_a_failure(model, chunks):
    model.on("go", chunks)
    with pytest.raises(AgentError, match="without an answer"):
        await request_reply(model)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.sampled_from(["<b>", "好", "    indented", "<thinker> is a tag"]),
    st.booleans(),
    st.sets(st.integers(0, 40)),
)
def test_the_answer_is_independent_of_chunk_boundaries(answer, has_reasoning, split_offsets):
    text, reasoning_filter = (
        ("\n<think>a < b</think>\n\n" if has_reasoning else "") + answer,
        ReasoningFilter(),
    )
    boundaries = [0, *sorted(split_offsets), 99]
    chunks = [text[start:end] for start, end in pairwise(boundaries)]
    assert "".join(map(reasoning_filter.feed, chunks)) + reasoning_filter.finish() == answer


async def test_transient_errors_are_retried_and_partial_text_is_discarded(model):
    model.on("go", ScriptedFailure(500), ScriptedFailure(429), ["half", Disconnect()], "whole")
    assert await request_reply(model) == "whole"


@pytest.mark.parametrize(
    ("failure", "request_count"),
    [
        (ScriptedFailure(503), 4),
        (ScriptedFailure(400), 1),
        (ScriptedFailure(429, headers={"Retry-After": "3600"}), 1),
    ],
)
async def test_retries_are_bounded(model, failure, request_count):
    model.on("go", failure)
    with pytest.raises(AgentError, match=f"answered {failure.status}: scripted failure"):
        await request_reply(model)
    assert len(model.requests) == request_count


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"api_key": "wrong"}, "Check the API key"),
        ({"model": "other"}, "Check the base URL and model.*does not exist"),
    ],
)
async def test_an_invalid_setting_is_named_in_the_error(model, changes, expected_error):
    with pytest.raises(AgentError, match=expected_error):
        await request_reply(model, **changes)


class ChunkedErrorModel(FakeModel):
    async def _handle_completion(self, request):
        response = web.StreamResponse(status=402, headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for chunk in (b'{"error": {"mess', b'age": "Out of credit."}}'):
            await response.write(chunk)
            await asyncio.sleep(0.05)
        return response


async def test_a_chunked_error_response_is_read_completely():
    with ChunkedErrorModel() as model, pytest.raises(AgentError, match=r"402: Out of credit\.$"):
        await request_reply(model)


async def test_a_connection_error_names_the_endpoint(model):
    model.stop_listening()
    with pytest.raises(AgentError, match=r"connection to 127\.0\.0\.1 failed"):
        await request_reply(model)


async def test_history_keeps_the_newest_turns_and_shrinks_after_a_context_overflow(model):
    model.on("go", ScriptedFailure(400, "the request exceeds the available context size"), "ok")
    history = [(f"{number}".ljust(10_000), "answer") for number in range(9)]
    await request_reply(model, Prompt("go", history=history))
    sent_prompts = [
        [message["content"].strip() for message in request["messages"][::2]] for request in model.requests
    ]
    assert sent_prompts == [["5", "6", "7", "8", "go"], ["7", "8", "go"]]


async def test_a_model_that_rejects_images_gets_a_note_instead(model):
    model.on("go", ScriptedFailure(400, "unknown variant image_url"), "ok")
    assert (
        await request_reply(model, Prompt("go", [Image("image/png", base64.b64encode(PIXEL_PNG).decode())]))
        == "ok"
    )
    assert "images were left out" in model.prompts[-1]


async def test_a_very_long_line_is_read_completely(model):
    model.on("go", text := "行\u2028" * 150_000 + "end")
    assert await request_reply(model) == text
