import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import scene
from tests.browser.panel import get_button, get_composer, get_replies, get_user_messages, open_panel, sign_in
from tests.browser.test_first_run import create_owner
from tests.fakes.discord import FakeDiscord
from tests.support.real_pi import TOOLS_DIRECTORY

pytestmark = pytest.mark.browser

AXE_PATH = Path(os.environ.get("AXE") or TOOLS_DIRECTORY / "axe" / "node_modules" / "axe-core" / "axe.min.js")
SERIOUS_VIOLATIONS_SCRIPT = """async () => {
    const {violations} = await axe.run({resultTypes: ["violations"], preload: false});
    return violations
        .filter(({impact}) => ["serious", "critical"].includes(impact))
        .flatMap(({id, nodes}) => nodes.map((node) => `${id} ${node.target}: ${node.failureSummary}`));
}"""
FIND_OVERFLOW_SCRIPT = """() => [...document.querySelectorAll("html, #main, #scroller, .screen, dialog")]
    .filter((element) => element.scrollWidth > element.clientWidth)
    .map((element) => element.id || element.dataset.screen || element.tagName)"""
VIEWPORTS_BY_THEME = {"light": {"width": 1200, "height": 800}, "dark": {"width": 390, "height": 780}}


def find_violations(page, view_name):
    """Check the page in the light theme at desktop size, and in the dark theme at phone size."""
    assert AXE_PATH.exists(), "axe-core is missing. `scripts/test --all` installs it."
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_PATH.read_text())
    violations = []
    for scheme, viewport in reversed(VIEWPORTS_BY_THEME.items()):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.set_viewport_size(viewport)
        violations += [
            f"{view_name}, {scheme}: {violation}" for violation in page.evaluate(SERIOUS_VIOLATIONS_SCRIPT)
        ]
        violations += [
            f"{view_name}, {scheme}: {element} scrolls sideways"
            for element in page.evaluate(FIND_OVERFLOW_SCRIPT)
        ]
    return violations


def visit_views(page):
    """Open each view and dialog in turn, and yield its name."""

    def follow_link(link_name, expected_selector):
        page.get_by_role("link", name=link_name).first.click()
        expect(page.locator(expected_selector).first).to_be_visible()

    def visit_dialog(button_name):
        get_button(page, button_name).first.click()
        yield button_name
        page.keyboard.press("Escape")

    expect(page.locator("#ticket-list a")).to_have_count(2)
    page.locator(".part .steps > summary").first.click()
    get_button(get_replies(page).last, "Reply").click()
    page.locator("#file-picker").set_input_files(
        {"name": "cart.log", "mimeType": "text/plain", "buffer": b"x"}
    )
    yield "All messages"
    for button_name in ("Models", "Edit tags", "WeChat access"):
        yield from visit_dialog(button_name)
    follow_link("Untagged", "#empty")
    yield "Untagged"
    follow_link("backend", "article table")
    yield "Topic"
    yield from visit_dialog("Edit topic")
    for link_name, expected_selector in [
        ("Needs you", "#needs li"),
        ("Orchestrator", "#decisions li"),
        ("All tickets", "#every-ticket li"),
        ("#1 Keep totals", "#ticket-orders button"),
        ("Steps", "#ticket-steps .step"),
        ("Changes", "#changed-files pre .added"),
    ]:
        follow_link(link_name, expected_selector)
        yield link_name
    yield from visit_dialog("Discard")
    follow_link("Search", "#search-form")
    page.get_by_label("Words").fill("coupon")
    expect(page.locator("mark").first).to_be_visible()
    yield "Search"
    page.set_viewport_size(VIEWPORTS_BY_THEME["dark"])
    get_button(page, "Topics and channels").click()
    yield "Drawer"


@pytest.mark.pi
def test_no_view_or_dialog_has_a_serious_violation_or_horizontal_overflow(
    stopped_installation, new_page, model, orchestrator, pi_entry, workspace
):
    with FakeDiscord() as discord:
        scene.build_scenario(stopped_installation, model, orchestrator, pi_entry, workspace, discord)
        sign_in(new_page, stopped_installation)
        violations = [
            violation
            for view_name in visit_views(new_page)
            for violation in find_violations(new_page, view_name)
        ]
        new_page.goto("about:blank")
        stopped_installation.close()
    assert violations == []


def test_the_first_run_and_sign_in_pages_have_no_serious_violation(empty_installation, new_page):
    new_page.goto(re.search(r"one-time link.* (http\S+)", empty_installation.start().log)[1])
    violations = find_violations(new_page, "Owner")
    create_owner(new_page, empty_installation)
    expect(new_page.get_by_role("link", name="Skip for now")).to_be_visible()
    violations += find_violations(new_page, "Agent")
    new_page.context.clear_cookies()
    new_page.goto(empty_installation.url)
    assert violations + find_violations(new_page, "Sign in") == []


def focus_by_keyboard(page, target, key="Tab"):
    for _ in range(200):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press(key)
    pytest.fail(f"The keyboard never reached {target}.")


def test_navigation_search_and_reply_work_by_keyboard_on_a_narrow_screen(site, storage_state, open_page):
    site.post("topics", name="typewriter")
    page = open_page(storage_state=storage_state, viewport=VIEWPORTS_BY_THEME["dark"])
    open_panel(page, f"{site.url}/?show=needs-you")
    keyboard = page.keyboard
    focus_by_keyboard(page, get_button(page, "Topics and channels"))
    keyboard.press("Enter")
    expect(page.locator("#sidebar")).to_be_visible()

    keyboard.press("ControlOrMeta+k")
    site.wait_for_reply(site.send("@typewriter the ribbon is dry"))
    keyboard.type("ribbon")
    focus_by_keyboard(page, page.locator(".result").last)
    keyboard.press("Enter")
    expect(message := get_user_messages(page, "the ribbon is dry")).to_be_focused()
    focus_by_keyboard(page, get_button(message, "More"))
    for key in ("Enter", "Tab", "Enter"):
        keyboard.press(key)
    expect(get_composer(page)).to_be_focused()
    keyboard.type("order another")
    keyboard.press("Enter")
    expect(get_user_messages(page, "order another").locator(".quote")).to_have_text("the ribbon is dry")

    focus_by_keyboard(page, get_button(page, "Models"))
    keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="Models")).to_be_visible()
    keyboard.press("Escape")
    expect(get_button(page, "Models")).to_be_focused()
