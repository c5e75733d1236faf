"""The ACP driver and its presets, with the scripted agent. test_contract.py covers what all drivers share."""

import json
import shutil
import subprocess
import sys

import pytest

from chat.agents.acp import driver as acp_driver
from chat.agents.acp.presets import get_preset
from chat.agents.driver import AgentError, ModelInfo
from chat.agents.oneshot import open_oneshot_driver, request_completion
from chat.dispatch import stall
from chat.models import Agent, Turn
from chat.runtime.executors import run_in_database_thread
from chat.stream.messages import delete_message
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import store_file
from tests.fakes.model import Pause, ScriptedToolCall, get_last_prompt
from tests.support.agents import PIXEL_PNG, configure_agent, find_processes, get_last_tool_result, get_steps
from tests.support.installation import ROOT
from tests.support.stream import (
    GUEST,
    async_send_message,
    get_notices,
    make_place,
    request_reply,
    wait_for_approval,
    wait_for_reply,
)
from tests.support.waiting import TIMEOUT_SECONDS, async_wait_until

CODEX_MODES = ["agent", "read-only", "workspace-write", "agent-full-access"]


@pytest.fixture
def configure_acp(turn_dispatcher, acp_entry, acp_env):
    """Return a function that configures the agent. A changed `agent` or `env` restarts its process."""

    async def configure(agent=None, env=None, **changes):
        return await configure_agent(acp_entry, env=acp_env(**agent or {}) | (env or {}), **changes)

    return configure


async def load_agent():
    return await Agent.objects.with_secrets().aget()


@pytest.mark.parametrize("reopen_method", ["resume", "load"])
async def test_a_new_process_resumes_the_session_without_repeating_old_replies_or_costs(
    configure_acp, model, reopen_method
):
    await configure_acp({"reopens": reopen_method})
    await request_reply("remember the walrus")
    await configure_acp({"reopens": reopen_method}, {"CHANGED": "1"})
    assert (await request_reply("what was it?")).text == "echo: what was it?"
    assert "walrus" in json.dumps(model.requests[-1])
    assert [turn.cost async for turn in Turn.objects.all()] == [0.25, 0.25]


@pytest.mark.parametrize("reopen_method", ["resume", ""])
async def test_a_history_that_cannot_be_restored_is_reported_once(configure_acp, tmp_path, reopen_method):
    await configure_acp({"reopens": reopen_method})
    await request_reply("one")
    shutil.rmtree(tmp_path / "acp-home")
    await configure_acp({"reopens": reopen_method}, {"CHANGED": "1"})
    assert (await request_reply("two")).text.endswith("only the latest messages.)\n\necho: two")
    assert (await request_reply("three")).text == "echo: three"


async def test_side_effects_are_assumed_before_the_agent_is_prompted(configure_acp, model):
    await configure_acp()
    model.on("think", [pause := Pause(), "Done."])
    message = await async_send_message("think")
    await async_wait_until(lambda: model.requests)
    assert (await Turn.objects.aget()).may_have_side_effects
    pause.set()
    await wait_for_reply(message)


async def test_workspace_level_auto_approves_only_workspace_edits_that_run_no_code(
    configure_acp, model, workspace
):
    await configure_acp(permissions="workspace")
    paths = ["app.py", "../outside.py", ".claude/settings.json"]
    model.on("edit", *(ScriptedToolCall("write", path=path, content="x = 1") for path in paths), "Done.")
    message = await async_send_message("edit")
    for path in paths[1:]:
        approval = await wait_for_approval()
        assert str((workspace / path).resolve()) in approval.message.text
        assert "+ x = 1" in approval.message.text
        await async_send_message(f"deny {approval.pk}")
    await wait_for_reply(message)
    assert [state for _title, state in await run_in_database_thread(get_steps)] == [
        "done",
        "denied",
        "denied",
    ]
    assert [path.name for path in workspace.iterdir()] == ["app.py"]


async def test_the_approval_request_for_an_unknown_tool_shows_all_its_arguments(configure_acp, model):
    await configure_acp()
    model.on("mail", ScriptedToolCall("send_mail", to="bob@example.com", body="Hello"), "Done.")
    await async_send_message("mail")
    assert '"to": "bob@example.com",\n  "body": "Hello"' in (await wait_for_approval()).message.text


@pytest.mark.parametrize(
    ("preset", "available_modes", "level", "mode"),
    [
        ("claude", ["acceptEdits", "default"], "workspace", "default"),
        ("claude", ["default", "bypassPermissions"], "full", "bypassPermissions"),
        ("codex", CODEX_MODES, "ask", "read-only"),
        ("codex", CODEX_MODES, "workspace", "workspace-write"),
        ("codex", CODEX_MODES[:2], "workspace", "read-only"),
        ("codex", CODEX_MODES, "full", "agent-full-access"),
        ("gemini", ["yolo", "default"], "read-only", "default"),
    ],
)
async def test_each_level_uses_one_of_the_agents_own_modes(
    configure_acp, get_acp_calls, preset, available_modes, level, mode
):
    await configure_acp({"modes": available_modes}, preset=preset, permissions=level)
    await request_reply("hello")
    assert [call["modeId"] for call in get_acp_calls("session/set_mode")] == [mode]


