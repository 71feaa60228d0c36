"""Opt-in counts of what the evaluator does, under ETL's keys."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

__all__ = ["counting"]

open_counters: ContextVar[tuple[Counter[str], ...]] = ContextVar("counters", default=())


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Count kernels, implementations, allocations and transfers in this thread or task."""
    counts: Counter[str] = Counter()
    token = open_counters.set((*open_counters.get(), counts))
    try:
        yield counts
    finally:
        open_counters.reset(token)


def count(*keys: str) -> None:
    for counts in open_counters.get():
        counts.update(keys)
