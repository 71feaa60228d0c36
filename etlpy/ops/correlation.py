"""The one operation behind every convolution.

A form names the axes before the spatial ones with letters, as in "n gc, gk c -> n gk". Several
letters on an axis split it, and those that the result lacks are summed over.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from etlpy.arrays.expression import Expr
from etlpy.errors import ShapeError
from etlpy.graph.affine import Index, flattened
from etlpy.graph.geometry import Geometry
from etlpy.graph.layout import Shape
from etlpy.ops.contraction import GIVEN_RULES, contract, product_operation
from etlpy.ops.windows import (
    PerAxis,
    Slide,
    Spatial,
    Window,
    lengths_behind,
    per_axis,
    positions_in,
    window_nests,
    windows_of,
)

_OPERATIONS = {
    family: product_operation("convolution", family=family, **GIVEN_RULES)
    for family in ("conv", "conv_multi", "conv4")
}


class Form(NamedTuple):
    family: str
    rank: int
    """The number of spatial axes."""
    axes: str

    @property
    def letters(self) -> list[list[str]]:
        """Those of the images, the kernels and the result."""
        return [each.split() for each in self.axes.replace("->", ",").split(",")]


class Convolution:
    """The operands of one form, checked. Each method is a mode."""

    def __init__(self, form: Form, x: Expr, w: Expr, flipped: bool, **extents: int) -> None:
        """`extents` are those of the letters that split an axis."""
        self._form, self._x, self._w, self._flipped = form, x, w, bool(flipped)
        for name, operand, axes in zip("xw", (x, w), form.letters, strict=False):
            if operand.ndim != len(axes) + form.rank:
                raise ShapeError(
                    f"{name} has shape {operand.shape}, but must have {len(axes) + form.rank} axes."
                )
        self.lengths, self.taps = x.shape[-form.rank :], w.shape[-form.rank :]
        self._extents = self._solved(extents)

    def valid(self, stride: PerAxis, padding: PerAxis, dilation: PerAxis) -> Expr:
        windows = windows_of(self.taps, stride, padding, dilation)
        return self.gathered(windows, positions_in(self.lengths, windows))

    def full(self, dilation: PerAxis) -> Expr:
        spans = [each.span for each in windows_of(self.taps, 1, 0, dilation)]
        return self.valid(1, [span - 1 for span in spans], dilation)

    def same(self, dilation: PerAxis) -> Expr:
        windows = windows_of(self.taps, 1, 0, dilation)
        centred = [each._replace(padding=(each.span - 1) // 2) for each in windows]
        return self.gathered(centred, self.lengths)

    def backward(
        self, stride: PerAxis, padding: PerAxis, dilation: PerAxis, input_size: PerAxis | None
    ) -> Expr:
        windows = windows_of(self.taps, stride, padding, dilation)
        lengths = lengths_behind(self.lengths, windows, input_size)
        pairs = zip(windows, lengths, strict=True)
        slides = [each.spreading(n, self._flipped) for each, n in pairs]
        return self._node(lengths, slides, self._geometry(windows, spreads=True))

    def gathered(self, windows: Sequence[Window], positions: Shape) -> Expr:
        pairs = zip(windows, positions, strict=True)
        slides = [each.gathering(n, not self._flipped) for each, n in pairs]
        return self._node(positions, slides, self._geometry(windows, spreads=False))

    def _geometry(self, windows: Sequence[Window], spreads: bool) -> Geometry:
        axes, extents = tuple(map(tuple, self._form.letters)), tuple(self._extents.items())
        _, stride, padding, dilation = zip(*windows, strict=True)
        return Geometry(axes, extents, stride, padding, dilation, self._flipped == spreads, spreads)

    def _solved(self, given: dict[str, int]) -> dict[str, int]:
        extents = dict(given)
        per_axis("groups", extents.get("g", 1), 1, 1)
        for operand, axes in zip((self._x, self._w), self._form.letters, strict=False):
            for letters, extent in zip(axes, operand.shape, strict=False):
                extents.setdefault(letters[-1], extent // prod(extents[n] for n in letters[:-1]))
                if prod(extents[letter] for letter in letters) != extent:
                    what = "batches" if letters[-1] not in "ck" else "channels"
                    groups = f" with groups={given['g']}" if given.get("g", 1) != 1 else ""
                    raise ShapeError(
                        f"the {what} of shapes {self._x.shape} and {self._w.shape} do not "
                        f"match{groups}. The axes are {self._spelled()}."
                    )
        return extents

    def _spelled(self) -> str:
        def spelled(axes: list[str]) -> str:
            names = (
                " * ".join(each.upper().replace("P", "")).replace("G", "groups") for each in axes
            )
            return f"({', '.join([*names, '...'])})"

        return " and ".join(map(spelled, self._form.letters[:2]))

    def _node(self, lengths: Shape, slides: Sequence[Sequence[Slide]], geometry: Geometry) -> Expr:
        *_, result = letters = self._form.letters
        kept = "".join(result)
        summed = [letter for letter in self._extents if letter not in kept]
        outer, inner = (tuple(self._extents[letter] for letter in each) for each in (kept, summed))

        def indices(leading: Index, folded: Index, spatial: Spatial) -> list[Index]:
            loops = dict(zip([*kept, *summed], leading + folded, strict=True))
            image, kernel, target = (
                tuple(
                    flattened(tuple(loops[n] for n in axis), [self._extents[n] for n in axis])
                    for axis in axes
                )
                for axes in letters
            )
            return [target + spatial.result, image + spatial.image, kernel + spatial.kernel]

        shape = (*(prod(self._extents[letter] for letter in axis) for axis in result), *lengths)
        signature = np.matmul.resolve_dtypes((self._x.dtype, self._w.dtype, None))
        nests = window_nests(outer, inner, slides, indices)
        operation = _OPERATIONS[self._form.family]
        return contract(operation, (self._x, self._w), signature, shape, nests, geometry=geometry)
