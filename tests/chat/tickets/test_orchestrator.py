import pytest
from django.db import transaction

from chat.agents.actions import save_agent
from chat.models import Agent, Decision, Delivery, Ticket
from chat.runtime.executors import run_in_database_thread
from chat.tickets.orchestrator import service
from chat.tickets.settings import update_work_settings
from tests.fakes.model import Pause, ScriptedFailure
from tests.fakes.orchestrator import FakeOrchestrator
from tests.support.stream import (
    GUEST,
    async_send_message,
    get_notices,
    get_replies,
    get_turn_state,
    make_place,
    request_reply,
    send_message,
    start_guest_ticket,
    wait_for_reply,
)
from tests.support.waiting import async_wait_until


@pytest.fixture
async def orchestrator(agent, dispatcher):
    with FakeOrchestrator() as server:
        router = Agent(name="router", type="model", base_url=server.base_url, model=server.name)
        await run_in_database_thread(save_agent, router, server.api_key)
        await run_in_database_thread(update_work_settings, orchestrator=router)
        yield server


async def wait_for_decision(message):
    return await async_wait_until(
        lambda: Decision.objects.filter(message=message).exclude(kind="pending").first()
    )


async def test_a_question_goes_to_the_general_session(orchestrator):
    orchestrator.script_decision("what time is it?", "answer", "A quick question.")
    message = await async_send_message("@web @ui what time is it?")
    assert (await wait_for_reply(message)).text.endswith("what time is it?")
    decision = await wait_for_decision(message)
    assert (decision.kind, decision.reason) == ("answer", "A quick question.")
    assert orchestrator.assessment_prompts[0]["message"]["topics"] == ["web", "ui"]
    assert "tools" not in orchestrator.requests[0]


async def test_a_split_gives_each_worker_its_subtask_and_adds_a_heading_to_each_reply(orchestrator, model):
    subtasks = [
        {"title": "Header *now*", "task": "fix the header"},
        {"title": "Footer", "task": "fix the footer"},
    ]
    orchestrator.script_decision("fix both", "split", tickets=subtasks)
    model.on("fix both", [pause := Pause(), "Fixed."])
    phone_place = await run_in_database_thread(make_place)
    message = await async_send_message("@web fix both", phone_place)
    await async_wait_until(lambda: model.active_stream_count == 2)
    pause.set()
    await wait_for_reply(message, 2)

    first_number, second_number = [ticket.pk async for ticket in Ticket.objects.order_by("pk")]
    headings = [f"**#{first_number} Header \\*now\\***", f"**#{second_number} Footer**"]
    replies = await run_in_database_thread(get_replies, message)
    assert sorted(reply.text for reply in replies) == sorted(f"{heading}\n\nFixed." for heading in headings)
    assert [text.split("\n")[0] for text in await run_in_database_thread(get_notices)] == headings
    assert await Delivery.objects.filter(place=phone_place, message__tags__topic__name="web").acount() == 4
    instruction_counts = [str(request["messages"]).count("Do only your part") for request in model.requests]
    assert instruction_counts == [1, 1]
    assert {"fix the header" in str(request) for request in model.requests} == {True, False}


async def test_attach_stop_and_ignore_decisions_are_applied(orchestrator, model):
    orchestrator.script_decision("build it", "accept", title="Build")
    first_reply = await request_reply("build it")
    ticket_number = first_reply.ticket_id
    model.on("make it blue", [Pause()])
    orchestrator.script_decision("make it blue", "attach", ticket=f"#{ticket_number}")
    orchestrator.script_decision("never mind", "stop", ticket=ticket_number)
    orchestrator.script_decision("lunch, Bob?", "ignore", "It is meant for Bob.")

    follow_up = await async_send_message("make it blue")
    await async_wait_until(lambda: len(model.requests) == 2)
    assert model.requests[-1]["messages"][1]["content"] == "echo: build it"
    assert (await request_reply("never mind")).text == f"Stopping **#{ticket_number} Build**."
    assert (await wait_for_reply(follow_up)).kind == "stopped"
    assert (await request_reply("lunch, Bob?")).text == "Ignored: It is meant for Bob."
    assert [entry["text"] for entry in orchestrator.assessment_prompts[-1]["earlier"]] == [
        "build it",
        "make it blue",
        "never mind",
    ]


