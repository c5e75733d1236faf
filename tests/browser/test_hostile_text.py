"""Injects markup into every user- or model-controlled field, and opens each page that shows such a field."""

import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, open_panel, sign_in
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import ScriptedFailure, ScriptedToolCall
from tests.support.installation import build_discord_entry, build_model_entry
from tests.support.repository import commit_files, make_repository
from tests.support.urls import list_paths
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.browser, pytest.mark.timeout(400)]

GUEST_ID, UNKNOWN_SENDER_ID = "700000000000000007", "700000000000000008"
INJECTED_SELECTOR = "[planted], [href^='javascript'], img[src*='remote.png']"
SCRIPT_FILES = {
    "page.html": b"<script>document.title = 'ran'</script>",
    "drawing.svg": b"<svg xmlns='http://www.w3.org/2000/svg' onload=\"document.title = 'ran'\"/>",
}


def build_payload(field):
    """Return markup that escapes both attribute quoting styles, and is a valid topic name and file name."""
    return f"\"'><img planted src=x>{field}"


@pytest.fixture
def injected_installation(stopped_installation, model, orchestrator, acp_entry, workspace):
    """An installation with a finished ticket, a failed turn, an unknown sender and a pending approval."""
    installation, text = stopped_installation, build_payload("message")
    commit_files(make_repository(workspace), notes=build_payload("output"))
    reply = f"{build_payload('reply')} [a](javascript:alert(1)) ![b]({model.url}/remote.png)"
    write_call = ScriptedToolCall("write", path=build_payload("path"), content=build_payload("content"))
    model.on("job", write_call, ScriptedToolCall("read", path="notes"), reply)
    model.on("fail now", ScriptedFailure(400, build_payload("error")))
    model.on("ask first", ScriptedToolCall("bash", command=build_payload("command")))
    orchestrator.script_decision("job", "accept", build_payload("reason"), title=build_payload("title"))
    orchestrator.other_models = [build_payload("model")]
    with FakeDiscord() as discord:
        installation.env["SUPERCHAT_DISCORD_API_URL"] = discord.api_url
        channel = build_discord_entry(discord, name=build_payload("channel"), allowedUserIds=[GUEST_ID])
        installation.configure(
            agents=[
                acp_entry | {"id": build_payload("agent"), "permissions": "workspace"},
                build_model_entry(orchestrator, id="router", default=False),
            ],
            orchestrator={"agent": "router"},
            topics=[
                {
                    "name": build_payload("topic"),
                    "instructions": f"</textarea>{build_payload('instructions')}",
                }
            ],
            channels=[channel],
        )
        installation.start()
        wait_until(lambda: installation.get("channels")["channels"][0]["ok"])
        quoted_id = discord.simulate_message(
            build_payload("quote"), user_id=UNKNOWN_SENDER_ID, name=build_payload("unknown")
        )
        files = {build_payload("file"): b"a", **SCRIPT_FILES}
        discord.simulate_message(
            text, user_id=GUEST_ID, name=build_payload("sender"), files=files, reply_to=quoted_id
        )
        installation.wait_for_reply(wait_until(installation.get_messages)[0]["id"])
        installation.send("job", tags=[build_payload("topic")])
        wait_until(lambda: [ticket["state"] for ticket in installation.get("tickets")["tickets"]] == ["done"])
        installation.wait_for_reply(installation.send("fail now"))
        installation.send("ask first")
        installation.wait_for_approval()
        yield installation
        installation.close()


def assert_rendered_as_text(page, *fields):
    for field in fields:
        expect(page.locator("body")).to_contain_text(build_payload(field))
    expect(page.locator(INJECTED_SELECTOR)).to_have_count(0)


def check_panel(page, installation):
    ticket_number, topic_id = (
        installation.get("tickets")["tickets"][0]["number"],
        installation.get("topics")["topics"][0]["id"],
    )
    views = {
        "": ("message", "sender", "channel", "file", "quote", "topic", "agent", "reply", "error", "command"),
        f"?topic={topic_id}": ("topic", "title"),
        f"?ticket={ticket_number}": ("title", "agent", "reply"),
        f"?ticket={ticket_number}&show=steps": ("path", "content", "output"),
        f"?ticket={ticket_number}&show=changes": ("path", "content"),
        "?show=tickets": ("title",),
        "?show=orchestrator": ("reason", "message"),
        "?show=needs-you": ("command", "error"),
    }
    for query, fields in views.items():
        page.goto(f"{installation.url}/{query}")
        assert_rendered_as_text(page, *fields)
    page.goto(f"{installation.url}/?show=search")
    page.get_by_label("Words").fill("planted")
    expect(page.locator("#search-results")).to_contain_text(build_payload("message"))
    assert_rendered_as_text(page)
    open_panel(page, installation.url)
    get_button(page, "Models").click()
    assert_rendered_as_text(page, "model")


def check_admin(page, installation):
    paths = [path for path in list_paths() if path.startswith("/admin/") and path.count("/") == 4]
    urls = [installation.url + path for path in paths if "1" not in path and "password" not in path]
    page_texts = ""
    for url in urls:
        page.goto(url)
        assert_rendered_as_text(page)
        page_texts += page.text_content("body")
        links = page.eval_on_selector_all(
            "#result_list a[href*='/change/']", "links => links.map((a) => a.href)"
        )
        urls += sorted(set(links) - set(urls))
    fields = "message sender unknown channel file quote topic instructions agent title reason reply"
    assert [field for field in (*fields.split(), "output") if build_payload(field) not in page_texts] == []


def check_uploads(page, installation):
    urls_by_name = {
        file["name"]: file["url"]
        for message in installation.get_messages()
        for file in message.get("files", [])
    }
    open_panel(page, installation.url)
    for name, content in SCRIPT_FILES.items():
        with page.expect_download() as download:
            page.evaluate("(url) => { location.href = url }", urls_by_name[name])
        assert download.value.path().read_bytes() == content
        assert page.title() != "ran"


def test_markup_in_any_field_stays_text_and_no_upload_runs(injected_installation, new_page):
    sign_in(new_page, injected_installation)
    check_panel(new_page, injected_installation)
    check_uploads(new_page, injected_installation)
    check_admin(new_page, injected_installation)
    new_page.goto("about:blank")
