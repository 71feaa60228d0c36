"""ETL's convolutions: each name is a form of the operands and a mode.

A kernel is reversed, as in mathematics, unless `flipped=True` says that it already is. That is the
cross-correlation of PyTorch. `stride`, `padding` and `dilation` are an integer or one per axis.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from etlpy import thresholds
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.arrays.views import split_first_axis
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import arithmetic
from etlpy.ops.correlation import Convolution, Form
from etlpy.ops.windows import PerAxis, Window, per_axis, windows_of

__all__ = [
    *("conv_1d_valid", "conv_1d_same", "conv_1d_full"),
    *("conv_2d_valid", "conv_2d_same", "conv_2d_full", "conv_2d_backward"),
    *("conv_2d_valid_multi", "conv_2d_same_multi", "conv_2d_full_multi"),
    *("conv_2d_valid_deep", "conv_2d_same_deep", "conv_2d_full_deep", "conv_2d_valid_multi_multi"),
    *("conv_4d_valid", "conv_4d_valid_back", "conv_4d_full", "conv_4d_backward"),
    *("conv_4d_valid_filter", "conv_4d_backward_filter"),
]

Function = Callable[..., Expr]

_FORWARD = Form("conv4", 2, "n gc, gk c -> n gk")
_BACK = Form("conv4", 2, "n gk, gk c -> n gc")
_FILTER = Form("conv4", 2, "pn gc, pn gk -> pgk c")
_OPERANDS = {
    "1d": (Form("conv", 1, ", ->"), "two vectors"),
    "2d": (Form("conv", 2, ", ->"), "an image and a kernel"),
    "multi": (Form("conv_multi", 2, ", k -> k"), "an image and K kernels, giving (K, H, W)"),
    "multi_multi": (
        Form("conv_multi", 2, "n, k -> k n"),
        "N images and K kernels, giving (K, N, H, W)",
    ),
    "deep": (None, "each image and its own kernel: the leading axes are equal"),
}


def _plain(operands: str, x: Expr, w: Expr, flipped: bool) -> Convolution:
    # The deep forms need a letter for each leading axis, and one that means nothing else.
    axes = " ".join(map(chr, range(0x100, 0x100 + x.ndim - 2)))
    form = _OPERANDS[operands][0] or Form("conv", 2, f"{axes}, {axes} -> {axes}")
    return Convolution(form, x, w, flipped)


def _named(definition: Function, name: str, summary: str, operands: str) -> Function:
    return composite(2, name=name, summary=f"{summary}, of {_OPERANDS[operands][1]}.")(definition)


def _valid(name: str, operands: str) -> Function:
    def definition(
        x: Any,
        w: Any,
        *,
        flipped: bool = False,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
    ) -> Expr:
        return _plain(operands, x, w, flipped).valid(stride, padding, dilation)

    return _named(definition, name, "The convolution where the kernel fits wholly", operands)


def _same(name: str, operands: str) -> Function:
    def definition(x: Any, w: Any, *, flipped: bool = False, dilation: PerAxis = 1) -> Expr:
        return _plain(operands, x, w, flipped).same(dilation)

    return _named(
        definition, name, "The full convolution from `k // 2` on, as long as `x`", operands
    )


def _full(name: str, operands: str) -> Function:
    def definition(x: Any, w: Any, *, flipped: bool = False, dilation: PerAxis = 1) -> Expr:
        return _plain(operands, x, w, flipped).full(dilation)

    return _named(definition, name, "The convolution wherever the kernel overlaps", operands)


conv_1d_valid = _valid("conv_1d_valid", "1d")
conv_1d_same = _same("conv_1d_same", "1d")
conv_1d_full = _full("conv_1d_full", "1d")
conv_2d_valid = _valid("conv_2d_valid", "2d")
conv_2d_same = _same("conv_2d_same", "2d")
conv_2d_full = _full("conv_2d_full", "2d")
conv_2d_valid_multi = _valid("conv_2d_valid_multi", "multi")
conv_2d_same_multi = _same("conv_2d_same_multi", "multi")
conv_2d_full_multi = _full("conv_2d_full_multi", "multi")
conv_2d_valid_deep = _valid("conv_2d_valid_deep", "deep")
conv_2d_same_deep = _same("conv_2d_same_deep", "deep")
conv_2d_full_deep = _full("conv_2d_full_deep", "deep")
conv_2d_valid_multi_multi = _valid("conv_2d_valid_multi_multi", "multi_multi")


@composite(2)
def conv_2d_backward(
    x: Any,
    w: Any,
    *,
    flipped: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    input_size: PerAxis | None = None,
) -> Expr:
    """The full convolution of `x` spread out by `stride`, with `padding` cut off each side."""
    return _plain("2d", x, w, flipped).backward(stride, padding, dilation, input_size)


@composite(2)
def conv_4d_valid(
    x: Any,
    w: Any,
    *,
    flipped: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Expr:
    """From (N, C, H, W) and kernels (K, C / groups, ...), the sums over C: (N, K, ...)."""
    return Convolution(_FORWARD, x, w, flipped, g=groups).valid(stride, padding, dilation)


@composite(2)
def conv_4d_valid_back(
    x: Any,
    w: Any,
    *,
    flipped: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Expr:
    """From (N, K, H, W) and kernels (K, C / groups, ...), the sums over K: (N, C, ...)."""
    return Convolution(_BACK, x, w, flipped, g=groups).valid(stride, padding, dilation)


@composite(2)
def conv_4d_full(
    x: Any, w: Any, *, flipped: bool = False, dilation: PerAxis = 1, groups: int = 1
) -> Expr:
    """`conv_4d_valid_back`, wherever the kernel overlaps."""
    return Convolution(_BACK, x, w, flipped, g=groups).full(dilation)


@composite(2)
def conv_4d_backward(
    x: Any,
    w: Any,
    *,
    flipped: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    input_size: PerAxis | None = None,
) -> Expr:
    """`conv_2d_backward` of (N, K, H, W) and (K, C / groups, ...), summed over K: (N, C, ...)."""
    convolution = Convolution(_BACK, x, w, flipped, g=groups)
    return convolution.backward(stride, padding, dilation, input_size)


@composite(2)
def conv_4d_valid_filter(
    x: Any,
    w: Any,
    *,
    flipped: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Expr:
    """From (N, C, H, W) and kernels (N, K, ...), the sums over N: (K, C / groups, ...)."""
    return _over_batch(x, w, flipped, groups, lambda each: each.valid(stride, padding, dilation))


@composite(2)
def conv_4d_backward_filter(
    x: Any,
    w: Any,
    *,
    flipped: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    kernel_size: PerAxis | None = None,
) -> Expr:
    """`conv_4d_valid_filter` with `w` spread out by `stride`."""

    def correlate(convolution: Convolution) -> Expr:
        forward = windows_of(convolution.taps, stride, padding, dilation)
        # The taps of the forward pass are the positions here, and the other way round.
        windows = [each._replace(stride=each.dilation, dilation=each.stride) for each in forward]
        most = tuple(map(Window.positions, windows, convolution.lengths))
        taps = most if kernel_size is None else per_axis("kernel_size", kernel_size, 2, 1)
        kernels = [each._replace(taps=n) for each, n in zip(forward, taps, strict=True)]
        positions = tuple(map(Window.positions, kernels, convolution.lengths))
        if (
            min(most) < 1
            or not all(convolution.lengths)
            or (kernel_size is not None and positions != convolution.taps)
        ):
            kernel = "any kernel" if kernel_size is None else f"a kernel of {taps}"
            raise ShapeError(
                f"an input of {convolution.lengths} does not give {convolution.taps} positions "
                f"with {kernel}, stride {stride} and padding {padding}."
            )
        return convolution.gathered(windows, taps)

    return _over_batch(x, w, flipped, groups, correlate)


def _over_batch(
    x: Expr, w: Expr, flipped: bool, groups: int, mode: Callable[[Convolution], Expr]
) -> Expr:
    """A small result gives few tasks, so parts of the batch are summed apart and then together."""
    whole = mode(Convolution(_FILTER, x, w, flipped, p=1, g=groups))
    work = whole.size * x.shape[0] * prod(w.shape[2:])
    most = min(thresholds.BATCH_PARTS, thresholds.PARTIAL_ELEMENTS // max(whole.size, 1))
    most = min(most, work // thresholds.PART_PRODUCTS)
    parts = max((n for n in range(1, most + 1) if x.shape[0] % n == 0), default=1)
    # Parts rounded to 16 bits would lose accuracy.
    if parts == 1 or whole.dtype != arithmetic(whole.dtype):
        return whole
    partial = mode(Convolution(_FILTER, x, w, flipped, p=parts, g=groups))
    return split_first_axis(partial, parts).sum(0, whole.dtype)
