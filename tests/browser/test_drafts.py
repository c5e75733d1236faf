import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_composer,
    get_sidebar_link,
    get_stored_replies,
    get_user_messages,
    open_panel,
    open_topic,
    submit_message,
)
from tests.support.waiting import wait_until

pytestmark = pytest.mark.browser

ATTACH_FILE_SCRIPT = """(field, [method, name, size]) => {
    const data = new DataTransfer();
    data.items.add(new File([size ? new Uint8Array(size) : `bytes of ${name}`], name));
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    field.dispatchEvent(new (method === "paste" ? ClipboardEvent : DragEvent)(method, options));
}"""
IS_UNLOAD_BLOCKED_SCRIPT = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"


def attach_file(page, method, name, size=0):
    get_composer(page).evaluate(ATTACH_FILE_SCRIPT, [method, name, size])


def get_attached_files(page):
    return page.locator("#composer-files bdi")


def wait_until_files_are_stored(page):
    wait_until(lambda: not page.evaluate(IS_UNLOAD_BLOCKED_SCRIPT))


def get_stored_files(site, message_id):
    site.wait_for_reply(message_id)
    [files] = [message["files"] for message in site.get_messages() if message["id"] == message_id]
    return {file["name"]: site.request("GET", file["url"].partition("/api/")[2]).text for file in files}


def test_files_are_picked_pasted_or_dropped_and_need_no_text(page, site):
    open_topic(page, site, "parcels")
    with page.expect_file_chooser() as chooser:
        get_button(page, "Attach files").click()
    chooser.value.set_files({"name": "清单.txt", "mimeType": "text/plain", "buffer": b"picked"})
    attach_file(page, "paste", "pasted.txt")
    attach_file(page, "drop", "dropped.txt")
    attach_file(page, "drop", "unwanted.txt")
    attach_file(page, "drop", "huge.bin", 25 * 2**20 + 1)
    expect(page.get_by_role("alert")).to_have_text("huge.bin is too large. A file can have at most 25 MiB.")
    get_button(page, "Remove file unwanted.txt").click()
    page.keyboard.press("Enter")

    expect(get_attached_files(page)).to_have_count(0)
    expect(page.locator("article.user a.file")).to_have_count(3)
    assert get_stored_files(site, page.locator("article.user").get_attribute("data-id")) == {
        "清单.txt": "picked",
        "pasted.txt": "bytes of pasted.txt",
        "dropped.txt": "bytes of dropped.txt",
    }


def test_each_view_keeps_its_own_draft_with_its_quote_and_files_across_a_reload(page, site, site_model):
    site.wait_for_reply(site.send("@attic the roof leaks"))
    get_composer(page).fill("a general thought")
    get_sidebar_link(page, "attic").click()
    expect(get_composer(page)).to_have_value("")
    get_button(get_user_messages(page, "the roof leaks"), "Reply").click()
    page.keyboard.type("here is the estimate")
    attach_file(page, "paste", "estimate.txt")
    wait_until_files_are_stored(page)

    page.reload()
    expect(get_attached_files(page)).to_have_text(["estimate.txt"])
    expect(get_stored_replies(page)).to_have_count(1)
    get_composer(page).press("Enter")

    sent_message = get_user_messages(page, "here is the estimate")
    assert get_stored_files(site, sent_message.get_attribute("data-id")) == {
        "estimate.txt": "bytes of estimate.txt"
    }
    expect(sent_message.locator(".quote")).to_have_text("the roof leaks")
    page.reload()
    expect(sent_message).to_be_visible()
    expect(get_composer(page)).to_have_value("")
    get_sidebar_link(page, "All messages").click()
    expect(get_composer(page)).to_have_value("a general thought")


def test_files_submitted_offline_are_sent_after_a_reload(page, site, tcp_proxy):
    open_topic(page, site, "ferry", tcp_proxy.url)
    panel_url = page.url
    tcp_proxy.stop_listening()
    attach_file(page, "drop", "ticket.txt")
    submit_message(page, "from the ferry")
    expect(get_user_messages(page, "from the ferry")).to_contain_text("Not sent yet")
    message_id = get_user_messages(page, "from the ferry").get_attribute("data-id")
    wait_until_files_are_stored(page)

    page.goto("about:blank")
    tcp_proxy.start_listening()
    open_panel(page, panel_url)

    assert get_stored_files(site, message_id) == {"ticket.txt": "bytes of ticket.txt"}


def test_a_file_storage_failure_blocks_unload_and_then_names_the_lost_file(page, site):
    page.add_init_script("IDBFactory.prototype.open = () => { throw new Error('forbidden') }")
    open_topic(page, site, "forgetful")
    attach_file(page, "paste", "notes.txt")
    assert page.evaluate(IS_UNLOAD_BLOCKED_SCRIPT)
    page.on("dialog", lambda dialog: dialog.accept())

    open_topic(page, site, "forgetful")
    submit_message(page, "see the notes")

    expect(get_user_messages(page, "see the notes")).to_contain_text("The browser no longer has notes.txt.")
    get_button(page, "Edit").click()
    get_button(page, "Remove file notes.txt").click()
    expect(get_composer(page)).to_have_value("see the notes")
