"""Benchmark selection, timing and Markdown table output."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any


def select_benchmarks(benchmarks: Sequence[Callable[..., Any]], description: str) -> list[Callable[..., Any]]:
    """Return the benchmarks that `--only` names, or all of them by default."""
    names = [benchmark.__name__.removeprefix("measure_") for benchmark in benchmarks]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    selected_names = parser.parse_args().only
    return [
        benchmark for benchmark in benchmarks if benchmark.__name__.removeprefix("measure_") in selected_names
    ]


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def compute_percentile(samples: Sequence[float], percentile: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[percentile - 1]


def format_number(value: float) -> str:
    return f"{value:,.{0 if value >= 20 else 1 if value >= 1 else 2}f}"


def format_duration(seconds: float) -> str:
    return f"{format_number(seconds * 1000)} ms" if seconds < 1 else f"{format_number(seconds)} s"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)