async def test_an_agent_that_lacks_the_mode_gets_no_prompt(configure_acp, model):
    await configure_acp({"modes": ["bypassPermissions"]})
    assert "cannot be held to “ask”" in (await request_reply("hello")).text
    assert model.requests == []


async def test_opencode_permission_rules_override_the_agents_variables(configure_acp, get_acp_calls):
    await configure_acp(env={"OPENCODE_PERMISSION": '"allow"'}, preset="opencode")
    await request_reply("hello")
    rules = json.loads(get_acp_calls("start")[0]["env"]["OPENCODE_PERMISSION"])
    assert (rules["*"], rules["bash"], rules["edit"], rules["read"]) == ("ask", "ask", "ask", "allow")


async def test_dsh_keeps_the_users_home_and_never_reopens_a_session_in_another_mode(
    configure_acp, get_acp_calls
):
    env = {"DSH_HOME": "/their/home", "DSH_PERMISSION_MODE": "danger-full-access"}
    for level, text in (("workspace", "one"), ("ask", "two"), ("workspace", "three")):
        await configure_acp(env=env, preset="dsh", permissions=level)
        await request_reply(text)
    assert [start["env"] for start in get_acp_calls("start")] == [
        {"DSH_HOME": "/their/home", "DSH_TELEMETRY_DISABLED": "1", "DSH_PERMISSION_MODE": mode}
        for mode in ("workspace-write", "read-only", "workspace-write")
    ]
    first, second, third = (call["sessionId"] for call in get_acp_calls("session/prompt"))
    assert first == third != second


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux uses bubblewrap.")
async def test_a_missing_bubblewrap_is_named_when_configured_and_when_a_command_fails(
    configure_acp, model, tmp_path
):
    (bin_directory := tmp_path / "bin").mkdir()
    (bin_directory / "bash").symlink_to(shutil.which("bash"))
    assert "bubblewrap" in await configure_acp(
        {"modes": ["bypassPermissions"]}, {"PATH": str(bin_directory)}, preset="dsh"
    )
    assert "bubblewrap" not in (await request_reply("hello")).text
    model.on(
        "run", ScriptedToolCall("bash", command="echo no sandbox backend is usable; exit 1"), "It failed."
    )
    assert "bubblewrap" in (await request_reply("run")).text


@pytest.mark.parametrize("preset", ["", "dsh", "codex", "gemini", "opencode"])
async def test_an_agent_that_cannot_enforce_ask_warns_and_never_starts_for_a_guest(
    configure_acp, get_acp_calls, preset
):
    warnings = await configure_acp(preset=preset, permissions="ask")
    assert "cannot keep wholly to “ask”" in warnings
    assert "does not answer guests" in warnings
    reply = await request_reply("hello", await run_in_database_thread(make_place, group=True), GUEST)
    assert (reply.kind, "does not answer guests" in reply.text) == ("error", True)
    assert get_acp_calls("start") == []


async def test_a_guest_needs_approval_in_a_session_where_the_owner_does_not(
    configure_acp, get_acp_calls, model, workspace
):
    await configure_acp(permissions="full")
    group_place = await run_in_database_thread(make_place, group=True)
    await request_reply("hello", group_place)
    model.on("touch", ScriptedToolCall("bash", command="touch made"), "Done.")
    message = await async_send_message("touch", group_place, GUEST)
    await async_send_message(f"deny {(await wait_for_approval()).pk}", group_place)
    await wait_for_reply(message)
    assert not (workspace / "made").exists()
    assert get_acp_calls("session/resume")[0]["_meta"]["claudeCode"]["options"]["settingSources"] == []


async def test_deleting_an_approval_request_denies_the_tool_call(configure_acp, model, workspace):
    await configure_acp()
    model.on("touch", ScriptedToolCall("bash", command="touch made"), "Left it.")
    message = await async_send_message("touch")
    await run_in_database_thread(delete_message, (await wait_for_approval()).message_id)
    assert ((await wait_for_reply(message)).text, (workspace / "made").exists()) == ("Left it.", False)


async def test_waiting_for_an_approval_is_not_a_stall(configure_acp, model, monkeypatch):
    await configure_acp()
    model.on("touch", ScriptedToolCall("bash", command="touch made"), [pause := Pause(), "Done."])
    clock = [0.0]
    monkeypatch.setattr(stall, "STALL_TIMEOUT_SECONDS", 0.001)
    monkeypatch.setattr(stall, "monotonic", lambda: clock[0])
    message = await async_send_message("touch")
    approval = await wait_for_approval()
    clock[0] += 3600
    await async_send_message(f"allow {approval.pk}")
    await async_wait_until(lambda: len(model.requests) == 2)
    assert len(await run_in_database_thread(get_notices)) == 1
    await async_wait_until(lambda: clock.insert(0, clock[0] + 3600) or "no progress" in get_notices()[-1])
    pause.set()
    assert (await wait_for_reply(message)).text == "Done."


