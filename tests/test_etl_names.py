"""ETL's own views, reductions and optimizer."""

import numpy as np
import pytest
from support import assert_same, sample

import etlpy as etl

# A call on a matrix, and the same in NumPy.
CALLS = {
    "sub": (lambda x: etl.sub(x, 1), lambda a: a[1]),
    "sub of a vector": (lambda x: etl.sub(x[0], 1), lambda a: a[0, 1]),
    "block": (lambda x: etl.sub(x, 1, 2, 2, 3), lambda a: a[1:3, 2:5]),
    "slice": (lambda x: etl.slice(x, 1, 3), lambda a: a[1:3]),
    "row": (lambda x: etl.row(x, 2), lambda a: a[2]),
    "col": (lambda x: etl.col(x, 2), lambda a: a[:, 2]),
    "memory_slice": (lambda x: etl.memory_slice(x.T, 3, 9), lambda a: a.ravel()[3:9]),
    "rep": (lambda x: etl.rep(x, 2, 1), lambda a: np.stack([a, a], -1)[..., None]),
    "rep_l": (lambda x: etl.rep_l(x, [2]), lambda a: np.stack([a, a])),
    "hflip": (lambda x: etl.hflip(x) - etl.hflip(x[0]), lambda a: (a - a[0])[:, ::-1]),
    "vflip": (lambda x: etl.vflip(x) - etl.vflip(x[0]), lambda a: a[::-1] - a[0]),
    "fflip": (lambda x: etl.fflip(x) - etl.fflip(x[0]), lambda a: np.flip(a) - a[0]),
    "trans": (etl.trans, np.transpose),
    "transpose_front": (lambda x: etl.transpose_front(x[..., None]), lambda a: a.T[..., None]),
    "s": (etl.s, np.copy),
    "asum": (etl.asum, lambda a: abs(a).sum()),
    "amean": (etl.amean, lambda a: abs(a).mean()),
    "stddev": (lambda x: etl.stddev(x, 1), lambda a: np.sqrt(((a - 1) ** 2).mean())),
    "max_index": (etl.max_index, np.argmax),
    "min_index": (etl.min_index, np.argmin),
    "sum_r": (etl.sum_r, lambda a: a.sum(1)),
    "sum_l": (etl.sum_l, lambda a: a.sum(0)),
    "mean_r": (etl.mean_r, lambda a: a.mean(1)),
    "mean_l": (etl.mean_l, lambda a: a.mean(0)),
    "one_if_max": (etl.one_if_max, lambda a: 1.0 * (a == a.max())),
    "one_if_max_sub": (etl.one_if_max_sub, lambda a: np.eye(6)[a.argmax(1)]),
}


@pytest.mark.parametrize(("call", "expected"), CALLS.values(), ids=CALLS)
def test_calls(call, expected, device):
    a = sample((4, 6), "float64")
    x = etl.array(a, device=device)
    assert_same(call(x), expected(a))
    assert_same(call(x + 1), expected(a + 1))


@pytest.mark.parametrize("name", ["sub", "block", "slice", "row", "col", "memory_slice"])
def test_views_are_writable(name):
    a = sample((4, 6))
    x = etl.array(a)
    for view, array in zip(CALLS[name], (x, a), strict=True):
        view(array)[...] = 9
    assert_same(x, a)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: etl.sub(x, 1, 2), etl.ShapeError),
        (lambda x: etl.sub(x, 3, 0, 2, 2), IndexError),
        (lambda x: etl.sub(x, -3, 0, 2, 2), IndexError),
        (lambda x: etl.row(x[0], 1), etl.ShapeError),
        (lambda x: etl.hflip(x[None]), etl.ShapeError),
    ],
)
def test_mistakes(mistake, error):
    with pytest.raises(error):
        mistake(etl.zeros((4, 6)))


REWRITES = {
    "1 * (+x) * 1 / 1": "x",
    "0 + (x + 0 - 0) * y": "x * y",
    "0 * y + x": "x",
    "x - 0 / (x + y) * 3": "x",
    "x * etl.subtract(3, 2) + y": "astype(x, dtype=float64) + y",
    "(y * 0 + 2) * 3 - 6 + x": "x",
    "x / 4": "x * 0.25",
    "x / 1e-40": "x / 1e-40",
    "0 - x": "0 - x",
    "n * 1.0": "astype(n, dtype=float64)",
    "n / 2": "astype(n, dtype=float64) * 0.5",
    "y + x * 0": "y.broadcast_to((2, 3))",
    "(x * 1).sum(0) + 0": "sum(x, axes=(0,))",
    "(x @ y * 1)[::-1]": "(x @ y)[::-1]",
}


@pytest.mark.filterwarnings("ignore::etlpy.RecomputeWarning")
@pytest.mark.parametrize("source", REWRITES)
def test_opt(source, device):
    values = {"x": np.arange(1, 7, dtype="f4").reshape(2, 3), "y": np.ones(3, "f4"), "n": [1, 2]}
    names = {name: etl.array(value, device=device, name=name) for name, value in values.items()}
    expression = eval(source, {"etl": etl}, names)
    assert repr(etl.opt(expression)) == REWRITES[source]
    assert_same(etl.opt(expression), expression.numpy())


def test_opt_drops_nan_and_the_operand_that_held_it():
    result = etl.opt(etl.full(3, np.nan) * 0)
    assert result.tolist() == [0, 0, 0]
    assert len(result.leaves) == 1


def test_opt_takes_no_element_for_a_constant():
    x = etl.ones(3)
    with pytest.raises(ValueError, match="read at once"):
        etl.formula(etl.opt(x * x[0]))


def test_opt_keeps_the_time_at_which_tensors_are_read():
    x = etl.ones(3)
    once, again, copy = etl.opt(x * 1), etl.opt(etl.formula(x * 1)), etl.opt(x + 0)
    copy[...] = 5
    x += 1
    assert again.tolist() == [2, 2, 2]
    with pytest.raises(etl.StaleError):
        once.eval()
