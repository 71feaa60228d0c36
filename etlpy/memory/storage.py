"""One buffer, with its home on one device and at times a mirror on the other."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import ref

from etlpy.counters import count
from etlpy.driver import gpu
from etlpy.graph.layout import CPU, CUDA, FULL_ALIGNMENT
from etlpy.graph.node import Node
from etlpy.memory.guard import Guard
from etlpy.memory.pool import pool_on
from etlpy.memory.spans import Span, joined, within, without

if TYPE_CHECKING:
    from etlpy.memory.leaves import View

# The address and the layout of a view, which say what it covers without keeping it alive.
Region = tuple[int, Node]

_OTHER_SIDE = {CPU: CUDA, CUDA: CPU}
# Past so many stale ranges, one large transfer is better than many small ones.
_MOST_SPANS = 8


class Storage:
    """The bytes from `low` to `high`, as views address them.

    A device's shift turns such an address into a real one there. The home's is 0 unless its buffer
    was evicted and came back elsewhere.
    """

    __slots__ = (
        *("home", "low", "high", "shared", "unlisted", "readable", "writable", "guard"),
        *("written", "latest", "writes", "views"),
        *("_owners", "_shifts", "_stale", "__weakref__"),
    )

    def __init__(self, home: str, low: int, high: int, owner: object) -> None:
        self.home = home
        self.low = low
        self.high = high
        # Another library can change a shared home unseen, so its mirror lasts one assignment.
        self.shared = False
        # Other wraps of its memory may then have storages of their own. See `sharing.enlist`.
        self.unlisted = False
        # Whether a kernel at home may use a view's address with no transfer and no change of flags.
        self.readable = self.writable = True
        self.guard: Guard | None = None
        # When and where it was last written, and the same for earlier writes.
        self.written = 0
        self.latest: Region | None = None
        self.writes: dict[Region, int] = {}
        self.views: set[ref[View]] = set()
        self._owners = {home: owner}
        self._shifts = {home: 0}
        # The bytes that a side lacks. Between assignments, at most one side is listed.
        self._stale: dict[str, list[Span]] = {}

    @property
    def owner(self) -> object:
        """What keeps the home's memory alive."""
        return self._owners[self.home]

    def protect(self, guard: Guard) -> None:
        """Keep every later write off the warm path, so that `guard` is asked first."""
        self.guard, self.writable = guard, False

    def absorb(self, part: Storage) -> None:
        """Take over the views and the history of a storage that lies within this one."""
        part.log_latest()
        self.written = max(self.written, part.written)
        self.writes.update(part.writes)
        for view in part.live_views():
            view.storage = self
            self.views.add(ref(view, self.views.discard))

    def log_latest(self) -> None:
        if self.latest:
            self.writes[self.latest] = self.written

    def live_views(self) -> list[View]:
        return [view for reference in list(self.views) if (view := reference()) is not None]

    def is_valid(self, device: str) -> bool:
        return device in self._shifts and device not in self._stale

    def reserve(self, device: str) -> None:
        """Make sure that there is memory on `device`, without filling it."""
        if device not in self._shifts:
            # The mirror keeps the home's alignment, which plans rely on.
            skew = self.low % FULL_ALIGNMENT
            block = self._owners[device] = pool_on(device).take(self.high - self.low + skew)
            self._shifts[device] = block.address + skew - self.low
            self._mark(device, joined([], self.low, self.high))

    def read(self, device: str, span: Span | None = None) -> int:
        """Bring a range, or all, of the copy on `device` up to date, and return its shift."""
        self.reserve(device)
        if stale := self._stale.get(device):
            if span is None or len(stale) > _MOST_SPANS:
                span = self.low, self.high
            for low, high in within(stale, *span):
                host, remote = low + self._shifts[CPU], low + self._shifts[CUDA]
                if device == CPU:
                    gpu().download(host, remote, high - low)
                else:
                    gpu().upload(remote, host, high - low)
            self._mark(device, without(stale, *span))
        return self._shifts[device]

    def write(self, device: str, low: int, high: int, entirely: bool) -> int:
        """Make `device` the only valid side for a write from `low` to `high`; return its shift."""
        self.reserve(device)
        if len(self._shifts) == 2:
            if entirely:
                self._mark(device, without(self._stale.get(device, []), low, high))
            # One side stays whole, except in a mirror that ends with the assignment.
            self.read(device, (low, high) if self.shared else None)
            other = _OTHER_SIDE[device]
            stale = joined(self._stale.get(other, []), low, high)
            if len(stale) > _MOST_SPANS and not self.shared:
                stale = [(stale[0][0], stale[-1][1])]
            self._mark(other, stale)
            if device == self.home and stale == [(self.low, self.high)]:
                # Nothing in the mirror is of use now, and without it the warm path applies.
                self._drop(other)
        return self._shifts[device]

    def settle(self) -> int:
        """Bring the home up to date and free the mirror. Returns the home's shift."""
        return self._keep_only(self.home)

    def evict(self) -> None:
        """Free the GPU's copy, after saving what only it holds, unless another library has it."""
        self._keep_only(self.home if self.shared else CPU)

    def _keep_only(self, device: str) -> int:
        shift = self.read(device)
        if _OTHER_SIDE[device] in self._shifts:
            self._drop(_OTHER_SIDE[device])
        return shift

    def _drop(self, device: str) -> None:
        del self._owners[device], self._shifts[device]
        self._mark(device, [])
        if device == CUDA:
            count("gpu:release")

    def _mark(self, device: str, stale: list[Span]) -> None:
        if stale:
            self._stale[device] = stale
        else:
            self._stale.pop(device, None)
        self.readable = self._shifts.get(self.home) == 0 and self.home not in self._stale
        self.writable = self.readable and len(self._shifts) == 1 and self.guard is None
