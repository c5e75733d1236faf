"""A reply that ends abnormally is retried or marked as incomplete, and never includes reasoning."""

import json

import pytest

from chat.agents.driver import AgentError
from chat.agents.oneshot import request_completion
from chat.models import Agent, Turn
from tests.fakes.model import FinishReason, Reasoning, ScriptedToolCall
from tests.support.agents import configure_agent
from tests.support.drivers import parametrize_all_drivers, parametrize_drivers
from tests.support.stream import request_reply

PARTIAL_TEXT = "Run this:\n```sh\nrm -rf /tmp/build"


@parametrize_drivers("pi", "dsh", "model")
async def test_a_length_limit_is_reported_outside_the_unfinished_code_block(configured_entry, model):
    model.on("clean", [PARTIAL_TEXT, FinishReason("length")])
    text = (await request_reply("clean")).text
    assert text.startswith(f"{PARTIAL_TEXT}\n```\n\n(The ")
    assert (text.count(PARTIAL_TEXT), "limit" in text) == (1, True)


@parametrize_drivers("pi", "dsh", "model")
async def test_an_abnormal_finish_reason_fails_the_turn_and_keeps_the_text(configured_entry, driver, model):
    for reason in ("content_filter", "insufficient_system_resource", "brand_new_reason"):
        model.on("clean", [PARTIAL_TEXT, FinishReason(reason)])
        reply = await request_reply("clean")
        assert (reply.kind, reason in reply.text) == ("error", True)
        # DSH sends only complete messages.
        assert reply.text.count(PARTIAL_TEXT) == (0 if driver == "dsh" else 1)
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_drivers("pi", "model")
async def test_a_missing_finish_reason_is_reported(configured_entry, model):
    model.on("clean", [PARTIAL_TEXT, FinishReason(None)])
    text = (await request_reply("clean")).text
    assert (text.count(PARTIAL_TEXT), "finish_reason" in text) == (1, True)


@parametrize_drivers("model")
@pytest.mark.parametrize("reason", ["insufficient_system_resource", "network_error", "error"])
async def test_a_transient_finish_reason_is_retried(configured_entry, model, reason):
    model.on("clean", [PARTIAL_TEXT, FinishReason(reason)], "Whole.")
    assert (await request_reply("clean")).text == "Whole."


@parametrize_drivers("model")
async def test_other_names_for_a_normal_finish_get_no_note(configured_entry, model):
    for reason in ("eos", "eos_token", "end_turn", "stop_sequence", "STOP"):
        model.on("clean", ["Whole.", FinishReason(reason)])
        assert (await request_reply("clean")).text == "Whole."


@parametrize_drivers("model")
async def test_a_tool_call_from_an_endpoint_is_not_a_complete_answer(configured_entry, model):
    model.on("clean", ["Let me look.", ScriptedToolCall("bash", command="ls")])
    reply = await request_reply("clean")
    assert (reply.kind, "tool_calls" in reply.text, "Let me look." in reply.text) == ("error", True, True)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("max_tokens", "limit"),
        ("max_turn_requests", "limit"),
        ("cancelled", "before it had finished"),
        ("refusal", "refused"),
        ("brand_new_reason", "brand_new_reason"),
        (None, "stopReason"),
    ],
)
async def test_an_abnormal_acp_stop_reason_is_reported_and_fails_a_one_shot_call(
    turn_dispatcher, acp_entry, acp_env, model, reason, expected
):
    await configure_agent(acp_entry, env=acp_env(stopReason=reason))
    model.on("clean", PARTIAL_TEXT)
    text = (await request_reply("clean")).text
    assert (PARTIAL_TEXT in text, expected in text) == (True, True)
    with pytest.raises(AgentError, match=expected):
        await request_completion(await Agent.objects.with_secrets().aget(), "holder", "", "clean")


@pytest.mark.parametrize(
    ("driver", "reason", "expected"),
    [
        pytest.param("pi", "length", "limit", marks=pytest.mark.pi),
        ("model", "length", "limit"),
        ("model", "content_filter", "content_filter"),
        ("model", None, "finish_reason"),
    ],
)
async def test_an_incomplete_one_shot_answer_is_an_error(configured_entry, model, reason, expected):
    model.on("sort", ['A draft: {"action": "accept"}. But wait', FinishReason(reason)])
    with pytest.raises(AgentError, match=expected):
        await request_completion(await Agent.objects.with_secrets().aget(), "holder", "", "sort")


@parametrize_drivers("acp")
async def test_a_worker_that_reached_a_limit_has_not_finished_its_ticket(configured_entry, acp_env, model):
    await configure_agent(configured_entry, env=acp_env(stopReason="max_turn_requests"))
    model.on("the parser", "Half of it.")
    reply = await request_reply("start a new worker to rewrite the parser")
    assert ("limit" in reply.text, "Half of it." in reply.text) == (True, True)
    assert (await Turn.objects.aget(ticket__isnull=False)).state == "failed"


@parametrize_drivers("pi")
async def test_a_truncated_attempt_that_pi_repeats_after_compaction_is_dropped(
    configured_entry, model, tmp_path
):
    path = tmp_path / "pi-config" / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"compaction": {"keepRecentTokens": 1}}))
    await request_reply("hello")
    model.on("clean", [PARTIAL_TEXT, FinishReason("length")], "A summary.")
    model.on("was compacted", "Whole.")
    assert (await request_reply("clean")).text == "Whole."


@parametrize_all_drivers
async def test_inline_reasoning_is_removed_and_a_mention_of_its_tag_is_kept(configured_entry, model):
    model.on("unopened", ["They want a sum.", 0.02, "\n</th", 0.02, "ink>", 0.02, "\n\nIt is 4."])
    model.on("enclosed", ["<think>They want a sum.</think>\n\n", "It is 4."])
    model.on("mention", mention := "Split at </think> like so:\n```\nhmm\n</think>\n\nanswer\n```")
    model.on("separate", [Reasoning("hmm"), transcript := "It printed\n</think>\n\nand stopped."])
    texts = [
        (await request_reply(trigger)).text for trigger in ("unopened", "enclosed", "mention", "separate")
    ]
    assert texts == ["It is 4.", "It is 4.", mention, transcript]


@parametrize_drivers("pi", "acp")
async def test_reasoning_is_removed_from_each_message_between_tool_calls(configured_entry, model):
    await configure_agent(configured_entry, permissions="full")
    command = ScriptedToolCall("bash", command="true", description="A command")
    model.on(
        "build",
        ["First I plan.\n</think>\n\nBuilding.", command],
        ["Once more.\n</think>\n\n", command],
        "It worked.\n</think>\n\nDone.",
    )
    assert (await request_reply("build")).text == "Building.\n\nDone."


@parametrize_drivers("model")
async def test_reasoning_is_not_part_of_a_one_shot_answer(configured_entry, model):
    model.on(
        "sort", ['Perhaps {"action": "split", "tickets": []}.', 0.02, '\n</think>\n\n{"action": "accept"}']
    )
    agent = await Agent.objects.with_secrets().aget()
    assert await request_completion(agent, "holder", "", "sort") == '{"action": "accept"}'
