"""Linear algebra and the special matrices, against the identities that define them."""

import sys
from itertools import permutations

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from scipy import signal
from support import LAYOUTS, assert_same, impls_of, sample, samples

import etlpy as etl

DTYPES = {
    **{dtype: dtype for dtype in ("float32", "float64", "complex64", "complex128")},
    **{"int16": "float64", "float16": "float32"},
}
SINGULAR = [[1.0, 2.0], [2.0, 4.0]]


def regular(shape, dtype="float64"):
    """Well conditioned, and in need of pivoting."""
    return (sample(shape, dtype) + 20 * np.eye(shape[-1])[::-1]).astype(dtype)


def assert_close(actual, expected):
    actual = np.array(actual)
    scale = abs(np.asarray(expected)).max()
    np.testing.assert_allclose(actual, expected, 0, 16 * np.finfo(actual.dtype).eps * scale)


def leibniz(a):
    total = 0
    for order in permutations(range(len(a))):
        swaps = sum(left > right for i, left in enumerate(order) for right in order[i:])
        total += (-1) ** swaps * a[range(len(a)), order].astype(complex).prod()
    return total


@pytest.mark.parametrize(("dtype", "result"), DTYPES.items())
def test_inv_solve_and_determinant(dtype, result, device):
    a, b = regular((4, 4), dtype), sample((4, 3), dtype)
    x = etl.array(a, device=device)
    assert etl.inv(x).dtype == etl.solve(x, b).dtype == etl.determinant(x).dtype == result
    assert_close(etl.inv(x).numpy() @ a, np.eye(4))
    assert_close(a @ etl.solve(x, b).numpy(), b)
    assert_close(etl.determinant(x), leibniz(a))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_batches_in_any_layout(layout):
    a = regular((2, 3, 3))
    x = layout(a)
    assert_close(etl.determinant(x), [leibniz(each) for each in a])
    etl.assign(x, etl.inv(x))
    assert_close(x @ a, [np.eye(3)] * 2)


@pytest.mark.parametrize("shape", [(3,), (3, 1), (2, 3, 4), (5, 1, 3, 2)])
def test_solve_broadcasts_as_numpy_does(shape):
    a, b = regular((2, 3, 3), "float32"), sample(shape, "float64")
    assert_same(etl.solve(a, b), np.linalg.solve(a, b))


def test_among_other_operations(device):
    a = regular((2, 3, 3))
    x = etl.array(a, device=device)
    assert_close(etl.inv(x * 2).mT @ x.mT, [np.eye(3) / 2] * 2)
    assert_close(etl.solve(x, x), [np.eye(3)] * 2)
    assert_close(
        etl.determinant(x.mT + 1)[:, None] * x[0, 0], np.outer(np.linalg.det(a + 1), a[0, 0])
    )
    assert impls_of(etl.inv(x))[0] == "blas" or device == "cuda"


def test_the_determinant_of_two_swaps_is_one():
    assert float(etl.determinant(np.eye(4)[[1, 0, 3, 2]])) == 1
    assert float(etl.determinant(SINGULAR)) == 0


def test_empty_matrices():
    assert float(etl.determinant(etl.empty((0, 0)) + 1)) == 1
    assert etl.inv(etl.empty((0, 2, 2))).eval().shape == (0, 2, 2)


@pytest.mark.parametrize(
    "values",
    [
        lambda a: [etl.inv(a)],
        lambda a: [etl.solve(a, a) * 2],
        lambda a: [etl.selected(a @ a, "std") + etl.inv(a)],
        lambda a: [etl.inv(a + etl.eye(2)), etl.inv(a)],
        lambda a: [etl.selected(a + 1, "std"), etl.inv(a)],
    ],
)
def test_a_singular_matrix_raises_and_nothing_is_written(values, device):
    for _ in ("cold", "warm"):
        results = values(etl.array(SINGULAR, device=device))
        destinations = tuple(etl.full((2, 2), 7.0, device=device) for _ in results)
        with pytest.raises(LinAlgError, match="Singular"):
            etl.assign(destinations, results)
        assert all(each.tolist() == [[7, 7], [7, 7]] for each in destinations)


# The second has a zero pivot unless pivots are chosen during the elimination.
@pytest.mark.parametrize(
    "a",
    [
        regular((2, 5, 5), "complex64"),
        np.array([[2, 2, 1], [2, 2, 3], [1, 0, 1]]),
        np.array(SINGULAR),
        sample((5, 3)),
    ],
)
def test_lu(a, device):
    factors = etl.lu(etl.array(a, device=device))
    assert {each.device for each in factors} == {device}
    lower, upper, permutation = (each.numpy() for each in factors)
    assert_close(lower @ upper, permutation @ a)
    assert_same(np.triu(lower), np.triu(np.tril(np.ones_like(lower))))
    assert not np.tril(upper, -1).any()
    assert (np.sort(permutation) == np.eye(a.shape[-2])[-1]).all()
    assert (permutation.sum(-2) == 1).all()


