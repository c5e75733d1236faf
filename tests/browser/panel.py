"""Locators and user actions for the panel."""

import re

from playwright.sync_api import expect

REPORT_VIOLATIONS_SCRIPT = """
addEventListener("securitypolicyviolation", (event) => console.error(`CSP: ${event.violatedDirective}`));
"""


class ConsoleMonitor:
    def __init__(self):
        self.problems = []
        self._allowed_errors = ()
        self._is_watching = True

    def watch(self, context):
        context.add_init_script(REPORT_VIOLATIONS_SCRIPT)
        context.on("weberror", lambda event: self._record_problem(f"Uncaught: {event.error.stack}"))
        context.on("console", self._on_console_message)

    def allow_failed_requests(self):
        self._allowed_errors = ("Failed to load resource", "WebSocket connection to")

    def stop(self):
        self._is_watching = False

    def _on_console_message(self, message):
        if message.type == "error":
            self._record_problem(f"{message.text} ({message.location['url']})")

    def _record_problem(self, problem):
        if self._is_watching and not problem.startswith(self._allowed_errors):
            self.problems.append(problem)


def sign_in(page, installation):
    page.goto(installation.url)
    page.locator("[name=username]").fill(installation.username)
    page.locator("[name=password]").fill(installation.password)
    page.keyboard.press("Enter")
    wait_for_messages(page)


def open_panel(page, url):
    page.goto(url)
    wait_for_messages(page)


def wait_for_messages(page):
    expect(page.locator("#timeline")).to_have_attribute("aria-busy", "false")


def open_topic(page, installation, name, url=None):
    """Find or create the topic, and open its view."""
    topic = installation.post("topics", name=name)["topic"]
    open_panel(page, f"{url or installation.url}/?topic={topic['id']}")


def get_composer(page):
    return page.get_by_role("textbox", name="Message")


def get_chips(page):
    return page.locator("#composer .chip")


def open_second_tab(page):
    open_panel(tab := page.context.new_page(), page.url)
    return tab


def submit_message(page, text):
    get_composer(page).fill(text)
    get_composer(page).press("Enter")


def get_message(page, message_id):
    return page.locator(f'article[data-id="{message_id}"]')


def get_user_messages(page, text):
    """Locate the user messages whose text equals `text`."""
    return page.locator("article.user", has=page.locator(".text").get_by_text(text, exact=True))


def get_replies(page):
    return page.locator("article.agent")


def get_stored_replies(page):
    return page.locator("article.agent:not(.streaming)")


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_sidebar_link(page, name):
    return page.locator("#sidebar").get_by_role(
        "link", name=re.compile(rf"^{re.escape(name)}( [\d,]+( unread)?| On| Off| Archived)?$")
    )


def open_ticket(page, name):
    get_sidebar_link(page, name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    return page.get_by_role("region", name="Ticket", exact=True)
