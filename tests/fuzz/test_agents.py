"""Fuzzes model and agent output. A parser must return correctly typed events, or raise its declared error."""

import asyncio
import json
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from acp import schema
from aiohttp import web
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from chat.agents.acp.client import EventCollector
from chat.agents.acp.tools import ToolCall
from chat.agents.driver import AgentError, DriverConfig, Prompt, TextDelta, ToolResult, Usage
from chat.agents.model.driver import ModelDriver
from chat.agents.pi.reply import PiEventReader
from chat.agents.pi.tools import build_tool_request
from chat.agents.process import AgentProcess
from chat.agents.provider_errors import format_provider_error
from chat.agents.reasoning import ReasoningFilter
from chat.autotag.batches import Batch
from chat.dispatch.permissions import FileScope, PermissionDecision, evaluate_tool_request
from chat.tickets.orchestrator.assessment import MAX_SUBTASKS, parse_assessment
from chat.utils.errors import InvalidRequestError
from tests.fakes.loopback import LoopbackServer
from tests.fuzz.inputs import DEEPLY_NESTED_JSON, build_text_strategy, fuzz_settings, mutate_document
from tests.support.waiting import TIMEOUT_SECONDS

PROSE_STRATEGY = build_text_strategy("{", "}", "[", "]", '"', ":", "```json\n", '"message"', "1")
ASSESSMENTS = (
    {"action": "accept", "reason": "r", "title": "t"},
    {"action": "split", "tickets": [{"title": "a", "task": "a"}, {"title": "b", "task": "b"}]},
    {"action": "attach", "reason": "r", "ticket": 12},
)
CHUNKS = (
    {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]},
    {"choices": [{"message": {"content": [{"type": "text", "text": "a"}]}}]},
    {"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 1, "completion_tokens": 2}},
)
PARTS = [{"type": "text", "text": "a"}]
USAGE = {"input": 1, "cacheRead": 2, "output": 3, "cost": {"total": 0.5}}
PI_EVENTS = (
    {"type": "message_update", "assistantMessageEvent": {"type": "text_delta", "delta": "a"}},
    {"type": "message_end", "message": {"role": "assistant", "content": PARTS, "usage": USAGE}},
    {"type": "message_end", "message": {"role": "assistant", "stopReason": "error", "errorMessage": "no"}},
    {"type": "tool_execution_end", "toolCallId": "c", "result": {"content": PARTS}, "isError": False},
)
PI_ARGUMENTS = {"path": "a", "command": "ls", "content": "b", "edits": [{"oldText": "a", "newText": "b"}]}
ACP_CALL = {
    "sessionUpdate": "tool_call",
    "toolCallId": "c",
    "title": "t",
    "kind": "edit",
    "status": "completed",
    "rawInput": {"path": "/a", "command": ["ls"]},
    "rawOutput": "b",
    "locations": [{"path": "/a"}],
    "content": [{"type": "diff", "path": "/a", "newText": "b"}, {"type": "content", "content": PARTS[0]}],
}
ACP_UPDATES = (
    ACP_CALL,
    ACP_CALL | {"sessionUpdate": "tool_call_update", "rawInput": {"path": "/a"}},
    {"sessionUpdate": "agent_message_chunk", "content": PARTS[0], "messageId": "m"},
)


def assert_event_types(events):
    for event in events:
        match event:
            case TextDelta(text) | ToolResult(_, text):
                assert isinstance(text, str)
            case Usage():
                assert all(isinstance(getattr(event, field.name), int | float) for field in fields(event))


def build_driver_config(**overrides):
    return DriverConfig("model", "context", "holder", **overrides)


@fuzz_settings
@given(PROSE_STRATEGY, mutate_document(*ASSESSMENTS))
@example(DEEPLY_NESTED_JSON, ASSESSMENTS[0])
def test_an_assessment_is_valid_or_rejected(prose, assessment_json):
    with suppress(InvalidRequestError):
        assessment = parse_assessment(prose + json.dumps(assessment_json))
        assert len(assessment.subtasks) <= MAX_SUBTASKS
        assert all(subtask.title.strip() for subtask in assessment.subtasks)
        assert 0 <= (assessment.ticket or 0) < 10**15


@fuzz_settings
@given(PROSE_STRATEGY, mutate_document({"assignments": [{"id": "m", "topics": ["web"]}]}))
def test_labels_contain_only_ids_from_the_batch(prose, labels_json):
    with suppress(ValueError):
        assert Batch("", {"m": 1}, {"web": 2}).parse_labels(prose + json.dumps(labels_json)) in ({}, {1: [2]})


@fuzz_settings
@given(PROSE_STRATEGY, mutate_document({"error": {"message": '{"detail": "no"}'}}))
def test_a_formatted_provider_error_is_never_longer_than_its_input(prose, body):
    error_text = prose + json.dumps(body)
    assert 0 < len(format_provider_error(error_text)) <= len(error_text)


