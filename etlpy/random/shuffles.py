"""Shuffles in place, of tensors or of NumPy's arrays. The permutation comes from NumPy."""

from __future__ import annotations

from typing import Any

from etlpy.arrays.assignment import assign
from etlpy.arrays.building import shared
from etlpy.errors import ShapeError
from etlpy.evaluator.context import recorded
from etlpy.random.keys import Source, generator_of

__all__ = [
    *("shuffle", "shuffle_first", "shuffle_flat"),
    *("parallel_shuffle", "parallel_shuffle_first", "parallel_shuffle_flat"),
]


def shuffle(x: Any, *, rng: Source = None) -> None:
    """Put the rows, along axis 0, in a random order."""
    _permute("shuffle", (x,), rng, flat=False)


def shuffle_flat(x: Any, *, rng: Source = None) -> None:
    """Put all elements in a random order."""
    _permute("shuffle_flat", (x,), rng, flat=True)


def parallel_shuffle(a: Any, b: Any, *, rng: Source = None) -> None:
    """Put the rows of both in one random order. The name has nothing to do with threads."""
    _permute("parallel_shuffle", (a, b), rng, flat=False)


def parallel_shuffle_flat(a: Any, b: Any, *, rng: Source = None) -> None:
    """Put all elements of both in one random order."""
    _permute("parallel_shuffle_flat", (a, b), rng, flat=True)


def _permute(name: str, targets: tuple[Any, ...], rng: Source, flat: bool) -> None:
    if recorded.get() is not None:
        raise RuntimeError(
            f"{name}: a recording would repeat one order. Shuffle outside the block."
        )
    arrays = list(map(shared, targets))
    rows = [each.reshape(-1) if flat else each for each in arrays]
    if len({each.shape[:1] for each in rows}) > 1 or not rows[0].ndim:
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise ShapeError(
            f"{name}: it needs one number of {'elements' if flat else 'rows'}, not {shapes}."
        )
    order = generator_of(rng).permutation(len(rows[0]))
    pairs = zip(rows, arrays, strict=True)
    assign(targets, [each[order].reshape(array.shape) for each, array in pairs])


shuffle_first, parallel_shuffle_first = shuffle, parallel_shuffle
