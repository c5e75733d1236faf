import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_chips,
    get_composer,
    get_sidebar_link,
    get_user_messages,
    open_topic,
    submit_message,
)

pytestmark = pytest.mark.browser


def test_a_leading_tag_becomes_a_chip_without_interrupting_input(page):
    get_composer(page).press_sequentially("@kitchen @设计 fix the tap")
    expect(get_composer(page)).to_have_value("fix the tap")
    expect(get_chips(page)).to_have_text(["kitchen", "设计"])

    get_button(page, "Remove tag 设计").click()
    page.keyboard.type(" today")
    page.keyboard.press("Enter")

    expect(get_user_messages(page, "fix the tap today").locator("a.chip")).to_have_text(["kitchen"])
    expect(get_chips(page)).to_have_count(0)


def test_an_inline_tag_stays_in_the_text_and_can_be_removed(page):
    get_composer(page).press_sequentially(text := "@types/node needs @property here, not `@property`")
    expect(get_chips(page)).to_have_text(["property"])
    expect(get_composer(page)).to_have_value(text)

    get_button(page, "Remove tag property").click()

    expect(get_chips(page)).to_have_count(0)
    expect(get_composer(page)).to_have_value("@types/node needs property here, not `@property`")


def test_autocomplete_adds_a_topic_after_the_open_topic(page, site):
    site.post("topics", name="Quarterly report")
    open_topic(page, site, "office")

    get_composer(page).press_sequentially("@quar")
    expect(page.get_by_role("option")).to_have_text(["Quarterly report"])
    page.keyboard.press("Enter")
    page.keyboard.type("add the totals")
    page.keyboard.press("Enter")

    expect(get_user_messages(page, "add the totals").locator("a.chip")).to_have_text(
        ["office", "Quarterly report"]
    )


def test_only_a_plain_enter_sends(page, site):
    open_topic(page, site, "keys")
    get_composer(page).fill("你好")
    get_composer(page).dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    get_composer(page).dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    get_composer(page).press("Shift+Enter")
    page.keyboard.type("again")
    expect(get_composer(page)).to_have_value("你好\nagain")

    page.keyboard.press("Enter")
    page.keyboard.press("Enter")

    expect(page.locator("article.agent")).to_contain_text("again")
    assert page.locator("article.user .text").all_inner_texts() == ["你好\nagain"]


def test_a_rejected_message_shows_the_error_and_its_text_survives_reloads(page, console):
    console.allow_failed_requests()
    submit_message(page, text := "far too long " * 8000)
    unsent_message = page.locator("article.unsent")
    expect(unsent_message.locator(".state")).to_contain_text("at most 100,000 characters")
    submit_message(page, "a short one")
    expect(page.locator("article.agent").last).to_contain_text("echo: a short one")

    page.reload()
    get_button(unsent_message, "Edit").click()
    expect(unsent_message).to_have_count(0)
    page.reload()

    expect(get_composer(page)).to_have_value(text)


def test_an_autocompleted_inline_tag_stays_in_the_text(page, site):
    site.post("topics", name="webshop")
    expect(get_sidebar_link(page, "webshop")).to_be_visible()

    get_composer(page).press_sequentially("restart the @websh")
    page.get_by_role("option", name="webshop").click()
    page.keyboard.type("server now")
    expect(get_chips(page)).to_have_text(["webshop"])
    page.keyboard.press("Enter")

    expect(get_user_messages(page, "restart the @webshop server now").locator("a.chip")).to_have_text(
        ["webshop"]
    )


@pytest.mark.parametrize("name", ["前端 设计", "node.js", "me@home (old)"])
def test_a_saved_topic_name_can_be_typed_autocompleted_and_removed(page, site, name):
    for topic_name in (name, "前端"):
        site.post("topics", name=topic_name)
    expect(get_sidebar_link(page, name)).to_be_visible()

    get_composer(page).press_sequentially(f"@{name[:-1]}")
    expect(page.get_by_role("option")).to_have_text([name])
    page.keyboard.type(f"{name[-1]} go")
    expect(get_composer(page)).to_have_value("go")
    expect(get_chips(page)).to_have_text([name])
    get_button(page, f"Remove tag {name}").click()

    page.keyboard.type(f" to @{name[:-1]}")
    page.keyboard.press("Tab")
    page.keyboard.type("now")
    expect(get_composer(page)).to_have_value(f"go to {'@' * name.isascii()}{name} now")
    expect(get_chips(page)).to_have_text([name])
    get_button(page, f"Remove tag {name}").click()
    expect(get_composer(page)).to_have_value(f"go to {name} now")
    expect(get_chips(page)).to_have_count(0)


def test_an_input_method_can_finish_a_name_that_has_a_space(page, site):
    for name in ("后端", "后端 接口"):
        site.post("topics", name=name)
    expect(get_sidebar_link(page, "后端 接口")).to_be_visible()
    cdp_session = page.context.new_cdp_session(page)

    get_composer(page).press_sequentially("@后端 ")
    cdp_session.send("Input.imeSetComposition", {"text": "jiekou", "selectionStart": 6, "selectionEnd": 6})
    cdp_session.send("Input.insertText", {"text": "接口"})
    page.keyboard.insert_text("，超时了")

    expect(get_chips(page)).to_have_text(["后端 接口"])
    expect(get_composer(page)).to_have_value("@后端 接口，超时了")
