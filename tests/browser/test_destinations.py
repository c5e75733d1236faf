"""A draft or an unsent message is sent with the topics that the composer showed, or is rejected."""

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_chips,
    get_composer,
    get_message,
    get_sidebar_link,
    get_user_messages,
    open_panel,
    open_topic,
    submit_message,
)
from tests.browser.test_drafts import attach_file, get_attached_files, get_stored_files

pytestmark = pytest.mark.browser


def create_topic(site, name):
    return site.post("topics", name=name)["topic"]["id"]


def add_chip(page, name):
    expect(get_sidebar_link(page, name)).to_be_visible()
    get_composer(page).press_sequentially(f"@{name} ")
    expect(get_composer(page)).to_have_value("")


def get_stored_chips(page, text):
    return get_user_messages(page, text).locator("a.chip")


def test_a_reply_shows_its_topics_before_it_is_sent_and_after_a_reload(open_routed_page, routed_site):
    answer = routed_site.wait_for_reply(routed_site.send("@shop @blog list the orders"))
    page = open_routed_page(f"?topic={answer['tags'][1]}")

    get_button(get_message(page, answer["id"]), "Reply").click()
    expect(get_chips(page)).to_have_text(["shop", "blog"])
    page.keyboard.type("@payroll ")
    expect(get_chips(page)).to_have_text(["payroll"])
    get_button(page, "Remove tag payroll").click()
    page.keyboard.type("@urgent and the refunds")
    expect(get_composer(page)).to_have_value("and the refunds")
    page.reload()
    expect(get_chips(page)).to_have_text(["shop", "blog", "urgent"])
    get_composer(page).press("Enter")

    expect(get_stored_chips(page, "and the refunds")).to_have_text(["shop", "blog", "urgent"])
    expect(get_chips(page)).to_have_text(["blog"])


def test_a_reply_to_a_ticket_names_that_ticket(page, site):
    answer = site.wait_for_reply(site.send("open a ticket: oil the hinge"))

    get_button(get_message(page, answer["id"]), "Reply").click()

    expect(page.locator("#composer-quote .label")).to_have_text(f"To ticket #{answer['ticket']['number']}")


def test_a_chip_follows_a_rename_and_then_a_merge_made_while_the_tab_was_closed(page, site):
    topic_id, target_id = create_topic(site, "orchard"), create_topic(site, "farm")
    add_chip(page, "orchard")
    page.keyboard.type("pick the apples")

    site.post("topics/rename", id=topic_id, name="grove")
    expect(get_chips(page)).to_have_text(["grove"])
    page.goto("about:blank")
    site.post("topics/merge", id=topic_id, into=target_id)
    open_panel(page, site.url)
    expect(get_chips(page)).to_have_text(["farm"])
    get_composer(page).press("Enter")

    expect(get_stored_chips(page, "pick the apples")).to_have_text(["farm"])


def test_a_tag_inside_the_text_follows_the_rename_of_a_topic_with_a_workspace(open_routed_page, routed_site):
    page = open_routed_page()
    get_composer(page).fill("upgrade the @legacy app")
    expect(get_chips(page)).to_have_text(["legacy"])

    routed_site.post("topics/rename", id=create_topic(routed_site, "legacy"), name="classic")

    expect(get_chips(page)).to_have_text(["classic"])


def test_unsent_messages_follow_a_rename_and_are_refused_after_a_deletion(page, site, tcp_proxy):
    renamed_id, deleted_id = create_topic(site, "harbour"), create_topic(site, "lighthouse")
    open_topic(page, site, "harbour", tcp_proxy.url)
    tcp_proxy.stop_listening()
    submit_message(page, "moor the boat")
    get_sidebar_link(page, "lighthouse").click()
    submit_message(page, "change the bulb")

    page.goto("about:blank")
    site.post("topics/rename", id=renamed_id, name="marina")
    site.post("topics/delete", id=deleted_id)
    tcp_proxy.start_listening()
    open_panel(page, tcp_proxy.url)

    expect(get_stored_chips(page, "moor the boat")).to_have_text(["marina"])
    expect(get_user_messages(page, "change the bulb")).to_contain_text("The topic “lighthouse” was deleted")
    get_button(get_user_messages(page, "change the bulb"), "Edit").click()
    expect(page.locator("#composer .chip.deleted")).to_contain_text("lighthouse")
    assert "change the bulb" not in [message["text"] for message in site.get_messages()]


def test_a_mistyped_tag_is_refused_and_keeps_its_text_and_file(open_routed_page, routed_site, console):
    console.allow_failed_requests()
    page = open_routed_page()
    attach_file(page, "paste", "prices.txt")
    submit_message(page, "update the @shp prices")

    expect(page.locator("article.unsent")).to_contain_text("Did you mean")
    get_button(page.locator("article.unsent"), "Edit").click()
    expect(get_composer(page)).to_have_value("update the @shp prices")
    expect(get_attached_files(page)).to_have_text(["prices.txt"])
    submit_message(page, "update the @shop prices")

    message_id = get_user_messages(page, "update the @shop prices").get_attribute("data-id")
    assert get_stored_files(routed_site, message_id) == {"prices.txt": "bytes of prices.txt"}


def test_editing_an_unsent_message_in_another_view_does_not_change_its_topic(page, site, tcp_proxy):
    create_topic(site, "stable")
    open_topic(page, site, "paddock", tcp_proxy.url)
    page.route("**/api/chat", lambda route: route.abort())
    submit_message(page, "mend the fence")
    get_composer(page).fill("half a reply")
    get_composer(page).press("Home")
    page.keyboard.type("@stable ")
    expect(get_chips(page)).to_have_text(["paddock", "stable"])
    expect(get_composer(page)).to_have_value("half a reply")

    get_button(get_user_messages(page, "mend the fence"), "Edit").click()
    expect(page.locator("#toast")).to_contain_text("Send or clear it first")
    expect(get_composer(page)).to_have_value("half a reply")
    get_composer(page).clear()
    get_sidebar_link(page, "stable").click()
    get_button(get_user_messages(page, "mend the fence"), "Edit").click()

    expect(get_composer(page)).to_have_value("mend the fence")
    expect(get_chips(page)).to_have_text(["paddock"])