@pytest.mark.parametrize(
    "invalid_response",
    [
        "Sure, I can help with that!",
        "[]",
        '{"action": "fallback"}',
        '{"action": "accept"}',
        '{"action": "accept", "title": 5}',
        '{"action": "ignore"}',
        '{"action": "attach", "ticket": 99}',
        '{"action": "stop", "ticket": -1e99}',
        '{"action": "split", "tickets": [{"title": "a", "task": "a"}]}',
        '{"action": "split", "tickets": "ab"}',
        ScriptedFailure(400),
        [Pause()],
    ],
)
async def test_an_invalid_response_or_a_timeout_falls_back_to_the_general_session(
    orchestrator, monkeypatch, invalid_response
):
    if isinstance(invalid_response, list):
        monkeypatch.setattr(service, "ASSESSMENT_TIMEOUT_SECONDS", 0.1)
    orchestrator.script_reply("hello", invalid_response)
    message = await async_send_message("hello")
    assert (await wait_for_reply(message)).text == "echo: hello"
    decision = await wait_for_decision(message)
    assert (decision.kind, bool(decision.reason), await Ticket.objects.acount()) == ("fallback", True, 0)


async def test_queued_messages_do_not_each_wait_for_the_orchestrator_timeout(
    orchestrator, model, monkeypatch
):
    monkeypatch.setattr(service, "ASSESSMENT_TIMEOUT_SECONDS", 0.1)
    orchestrator.on("hello", [Pause()])
    texts = ["hello 1", "hello 2", "hello 3"]
    messages = await run_in_database_thread(transaction.atomic(lambda: list(map(send_message, texts))))
    await wait_for_reply(messages[-1])
    assert model.prompts == texts
    assert not any("hello 2" in prompt for prompt in orchestrator.prompts)


async def test_the_orchestrator_accesses_only_tickets_visible_to_the_originating_place(orchestrator):
    orchestrator.script_decision("the secret plan", "accept", title="Secret plan")
    private_number = (await request_reply("the secret plan")).ticket_id
    orchestrator.script_decision("and me?", "attach", ticket=private_number)
    reply = await request_reply(
        "and me?", await run_in_database_thread(make_place, "room", group=True), GUEST
    )
    assert "ecret" not in orchestrator.prompts[-1]
    assert (reply.text, reply.ticket_id) == ("echo: and me?", None)


async def test_a_private_message_is_never_attached_to_a_groups_ticket(orchestrator, model):
    group_place = await run_in_database_thread(make_place, "room", group=True)
    ticket_number = (await start_guest_ticket("start a new worker to fix the login", group_place)).ticket_id
    orchestrator.script_decision("my salary is in the login table", "attach", ticket=ticket_number)
    reply = await request_reply("my salary is in the login table")
    await request_reply(f"#{ticket_number} what were you told?", group_place, GUEST)
    assert "salary" not in str(model.requests[-1])
    assert f"start your message with `#{ticket_number}`" in reply.text


async def test_assessments_are_ordered_per_thread_concurrent_across_threads_and_stoppable(orchestrator):
    orchestrator.script_reply("slow", [pause := Pause(), '{"action": "accept", "title": "Late"}'])
    slow_message, queued_message = (
        await async_send_message("@web slow"),
        await async_send_message("@web behind"),
    )
    await request_reply("@ui elsewhere")
    assert await run_in_database_thread(get_turn_state, queued_message) == "assessing"
    await async_send_message("stop")
    pause.set()
    await wait_for_reply(queued_message)
    assert ((await wait_for_reply(slow_message)).kind, await Ticket.objects.acount()) == ("stopped", 0)


async def test_an_explicit_request_or_follow_up_needs_no_assessment(orchestrator):
    reply = await request_reply("Please start a new worker to tidy the docs")
    assert (await request_reply(f"#{reply.ticket_id} and the changelog")).ticket_id == reply.ticket_id
    assert orchestrator.requests == []


async def test_selected_models_apply_to_the_next_assessment_and_to_new_workers(orchestrator, agent, model):
    orchestrator.other_models.append("small")
    model.other_models.append("large")
    orchestrator.script_decision("build it", "accept", title="Build")
    await run_in_database_thread(
        update_work_settings, orchestrator_model="small", worker=agent, worker_model="large"
    )
    await request_reply("build it")
    await request_reply("hello")
    assert orchestrator.requests[0]["model"] == "small"
    assert [request["model"] for request in model.requests] == ["large", model.name]
