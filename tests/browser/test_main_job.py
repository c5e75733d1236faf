import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_replies, get_sidebar_link, get_user_messages, sign_in
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import Pause, ScriptedToolCall
from tests.support.installation import build_discord_entry
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.browser, pytest.mark.pi]


def test_a_discord_message_is_answered_by_pi_once_the_owner_allows_its_edit(
    stopped_installation, new_page, model, pi_entry, workspace
):
    installation, page = stopped_installation, new_page
    (file := workspace / "index.html").write_text("<h1>Helo</h1>\n")
    edit_call = ScriptedToolCall("edit", path="index.html", edits=[{"oldText": "Helo", "newText": "Hello"}])
    model.on("typo", edit_call, ["## Fixed\n\nThe heading", pause := Pause(), " now reads `Hello`."])
    with FakeDiscord() as discord:
        installation.env["SUPERCHAT_DISCORD_API_URL"] = discord.api_url
        installation.configure(agents=[pi_entry], channels=[build_discord_entry(discord, ownerUserId=None)])
        sign_in(page, installation.start())
        [channel] = wait_until(
            lambda: [entry for entry in installation.get("channels")["channels"] if entry["ok"]]
        )
        expect(page.locator("#sidebar")).to_contain_text(channel["pairingCode"])
        discord.simulate_message(channel["pairingCode"])

        message_id = discord.simulate_message("@web fix the typo in the heading")
        expect(get_user_messages(page, "fix the typo in the heading")).to_contain_text("web")
        expect(get_sidebar_link(page, "web")).to_be_visible()
        wait_until(
            lambda: discord.get_reactions(message_id) == ["👀"] and "allow 1" in "".join(discord.get_texts())
        )
        assert "Helo" in file.read_text()

        get_button(page, "Allow").click()
        expect(get_replies(page).get_by_role("heading")).to_have_text("Fixed")
        assert file.read_text() == "<h1>Hello</h1>\n"
        pause.set()
        expect(get_replies(page)).to_contain_text("Delivered")
        installation.close()
        assert [text for text in discord.get_texts() if "Fixed" in text] == [
            "**Fixed**\n\nThe heading now reads `Hello`."
        ]
