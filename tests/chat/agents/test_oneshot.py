import asyncio
import json
import tempfile
from pathlib import Path

import psutil
import pytest

from chat.agents.actions import save_agent
from chat.agents.driver import AgentError
from chat.agents.model import driver as model_driver
from chat.agents.oneshot import extract_json, open_oneshot_driver, request_completion
from chat.agents.process import PROCESS_MARKER_VARIABLE
from chat.models import Agent
from chat.runtime.executors import run_in_database_thread
from chat.runtime.supervisor import cancel_tasks
from tests.fakes.model import Disconnect, Pause, ScriptedFailure, ScriptedToolCall, get_message_text
from tests.support.waiting import async_wait_until

PROVIDER_EXTENSION = """
export default function (pi) {
  pi.registerProvider("extra", {
    baseUrl: %s, apiKey: %s, api: "openai-completions",
    models: [{ id: "deep", name: "Deep Thought", reasoning: true, input: ["text"], contextWindow: 100000,
               maxTokens: 1000, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }],
  });
}
"""


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
async def pi(transactional_db, pi_env, model):
    """A pi agent with user-level instructions, and a provider that an extension registers."""
    config_directory = Path(pi_env["PI_CODING_AGENT_DIR"])
    for name in ("AGENTS.md", "APPEND_SYSTEM.md"):
        (config_directory / name).write_text("Always rhyme.")
    (config_directory / "extensions").mkdir()
    source = PROVIDER_EXTENSION % (json.dumps(model.base_url), json.dumps(model.api_key))
    (config_directory / "extensions" / "extra.ts").write_text(source)
    model.other_models = ["deep"]
    agent = Agent(name="pi", type="pi")
    await run_in_database_thread(save_agent, agent, env=pi_env)
    return agent


def find_holder_processes(holder):
    processes = psutil.process_iter(["environ"])
    return [
        process
        for process in processes
        if (process.info["environ"] or {}).get(PROCESS_MARKER_VARIABLE, "").startswith(holder)
    ]


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('{"a": 1}', {"a": 1}),
        ("[]", []),
        ('Sure:\n```json\n{"a": "}```"}\n```\nDone {ok}.', {"a": "}```"}),
        ('As [1] says, [see this] [{"a": [2]}]', [{"a": [2]}]),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
    ],
)
def test_json_is_found_among_prose_and_fences(reply, value):
    assert extract_json(reply) == value


@pytest.mark.parametrize("reply", ["", "no", "42", '{"all": [{"a": 1}, {"a"', "[" * 100_000])
def test_missing_or_truncated_json_is_an_error(reply):
    with pytest.raises(ValueError, match="no valid JSON"):
        extract_json(reply)


async def test_an_endpoint_gets_the_system_text_model_and_effort(
    agent, model, temporary_directory, monkeypatch
):
    monkeypatch.setattr(model_driver, "RETRY_DELAYS_SECONDS", (0,))
    model.other_models = ["deep"]
    model.on("why", ["half", Disconnect()], "because")
    assert await request_completion(agent, "h", "Be brief.", "why", model="deep", effort="high") == "because"
    request = model.requests[-1]
    assert (request["model"], request["reasoning_effort"]) == ("deep", "high")
    assert request["messages"][0] == {"role": "system", "content": "Be brief."}
    assert not list(temporary_directory.iterdir())


async def test_a_failure_raises_an_error_with_its_cause(agent, model):
    model.on("why", ScriptedFailure(400, "out of credit"))
    with pytest.raises(AgentError, match="out of credit"):
        await request_completion(agent, "h", "", "why")


async def test_an_attached_pi_rejects_one_shot_calls():
    with pytest.raises(AgentError, match="terminal"):
        await request_completion(Agent(type="attached"), "h", "", "why")


@pytest.mark.pi
async def test_pi_answers_without_tools_or_user_instructions_through_an_extensions_provider(
    pi, model, temporary_directory, settings, tmp_path
):
    settings.HOME = tmp_path / "home"
    model.on("why", ScriptedToolCall("bash", command=f"touch {tmp_path}/ran"), "because")
    assert (
        await request_completion(pi, "bare", "Be brief.", "why", model="extra/deep", effort="high")
        == "because"
    )
    request = model.requests[0]
    system = get_message_text(request["messages"][0])
    assert (request["model"], request["reasoning_effort"], request.get("tools")) == ("deep", "high", None)
    assert system.startswith("Be brief.") and "rhyme" not in system
    assert not (tmp_path / "ran").exists()
    assert not [*tmp_path.rglob("*.jsonl"), *temporary_directory.iterdir(), *find_holder_processes("bare")]


@pytest.mark.pi
async def test_cancelling_a_pi_call_leaves_no_process(pi, model, temporary_directory):
    model.on("why", ["so", Pause()])
    request_task = asyncio.create_task(request_completion(pi, "given-up", "", "why"))
    await async_wait_until(lambda: model.active_stream_count)
    assert find_holder_processes("given-up")
    request_task.cancel()
    await asyncio.sleep(0)  # Let the task begin its cleanup, which the second cancellation interrupts.
    await cancel_tasks([request_task])
    assert not [*temporary_directory.iterdir(), *find_holder_processes("given-up")]


@pytest.mark.pi
async def test_pi_lists_its_models_even_when_the_configured_model_is_invalid(pi):
    async with open_oneshot_driver(pi, "h", model="nope/nope") as driver:
        models = {info.id: info for info in await driver.list_models()}
    assert not models["fake/scripted"].efforts
    model_info = models["extra/deep"]
    assert (model_info.name, model_info.provider) == ("Deep Thought", "extra")
    assert model_info.efforts == ["off", "minimal", "low", "medium", "high"]
