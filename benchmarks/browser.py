"""Helpers that time the panel in Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.harness import TIMEOUT_SECONDS
from tests.browser.conftest import DESKTOP_OPTIONS, NO_TELEMETRY_FLAGS
from tests.browser.panel import sign_in
from tests.support.installation import Installation


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    executable_path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=NO_TELEMETRY_FLAGS)


def open_signed_in_page(browser: Browser, installation: Installation) -> Page:
    # The Content Security Policy would block the timing scripts.
    page = browser.new_page(**DESKTOP_OPTIONS, bypass_csp=True)
    page.set_default_timeout(TIMEOUT_SECONDS * 1000)
    sign_in(page, installation)
    return page


def time_render(page: Page, action_script: str, selector: str, text: str = "") -> float:
    """Run `action_script`, and return the seconds until the last match of `selector` renders `text`."""
    script = f"""async ([selector, text, timeoutMs]) => {{
        const startTime = performance.now();
        const isRendered = () => [...document.querySelectorAll(selector)].at(-1)?.textContent.includes(text);
        if (isRendered()) throw new Error(`Rendered before the action: ${{selector}}`);
        {action_script};
        do {{
            await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
            if (performance.now() - startTime > timeoutMs) throw new Error(`Render timeout: ${{selector}}`);
        }} while (!isRendered());
        return (performance.now() - startTime) / 1000;
    }}"""
    return page.evaluate(script, [selector, text, TIMEOUT_SECONDS * 1000])


def time_message(page: Page, text: str, selector: str, expected: str) -> float:
    page.get_by_role("textbox", name="Message").fill(text)
    return time_render(page, "document.activeElement.form.requestSubmit()", selector, expected)


def time_page_load(page: Page, url: str, selector: str, text: str = "") -> float:
    page.goto(url, wait_until="commit")
    render_time_script = """([selector, text]) =>
        document.querySelector(selector)?.textContent.includes(text) && performance.now()"""
    return page.wait_for_function(render_time_script, arg=[selector, text]).json_value() / 1000
