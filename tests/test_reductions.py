"""Reductions, scans and row-wise programs."""

import math
from itertools import combinations

import numpy as np
import pytest
from support import DTYPES, LAYOUTS, assert_same, sample, samples, special_values, tensors

import etlpy as etl

EXACT = ["sum", "min", "max", "any", "all", "count_nonzero"]
ALONG_ONE_AXIS = ["argmin", "argmax", "cumsum"]


def agree(names, x, a, **options):
    """One kernel for all of `names`, which is also how they share a pass."""
    results = etl.eval(*(getattr(etl, name)(x, **options) for name in names), x)
    for name, result in zip(names, results, strict=False):
        assert_same(result, getattr(np, name)(a, **options), f"{name} {a.shape} {options}")


@pytest.mark.parametrize("shape", [(), (1,), (70,), (37, 3), (40, 10), (3, 150), (4, 33, 18)])
def test_every_set_of_axes(shape, impl):
    a = sample(shape)
    x = etl.array(a)
    for count in range(a.ndim + 1):
        for axes in combinations(range(a.ndim), count):
            agree(EXACT, x, a, axis=axes, keepdims=True)
    for axis in [None, *range(-a.ndim, 0)]:
        agree(ALONG_ONE_AXIS, x, a, axis=axis)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (1, 2)])
def test_split_into_chunks(axis, order, device, small_chunks):
    a = sample((23, 3, 29)).copy(order)
    x = etl.array(a, device=device)
    agree(["sum", "max"], x * 2, a * 2, axis=axis)
    if not isinstance(axis, tuple):
        agree(["argmax"], x, a, axis=axis)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, device):
    for shape in [(50, 4), (9, 70)]:
        a = LAYOUTS[layout](sample(shape))
        with etl.gpu() if device == "cuda" else etl.cpu():
            for axis in (0, 1):
                agree(["sum", "argmin"], etl.asarray(a), a, axis=axis)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(dtype, impl):
    a = sample((21, 45), dtype)
    agree([*EXACT, "argmin", "argmax"], etl.array(a), a, axis=1)
    agree(["cumsum", "prod", "cumprod"], etl.array(a[:4]), a[:4], axis=0)
    for name in ("mean", "var", "std", "nanmean"):
        result, exact = getattr(etl, name)(a, 1), getattr(np, name)(a.astype(float), 1)
        assert result.dtype == np.mean(a, 1).dtype
        np.testing.assert_allclose(result, exact, 4 * np.finfo(result.dtype).eps)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
@pytest.mark.parametrize("length", [3, 100])
def test_special_values(length, dtype, impl, rng):
    values = special_values(dtype)
    a = np.array([rng.choice(rng.choice(values, 2), length) for _ in range(300)])
    x = etl.array(a)
    agree(["argmin", "argmax", "any", "all"], x, a, axis=1)
    for name in ("min", "max", "nanmin", "nanmax"):
        np.testing.assert_array_equal(getattr(etl, name)(x, 1), getattr(np, name)(a, 1))
    assert_same(x.prod(1), a.prod(1))
    assert_same(x.cumsum(1), a.cumsum(1))


