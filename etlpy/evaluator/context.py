"""The blocks that steer selection. They nest, restore, and are local to a thread or task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from etlpy import driver
from etlpy.driver.streams import chosen_stream, stream_of
from etlpy.evaluator.families import FAMILIES
from etlpy.evaluator.impl import Impl, parse_impl
from etlpy.evaluator.plan import plan_for
from etlpy.evaluator.selection import Settings
from etlpy.targets.cpu.threads import get_num_threads, set_count

__all__ = ["select", "cpu", "gpu", "stream", "synchronize", "get_num_threads", "set_num_threads"]

_DEFAULTS = Settings()

_settings: ContextVar[Settings] = ContextVar("settings", default=_DEFAULTS)
current_settings = _settings.get
# The warnings that the innermost `select` block has already given.
given_warnings: ContextVar[set[str]] = ContextVar("given_warnings")
# The assignments so far of the innermost `record` block.
recorded: ContextVar[list[Any] | None] = ContextVar("recorded", default=None)


@contextmanager
def changed(**changes: Any) -> Iterator[None]:
    token = _settings.set(_settings.get()._replace(**changes))
    try:
        yield
    finally:
        _settings.reset(token)


def select(**impl_by_family: Impl | str) -> AbstractContextManager[None]:
    """Force an implementation for each family named, as in `select(gemm="blas")`."""
    forced = {}
    for family, impl in impl_by_family.items():
        if family not in FAMILIES:
            raise ValueError(
                f"select: no family is called {family!r}. Use one of {', '.join(FAMILIES)}."
            )
        forced[family] = parse_impl(impl, "select")
    return _forcing(forced)


@contextmanager
def _forcing(added: dict[str, Impl]) -> Iterator[None]:
    forced = dict(_settings.get().forced) | added
    token = given_warnings.set(set())
    try:
        with changed(forced=tuple(sorted(forced.items()))):
            yield
    finally:
        given_warnings.reset(token)


def cpu() -> AbstractContextManager[None]:
    """Run the block's assignments on the CPU, wherever their data is."""
    return changed(cpu=True)


def gpu() -> AbstractContextManager[None]:
    """Run the block's assignments on the GPU, mirroring host tensors there."""
    driver.gpu()
    return changed(gpu=True)


@contextmanager
def stream(source: Any) -> Iterator[None]:
    """Queue the block's GPU work on a stream of PyTorch, CuPy or Numba.

    It still runs after etlpy's earlier work on other streams, and before its later work.
    """
    chosen = stream_of(source)
    driver.gpu()
    token = chosen_stream.set(chosen)
    try:
        yield
    finally:
        chosen_stream.reset(token)


def synchronize() -> None:
    """Wait until the GPU has finished everything that etlpy has given it."""
    driver.gpu().synchronize()


def set_num_threads(count: int) -> None:
    """Set the most threads that one assignment uses, the calling thread included."""
    set_count(count, "set_num_threads")
    plan_for.cache_clear()
