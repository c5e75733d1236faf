"""A ticket shows each message that its worker did not finish, and Continue runs them all."""

import pytest

from chat.dispatch.actions import recover_sessions
from chat.models import Turn
from tests.support.stream import GUEST, get_notices, make_place, send_message
from tests.support.tickets import HOLDER, TicketHarness


def list_unfinished_turns(ticket):
    return [(turn["state"], turn["excerpt"][-6:]) for turn in ticket.call("detail")["unfinished"]]


def run_next_turn(ticket):
    with ticket.run_turn():
        return ticket.turn.message.text[-6:]


@pytest.fixture
def group_place(repository):
    return make_place("room", group=True)


@pytest.fixture
def ticket(group_place):
    """A ticket whose first turn has run a tool, with a queued follow-up."""
    (ticket := TicketHarness(place=group_place)).start_turn()
    Turn.objects.update(may_have_side_effects=True)
    send_message(f"#{ticket.number} and the footer", group_place)
    return ticket


def stop_ticket(ticket):
    ticket.call("stop")
    ticket.finish_turn(Turn.State.STOPPED)


@pytest.mark.parametrize("request_text", [None, "#{} continue", "＃{}继续", "#{} Try again."])
def test_a_follow_up_that_finishes_does_not_hide_an_interrupted_turn(ticket, group_place, request_text):
    recover_sessions(HOLDER, crashed=True)
    assert run_next_turn(ticket) == "footer"
    assert (ticket.row.state, list_unfinished_turns(ticket)) == ("unfinished", [("interrupted", "header")])
    if request_text:
        send_message(request_text.format(ticket.number), group_place)
        assert get_notices()[-1].endswith("Continuing with what is unfinished.")
    else:
        ticket.call("retry")
    assert (run_next_turn(ticket), ticket.row.state, list_unfinished_turns(ticket)) == ("header", "done", [])


def test_retry_after_stop_runs_every_stopped_message_in_order(ticket):
    stop_ticket(ticket)
    ticket.call("retry")
    assert ([run_next_turn(ticket), run_next_turn(ticket)], ticket.row.state) == (
        ["header", "footer"],
        "done",
    )


def test_a_new_instruction_replaces_only_the_stopped_message_that_had_started(ticket):
    stop_ticket(ticket)
    with ticket.run_turn("do it another way"):
        pass
    assert (ticket.row.state, list_unfinished_turns(ticket)) == ("unfinished", [("stopped", "footer")])
    ticket.run_operation("discard")
    assert list_unfinished_turns(ticket) == []


def test_a_guest_cannot_restart_the_owners_work(ticket, group_place):
    stop_ticket(ticket)
    message = send_message(f"#{ticket.number} continue", group_place, GUEST)
    assert [turn.message for turn in Turn.objects.filter(state="waiting")] == [message]
