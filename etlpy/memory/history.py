"""When memory was last written, and whether two views share any of it."""

from functools import lru_cache

import numpy as np

from etlpy import thresholds
from etlpy.graph.node import Node
from etlpy.memory.addresses import array_at
from etlpy.memory.leaves import Leaf, View
from etlpy.memory.storage import Region, Storage

# The exact test is NP-hard. Past this much work, which real views never need, assume overlap.
_OVERLAP_WORK = 100_000
# Where the stand-in arrays of that test claim to lie. They are never read.
_FAR_ADDRESS = 1 << 56


class Clock:
    """Advances with each assignment, so that an expression knows which writes came after it."""

    __slots__ = ("now",)

    def __init__(self) -> None:
        self.now = 0


clock = Clock()


def record_write(view: View) -> None:
    storage = view.storage
    # A loop rewrites one region, so the latest write enters the log only when another follows.
    if storage.latest is not view.region:
        if len(storage.writes) > thresholds.WRITE_LOG_REGIONS + len(storage.views):
            fold_log(storage)
        storage.log_latest()
        # Call nothing from here on: another thread could then run, and log this write too early.
        storage.latest = view.region
    clock.now = storage.written = clock.now + 1


def written_since(view: Leaf, time: int) -> bool:
    if not isinstance(view, View):
        return False
    view.storage.log_latest()
    writes = list(view.storage.writes.items())
    return view.written > time or any(
        moment > time and overlap(view.region, region) for region, moment in writes
    )


def fold_log(storage: Storage) -> None:
    """Move the log into the live views. An expression keeps its views alive, so nothing is lost."""
    writes = sorted(storage.writes.copy().items(), key=lambda write: -write[1])
    for view in storage.live_views():
        touching = (moment for region, moment in writes if overlap(view.region, region))
        view.written = max(view.written, next(touching, 0))
    for region, moment in writes:
        if storage.writes.get(region) == moment:
            storage.writes.pop(region, None)


def overlap(first: Region, second: Region) -> bool:
    (first_address, first_node), (second_address, second_node) = first, second
    distance = second_address - first_address
    first_span, second_span = first_node.layout.span, second_node.layout.span
    if first_span[1] <= second_span[0] + distance or second_span[1] + distance <= first_span[0]:
        return False
    return _share_bytes(first_node, second_node, distance)


@lru_cache(thresholds.CACHE_ENTRIES)
def _share_bytes(first: Node, second: Node, distance: int) -> bool:
    try:
        return np.shares_memory(
            array_at(_FAR_ADDRESS, first.layout),
            array_at(_FAR_ADDRESS + distance, second.layout),
            max_work=_OVERLAP_WORK,  # type: ignore[arg-type]
        )
    except np.exceptions.TooHardError:
        return True
