"""Attention against its definition in float64."""

import numpy as np
import pytest
from oracles import attended
from support import LAYOUTS, REALS, assert_near, assert_same, samples

import etlpy as etl


def operands(rng, queries, keys, features=8, channels=8, dtype="float32", batch=(2,)):
    shapes = (queries, features), (keys, features), (keys, channels)
    return [rng.normal(size=(*batch, *shape)).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1), (1, 300, 64, 64), (3, 70, 20, 37), (130, 130, 16, 5), (70, 9, 100, 3)]
)
def test_sizes(sizes, causal, kernels, small_thresholds, rng):
    q, k, v = operands(rng, *sizes)
    assert_near(etl.attention(q, k, v, causal), attended(q, k, v, causal), "float32")


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("dtype", REALS)
def test_dtypes(dtype, queries, kernels, rng):
    q, k, v = operands(rng, queries, 150, dtype=dtype)
    assert_near(etl.attention(q, k, v, scale=0.3), attended(q, k, v, scale=0.3), dtype)


@pytest.mark.parametrize("queries", [2, 20])
@pytest.mark.parametrize("kind", ["truth", "padding", "added"])
def test_masks_broadcast_and_may_hide_every_key(kind, queries, kernels, rng):
    q, k, v = operands(rng, queries, 150, batch=(2, 3))
    mask = rng.random((2, 1, 1, 150) if kind == "padding" else (queries, 150)) < 0.5
    mask[0] = False
    mask[1, ..., :140] = False
    if kind == "added":
        mask = np.where(mask, rng.normal(size=mask.shape), -np.inf).astype("float32")
    assert_near(etl.attention(q, k, v, mask=mask), attended(q, k, v, mask=mask), "float32")


@pytest.mark.parametrize("queries", [1, 19])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_with_shared_heads_and_an_epilogue(layout, queries, device, rng):
    q, k, v = operands(rng, queries, 21, batch=(2, 3))
    k, v, y = k[:, :1], v[0, 0], layout(q)
    with etl.gpu() if device == "cuda" else etl.cpu():
        etl.assign(y, etl.attention(*map(layout, (q, k, v))) + etl.asarray(y))
    assert_near(y.astype("float32"), attended(q, k, v) + q, "float32")


@pytest.mark.parametrize("queries", [1, 5])
def test_large_scores_do_not_overflow_and_nan_spreads(queries, kernels, rng):
    q, k, v = operands(rng, queries, 200, dtype="float64")
    q[1, 0, 0] = np.nan
    expected = attended(q, k, v, scale=1e4)
    np.testing.assert_allclose(etl.attention(q, k, v, scale=1e4), expected, atol=1e-9)


def test_no_keys_give_zeros(kernels, rng):
    assert_same(etl.attention(*operands(rng, 3, 0)), np.zeros((2, 3, 8), "float32"))


def test_the_scores_are_never_stored():
    q = etl.empty((4, 8192, 64), "float32")
    assert etl.explain(etl.attention(q, q, q, causal=True) * 2).temporary_bytes == 0


def test_a_growing_cache_compiles_nothing(rng):
    q, k, v = map(etl.array, operands(rng, 1, 400, 64, 64))
    etl.attention(q, k[:, :2], v[:, :2]).eval()
    with etl.counting() as counts:
        for length in range(3, 400, 7):
            etl.attention(q, k[:, :length], v[:, :length]).eval()
    assert not counts["kernel:compile"] + counts["kernel:load"]


@pytest.mark.parametrize(
    ("shapes", "mask", "error", "message"),
    [
        (((3, 4), (5, 6), (5, 4)), None, etl.ShapeError, r"\(3, 4\), \(5, 6\) and \(5, 4\)"),
        (((2, 3, 4), (3, 5, 4), (5, 4)), None, etl.ShapeError, "do not broadcast"),
        (((3, 4), (5, 4), (5, 4)), np.ones((5, 3), bool), etl.ShapeError, r"\(5, 3\).*\(3, 5\)"),
        (((3, 4), (5, 4), (5, 4)), np.ones(5, int), TypeError, "int64"),
        (((3, 2000), (5, 2000), (5, 4)), None, etl.ShapeError, "at most 1024"),
    ],
)
def test_bad_operands_are_named_with_their_values(shapes, mask, error, message):
    with pytest.raises(error, match=f"attention: .*{message}"):
        etl.attention(*samples(*shapes), mask=mask)
