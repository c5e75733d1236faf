"""Time each input and output path with a small and a large input. See docs/speed.md."""

from benchmarks.reporting import format_duration, print_heading, print_row, select_benchmarks
from benchmarks.scaling.backlogs import measure_bursts, measure_discord_backlog
from benchmarks.scaling.long_inputs import (
    measure_bridged_replies,
    measure_browser,
    measure_files,
    measure_messages,
    measure_replies,
)
from benchmarks.scaling.transfers import measure_commands


def main() -> None:
    cases = select_benchmarks(
        [
            measure_messages,
            measure_files,
            measure_replies,
            measure_browser,
            measure_bridged_replies,
            measure_bursts,
            measure_discord_backlog,
            measure_commands,
        ],
        __doc__,
    )
    print_heading("Path", "Input", "Small", "Large", "Input grows", "Time grows")
    for case in cases:
        small_timings = dict(case.measure(case.small_size))
        for name, seconds in case.measure(case.large_size):
            sizes = f"{case.small_size:,} and {case.large_size:,} {case.unit}"
            growth = f"{case.large_size // case.small_size}x", f"{seconds / small_timings[name]:.1f}x"
            print_row(name, sizes, format_duration(small_timings[name]), format_duration(seconds), *growth)


if __name__ == "__main__":
    main()
