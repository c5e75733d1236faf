"""A scaling case takes an input size, and yields a label and a duration in seconds for each code path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tests.support.installation import Installation

Timings = Iterator[tuple[str, float]]


@dataclass
class Case:
    measure: Callable[[int], Timings]
    small_size: int
    large_size: int
    unit: str

    @property
    def __name__(self) -> str:
        return self.measure.__name__


def with_sizes(small_size: int, large_size: int, unit: str) -> Callable[[Callable[[int], Timings]], Case]:
    return partial(Case, small_size=small_size, large_size=large_size, unit=unit)


def count_messages_containing(installation: Installation, text: str) -> int:
    return installation.query(f"SELECT count(*) FROM chat_message WHERE text LIKE '%{text}%'")[0][0]