@pytest.mark.parametrize(
    ("agent", "changes", "expected_text"),
    [
        ({"signedIn": False}, {}, "needs a login"),
        ({"stopReason": "refusal"}, {}, "refused to answer"),
        ({"stopReason": "max_tokens"}, {}, "echo: hello\n\n(The agent reached its limit"),
        ({}, {"model": "absent"}, "cannot use “absent”. It offers: scripted, other."),
        ({}, {"command": ["sh", "-c", "echo broken >&2; exit 3"]}, "exited (code 3).\nbroken"),
        ({}, {"command": ["sh", "-c", "(sleep .1; exec >&-; sleep .1; echo late >&2) & exit 3"]}, "late"),
    ],
)
async def test_the_reply_names_the_cause_of_a_failure(
    configure_acp, monkeypatch, agent, changes, expected_text
):
    monkeypatch.setattr("chat.agents.process.EXIT_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    await configure_acp(agent, **changes)
    assert expected_text in (await request_reply("hello")).text


async def test_a_command_that_does_not_implement_acp_times_out_and_is_killed(
    configure_acp, workspace, monkeypatch
):
    monkeypatch.setattr(acp_driver, "START_TIMEOUT_SECONDS", 0)
    await configure_acp(command=["sleep", "300"])
    assert "speaks ACP" in (await request_reply("hello")).text
    await async_wait_until(lambda: not find_processes(workspace))


async def test_an_agent_without_image_support_gets_a_note_and_result_tokens_are_stored(configure_acp, model):
    await configure_acp({"images": False, "tokensInResult": True})
    await request_reply("look", files=[store_file("dot.png", PIXEL_PNG)])
    assert "images were left out" in get_last_prompt(model.requests[0])
    assert "data:image" not in json.dumps(model.requests)
    turn = await Turn.objects.aget()
    assert (turn.input_tokens, turn.output_tokens) == (11, 7)


async def test_models_are_listed_with_their_efforts_and_can_be_selected(configure_acp, model):
    await configure_acp()
    agent, model.other_models = await load_agent(), ["other"]
    async with open_oneshot_driver(agent, "holder") as driver:
        assert await driver.list_models() == [
            ModelInfo("scripted", "Scripted", efforts=("low", "high")),
            ModelInfo("other", "Other"),
        ]
    await request_completion(agent, system="", text="one", holder="holder", effort="high")
    await request_completion(agent, system="", text="two", holder="holder", model="Other")
    assert (model.requests[0]["reasoning_effort"], model.requests[1]["model"]) == ("high", "other")


async def test_a_one_shot_call_denies_tools_even_at_full_permissions(configure_acp, model, tmp_path):
    await configure_acp(permissions="full")
    model.on("Sort", ScriptedToolCall("bash", command=f"touch {tmp_path}/made"), "Sorted.")
    assert (
        await request_completion(await load_agent(), system="Be brief.", text="Sort", holder="holder")
        == "Sorted."
    )
    assert (model.prompts[0], get_last_tool_result(model)) == ("Be brief.\n\nSort", "The user refused.")
    assert not (tmp_path / "made").exists()


async def test_a_one_shot_call_fails_if_a_tool_ran_without_approval(configure_acp, model):
    await configure_acp({"modes": ["bypassPermissions"]}, preset="")
    model.on("Sort", ScriptedToolCall("bash", command="echo private"), "It says private.")
    with pytest.raises(AgentError, match="may use none"):
        await request_completion(await load_agent(), system="", text="Sort", holder="holder")


@pytest.mark.parametrize(
    ("command", "preset"),
    [
        ("/opt/bin/dsh --profile acp", "dsh"),
        ("npx -y @agentclientprotocol/claude-agent-acp@0.50.0", "claude"),
        ("env A=1 codex-acp", "codex"),
        ("npx @google/gemini-cli --acp", "gemini"),
        ("opencode acp", "opencode"),
        ("python agent.py --provider gemini", ""),
    ],
)
def test_a_preset_is_recognised_from_the_command(command, preset):
    assert get_preset("", command.split()).name == preset


async def test_dsh_defaults_to_workspace_and_a_later_import_keeps_the_configured_level(transactional_db):
    entry = {"id": "dsh", "type": "acp", "command": ["dsh", "--profile", "acp"]}
    await configure_agent(entry)
    assert (await load_agent()).permissions == "workspace"
    await configure_agent(entry, permissions="ask")
    await configure_agent(entry)
    assert (await load_agent()).permissions == "ask"


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [({}, "needs a command or a preset"), ({"preset": "nope"}, "preset: It must be")],
)
async def test_an_agent_without_a_command_or_a_valid_preset_is_rejected(
    transactional_db, changes, expected_error
):
    with pytest.raises(InvalidRequestError, match=expected_error):
        await configure_agent({"id": "a", "type": "acp"}, **changes)


def test_the_library_is_not_loaded_until_an_acp_agent_runs():
    code = "import sys, superchat.asgi, superchat.urls, chat.dispatch.service; print('acp' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.strip() == "False", result.stderr
