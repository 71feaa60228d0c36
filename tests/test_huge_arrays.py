"""On the GPU, arrays with more elements than 32 bits count."""

import numpy as np
import pytest
from support import assert_same

import etlpy as etl

ROWS, COLUMNS = 2**16 + 67, 2**15 + 9
# The first rows, and those on both sides of element 2**31.
ENDS = np.r_[:4, ROWS - 100 : ROWS]


@pytest.fixture(scope="module")
def drawn():
    return []


@pytest.fixture
def a(real_gpu, drawn):
    """It is drawn once, and only if there is a GPU. No element but the last is 255."""
    if not drawn:
        drawn.append(np.random.default_rng(0).integers(0, 255, (ROWS, COLUMNS), "uint8"))
        drawn[0][-1, -1] = 255
    return drawn[0]


@pytest.fixture
def x(a):
    return etl.array(a, device="cuda")


def test_maps(a, x):
    assert np.array_equal((x[::-1] * 3 + x[0]).numpy(), a[::-1] * 3 + a[0])


def test_reductions(a, x):
    assert_same(x.sum(0), a.sum(0))
    assert_same(x.sum(1), a.sum(1))
    assert x.sum() == a.sum()
    assert x.argmax() == a.size - 1


def test_transposes(a, x):
    y = etl.empty((COLUMNS, ROWS), "uint8", device="cuda")
    y[...] = x.T
    transposed = y.numpy()
    assert_same(transposed[-100:], a.T[-100:])
    assert_same(transposed[:, ENDS], a.T[:, ENDS])
    assert_same(transposed.sum(1), a.sum(0))


def test_gathers(a, x, rng):
    places = np.r_[rng.integers(-a.size, a.size, 1000), a.size - 1000 : a.size]
    assert_same(x.reshape(-1)[etl.array(places, device="cuda")], a.ravel()[places])
    order = rng.permutation(ROWS)
    assert np.array_equal(x[etl.array(order, device="cuda")].numpy(), a[order])


def test_writes_through_indices(a, x):
    x[etl.array(ENDS, device="cuda")] = 0
    expected = a.sum(1)
    expected[ENDS] = 0
    assert_same(x.numpy().sum(1), expected)
