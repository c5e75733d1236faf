"""Measure Superchat's overhead: over pi, when idle, with many sockets, and over time. See docs/speed.md."""

import asyncio
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.fan_out import measure_sockets
from benchmarks.harness import SESSION_COUNT, get_cpu_seconds, get_memory_mib, request_reply
from benchmarks.instant_model import REPLY, Endpoint, run_instant_model
from benchmarks.platforms import WECHAT_FAKES, add_wechat, connect_channels, run_fast_discord
from benchmarks.reporting import (
    format_duration,
    format_number,
    print_heading,
    print_row,
    select_benchmarks,
    time_call,
)
from benchmarks.targets import Superchat, build_pi_entry, prepare_superchat, run_turns, wait_for_connection

PI_TURN_COUNT = 100
IDLE_SECONDS = 20
MEMORY_SAMPLE_TURNS = (1_000, 5_000, 10_000, 30_000, 60_000, 100_000)


@contextmanager
def run_standalone_pi(model: Endpoint) -> Iterator[Callable[[], str]]:
    """Yield a function that runs one turn and returns the reply."""
    with tempfile.TemporaryDirectory() as directory:
        env = {"PATH": os.environ["PATH"], "HOME": directory} | build_pi_entry(Path(directory), model)["env"]
        command = ["pi", "--mode", "rpc", "--offline", "--session-dir", directory]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
        with subprocess.Popen(command, cwd=directory, env=env, **pipes) as pi:

            def run_turn() -> str:
                pi.stdin.write('{"type": "prompt", "message": "hello"}\n')
                text = ""
                while (event := json.loads(pi.stdout.readline()))["type"] != "agent_settled":
                    text += event.get("assistantMessageEvent", {}).get("delta", "")
                return text.strip()

            yield run_turn


def measure_pi(model: Endpoint) -> None:
    """Interleave direct and Superchat turns, so that both have the same system noise and context size."""
    with (
        run_standalone_pi(model) as run_direct_turn,
        prepare_superchat(model, use_pi=True) as superchat,
        superchat.installation.start().socket() as socket,
    ):
        durations_by_runner = {run_direct_turn: [], lambda: request_reply(socket, "hello")["text"]: []}
        for _ in range(PI_TURN_COUNT):
            for run_turn, durations in durations_by_runner.items():
                time.sleep(0.05)
                start_time = time.perf_counter()
                assert run_turn() == REPLY
                durations.append(time.perf_counter() - start_time)
    direct_seconds, superchat_seconds = map(statistics.median, durations_by_runner.values())
    print_row("A warm pi turn, driving pi directly, p50", format_duration(direct_seconds))
    print_row(
        "Added by Superchat, from the socket to the stored reply",
        format_duration(superchat_seconds - direct_seconds),
    )


def measure_idle(model: Endpoint) -> None:
    with run_fast_discord() as discord, ExitStack() as fakes, prepare_superchat(model, discord) as superchat:
        for transport in ("ilink", "filehelper"):
            add_wechat(superchat.installation, transport, fakes.enter_context(WECHAT_FAKES[transport]()))
        connect_channels(superchat.installation.start())
        with superchat.installation.socket():
            discord.time_reply()
            time.sleep(6)  # Let the indexer process the new messages.
            initial_cpu_seconds = get_cpu_seconds(
                process := psutil.Process(superchat.installation.server.pid)
            )
            seconds = time_call(lambda: time.sleep(IDLE_SECONDS))
            cpu_fraction = (get_cpu_seconds(process) - initial_cpu_seconds) / seconds
        connect_channels(superchat.installation)
    print_row(
        "Idle CPU with three channels and an open socket", f"{format_number(cpu_fraction * 100)}% of a core"
    )


def measure_memory(model: Endpoint) -> None:
    async def sample_memory(superchat: Superchat) -> None:
        process, reply_count = superchat.launch(), 0
        async with await wait_for_connection(superchat) as socket:
            sessions = [await superchat.create_session(socket, index) for index in range(SESSION_COUNT)]
            for turn_count in MEMORY_SAMPLE_TURNS:
                reply_count += len(
                    await run_turns(superchat, socket, sessions, (turn_count - reply_count) // SESSION_COUNT)
                )
                print_row(
                    f"Memory after {reply_count:,} answered messages", f"{get_memory_mib(process):.1f} MiB"
                )

    with prepare_superchat(model) as superchat:
        asyncio.run(sample_memory(superchat))


def main() -> None:
    benchmarks = select_benchmarks([measure_pi, measure_idle, measure_sockets, measure_memory], __doc__)
    print_heading("Measure", "Superchat")
    with run_instant_model() as model:
        for benchmark in benchmarks:
            benchmark(model)


if __name__ == "__main__":
    main()