def test_long_sums_keep_infinities_and_nan(impl):
    a = np.ones((4, 5000), "float32")
    a[0, 7], a[1, 4000], a[2, [1, 4999]] = np.inf, np.nan, [np.inf, -np.inf]
    assert_same(etl.sum(a, 1), np.array([np.inf, np.nan, np.nan, 5000], "float32"))
    assert_same(etl.nansum(a, 1), np.array([np.inf, 4999, np.nan, 5000], "float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((3_000_001,), 0), ((70, 30_000), 1), ((300_000, 5), 0)]
)
def test_sums_meet_the_pairwise_bound(shape, axis, dtype, impl):
    # A constant makes the errors of a running sum all point one way.
    a = np.full(shape, 0.1, dtype)
    exact = math.fsum([float(a.flat[0])] * shape[axis])
    bound = math.log2(shape[axis]) * np.finfo(dtype).eps / 2
    np.testing.assert_allclose(etl.sum(a, axis).tolist(), exact, bound)


def test_float16_accumulates_in_float32(impl):
    assert etl.ones(10_000, "float16").sum().item() == 10_000
    assert etl.full(70_000, 3, "float16").mean().item() == 3


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_number_of_threads_changes_no_bit(axis, three_threads, rng):
    x = etl.array(rng.normal(size=(700, 1001)).astype("float32"))
    threaded = x.var(axis).eval()
    with etl.serial():
        assert_same(x.var(axis), threaded.numpy())


def _standardise(xp, x, axis):
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def _softmax(xp, x, axis):
    weights = xp.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def _distance(xp, x, axis):
    return xp.sqrt(((x - 0.5) ** 2).sum(axis)) / x.max(axis)


@pytest.mark.parametrize("program", [_standardise, _softmax, _distance])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((4001, 3), 1), ((999, 10), 1), ((70, 1003), 1), ((5, 9, 77), (0, 2)), ((20, 900), 0)],
)
def test_a_row_wise_program_is_one_pass(program, shape, axis, device, rng):
    a = rng.normal(size=shape)
    expression = program(etl, etl.array(a, device=device), axis)
    plan = etl.explain(expression)
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0)
    np.testing.assert_allclose(expression, program(np, a, axis), 1e-12, 1e-12)


@pytest.mark.parametrize("program", [_standardise, _softmax, _distance])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_row_wise_program_on_long_rows(program, axis, impl, small_chunks, rng):
    a = rng.normal(size=(40, 50))
    np.testing.assert_allclose(program(etl, etl.array(a), axis), program(np, a, axis), 1e-12, 1e-12)


@pytest.mark.parametrize("shape", [(50, 3), (7, 200)])
def test_a_row_wise_program_runs_in_place(shape, impl):
    a = sample(shape)
    x = etl.array(a)
    assert etl.explain(x, x - x.max(1, keepdims=True)).temporary_bytes == 0
    x -= x.max(1, keepdims=True)
    assert_same(x, a - a.max(1, keepdims=True))


def test_a_destination_that_other_rows_read(impl):
    a = sample((30, 30))
    x, y = tensors(a, a)
    x[...] = x - x.sum(1)
    y[:, 0] = y[::-1].sum(1)
    assert_same(x, a - a.sum(1))
    assert_same(y[:, 0], a[::-1].sum(1))


def test_reductions_anywhere_in_an_expression(impl):
    def program(x, y):
        centred = x - x.sum(0) - x.max(1, keepdims=True)
        return (centred @ y).min(1).cumsum()[::-1] * x.sum(1)[:, None].T + y.sum(0).max(
            keepdims=True
        )

    arrays = samples((12, 17), (17, 9))
    assert_same(program(*tensors(*arrays)), program(*arrays))


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, x: (x.sum(1).reshape(-1, 1) - x).max(0),
        lambda xp, x: xp.concatenate([x[:0, :1], x.sum(1, keepdims=True)]) - x,
        lambda xp, x: xp.pad(x.sum(1, keepdims=True), ((0, 0), (1, 0)))[None] - x[:2, :1, None],
    ],
)
def test_a_reduction_that_is_reshaped_or_joined_and_then_broadcast(program, impl):
    a = sample((12, 6))
    assert_same(program(etl, etl.array(a)), program(np, a))


def test_reductions_over_the_same_data_share_a_pass():
    x = etl.ones((3000, 3000), "float32")
    for axis in (0, 1):
        results = etl.empty(3000, "float32"), etl.empty(3000, "float32")
        steps = etl.explain(results, (x.sum(axis), (x * x).max(axis))).steps
        assert sum(0 in step.reads for step in steps) == 1


