"""The order of GPU work.

All of etlpy's work runs in the order in which it was queued, whichever streams it is on: a stream
that takes over first waits for the one before. So no buffer has to know who last used it, and
memory can be reused as soon as its last reader is queued.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

# Calls a function of the CUDA driver by name.
Call = Callable[..., Any]

EVENT_WITHOUT_TIMING = 2
# DLPack and the CUDA array interface call the default stream 1, since 0 would be ambiguous.
LEGACY_HANDLE = 1
_PER_THREAD_HANDLE = 2


class Stream(NamedTuple):
    handle: int
    owner: object = None
    """Keeps the handle valid."""
    is_captured: bool = False
    """Whether its work goes into a graph instead of running."""


DEFAULT_STREAM = Stream(0)
chosen_stream: ContextVar[Stream] = ContextVar("chosen_stream", default=DEFAULT_STREAM)


def stream_of(source: Any) -> Stream:
    """The stream behind an object of PyTorch, CuPy, Numba or `cuda.core`."""
    if hasattr(source, "__cuda_stream__"):
        handle = int(source.__cuda_stream__()[1])
    elif hasattr(source, "cuda_stream"):
        handle = source.cuda_stream
    elif hasattr(source, "ptr") and hasattr(source, "wait_event"):
        handle = source.ptr
    else:
        raise TypeError(
            f"stream: {type(source).__name__} is not a CUDA stream. "
            "Pass a stream object of PyTorch, CuPy or Numba."
        )
    if handle == _PER_THREAD_HANDLE:
        raise ValueError(
            "stream: other threads cannot wait for the per-thread default stream. "
            "Create a stream instead."
        )
    return Stream(handle, source) if handle > LEGACY_HANDLE else DEFAULT_STREAM


class Timeline:
    def __init__(self, call: Call, has_happened: Callable[[Any], bool]) -> None:
        self.lock = threading.RLock()
        """Held from asking for the stream until the work is queued, so that none takes over."""
        self.latest = DEFAULT_STREAM
        self._call = call
        self._has_happened = has_happened
        self._kept: deque[tuple[Any, object]] = deque()

    def current(self) -> int:
        """The handle of the chosen stream, which has waited for all earlier work."""
        stream = chosen_stream.get()
        if stream is not self.latest and not stream.is_captured:
            with self.lock:
                self.order(self.latest.handle, stream.handle)
                self.latest = stream
        return stream.handle

    def order(self, first: int, second: int) -> None:
        """Make what is queued on `second` from now on wait for what `first` has now."""
        if (first or LEGACY_HANDLE) != (second or LEGACY_HANDLE):
            event = self._event_on(first)
            self._call("cuStreamWaitEvent", second, event, 0)
            self._call("cuEventDestroy", event)

    def keep_until_done(self, owner: object) -> None:
        """Keep an object alive until the work so far has run. A finalizer may call this."""
        latest = self.latest
        self._kept.append((self._event_on(latest.handle), owner))
        self.release_finished()

    def release_finished(self) -> None:
        # Entries are taken out before they are examined, since finalizers can interrupt this.
        with suppress(IndexError):
            while self._has_happened((entry := self._kept.popleft())[0]):
                self._call("cuEventDestroy", entry[0])
            self._kept.appendleft(entry)

    def _event_on(self, handle: int) -> Any:
        event = self._call("cuEventCreate", EVENT_WITHOUT_TIMING)
        self._call("cuEventRecord", event, handle)
        return event