@fuzz_settings
@given(
    st.lists(
        build_text_strategy("<think>", "</think>", "<thought>", "</thought>", "<", "think", ">", "\n", " ")
    )
)
def test_the_reasoning_filter_output_does_not_depend_on_chunk_boundaries(chunks):
    def filter_reasoning(chunks):
        reasoning_filter = ReasoningFilter()
        return "".join(map(reasoning_filter.feed, chunks)) + reasoning_filter.finish()

    assert filter_reasoning(chunks) == filter_reasoning(["".join(chunks)])


def test_long_leading_whitespace_or_reasoning_is_filtered_in_linear_time():
    """With quadratic complexity, each input would take many minutes."""
    for chunks in ([" " * 20] * 300_000, ["<think></think>" * 600_000]):
        reasoning_filter = ReasoningFilter()
        assert "".join(map(reasoning_filter.feed, [*chunks, "answer"])).strip() == "answer"


class RawModel(LoopbackServer):
    body = b""

    def build_application(self):
        async def handle_request(request):
            return web.Response(body=self.body, content_type="text/event-stream")

        application = web.Application()
        application.router.add_post("/chat/completions", handle_request)
        application.router.add_get("/models", handle_request)
        return application


def test_any_completion_stream_or_model_list_is_parsed_or_raises_agent_error(monkeypatch):
    monkeypatch.setattr("chat.agents.model.driver.RETRY_DELAYS_SECONDS", ())

    async def run_driver(url):
        driver = ModelDriver(build_driver_config(base_url=url))
        with suppress(AgentError):
            assert_event_types([event async for event in driver.run(Prompt("hi"))])
        with suppress(AgentError):
            assert all(isinstance(model_info.id, str) for model_info in await driver.list_models())
        await driver.close()

    event = mutate_document(*CHUNKS).map(lambda chunk: f"data: {json.dumps(chunk)}\n\n".encode())
    stream = st.lists(event | st.binary(max_size=8), max_size=2).map(b"".join)
    model_lists = mutate_document({"data": [{"id": "m", "name": "n", "supported_parameters": ["reasoning"]}]})

    @fuzz_settings
    @given(
        stream.map(lambda events: events + b"data: [DONE]\n") | model_lists.map(json.dumps).map(str.encode)
    )
    @example(f"data: {DEEPLY_NESTED_JSON}\n".encode())
    @example(DEEPLY_NESTED_JSON.encode())
    @example(b'data: {"usage": {"prompt_tokens": 1e999}}\n')
    def check_body(body):
        model.body = body
        model.call(run_driver(model.url))

    with RawModel() as model:
        check_body()


@fuzz_settings
@given(st.lists(mutate_document(*PI_EVENTS), min_size=1, max_size=3))
def test_any_pi_event_is_parsed_or_ignored(lines):
    reader = PiEventReader()
    assert_event_types([event for line in lines for event in reader.read(line)])
    assert isinstance(reader.failure, str)


@fuzz_settings
@given(st.sampled_from(["read", "write", "edit", "bash", "other"]), mutate_document(PI_ARGUMENTS))
def test_any_pi_tool_arguments_produce_a_displayable_request(tool, arguments):
    request = build_tool_request({"id": "c", "tool": tool, "input": arguments}, Path("/w"), Path("/h"), print)
    assert isinstance(request.subject + request.preview, str)
    assert request.path is None or (request.path.is_absolute() and ".." not in request.path.parts)


@fuzz_settings
@given(st.lists(mutate_document(*ACP_UPDATES), min_size=1, max_size=2))
def test_any_schema_valid_acp_update_is_parsed_and_its_tool_call_evaluated(updates):
    collector = EventCollector("s")
    for raw_update in updates:
        try:
            update = schema.SessionNotification.model_validate(
                {"sessionId": "s", "update": raw_update}
            ).update
        except ValidationError:
            continue
        collector.handle_update(update)
        if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            (call := ToolCall(update.tool_call_id)).merge(update)
            assert (
                evaluate_tool_request(
                    call.build_request(print), "read-only", FileScope(Path("/w"), Path("/input"))
                )
                is PermissionDecision.DENY
            )
    assert_event_types(collector.events.get_nowait() for _ in range(collector.events.qsize()))


async def test_a_line_that_is_not_a_json_object_is_skipped(tmp_path):
    invalid_lines = [DEEPLY_NESTED_JSON.encode(), b"\xff\0", b"9" * 5_000, b"[]", b"{"]
    (output_path := tmp_path / "output").write_bytes(b"\n".join([*invalid_lines, b'{"type": "last"}\n']))
    process = AgentProcess(build_driver_config())
    await process.start(["cat", str(output_path)])
    try:
        assert await asyncio.wait_for(process.receive(), TIMEOUT_SECONDS) == {"type": "last"}
    finally:
        await process.terminate()
