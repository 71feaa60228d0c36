"""CUDA graphs: many launches, captured once and then queued with one call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from etlpy.driver import Driver, gpu
from etlpy.driver.streams import Stream, chosen_stream

# A stream that the default stream does not wait for, which it could not do during a capture.
_NON_BLOCKING = 1


class Graph:
    def __init__(self, driver: Driver, calls: Sequence[Callable[[], object]]) -> None:
        """Capture what the calls queue, without running it. Raises if one cannot be captured."""
        with driver.lock:
            stream = driver.call("cuStreamCreate", _NON_BLOCKING)
            try:
                captured = _capture(driver, int(stream), calls)
            finally:
                driver.call("cuStreamDestroy", stream)
        try:
            self._executable = driver.call("cuGraphInstantiate", captured, 0)
        finally:
            driver.call("cuGraphDestroy", captured)
        self._owner = driver.owner(partial(driver.call, "cuGraphExecDestroy"), self._executable)

    def launch(self) -> None:
        """Queue the captured work on the current stream."""
        driver = gpu()
        with driver.lock:
            driver.call("cuGraphLaunch", self._executable, driver.stream)


def _capture(driver: Driver, stream: int, calls: Sequence[Callable[[], object]]) -> Any:
    # The stricter modes would forbid allocations, even those of other threads.
    relaxed = driver.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    driver.call("cuStreamBeginCapture", stream, relaxed)
    token = chosen_stream.set(Stream(stream, is_captured=True))
    try:
        for call in calls:
            call()
    except BaseException:
        status, unfinished = driver.api.cuStreamEndCapture(stream)
        if not status:
            driver.call("cuGraphDestroy", unfinished)
        raise
    finally:
        chosen_stream.reset(token)
    return driver.call("cuStreamEndCapture", stream)
