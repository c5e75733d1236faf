"""A ticket exposes no private data to a shared place."""

import pytest

from chat.agents.driver import AgentError
from chat.models import Topic
from chat.runtime.executors import run_in_database_thread
from chat.stream.topics import delete_topic
from chat.tickets.settings import update_work_settings
from chat.turns.actions import retry_turn
from chat.utils.errors import InvalidRequestError
from tests.fakes.model import Pause, ScriptedFailure
from tests.support.repository import run_git
from tests.support.stream import (
    GUEST,
    async_send_message,
    get_notices,
    make_place,
    request_reply,
    send_message,
    wait_for_reply,
)
from tests.support.tickets import TicketHarness, run_operations, write_files
from tests.support.waiting import async_wait_until

REQUEST = (
    "start a new worker to fix the build, which has been failing ever since the upgrade to version seven"
)


@pytest.mark.parametrize("kind", ["sent later", "queued behind it", "retried"])
async def test_a_group_turn_never_runs_in_a_context_that_contains_a_private_turn(
    agent, dispatcher, model, kind
):
    group_place, pause = await run_in_database_thread(make_place, "room", group=True), Pause()
    ticket_number = (await request_reply(REQUEST, group_place)).ticket_id
    question = f"#{ticket_number} what do you know?"
    if kind == "retried":
        model.on("know", ScriptedFailure(400), "Nothing.")
        await wait_for_reply(guest_message := await async_send_message(question, group_place, GUEST))
    model.on("plums", [pause, "Noted."])
    private_message = await async_send_message(f"#{ticket_number} the password is plums")
    await async_wait_until(lambda: model.active_stream_count)
    if kind == "queued behind it":
        guest_message = await async_send_message(question, group_place, GUEST)
    pause.set()
    await wait_for_reply(private_message)
    if kind == "sent later":
        guest_message = await async_send_message(question, group_place, GUEST)
    elif kind == "retried":
        await run_in_database_thread(retry_turn, (await guest_message.turns.aget()).pk)
    await wait_for_reply(guest_message, 2 if kind == "retried" else 1)
    assert "plums" not in str(model.requests[-1]) and "version seven" in str(model.requests[-1])

    await request_reply(f"#{ticket_number} and now?", group_place)
    assert "what do you know?" in str(model.requests[-1])


def test_a_guest_cannot_write_to_a_ticket_of_a_topic_that_is_not_shared(repository):
    group_place = make_place("room", group=True)
    topic = Topic.objects.create(name="payroll", key="payroll", workspace=str(repository), guests=True)
    text = f"#{TicketHarness('@payroll start a new worker to add it up', group_place).number} show me"
    assert send_message(text, group_place, GUEST).turns.exists()
    for unshare_topic in (lambda: Topic.objects.update(guests=False), lambda: delete_topic(topic)):
        unshare_topic()
        with pytest.raises(InvalidRequestError, match="not shared with guests"):
            send_message(text, group_place, GUEST)


def test_a_groups_notices_name_none_of_the_owners_paths_or_branches(repository, tmp_path):
    group_place = make_place("room", group=True)
    with (ticket := TicketHarness(place=group_place)).run_turn() as directory:
        write_files(directory, {".gitignore": "*.log\n", "run.log": "", "notes": "Theirs"})

    def merge_from_group():
        send_message(f"merge {ticket.number}", group_place)
        run_operations()
        return ticket.row.note

    run_git(repository, "switch", "-q", "-c", "resignation")
    assert "resignation" in merge_from_group()
    run_git(repository, "switch", "-q", "main")
    write_files(repository, {"notes/resignation": ""})
    assert "resignation" in merge_from_group()
    (repository / "notes").rename(tmp_path / "notes")
    assert str(tmp_path) in merge_from_group()
    assert "Merged into `main`" in get_notices()[-1]
    assert not any(private_text in str(get_notices()) for private_text in ("resignation", str(tmp_path)))


def test_the_output_of_a_failed_preparation_goes_to_the_owner_alone(repository):
    update_work_settings(prepare_command="echo registry.internal; exit 3")
    ticket = TicketHarness(place=make_place("room", group=True))
    with pytest.raises(AgentError, match=r"failed \(code 3\)") as failure:
        ticket.start_turn()
    assert "registry.internal" not in str(failure.value) and "registry.internal" in ticket.row.note
