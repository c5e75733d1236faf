"""A press answers only the request that was read. The page's clock is paused, so no test depends on speed."""

import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_sidebar_link, open_panel, open_topic, submit_message
from tests.fakes.model import Pause, ScriptedToolCall

pytestmark = pytest.mark.browser

PHONE_OPTIONS = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
IGNORED_NOTICE = "had just appeared or moved"


@pytest.fixture
def request_approval(routed_site, site_model, request):
    """Return a function that opens an approval in `topic` and returns its locator in `page`."""

    def request_approval(page, topic, is_paused=False):
        marker = f"{request.node.name}/{topic}"
        site_model.on(marker, ScriptedToolCall("bash", command=f"echo '{marker}'"), [Pause()])
        routed_site.send(marker, tags=[topic])
        card = page.locator("article.asking:visible", has=page.locator(".chip", has_text=topic))
        if is_paused:
            advance_until(page, card.count)
        expect(card).to_be_visible()
        return card

    return request_approval


def get_center(locator):
    bounds = locator.bounding_box()
    return bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2


def pause_clock(page):
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 4)


def advance_until(page, is_done):
    """Run frames one at a time, so that the page draws but under a second passes after the last change."""
    for _ in range(2000):
        page.clock.run_for(16)
        if is_done():
            return
    pytest.fail("is_done() is still false after 2000 frames")


def record_posts(page, path):
    bodies = []
    page.on("request", lambda request: request.url.endswith(path) and bodies.append(request.post_data_json))
    return bodies


def assert_press_was_ignored(page, posts):
    expect(page.locator("#toast")).to_contain_text(IGNORED_NOTICE, timeout=3000)
    assert posts == []


def test_allow_ignores_a_click_after_another_tab_answers_the_approval_above(
    open_routed_page, routed_site, request_approval
):
    page = open_routed_page()
    get_sidebar_link(page, "Needs you").click()
    first, second = request_approval(page, "shop"), request_approval(page, "blog")
    expect(get_button(second, "Allow")).to_be_enabled()
    pause_clock(page)
    posts, position = record_posts(page, "/approvals"), get_center(get_button(first, "Allow"))

    routed_site.post(
        "approvals", number=routed_site.wait_for_approval()["approval"]["number"], answer="allow"
    )
    advance_until(page, lambda: not first.count())
    assert get_center(get_button(second, "Allow")) == position
    page.mouse.click(*position)

    assert_press_was_ignored(page, posts)
    expect(get_button(second, "Allow")).to_be_disabled()
    page.clock.resume()
    get_button(second, "Allow").click()
    expect(second).to_have_count(0)


def test_a_second_tap_does_not_allow_the_next_approval(open_routed_page, request_approval):
    page = open_routed_page(**PHONE_OPTIONS)
    get_button(page, "Topics and channels").tap()
    get_sidebar_link(page, "Needs you").tap()
    first, second = request_approval(page, "shop"), request_approval(page, "blog")
    expect(get_button(first, "Allow")).to_be_enabled()
    pause_clock(page)
    position = get_center(get_button(first, "Allow"))

    page.touchscreen.tap(*position)
    advance_until(page, lambda: not first.count())
    posts = record_posts(page, "/approvals")
    page.clock.run_for(480)
    page.wait_for_timeout(480)  # Chromium counts faster taps as one double tap, by its own clock.
    page.touchscreen.tap(*position)

    assert_press_was_ignored(page, posts)
    expect(second).to_be_visible()


def test_allow_ignores_a_click_after_a_new_approval_scrolls_the_stream(open_routed_page, request_approval):
    page = open_routed_page(viewport={"width": 1200, "height": 500})
    first = request_approval(page, "shop")
    pause_clock(page)
    posts, position = record_posts(page, "/approvals"), get_center(get_button(first, "Allow"))

    second = request_approval(page, "blog", is_paused=True)
    page.clock.run_for(100)
    page.mouse.click(*get_center(get_button(second, "Allow")))

    assert_press_was_ignored(page, posts)
    assert get_center(get_button(first, "Allow")) != position
    expect(get_button(first, "Allow")).to_be_disabled(timeout=3000)


def test_a_press_that_starts_while_guarded_is_ignored_however_long_it_is_held(
    open_routed_page, request_approval
):
    page = open_routed_page()
    allow = get_button(request_approval(page, "shop"), "Allow")
    pause_clock(page)
    posts = record_posts(page, "/approvals")

    page.set_viewport_size({"width": 1100, "height": 800})
    page.mouse.move(*get_center(allow))
    page.mouse.down()
    page.clock.run_for(3000)
    page.mouse.up()

    assert_press_was_ignored(page, posts)


