"""Time Superchat, Superchat with pi, and optionally nanobot, on one instant model. See docs/speed.md."""

import argparse
import asyncio
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from benchmarks.harness import SESSION_COUNT, get_cpu_seconds, get_memory_mib
from benchmarks.instant_model import run_instant_model
from benchmarks.platforms import BenchmarkDiscord, run_fast_discord
from benchmarks.reporting import compute_percentile, format_number, print_heading, print_row
from benchmarks.targets import (
    BenchmarkTarget,
    prepare_nanobot,
    prepare_superchat,
    run_turns,
    wait_for_connection,
)

SINGLE_TURN_COUNT = 100
DISCORD_TURN_COUNT = 40
TURNS_PER_SESSION = 20
THROUGHPUT_LABEL = f"Replies a second, {SESSION_COUNT} sessions at once"


async def measure_socket(target: BenchmarkTarget) -> dict[str, float]:
    metrics, start_time = {}, time.perf_counter()
    process = target.launch()
    async with await wait_for_connection(target) as socket:
        sessions = [await target.create_session(socket, 0)]
        await run_turns(target, socket, sessions, 1)
        metrics["Start to first answer, ms"] = (time.perf_counter() - start_time) * 1000
        await asyncio.sleep(3)
        metrics["Memory, idle, MiB"] = get_memory_mib(process)

        latencies = []
        for _ in range(SINGLE_TURN_COUNT):
            await asyncio.sleep(0.05)
            latencies += await run_turns(target, socket, sessions, 1)
        metrics[f"Memory after {SINGLE_TURN_COUNT} messages, MiB"] = get_memory_mib(process)
        for percentile in (50, 95):
            metrics[f"Sent to first token, p{percentile}, ms"] = (
                compute_percentile(latencies, percentile) * 1000
            )

        sessions += [await target.create_session(socket, index) for index in range(1, SESSION_COUNT)]
        await run_turns(target, socket, sessions, 1)  # Starts each session's agent.
        start_time, initial_cpu_seconds = time.perf_counter(), get_cpu_seconds(process)
        reply_count = len(await run_turns(target, socket, sessions, TURNS_PER_SESSION))
        metrics[THROUGHPUT_LABEL] = reply_count / (time.perf_counter() - start_time)
        metrics["The server's CPU for each of them, ms"] = (
            (get_cpu_seconds(process) - initial_cpu_seconds) / reply_count * 1000
        )
    return metrics


def measure_discord(target: BenchmarkTarget, discord: BenchmarkDiscord) -> dict[str, float]:
    target.launch()
    target.wait_for_discord(discord)
    discord.time_reply()
    latencies = []
    for _ in range(DISCORD_TURN_COUNT):
        time.sleep(0.25)  # Let the reply's reaction and typing requests finish.
        latencies.append(discord.time_reply())
    return {"Sent to reply posted by the Discord Gateway, p50, ms": statistics.median(latencies) * 1000}


def measure_target(
    prepare_target: Callable[..., AbstractContextManager[BenchmarkTarget]],
) -> dict[str, float]:
    with prepare_target() as target:
        metrics = asyncio.run(measure_socket(target))
    with run_fast_discord() as discord, prepare_target(discord) as target:
        return metrics | measure_discord(target, discord)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nanobot", help="The path of an installed `nanobot` command.")
    parser.add_argument("--no-pi", action="store_true")
    options = parser.parse_args()
    with run_instant_model() as model:
        columns = {"Superchat": measure_target(partial(prepare_superchat, model))}
        if options.nanobot:
            superchat_metrics = columns["Superchat"]
            nanobot_metrics = measure_target(partial(prepare_nanobot, options.nanobot, model))
            ratios = {
                label: (nanobot_metrics[label] / superchat_metrics[label])
                ** (-1 if label == THROUGHPUT_LABEL else 1)
                for label in superchat_metrics
            }
            columns |= {"nanobot": nanobot_metrics, "Times better": ratios}
        if not options.no_pi:
            columns["Superchat with pi"] = measure_target(partial(prepare_superchat, model, use_pi=True))
    print_heading("Measure", *columns)
    for label in columns["Superchat"]:
        print_row(label, *(format_number(metrics[label]) for metrics in columns.values()))


if __name__ == "__main__":
    main()
