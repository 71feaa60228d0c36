"""Inputs on which other array compilers have gone wrong."""

import gc
import tracemalloc

import numpy as np
import pytest
from numpy import nan
from support import assert_same

import etlpy as etl


@pytest.fixture(params=[1, 50_000], ids=["small", "threaded"])
def copies(request, impl, three_threads):
    return request.param


def row(values, dtype=None):
    return np.array(values, dtype)


# The operands, an expression of them, and its value.
ANSWERS = {
    "a python float adapts": ([row([1], "f4")], lambda f: f * (2.0 * 1.5), row([3], "f4")),
    "a numpy float widens": ([row([1], "f4")], lambda f: f * np.float64(3), row([3.0])),
    "uint64 avoids float64": ([row([2**60], "u8")], lambda u: u + 1 > u, row([True])),
    "small integers wrap": ([row([100], "i1")], lambda a: (a + a) / 2, row([-28.0])),
    "a whole float exponent": ([row([5, 8])], lambda a: a**-1.0, row([0.2, 0.125])),
    "sign of remainder": ([row([-7, 7]), row([3, -3])], lambda a, b: a % b, row([2, -2])),
    "sign of quotient": ([row([-7, 7]), row([3, -3])], lambda a, b: a // b, row([-3, -3])),
    "remainder by zero": ([row([5])], lambda a: a % 0, row([0])),
    "quotient by zero": ([row([5])], lambda a: a // 0, row([0])),
    "nan on the left": ([row([nan, -1, 2])], lambda a: etl.maximum(a, 0), row([nan, 0, 2])),
    "nan on the right": ([row([nan])], lambda a: etl.maximum(0, a), row([nan])),
    "no fast maths": ([row([nan, 1])], lambda a: etl.where(np.isnan(a), 0, 1), row([0, 1])),
    "no contraction": ([row([1 + 2.0**-30])] * 2, lambda a, b: a * a - b * b, row([0.0])),
    "reversed": ([row([0.0, 1, 2, 3])], lambda a: a[::-1] * 3, row([9.0, 6, 3, 0])),
}


@pytest.mark.parametrize(("operands", "expression", "expected"), ANSWERS.values(), ids=ANSWERS)
def test_answers(operands, expression, expected, copies):
    result = expression(*(etl.array(np.tile(each, copies)) for each in operands))
    assert_same(result, np.tile(expected, copies))


def test_a_maximum_keeps_nan_wherever_it_lies(copies):
    for position in (0, 1, copies + 1, -1):
        x = etl.arange(3.0 * copies)
        x[position] = nan
        assert np.isnan([x.max().item(), x.min().item()]).all()
        assert x.argmax() == x.argmin() == position % len(x)


def test_empty_and_zero_dimensional(copies):
    z = etl.ones((0, 3 * copies))
    assert_same(z.sum(0), np.zeros(3 * copies))
    assert_same(z.sum(1), np.zeros(0))
    assert_same(etl.array(2.0) * 3, np.float64(6))
    with pytest.raises(ValueError, match="no elements"):
        etl.ones(0).max()


def test_shifted_overlap(copies):
    a = etl.arange(5.0 * copies)
    a[1:] = a[1:] + a[:-1]
    assert a.tolist() == [0, *range(1, 2 * len(a) - 1, 2)]


def test_transposed_overlap(copies):
    m = etl.array(np.tile([[0, 1], [2, 3]], (copies, 1, 1)))
    m[...] = m + m.mT
    assert m.tolist() == [[[0, 3], [3, 6]]] * copies


def test_the_destination_is_an_operand(copies):
    x = etl.array([2.0, 4.0] * copies)
    x[...] = x * 3 - x / 2
    assert x.tolist() == [5, 10] * copies


def test_an_integer_has_no_negative_power(copies):
    base, exponent, y = etl.full(copies, 5), etl.ones(copies, int), etl.zeros(copies, int)
    exponent[-1] = -1
    for power in (-1, exponent):
        with pytest.raises(ValueError, match="negative"):
            y[...] = base**power
    assert not y.numpy().any()


@pytest.mark.parametrize("left", [np.ones(3), np.float32(2)])
def test_numpy_on_the_left_gives_an_expression(left):
    assert type(left * etl.ones(3)) is etl.Expr


def test_two_thousand_operands(impl):
    assert sum(etl.full(2, float(i)) for i in range(2000)).tolist() == [1999000, 1999000]


def test_a_dag_is_not_walked_as_a_tree(impl):
    e = etl.array([3.0])
    for _ in range(60):
        e = (e + e) / 2
    assert max(map(len, [repr(e), e.tree(), e.to_dot(), str(etl.explain(e))])) < 100_000
    assert e.tolist() == [3]


def test_a_scalar_neither_recompiles_nor_goes_stale_nor_leaks(impl):
    x = etl.array([5.0])

    def memory_after(scalars):
        assert all(etl.minimum(x, s).item() == min(s, 5) for s in scalars)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    memory_after([0.5])
    tracemalloc.start()
    try:
        with etl.counting() as counts:
            first, second = (memory_after(i / d for i in range(5000)) for d in (700, 701))
    finally:
        tracemalloc.stop()
    assert second - first < 20_000
    assert counts["kernel:compile"] == counts["kernel:load"] == 0


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_more_elements_than_32_bits_count(where, real_gpu):
    # A machine with a GPU also has the memory for this on the host.
    x = etl.ones(2**31 + 5, "int8", device=where)
    x += 1
    assert x.sum() == 2 * x.size
    values = x.numpy()
    assert values.min() == values.max() == 2


def test_more_rows_than_a_grid_axis_holds(gpu):
    x, row = etl.ones((70_000, 2), device="cuda"), etl.arange(2)
    assert (x + row).numpy().sum() == (x.T + row[:, None]).numpy().sum() == 210_000
    assert (x + row).sum() == (x.T + row[:, None]).sum() == 210_000
    assert_same((x + row).sum(1), np.full(70_000, 3.0))


def test_a_buffer_is_not_reused_too_soon(device):
    x, y = etl.full(10**6, 3.0, device=device), etl.empty(10**6, device=device)
    y[...] = x * 2
    del x
    etl.array(np.zeros(10**6), device=device)
    assert_same(y, np.full(10**6, 6.0))
