import re

import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_replies, submit_message, wait_for_messages
from tests.browser.test_first_run import create_owner
from tests.support.installation import build_model_entry
from tests.support.real_nginx import run_behind_nginx

pytestmark = [pytest.mark.browser, pytest.mark.nginx]


def test_first_run_panel_and_admin_work_under_a_path_prefix(empty_installation, open_page, model, console):
    empty_installation.configure(agents=[build_model_entry(model)])
    with run_behind_nginx(empty_installation, "/superchat") as nginx:
        page, request_urls = open_page(ignore_https_errors=True), []
        page.on("request", lambda request: request_urls.append(request.url))
        create_owner(page, empty_installation)
        page.get_by_role("link", name="Skip for now").click()
        wait_for_messages(page)
        submit_message(page, "hello")
        expect(get_replies(page)).to_contain_text("echo: hello")

        page.get_by_role("link", name="Admin").click()
        page.goto(page.get_by_role("link", name="Topics", exact=True).evaluate("link => link.href") + "add/")
        page.get_by_label("Name").fill("web")
        get_button(page, "Save").click()
        expect(page.locator(".messagelist")).to_contain_text("web")
        page.get_by_role("link", name="Back to the panel").click()
        expect(get_replies(page)).to_contain_text("echo: hello")

        assert [url for url in request_urls if not re.match(f"{nginx.url}/|data:", url)] == []
        console.stop()  # nginx stops before the page closes.
