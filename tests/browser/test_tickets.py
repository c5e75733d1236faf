import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_message,
    get_replies,
    get_sidebar_link,
    get_user_messages,
    open_ticket,
    sign_in,
    submit_message,
)
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import Pause, ScriptedToolCall
from tests.support.installation import build_discord_entry, build_model_entry
from tests.support.repository import commit_files, make_repository, run_git
from tests.support.tickets import write_files
from tests.support.waiting import wait_until

pytestmark = pytest.mark.browser

SUBTASKS = [{"title": "Header", "task": "fix the header"}, {"title": "Footer", "task": "fix the footer"}]
HEADER_TRIGGER, FOOTER_TRIGGER = (f'your part: "{subtask["task"]}"' for subtask in SUBTASKS)


def configure_agents(installation, worker, orchestrator, **sections):
    router = build_model_entry(orchestrator, id="router", default=False)
    installation.configure(agents=[worker, router], orchestrator={"agent": "router"}, **sections)


def open_tab(page, name):
    page.locator("#ticket").get_by_role("link", name=name).click()


def test_a_split_message_streams_each_reply_and_each_subtask_is_controlled_separately(
    stopped_installation, new_page, model, orchestrator
):
    page, installation = new_page, stopped_installation
    decision_json = json.dumps({"action": "split", "reason": "Two separate jobs.", "tickets": SUBTASKS})
    orchestrator.script_reply("fix both", [assessment_pause := Pause(), decision_json])
    model.on(HEADER_TRIGGER, ["On the header ", Pause()], "Header done.")
    model.on(FOOTER_TRIGGER, ["On the footer ", footer_pause := Pause(), "still."])
    configure_agents(installation, build_model_entry(model), orchestrator)
    sign_in(page, installation.start())
    submit_message(page, "fix both")
    expect(get_user_messages(page, "fix both")).to_contain_text("Assessing")

    assessment_pause.set()
    header, footer = (page.locator("article.streaming", has_text=name) for name in ("#1 Header", "#2 Footer"))
    expect(header).to_contain_text("On the header")
    expect(footer).to_contain_text("On the footer")
    expect(footer.locator(".sender")).to_have_text("scripted")
    get_button(header, "Stop").click()
    expect(get_user_messages(page, "fix both").locator(".part .state")).to_have_text(["Stopped", "Working"])
    expect(page.locator("#ticket-list > *")).to_have_text(["Working", "#2 Footer", "Stopped", "#1 Header"])

    get_button(open_ticket(page, "#2 Footer"), "Stop").click()
    expect(page.locator(".part .ticket-link")).to_have_text(["#2 Footer"])
    expect(page.locator("#ticket-state")).to_have_text("Stopped")
    expect(get_replies(page)).to_have_count(1)
    page.go_back()
    get_button(get_replies(page).filter(has_text="#1 Header"), "Retry").click()
    expect(get_user_messages(page, "fix both").locator(".part .state")).to_have_text(["Stopped"])
    expect(get_replies(page).last).to_contain_text("Header done.")

    get_sidebar_link(page, "Orchestrator").click()
    decision = page.locator("#decisions li")
    expect(decision).to_contain_text("Two separate jobs.")
    decision.get_by_role("link", name="#2 Footer").click()
    footer_pause.set()
    get_button(page.locator("#ticket"), "Retry").click()
    expect(page.locator("#ticket-state")).to_have_text("Done")
    expect(page.locator("#ticket-facts")).to_contain_text("11 tokens in, 7 out")
    page.go_back()
    decision.get_by_role("link", name="fix both").click()
    expect(get_user_messages(page, "fix both")).to_be_focused()


def test_a_ticket_page_sends_follow_ups_and_discard_requires_confirmation(page, site):
    ticket = site.wait_for_reply(site.send("open a ticket: sweep the yard"))["ticket"]
    get_replies(page).get_by_role("link", name=f"#{ticket['number']} sweep the yard", exact=True).click()
    submit_message(page, "and the porch")
    expect(get_replies(page).locator(".markdown")).to_contain_text(["sweep the yard", "echo: and the porch"])
    assert site.get_messages()[-1]["ticket"] == ticket

    get_button(page, "Discard").click()
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    expect(page.get_by_role("alertdialog")).to_be_hidden()
    assert site.get("tickets/detail", number=ticket["number"])["ticket"]["state"] == "done"
    get_button(page, "Discard").click()
    get_button(page.get_by_role("alertdialog"), "Discard").click()

    expect(page.locator("#ticket-state")).to_have_text("Discarded")
    expect(page.locator("#ticket-list")).not_to_contain_text("sweep the yard")
    get_sidebar_link(page, "All tickets").click()
    expect(page.locator("#every-ticket li", has_text="sweep the yard")).to_contain_text("Discarded")


