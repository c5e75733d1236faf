"""Chromium, and pages that fail their test on any console error or CSP violation.

`panel` is signed in to the test's own `installation`. `page` is signed in to `site`, a server that this
package shares to save startup time, so each of its tests must use unique topic names and message texts.
"""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.panel import ConsoleMonitor, open_panel, sign_in
from tests.fakes.model import FakeModel
from tests.fakes.orchestrator import FakeOrchestrator
from tests.support.installation import Installation, build_model_entry
from tests.support.scripted_acp import COMMAND
from tests.support.tcp_proxy import TcpProxy
from tests.support.waiting import TIMEOUT_SECONDS, wait_until

NO_TELEMETRY_FLAGS = ["--disable-background-networking", "--disable-component-update"]
DESKTOP_OPTIONS = {"viewport": {"width": 1200, "height": 800}, "locale": "en-GB"}
ROUTED_TOPIC_NAMES = ("shop", "blog", "payroll", "legacy")


# Not session scope: Playwright keeps an event loop running on this thread, which breaks async and ORM tests.
@pytest.fixture(scope="package")
def browser():
    executable_path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable_path, args=NO_TELEMETRY_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def console():
    """A test that expects network errors or HTTP error statuses calls `console.allow_failed_requests()`."""
    console = ConsoleMonitor()
    yield console
    assert console.problems == []


@pytest.fixture
def open_page(browser, console):
    """Return a function that opens a page in a new browser context, with Playwright's context options."""
    contexts = []

    def open_page(**options):
        contexts.append(context := browser.new_context(**DESKTOP_OPTIONS | options))
        console.watch(context)
        return context.new_page()

    yield open_page
    console.stop()  # The server may stop before the page closes.
    for context in contexts:
        context.close()


@pytest.fixture
def new_page(open_page):
    """A page that is not signed in."""
    return open_page()


@pytest.fixture
def panel(installation, new_page):
    sign_in(new_page, installation)
    return new_page


@pytest.fixture
def orchestrator(monkeypatch):
    # All workers get the same message, so keep the context blocks, which identify each worker's subtask.
    monkeypatch.setattr("tests.fakes.model.strip_context", str)
    with FakeOrchestrator() as server:
        yield server


@pytest.fixture(scope="package")
def site_model():
    with FakeModel() as server:
        yield server


@pytest.fixture(scope="package")
def running_site(site_model, prepared_home, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("site"), copy_of=prepared_home)
    installation.configure(agents=[build_model_entry(site_model)])
    try:
        yield installation.start()
    finally:
        installation.close()


@pytest.fixture
def site(running_site):
    yield running_site
    wait_until(lambda: not running_site.post("chat/cancel")["busy"])


def create_storage_state(browser, installation):
    """Return the cookies of a context that has signed in to `installation`."""
    with browser.new_context(**DESKTOP_OPTIONS) as context:
        sign_in(context.new_page(), installation)
        return context.storage_state()


@pytest.fixture(scope="package")
def storage_state(browser, running_site):
    return create_storage_state(browser, running_site)


@pytest.fixture
def page(site, storage_state, open_page):
    page = open_page(storage_state=storage_state)
    open_panel(page, site.url)
    return page


@pytest.fixture
def tcp_proxy(site, console):
    """A proxy in front of `site`, whose connections the test can drop or stall."""
    console.allow_failed_requests()
    with TcpProxy(site.port) as tcp_proxy:
        yield tcp_proxy


@pytest.fixture(scope="package")
def running_routed_site(site_model, prepared_home, tmp_path_factory):
    installation = Installation(directory := tmp_path_factory.mktemp("routed"), copy_of=prepared_home)
    settings = {"url": site_model.base_url, "home": str(directory / "acp-home")}
    env = {"SCRIPTED_AGENT": json.dumps(settings), "SCRIPTED_KEY": site_model.api_key}
    for name in ("default", *ROUTED_TOPIC_NAMES):
        (directory / name).mkdir()
    agent = {"id": "acp", "type": "acp", "preset": "claude", "command": COMMAND, "default": True, "env": env}
    installation.configure(
        agents=[agent | {"workspace": str(directory / "default")}],
        topics=[{"name": name, "workspace": str(directory / name)} for name in ROUTED_TOPIC_NAMES],
    )
    try:
        yield installation.start()
    finally:
        installation.close()


@pytest.fixture
def routed_site(running_routed_site):
    """A shared server whose agent requests approvals, with a workspace for each of `ROUTED_TOPIC_NAMES`."""
    yield (site := running_routed_site)
    for message in site.get_messages():
        if message.get("turn", {}).get("state") in ("waiting", "running"):
            site.post("chat/cancel", id=message["id"])
    wait_until(lambda: not site.get("chat", limit=1)["busy"])


@pytest.fixture(scope="package")
def routed_storage_state(browser, running_routed_site):
    return create_storage_state(browser, running_routed_site)


@pytest.fixture
def open_routed_page(routed_site, routed_storage_state, open_page):
    """Return a function that opens a signed-in page of `routed_site`, with Playwright's clock installed."""

    def open_routed_page(query="", **options):
        page = open_page(storage_state=routed_storage_state, **options)
        page.clock.install()
        open_panel(page, f"{routed_site.url}/{query}")
        return page

    return open_routed_page
