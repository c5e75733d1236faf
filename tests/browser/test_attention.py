import re

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_composer,
    get_message,
    get_sidebar_link,
    get_user_messages,
    open_topic,
    wait_for_messages,
)
from tests.fakes.model import ScriptedFailure

pytestmark = pytest.mark.browser

RECORD_NOTIFICATIONS_SCRIPT = """
window.notifications = [];
document.hasFocus = () => false;
window.Notification = class {
    static permission = "default";
    static requestPermission = async () => (Notification.permission = "granted");
    constructor(title, {body}) { notifications.push(Object.assign(this, {title, body})) }
    close() {}
};"""


def get_unread_badge(page, name):
    return get_sidebar_link(page, name).locator(".badge")


def test_only_messages_that_entered_the_viewport_are_marked_as_read(page, site, site_model):
    open_topic(page, site, "lobby")
    site_model.on("at length", "A line.\n\n" * 40)
    for _ in range(3):
        last_reply = site.wait_for_reply(site.send("at length", tags=["library"]))
    expect(get_unread_badge(page, "library")).to_have_text("3 unread")
    expect(page).to_have_title(re.compile(r"^\(\d+\) lobby"))

    get_sidebar_link(page, "library").click()
    expect(get_message(page, last_reply["id"])).to_be_in_viewport()
    expect(get_unread_badge(page, "library")).to_have_text("2 unread")
    page.locator("#scroller").evaluate("element => element.scrollTop = 0")
    expect(get_unread_badge(page, "library")).to_have_text("1 unread")

    get_sidebar_link(page, "All messages").click()
    get_button(page, "Mark all read").click()
    expect(page).to_have_title("All messages · Superchat")


def test_a_hidden_tab_marks_nothing_as_read(page, site):
    open_topic(page, site, "backstage")
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    site.send("unseen", tags=["backstage"])
    expect(get_unread_badge(page, "backstage")).to_have_text("1 unread")

    page.evaluate("delete document.hidden, document.dispatchEvent(new Event('visibilitychange'))")
    expect(get_unread_badge(page, "backstage")).to_be_hidden()


def test_failures_and_questions_stay_in_needs_you_until_they_are_resolved(page, site, site_model):
    site_model.on("wobbly", ScriptedFailure(400, "it wobbled"), "Steady now.")
    site_model.on("doomed", ScriptedFailure(400, "it was doomed"))
    site_model.on("paint the shed", "Which colour?")
    for text in ("wobbly", "doomed", "open a ticket: paint the shed"):
        site.send(text)
    get_sidebar_link(page, "Needs you").click()
    retried_item, dismissed_item, question_item = (
        page.locator("#needs > li", has_text=text)
        for text in ("it wobbled", "it was doomed", "Which colour?")
    )

    get_button(retried_item, "Retry").click()
    expect(retried_item).to_have_count(0)
    get_button(dismissed_item, "Dismiss").click()
    expect(dismissed_item).to_have_count(0)
    question_item.get_by_role("link", name="Answer", exact=True).click()
    get_composer(page).fill("green")
    get_composer(page).press("Enter")
    expect(page.locator("#timeline")).to_contain_text("echo: green")

    get_sidebar_link(page, "Needs you").click()
    expect(question_item).to_have_count(0)


def test_notifications_are_opt_in_and_open_their_message(page, site):
    page.add_init_script(RECORD_NOTIFICATIONS_SCRIPT)
    open_topic(page, site, "doorbell")
    early_reply = site.wait_for_reply(site.send("too early", tags=["doorbell"]))
    expect(get_message(page, early_reply["id"]).locator("time")).to_be_visible()
    assert page.evaluate("Notification.permission") == "default"

    get_button(page, "Browser notifications").click()
    expect(get_button(page, "Browser notifications")).to_have_attribute("aria-pressed", "true")
    site.post("chat/tags", id=early_reply["id"], tags=["doorbell", "porch"])
    reply = site.wait_for_reply(site.send("ring"))
    expect(get_unread_badge(page, "Untagged")).to_be_visible()
    page.wait_for_function("() => notifications.length")

    assert page.evaluate("notifications.map(({title, body}) => [title, body])") == [
        ["scripted", "echo: ring"]
    ]
    page.evaluate("notifications[0].onclick()")
    expect(get_message(page, reply["id"])).to_be_focused()


def test_search_finds_both_languages_by_topic_and_place_and_opens_a_result_in_context(page, site):
    site.send("@pantry 买点茶叶 and (Oolong)")
    site.wait_for_reply(site.send("@cellar 茶叶 keeps badly here"))
    get_sidebar_link(page, "Search").click()
    results = page.locator(".result")

    page.keyboard.insert_text("茶叶")
    expect(results.locator("mark")).to_have_text(["茶叶"] * 4)
    page.get_by_role("combobox", name="Topic").select_option(label="pantry")
    page.get_by_role("combobox", name="Place").select_option(label="Panel")
    page.get_by_label("Words").fill("(oolong)")
    expect(results.locator("mark")).to_have_text(["(Oolong)"] * 2)
    page.reload()
    results.last.click()

    expect(get_user_messages(page, "买点茶叶 and (Oolong)")).to_be_focused()
    expect(get_user_messages(page, "茶叶 keeps badly here")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Words")).to_have_value("(oolong)")
    page.get_by_role("combobox", name="Topic").select_option(label="cellar")
    expect(page.get_by_text("Nothing has all of those words.")).to_be_visible()


def test_a_copied_link_opens_its_message(page, site):
    message_id = site.send("remember this spot")
    get_button(get_message(page, message_id), "Copy link").click()
    get_composer(page).press("ControlOrMeta+v")
    expect(get_composer(page)).to_have_value(f"{site.url}/?message={message_id}")

    page.goto(get_composer(page).input_value())
    wait_for_messages(page)
    expect(get_message(page, message_id)).to_be_focused()
