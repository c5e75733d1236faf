import pytest

from chat.agents.driver import AgentError, Usage
from chat.agents.pi.reply import PiEventReader


def test_input_tokens_include_those_read_from_and_written_to_the_cache():
    usage = {"input": 3, "cacheRead": 200, "cacheWrite": 5_000, "output": 7, "cost": {"total": 0.5}}
    line = {"type": "message_end", "message": {"role": "assistant", "usage": usage}}
    assert list(PiEventReader().read(line)) == [Usage(5_203, 7, 0.5)]


@pytest.mark.parametrize(
    ("reason", "aborted", "expected"),
    [("deferred", False, "deferred"), (None, False, "without a stopReason"), ("toolUse", True, "aborted")],
)
def test_a_turn_that_did_not_end_normally_fails(reason, aborted, expected):
    reader = PiEventReader()
    list(reader.read({"type": "message_end", "message": {"role": "assistant", "stopReason": reason}}))
    list(reader.read({"type": "agent_settled", "aborted": aborted}))
    with pytest.raises(AgentError, match=expected):
        list(reader.finish())
