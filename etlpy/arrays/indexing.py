"""NumPy's indexing, on views."""

from typing import Any

import numpy as np

from etlpy.arrays import transfer
from etlpy.evaluator.execution import assign_one
from etlpy.memory import sharing
from etlpy.memory.leaves import Origin, View

_GATHERED = Origin("was gathered when it was indexed by an array", "index with slices")


def has_ellipsis(key: Any) -> bool:
    return any(part is ... for part in _parts(key))


def basic_view(view: View, key: Any) -> View | None:
    """The view that `key` selects, or None if it holds index arrays or masks."""
    parts = []
    for part in _parts(key):
        if not (part is None or part is ... or type(part) in (int, slice)):
            if not _is_integer(part):
                return None
            part = part.__index__()
        parts.append(part)
    # With an ellipsis, NumPy gives a view even of a single element.
    basic = tuple(parts) if has_ellipsis(key) else (*parts, ...)
    return view.derive(lambda array: array[basic])


def gather(view: View, key: Any) -> View:
    result = transfer.copy_of(np.asarray(view.peek()[_on_host(key)]), view.node.layout.device)
    result.origin = _GATHERED
    return result


def scatter(view: View, key: Any, value: Any) -> None:
    updated = view.peek().copy("K")
    updated[_on_host(key)] = value
    source = sharing.wrap(updated)
    assign_one(source.node, (source,), view)


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_integer(part: Any) -> bool:
    dtype = getattr(part, "dtype", None)
    return dtype is not None and dtype.kind in "iu" and part.shape == ()


def _on_host(key: Any) -> tuple[Any, ...]:
    return tuple(np.array(part) if hasattr(part, "__array__") else part for part in _parts(key))
