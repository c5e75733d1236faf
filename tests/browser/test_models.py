import json

import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_message, get_sidebar_link
from tests.fakes.model import Pause, ScriptedFailure
from tests.support.waiting import wait_until

pytestmark = pytest.mark.browser


def test_models_are_refreshed_and_selected_for_the_orchestrator_and_for_workers(panel, installation, model):
    get_sidebar_link(panel, "Orchestrator").click()
    get_button(panel, "Turn it on").click()
    expect(panel.get_by_text("“scripted” reads each new message")).to_be_visible()
    panel.go_back()
    get_button(panel, "Models").click()
    orchestrator, workers = (
        panel.get_by_role("group", name=name) for name in ("Orchestrator", "New workers")
    )
    expect(orchestrator.get_by_role("checkbox")).to_be_checked()
    orchestrator.get_by_role("checkbox").uncheck()
    expect(panel.locator("#orchestrator-state")).to_have_text("Off")

    model.other_models = ["small", "large"]
    get_button(panel, "Refresh the list").click()
    orchestrator.get_by_label("Model").select_option(label="small")
    expect(orchestrator.get_by_role("checkbox")).to_be_checked()
    workers.get_by_label("Model").select_option(label="large")
    workers.get_by_label("Effort").select_option("high")
    wait_until(lambda: (installation.get("models")["worker"] or {}).get("reasoningEffort") == "high")
    selection = installation.get("models")
    assert (selection["orchestrator"]["model"], selection["worker"]["model"]) == ("small", "large")

    model.model_list_response = ScriptedFailure(500, "the shelf fell")
    get_button(panel, "Refresh the list").click()
    expect(panel.get_by_role("dialog")).to_contain_text("scripted could not list its models")
    workers.get_by_label("Model").select_option(label="The agent's own model")
    wait_until(lambda: installation.get("models")["worker"] is None)


def test_auto_tagging_shows_its_progress_and_can_be_cancelled(panel, installation, model, console):
    console.allow_failed_requests()
    installation.wait_for_reply(message_id := installation.send("the tap drips"))
    get_button(panel, "Auto-tag").click()
    expect(panel.get_by_role("alert")).to_contain_text("topic")

    installation.post("topics", name="plumbing")
    model.on(
        '{"topics"', [Pause()], json.dumps({"assignments": [{"id": message_id, "topics": ["plumbing"]}]})
    )
    get_button(panel, "Auto-tag").click()
    expect(panel.locator("#tagging")).to_have_text("0 of 1")
    wait_until(lambda: model.active_stream_count)
    get_button(panel, "Cancel").click()
    expect(panel.get_by_role("alert")).to_contain_text("cancelled")

    get_button(panel, "Auto-tag").click()
    expect(panel.get_by_role("alert")).to_have_text("Tagged 2 messages.")
    expect(get_message(panel, message_id).locator(".chip")).to_have_text(["plumbing"])
