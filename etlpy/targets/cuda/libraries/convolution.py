"""Convolutions through cuDNN: each form is one of its three passes, over views of the operands."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

from etlpy import thresholds
from etlpy.codegen.calls import Binding
from etlpy.codegen.work import Runner
from etlpy.errors import DeviceError
from etlpy.graph.affine import combine, flattened, variable
from etlpy.graph.dtypes import FLOAT32, DType
from etlpy.graph.geometry import Geometry
from etlpy.graph.layout import CUDA, Layout, Shape
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries import graphs, touches
from etlpy.targets.cuda.libraries.binding import bound, packed
from etlpy.targets.cuda.libraries.loading import has_bfloat16_factors, needs_dtype, size_obstacle

_FORWARD, _INPUT_GRADIENT, _KERNEL_GRADIENT = "conv_fprop", "conv_dgrad", "conv_wgrad"
# The letter of the parts into which a kernel's gradient divides the batch.
_PARTS = "p"
_WINOGRAD = ("WINOGRAD", "WINOGRAD_TILE_4x4", "WINOGRAD_TILE_6x6", "WINOGRAD_TILE_13x13")
# Winograd's engine for a kernel's gradient bears none of those notes, but is named so.
_UNMARKED_WINOGRAD = "eng17_"


class _Pass(NamedTuple):
    name: str
    roles: tuple[tuple[str, str], ...]
    """For the result and each operand: the letters that make up cuDNN's first two axes."""
    stride: Shape
    padding: Shape
    dilation: Shape


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot compute this convolution, if it cannot."""
    if _pass_of(node) is None:
        return "it pads both sides of an image equally"
    reason = size_obstacle(node) or needs_dtype(node.dtype, ("float16", "float32"))
    return reason or graphs.CUDNN.obstacle()


def is_slower(node: Node) -> str | None:
    """Why etlpy's kernel is the better default, if it is."""
    terms = max(prod(nest.inner) for nest in node.nests)
    if node.operation.family == "conv4" and terms >= thresholds.CUDNN_LONG_SUM:
        return None
    if sum(prod(nest.outer + nest.inner) for nest in node.nests) < thresholds.CUDNN_PRODUCTS:
        return "the convolution is small"
    extents = dict(node.keywords["geometry"].extents)
    if extents.get("c", 1) * extents.get("k", 1) < thresholds.CUDNN_CHANNEL_PAIRS:
        return "a group has few channels"
    return None


def bind(node: Node, layouts: Sequence[Layout], tf32: bool = False) -> Binding:
    """Factors of bfloat16 stay so if an engine makes float32 of them, and are otherwise widened."""
    if not has_bfloat16_factors(node):
        return _bind(node, layouts, node.dtype, tf32)
    # Only building an engine shows whether there is one.
    with suppress(DeviceError):
        narrow = _bind(node, layouts, node.operands[0].dtype, may_round=False)
        narrow.routine.load()
        return narrow
    # TF32 holds every bfloat16 exactly.
    return _bind(node, layouts, node.dtype, may_round=True)


