"""Behaviour specific to the real pi and its permission extension. test_contract.py covers the rest."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from chat.agents import process
from chat.agents.actions import save_agent
from chat.agents.pi import driver as pi_driver
from chat.dispatch import authorizer
from chat.models import Agent, Delivery, Step, Turn
from chat.runtime.executors import run_in_database_thread
from tests.fakes.model import Disconnect, Reasoning, ScriptedFailure, ScriptedToolCall
from tests.support.agents import get_last_tool_result
from tests.support.stream import (
    APPROVER,
    GUEST,
    async_send_message,
    get_notices,
    make_place,
    request_reply,
    wait_for_approval,
    wait_for_reply,
)

pytestmark = pytest.mark.pi


@pytest.fixture
async def pi(turn_dispatcher, pi_env, workspace):
    agent = Agent(name="pi", type="pi", workspace=str(workspace))
    await run_in_database_thread(save_agent, agent, env=pi_env)
    return agent


async def update_agent(agent, **settings):
    vars(agent).update(settings)
    await run_in_database_thread(save_agent, agent)


async def test_pi_reads_without_approval_and_edits_only_after_approval(pi, model, workspace):
    (file := workspace / "app.py").write_text("colour = 'red'\n")
    edit_call = ScriptedToolCall("edit", path="app.py", edits=[{"oldText": "'red'", "newText": "'blue'"}])
    model.on(
        "recolour",
        [Reasoning("hmm"), "Looking.", ScriptedToolCall("read", path="app.py")],
        edit_call,
        ["It is ", "blue."],
    )
    message = await async_send_message("recolour it")
    approval = await wait_for_approval()
    assert "app.py" in approval.message.text
    assert "- 'red'\n+ 'blue'" in approval.message.text
    assert f"`deny {approval.pk}`" in approval.message.text
    assert file.read_text() == "colour = 'red'\n"

    await async_send_message(f"同意{approval.pk}")
    assert (await wait_for_reply(message)).text == "Looking.\n\nIt is blue."
    assert file.read_text() == "colour = 'blue'\n"
    assert [(step.title, step.state) async for step in Step.objects.all()] == [
        ("read app.py", "done"),
        ("edit app.py", "done"),
    ]
    assert (await Turn.objects.aget()).output_tokens == 21


async def test_a_denied_command_or_read_outside_the_workspace_does_not_run(pi, model, workspace, tmp_path):
    (tmp_path / "private.txt").write_text("outside words")
    model.on(
        "pry",
        ScriptedToolCall("bash", command="touch made\r#\u202e"),
        ScriptedToolCall("read", path="../private.txt"),
        "Gave up.",
    )
    message = await async_send_message("pry")
    for expected_text in ("touch made\\r#\\u202e", "../private.txt"):
        approval = await wait_for_approval()
        assert f"```\n{expected_text}\n```" in approval.message.text
        await async_send_message(f"deny {approval.pk}")
    await wait_for_reply(message)
    assert list(workspace.iterdir()) == []
    assert "outside words" not in json.dumps(model.requests)
    assert not (await Turn.objects.aget()).may_have_side_effects


async def test_a_guest_needs_approval_even_at_full_permissions_and_cannot_approve(pi, model, workspace):
    await update_agent(pi, permissions="full")
    model.on("touch", ScriptedToolCall("bash", command="touch made"), "Done.")
    group_place, other_place = [
        await run_in_database_thread(make_place, name, group=True) for name in ("room", "elsewhere")
    ]
    message = await async_send_message("touch", group_place, GUEST)
    approval_id = (await wait_for_approval()).pk
    await async_send_message(f"allow {approval_id}", group_place, GUEST)
    await async_send_message(f"allow {approval_id}", other_place, APPROVER)
    assert (await run_in_database_thread(get_notices))[1:] == [
        "Only the owner or an approver can answer that.",
        f"There is no approval {approval_id} here.",
    ]
    assert not (workspace / "made").exists()
    await async_send_message(f"allow {approval_id}", group_place, APPROVER)
    await wait_for_reply(message)
    assert (workspace / "made").exists()


async def test_read_only_denies_without_an_approval_request(pi, model, workspace):
    await update_agent(pi, permissions="read-only")
    model.on("write", ScriptedToolCall("write", path="x", content="x"), "I cannot.")
    await request_reply("write")
    assert "only read" in get_last_tool_result(model)
    assert (list(workspace.iterdir()), await run_in_database_thread(get_notices)) == ([], [])


async def test_an_unanswered_approval_expires_thirty_minutes_after_delivery(
    pi, model, workspace, monkeypatch
):
    monkeypatch.setattr(authorizer, "EXPIRY_CHECK_INTERVAL_SECONDS", 0.02)
    (workspace / "build").mkdir()
    model.on("clean", ScriptedToolCall("bash", command="rm -r build"), "Left it.")
    phone_place = await run_in_database_thread(make_place)
    message = await async_send_message("clean", phone_place)
    approval_id = (await wait_for_approval()).pk
    await Delivery.objects.aupdate(state="sent", ended_at=timezone.now() - timedelta(minutes=30))
    assert (await wait_for_reply(message)).text == "Left it."
    await async_send_message(f"allow {approval_id}", phone_place)
    assert (await run_in_database_thread(get_notices))[1:] == [
        f"Approval {approval_id} has expired, and nothing was run."
    ] * 2
    assert (workspace / "build").exists()


async def test_the_text_of_a_failed_attempt_is_discarded(pi, model):
    model.on("flaky", ["half an answer", Disconnect()], "whole")
    assert (await request_reply("flaky")).text == "whole"


async def test_a_provider_error_is_shown_as_plain_text(pi, model):
    model.on("hello", ScriptedFailure(400, '余额不足: "top up"'))
    assert (await request_reply("hello")).text == 'No answer: 400: 余额不足: "top up"'


async def test_the_error_for_a_killed_pi_omits_its_startup_output(pi, model):
    await update_agent(pi, permissions="full")
    model.on("die", ScriptedToolCall("bash", command="kill -9 $PPID"))
    assert (await request_reply("die")).text == "No answer: The agent exited (code -9)."


async def test_a_line_over_the_size_limit_fails_the_turn(pi, model, monkeypatch):
    model.on("long", "word\u2028" * 60_000 + "end")
    monkeypatch.setattr(process, "MAX_LINE_BYTES", 100_000)
    assert "printed a line of over" in (await request_reply("long")).text
    assert (await request_reply("short")).text == "echo: short"


async def test_nothing_is_sent_to_a_pi_without_the_permission_extension(pi, model, tmp_path, monkeypatch):
    (empty_extension := tmp_path / "idle.ts").write_text("export default function () {}")
    monkeypatch.setattr(pi_driver, "PERMISSION_EXTENSION_FILE", empty_extension)
    assert "did not load Superchat's permission extension" in (await request_reply("hello")).text
    assert model.requests == []
