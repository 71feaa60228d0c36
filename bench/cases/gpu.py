"""The whole vocabulary on the GPU, under a heading for each of its targets.

The sizes are divided by `shrink`, so that the tests can run the same cases.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bench.case import Array, Case, Shape, uniform
from bench.cases import (
    attention,
    chains,
    convolutions,
    dense,
    draws,
    dtypes,
    images,
    layers,
    lone,
    products,
    reductions,
    strided,
    transcendentals,
)

ELEMENTS = 2**26  # as in the copy that sets the limit
HALF_ULPS = 16


def to_half(xp: Any, x: Array) -> Array:
    return xp.astype(x, "float16")


def sum_along(xp: Any, x: Array, *, axis: int) -> Array:
    return x.sum(axis)


def cumsum_along(xp: Any, x: Array, *, axis: int) -> Array:
    return xp.cumsum(x, axis)


def call_price(xp: Any, spot: Array, strike: Array, years: Array) -> Array:
    spread = 0.25 * xp.sqrt(years)
    d = (xp.log(spot / strike) + 0.06 * years) / spread
    discounted = strike * xp.exp(-0.03 * years)
    return spot * xp.sigmoid(1.7 * d) - discounted * xp.sigmoid(1.7 * (d - spread))


def fft(xp: Any, x: Array) -> Array:
    return xp.fft(x)


def fft2(xp: Any, x: Array) -> Array:
    return xp.fft2(x)


def rows_of(width: int, elements: int) -> Shape:
    return max(2, elements // width), width


def in_half(case: Case) -> Case:
    return replace(case, dtype="float16", ulps=min(case.ulps, HALF_ULPS))


def streaming(n: int) -> Iterator[Case]:
    each, square = partial(uniform, "bandwidth"), rows_of(8192, n)
    summed = partial(reductions.along, formula=sum_along, dtype="float32", positive=True)

    def sums(axis: int, shape: Shape) -> Case:
        return summed(axis, shape=shape, settings={"axis": axis}, ulps=64)

    def transposed(shape: Shape, dtype: str) -> Case:
        return strided.case(strided.transpose, shape, dtype, shape[::-1])

    maps = (max(1, n // (256 * 56 * 56)), 256, 56, 56)
    yield each(chains.arithmetic, n // 2, "float32")
    yield sums(0, square)
    yield transposed(square, "float32")
    yield Case("bandwidth", chains.bias_relu_4d, (maps, (256,)), maps, "float32")
    yield each(to_half, n, "float32", gives="float16", ulps=1)
    yield sums(1, square)
    yield draws.case(draws.dropout, n, "float32")
    yield layers.adam_step(n // 2)
    yield lone.scalar(lone.total, n, "float32")
    yield transposed(rows_of(4099, 2 * n), "float16")
    yield each(chains.gelu, n, "float32")
    yield sums(0, rows_of(10, n))
    yield sums(1, rows_of(10, n))
    yield sums(0, rows_of(1001, n))
    yield sums(1, (*rows_of(1024, n // 1024), 1024))
    yield in_half(sums(0, rows_of(16_384, 2 * n)))
    yield reductions.along(
        1, reductions.row_argmax, rows_of(4096, n // 2), "float32", gives="int64"
    )
    yield transposed(rows_of(4099, n // 2), "float64")
    yield strided.permuted((maps[0], 56, 56, 256))
    yield dtypes.half(chains.arithmetic, n)
    bias = (square, square[1:])
    yield Case("bandwidth", chains.bias_relu_in_place, bias, square, "float32", in_place=True)


def scans(n: int) -> Iterator[Case]:
    scan = partial(uniform, "scan", cumsum_along, dtype="float32", ulps=2**14)
    for axis, shape in ((0, (n // 2,)), (1, rows_of(4096, n // 2)), (0, rows_of(4096, n // 2))):
        yield scan(shape, settings={"axis": axis})


def rows(n: int) -> Iterator[Case]:
    softmaxes = (layers.case(layers.softmax, rows_of(w, n)) for w in (1001, 10, 50_257, 128, 4096))
    norms = (layers.norm(layers.layer_norm, rows_of(width, n)) for width in (768, 16_384))
    for case in (*softmaxes, *norms, layers.norm(layers.rms_norm, rows_of(4096, n))):
        yield from (case, in_half(case))


def expressions(n: int) -> Iterator[Case]:
    each, most = partial(uniform, "elementwise"), n // 64
    yield each(chains.arithmetic, 4096, "float32")
    yield each(call_price, most // 4, "float32", positive=True, ulps=64)
    yield each(chains.gelu, most, "float32")
    yield each(chains.polynomial, most // 16 + 1, "float64")
    yield each(chains.selection, most - 3, "float32")
    yield each(chains.gate, 30_011, "float16")
    yield each(transcendentals.log_normal, most // 8, "float32", positive=True)
    yield each(transcendentals.damped_wave, most, "float64")


def batches(n: int) -> Iterator[Case]:
    batch = partial(products.batch, "batched", products.batch_matmul, elements=n // 8)
    for single, double in ((8, 13), (4, 32), (23, 5), (16, 8), (32, 16)):
        yield from (batch((single,) * 3, dtype="float32"), batch((double,) * 3, dtype="float64"))
    yield batch((7, 13, 5), dtype="float32")


def library_calls(shrink: int) -> Iterator[Case]:
    side, count = max(64, 4096 // shrink), max(1, 32 // shrink)
    transform = partial(uniform, "fft", dtype="complex64", ulps=64)
    maps, heads = (count, 128, 28, 28), (max(1, count // 4), 12, side // 4, 64)
    yield products.square("large", side, "float32")
    yield in_half(attention.heads(heads))
    yield transform(fft, (side, 4096))
    for formula in convolutions.PASSES:
        # Every library takes cuDNN's Winograd engine, which errs by several hundred ULP.
        cases = convolutions.large(formula, maps, 128, 3, padding=1)
        yield from (replace(case, ulps=1024) for case in cases)
    yield attention.heads(heads)
    yield in_half(dense.product("large", dense.dense_relu, side, side, side))
    yield from images.pooled(images.max_pool, (count, 64, 112, 112), window=3, stride=2, padding=1)
    yield transform(fft2, (side // 2, side // 2))
    yield in_half(attention.heads(heads, causal=True))
    yield from map(in_half, convolutions.large(convolutions.convolution, maps, 128, 3, padding=1))


def first_calls() -> Iterator[Case]:
    """Kernels that take longer to compile than a chain does."""
    yield layers.case(layers.softmax, (64, 1001))
    yield layers.norm(layers.layer_norm, (64, 768))
    yield reductions.along(0, reductions.column_dots, (256, 1000), "float32")
    yield strided.case(strided.symmetrise, (256, 256), "float32")


def cpu() -> Iterator[Case]:
    return iter(())


def cuda(shrink: int = 1) -> Iterator[Case]:
    n = ELEMENTS // shrink
    headings = {
        "streaming": streaming(n),
        "scans": scans(n),
        "rows": rows(n),
        "expressions": expressions(n),
        "batches": batches(n),
        "libraries": library_calls(shrink),
    }
    for heading, cases in headings.items():
        yield from (replace(case, listed_under=heading) for case in cases)
