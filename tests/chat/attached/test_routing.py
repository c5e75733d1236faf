"""Which messages are routed to an attached pi, and where its replies are delivered."""

import json

import pytest
from django.core.management import call_command

from chat.agents.actions import delete_agents, save_agent
from chat.attached.actions import acquire_terminal_sessions, receive_terminal_message
from chat.dispatch.actions import claim_turns, finish_turn, recover_sessions
from chat.models import Agent, Delivery, Place, Topic, Turn
from chat.stream.topics import save_topic
from chat.turns.actions import TurnOutcome
from chat.turns.routing import find_terminal_reply_places
from tests.support.stream import GUEST, OWNER, get_notices, get_turn_state, make_place, send_message

pytestmark = pytest.mark.django_db
TERMINAL_HOLDER, DISPATCHER_HOLDER = "link", "dispatcher"


def add_agent(name, type_, **fields):
    save_agent(agent := Agent(name=name, type=type_, **fields))
    return agent


@pytest.fixture
def pi():
    return add_agent("terminal", "attached", is_default=True)


def complete_all_turns(holder):
    """Finish every turn that `holder` can claim, and return (agent name, message text) pairs."""
    completed_turns = []
    for _round in range(10):
        for job in claim_turns(holder, set(), only_held=holder == TERMINAL_HOLDER):
            completed_turns.append((job.agent.name, job.turn.message.text))
            finish_turn(job.turn, TurnOutcome(Turn.State.DONE, "ok"))
    return completed_turns


def test_private_places_and_channels_assigned_to_the_terminal_share_one_ordered_session(pi):
    save_topic(Topic(name="web", agent=pi))
    send_message("desk")
    send_message("phone", make_place(private=True))
    send_message("@web tagged")
    send_message("invited", make_place("team", group=True, agent=pi))
    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")

    assert complete_all_turns(DISPATCHER_HOLDER) == []
    assert [text for _agent, text in complete_all_turns(TERMINAL_HOLDER)] == [
        "desk",
        "phone",
        "tagged",
        "invited",
    ]
    assert Turn.objects.values("session").distinct().count() == 1


@pytest.mark.parametrize(
    ("settings", "author", "text"),
    [({"group": True}, OWNER, "hi"), ({"private": True}, GUEST, "hi"), ({"group": True}, GUEST, "@web hi")],
)
def test_other_places_and_guests_wait_for_another_agent_and_never_reach_the_terminal(
    pi, settings, author, text
):
    save_topic(Topic(name="web", agent=pi))
    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")
    place = make_place(**settings)
    message = send_message(text, place, author)

    assert complete_all_turns(TERMINAL_HOLDER) == complete_all_turns(DISPATCHER_HOLDER) == []
    assert get_turn_state(message) == "no-agent"
    assert ["No agent may answer here" in notice for notice in get_notices()] == [True]

    add_agent("other", "model")
    send_message(text, place, author)
    assert complete_all_turns(TERMINAL_HOLDER) == []
    assert complete_all_turns(DISPATCHER_HOLDER) == [("other", "hi")] * 2


def test_a_topic_with_its_own_workspace_is_not_routed_to_the_terminal(pi, tmp_path):
    add_agent("other", "pi")
    save_topic(Topic(name="web", workspace=str(tmp_path)))
    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")
    send_message("@web hi")

    assert complete_all_turns(TERMINAL_HOLDER) == []
    assert complete_all_turns(DISPATCHER_HOLDER) == [("other", "hi")]


def test_the_waiting_messages_of_an_unassigned_channel_do_not_reach_the_terminal(pi):
    add_agent("other", "model")
    place = make_place(group=True, agent=pi)
    send_message("hi", place, GUEST)
    Place.objects.filter(pk=place.pk).update(agent=None)
    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")

    assert complete_all_turns(TERMINAL_HOLDER) == []
    assert complete_all_turns(DISPATCHER_HOLDER) == [("other", "hi")]


def test_messages_wait_for_the_terminal_with_one_notice_and_are_answered_when_it_connects():
    send_message("before any agent")
    pi = add_agent("terminal", "attached")
    phone_place = make_place(private=True)
    first_message, _second = send_message("one", phone_place), send_message("two", phone_place)

    assert complete_all_turns(DISPATCHER_HOLDER) == []
    assert "pi is not attached" in Turn.objects.get(message=first_message, state="no-agent").activity
    assert ["pi is not attached" in notice for notice in get_notices()] == [True]

    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")
    assert not Turn.objects.exclude(activity="").exists()
    assert [text for _agent, text in complete_all_turns(TERMINAL_HOLDER)] == [
        "before any agent",
        "one",
        "two",
    ]

    recover_sessions(TERMINAL_HOLDER, crashed=False)
    late_message = send_message("after it left")
    assert complete_all_turns(DISPATCHER_HOLDER) == []
    assert get_turn_state(late_message) == "no-agent"


def test_a_guest_never_reaches_the_terminal(pi):
    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")
    message = send_message("show me .env", make_place(group=True, agent=pi), GUEST)
    assert (complete_all_turns(TERMINAL_HOLDER), get_turn_state(message)) == ([], "failed")
    assert "does not answer guests" in message.replies.get().text


def test_deleting_the_attached_agent_fails_its_waiting_messages(pi):
    send_message("private")
    send_message("public", make_place(group=True, agent=pi))
    receive_terminal_message(pi.pk, "t-1", "typed", steers=False)
    complete_all_turns(DISPATCHER_HOLDER)

    delete_agents([pi])
    add_agent("other", "model")
    assert complete_all_turns(DISPATCHER_HOLDER) == []
    assert list(Turn.objects.values_list("state", flat=True)) == ["failed"] * 3


def test_a_typed_turn_is_delivered_to_the_last_active_private_channel_or_the_default(pi):
    acquire_terminal_sessions(pi.pk, TERMINAL_HOLDER, "terminal")

    def get_reply_places(number):
        receive_terminal_message(pi.pk, f"t-{number}", "typed", steers=False)
        complete_all_turns(TERMINAL_HOLDER)
        deliveries = Delivery.objects.filter(message__reply_to__public_id=f"t-{number}")
        return list(deliveries.values_list("place__name", flat=True))

    assert get_reply_places(1) == []
    make_place("home", is_default=True)
    wechat, discord = make_place("wechat", private=True), make_place("discord", private=True)
    assert get_reply_places(2) == ["home"]

    send_message("hi", discord)
    send_message("hi", wechat)
    send_message("hi", discord, GUEST)
    send_message("hi", make_place("team", group=True, agent=pi))
    send_message("hi")
    assert get_reply_places(3) == ["wechat"]


def test_the_default_place_follows_the_default_channel(tmp_path):
    def configure_channel(name, **settings):
        channel = {"id": name, "name": name, "type": "wechat", "channel": name, **settings}
        (path := tmp_path / "config.json").write_text(json.dumps({"channels": [channel]}))
        call_command("import_config", str(path))
        return [place.name for place in find_terminal_reply_places()]

    assert configure_channel("one", default=True) == ["one"]
    assert configure_channel("two", default=True) == ["two"]
    assert configure_channel("two", enabled=False) == []


def test_new_chat_refers_to_the_terminals_new_command(pi):
    send_message("new chat")
    assert ["/new" in notice for notice in get_notices()] == [True]
