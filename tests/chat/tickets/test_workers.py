"""Workers with tools, in a real repository."""

import pytest

from chat.models import Agent, Approval, Place, Ticket
from chat.runtime.executors import run_in_database_thread
from chat.tickets.operations import request_discard, retry_ticket
from chat.tickets.settings import update_work_settings
from tests.fakes.model import Pause, ScriptedFailure, ScriptedToolCall
from tests.support.agents import configure_agent
from tests.support.repository import make_repository, run_git
from tests.support.stream import (
    GUEST,
    OWNER,
    async_send_message,
    get_notices,
    make_place,
    request_reply,
    wait_for_approval,
    wait_for_reply,
)
from tests.support.waiting import async_wait_until


@pytest.fixture
async def repository(turn_dispatcher, acp_entry, workspace):
    await configure_agent(acp_entry)
    return make_repository(workspace)


async def test_a_worker_that_waits_for_approval_holds_no_slot(repository, model):
    await run_in_database_thread(update_work_settings, max_workers=1)
    model.on("clean", ScriptedToolCall("bash", command="true"), "Cleaned.")
    first_message = await async_send_message("start a new worker to clean up")
    second_reply = await request_reply("start a new worker to say hello")
    assert [ticket.state async for ticket in Ticket.objects.order_by("pk")] == ["needs-you", "done"]
    approval = await wait_for_approval()
    assert approval.message.text.startswith(f"**#{second_reply.ticket_id - 1} clean up**")
    await async_send_message(f"allow {approval.pk}")
    assert (await wait_for_reply(first_message)).text.endswith("Cleaned.")


async def test_allow_all_covers_the_owners_follow_ups_but_not_a_guests(repository, model):
    for word in ("first", "second", "third"):
        model.on(word, ScriptedToolCall("bash", command=f"touch {word}"), "Done.")
    group_place = await run_in_database_thread(make_place, "room", group=True)
    opening_message = await async_send_message("start a new worker to do the first", group_place)
    await async_send_message(f"allow all {(await wait_for_approval()).pk}", group_place)
    ticket_number = (await wait_for_reply(opening_message)).ticket_id
    await request_reply(f"#{ticket_number} the second", group_place)
    assert await Approval.objects.acount() == 1
    await async_send_message(f"#{ticket_number} the third", group_place, GUEST)
    assert "touch third" in (await wait_for_approval()).message.text


async def test_a_ticket_is_merged_from_a_channel_and_reopened_with_its_history(repository, model):
    await run_in_database_thread(Agent.objects.update, permissions="workspace")
    phone_place = await run_in_database_thread(make_place)
    model.on("header", ScriptedToolCall("write", path="header", content="Hello\n"), "Fixed.")
    model.on("footer", ScriptedToolCall("write", path="footer", content="Goodbye\n"), "Fixed.")
    ticket_number = (await request_reply("start a new worker to fix the header", phone_place)).ticket_id
    for text in (f"合并{ticket_number}", f"#{ticket_number} and the footer", f"merge {ticket_number}"):
        message = await async_send_message(text, phone_place)
        await (
            wait_for_reply(message)
            if text[0] == "#"
            else async_wait_until(lambda: Ticket.objects.get().state == "merged")
        )
    assert [(repository / name).read_text() for name in ("header", "footer")] == ["Hello\n", "Goodbye\n"]
    assert "fix the header" in str(model.requests[-1]["messages"][:-2])
    assert (await run_in_database_thread(get_notices))[-1].endswith("Merged into `main`.")


async def test_a_failed_ticket_is_retried_and_a_running_one_discarded(repository, model):
    model.on("try", ScriptedFailure(400), [Pause()])
    await request_reply("start a new worker to try it")
    ticket = await Ticket.objects.aget(state="failed")
    await run_in_database_thread(retry_ticket, ticket, OWNER)
    await async_wait_until(lambda: model.active_stream_count)
    await run_in_database_thread(request_discard, ticket, await run_in_database_thread(Place.get_panel))
    await async_wait_until(lambda: Ticket.objects.get().state == "discarded")
    assert (run_git(repository, "branch"), len(run_git(repository, "worktree", "list").splitlines())) == (
        "* main",
        1,
    )
