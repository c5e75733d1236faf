"""Behaviour specific to the real DeepSeek Harness. test_contract.py covers the rest."""

import pytest

from chat.agents.driver import Prompt, TextDelta
from chat.agents.oneshot import open_oneshot_driver
from chat.models import Agent
from chat.utils.storage import store_file
from tests.fakes.model import ScriptedToolCall, get_last_prompt
from tests.support.agents import PIXEL_PNG, configure_agent
from tests.support.stream import async_send_message, request_reply, wait_for_approval, wait_for_reply

pytestmark = pytest.mark.dsh


async def test_dsh_writes_to_its_workspace_by_default_and_needs_approval_outside_it(
    turn_dispatcher, dsh_entry, model, workspace, tmp_path
):
    (outside_directory := tmp_path / "outside").mkdir()
    await configure_agent(dsh_entry)
    escalation = {"sandbox_permissions": "danger-full-access", "justification": "why " * 400}
    model.on(
        "spread",
        ScriptedToolCall("write", file_path="inside", content="x"),
        ScriptedToolCall("bash", description="Touch", command=f"touch {outside_directory}/b"),
        ScriptedToolCall(
            "bash", description="Touch", command="touch c", workdir=str(outside_directory), **escalation
        ),
        "Done.",
    )
    message = await async_send_message("spread")
    approval = await wait_for_approval()
    assert "sandbox_permissions: danger-full-access" in approval.message.text
    assert f"workdir: {outside_directory}" in approval.message.text
    await async_send_message(f"allow {approval.pk}")
    await wait_for_reply(message)
    assert (workspace / "inside").exists()
    assert [path.name for path in outside_directory.iterdir()] == ["c"]


async def test_the_selected_model_is_used_and_gets_a_note_about_omitted_images(
    turn_dispatcher, dsh_entry, model
):
    model.other_models = ["other"]
    await configure_agent(dsh_entry, model="fake/other")
    await request_reply("look", files=[store_file("dot.png", PIXEL_PNG)])
    [request] = model.requests
    assert (request["model"], "images were left out" in get_last_prompt(request)) == ("other", True)


async def test_dsh_lists_its_models_and_runs_a_one_shot_call_without_tools(
    transactional_db, dsh_entry, model
):
    await configure_agent(dsh_entry)
    agent = await Agent.objects.with_secrets().aget()
    async with open_oneshot_driver(agent, "holder") as driver:
        events = [event async for event in driver.run(Prompt("Which?", system="Be brief."))]
        assert [model_info.id for model_info in await driver.list_models()] == ["fake/scripted", "fake/other"]
    assert TextDelta("echo: Be brief.\n\nWhich?") in events
    assert not model.requests[0].get("tools")
