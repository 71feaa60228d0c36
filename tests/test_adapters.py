"""Structured matrices, against a model that writes one element at a time."""

import copy
import operator
import pickle

import numpy as np
import pytest
from support import assert_equal, assert_same, sample

import etlpy as etl

# From a square array, the nearest one with the structure.
PROJECTIONS = {
    "symmetric": lambda a: np.tril(a) + np.tril(a, -1).T,
    "hermitian": lambda a: np.tril(a, -1) + np.tril(a, -1).conj().T + np.diag(a.diagonal().real),
    "diagonal": lambda a: np.diag(a.diagonal()),
    "lower": np.tril,
    "upper": np.triu,
    "strictly_lower": lambda a: np.tril(a, -1),
    "strictly_upper": lambda a: np.triu(a, 1),
    "uni_lower": lambda a: np.tril(a, -1) + np.eye(len(a)),
    "uni_upper": lambda a: np.triu(a, 1) + np.eye(len(a)),
}
each_structure = pytest.mark.parametrize("structure", PROJECTIONS)

MASK = sample((4, 4)) > 2
# A view of the matrix, and a key into that.
PLACES = [
    (lambda m: m, ...),
    *((lambda m: m, element) for element in [(0, 0), (1, 2), (-1, 0)]),
    (lambda m: m, 1),
    (lambda m: m, np.s_[2:, :2]),
    (lambda m: m, np.s_[1:3, 1:3]),
    (lambda m: m, np.s_[:0]),
    (lambda m: m, MASK),
    (lambda m: m, ([0, 3, 1], [3, 0, 2])),
    (lambda m: m, ([2, 2], [1, 1])),
    (lambda m: m.T, ...),
    (lambda m: m[::-1, 1:], ([0, 2], slice(2))),
    (lambda m: m[0, 1, ...], np.array(True)),
    (lambda m: m.reshape(-1), np.s_[::5]),
    (lambda m: m.reshape(2, 8), np.s_[:, 2:5]),
]


def adapter(structure):
    return getattr(etl, f"{structure}_matrix")


def valid(structure, seed=0):
    dtype = "complex128" if structure == "hermitian" else "float64"
    return PROJECTIONS[structure](sample((4, 4), dtype, seed))


def after_writing(structure, before, view, key, value):
    """The matrix that a write gives, or None if it must be refused."""
    result, written = before.copy(), np.zeros((4, 4), bool)
    view(result)[key], view(written)[key] = value, True
    if structure in ("symmetric", "hermitian"):
        for i, j in np.argwhere(written & ~written.T):
            result[j, i] = result[i, j].conjugate()
    return result if np.array_equal(PROJECTIONS[structure](result), result) else None


@each_structure
def test_creation(structure, device):
    array = valid(structure)
    for extent in (0, 1, 3):
        matrix = adapter(structure)(extent, device=device, name="m")
        assert_equal(matrix, PROJECTIONS[structure](np.zeros((extent, extent), array.dtype)))
        assert (matrix.device, matrix.name) == (device, "m")
    assert adapter(structure)(etl.array(array, device=device) * 1).device == device
    assert_equal(adapter(structure)(array.tolist(), "complex64"), array.astype("complex64"))
    with pytest.raises(etl.StructureError, match=rf"{structure}_matrix: element \(\d, \d\)"):
        adapter(structure)(np.arange(4).reshape(2, 2))
    with pytest.raises(etl.ShapeError, match="square"):
        adapter(structure)(np.zeros((2, 3)))


@each_structure
def test_writes(structure, device, rng):
    expected, refusals = valid(structure), 0
    matrix = adapter(structure)(expected, device=device)
    for view, key in PLACES:
        seed = rng.integers(1000)
        anything = sample((4, 4), expected.dtype, seed + 1)
        for value in (0, 1, view(valid(structure, seed))[key], view(anything)[key]):
            result = after_writing(structure, expected, view, key, value)
            if result is None:
                refusals += 1
                with pytest.raises(etl.StructureError):
                    view(matrix)[key] = value
            else:
                view(matrix)[key], expected = value, result
            assert_equal(matrix, expected)
        # A kernel on the matrix's own device sees the same.
        assert_equal(matrix.eval(), expected)
    assert 0 < refusals < 4 * len(PLACES)