def test_lu_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    with pytest.raises(ImportError, match=r"scipy.linalg cannot be imported.*\[sparse\]"):
        etl.lu(SINGULAR)


@pytest.mark.parametrize("a", [np.eye(3), sample((5, 3)), sample((2, 3, 4), "complex128")])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(a, mode):
    q, r = (each.numpy() for each in etl.qr(etl.array(a) * 1, mode))
    assert q.shape[-1] == (a.shape[-2] if mode == "complete" else min(a.shape[-2:]))
    assert_close(q @ r, a)
    assert_close(q.conj().mT @ q - np.eye(q.shape[-1], dtype=q.dtype) + 1, 1)
    assert not np.tril(r, -1).any()
    assert_close(etl.qr(a, "r"), r[..., : min(a.shape[-2:]), :])


CALLS = {
    "trace": lambda lib, x: lib.trace(x[0]),
    "trace of a batch": lambda lib, x: lib.trace(x, 1, -2, -1),
    "trace in a dtype": lambda lib, x: x.trace(dtype="float32"),
    "cross": lambda lib, x: lib.cross(x[0, 0], x[1, 2]),
    "cross of a batch": lambda lib, x: lib.cross(x, x[0, 1] * 0.5),
    "cross along an axis": lambda lib, x: lib.cross(x[0].T, x[1].T, axis=0),
    "cross along three axes": lambda lib, x: lib.cross(x[0].T, x[1], 0, 1, 0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_trace_and_cross(call, device):
    a = sample((2, 4, 3), "int16")
    for lib in (etl, np):
        result = call(lib, etl.array(a, device=device))
        assert type(result) is etl.Expr
        assert_same(result, call(np, a))


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
def test_numpys_own_functions_take_expressions():
    a = regular((3, 3))
    x = etl.array(a) + 0
    for call in (np.linalg.inv, np.linalg.det, lambda m: np.linalg.solve(m, m[0])):
        assert_same(call(x), call(a))
    with pytest.raises(LinAlgError):
        np.linalg.inv(etl.array(SINGULAR))
    with pytest.raises(ValueError, match="dimension"):
        np.cross(etl.ones(4), etl.ones(4))


@pytest.mark.parametrize(("length", "taps"), [(5, 3), (1, 4), (3, 1)])
def test_convmtx(length, taps, device):
    x, w = samples(length, taps)
    matrix = etl.convmtx(etl.array(x, device=device), taps).numpy()
    np.testing.assert_array_equal(w @ matrix, np.convolve(x, w), strict=True)


@pytest.mark.parametrize(
    ("image", "kernel"), [((3, 4), (2, 3)), ((4, 1), (3, 2)), ((2, 2), (1, 1))]
)
def test_convmtx2(image, kernel, device):
    x, w = samples(image, kernel)
    matrix = etl.convmtx2(etl.array(x, device=device), *kernel).numpy()
    np.testing.assert_array_equal(matrix @ w.ravel("F"), signal.convolve2d(x, w).ravel("F"))


@pytest.mark.parametrize("n", [1, 3, 7])
def test_odd_squares_are_magic(n):
    square = etl.magic(n, int).numpy()
    assert sorted(square.flat) == list(range(1, n * n + 1))
    assert len({*square.sum(0), *square.sum(1), square.trace(), square[::-1].trace()}) == 1


def test_the_square_of_two():
    assert_same(etl.magic(2), [[1.0, 3.0], [4.0, 2.0]])


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: etl.inv(x), etl.ShapeError, "inv: .*square"),
        (lambda x: etl.determinant(x[0]), etl.ShapeError, "determinant: .*square"),
        (lambda x: etl.solve(x[:, :2], x.T), etl.ShapeError, "solve: .*2 rows"),
        (lambda x: etl.solve(x[:, :2], 1.0), etl.ShapeError, "solve: .*2 rows"),
        (lambda x: etl.lu(x[0]), etl.ShapeError, "lu: .*2 axes"),
        (lambda x: etl.qr(x, "raw"), ValueError, "qr: .*complete"),
        (lambda x: etl.trace(x[0]), etl.ShapeError, "trace: .*2 axes"),
        (lambda x: etl.cross(x, x.T), etl.ShapeError, "cross: .*3 and 2"),
        (lambda x: etl.convmtx(x, 2), etl.ShapeError, "convmtx: .*vector"),
        (lambda x: etl.convmtx2(x, 0, 2), ValueError, "convmtx2: .*no elements"),
        (lambda x: etl.magic(0), ValueError, "magic: .*at least 1"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(etl.ones((2, 3)))
