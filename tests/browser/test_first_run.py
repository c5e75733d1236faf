import re

import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_replies, get_user_messages, submit_message, wait_for_messages

pytestmark = pytest.mark.browser


def create_owner(page, installation):
    page.goto(re.search(r"one-time link.* (http\S+)", installation.log)[1])
    page.get_by_label("Username").fill(installation.username)
    page.get_by_label("Password", exact=True).fill(installation.password)
    page.get_by_label("Password confirmation").fill(installation.password)
    get_button(page, "Create owner").click()


@pytest.mark.pi
def test_first_run_selects_the_pi_on_path_and_shows_its_test_reply(
    empty_installation, new_page, pi_env, workspace, model
):
    empty_installation.env |= pi_env
    create_owner(new_page, empty_installation.start())
    expect(new_page.get_by_role("radio", name="pi")).to_be_checked()
    new_page.get_by_label("Workspace").fill(str(workspace / "typo"))
    get_button(new_page, "Save and send a test message").click()
    expect(new_page.locator(".errorlist")).to_contain_text("does not exist")

    new_page.get_by_label("Workspace").fill(str(workspace))
    get_button(new_page, "Save and send a test message").click()
    expect(get_replies(new_page)).to_contain_text("echo: This is a test message.")
    assert str(workspace) in str(model.requests[-1]["messages"][0])
    assert empty_installation.run("shell", "-c", "print(Decision.objects.count())").stdout.split()[-1] == "1"


def test_messages_sent_before_there_is_an_agent_wait_for_one(empty_installation, new_page, model):
    create_owner(new_page, empty_installation.start())
    new_page.get_by_role("link", name="Skip for now").click()
    wait_for_messages(new_page)
    submit_message(new_page, "anyone there?")
    expect(get_user_messages(new_page, "anyone there?")).to_contain_text("Waiting for an agent")

    get_user_messages(new_page, "anyone there?").get_by_role("link", name="Set up an agent").click()
    new_page.get_by_role("radio", name="Ollama").check()
    expect(new_page.get_by_label("Base URL")).to_have_value("http://127.0.0.1:11434/v1")
    new_page.get_by_label("Base URL").fill(model.base_url)
    new_page.get_by_label("API key").fill(model.api_key)
    new_page.get_by_role("textbox", name="Model").fill(model.name)
    get_button(new_page, "Save and send a test message").click()
    expect(get_replies(new_page)).to_contain_text(["echo: anyone there?", "echo: This is a test message."])
