"""Pooling against NumPy's sliding windows, and its gradients against finite differences."""

from functools import partial
from math import prod

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from oracles import spread, windows
from support import DTYPES, LAYOUTS, SEEDS, assert_same, channels_last, numerical_gradient, sample

import etlpy as etl

assert_close = partial(np.testing.assert_allclose, rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_windows(seed, kernels, small_thresholds):
    rng, rank = np.random.default_rng(seed), 2 + (seed % 4 == 3)
    window = tuple(rng.integers(1, 5, rank).tolist())
    stride = window if seed % 3 == 0 else tuple(rng.integers(1, 6 - rank, rank).tolist())
    geometry = window, stride, tuple(rng.integers(0, window).tolist())
    lengths = np.array(window) + rng.integers(0, [5] * (rank - 1) + [40])
    layout = [np.copy, channels_last, *LAYOUTS.values()][seed % 2 if seed < 6 else seed % 10]
    x = layout(sample((2, rng.integers(1, 20), *lengths), "float64", seed))

    def call(name, *operands):
        return np.array(getattr(etl, f"{name}_{rank}d")(*operands, *geometry))

    elements = windows(x.astype(float), *geometry, fill=-np.inf)
    y, error = elements.max(-1), sample(elements.shape[:-1], "float64", 1)
    assert_same(call("max_pool", x), y)
    assert_close(call("avg_pool", x), windows(x, *geometry, fill=0).mean(-1))

    peaks, share = elements == y[..., None], error[..., None] / prod(window)
    assert_close(
        call("max_pool_upsample", x, y, error), spread(x, peaks * error[..., None], *geometry)
    )
    assert_close(call("avg_pool_upsample", x, y, error), spread(x, share, *geometry))
    marked = peaks & (peaks.cumsum(-1) == 1) if rank == 2 else peaks
    assert_close(call("max_pool_derivative", x, y), (spread(x, marked, *geometry) > 0) * 1.0)
    assert_close(call("avg_pool_derivative", x, y), (spread(x, 1, *geometry) > 0) / prod(window))


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("geometry", [(2,), (3, 2, 1), ((2, 3), (3, 2), 0)])
def test_gradients_agree_with_finite_differences(kind, geometry, kernels, rng):
    forward, backward = (getattr(etl.ml, f"{kind}_pool_{way}") for way in ("forward", "backward"))
    x = rng.normal(size=(2, 7, 8))
    y = forward(x, *geometry).eval()
    error = rng.normal(size=y.shape)
    expected = numerical_gradient(lambda x: forward(x, *geometry), x, error)
    assert_close(np.array(backward(x, y, error, *geometry)), expected, atol=1e-7)


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_every_dtype(dtype, kernels):
    x = sample((3, 6, 37), dtype)
    elements = windows(x.astype(float), (3, 3), (2, 2), (1, 1), fill=-np.inf)
    expected = sliding_window_view(x, (2, 2), (1, 2))[:, ::2, ::2]
    assert_same(etl.max_pool_2d(x, 2), expected.max((3, 4)))
    assert_same(etl.max_pool_2d(x, 3, 2, 1).astype(float), elements.max(-1))
    assert_same(etl.avg_pool_2d(x, 2), expected.mean((3, 4)))


def test_nan_wins_and_padding_never_does(kernels):
    x = np.array([[-np.inf, -3, np.nan], [-2, -5, -1]])
    assert_same(etl.max_pool_2d(x, 2, 2, 1), [[-np.inf, np.nan], [-2, -1]])


def test_upsampling_repeats_or_adds_up_overlaps(kernels):
    x = sample((2, 3, 4))
    assert_same(etl.upsample_2d(x, (2, 3)), x.repeat(2, 1).repeat(3, 2))
    expected = spread(np.empty((2, 5, 7)), x[..., None], (3, 3), (2, 2), (1, 1))
    np.testing.assert_array_equal(etl.upsample_2d(x, 3, 2, 1), expected)


def test_probabilities_of_a_block_sum_to_one_and_do_not_overflow(kernels):
    x = sample((2, 4, 6), "float64") * 300
    on, off = np.array(etl.p_max_pool_h(x, (2, 3))), np.array(etl.p_max_pool_p(x, (2, 3)))
    assert_close(on.reshape(2, 2, 2, 2, 3).sum((2, 4)) + off, np.ones((2, 2, 2)))


def test_an_epilogue_fuses():
    x = etl.array(sample((2, 3, 8, 8)))
    plan = etl.explain(etl.sigmoid(etl.avg_pool_2d(x, 2)) + 1)
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: etl.max_pool_2d(x, 7), etl.ShapeError, r"max_pool_2d.*\(7, 7\).*\(6, 5\)"),
        (lambda x: etl.max_pool_2d(x, 2, 0), ValueError, "stride.*0"),
        (lambda x: etl.max_pool_2d(x, 2, padding=2), ValueError, r"padding of \(2, 2\)"),
        (lambda x: etl.avg_pool_3d(x, 2), etl.ShapeError, r"\(6, 5\).*3 axes"),
        (lambda x: etl.ml.max_pool_backward(x, x, x, 2), etl.ShapeError, r"y has.*\(3, 2\)"),
        (lambda x: etl.p_max_pool_h(x, 2), etl.ShapeError, r"do not divide.*\(6, 5\)"),
        (lambda x: etl.upsample_2d(x, 2, 1000), ValueError, "1,000,000.*1,024"),
        (lambda x: etl.max_pool_2d(x * 1j, 2), TypeError, "max_pool_2d.*complex"),
    ],
)
def test_bad_settings_are_named_with_their_values(call, error, message):
    with pytest.raises(error, match=message):
        call(sample((6, 5)))
