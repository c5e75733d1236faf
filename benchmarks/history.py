"""Time views, turns, searches and admin lists on a short history and a long one. See docs/speed.md."""

import argparse
import re
import statistics
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import requests
from playwright.sync_api import Page

from benchmarks.browser import launch_chromium, open_signed_in_page, time_message, time_page_load
from benchmarks.harness import create_installation, request_reply
from benchmarks.instant_model import run_instant_model
from benchmarks.platforms import BenchmarkDiscord, add_discord, connect_channels, run_fast_discord
from benchmarks.reporting import format_duration, print_heading, print_row, time_call
from benchmarks.sample_data import populate_database
from tests.support.installation import Installation, build_model_entry
from tests.support.real_backends import Postgresql, execute_sql

BASELINE_MESSAGE_COUNT = 1_000
ROUND_COUNT = 9
API_PREFIX = "/super-chat/api/"

Timers = dict[str, Callable[[], float]]


def build_requests(message_count: int) -> dict[str, tuple[str, str]]:
    """Map each label to a URL path and a substring that the response must contain."""
    middle_id, rare_word = message_count // 2 + 1, f"ref{message_count - 1}"
    return {
        "All messages": (API_PREFIX + "chat", f"ref{message_count}"),
        "An older page": (API_PREFIX + f"chat?before=m{middle_id}", f"ref{middle_id - 1}"),
        "Untagged": (API_PREFIX + "chat?untagged=1", f"ref{message_count}"),
        "A busy topic": (
            API_PREFIX + f"chat?topic=topic1&before=m{middle_id}",
            f"ref{(middle_id - 2) // 40 * 40 + 1}",
        ),
        "A ticket's messages": (API_PREFIX + "chat?ticket=201", "ref201"),
        "Tickets": (API_PREFIX + "tickets", "Mend the header"),
        "Decisions": (API_PREFIX + "decisions", rare_word),
        "Places": (API_PREFIX + "places", "Panel"),
        "Sidebar counts": (API_PREFIX + "attention", "topic1"),
        "Search, a word in most messages": (API_PREFIX + "search?q=deploy", "snippet"),
        "Search, Chinese in a topic": (API_PREFIX + "search?q=首页&topic=topic1", "snippet"),
        "Search, a rare word": (API_PREFIX + f"search?q={rare_word}", rare_word),
        "Admin: messages of a topic": ("/admin/chat/message/?tags__topic__id__exact=1", "ref"),
        "Admin: messages by role": (
            "/admin/chat/message/?role__exact=agent",
            f"message/{message_count}/change",
        ),
        "Admin: failures among messages": ("/admin/chat/message/?kind__exact=error", "\n0 messages"),
        "Admin: notices": ("/admin/chat/message/?role__exact=notice", "\n0 messages"),
        "Admin: turns that may have acted": ("/admin/chat/turn/?may_have_side_effects__exact=1", "\n0 turns"),
        "Admin: turns by state": ("/admin/chat/turn/?state__exact=done", "ref"),
        "Admin: deliveries by state": ("/admin/chat/delivery/?state__exact=sent", "ref"),
        "Admin: search messages": (f"/admin/chat/message/?q={rare_word}", "\n1 message"),
        "Admin: search turns": (f"/admin/chat/turn/?q={rare_word}", "\n1 turn"),
        "Admin: search decisions": (f"/admin/chat/decision/?q={rare_word}", "\n1 decision"),
        "Admin: search deliveries": (f"/admin/chat/delivery/?q=ref{message_count}", "\n1 delivery"),
        "Admin: one message": (f"/admin/chat/message/{message_count}/change/", f"ref{message_count}"),
    }


