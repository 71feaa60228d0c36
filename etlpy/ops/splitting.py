"""`np.split` and `np.array_split` of expressions, whose pieces are views."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.expression import Expr
from etlpy.graph.layout import Shape
from etlpy.ops.views import integers


def splitter(original: Callable[..., Any]) -> Callable[..., Any]:
    # NumPy's own code uses only attributes and slices, so it can take the unusual calls.
    general = inspect.unwrap(original)

    def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
        try:
            keys = _keys(ary.shape, integers(indices_or_sections), axis, original is np.split)
        except (TypeError, AttributeError):
            keys = None
        if keys is None or not isinstance(ary, Expr):
            return general(ary, indices_or_sections, axis)
        return [*map(ary.__getitem__, keys)]

    return split


@lru_cache(thresholds.SMALL_CACHE_ENTRIES, typed=True)
def _keys(
    shape: Shape, cuts: int | tuple[int, ...], axis: int, must_be_equal: bool
) -> list[tuple[slice, ...]] | None:
    extent = shape[axis]
    if isinstance(cuts, int):
        if cuts < 1 or (must_be_equal and extent % cuts):
            return None
        length, longer = divmod(extent, cuts)
        cuts = tuple(number * length + min(number, longer) for number in range(1, cuts))
    before = (slice(None),) * (axis % len(shape))
    return [(*before, slice(*limits)) for limits in pairwise((0, *cuts, extent))]
