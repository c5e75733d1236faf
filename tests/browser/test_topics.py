import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_message, get_sidebar_link, open_topic

pytestmark = pytest.mark.browser


def run_topic_action(page, button_name):
    get_button(page, "Edit topic").click()
    get_button(page.get_by_role("dialog"), button_name).click()


def test_a_topic_is_renamed_merged_and_deleted_without_losing_a_message(page, site, console):
    console.allow_failed_requests()
    first_id, second_id = site.send("@bikes oil the chain"), site.send("@cycles pump the tyres")
    site.wait_for_reply(second_id)
    open_topic(page, site, "bikes")
    get_button(page, "Edit topic").click()
    page.get_by_label("Name").fill("Cycles")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("already a topic")
    page.get_by_label("Name").fill("bicycles")
    page.keyboard.press("Enter")
    expect(get_message(page, first_id).locator(".chip")).to_have_text(["bicycles"])

    get_button(page, "Edit topic").click()
    page.get_by_label("Merge into").select_option(label="cycles")
    get_button(page, "Merge").click()
    get_button(page.get_by_role("alertdialog"), "Merge").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("cycles")
    expect(page.locator("article.user .text")).to_have_text(["oil the chain", "pump the tyres"])
    expect(get_sidebar_link(page, "bicycles")).to_have_count(0)

    run_topic_action(page, "Delete")
    get_button(page.get_by_role("alertdialog"), "Delete").click()
    expect(get_sidebar_link(page, "cycles")).to_have_count(0)
    expect(get_message(page, first_id)).to_be_visible()
    expect(get_message(page, first_id).locator(".chip")).to_have_count(0)


def test_an_archived_topic_is_hidden_and_can_be_unarchived(page, site):
    open_topic(page, site, "last winter")
    run_topic_action(page, "Archive")
    get_sidebar_link(page, "All messages").click()
    expect(get_sidebar_link(page, "last winter")).to_have_count(0)

    get_button(page, "Show archived").click()
    get_sidebar_link(page, "last winter").click()
    run_topic_action(page, "Unarchive")
    expect(get_sidebar_link(page, "last winter").locator(".count")).to_have_text("0")
