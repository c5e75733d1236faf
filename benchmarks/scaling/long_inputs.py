"""Scaling with the size of one message, file or reply."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from benchmarks.browser import launch_chromium, open_signed_in_page, time_message, time_page_load
from benchmarks.harness import TIMEOUT_SECONDS, create_installation, receive_message, request_reply
from benchmarks.instant_model import run_instant_model
from benchmarks.platforms import WECHAT_FAKES, add_discord, add_wechat, connect_channels, run_fast_discord
from benchmarks.reporting import time_call
from benchmarks.scaling.case import Timings, with_sizes
from tests.fakes.model import FakeModel
from tests.support.installation import build_model_entry
from tests.support.waiting import wait_until

END_MARKER = "Finished"
# Each template takes an index, so that no two blocks of a reply are identical.
BLOCKS = {
    "mixed Markdown": "## Step {0}\n\n**Bold** and `code{0}`.\n\n```python\nprint({0})\n```\n\n- a\n- b\n\n",
    "one paragraph": "Sentence {0} goes on, with a **bold** word and 一些中文, for as long as most do. ",
    "one table": "| `row{0}` | a cell | {0} |\n",
    "one code block": "    total = add(total, {0})  # One more line.\n",
}
BLOCK_PREFIXES = {"one table": "| a | b | c |\n|---|---|---|\n", "one code block": "```python\n"}


def time_until(predicate: Callable[[], object]) -> float:
    return time_call(partial(wait_until, predicate, TIMEOUT_SECONDS))


def build_long_text(character_count: int, kind: str = "mixed Markdown") -> str:
    block = BLOCKS[kind]
    blocks = map(block.format, range(1000, 1000 + character_count // len(block.format(1000))))
    return f"{BLOCK_PREFIXES.get(kind, '')}{''.join(blocks)}\n\n{END_MARKER}"


def script_long_reply(model: FakeModel, text: str) -> None:
    model.on("long", [text[start : start + 100] for start in range(0, len(text), 100)])


@with_sizes(10_000, 1_000_000, "characters")
def measure_replies(size: int) -> Timings:
    with (
        FakeModel() as model,
        create_installation(agents=[build_model_entry(model)]) as installation,
        installation.start().socket("?html=1") as socket,
    ):
        request_reply(socket, build_long_text(100))
        for kind in BLOCKS:
            script_long_reply(model, text := build_long_text(size, kind))
            start_time = time.perf_counter()
            reply = request_reply(socket, "long")
            yield f"Socket: a reply of {kind}, with previews", time.perf_counter() - start_time
            assert reply["text"] == text and END_MARKER in reply["html"]


@with_sizes(10_000, 1_000_000, "characters")
def measure_browser(size: int) -> Timings:
    with (
        FakeModel() as model,
        create_installation(agents=[build_model_entry(model)]) as installation,
        launch_chromium() as browser,
    ):
        page, reply_selector = (
            open_signed_in_page(browser, installation.start()),
            "article.agent:not(.streaming)",
        )
        time_message(page, "hello", reply_selector, "echo: hello")
        script_long_reply(model, build_long_text(size))
        yield "Browser: a reply, streamed and drawn", time_message(page, "long", reply_selector, END_MARKER)
        yield (
            "Browser: load a view with that reply",
            time_page_load(page, installation.url, "#timeline", END_MARKER),
        )


@with_sizes(10_000, 1_000_000, "characters")
def measure_bridged_replies(size: int) -> Timings:
    text = build_long_text(size)
    with (
        FakeModel() as model,
        run_fast_discord() as discord,
        create_installation(agents=[build_model_entry(model)]) as installation,
    ):
        script_long_reply(model, text)
        add_discord(installation, discord)
        connect_channels(installation.start())
        discord.simulate_message("long")
        yield (
            "Discord: a reply, posted",
            time_until(lambda: discord.get_files() or END_MARKER in "".join(discord.get_texts())),
        )
        assert all(data.decode() == text for _, data in discord.get_files())
    for transport, fake_class in WECHAT_FAKES.items():
        with (
            FakeModel() as model,
            fake_class() as wechat,
            create_installation(agents=[build_model_entry(model)]) as installation,
        ):
            script_long_reply(model, text)
            add_wechat(installation, transport, wechat)
            connect_channels(installation.start())
            wechat.simulate_message("long")
            yield (
                f"WeChat `{transport}`: a reply, posted",
                time_until(lambda: wechat.files or END_MARKER in "".join(wechat.texts)),
            )
            assert all(data.decode() == text for _, data in wechat.files)


@with_sizes(1_000, 100_000, "characters")
def measure_messages(size: int) -> Timings:
    text = build_long_text(size - 100, "one paragraph")
    with (
        run_instant_model() as model,
        create_installation(agents=[build_model_entry(model)]) as installation,
        installation.start().socket() as socket,
    ):
        request_reply(socket, "hello")
        yield (
            "Socket: a message, answered",
            statistics.median(time_call(partial(request_reply, socket, text)) for _ in range(5)),
        )
        yield (
            "API: a message, answered",
            time_call(lambda: (installation.send(text), receive_message(socket, "agent"))),
        )


@with_sizes(250_000, 25_000_000, "bytes")
def measure_files(size: int) -> Timings:
    data = b"0123456789" * (size // 10)
    with create_installation() as installation:
        installation.start().send("hello")
        form = {"data": {"json": '{"text": "a file"}'}, "files": {"files": ("digits.txt", data)}}
        start_time = time.perf_counter()
        [file] = installation.request("POST", "chat", **form).json()["message"]["files"]
        downloaded_data = installation.request("GET", file["url"].partition("/api/")[2]).content
        yield "API: a file, up and down again", time.perf_counter() - start_time
        assert downloaded_data == data
