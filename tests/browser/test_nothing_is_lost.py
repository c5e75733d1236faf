"""Drafts and unsent messages survive slow loading, other tabs, topic changes, full storage and upgrades."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_chips,
    get_composer,
    get_message,
    get_sidebar_link,
    get_user_messages,
    open_panel,
    open_second_tab,
    open_topic,
    sign_in,
    submit_message,
)
from tests.browser.test_drafts import (
    IS_UNLOAD_BLOCKED_SCRIPT,
    attach_file,
    get_attached_files,
    get_stored_files,
    wait_until_files_are_stored,
)

pytestmark = pytest.mark.browser

FILL_STORAGE_SCRIPT = """() => {
    for (let size = 2 ** 22, index = 0; size >= 1; index++) {
        try { localStorage.setItem(index, "x".repeat(size)) } catch { size /= 2 }
    }
}"""
IGNORE_OTHER_TABS_SCRIPT = "addEventListener('storage', (event) => event.stopImmediatePropagation())"
WRITE_STORAGE_SCRIPT = """async ([values, fileKeys]) => {
    for (const [key, value] of Object.entries(values)) localStorage.setItem(`/super-chat/api/${key}`, value);
    const request = indexedDB.open("/super-chat/api/files");
    request.onupgradeneeded = () => request.result.createObjectStore("files");
    await new Promise((resolve) => (request.onsuccess = resolve));
    const transaction = request.result.transaction("files", "readwrite");
    for (const [key, name] of Object.entries(fileKeys))
        transaction.objectStore("files").put(new File([`bytes of ${name}`], name), key);
    await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""


@pytest.mark.parametrize("method", ["button", "key"])
def test_a_message_sent_before_the_scripts_load_is_sent_and_the_stored_draft_is_kept(page, site, method):
    open_topic(page, site, f"slow {method}")
    get_composer(page).fill("an older draft")
    delayed_routes = []
    page.route("**/js/main.js", lambda route: delayed_routes.append(route), times=1)
    page.reload(wait_until="commit")

    get_composer(page).fill("  sent early")
    if method == "button":
        get_button(page, "Send").click()
    else:
        get_composer(page).press("Enter")
    get_composer(page).press("End")
    page.keyboard.type("typed early")
    expect(get_composer(page)).to_have_value("  sent earlytyped early")
    delayed_routes[0].continue_()

    expect(page.locator("article.user a.chip")).to_have_text([f"slow {method}"])
    assert page.locator("article.user .text").all_inner_texts() == ["  sent early"]
    expect(get_composer(page)).to_have_value("an older draft\ntyped early")


def test_two_tabs_edit_one_draft_and_send_it_once(page, site):
    open_topic(page, site, "two tabs")
    other_tab = open_second_tab(page)

    get_composer(page).press_sequentially("@shared one")
    attach_file(page, "paste", "notes.txt")
    wait_until_files_are_stored(page)
    expect(get_composer(other_tab)).to_have_value("one")
    expect(get_attached_files(other_tab)).to_have_text(["notes.txt"])
    get_composer(other_tab).press("End")
    other_tab.keyboard.type(" two")
    expect(get_composer(page)).to_have_value("one two")
    other_tab.keyboard.press("Enter")

    expect(get_composer(page)).to_have_value("")
    expect(get_user_messages(page, "one two").locator("a.chip")).to_have_text(["two tabs", "shared"])
    assert list(get_stored_files(site, get_user_messages(page, "one two").get_attribute("data-id"))) == [
        "notes.txt"
    ]


def test_a_suspended_tab_does_not_overwrite_the_draft_of_another_tab(page, site):
    page.add_init_script(IGNORE_OTHER_TABS_SCRIPT)
    open_topic(page, site, "suspended")
    get_composer(open_second_tab(page)).fill("from the other tab")
    page.wait_for_function("() => JSON.stringify(localStorage).includes('from the other tab')")

    get_composer(page).fill("from this tab")
    page.reload()

    expect(get_composer(page)).to_have_value("from the other tab\nfrom this tab")


def test_the_draft_of_a_topic_that_is_merged_elsewhere_moves_with_the_view(page, site, console):
    console.allow_failed_requests()
    source_id, target_id = (site.post("topics", name=name)["topic"]["id"] for name in ("pond", "lake"))
    open_topic(page, site, "lake")
    get_composer(page).fill("feed the ducks")
    get_sidebar_link(page, "pond").click()
    get_composer(page).fill("clear the weeds")
    attach_file(page, "paste", "weeds.txt")

    site.post("topics/merge", id=source_id, into=target_id)

    expect(page.get_by_role("heading", level=1)).to_have_text("lake")
    expect(get_composer(page)).to_have_value("feed the ducks\nclear the weeds")
    expect(get_attached_files(page)).to_have_text(["weeds.txt"])


def test_the_drafts_of_deleted_topics_are_kept_separately_and_are_not_dispatched(page, site, console):
    console.allow_failed_requests()
    for name in ("barn", "silo"):
        open_topic(page, site, name)
        get_composer(page).fill(f"empty the {name}")
        get_button(page, "Edit topic").click()
        get_button(page.get_by_role("dialog"), "Delete").click()
        get_button(page.get_by_role("alertdialog"), "Delete").click()
        expect(get_sidebar_link(page, name)).to_have_count(0)
        expect(get_composer(page)).to_have_value("empty the barn")

    page.reload()
    expect(get_user_messages(page, "empty the silo")).to_contain_text("Not sent")
    get_composer(page).press("Enter")
    expect(get_user_messages(page, "empty the barn")).to_contain_text("The topic “barn” was deleted")


def test_two_tabs_edit_the_tags_of_one_message(page, site):
    message_id = site.send("@red @green paint it")
    other_tab = open_second_tab(page)
    for tab in (page, other_tab):
        get_button(get_message(tab, message_id), "Edit tags").click()

    page.get_by_label("Add a tag").fill("cyan")
    page.keyboard.press("Enter")
    expect(get_message(other_tab, message_id).locator("a.chip")).to_have_text(["red", "green", "cyan"])
    get_button(other_tab, "Remove tag red").click()
    other_tab.keyboard.type("violet\n")

    expect(other_tab.locator("#tag-editor .chip")).to_have_text(["green", "cyan", "violet"])
    expect(get_message(page, message_id).locator("a.chip")).to_have_text(["green", "cyan", "violet"])


def test_a_tag_that_fails_to_save_after_its_dialog_has_closed_is_reported(page, site, console):
    console.allow_failed_requests()
    get_button(get_message(page, site.send("label me")), "Edit tags").click()
    delayed_routes = []
    page.route("**/chat/tags", lambda route: delayed_routes.append(route))
    with page.expect_request("**/chat/tags"):
        page.keyboard.type("unsaved\n")

    page.keyboard.press("Escape")
    delayed_routes[0].abort()

    expect(page.locator("#toast")).to_contain_text("cannot be reached")


def test_full_storage_is_reported_and_unload_is_blocked_until_the_draft_is_saved(page, site):
    open_topic(page, site, "crowded")
    page.evaluate(FILL_STORAGE_SCRIPT)

    get_composer(page).fill("no room for this")
    expect(page.locator("#toast")).to_contain_text("storage is full")
    assert page.evaluate(IS_UNLOAD_BLOCKED_SCRIPT)
    get_sidebar_link(page, "All messages").click()
    page.go_back()
    expect(get_composer(page)).to_have_value("no room for this")

    page.evaluate("localStorage.clear()")
    assert not page.evaluate(IS_UNLOAD_BLOCKED_SCRIPT)
    page.reload()
    expect(get_composer(page)).to_have_value("no room for this")


def test_a_message_written_after_the_session_expired_is_sent_after_signing_in(page, site, console):
    console.allow_failed_requests()
    open_topic(page, site, "expired")
    attach_file(page, "paste", "minutes.txt")
    wait_until_files_are_stored(page)
    # Abort every other API call, so that only the send request gets the 401.
    page.route(re.compile("/api/(?!chat$)"), lambda route: route.abort())
    page.context.clear_cookies(name="superchat_session")

    submit_message(page, "written too late")
    expect(page).to_have_url(re.compile("sign-in"))
    page.unroute_all()
    sign_in(page, site)

    sent_message = get_user_messages(page, "written too late")
    expect(sent_message.locator("a.chip")).to_have_text(["expired"])
    assert list(get_stored_files(site, sent_message.get_attribute("data-id"))) == ["minutes.txt"]


def test_the_drafts_and_unsent_messages_of_release_0_1_0_load_completely(page, site):
    question = site.wait_for_reply(site.send("@vault an old question"))
    quoted = {"id": question["id"], "excerpt": "an old question", "sender": "scripted"}

    def build_content(name, tags, quoted=None):
        files = [{"key": f"m-{name}", "name": f"{name}.txt", "size": 14}]
        return {"text": f"  旧 {name}\n\tkept", "tags": tags, "files": files, "quoted": quoted}

    def build_entry(name, tags, **fields):
        entry = {"id": f"m-{name}", "ticket": None, "order": 1, "at": "2026-01-01T00:00:00.000Z"}
        return entry | build_content(name, tags) | fields

    storage_values = {
        "drafts//": build_content("general", ["vault", "brand new"]),
        f"drafts/?topic={question['tags'][0]}": build_content("topical", [], quoted),
        "outbox/m-waiting": build_entry("waiting", ["vault", "旧话题"]),
        "outbox/m-refused": build_entry("refused", ["vault"], refusal="It was too long.", quoted=quoted),
    }
    file_names = {file["key"]: file["name"] for value in storage_values.values() for file in value["files"]}
    page.goto(f"{site.url}/healthz")
    page.evaluate(
        WRITE_STORAGE_SCRIPT, [{key: json.dumps(value) for key, value in storage_values.items()}, file_names]
    )
    open_panel(page, site.url)

    def assert_stored(name, tags):
        row = page.locator("article.user:not(.unsent)", has_text=f"旧 {name}")
        expect(row.locator("a.chip")).to_have_text(tags)
        assert row.locator(".text").inner_text() == f"  旧 {name}\n\tkept"
        assert get_stored_files(site, row.get_attribute("data-id")) == {f"{name}.txt": f"bytes of {name}.txt"}
        return row

    assert_stored("waiting", ["vault", "旧话题"])
    expect(get_chips(page)).to_have_text(["vault", "brand new"])
    get_composer(page).press("Enter")
    assert_stored("general", ["vault", "brand new"])
    expect(get_message(page, "m-refused")).to_contain_text("It was too long.")
    get_button(get_message(page, "m-refused"), "Edit").click()
    get_composer(page).press("Enter")
    expect(assert_stored("refused", ["vault"]).locator(".quote")).to_contain_text("an old question")
    get_sidebar_link(page, "vault").click()
    get_composer(page).press("Enter")
    expect(assert_stored("topical", ["vault"]).locator(".quote")).to_contain_text("an old question")
