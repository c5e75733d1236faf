"""An agent's history survives a moved directory. A missing or corrupt history is reported to the user."""

import json
import shutil
from pathlib import Path

import pytest

from chat.models import Session
from tests.fakes.model import ScriptedToolCall
from tests.support.agents import configure_agent, get_last_tool_result
from tests.support.drivers import parametrize_drivers, parametrize_tool_drivers
from tests.support.stream import request_reply


async def restart_agent_process(entry):
    await configure_agent(entry, env=entry["env"] | {"NEW_PROCESS": "1"})


async def assert_history_loss_is_reported_once(model):
    text = (await request_reply("what was it?")).text
    assert ("history" in text, text.endswith(")\n\necho: what was it?")) == (True, True)
    assert "walrus" in json.dumps(model.requests[-1])
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_tool_drivers
async def test_a_conversation_continues_in_a_renamed_workspace(configured_entry, driver, model, workspace):
    await request_reply("remember the walrus")
    await configure_agent(
        configured_entry, workspace=str(moved_workspace := workspace.rename(workspace.with_name("改名")))
    )
    if driver == "pi":
        assert (await request_reply("what was it?")).text == "echo: what was it?"
        assert "walrus" in json.dumps(model.requests[-1])
    else:
        await assert_history_loss_is_reported_once(model)
    await configure_agent(configured_entry, workspace=str(moved_workspace), permissions="full")
    model.on("where", ScriptedToolCall("bash", command="pwd", description="A command"), "There.")
    await request_reply("where")
    assert get_last_tool_result(model).strip() == str(moved_workspace)


@parametrize_drivers("pi")
async def test_pi_continues_in_the_default_workspace_of_a_moved_home(
    configured_entry, model, settings, tmp_path
):
    settings.HOME = Path(
        shutil.copytree(settings.HOME, tmp_path / "old", ignore=lambda _directory, names: names)
    )
    await configure_agent(configured_entry, workspace="")
    await request_reply("remember the walrus")
    settings.HOME = Path(shutil.copytree(settings.HOME, tmp_path / "new"))
    assert (await request_reply("what was it?")).text == "echo: what was it?"
    assert "walrus" in json.dumps(model.requests[-1])


@parametrize_drivers("pi")
@pytest.mark.parametrize("damage", ["deleted", "empty", "header", "middle", "truncated"])
async def test_a_corrupt_pi_history_is_reported_and_preserved(configured_entry, model, settings, damage):
    await request_reply("remember the walrus")
    context = (await Session.objects.aget()).context.hex
    [path] = (settings.HOME / "pi-sessions").glob(f"*_{context}.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    contents = {
        "empty": [],
        "header": [b"\0\xff\n", *lines[1:]],
        "middle": [*lines[:-2], b"\0\xff\n", lines[-1]],
        "truncated": [*lines[:-2], lines[-2][:40]],
    }
    path.unlink()
    if damage in contents:
        path.write_bytes(corrupt_content := b"".join(contents[damage]))
    await restart_agent_process(configured_entry)
    await assert_history_loss_is_reported_once(model)
    if damage in contents:
        assert any(
            candidate.read_bytes().startswith(corrupt_content)
            for candidate in path.parent.glob(f"{path.name}*")
        )


@parametrize_drivers("acp")
@pytest.mark.parametrize("damage", ["index deleted", "index corrupt", "session corrupt"])
async def test_a_corrupt_acp_history_is_reported(configured_entry, model, settings, tmp_path, damage):
    await request_reply("remember the walrus")
    [index_path] = (settings.HOME / "acp-sessions" / (await Session.objects.aget()).context.hex).iterdir()
    if damage == "index deleted":
        index_path.unlink()
    elif damage == "index corrupt":
        index_path.write_text("null")
    else:
        next((tmp_path / "acp-home").glob("*.json")).write_text("{")
    await restart_agent_process(configured_entry)
    await assert_history_loss_is_reported_once(model)


@parametrize_drivers("acp")
async def test_history_loss_is_still_reported_after_a_failed_start(
    configured_entry, acp_env, model, tmp_path
):
    await request_reply("remember the walrus")
    shutil.rmtree(tmp_path / "acp-home")
    await configure_agent(configured_entry, env=acp_env(modes=["bypassPermissions"]))
    assert (await request_reply("no mode")).kind == "error"
    await configure_agent(configured_entry)
    await assert_history_loss_is_reported_once(model)


@parametrize_drivers("acp")
async def test_an_acp_session_that_missed_turns_gets_them_when_it_is_reopened(
    configured_entry, model, workspace
):
    await request_reply("hello")
    moved_workspace = workspace.rename(workspace.with_name("moved"))
    await configure_agent(configured_entry, workspace=str(moved_workspace))
    await request_reply("remember the walrus")
    moved_workspace.rename(workspace)
    await configure_agent(configured_entry)
    await assert_history_loss_is_reported_once(model)
    await restart_agent_process(configured_entry)
    assert (await request_reply("hello")).text == "echo: hello"


@parametrize_drivers("dsh")
async def test_a_corrupt_dsh_session_is_reported(configured_entry, model, tmp_path):
    await request_reply("remember the walrus")
    await restart_agent_process(configured_entry)
    paths = [path for path in (tmp_path / "person" / ".dsh" / "sessions").rglob("*") if path.is_file()]
    assert paths
    for path in paths:
        path.unlink()
        path.write_bytes(b"\0\xff\n")
    await assert_history_loss_is_reported_once(model)