def _bind(node: Node, layouts: Sequence[Layout], factors: DType, may_round: bool) -> Binding:
    """All three arrays are channels-last if the images are, and otherwise channels-first."""
    geometry, chosen = node.keywords["geometry"], _pass_of(node)
    assert chosen is not None
    extents = dict(geometry.extents)
    images, kernels, result = geometry.axes
    flips = (False, False, geometry.reverses)
    views = list(
        map(partial(_view, extents), layouts, (result, images, kernels), chosen.roles, flips)
    )
    first, last = (
        packed(views[1], views[1].dtype, _order(views[1], chosen.roles[1], each))
        for each in (False, True)
    )
    # The engines that mix dtypes have no other format.
    is_mixed = factors != node.dtype
    channels_last = is_mixed or (first.copy is not None and last.copy is None)

    arguments, tensors = [], []
    for view, role, dtype in zip(views, chosen.roles, (node.dtype, factors, factors), strict=True):
        arguments.append(packed(view, dtype, _order(view, role, channels_last)))
        leading = (prod(extents[letter] for letter in letters) for letters in role)
        tensors.append(_tensor((*leading, *view.shape[-2:]), channels_last))
    parts = extents[_PARTS] if chosen.name == _KERNEL_GRADIENT else 1
    (count, *rest), strides = tensors[0]
    tensors[0] = graphs.Tensor((count // parts, *rest), strides)
    taps = tensors[0 if chosen.name == _KERNEL_GRADIENT else 2].shape[2:]
    # Widened factors are better than bits that vary between runs.
    refused = _refused_notes(factors, taps, may_round) + ("NONDETERMINISTIC",) * is_mixed
    load = partial(_runner, chosen, tuple(tensors), (node.dtype, factors), parts, refused)
    return bound(f"cuDNN's {chosen.name}" + f" of {factors}" * is_mixed, arguments, load)


def _refused_notes(dtype: DType, taps: Shape, may_round: bool) -> tuple[str, ...]:
    # On tensor cores, float32 is TF32.
    rounding = ("TENSOR_CORE", "DOWN_CONVERT_INPUTS") if dtype == FLOAT32 and not may_round else ()
    # Winograd's transforms lose four or five digits with a larger kernel, or in 16 bits.
    return rounding if dtype == FLOAT32 and taps == (3, 3) else (*rounding, *_WINOGRAD)


def _pass_of(node: Node) -> _Pass | None:
    geometry: Geometry = node.keywords["geometry"]
    images, kernels, result = map("".join, geometry.axes)
    groups = "".join(each for each in images if each in kernels and each in result)
    batch = "".join(each for each in images if each not in kernels)
    summed = "".join(each for each in images if each not in result)
    made = "".join(each for each in kernels if each not in images)

    rank = len(geometry.stride)
    lengths, taps, positions = (_plane(each.shape[-rank:]) for each in (*node.operands, node))
    stride, dilation = _plane(geometry.stride), _plane(geometry.dilation)
    padding = _plane(geometry.padding, 0)
    ends = (batch, groups + made), (batch, groups + summed)
    if geometry.spreads:
        return _Pass(_INPUT_GRADIENT, (*ends, (groups + summed, made)), stride, padding, dilation)
    # In a kernel's gradient, taps and positions have changed places.
    if _PARTS in result and taps == tuple(
        map(_fits, lengths, positions, dilation, padding, stride)
    ):
        roles = (("pgk", "c"), ("pn", "gc"), ("pn", "gk"))
        return _Pass(_KERNEL_GRADIENT, roles, dilation, padding, stride)
    if positions == tuple(map(_fits, lengths, taps, stride, padding, dilation)):
        return _Pass(_FORWARD, (*ends, (groups + made, summed)), stride, padding, dilation)
    return None


def _plane(numbers: Shape, first: int = 1) -> Shape:
    """A signal is an image of one row."""
    return (first, *numbers)[-2:]


def _fits(length: int, taps: int, stride: int, padding: int, dilation: int) -> int:
    return (length + 2 * padding - (taps - 1) * dilation - 1) // stride + 1


def _view(
    extents: dict[str, int], layout: Layout, axes: Sequence[str], role: Sequence[str], flips: bool
) -> Layout:
    """With an axis for each letter of the role, and then two for the image."""
    letters, lengths = "".join(role), layout.shape[len(axes) :]
    shape = (*(extents[letter] for letter in letters), *_plane(lengths))
    loops = [variable(number, extent) for number, extent in enumerate(shape)]
    index = [
        flattened(tuple(loops[letters.index(each)] for each in axis), [extents[n] for n in axis])
        for axis in axes
    ]
    for loop, length in zip(loops[-len(lengths) :], lengths, strict=True):
        index.append(combine([(loop, -1)], length - 1) if flips else loop)
    return layout.seen_through(tuple(index), dict(enumerate(shape)))


def _order(view: Layout, role: Sequence[str], channels_last: bool) -> list[int]:
    axes, split = list(range(len(view.shape))), len(role[0])
    return axes[:split] + axes[-2:] + axes[split:-2] if channels_last else axes


def _tensor(shape: Shape, channels_last: bool) -> graphs.Tensor:
    """cuDNN tells the format from the strides, so even an axis of extent 1 needs its own."""
    _, channels, height, width = shape
    inner = (1, width * channels, channels) if channels_last else (height * width, width, 1)
    return graphs.Tensor(shape, (channels * height * width, *inner))


@lru_cache(thresholds.CACHE_ENTRIES)
def _runner(
    chosen: _Pass,
    tensors: tuple[graphs.Tensor, ...],
    dtypes: tuple[DType, DType],
    parts: int,
    refused: tuple[str, ...],
) -> Runner:
    def convolve(graph: Any, first: Any, second: Any) -> Any:
        settings = {name: list(getattr(chosen, name)) for name in ("stride", "padding", "dilation")}
        return getattr(graph, chosen.name)(first, second, **settings)

    bars_engine = chosen.name == _KERNEL_GRADIENT and _WINOGRAD[0] in refused
    run = graphs.runner(convolve, tensors, dtypes, refused, [_UNMARKED_WINOGRAD] * bars_engine)
    if parts == 1:
        return run
    # The parts are only ever added up, so the first takes the whole batch and the others are 0.
    size = prod(tensors[0].shape)
    clear = touches.filler(Layout.packed((parts * size,), dtypes[0], CUDA), 0)

    def run_as_first_part(addresses: Sequence[int]) -> None:
        clear(addresses[0])
        run(addresses)

    return run_as_first_part
