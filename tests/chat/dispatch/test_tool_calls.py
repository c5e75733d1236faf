"""Approval requests are complete, stale writes are rejected, and output files belong to their turn."""

import pytest

from chat.models import Approval, Attachment, Message, Step, Turn
from chat.runtime.executors import run_in_database_thread
from chat.turns.actions import retry_turn
from tests.fakes.model import Pause, ScriptedFailure, ScriptedToolCall
from tests.support.agents import configure_agent, get_last_tool_result
from tests.support.stream import (
    async_send_message,
    make_place,
    request_reply,
    wait_for_approval,
    wait_for_reply,
)
from tests.support.waiting import async_wait_until

pytestmark = pytest.mark.parametrize("driver", [pytest.param("pi", marks=pytest.mark.pi), "acp"])


@pytest.fixture
def entry(request, driver, turn_dispatcher):
    return request.getfixturevalue(f"{driver}_entry")


def list_files():
    return list(Attachment.objects.values_list("name", "message__reply_to", "message__place__name"))


async def get_output_directory(workspace):
    await request_reply("hello")
    directory = workspace / ".superchat" / "outbox" / str((await Turn.objects.afirst()).session_id)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


async def test_an_approval_request_shows_the_complete_file_content(entry, model):
    await configure_agent(entry)
    lines = [f"line {number} " + "x" * 90 for number in range(50)]
    model.on("write", ScriptedToolCall("write", path="big.txt", content="\n".join([*lines, "a\rb"])), "Done.")
    await async_send_message("write it")
    text = (await wait_for_approval()).message.text
    assert "\n".join(f"+ {line}" for line in [*lines, "a\\rb"]) in text


@pytest.mark.parametrize("permissions", ["workspace", "full"])
async def test_a_write_over_another_sessions_edit_is_refused(entry, driver, model, workspace, permissions):
    await configure_agent(entry, permissions="workspace" if driver == "acp" else permissions)
    group_place = await run_in_database_thread(make_place, group=True)
    (file := workspace / "list.txt").write_text("start\n")
    read_call = ScriptedToolCall("read", path="list.txt")
    model.on("look", read_call, "Read.", read_call, "Read.")
    for place in (None, group_place):
        await request_reply("look", place)

    model.on("first", ScriptedToolCall("write", path="list.txt", content="start\npanel\n"), "Written.")
    model.on("second", ScriptedToolCall("write", path="list.txt", content="start\nroom\n"), "Tried.")
    await request_reply("first")
    await request_reply("second", group_place)
    assert file.read_text() == "start\npanel\n"
    assert driver == "acp" or "Read it again" in get_last_tool_result(model)

    write_calls = [
        ScriptedToolCall("write", path="list.txt", content=f"start\npanel\n{line}\n")
        for line in ("rom", "room")
    ]
    model.on("third", read_call, *write_calls, "Written.")
    await request_reply("third", group_place)
    assert file.read_text() == "start\npanel\nroom\n"


async def test_a_write_is_checked_again_after_its_approval(entry, model, workspace):
    await configure_agent(entry)
    (file := workspace / "list.txt").write_text("start\n")
    write_call = ScriptedToolCall("write", path="list.txt", content="agent\n")
    model.on("rewrite", ScriptedToolCall("read", path="list.txt"), write_call, write_call, "Tried.")
    message = await async_send_message("rewrite")
    approval = await wait_for_approval()
    file.write_text("start\nowner\n")
    await async_send_message(f"allow {approval.pk}")
    await wait_for_reply(message)
    assert (file.read_text(), await Approval.objects.acount()) == ("start\nowner\n", 1)


@pytest.mark.parametrize("final_state", ["stopped", "failed"])
async def test_a_file_belongs_to_the_turn_that_made_it(entry, model, workspace, final_state):
    await configure_agent(entry, permissions="workspace")
    path = str(await get_output_directory(workspace) / "report.txt")
    last_step = [Pause()] if final_state == "stopped" else ScriptedFailure(400)
    model.on("report", ScriptedToolCall("write", path=path, content="private"), last_step)
    message = await async_send_message("report")
    if final_state == "stopped":
        await async_wait_until(lambda: Step.objects.filter(state="done").exists())
        await async_send_message("stop")
    await wait_for_reply(message)
    await request_reply("unrelated", await run_in_database_thread(make_place, private=True))
    assert await run_in_database_thread(list_files) == [("report.txt", message.pk, "panel")]


async def test_a_file_left_by_an_interrupted_turn_is_not_sent_with_the_next(entry, workspace):
    await configure_agent(entry)
    (await get_output_directory(workspace) / "report.txt").write_text("private")
    await Turn.objects.aupdate(state=Turn.State.INTERRUPTED)
    first_message = await Message.objects.afirst()
    await request_reply("unrelated", await run_in_database_thread(make_place, private=True))
    assert await run_in_database_thread(list_files) == [("report.txt", first_message.pk, "panel")]


async def test_a_retry_sends_the_file_of_its_interrupted_run(entry, workspace):
    await configure_agent(entry)
    (await get_output_directory(workspace) / "report.txt").write_text("private")
    await Turn.objects.aupdate(state=Turn.State.INTERRUPTED, may_have_side_effects=True)
    await run_in_database_thread(retry_turn, (await Turn.objects.aget()).pk)
    assert (await wait_for_reply(await Message.objects.afirst(), 2)).has_files
