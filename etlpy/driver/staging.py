"""Uploads through a ring of pinned buffers.

The source is free to change as soon as an upload returns, and the host does not wait for the
kernels that are queued ahead of it.
"""

import ctypes
from itertools import cycle

from etlpy.driver.streams import EVENT_WITHOUT_TIMING, Call, Timeline

BUFFER_BYTES = 1 << 20
BUFFER_COUNT = 8


class Staging:
    def __init__(self, call: Call, timeline: Timeline) -> None:
        self._call = call
        self._timeline = timeline
        start = int(call("cuMemHostAlloc", BUFFER_COUNT * BUFFER_BYTES, 0))
        buffers = range(start, start + BUFFER_COUNT * BUFFER_BYTES, BUFFER_BYTES)
        self._ring = cycle([(at, call("cuEventCreate", EVENT_WITHOUT_TIMING)) for at in buffers])

    def upload(self, remote: int, host: int, byte_count: int) -> None:
        for offset in range(0, byte_count, BUFFER_BYTES):
            size = min(BUFFER_BYTES, byte_count - offset)
            with self._timeline.lock:
                buffer, emptied = next(self._ring)
                self._call("cuEventSynchronize", emptied)
                ctypes.memmove(buffer, host + offset, size)
                stream = self._timeline.current()
                self._call("cuMemcpyHtoDAsync", remote + offset, buffer, size, stream)
                self._call("cuEventRecord", emptied, stream)
