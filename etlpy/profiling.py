"""Opt-in timing of each assignment, by the line of the program that made it."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os.path import basename

from etlpy.counters import counting
from etlpy.errors import calling_frame

__all__ = ["profile"]


@dataclass
class Line:
    """The totals of one line of source."""

    file: str
    number: int
    calls: int = 0
    seconds: float = 0
    compile_seconds: float = 0
    bytes: int = 0
    """Of each operand and destination, once for each call."""

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.number).strip()
        return (
            f"{self.seconds * 1e3:10.3f}{self.calls:8}{self.bytes / self.seconds / 1e9:8.1f}"
            f"{self.compile_seconds * 1e3:12.1f}  {basename(self.file)}:{self.number}: {source}"
        )


class Profile:
    """Prints as a table."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, int], Line] = {}

    @property
    def lines(self) -> list[Line]:
        """The slowest first."""
        return sorted(self._lines.values(), key=lambda line: -line.seconds)

    def add(self, seconds: float, compile_seconds: float, byte_count: int) -> None:
        frame, _ = calling_frame()
        place = frame.f_code.co_filename, frame.f_lineno
        line = self._lines.setdefault(place, Line(*place))
        line.calls += 1
        line.seconds += seconds
        line.compile_seconds += compile_seconds
        line.bytes += byte_count

    def __repr__(self) -> str:
        return "\n".join(["        ms   calls    GB/s  compile ms  line", *map(str, self.lines)])


open_profiles: list[Profile] = []


@contextmanager
def profile() -> Iterator[Profile]:
    """Time the assignments of all threads. On the GPU, that waits for each to finish."""
    open_profiles.append(result := Profile())
    try:
        # Counting keeps assignments off the warm path, which reads no clock.
        with counting():
            yield result
    finally:
        open_profiles.remove(result)
