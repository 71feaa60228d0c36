"""Index arithmetic: an index into an array, as a function of loop variables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Affine(NamedTuple):
    """A constant, plus a multiple of each of some numbered variables."""

    constant: int = 0
    terms: tuple[tuple[int, int], ...] = ()
    """Pairs of a variable and its coefficient."""

    def substitute(self, values: Sequence[Affine] | Mapping[int, Affine]) -> Affine:
        return combine([(values[variable], times) for variable, times in self.terms], self.constant)

    def extremes(self, extents: Mapping[int, int]) -> tuple[int, int]:
        """Its least and greatest value while each variable ranges over its extent."""
        reaches = [times * (extents[variable] - 1) for variable, times in self.terms]
        least = sum(reach for reach in reaches if reach < 0)
        return self.constant + least, self.constant + sum(reaches) - least


# One for each axis of an array.
Index = tuple[Affine, ...]


def variable(number: int, extent: int = 2) -> Affine:
    """A variable that ranges over one value is the constant 0."""
    return Affine() if extent == 1 else Affine(0, ((number, 1),))


def combine(weighted: Iterable[tuple[Affine, int]], constant: int = 0) -> Affine:
    """The sum of each affine times its weight."""
    coefficients: dict[int, int] = {}
    for affine, weight in weighted:
        constant += affine.constant * weight
        for number, times in affine.terms:
            coefficients[number] = coefficients.get(number, 0) + times * weight
    return Affine(constant, tuple(term for term in sorted(coefficients.items()) if term[1]))


def substituted(index: Index, values: Sequence[Affine] | Mapping[int, Affine]) -> Index:
    return tuple(affine.substitute(values) for affine in index)


def variables(index: Index) -> frozenset[int]:
    return frozenset(number for affine in index for number, _ in affine.terms)


def aligned(shape: Sequence[int], axes: Iterable[int]) -> Index:
    """Axis i follows variable `axes[i]`, unless its extent of 1 makes it broadcast."""
    return tuple(map(variable, axes, shape))


def broadcast_index(shape: Sequence[int], rank: int) -> Index:
    """The axes follow the last of `rank` variables."""
    return aligned(shape, range(rank - len(shape), rank))


def flattened(index: Index, shape: Sequence[int]) -> Affine:
    """The row-major position of `index` in `shape`."""
    weights, weight = [], 1
    for extent in reversed(shape):
        weights.append(weight)
        weight *= extent
    return combine(zip(reversed(index), weights, strict=True))


def unflattened(position: Affine, shape: Sequence[int], extents: Mapping[int, int]) -> Index | None:
    """The index of a row-major `position` in `shape`, if no axis ever carries into the next."""

    def digits(number: int) -> list[int]:
        sign, number, found = -1 if number < 0 else 1, abs(number), []
        for extent in shape[:0:-1]:
            number, digit = divmod(number, extent)
            found.append(sign * digit)
        return [sign * number, *reversed(found)]

    columns = [(variable(number), digits(times)) for number, times in position.terms]
    index = tuple(
        combine([(term, column[axis]) for term, column in columns], constant)
        for axis, constant in zip(range(len(shape)), digits(position.constant), strict=False)
    )
    ranges = zip((affine.extremes(extents) for affine in index), shape, strict=True)
    return index if all(0 <= low <= high < extent for (low, high), extent in ranges) else None
