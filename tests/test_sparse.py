"""`sparse_matrix`, against a dense NumPy array."""

import copy
import operator
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from support import sample

import etlpy as etl

# A dense copy of this would take terabytes, so any test that makes one fails.
HUGE = 10**6
KEYS = [
    *(
        ...,
        np.s_[:, :],
        1,
        np.s_[:, -1],
        np.s_[::-2, 1:3],
        np.s_[:0],
        np.s_[None, 2],
        np.s_[-1, ::-1],
        np.s_[2, 9:],
        (1, 2, ...),
    ),
    *(([0, 3, 0], [1, 2, 1]), [2, 1], np.ix_([0, 2], [1, 3]), sample((4, 5)) > 0, (True, 1)),
]


def mostly_zero(shape=(4, 5), dtype="float64", seed=0):
    return sample(shape, dtype, seed) * (sample(shape, seed=seed + 1) > 0)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(np.array(actual), expected, strict=True)
    if isinstance(actual, etl.sparse_matrix):
        assert actual.non_zeros() == np.count_nonzero(expected)


def huge():
    matrix = etl.sparse_matrix((HUGE, HUGE), "float32")
    matrix[0, -1], matrix[5, 7] = 2, 3
    return matrix


@pytest.fixture(params=["plain", "transposed"])
def pair(request):
    """A sparse matrix and the array that it must stay equal to."""
    array = mostly_zero()
    is_plain = request.param == "plain"
    return etl.sparse_matrix(array) if is_plain else etl.sparse_matrix(array.T).T, array


def test_creation():
    array = mostly_zero(dtype="int16")
    rows = scipy.sparse.csr_array(array)
    sources = [array, array.astype(">i2"), etl.array(array) + 0, rows, etl.sparse_matrix(array)]
    for source in (*sources, scipy.sparse.lil_matrix(array)):
        matrix = etl.sparse_matrix(source)
        for twin in (matrix.copy(), copy.copy(matrix)):
            assert_equal(twin, array)
            twin *= 2
        matrix.to_scipy().data[...] = 0
        assert_equal(matrix, array)
    repeated = scipy.sparse.coo_array(([1, -1, 0, 2], ([0, 0, 1, 1], [0, 0, 0, 1])))
    assert_equal(etl.sparse_matrix(repeated, "float32"), np.array([[0, 0], [0, 2]], "float32"))
    assert_equal(etl.sparse_matrix((0, 3)), np.zeros((0, 3)))
    assert repr(huge()) == "sparse_matrix((1000000, 1000000), dtype=float32, non_zeros=2)"


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "complex128"])
def test_element_access(dtype, rng):
    matrix, array = etl.sparse_matrix((4, 5), dtype), np.zeros((4, 5), dtype)
    for i, j, value, action in rng.integers([-4, -5, -2, 0], [4, 5, 3, 10], (500, 4)):
        assert_equal(matrix.get(i, j), array[i, j])
        assert matrix.T[j, i].item() == array[i, j]
        if action < 4:
            matrix.set(i, j, value)
        elif action < 7:
            matrix.T[j, i] = value
        elif action < 9:
            matrix.erase(i, j)
            value = 0
        else:
            assert_equal(matrix, array)
            continue
        array[i, j] = value


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing(key, pair):
    matrix, array = pair
    assert_equal(matrix[key], array[key])
    for value in (mostly_zero(seed=5)[key], 7, 0):
        matrix[key] = array[key] = value
        assert_equal(matrix, array)
    matrix[key] += 2
    array[key] += 2
    assert_equal(matrix, array)


def test_a_write_to_a_slice_is_not_lost(pair):
    matrix, _ = pair
    for row in (matrix[0], matrix[0, ...], *matrix):
        with pytest.raises(TypeError, match="no memory to write to"):
            row[1] = 5


def test_as_an_operand(pair, device):
    (matrix, array), dense = pair, sample((4, 5), "float64")
    x = etl.array(dense, device=device)
    pending = [x * matrix + 1, dense - matrix, np.maximum(matrix, x), matrix.sum(0), -matrix[1:]]
    assert_equal(matrix.reshape(-1), array.ravel())
    assert_equal(matrix[matrix > 0], array[array > 0])
    matrix[...] = 9
    expected = [
        dense * array + 1,
        dense - array,
        np.maximum(array, dense),
        array.sum(0),
        -array[1:],
    ]
    for value, answer in zip(pending, expected, strict=True):
        assert_equal(value, answer)


def test_as_a_destination(pair, device):
    (matrix, array), plain = pair, etl.zeros((4, 5), device=device)
    matrix[...] = etl.relu(matrix + plain)
    assert_equal(matrix, np.maximum(array, 0))
    etl.assign((matrix, plain), (plain + array[0], matrix))
    assert_equal(matrix, array[[0] * 4])
    assert_equal(plain, np.maximum(array, 0))
    assert np.multiply(plain, 2, out=matrix) is matrix
    assert_equal(matrix, np.maximum(array, 0) * 2)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ipow"])