def build_http_timers(installation: Installation, page: Page, message_count: int) -> Timers:
    client = requests.Session()
    client.cookies.update({cookie["name"]: cookie["value"] for cookie in page.context.cookies()})

    def fetch_path(path: str, expected: str) -> None:
        response = client.get(installation.url + path)
        assert response.ok and expected.encode() in response.content, (path, response.status_code)

    index_html = client.get(f"{installation.url}/admin/").text
    changelist_links = re.findall(
        r'<th scope="row"[^>]*>\s*<a href="(/admin/\w+/\w+/)"[^>]*>([^<]+)', index_html
    )
    assert changelist_links
    requests_by_label = build_requests(message_count) | {
        f"Admin: {label.lower()}": (path, 'id="content-main"') for path, label in changelist_links
    }
    timers = {
        label: partial(time_call, partial(fetch_path, *request))
        for label, request in requests_by_label.items()
    }
    return timers | {"Send": partial(time_call, lambda: installation.send("@topic1 hello"))}


def build_browser_timers(installation: Installation, page: Page, message_count: int) -> Timers:
    def time_send() -> float:
        return time_message(page, text := uuid.uuid4().hex, "article.user", text)

    rare_word = f"ref{message_count - 1}"
    return {
        "Browser: load a search": partial(
            time_page_load,
            page,
            f"{installation.url}/?show=search&q={rare_word}",
            "#search-results",
            rare_word,
        ),
        "Browser: load the panel": partial(time_page_load, page, installation.url, "#timeline", rare_word),
        "Browser: sent to drawn": time_send,
    }


def build_turn_timers(installation: Installation, discord: BenchmarkDiscord) -> Timers:
    def time_socket_turn() -> float:
        with installation.socket() as socket:
            return time_call(partial(request_reply, socket, "hello"))

    def time_room_turn() -> float:
        time.sleep(0.25)  # Let the previous reply's reaction and typing requests finish.
        return discord.time_reply(in_room=True)

    return {"A turn, by the socket": time_socket_turn, "A turn, in a Discord room": time_room_turn}


def move_to_postgresql(installation: Installation, postgresql: Postgresql, message_count: int) -> None:
    execute_sql(f"{postgresql.url}/postgres", f"CREATE DATABASE history{message_count}")
    installation.env["SUPERCHAT_DATABASE_URL"] = f"{postgresql.url}/history{message_count}"
    seconds = time_call(partial(installation.run, "move_database", timeout=None))
    print(f"move_database, {message_count:,} messages: {format_duration(seconds)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true", help="Move each history there first.")
    options = parser.parse_args()
    message_counts, timer_sets = (BASELINE_MESSAGE_COUNT, options.messages), []
    with ExitStack() as stack:
        model = stack.enter_context(run_instant_model())
        browser = stack.enter_context(launch_chromium())
        postgresql = stack.enter_context(Postgresql(durable=True)) if options.postgresql else None
        for message_count in message_counts:
            installation = stack.enter_context(create_installation())
            add_discord(installation, discord := stack.enter_context(run_fast_discord()))
            populate_database(installation, message_count)
            if postgresql:
                move_to_postgresql(installation, postgresql, message_count)
            installation.configure(agents=[build_model_entry(model)])
            connect_channels(installation.start())
            page = open_signed_in_page(browser, installation)
            page.goto("about:blank")  # An open panel would mark the visible messages as read.
            view_timers = build_http_timers(installation, page, message_count) | build_browser_timers(
                installation, page, message_count
            )
            timer_sets.append(view_timers | build_turn_timers(installation, discord))
        print_heading(
            "Request", *(f"{message_count:,} messages" for message_count in message_counts), "Ratio"
        )
        for label in timer_sets[0]:
            # Interleave the two installations, so that system noise affects both equally.
            rounds = [[timers[label]() for timers in timer_sets] for _ in range(ROUND_COUNT)]
            baseline_seconds, large_seconds = map(statistics.median, zip(*rounds, strict=True))
            print_row(
                label,
                format_duration(baseline_seconds),
                format_duration(large_seconds),
                f"{large_seconds / baseline_seconds:.1f}",
            )


if __name__ == "__main__":
    main()
