"""Remembers the checks of data that have passed, so that indices in steady use are read once."""

from collections.abc import Container, Hashable, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from etlpy import thresholds
from etlpy.graph.node import Node, slots_of
from etlpy.memory.leaves import Leaf, View
from etlpy.memory.storage import Storage

_passed: WeakKeyDictionary[Storage, set[Hashable]] = WeakKeyDictionary()
_slots = lru_cache(thresholds.CACHE_ENTRIES)(slots_of)


def record_of(
    check: Node, leaves: Sequence[Leaf], changing: Container[Storage]
) -> tuple[set[Hashable], Hashable]:
    """The states in which checks of this memory have passed, and the present one.

    Nothing is remembered of several storages, or of one that can change unseen: through another
    library, or because it is among the `changing`, whose writes were noted in advance.
    """
    read = [leaves[slot] for slot in _slots(check)]
    storage, *others = {each.storage for each in read if type(each) is View} or [None]
    if storage is None or others or storage.shared or storage in changing:
        return set(), None
    passed = _passed.setdefault(storage, set())
    if len(passed) >= thresholds.SMALL_CACHE_ENTRIES:
        passed.clear()
    return passed, (check, storage.written, *[each.argument for each in read])
