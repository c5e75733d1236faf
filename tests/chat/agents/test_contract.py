"""The contract of every driver, tested through the real dispatch service. Only the model is scripted."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from chat.dispatch import service, stall
from chat.models import Session, Step, Turn
from chat.runtime.executors import run_in_database_thread
from chat.utils.storage import read_file, store_file
from tests.fakes.model import Pause, Reasoning, ScriptedFailure, ScriptedToolCall, get_last_prompt
from tests.support.agents import PIXEL_PNG, configure_agent, find_processes, get_last_tool_result, get_steps
from tests.support.drivers import parametrize_all_drivers, parametrize_tool_drivers
from tests.support.stream import (
    async_send_message,
    get_notices,
    request_reply,
    wait_for_approval,
    wait_for_reply,
)
from tests.support.waiting import async_wait_until


@pytest.fixture(autouse=True)
async def entry(turn_dispatcher, driver_entry):
    entry = driver_entry | {"permissions": "ask"}
    await configure_agent(entry)
    return entry


def build_bash_call(command):
    return ScriptedToolCall("bash", command=command, description="A command")


@pytest.fixture
def build_write_call(driver):
    """Build a bash call that writes files. DSH requests approval only for a call that widens its sandbox."""
    escalation = (
        {"sandbox_permissions": "workspace-write", "justification": "To write"} if driver == "dsh" else {}
    )
    return lambda command: ScriptedToolCall("bash", command=command, description="A command", **escalation)


@parametrize_all_drivers
async def test_the_reply_is_complete_excludes_reasoning_and_records_usage(driver, model):
    text = "word\u2028" * 60_000 + "end"
    model.on("long", [Reasoning("hmm"), text[:9], text[9:]])
    assert (await request_reply("long")).text == text
    turn = await Turn.objects.aget()
    assert (turn.input_tokens, turn.output_tokens) == ((0, 0) if driver == "dsh" else (11, 7))
    assert turn.cost == pytest.approx({"pi": 0.025, "acp": 0.25}.get(driver, 0))


@parametrize_all_drivers
async def test_a_session_keeps_its_history_across_an_idle_timeout_until_a_new_chat(
    model, workspace, monkeypatch
):
    monkeypatch.setattr(service, "IDLE_TIMEOUT_SECONDS", 0)
    await request_reply("remember the walrus")
    await async_wait_until(lambda: not find_processes(workspace) and not Session.objects.get().holder)
    assert (await request_reply("what was it?")).text == "echo: what was it?"
    assert "walrus" in json.dumps(model.requests[-1])
    await async_send_message("new chat")
    assert (await request_reply("and now?")).text == "echo: and now?"
    assert "walrus" not in json.dumps(model.requests[-1])


@parametrize_all_drivers
async def test_a_model_failure_is_shown_and_the_next_turn_works(model):
    model.on("refuse", ScriptedFailure(400, "No such luck"))
    failure = await request_reply("refuse")
    assert (failure.kind, "No such luck" in failure.text) == ("error", True)
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_all_drivers
async def test_images_and_text_files_reach_the_model(model):
    await request_reply(
        "look", files=[store_file("dot.png", PIXEL_PNG), store_file("notes.txt", b"buy plums")]
    )
    request_json = json.dumps(model.requests[0])
    assert "data:image/" in request_json
    assert "buy plums" in request_json


@parametrize_all_drivers
async def test_a_stalled_turn_is_reported_once_and_can_be_stopped(model, monkeypatch):
    monkeypatch.setattr(stall, "STALL_TIMEOUT_SECONDS", 0.05)
    model.on("hang", [Pause()])
    message = await async_send_message("hang")
    await async_wait_until(lambda: get_notices() and model.active_stream_count)
    await async_send_message("stop")
    assert (await wait_for_reply(message)).kind == "stopped"
    [report] = [text for text in await run_in_database_thread(get_notices) if "no progress" in text]
    assert "`stop`" in report
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_tool_drivers
async def test_a_step_shows_while_it_runs_and_is_stored(entry, model, workspace):
    await configure_agent(entry, permissions="full")
    command = "until [ -e go ]; do sleep 0.02; done; echo built"
    model.on("build", ["Building.", build_bash_call(command)], "Done.")
    message = await async_send_message("build")
    await async_wait_until(lambda: Turn.objects.get().activity == f"bash {command}")
    assert (await Turn.objects.aget()).may_have_side_effects
    (workspace / "go").touch()
    assert (await wait_for_reply(message)).text == "Building.\n\nDone."
    step = await Step.objects.aget()
    assert (step.title, step.state, step.output.strip()) == (f"bash {command}", "done", "built")


@parametrize_tool_drivers
async def test_a_command_is_shown_exactly_and_runs_only_once_allowed(model, workspace, build_write_call):
    model.on("make", build_write_call("touch a"), build_write_call("touch b"), "Made one.")
    message = await async_send_message("make")
    for command, answer in (("touch a", "deny"), ("touch b", "allow")):
        approval = await wait_for_approval()
        assert f"```\n{command}\n```" in approval.message.text
        assert list(workspace.iterdir()) == []
        await async_send_message(f"{answer} {approval.pk}")
    assert (await wait_for_reply(message)).text == "Made one."
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert await run_in_database_thread(get_steps) == [("bash touch a", "denied"), ("bash touch b", "done")]


@parametrize_tool_drivers
async def test_allow_all_lasts_for_that_turn_only(model, workspace, build_write_call):
    model.on("build", [build_write_call("touch a"), build_write_call("touch b")], "Built.")
    model.on("more", build_write_call("touch c"), "Done.")
    message = await async_send_message("build")
    await async_send_message(f"allow all {(await wait_for_approval()).pk}")
    await wait_for_reply(message)
    await async_send_message("more")
    assert "touch c" in (await wait_for_approval()).message.text
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b"]


@parametrize_tool_drivers
async def test_read_only_changes_nothing_even_in_a_session_that_ran_at_full(
    entry, model, workspace, build_write_call
):
    await configure_agent(entry, permissions="full")
    await request_reply("hello")
    await configure_agent(entry, permissions="read-only")
    model.on("write", build_bash_call("touch a"), build_write_call("touch b"), "I cannot.")
    assert (await request_reply("write")).text.endswith("I cannot.")
    assert (list(workspace.iterdir()), await run_in_database_thread(get_notices)) == ([], [])


@parametrize_tool_drivers
async def test_stop_kills_every_process_that_the_agent_started(entry, model, workspace):
    await configure_agent(entry, permissions="full")
    daemon_command = f"{sys.executable} -c 'import os, time; os.fork() or os.setsid() or time.sleep(300)'"
    model.on("hang", build_bash_call(f"{daemon_command} >/dev/null 2>&1; touch started; sleep 300"))
    message = await async_send_message("hang")
    await async_wait_until((workspace / "started").exists)
    await async_send_message("stop")
    assert (await wait_for_reply(message)).kind == "stopped"
    await async_wait_until(lambda: not find_processes(workspace))


@parametrize_tool_drivers
async def test_an_agent_that_exits_during_an_approval_fails_the_turn_and_is_restarted(
    model, workspace, build_write_call
):
    model.on("touch", build_write_call("touch made"))
    message = await async_send_message("touch")
    approval = await wait_for_approval()
    for process in find_processes(workspace):
        with suppress(psutil.NoSuchProcess):  # A child may exit with its parent.
            process.kill()
    assert "The agent exited" in (await wait_for_reply(message)).text
    await approval.arefresh_from_db()
    assert approval.state == "expired"
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_tool_drivers
async def test_an_agent_that_exits_during_a_command_leaves_no_process_and_the_turn_is_not_rerun(
    entry, model, workspace
):
    await configure_agent(entry, permissions="full")
    model.on("wait", build_bash_call("echo >> runs; sleep 300"))
    message, queued_message = await async_send_message("wait"), await async_send_message("hello")
    await async_wait_until((workspace / "runs").exists)
    [agent] = [process for process in find_processes(workspace) if process.ppid() == os.getpid()]
    agent.kill()
    assert "The agent exited" in (await wait_for_reply(message)).text
    assert (await wait_for_reply(queued_message)).text == "echo: hello"
    assert not any("sleep" in str(process.info["cmdline"]) for process in find_processes(workspace))
    assert (workspace / "runs").read_text() == "\n"


@parametrize_tool_drivers
async def test_commands_get_the_agents_variables_but_not_the_servers_and_secrets_are_masked(entry, model):
    secret = "pear-5512-not-a-real-token"
    await configure_agent(entry, permissions="full", env=entry["env"] | {"SERVICE": "on", "A_TOKEN": secret})
    model.on("env", build_bash_call(f"env | grep -E '^(SUPERCHAT|DJANGO|SERVICE=)'; echo {secret}"), "Done.")
    await request_reply("env")
    assert get_last_tool_result(model).split() == ["SERVICE=on", secret]
    assert (await Step.objects.aget()).output.split() == ["SERVICE=on", "[secret]"]


@parametrize_tool_drivers
async def test_files_pass_through_input_and_output_directories_that_git_ignores(entry, model, workspace):
    subprocess.run(["git", "init", "--quiet"], cwd=workspace, check=True)
    await configure_agent(entry, permissions="full")
    await request_reply("look", files=[store_file("data.bin", b"\0\1\2")])
    prompt = get_last_prompt(model.requests[0])
    input_path, output_directory = (
        prompt.split("saved as ")[1].rstrip("]"),
        prompt.split("in the folder ")[1].split()[0],
    )
    commands = [
        f"mkdir -p {output_directory}",
        f"cp {input_path} {output_directory}",
        f"ln -s {input_path} {output_directory}link",
        "touch other",
    ]
    model.on("return", build_bash_call(" && ".join([*commands, "git status --short"])), "Here.")
    reply = await request_reply("return it")
    file = await reply.files.aget()
    assert (file.name, read_file(file.key)) == ("data.bin", b"\0\1\2")
    assert "link was not sent" in reply.text
    assert get_last_tool_result(model).strip() == "?? other"
    assert not (await request_reply("anything else?")).has_files


@parametrize_tool_drivers
async def test_an_invalid_command_or_workspace_is_reported(entry, workspace):
    await configure_agent(entry, command=["no-such-agent"])
    assert "Cannot start no-such-agent" in (await request_reply("hello")).text
    workspace.rmdir()
    assert "does not exist" in (await request_reply("hello")).text
