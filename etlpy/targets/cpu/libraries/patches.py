"""Convolutions through NumPy: BLAS on a copy of the patches, or Fourier transforms.

Both go through the images in chunks, which bounds their scratch memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from etlpy import thresholds
from etlpy.codegen.work import LibraryCall, Work
from etlpy.graph.affine import Affine, Index, combine, substituted, variables
from etlpy.graph.nest import Nest
from etlpy.integers import ceil_divide, ceil_power_of_two
from etlpy.memory.addresses import Array, array_at

_einsum: Callable[..., Array] = partial(np.einsum, optimize=True)


class Slide(NamedTuple):
    """An axis of the images along which the kernel moves: the two loops, and their steps."""

    axis: int
    outer: int
    stride: int
    inner: int
    dilation: int


def lower_blas(work: Work) -> LibraryCall:
    return _lower(work, "numpy.einsum on copies of the patches", _multiply, copies_patches=True)


def lower_fft(work: Work) -> LibraryCall:
    return _lower(work, "numpy.fft", _multiply_spectra, copies_patches=False)


def _lower(
    work: Work, summary: str, compute: Callable[[Array, Array, Nest], Array], copies_patches: bool
) -> LibraryCall:
    assert work.contraction is not None
    layouts, nest = work.operands, work.contraction.nest
    shared = set() if copies_patches else {slide.inner for slide in _slides(nest)}

    @np.errstate(all="ignore")
    def run(addresses: Sequence[Any]) -> None:
        result, images, kernels = (
            array_at(address + layout.offset, layout)
            for address, layout in zip(addresses, layouts, strict=True)
        )
        result[...] = 0
        for box, chunk in _chunks(nest, shared):
            pairs = zip((images, kernels), chunk.operands, strict=True)
            parts, indices = zip(*(_covered(*pair, chunk) for pair in pairs), strict=True)
            first, second = (part.astype(result.dtype, copy=False) for part in parts)
            total = compute(first, second, chunk._replace(operands=indices))
            result[box] += total.reshape(chunk.outer)

    return LibraryCall(summary, lambda: run)


def _chunks(nest: Nest, shared: set[int]) -> Iterator[tuple[tuple[slice, ...], Nest]]:
    """Ranges of the loop that moves furthest through the images. `shared` loops take no memory."""
    extents, rank = nest.extents, len(nest.outer)
    moving = [loop for position in nest.operands[0] for loop, _ in position.terms]
    if not prod(nest.inner):
        return
    if not moving:
        yield (), nest
        return
    loop = max(
        next(each for each in nest.operands[0] if each.terms).terms, key=lambda t: extents[t[0]]
    )[0]
    elements = prod(extents[each] for each in set(moving) - shared - {loop})
    steps = max(thresholds.PATCH_ELEMENTS // elements, 1)
    for start in range(0, extents[loop], steps):
        shape = list(extents.values())
        shape[loop] = min(steps, extents[loop] - start)
        values = [Affine(start * (number == loop), ((number, 1),)) for number in extents]
        indices = tuple(substituted(index, values) for index in nest.operands)
        box = (*[slice(None)] * loop, slice(start, start + steps)) if loop < rank else ()
        yield box, Nest(tuple(shape[:rank]), tuple(shape[rank:]), nest.result, indices)


def _covered(array: Array, index: Index, nest: Nest) -> tuple[Array, Index]:
    """Exactly what `index` reaches, padded with zeros, and the index into that."""
    reaches = [position.extremes(nest.extents) for position in index]
    part = array[tuple(slice(max(low, 0), max(high + 1, 0)) for low, high in reaches)]
    widths = []
    for (low, high), extent in zip(reaches, part.shape, strict=True):
        before = min(max(-low, 0), high + 1 - low)
        widths.append((before, high + 1 - low - before - extent))
    moved = (combine([(each, 1)], -low) for each, (low, _) in zip(index, reaches, strict=True))
    return np.pad(part, widths) if np.any(widths) else part, tuple(moved)


def _labelled(array: Array, index: Index, extents: dict[int, int]) -> tuple[Array, list[int]]:
    """A view with one axis for each loop that moves the index, and the numbers of those."""
    steps = dict(combine(zip(index, array.strides, strict=True)).terms)
    loops = sorted(variables(index))
    first = array[tuple(slice(each.constant, None) for each in index)]
    return as_strided(first, [extents[n] for n in loops], [steps.get(n, 0) for n in loops]), loops


def _multiply(images: Array, kernels: Array, nest: Nest) -> Array:
    left, right = (
        _labelled(*pair, nest.extents)
        for pair in zip((images, kernels), nest.operands, strict=True)
    )
    return _einsum(*left, *right, _kept(nest))


def _multiply_spectra(images: Array, kernels: Array, nest: Nest) -> Array:
    slides, index, extents = _slides(nest), list(nest.operands[0]), nest.extents
    if not slides:
        return _multiply(images, kernels, nest)
    taps, tap_loops = _labelled(kernels, nest.operands[1], extents)
    # Along each slide, the outer loop's number now labels the position and then the frequency.
    for slide in slides:
        index[slide.axis] = Affine(0, ((slide.outer, 1),))
        extents[slide.outer] = images.shape[slide.axis]
        axis = tap_loops.index(slide.inner)
        taps, tap_loops[axis] = _dilated(taps, axis, slide.dilation), slide.outer
    pixels, loops = _labelled(images, tuple(index), extents)

    sliding, kept = [slide.outer for slide in slides], _kept(nest)
    lengths = [_smooth_length(extents[loop]) for loop in sliding]
    fft = np.fft
    forward, inverse = (
        (fft.fftn, fft.ifftn) if pixels.dtype.kind == "c" else (fft.rfftn, fft.irfftn)
    )
    spectrum = forward(pixels, lengths, list(map(loops.index, sliding)))
    response = forward(taps.conj(), lengths, list(map(tap_loops.index, sliding))).conj()
    product = _einsum(spectrum, loops, response, tap_loops, kept)
    total = inverse(product, lengths, list(map(kept.index, sliding)))
    wanted = {s.outer: slice(0, nest.outer[s.outer] * s.stride, s.stride) for s in slides}
    return total[tuple(wanted.get(loop, slice(None)) for loop in kept)]


def _slides(nest: Nest) -> list[Slide]:
    tap_loops, rank = variables(nest.operands[1]), len(nest.outer)
    return [
        Slide(axis, *terms[0], *terms[1])
        for axis, (_, terms) in enumerate(nest.operands[0])
        if len(terms) == 2 and terms[0][0] not in tap_loops and terms[1][0] >= rank
    ]


def _kept(nest: Nest) -> list[int]:
    return sorted(n for n in variables(sum(nest.operands, ())) if n < len(nest.outer))


def _dilated(taps: Array, axis: int, dilation: int) -> Array:
    shape = list(taps.shape)
    shape[axis] = (shape[axis] - 1) * abs(dilation) + 1
    spread = np.zeros(shape, taps.dtype)
    spread[(*[slice(None)] * axis, slice(None, None, dilation))] = taps
    return spread


def _smooth_length(least: int) -> int:
    """Lengths with only small factors transform quickest."""
    return min(
        factor * ceil_power_of_two(ceil_divide(least, factor)) for factor in (1, 3, 5, 9, 15)
    )
