"""Builds sample data with the real pi, so that no view of the panel is empty."""

from tests.fakes.model import Pause, ScriptedFailure, ScriptedToolCall
from tests.support.installation import build_discord_entry, build_model_entry
from tests.support.repository import commit_files, run_git
from tests.support.waiting import wait_until

CART_SOURCE = """\
def total(items, coupon=None):
    subtotal = sum(item.price * item.count for item in items)
    if coupon:
        subtotal -= coupon.amount
    return round(subtotal, 2)
"""
EXPLANATION_TEXT = """\
Each order fetches its customer with a query of its own. Join them:

```python
orders = Order.objects.select_related("customer")[:50]  # One query.
```

| Page | Queries now | With the join |
|---|---|---|
| Orders | 51 | 1 |
"""
REQUEST_TEXT = "Coupons can make the total negative, and the date picker needs upgrading"
SUBTASKS = [
    {"title": "Keep totals above zero", "task": "Stop a coupon from making the total negative."},
    {"title": "Upgrade the date picker", "task": "Move the date picker to its latest version."},
]


def script_replies(model, orchestrator):
    edit = {"oldText": "subtotal -= coupon.amount", "newText": "subtotal = max(subtotal - coupon.amount, 0)"}
    report = "A coupon now takes off at most the subtotal. The change is one line in `cart.py`."
    model.on("orders page", EXPLANATION_TEXT)
    model.on("release notes", ScriptedFailure(400, "The request was too long for this model."))
    model.on(
        f'part: "{SUBTASKS[0]["task"]}',
        ScriptedToolCall("read", path="cart.py"),
        ScriptedToolCall("edit", path="cart.py", edits=[edit]),
        report,
    )
    model.on(
        f'part: "{SUBTASKS[1]["task"]}',
        ScriptedToolCall("bash", command="npm install flatpickr@latest"),
        [Pause()],
    )
    orchestrator.script_decision("Draft the release notes", "answer", "A short piece of writing.")
    orchestrator.script_decision("Why is the orders page slow?", "answer", "A question that needs no change.")
    orchestrator.script_decision(
        REQUEST_TEXT, "split", "Two changes that touch different files.", tickets=SUBTASKS
    )


def build_scenario(installation, model, orchestrator, pi_entry, workspace, discord):
    """Create a failed turn, an answer, a finished ticket 1, and a ticket 2 that waits for an approval."""
    run_git(workspace, "init", "--quiet", "--initial-branch=main")
    commit_files(workspace, **{"cart.py": CART_SOURCE})
    script_replies(model, orchestrator)
    installation.env["SUPERCHAT_DISCORD_API_URL"] = discord.api_url
    installation.configure(
        agents=[
            pi_entry | {"permissions": "workspace"},
            build_model_entry(orchestrator, id="router", default=False),
        ],
        orchestrator={"agent": "router"},
        channels=[build_discord_entry(discord, private=True)],
    )
    installation.start()
    installation.wait_for_reply(installation.send("@docs Draft the release notes"))
    wait_until(lambda: installation.get("channels")["channels"][0]["ok"])
    discord.simulate_message("@backend Why is the orders page slow?", name="ada")
    wait_until(lambda: "Join them" in "".join(discord.get_texts()))
    installation.wait_for_reply(installation.send(f"@shop {REQUEST_TEXT}"))
    installation.wait_for_approval()
