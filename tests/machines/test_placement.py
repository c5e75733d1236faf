"""Which machine claims a turn. The test process simulates each machine by changing `MACHINE_ID`."""

import pytest

from chat.agents.actions import save_agent
from chat.dispatch.actions import claim_turns, finish_turn, recover_sessions
from chat.machines.actions import register_holder
from chat.models import Agent, Heartbeat, Turn
from chat.turns.actions import TurnOutcome
from tests.support.stream import get_turn_state, send_message

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db]


@pytest.fixture
def run_turns_on(settings):
    """Registers dispatchers a and b. Returns a function that runs one's turns and returns their texts."""

    def run_turns(name):
        settings.MACHINE_ID = settings.MACHINE_NAME = name
        answered_texts = []
        for _round in range(5):
            for job in claim_turns(name, ()):
                finish_turn(job.turn, TurnOutcome(Turn.State.DONE, "Done"))
                answered_texts.append(job.turn.message.text)
        return answered_texts

    for name in "ab":
        settings.MACHINE_ID = settings.MACHINE_NAME = name
        register_holder(name, is_dispatcher=True)
    return run_turns


def test_a_turn_without_a_machine_runs_first_once_its_session_is_placed(run_turns_on, tmp_path):
    save_agent(Agent(name="pi", type="pi", workspace=str(tmp_path / "project")))
    Heartbeat.objects.filter(machine="b").delete()
    first_message = send_message("first")
    assert (run_turns_on("a"), get_turn_state(first_message)) == ([], Turn.State.NO_AGENT)

    (tmp_path / "project").mkdir()
    send_message("second")
    assert run_turns_on("a") == ["first", "second"]


def test_a_session_returns_to_its_machine_after_a_model_turn_on_another(run_turns_on, tmp_path):
    save_agent(coding_agent := Agent(name="pi", type="pi", workspace=str(tmp_path)))
    send_message("code")
    assert run_turns_on("b") == ["code"]
    recover_sessions("b", crashed=False)
    save_agent(Agent(name="gpt", type="model", is_default=True))
    send_message("talk")
    assert run_turns_on("a") == ["talk"]

    coding_agent.is_default = True
    save_agent(coding_agent)
    send_message("code again")
    assert (run_turns_on("a"), run_turns_on("b")) == ([], ["code again"])
