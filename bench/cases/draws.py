"""Random fills and dropout, on an operand of ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import FLOATS, Array, Case, Formula
from bench.case import uniform as same_shapes

DROPPED = 0.3


def uniform(xp: Any, x: Array) -> Array:
    return xp.uniform_generator()


def normal(xp: Any, x: Array) -> Array:
    return xp.normal_generator()


def dropout(xp: Any, x: Array) -> Array:
    return x * xp.inverted_dropout_mask(DROPPED)


def as_ones(x: np.ndarray) -> list[np.ndarray]:
    return [np.broadcast_to(x.dtype.type(1), x.shape)]


def case(formula: Formula, size: int, dtype: str) -> Case:
    unread = 0 if formula is dropout else size
    return same_shapes("draw", formula, size, dtype, derive=as_ones, unread=unread)


def cpu() -> Iterator[Case]:
    for formula in (uniform, normal, dropout):
        for dtype in FLOATS:
            yield from (case(formula, size, dtype) for size in (65_536, 300_007, 4_000_037))


cuda = cpu
