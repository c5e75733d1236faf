import re

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_composer,
    get_message,
    get_replies,
    get_user_messages,
    open_panel,
    open_topic,
    sign_in,
    submit_message,
)

pytestmark = pytest.mark.browser


def wait_until_live(page, site, topic):
    reply = site.wait_for_reply(site.send("are you there", tags=[topic]))
    expect(get_message(page, reply["id"]).locator("time")).to_be_visible()


def test_messages_missed_while_offline_appear_once_and_in_order(page, site, tcp_proxy):
    page.clock.install()
    open_topic(page, site, "tunnel", tcp_proxy.url)
    wait_until_live(page, site, "tunnel")
    offline_notice = page.get_by_text("Offline")

    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 1)
    with page.expect_event("requestfailed"):
        tcp_proxy.stop_listening()
    page.clock.fast_forward(4000)
    expect(offline_notice).to_be_hidden()
    page.clock.fast_forward(6000)
    expect(offline_notice).to_be_visible()
    for text in ("missed one", "missed two"):
        site.wait_for_reply(site.send(text, tags=["tunnel"]))
    tcp_proxy.start_listening()
    page.clock.resume()

    expect(offline_notice).to_be_hidden()
    expect(page.locator("article.user .text")).to_have_text(["are you there", "missed one", "missed two"])
    expect(get_replies(page)).to_have_count(3)


def test_a_stalled_websocket_is_detected_and_reconnected(page, site, tcp_proxy):
    page.clock.install()
    open_topic(page, site, "asleep", tcp_proxy.url)
    wait_until_live(page, site, "asleep")
    tcp_proxy.stall_sockets()
    missed_id = site.send("did you get this", tags=["asleep"])

    page.clock.fast_forward(16_000)
    page.clock.fast_forward(9000)

    expect(get_message(page, missed_id)).to_be_visible()


def test_closing_sockets_during_a_reply_does_not_affect_the_reply(site, site_model):
    site_model.on("keep talking", [*["word ", 0.001] * 300, "The end."])
    message_id = site.send("keep talking")

    while not site.get_replies(message_id):
        with site.socket("?html=1"):
            pass

    assert site.wait_for_reply(message_id)["text"] == "word " * 300 + "The end."


def test_messages_submitted_offline_are_sent_once_and_in_order_after_a_reload(page, site, tcp_proxy):
    page.add_init_script("delete Crypto.prototype.randomUUID")  # Plain HTTP origins lack this API.
    open_topic(page, site, "train", tcp_proxy.url)
    panel_url = page.url
    tcp_proxy.stop_listening()
    submit_message(page, "first from the train")
    submit_message(page, "second from the train")
    expect(get_user_messages(page, "second from the train")).to_contain_text("Not sent yet")
    message_id = get_user_messages(page, "second from the train").get_attribute("data-id")

    page.goto("about:blank")
    tcp_proxy.start_listening()
    open_panel(page, panel_url)

    site.wait_for_reply(message_id)
    expect(page.locator("article.user .text")).to_have_text(["first from the train", "second from the train"])
    expect(get_replies(page)).to_have_count(2)
    expect(page.locator("article.unsent")).to_have_count(0)


def test_a_message_whose_http_response_is_lost_is_not_stored_twice(page, site, tcp_proxy):
    open_topic(page, site, "lossy", tcp_proxy.url)
    wait_until_live(page, site, "lossy")
    tcp_proxy.stall_sockets()
    page.route("**/api/chat", lambda route: (route.fetch(), route.abort()), times=1)

    with page.expect_response("**/api/chat") as retry_response:
        submit_message(page, "only the once")

    assert retry_response.value.json()["result"] == "duplicate"
    expect(page.locator("article.unsent")).to_have_count(0)
    expect(get_user_messages(page, "only the once")).to_have_count(1)


def test_a_message_deleted_in_the_admin_is_removed_from_the_open_panel(page, site):
    reply = site.wait_for_reply(site.send("forget this"))
    expect(get_message(page, reply["id"])).to_be_visible()

    admin_page = page.context.new_page()
    admin_page.goto(f"{site.url}/admin/chat/message/{reply['seq']}/delete/")
    admin_page.locator("#content [type=submit]").click()

    expect(get_message(page, reply["id"])).to_have_count(0)
    expect(get_message(page, site.send("still live"))).to_be_visible()


def test_signing_out_redirects_other_tabs_to_sign_in_and_keeps_their_draft(site, new_page, console):
    console.allow_failed_requests()
    sign_in(new_page, site)
    get_composer(new_page).fill("half a thought")
    other_tab = new_page.context.new_page()
    open_panel(other_tab, site.url)

    get_button(other_tab, "Sign out").click()

    expect(new_page).to_have_url(re.compile("sign-in"))
    sign_in(new_page, site)
    expect(get_composer(new_page)).to_have_value("half a thought")
