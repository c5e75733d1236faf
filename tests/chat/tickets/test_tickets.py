"""Tickets opened from a chat, with a worker that has no tools."""

import json

import pytest

from chat.dispatch.output_files import get_output_directory
from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Message, Ticket
from chat.runtime.executors import run_in_database_thread
from chat.utils.errors import InvalidRequestError
from tests.fakes.model import Pause, get_last_prompt
from tests.support.stream import (
    GUEST,
    OWNER,
    async_send_message,
    get_notices,
    make_place,
    request_reply,
    send_message,
    wait_for_reply,
)
from tests.support.waiting import async_wait_until


def get_ticket_states():
    return list(Ticket.objects.order_by("pk").values_list("state", flat=True))


async def start_ticket(task, *arguments):
    message = await async_send_message(f"start a new worker to {task}", *arguments)
    return (await message.opened_tickets.aget()).pk


async def get_last_notice():
    return (await run_in_database_thread(get_notices))[-1]


async def test_three_workers_run_concurrently_without_blocking_the_general_session(agent, dispatcher, model):
    model.on("job", [pause := Pause(), "Done."])
    numbers = [await start_ticket(f"do job {number}") for number in range(4)]
    await async_wait_until(lambda: model.active_stream_count == 3)
    assert (await request_reply("进度怎么样")).text == "echo: 进度怎么样"
    reports = [
        json.loads(line) for line in get_last_prompt(model.requests[-1]).splitlines() if line.startswith("{")
    ]
    assert reports == [
        {"number": number, "title": f"do job {index}", "state": "working" if index < 3 else "queued"}
        for index, number in enumerate(numbers)
    ]
    pause.set()
    await async_wait_until(lambda: get_ticket_states() == ["done"] * 4)


async def test_a_number_a_reply_or_a_thread_reaches_the_ticket_in_its_own_session(agent, dispatcher, model):
    group_place = await run_in_database_thread(make_place, "room", group=True)
    result = await request_reply("@web start a new worker to fix it", group_place)
    thread_place = await run_in_database_thread(make_place, "thread", group=True, ticket_id=result.ticket_id)
    for text, place, params in (
        (f"＃{result.ticket_id}再改一下", group_place, {}),
        ("and this", group_place, {"ticket_number": result.ticket_id}),
        ("and that", thread_place, {}),
        (f"#{result.ticket_id} from the desk", None, {}),
    ):
        reply = await request_reply(text, place, **params)
        assert (reply.ticket_id, reply.tagged) == (result.ticket_id, True)
        assert place is None or reply.place_id == place.pk
    assert len(model.requests[-1]["messages"]) == 9
    assert "**#" not in str(model.requests[-1])


async def test_other_places_cannot_access_or_discover_a_ticket(agent, dispatcher, model):
    group_place, other_place = [
        await run_in_database_thread(make_place, name, group=True) for name in ("room", "other")
    ]
    private_number, public_number = (
        await start_ticket("plan the surprise"),
        await start_ticket("fix the build", group_place),
    )
    await async_wait_until(lambda: get_ticket_states() == ["done", "done"])
    await request_reply(f"#{public_number} use my private notes")
    for place, number in ((group_place, private_number), (other_place, public_number)):
        assert (await request_reply(f"#{number} tell me", place)).ticket_id is None
        assert not any(word in str(model.requests[-1]) for word in ("surprise", "private notes"))
        await async_send_message(f"stop {number}", place)
        assert await get_last_notice() == f"There is no ticket #{number} here."


