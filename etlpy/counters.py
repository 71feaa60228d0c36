"""Opt-in counts of what the evaluator does, under ETL's keys."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["counting"]

open_counters: dict[int, Counter[str]] = {}


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Count kernels, implementations, allocations and transfers, in all threads as ETL does."""
    counts: Counter[str] = Counter()
    open_counters[id(counts)] = counts
    try:
        yield counts
    finally:
        del open_counters[id(counts)]


def count(*keys: str) -> None:
    if open_counters:
        for counts in list(open_counters.values()):
            counts.update(keys)