def test_a_scalar_is_computed_at_once(device):
    x = etl.ones(5, device=device)
    total, lazy = (x * 2).sum(), x.sum(keepdims=True)
    x[...] = 0
    assert (float(total), (total + x).tolist()) == (10, [10] * 5)
    with pytest.raises(etl.StaleError):
        lazy.eval()
    with pytest.raises(ValueError, match="keepdims=True"):
        etl.formula(x / total)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_empty_axes(impl):
    a = np.ones((0, 3), "float32")
    for axis in (None, 0, 1):
        agree(["sum", "prod", "any", "all", "mean", "var", "cumsum"], etl.array(a), a, axis=axis)
    assert etl.max(a, 1).shape == (0,)
    for name in ("min", "max", "argmax"):
        with pytest.raises(ValueError, match=r"\(0, 3\) has no elements"):
            getattr(etl, name)(a)


@pytest.mark.parametrize("order", [None, 0, 1, 3, np.inf, -np.inf])
def test_norm(order, impl, rng):
    a = rng.normal(size=(6, 40))
    np.testing.assert_allclose(etl.norm(a, order, 1), np.linalg.norm(a, order, 1), 1e-14)


def test_logsumexp(impl):
    a = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-1e4, -1e4 - 1], [np.nan, 0]])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(etl.logsumexp(a, 1), np.logaddexp(*a.T), 1e-15)


@pytest.mark.parametrize(
    "shapes",
    [
        ((9,), (9,)),
        ((), (3,)),
        ((2, 4, 9), (9,)),
        ((4, 9), (9, 3)),
        ((2, 4, 9), (5, 9, 3)),
        ((9,), (2, 9, 3)),
    ],
)
def test_dot(shapes, impl):
    a, b = samples(*shapes)
    assert_same(etl.dot(a, b), np.dot(a, b))


def test_numpy_reaches_the_methods():
    a = sample((4, 5))
    x, out = etl.array(a), np.empty(5, "float32")
    assert isinstance(np.sum(x, axis=0), etl.Expr)
    assert np.max(x, axis=0, out=out) is out
    assert_same(out, a.max(0))
    np.testing.assert_allclose(np.std(x, ddof=1).item(), a.std(ddof=1), 1e-6)


@pytest.mark.parametrize("axis", [2, -3, (0, 0)])
def test_a_bad_axis(axis):
    with pytest.raises(ValueError, match="axis"):
        etl.zeros((2, 3)).sum(axis)


def test_a_long_running_sum_never_falls_and_beats_the_order_of_numpy(device, rng):
    x = rng.random(300_007, "float32")
    sums, exact = np.array(etl.array(x, device=device).cumsum()), np.cumsum(x, dtype=float)
    assert (np.diff(sums) >= 0).all()
    assert abs(sums - exact).max() <= abs(np.cumsum(x) - exact).max()


@pytest.mark.parametrize("name", ["min", "max"])
def test_a_second_operand_points_to_the_element_wise_function(name):
    x = etl.array([[1.0, 2.0], [4.0, 3.0]])
    for other in (x, x.mean(), 0.5, np.array([0, 1])):
        with pytest.raises(TypeError, match=rf"use {name}imum\(x, y\)"):
            getattr(etl, name)(x, other)
    assert_same(getattr(etl, name)(x, np.int64(1)), getattr(np, name)(x.numpy(), 1))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_operands_in_different_orders_are_tiled_before_they_are_folded(axis, small_chunks):
    a, b = sample((70, 90), "int32"), sample((90, 70), "int32", 1)
    e = etl.array(a) * etl.array(b).T
    total = e.sum(axis, keepdims=True)
    assert etl.explain(total).temporary_bytes >= a.nbytes
    assert_same(e - total, a * b.T - (a * b.T).sum(axis, keepdims=True))
    assert_same(e.cumsum(axis), (a * b.T).cumsum(axis))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(200, 701), (300_000, 2), (400_000,)])
def test_the_parts_of_a_long_sum_of_halves_are_not_rounded(shape, dtype, device):
    a = np.zeros(shape, dtype)
    a[:2], a[2], a[-2:], a[-3] = 2**15, 1, -(2**15), 4096
    total = etl.array(a, device=device).sum(0, keepdims=True)
    # The sum itself is rounded, from 4097.
    assert_same(total + np.float32(0), np.full(total.shape, 4096, "float32"))
    a[-3] = 0
    assert_same(etl.array(a, device=device).sum(0), np.ones(shape[1:], dtype))