def test_the_sidebar_limits_its_tickets_and_the_ticket_list_is_paginated(page, site):
    for number in range(52):
        message_id = site.send(f"open a ticket: chore {number}")
    site.wait_for_reply(message_id)
    wait_until(lambda: not site.get("chat", limit=1)["busy"])
    expect(page.locator("#ticket-list a")).to_have_count(10)

    get_sidebar_link(page, "All tickets").click()
    expect(page.locator("#every-ticket li")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    page.locator("#every-ticket").get_by_role("link", name="chore 0").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("chore 0")


@pytest.mark.pi
def test_two_tickets_edit_in_parallel_survive_a_crash_and_merge(
    stopped_installation, new_page, console, model, orchestrator, pi_entry, workspace
):
    page, installation = new_page, stopped_installation
    make_repository(workspace)
    orchestrator.script_decision("fix both", "split", tickets=SUBTASKS)
    model.on(
        HEADER_TRIGGER, ScriptedToolCall("write", path="header", content="Hello\n"), [Pause()], "Header done."
    )
    model.on(
        FOOTER_TRIGGER,
        ScriptedToolCall("write", path="footer", content="Goodbye\n"),
        [Pause()],
        "Footer done.",
    )
    model.on("sign it", ScriptedToolCall("write", path="signature", content="Ada\n"), "Signed.")
    with FakeDiscord() as discord:
        installation.env["SUPERCHAT_DISCORD_API_URL"] = discord.api_url
        channels = [build_discord_entry(discord, private=True)]
        configure_agents(
            installation, pi_entry | {"permissions": "workspace"}, orchestrator, channels=channels
        )
        sign_in(page, installation.start())
        message = get_message(page, installation.send("fix both"))
        expect(message.locator(".part .steps")).to_have_text(["1 step", "1 step"])
        wait_until(lambda: len(model.requests) == 4 and model.active_stream_count == 2)
        first_files, second_files = (
            installation.get("tickets/diff", number=number)["files"] for number in (1, 2)
        )
        assert [file["path"] for file in first_files + second_files] == ["header", "footer"]
        assert run_git(workspace, "status", "--porcelain") == ""

        console.allow_failed_requests()
        installation.kill()
        installation.start()
        expect(message.locator(".part .state")).to_have_text(["Interrupted", "Interrupted"])
        get_button(get_replies(page).filter(has_text="#2 Footer"), "Continue").click()
        expect(get_replies(page).last).to_contain_text("Footer done.")
        expect(message.locator(".part .state")).to_have_text(["Interrupted"])
        get_button(page, "Continue").click()
        expect(get_replies(page).last).to_contain_text("Header done.")

        ticket = open_ticket(page, "#2 Footer")
        open_tab(page, "Steps")
        discord.simulate_message("#2 sign it")
        expect(page.locator("#ticket-steps code")).to_contain_text(["footer", "signature"])
        expect(page.locator("#ticket-state")).to_have_text("Done")
        open_tab(page, "Changes")
        expect(page.locator("#changed-files pre .added")).to_have_text(["+Goodbye", "+Ada"])
        (workspace / "header").write_text("Half an edit\n")
        get_button(ticket, "Merge").click()
        expect(ticket.get_by_role("alert")).to_contain_text("Not merged. The repository has uncommitted")

        (workspace / "header").write_text("Helo\n")
        for name in ("#2 Footer", "#1 Header"):
            get_button(open_ticket(page, name), "Merge").click()
            expect(page.locator("#ticket-state")).to_have_text("Merged")
        installation.close()

    merged_contents = [
        run_git(workspace, "show", f"main:{name}") for name in ("header", "footer", "signature")
    ]
    assert merged_contents == ["Hello", "Goodbye", "Ada"]


def test_unfinished_work_ignored_output_and_every_merge_are_shown(
    stopped_installation, new_page, console, model, acp_entry, workspace
):
    page, installation = new_page, stopped_installation
    commit_files(make_repository(workspace), **{".gitignore": "out/\n"})
    report_call = ScriptedToolCall(
        "bash", command="mkdir out; echo a,b > out/report.csv; echo Hello > header"
    )
    model.on("report", report_call, [Pause()], "Reported.")
    model.on("footer", ScriptedToolCall("bash", command="echo Goodbye > footer"), "Changed.")
    installation.configure(agents=[acp_entry | {"permissions": "full"}])
    sign_in(page, installation.start())
    installation.send("start a new worker to write the report")
    wait_until(lambda: len(model.requests) == 2)
    installation.send("#1 and keep it short")
    console.allow_failed_requests()
    installation.kill()
    installation.start()
    wait_until(lambda: installation.get("tickets/detail", number=1)["ticket"]["state"] == "unfinished")

    ticket = open_ticket(page, "#1 write the report")
    expect(page.locator("#ticket-state")).to_have_text("Unfinished")
    expect(page.locator("#ticket-unfinished")).to_have_text(
        "Interruptedstart a new worker to write the report"
    )
    open_tab(page, "Changes")
    get_button(ticket, "Continue").click()
    expect(page.locator("#ticket-state")).to_have_text("Done")
    with page.expect_download() as download:
        page.get_by_role("link", name="out/report.csv").click()
    assert download.value.path().read_text() == "a,b\n"

    page.route("**/tickets/diff*", lambda route: route.abort())
    write_files(
        Path(installation.get("tickets/detail", number=1)["ticket"]["directory"]), {"unread": "Late\n"}
    )
    get_button(ticket, "Merge").click()
    expect(ticket.get_by_role("alert")).to_contain_text("Not merged. Its files have changed")
    page.unroute("**/tickets/diff*")
    open_tab(page, "Conversation")
    get_button(ticket, "Merge").click()
    expect(page.locator("#ticket-state")).to_have_text("Merged")
    installation.wait_for_reply(installation.send("#1 now the footer"))
    get_button(ticket, "Merge").click()
    expect(page.locator("#ticket-state")).to_have_text("Merged")
    installation.wait_for_reply(installation.send("#1 thanks"))
    open_tab(page, "Changes")
    expect(page.locator("#ticket-state")).to_have_text("Merged")
    expect(page.locator("#changed-files summary code")).to_have_text(["footer"])
    page.locator("#ticket-merges button").first.click()
    expect(page.locator("#changed-files summary code")).to_have_text(["header", "unread"])
    expect(page.locator("#output-files")).to_contain_text("Kept in")
