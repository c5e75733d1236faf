import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button, get_replies, get_user_messages, sign_in, submit_message
from tests.fakes.discord import FakeDiscord
from tests.fakes.ilink import FakeILink
from tests.support.installation import build_model_entry

pytestmark = pytest.mark.browser


@pytest.fixture
def ilink(stopped_installation):
    with FakeILink() as server:
        stopped_installation.env["SUPERCHAT_ILINK_URL"] = server.url
        yield server


@pytest.fixture
def discord(stopped_installation):
    with FakeDiscord() as server:
        stopped_installation.env["SUPERCHAT_DISCORD_API_URL"] = server.api_url
        yield server


def test_wechat_signs_in_by_qr_code_and_pin_and_shows_each_delivery_state(
    ilink, stopped_installation, model, new_page
):
    page = new_page
    stopped_installation.configure(agents=[build_model_entry(model)])
    sign_in(page, stopped_installation.start())
    dialog = page.get_by_role("dialog", name="WeChat access")
    channel_state = page.locator("#sidebar .channel-state")

    get_button(page, "WeChat access").click()
    dialog.get_by_text("Other ways to connect").click()
    expect(
        dialog.locator(".card", has_text="File Transfer Helper").get_by_text("ban the account")
    ).to_be_visible()
    get_button(dialog.locator(".card", has_text="(iLink)"), "Connect").click()
    expect(dialog.get_by_alt_text("QR code")).to_be_visible()
    ilink.scan(pin="4711")
    dialog.get_by_label("The digits shown on your phone").fill("4711")
    page.keyboard.press("Enter")
    expect(channel_state).to_have_text("Connected")
    get_button(dialog, "Close").click()

    ilink.simulate_message("几点了")
    expect(get_user_messages(page, "几点了").locator(".place")).to_contain_text("WeChat")
    expect(get_replies(page)).to_contain_text("Delivered to")
    ilink.reject_next()
    ilink.simulate_file("notes.txt", b"buy milk")
    expect(get_replies(page).nth(1)).to_contain_text("Held for")
    with page.expect_download() as download:
        page.get_by_role("link", name="notes.txt").click()
    assert download.value.path().read_bytes() == b"buy milk"

    get_button(page, "WeChat access").click()
    get_button(dialog, "Sign out of WeChat").click()
    expect(channel_state).to_have_text("Signed out")


def test_an_incomplete_setup_shows_the_missing_step(discord, stopped_installation, new_page):
    page = new_page
    channel = {"type": "discord", "channel": discord.channel_id, "botToken": discord.token}
    channels = [channel | {"id": "Main"}, channel | {"id": "Stale", "channel": "123", "botToken": "revoked"}]
    stopped_installation.configure(channels=channels)
    sign_in(page, stopped_installation.start())
    main_row, stale_row = (page.locator(".channel", has_text=name) for name in ("Main", "Stale"))

    expect(page.get_by_text("No messages yet")).to_be_visible()
    expect(stale_row).to_contain_text("token")
    [stale_channel] = [
        entry for entry in stopped_installation.get("channels")["channels"] if entry["id"] == "Stale"
    ]
    expect(stale_row.get_by_text(stale_channel["remedy"], exact=True)).to_be_visible()
    expect(main_row.locator(".channel-state")).to_have_text("Connected")
    discord.simulate_message("let me in", user_id="555000000000000001", name="mallory")
    expect(main_row).to_contain_text("1 sender is waiting")
    discord.simulate_message(main_row.locator(".pairing-code").inner_text())
    expect(main_row.locator(".pairing-code")).to_have_count(0)

    discord.simulate_message("what about this", reply_to=discord.simulate_message("the build is red"))
    expect(get_user_messages(page, "what about this").locator(".quote")).to_contain_text("the build is red")
    expect(get_user_messages(page, "what about this").locator(".place")).to_contain_text("Discord")

    submit_message(page, "anyone home")
    expect(get_user_messages(page, "anyone home")).to_contain_text("Waiting for an agent")
    get_user_messages(page, "anyone home").get_by_role("link", name="Set up an agent").click()
    expect(page).to_have_url(f"{stopped_installation.url}/set-up-agent/")