def test_compound_assignment(name, pair):
    (matrix, array), update = pair, getattr(operator, name)
    dense = abs(mostly_zero(seed=3))
    for other in (2, 0, np.inf, dense[0], etl.array(dense), etl.sparse_matrix(dense)):
        matrix[...] = array
        with np.errstate(all="ignore"):
            expected = update(array.copy(), np.array(other))
        assert update(matrix, other) is matrix
        assert_equal(matrix, expected)


@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 0), (2, 1, 5, 3)])
@pytest.mark.parametrize(
    "dtypes",
    [("float64",) * 2, ("bool",) * 2, ("int8", "float16"), ("float32", "bfloat16"), ("c8", "i8")],
)
def test_products(shape, dtypes):
    array, right = mostly_zero(dtype=dtypes[0]), sample(shape, dtypes[1])
    matrix, left = etl.sparse_matrix(array), right.mT if right.ndim > 1 else right
    for wrap in (np.asarray, etl.asarray):
        assert_equal(matrix @ wrap(right), array @ right)
        assert_equal(wrap(left) @ matrix.T, left @ array.T)
    for other in (array.T, mostly_zero((5, 4), "int64")):
        square, expected = matrix @ etl.sparse_matrix(other), array @ other
        square[0, 1] = expected[0, 1] = square[2, 3]
        assert_equal(square, expected)


def test_a_product_follows_its_dense_operand(pair, device):
    matrix, array = pair
    product = matrix @ (etl.ones(5, device=device) * 2)
    assert product.device == device
    assert_equal(product, array.sum(1) * 2)


@pytest.mark.parametrize("multiply", [operator.matmul, etl.matmul, np.matmul, etl.dot, np.dot])
@pytest.mark.parametrize("wrap", [np.asarray, etl.asarray])
def test_products_never_densify(multiply, wrap):
    matrix, x = huge(), wrap(np.ones(HUGE, "float32"))
    assert np.flatnonzero(multiply(matrix, x)).tolist() == [0, 5]
    assert np.flatnonzero(multiply(x, matrix)).tolist() == [7, HUGE - 1]


def test_what_else_stays_sparse():
    matrix = huge()
    matrix *= 4
    matrix /= etl.array([2], "float32")[0]
    matrix += matrix.T
    matrix[...] = matrix @ matrix
    assert matrix[[0, 5, 5], [0, 5, 7]].tolist() == [16, 36, 0]
    assert matrix.non_zeros() == 4
    matrix.fill(0)
    assert matrix.non_zeros() == 0


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda s: s.get(4, 0), IndexError),
        (lambda s: s[-5], IndexError),
        (lambda s: s.set(0, -6, 1), IndexError),
        (lambda s: s.set(0.0, 0, 1), TypeError),
        (lambda s: s.set(0, 0, 300), OverflowError),
        (lambda s: operator.setitem(s, [0, 4], 1), IndexError),
        (lambda s: operator.setitem(s, 0, [1, 2]), ValueError),
        (lambda s: operator.setitem(s, ..., s.T), etl.ShapeError),
        (lambda s: operator.imul(s, 0.5), TypeError),
        (lambda s: operator.iadd(s, etl.sparse_matrix((4, 5))), TypeError),
        (lambda s: etl.assign(s, s / 2), TypeError),
        (lambda s: etl.assign((s, etl.lower_matrix(2)), (1, 1)), etl.StructureError),
        (lambda s: s @ np.ones(4), etl.ShapeError),
        (lambda s: etl.binarize(s, 0), TypeError),
        (lambda s: s @ 2, etl.ShapeError),
        (lambda s: etl.formula(s + 1), ValueError),
        (lambda s: etl.sparse_matrix((2, 3, 4)), etl.ShapeError),
        (lambda s: etl.sparse_matrix(np.ones(3)), etl.ShapeError),
        (lambda s: etl.sparse_matrix((2, 2), "float16"), TypeError),
    ],
)
def test_mistakes_change_nothing(mistake, error):
    array = mostly_zero(dtype="int8")
    matrix = etl.sparse_matrix(array)
    with pytest.raises(error):
        mistake(matrix)
    assert_equal(matrix, array)


def test_a_recording_refuses_what_it_could_not_repeat():
    matrix, x = etl.sparse_matrix((2, 2)), etl.ones((2, 2))
    uses = [lambda: matrix + x, lambda: matrix @ x, lambda: matrix.get(0, 0)]
    uses += [lambda: matrix.set(0, 0, 1), lambda: matrix.fill(0), lambda: etl.assign(matrix, x)]
    for use in uses:
        with pytest.raises(RuntimeError, match="record"), etl.record():
            use()


def test_without_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ImportError, match="sparse extra"):
        etl.sparse_matrix((2, 2))


def test_importing_etlpy_leaves_scipy_alone():
    source = "import sys, etlpy; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", source], check=True, cwd=Path(etl.__path__[0]).parent)


@pytest.mark.parametrize("view", [etl.transpose, etl.ravel, lambda s: s.reshape(-1)[1:]])
def test_a_write_to_a_dense_view_is_refused_rather_than_lost(view):
    with pytest.raises(TypeError, match="sparse"):
        view(etl.sparse_matrix((2, 3)))[...] = 1
