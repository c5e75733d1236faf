"""Text before a `Pause` ends in whitespace, because dispatch buffers a possible prefix of a secret."""

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_composer,
    get_message,
    get_replies,
    get_sidebar_link,
    get_stored_replies,
    get_user_messages,
    open_topic,
    sign_in,
    submit_message,
)
from tests.fakes.model import Pause, ScriptedFailure, ScriptedToolCall

pytestmark = pytest.mark.browser

MALICIOUS_MARKUP = (
    '<img src=x onerror="document.title=1"><script>document.title=1</script> [go](javascript:alert(1))'
)
COUNT_REDRAWS_SCRIPT = """element => {
    window.redraws = 0;
    new MutationObserver(() => window.redraws++).observe(element, {subtree: true, childList: true});
}"""


def test_a_reply_streams_as_markdown_and_can_be_read_raw_meanwhile(page, site, site_model):
    first_pause, second_pause = Pause(), Pause()
    site_model.on(
        "explain", ["# Plan 🌱\n\nBe **bold** ", first_pause, "and\n\n- brief\n", second_pause, "- done"]
    )
    open_topic(page, site, "streaming")
    submit_message(page, "explain")
    reply = get_replies(page)

    expect(reply.locator("strong")).to_have_text("bold")
    expect(reply.get_by_role("link", name="In answer to: explain")).to_be_visible()
    expect(get_user_messages(page, "explain")).to_contain_text("Working")
    get_user_messages(page, "explain").evaluate(COUNT_REDRAWS_SCRIPT)
    get_button(reply, "Raw").click()
    first_pause.set()
    expect(reply.locator(".raw")).to_have_js_property(
        "textContent", "# Plan 🌱\n\nBe **bold** and\n\n- brief\n"
    )
    assert page.evaluate("redraws") == 0

    second_pause.set()
    expect(get_stored_replies(page)).to_have_count(1)
    expect(reply.locator(".raw")).to_be_visible()
    get_button(reply, "Raw").click()
    expect(reply.get_by_role("listitem")).to_have_text(["brief", "done"])


def test_a_reload_during_a_reply_shows_all_text_streamed_so_far(page, site, site_model):
    site_model.on("halfway", ["First part.\n\nSecond ", pause := Pause(), "part."])
    open_topic(page, site, "reloading")
    submit_message(page, "halfway")
    expect(get_replies(page)).to_contain_text("Second")

    page.reload()
    expect(get_replies(page).locator(".markdown p")).to_have_text(["First part.", "Second"])
    pause.set()
    expect(get_replies(page).locator(".markdown p")).to_have_text(["First part.", "Second part."])


def test_malicious_markup_is_escaped_and_user_messages_are_shown_verbatim(page, site):
    text = f"  **not bold**\n\n\tindented  twice {MALICIOUS_MARKUP}"
    open_topic(page, site, "<b>hostile</b>")
    submit_message(page, text)

    expect(get_stored_replies(page)).to_have_count(1)
    assert page.locator("article.user .text").inner_text() == text
    expect(get_replies(page).locator(".markdown")).to_contain_text("<script>")
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>hostile</b>")
    expect(page.locator("#main :is(img, script, b, [href^=javascript])")).to_have_count(0)


def test_code_and_replies_are_copied_exactly(page, site, site_model):
    site_model.on("snippet", source := "Run:\n\n```python\nif a < b:\n    go()\n```")
    open_topic(page, site, "copying")
    submit_message(page, "snippet")
    expect(get_stored_replies(page)).to_have_count(1)

    get_button(page, "Copy code").click()
    expect(get_button(page, "Copy code")).to_have_text("Copied")
    get_composer(page).press("ControlOrMeta+v")
    expect(get_composer(page)).to_have_value("if a < b:\n    go()")

    get_composer(page).clear()
    page.evaluate("delete Navigator.prototype.clipboard")  # Plain HTTP origins lack this API.
    get_button(page, "Copy reply").click()
    get_composer(page).press("ControlOrMeta+v")
    expect(get_composer(page)).to_have_value(source)


def test_waiting_and_running_turns_can_be_stopped(page, site, site_model):
    site_model.on("take ages", ["Starting", Pause()])
    open_topic(page, site, "stopping")
    submit_message(page, "take ages")
    submit_message(page, "and then this")
    expect(get_user_messages(page, "and then this")).to_contain_text("Queued")

    get_button(get_user_messages(page, "and then this"), "Stop").click()
    expect(get_user_messages(page, "and then this")).to_contain_text("Stopped")
    expect(get_user_messages(page, "take ages")).to_contain_text("Working")

    get_button(page.locator("article.streaming"), "Stop").click()
    expect(get_user_messages(page, "take ages")).to_contain_text("Stopped")
    expect(get_button(page, "Stop")).to_have_count(0)


def test_a_failure_shows_its_cause_and_can_be_retried(page, site, site_model):
    site_model.on("flaky", ScriptedFailure(400, "the model is sulking"), "Better now.")
    open_topic(page, site, "retrying")
    submit_message(page, "flaky")

    expect(get_replies(page)).to_contain_text("the model is sulking")
    get_button(get_replies(page), "Retry").click()

    expect(get_replies(page).last).to_contain_text("Better now.")
    expect(get_replies(page).last.locator(".label")).to_have_text("Retried")
    expect(get_button(page, "Retry")).to_have_count(0)


def test_a_partial_reply_is_discarded_when_its_turn_restarts_after_a_crash(
    panel, installation, model, console
):
    console.allow_failed_requests()
    model.on("begin", ["A false start ", Pause()], [pause := Pause(), "The real thing."])
    submit_message(panel, "begin")
    expect(get_replies(panel)).to_contain_text("A false start")

    installation.kill()
    installation.start()

    expect(get_replies(panel)).to_have_count(0)
    pause.set()
    expect(get_replies(panel).locator(".markdown")).to_have_text(["The real thing."])


@pytest.mark.pi
def test_approvals_are_answered_on_their_cards_and_expire_with_a_crash(
    stopped_installation, model, pi_entry, workspace, new_page, console
):
    page, installation = new_page, stopped_installation
    tool_calls = [ScriptedToolCall("bash", command=f"echo made {name} | tee {name}") for name in "abcde"]
    model.on("make files", *tool_calls, "Finished.")
    installation.configure(agents=[pi_entry])
    sign_in(page, installation.start())
    message = get_message(page, installation.send("make files"))
    cards = page.locator("article.approval")

    expect(cards.nth(0)).to_contain_text("echo made a")
    expect(message).to_contain_text("Needs you")
    get_button(cards.nth(0), "Allow").click()
    expect(cards.nth(0)).to_contain_text("Allowed by ada")
    get_sidebar_link(page, "Needs you").click()
    get_button(page.locator("#needs li", has_text="echo made b"), "Deny").click()
    expect(page.locator("#needs li")).to_contain_text(["echo made c"])
    page.go_back()
    expect(cards.nth(1)).to_contain_text("Denied by ada")

    message.get_by_text("3 steps").click()
    expect(message.locator(".outcome")).to_have_text(["Done", "Denied", "Needs you"])
    message.locator(".step summary").first.click()
    expect(message.locator(".step pre").nth(1)).to_have_text("made a")

    console.allow_failed_requests()
    installation.kill()
    installation.start()
    expect(cards.nth(2)).to_contain_text("Expired")
    expect(get_button(page, "Allow")).to_have_count(0)
    get_button(page, "Continue").click()
    get_button(cards.nth(3), "Allow all").click()
    expect(get_replies(page).last).to_contain_text("Finished.")
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "d", "e"]
