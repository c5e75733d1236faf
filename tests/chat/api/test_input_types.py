import pytest

from chat.agents.actions import save_agent
from chat.dispatch.actions import claim_turns, finish_turn
from chat.models import Agent, Message, Topic, Turn
from chat.turns.actions import TurnOutcome
from tests.support.stream import make_place, send_message


@pytest.mark.parametrize("value", [0, 1, "false", "", []])
def test_archived_must_be_a_boolean(post, value):
    topic = post("topics", name="web").json()["topic"]
    response = post("topics/archive", id=topic["id"], archived=value)
    assert (response.status_code, Topic.objects.get().archived) == (400, False)


def test_untagged_must_be_a_boolean_when_marking_as_read(post):
    message = send_message("@web hello")
    assert post("attention/read", id=message.public_id, untagged="no").status_code == 400


@pytest.mark.parametrize("value", [0, False, [], {}])
def test_a_ticket_of_the_wrong_type_does_not_go_to_the_conversation(post, value):
    assert post("chat", text="delete it", ticket=value).status_code in (400, 404)
    assert not Message.objects.exists()


def test_a_client_id_cannot_take_the_id_of_a_reply(post):
    save_agent(Agent(name="pi", type="pi"))
    post("chat", text="first")
    [job] = claim_turns("holder", ())
    assert post("chat", text="second", clientId=job.turn.draft_id).status_code == 400
    reply_id = job.turn.draft_id
    finish_turn(job.turn, TurnOutcome(Turn.State.DONE, "Done."))
    assert Turn.objects.get().state == Turn.State.DONE
    assert post("chat", text="second", clientId=reply_id).status_code == 400


def test_a_message_of_another_place_is_not_treated_as_a_duplicate(post):
    other_message = send_message("hello", make_place())
    assert post("chat", text="mine", clientId=other_message.public_id).status_code == 400