ROUTES = {
    "fill": lambda m: m.fill(2),
    "compound": lambda m: operator.iadd(m, m),
    "compound on a view": lambda m: operator.imul(m[1:], 2),
    "assign": lambda m: etl.assign(m, m + 1),
    "out": lambda m: np.add(m, 1, out=m),
    "out with where": lambda m: np.add(m, 1, out=m, where=MASK),
    "product": lambda m: np.matmul(m, m.T, out=m),
    "copyto": lambda m: np.copyto(m, 3.0),
    "at": lambda m: np.add.at(m, (0, 1), 1),
    "fill_diagonal": lambda m: np.fill_diagonal(m, 0),
    "lazy mask": lambda m: operator.setitem(m, m == 0, 7),
    "iteration": lambda m: next(iter(m)).fill(2),
    "renamed": lambda m: etl.asarray(m, name="other").fill(2),
    "random": lambda m: etl.assign(m, etl.uniform_generator(2.0, 3.0, rng=0)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_refusal_changes_nothing(route):
    array = valid("uni_lower")
    matrix = etl.uni_lower_matrix(array)
    pending = matrix * 2
    with pytest.raises(etl.StructureError):
        ROUTES[route](matrix)
    assert_equal(pending, array * 2)


def test_warm_and_mirrored_assignments_are_guarded(kernels):
    plain, matrix, x = etl.zeros((4, 4)), etl.lower_matrix(4), etl.array(valid("lower"))
    for _ in range(3):
        plain[...] = x + 0
        matrix[...] = x + 0
    matrix.gpu_evict()
    with pytest.raises(etl.StructureError):
        matrix[...] = x + 1
    assert_same(matrix @ x + matrix, valid("lower") @ valid("lower") + valid("lower"))


def test_compound_assignment_tests_the_result():
    uni, hermitian = etl.uni_upper_matrix(2), etl.hermitian_matrix([[1, 2j], [-2j, 3]])
    uni += np.array([[0, 5], [0, 0]])
    uni @= uni
    assert uni.tolist() == [[1, 10], [0, 1]]
    hermitian[0, 1] *= 1 + 1j
    hermitian[1] *= 2
    assert hermitian.tolist() == [[1, -4 + 4j], [-4 - 4j, 6]]
    with pytest.raises(etl.StructureError):
        hermitian *= 1j


def test_complex_parts():
    matrix = etl.hermitian_matrix(2, "complex64")
    matrix.imag[0, 1] = 2
    matrix.real[[1], [0]] = 3
    assert matrix.tolist() == [[0, 3 + 2j], [3 - 2j, 0]]
    etl.assign((matrix.real[0, 1:], matrix.imag[0, 1:]), (5, 6))
    with pytest.raises(etl.StructureError):
        matrix.imag[...] = 1
    assert matrix.tolist() == [[0, 5 + 6j], [5 - 6j, 0]]
    with pytest.raises(TypeError, match="symmetric_matrix"):
        etl.hermitian_matrix(2, "float32")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "bfloat16"])
def test_dtypes(dtype):
    symmetric, lower = etl.symmetric_matrix(2, dtype), etl.uni_lower_matrix(2, dtype)
    symmetric[1, 0] = lower[1, 0] = 1
    with pytest.raises(etl.StructureError):
        lower[0, 1] = 1
    assert_same(symmetric, np.array([[0, 1], [1, 0]], dtype))
    assert_same(lower, np.array([[1, 0], [1, 1]], dtype))


def test_nan_mirrors_nan_and_is_not_zero():
    symmetric, diagonal = etl.symmetric_matrix(2), etl.diagonal_matrix(2)
    symmetric[0, 1] = np.nan
    symmetric += 1
    assert_equal(symmetric, np.array([[1, np.nan], [np.nan, 1]]))
    with pytest.raises(etl.StructureError, match="would be nan"):
        diagonal /= 0


def test_simultaneous_assignment_is_all_or_nothing():
    plain, symmetric, lower = etl.zeros(2), etl.symmetric_matrix(2), etl.lower_matrix(2)
    for targets in [(plain, symmetric[0], lower[0]), (plain, symmetric[0], symmetric[1])]:
        with pytest.raises(etl.StructureError):
            etl.assign(targets, (1, 2, 3))
        assert not (plain.any() or symmetric.any() or lower.any())
    etl.assign((plain, symmetric[0], lower[1]), (1, plain + 2, 3))
    assert (plain.tolist(), lower.tolist()) == ([1, 1], [[0, 0], [3, 3]])
    assert symmetric.tolist() == [[2, 2], [2, 0]]


def test_the_mirror_image_counts_as_written():
    matrix = etl.symmetric_matrix(3)
    mirrored, untouched = matrix[2] + 1, matrix[1] + 1
    matrix[0, 2] = 5
    assert untouched.tolist() == [1, 1, 1]
    with pytest.raises(etl.StaleError):
        mirrored.eval()


def test_recordings_are_guarded(device):
    x = etl.zeros(2, device=device)
    symmetric, upper = etl.symmetric_matrix(2, device=device), etl.upper_matrix(2, device=device)
    with etl.record() as step:
        symmetric[0] += x
        upper[...] = x * etl.ones((2, 2))
    x[1] = 3
    step()
    x[0] = 1
    with pytest.raises(etl.StructureError):
        step()
    assert symmetric.tolist() == [[1, 6], [6, 0]]
    assert upper.tolist() == [[0, 3], [0, 3]]


def test_other_libraries_cannot_write():
    matrix = etl.symmetric_matrix(2)
    exported = matrix.numpy()
    for alias in (exported, np.asarray(matrix.T), etl.asarray(exported), matrix.diagonal()):
        with pytest.raises(ValueError, match="read-only"):
            alias[0] = 1
    np.from_dlpack(matrix)[0] = 1
    matrix[0, 1] = 4
    assert exported.tolist() == [[0, 4], [4, 0]]


def test_which_copies_keep_the_structure():
    matrix = etl.symmetric_matrix(2)
    for twin in (copy.deepcopy(matrix), pickle.loads(pickle.dumps(matrix))):
        twin[0, 1] = 1
        assert twin.tolist() == [[0, 1], [1, 0]]
    for plain in (matrix.copy(), copy.copy(matrix[::-1]), etl.zeros_like(matrix)):
        plain[0, 1] = 1
        assert plain.tolist() == [[0, 1], [0, 0]]