async def test_a_stop_without_a_number_is_ambiguous_with_several_running_tickets(agent, dispatcher, model):
    model.on("hang", [Pause()])
    first_number, second_number = await start_ticket("hang here"), await start_ticket("hang there")
    await async_send_message(f"#{first_number} hang some more")
    await async_wait_until(lambda: model.active_stream_count == 2)
    await async_send_message("stop")
    assert (await get_last_notice()).endswith(
        f"- **#{first_number} hang here**: `stop {first_number}`\n"
        f"- **#{second_number} hang there**: `stop {second_number}`"
    )
    assert await run_in_database_thread(get_ticket_states) == ["working", "working"]
    await async_send_message(f"停止{first_number}")
    await async_wait_until(lambda: get_ticket_states() == ["stopped", "working"])
    await async_send_message("stop")
    await async_wait_until(
        lambda: get_ticket_states() == ["stopped", "stopped"] and not model.active_stream_count
    )
    assert len(model.requests) == 2


async def test_a_guest_cannot_stop_or_merge_the_owners_ticket(agent, dispatcher, model):
    model.on("hang", [Pause()])
    group_place = await run_in_database_thread(make_place, "room", group=True)
    number = await start_ticket("hang", group_place)
    for text in (f"stop {number}", "stop", f"merge {number}"):
        await async_send_message(text, group_place, GUEST)
    assert (await run_in_database_thread(get_notices))[1:] == [
        "A guest can stop only their own work.",
        "Nothing of yours is running.",
        "Only the owner or an approver can merge.",
    ]


async def test_new_chat_sent_to_a_ticket_does_not_reset_the_conversation(agent, dispatcher, model):
    await request_reply("remember the plums")
    await async_send_message("new chat", ticket_number=await start_ticket("fix it"))
    assert "A ticket keeps its context" in await get_last_notice()
    await request_reply("what was it?")
    assert any("plums" in str(request) and "what was it?" in str(request) for request in model.requests)


def test_the_same_message_never_opens_a_ticket_twice(db):
    incoming = IncomingMessage(make_place(), OWNER, "start a new worker to fix it", external_id="1")
    receive_message(incoming)
    receive_message(incoming)
    assert Ticket.objects.count() == 1


async def test_a_requested_model_applies_only_to_that_worker(agent, dispatcher):
    message = await async_send_message("use scripted model to start a new worker for the docs")
    await wait_for_reply(message)
    assert "It uses scripted" in await get_last_notice()
    await start_ticket("do the rest")
    assert [ticket.model async for ticket in Ticket.objects.order_by("pk")] == ["scripted", ""]


async def test_an_unknown_model_is_reported_and_nothing_is_sent(agent):
    with pytest.raises(InvalidRequestError, match=r"no model named “gpt-9”.*scripted"):
        await run_in_database_thread(send_message, "用 gpt-9 模型启动一个新 worker 做文档")
    assert (await Message.objects.acount(), await Ticket.objects.acount()) == (0, 0)


@pytest.mark.parametrize("stop_template", ["#{} stop", "＃{}：停止", "@web #{} stop"])
async def test_a_stop_addressed_to_a_ticket_does_not_queue_behind_it(agent, dispatcher, model, stop_template):
    model.on("hang", [Pause()])
    first_number, _ = await start_ticket("hang here"), await start_ticket("hang there")
    await async_wait_until(lambda: model.active_stream_count == 2)
    await async_send_message(stop_template.format(first_number))
    await async_wait_until(lambda: get_ticket_states() == ["stopped", "working"])


def test_a_guest_has_a_limited_number_of_open_tickets(db):
    group_place = make_place(group=True)
    for _ in range(20):
        send_message("start a new worker to do more", group_place, GUEST)
    with pytest.raises(InvalidRequestError, match="at most 20 tickets"):
        send_message("start a new worker to do more", group_place, GUEST)
    assert send_message("start a new worker to do more", group_place).opened_tickets.exists()


def test_each_place_has_its_own_output_directory_for_a_ticket(db):
    opening_message = send_message("start a new worker to draw it", make_place(group=True))
    private_message = send_message(f"#{opening_message.opened_tickets.get().pk} and one for me")
    assert get_output_directory(opening_message.turns.get()) != get_output_directory(
        private_message.turns.get()
    )