def test_a_key_is_ignored_just_after_the_focus_enters_an_approval(open_routed_page, request_approval):
    page = open_routed_page()
    card = request_approval(page, "shop")
    expect(get_button(card, "Allow")).to_be_enabled()
    pause_clock(page)
    posts = record_posts(page, "/approvals")

    page.keyboard.press("Tab")
    get_button(card, "Allow").focus()
    page.keyboard.press("Space")
    page.keyboard.down("Enter")
    page.clock.run_for(3000)
    page.keyboard.down("Enter")  # An auto-repeat.
    page.keyboard.up("Enter")

    assert_press_was_ignored(page, posts)
    page.keyboard.press("Enter")
    page.clock.resume()
    expect(card).to_have_count(0)


def test_allow_ignores_a_click_just_after_a_dialog_uncovers_it(open_routed_page, request_approval):
    page = open_routed_page()
    card = request_approval(page, "shop")
    get_button(card, "Edit tags").click()
    pause_clock(page)
    posts = record_posts(page, "/approvals")

    page.keyboard.press("Escape")
    page.mouse.click(*get_center(get_button(card, "Allow")))

    assert_press_was_ignored(page, posts)


def test_an_approval_can_be_answered_while_a_reply_keeps_scrolling_the_stream(
    open_routed_page, routed_site, site_model, request_approval
):
    page = open_routed_page(viewport={"width": 1200, "height": 700})
    site_model.on("endless", ["One line.\n\n", resume := Pause(), *["Another line.\n\n", 0.2] * 600])
    routed_site.send("endless", tags=["blog"])
    expect(page.locator("article.streaming")).to_contain_text("One line.")
    card = request_approval(page, "shop")

    card.locator(".markdown p").first.click()
    resume.set()
    last_line = page.locator("article.streaming p", has_text="Another line.").last
    expect(last_line).to_be_visible()
    expect(get_button(page, "Jump to latest")).to_be_visible()
    expect(get_button(card, "Allow")).to_be_enabled()
    page.mouse.click(*get_center(get_button(card, "Allow")))

    expect(card).to_have_count(0)
    expect(get_button(page, "Jump to latest")).to_be_hidden()
    expect(page.locator("article.streaming footer").last).to_be_in_viewport()


def test_allow_accepts_a_click_that_assistive_technology_scrolls_to(open_routed_page, request_approval):
    page = open_routed_page(viewport={"width": 1200, "height": 400})
    first, _ = request_approval(page, "shop"), request_approval(page, "blog")
    pause_clock(page)
    page.clock.run_for(2000)

    with page.expect_request("**/approvals"):
        get_button(first, "Allow").evaluate("it => (it.scrollIntoView(), it.click())")


def test_ticket_buttons_and_their_confirmation_ignore_a_click_as_they_appear(page, site):
    page.clock.install()
    open_panel(page, site.url)
    number = site.wait_for_reply(site.send("open a ticket: guard the gate"))["ticket"]["number"]
    link = get_sidebar_link(page, f"#{number} guard the gate")
    expect(link).to_be_visible()
    pause_clock(page)
    posts, discard = record_posts(page, "/tickets/discard"), get_button(page.locator("#ticket"), "Discard")

    link.dispatch_event("click")
    advance_until(page, discard.count)
    page.mouse.click(*get_center(discard))
    assert_press_was_ignored(page, posts)
    expect(page.get_by_role("alertdialog")).to_be_hidden()

    page.clock.run_for(7000)
    page.mouse.click(*get_center(discard))
    page.mouse.click(*get_center(get_button(page.get_by_role("alertdialog"), "Discard")))
    assert_press_was_ignored(page, posts)
    expect(page.get_by_role("alertdialog")).to_be_visible()


def test_a_second_click_does_not_discard_the_next_unsent_message(page, site, tcp_proxy):
    page.clock.install()
    open_topic(page, site, "discarding", tcp_proxy.url)
    tcp_proxy.stop_listening()
    submit_message(page, "discard this")
    submit_message(page, "keep this one")
    unsent = page.locator("article.unsent")
    expect(get_button(unsent.first, "Discard")).to_be_enabled()
    pause_clock(page)
    position = get_center(get_button(unsent.first, "Discard"))

    page.mouse.click(*position)
    advance_until(page, lambda: unsent.count() == 1)
    page.mouse.click(*position)

    page.clock.resume()
    assert_press_was_ignored(page, [])
    expect(unsent.locator(".text")).to_have_text(["keep this one"])
