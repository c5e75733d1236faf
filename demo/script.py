"""The demo's scripted prompts and replies. The agent's tool calls really run, on a copy of `project/`."""

import re
from collections.abc import Callable
from typing import Any

from tests.fakes.model import FakeModel, ScriptedToolCall, get_message_text

SECONDS_PER_WORD = 0.04

WELCOME_PROMPT = "What am I looking at?"
TASKS = ("fix the cent that split() loses", "show amounts with two decimals")
TICKET_PROMPTS = (f"@bugs Start a new worker to {TASKS[0]}", f"@polish Start a new worker to {TASKS[1]}")
QUESTION_PROMPT = "How does the bill get split?"
COMMAND_PROMPT = "Run the tests, please."

WELCOME_REPLY = """\
## A scripted demo

Superchat is real here, but **the agent and Discord are scripted**. Nothing leaves this machine, \
and all of it is removed when you press Ctrl-C in the terminal.

1. Watch a question from Discord get its answer.
2. Allow or deny the command that the agent then asks to run.
3. Open the two tickets, read their diffs, and merge them.
"""
EXPLANATION_REPLY = """\
`split()` divides in whole cents, and **drops the remainder**:

```python
return [cents // people] * people
```

| Bill | People | Each pays | Lost |
|---|---|---|---|
| $9.00 | 3 | $3.00 | nothing |
| $10.00 | 3 | $3.33 | 1 cent |

Ticket #1 has a fix for you to review. *(Scripted reply.)*
"""
FALLBACK_REPLY = """\
**This is a scripted answer.** The demo has no model, so it says this whatever you type. To talk to a real \
agent, press Ctrl-C in the terminal and start `scripts/run` without `--demo`.
"""


def _build_edit_call(old_text: str, new_text: str) -> ScriptedToolCall:
    return ScriptedToolCall("edit", path="tally.py", edits=[{"oldText": old_text, "newText": new_text}])


def _summarize_tests(output: str) -> str:
    if "Ran " not in output:
        return "I did not run the tests. *(Scripted reply.)*"
    return f"The test run says:\n\n```text\n{output.strip()}\n```\n\n*(Scripted reply.)*"


READ_CALL = ScriptedToolCall("read", path="tally.py")
# Per prompt: the tool calls, then the reply text or a function that builds it from the last tool output.
SCRIPTED_REPLIES: dict[str, tuple[list[ScriptedToolCall], str | Callable[[str], str]]] = {
    WELCOME_PROMPT: ([], WELCOME_REPLY),
    QUESTION_PROMPT: ([READ_CALL], EXPLANATION_REPLY),
    COMMAND_PROMPT: ([ScriptedToolCall("bash", command="python -B -m unittest -v")], _summarize_tests),
    TASKS[0]: (
        [
            READ_CALL,
            _build_edit_call(
                "    return [cents // people] * people",
                "    share, rest = divmod(cents, people)\n"
                "    return [share + 1] * rest + [share] * (people - rest)",
            ),
        ],
        "The first people now pay the odd cents, so the shares add up to the bill. *(Scripted reply.)*",
    ),
    TASKS[1]: (
        [READ_CALL, _build_edit_call("{cents / 100}", "{cents / 100:,.2f}")],
        "`show(1250)` now gives `$12.50`, where it gave `$12.5`. *(Scripted reply.)*",
    ),
}


class DemoModel(FakeModel):  # type: ignore[misc]
    def _get_next_step(self, prompt: str) -> list[Any]:
        tool_calls, reply = next(
            (SCRIPTED_REPLIES[suffix] for suffix in SCRIPTED_REPLIES if prompt.endswith(suffix)),
            ([], FALLBACK_REPLY),
        )
        messages = self.requests[-1]["messages"]
        roles = [message["role"] for message in reversed(messages)]
        completed_count = roles[: roles.index("user")].count("tool")
        if completed_count < len(tool_calls):
            return [tool_calls[completed_count]]
        text = reply if isinstance(reply, str) else reply(get_message_text(messages[-1]))
        # Replies that are generated during setup, before the user signs in, stream without delay.
        delay_seconds = 0 if prompt.endswith((WELCOME_PROMPT, *TASKS)) else SECONDS_PER_WORD
        return [chunk for word in re.findall(r"\S+\s*", text) for chunk in (word, delay_seconds)]
