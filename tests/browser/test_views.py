import re

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_message,
    get_replies,
    get_sidebar_link,
    get_user_messages,
    open_panel,
    open_topic,
    sign_in,
    submit_message,
)

pytestmark = pytest.mark.browser


def test_views_filter_the_stream_and_back_returns_to_the_previous_view(page, site):
    untagged_id, tagged_id = site.send("water the plants"), site.send("@garden prune the roses")
    site.wait_for_reply(tagged_id)

    get_sidebar_link(page, "garden").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("garden")
    expect(page.locator("article.user .text")).to_have_text(["prune the roses"])
    expect(get_sidebar_link(page, "garden").locator(".count")).to_have_text("2")

    get_sidebar_link(page, "Untagged").click()
    expect(get_message(page, untagged_id)).to_be_visible()
    expect(get_message(page, tagged_id)).to_have_count(0)

    page.go_back()
    expect(page.locator("article.user .text")).to_have_text(["prune the roses"])
    page.reload()
    expect(get_sidebar_link(page, "garden")).to_have_attribute("aria-current", "page")


def test_tagging_a_message_removes_it_from_untagged_and_starts_no_turn(page, site, site_model):
    initial_count = site.get("chat")["untaggedCount"]
    count_label = get_sidebar_link(page, "Untagged").locator(".count")
    get_sidebar_link(page, "Untagged").click()
    message_id = site.send("file this away")
    expect(count_label).to_have_text(str(initial_count + 2))

    get_button(get_message(page, message_id), "Edit tags").click()
    for name in ("Old files", "cellar"):
        page.get_by_label("Add a tag").fill(name)
        page.keyboard.press("Enter")
    get_button(page, "Remove tag cellar").click()
    get_button(page, "Done").click()

    expect(get_message(page, message_id)).to_have_count(0)
    expect(count_label).to_have_text(str(initial_count + 1))
    get_sidebar_link(page, "Old files").click()
    expect(get_message(page, message_id).locator(".chip")).to_have_text(["Old files"])
    assert sum("file this away" in prompt for prompt in site_model.prompts) == 1


def test_a_rejected_tag_shows_the_error_and_stays_in_the_field(page, site, console):
    console.allow_failed_requests()
    get_button(get_message(page, site.send("label me")), "Edit tags").click()
    page.get_by_label("Add a tag").fill("n" * 61)
    get_button(page, "Done").click()

    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("60")
    expect(page.get_by_label("Add a tag")).to_have_value("n" * 61)


def test_another_spelling_of_a_tag_appears_live_in_the_open_topic(page, site):
    for first_spelling, other_spelling in [("Deploy", "deploy"), ("Équipe", "équipe")]:
        open_topic(page, site, first_spelling)
        expect(page.get_by_text("Nothing in this topic yet")).to_be_visible()

        message_id = site.send(f"@{other_spelling} ship it")

        expect(get_message(page, message_id).locator(".chip")).to_have_text([first_spelling])
        expect(page.locator("#topic-list .name", has_text=re.compile(first_spelling, re.I))).to_have_text(
            [first_spelling]
        )


def test_the_topic_list_is_truncated_and_can_be_searched(page, site):
    for number in range(110):
        site.post("topics", name=f"shelf {number:03}")
    topic_names = page.locator("#topic-list .name")
    expect(topic_names.first).to_have_text("shelf 109")
    expect(topic_names).to_have_count(100)

    page.get_by_label("Find a topic").fill("LF 002")

    expect(topic_names).to_have_text(["shelf 002"])


def test_a_link_to_a_missing_topic_opens_all_messages(page, site, console):
    console.allow_failed_requests()
    page.goto(f"{site.url}/?topic=gone")

    expect(page.get_by_role("alert")).to_have_text("There is no such topic.")
    expect(page).to_have_url(f"{site.url}/")


def test_a_phone_viewport_reaches_every_view_without_horizontal_overflow(
    site, site_model, storage_state, open_page
):
    site_model.on("wide things", f"```\n{'wide ' * 80}\n```\n\n{'| cell ' * 30}|\n{'|---' * 30}|")
    site.post("topics", name="pocket")
    phone_page = open_page(
        storage_state=storage_state, viewport={"width": 390, "height": 780}, has_touch=True
    )
    open_panel(phone_page, site.url)

    get_button(phone_page, "Topics and channels").tap()
    get_sidebar_link(phone_page, "pocket").tap()
    expect(phone_page.locator("#sidebar")).to_be_hidden()
    submit_message(phone_page, text := f"wide things {'w' * 200}")

    expect(get_user_messages(phone_page, text)).to_be_visible()
    expect(get_replies(phone_page).locator("table")).to_be_visible()
    assert phone_page.locator("#scroller").evaluate("element => element.scrollWidth") <= 390


def test_the_language_is_switched_before_and_after_signing_in_and_the_view_stays(site, new_page):
    new_page.goto(f"{site.url}/?untagged=1")
    get_button(new_page, "简体中文").click()
    expect(new_page.locator("html")).to_have_attribute("lang", "zh-hans")
    sign_in(new_page, site)
    expect(new_page.locator("html")).to_have_attribute("lang", "zh-hans")
    new_page.locator("#view-untagged").click()

    get_button(new_page, "English").click()

    expect(new_page.locator("html")).to_have_attribute("lang", "en")
    expect(new_page.get_by_role("heading", level=1)).to_have_text("Untagged")
