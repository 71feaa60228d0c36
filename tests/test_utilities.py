"""ETL's predicates, in-place utilities and text forms, on tensors of either order."""

from itertools import product

import numpy as np
import pytest
from support import assert_same, sample

import etlpy as etl

# What each element must be, from its value, its mirror image and its distance above the diagonal.
STRUCTURES = {
    "is_symmetric": lambda x, mirror, above: x == mirror,
    "is_diagonal": lambda x, mirror, above: above == 0 or x == 0,
    "is_lower_triangular": lambda x, mirror, above: above <= 0 or x == 0,
    "is_upper_triangular": lambda x, mirror, above: above >= 0 or x == 0,
    "is_strictly_lower_triangular": lambda x, mirror, above: above < 0 or x == 0,
    "is_strictly_upper_triangular": lambda x, mirror, above: above > 0 or x == 0,
    "is_uni_lower_triangular": lambda x, mirror, above: above < 0 or x == (above == 0),
    "is_uni_upper_triangular": lambda x, mirror, above: above > 0 or x == (above == 0),
    "is_zero": lambda x, mirror, above: x == 0,
    "is_finite": lambda x, mirror, above: abs(x) < np.inf,
}


@pytest.fixture(params=["C", "F"])
def tensor(request):
    return lambda array, device="cpu": etl.array(array, device=device).copy(request.param)


def near_misses(side=3):
    """Matrices with a structure, each changed in one place."""
    ones = np.ones((side, side))
    bases = [0 * ones, np.eye(side), np.tril(ones), np.triu(ones), np.eye(side)[::-1]]
    for base, place, value in product(bases, np.ndindex(side, side), (0, 1, -2, np.nan)):
        changed = base.copy()
        changed[place] = value
        yield changed


@pytest.mark.parametrize("name", STRUCTURES)
def test_structures(name, tensor):
    for a in near_misses():
        expected = all(STRUCTURES[name](a[i, j], a[j, i], j - i) for i, j in np.ndindex(a.shape))
        assert getattr(etl, name)(tensor(a)) is expected, a


def test_triangles_and_permutations(tensor):
    for a in [*near_misses(), np.array([[1.0, 0, 0]] * 3), np.array([[2.0, -1], [-1, 2]])]:
        assert etl.is_triangular(tensor(a)) is not bool(np.tril(a, -1).any() & np.triu(a, 1).any())
        expected = sorted(a.tolist()) == np.eye(len(a))[::-1].tolist()
        assert etl.is_permutation_matrix(tensor(a)) is expected, a


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "complex64"])
def test_other_dtypes_and_devices(dtype, device):
    x = etl.eye(37, dtype=dtype, device=device)
    predicates = (etl.is_uni_lower_triangular, etl.is_permutation_matrix, etl.is_symmetric)
    assert all(holds(x) for holds in predicates) and etl.is_finite(x)
    x[35, 36] = 1
    assert not any(holds(x) for holds in predicates)


def test_a_large_matrix_and_its_mirror_image(device):
    a = sample((130, 130), "complex64")
    for holds, matrix in ((etl.is_symmetric, a + a.T), (etl.is_hermitian, a + a.T.conj())):
        x = etl.array(matrix, device=device)
        assert holds(x)
        x[129, 64] += 1
        assert not holds(x)


def test_only_a_square_matrix_has_a_structure():
    names = [*STRUCTURES][:-2] + ["is_hermitian", "is_triangular", "is_permutation_matrix"]
    for name, shape in product(names, [(), (1,), (2, 3), (2, 2, 2)]):
        assert getattr(etl, name)(np.zeros(shape, complex)) is False


def test_a_hermitian_matrix_is_complex_with_a_real_diagonal():
    assert etl.is_hermitian([[1, 2j], [-2j, 3]])
    assert not etl.is_hermitian([[1, 2j], [2j, 3]])
    assert not etl.is_hermitian([[1j, 2j], [-2j, 3]])
    assert not etl.is_hermitian(np.eye(2))


def test_uniform_and_empty_arrays():
    assert etl.is_uniform(etl.ones((2, 3, 4)) * 3) and etl.is_uniform(5.0)
    assert not any(map(etl.is_uniform, ([1, 1, 2], [np.nan], [])))
    assert etl.is_zero([]) and etl.is_finite([]) and etl.is_diagonal(np.eye(0))


def test_a_predicate_refuses_a_stale_expression():
    x = etl.ones(2)
    e = x - 1
    x += 1
    with pytest.raises(etl.StaleError):
        etl.is_zero(e)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (100.0, 101.0, True),
        (100.0, 103.0, False),
        (0.0, 0.009, True),
        (0.0, 0.011, False),
        (1e-9, 2e-9, False),
        (1e-310, 3e-310, True),
        (1e308, 1.7e308, False),
        (np.inf, np.inf, True),
        (np.inf, 1.0, False),
        (np.nan, np.nan, False),
        (100, 101, True),
        (100j, 100j + 3, False),
    ],
)
def test_approx_equals(a, b, expected):
    assert etl.approx_equals([1, a], [1, b], 0.01) is expected
    assert etl.approx_equals([1, b], [1, a], 0.01) is expected


def test_equality_needs_one_shape(device):
    x = etl.ones((2, 2), device=device)
    assert etl.array_equal(x, x.T * 1) is np.array_equal(x, np.ones((2, 2))) is True
    assert not (etl.array_equal(x, x[0]) or etl.array_equal(x, -x) or etl.approx_equals(x, 1, 1))


def standardised(a, axes):
    return (a - a.mean(axes, keepdims=True)) / a.std(axes, keepdims=True)


# A call on a batch of matrices, and what it leaves there.
UPDATES = {
    "binarize": (lambda x: etl.binarize(x, 1), lambda a: a > 1),
    "normalize_flat": (etl.normalize_flat, lambda a: standardised(a, None)),
    "normalize_sub": (etl.normalize_sub, lambda a: standardised(a, (1, 2))),
    "scale": (lambda x: x.scale_inplace(x[0]), lambda a: a * a[0]),
    "fflip": (lambda x: [each.fflip_inplace() for each in x], lambda a: a[:, ::-1, ::-1]),
    "deep_fflip": (etl.Expr.deep_fflip_inplace, lambda a: a[:, ::-1, ::-1]),
    "deep_transpose": (etl.Expr.deep_transpose_inplace, lambda a: a.mT),
}


@pytest.mark.parametrize(("update", "expected"), UPDATES.values(), ids=UPDATES)
def test_updates(update, expected, tensor, device):
    a = sample((2, 3, 5), "float64")
    x = tensor(a, device)
    update(x)
    np.testing.assert_allclose(x.numpy(), expected(a), rtol=0, atol=1e-14)


def test_equal_elements_normalise_to_zero():
    a = np.array([[0.1] * 3, [1, 2, 3]])
    etl.normalize_sub(a)
    np.testing.assert_allclose(a, [[0, 0, 0], [-(1.5**0.5), 0, 1.5**0.5]], rtol=1e-15)


def test_an_expression_is_updated_as_its_array_would_be():
    e = etl.arange(6).reshape(2, 3) + 1
    e.transpose_inplace()
    etl.binarize(e, 2)
    assert e.tolist() == [[0, 1], [0, 1], [1, 1]]


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (4, 2)])
def test_a_transpose_keeps_its_memory_order_and_name(shape, tensor):
    a = sample(shape)
    x = etl.asarray(tensor(a), name="x")
    before, stale = x.numpy(), x + 1
    x.transpose_inplace()
    assert_same(x, a.T)
    assert np.shares_memory(before, x.numpy()) and x.name == "x"
    assert x.numpy().flags.c_contiguous == before.flags.c_contiguous
    with pytest.raises(etl.StaleError):
        stale.eval()


def test_transposing_a_view_leaves_the_shape_of_its_base():
    x = etl.arange(12).reshape(2, 2, 3)
    x[1].transpose_inplace()
    assert x[1].tolist() == [[6, 9, 7], [10, 8, 11]]


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("shape", [(2, 4), (3,)])
def test_merge_and_dispatch(batch, shape, tensor):
    merge, dispatch = (getattr(etl, "batch_" * len(batch) + name) for name in ("merge", "dispatch"))
    whole, part = sample((*batch, 6, 4)), sample((*batch, *shape), seed=1) + 10
    x, y, length = tensor(whole), tensor(0 * part), np.prod(shape)
    merge(x, tensor(part), 2)
    whole.reshape(*batch, -1)[..., 2 * length : 3 * length] = part.reshape(*batch, -1)
    assert_same(x, whole)
    for source, expected in ((x, part), (x + 1, part + 1)):
        dispatch(y, source, 2)
        assert_same(y, expected)


def test_text(tensor):
    assert etl.to_octave(tensor([[1, 2], [3, 4]])) == "[1,2;3,4]"
    assert etl.to_octave(tensor([0.5, -1 / 3]) * 2) == "[1.000000,-0.666667]"
    assert etl.to_string(tensor(np.arange(4).reshape(2, 2, 1))) == "[[[0]\n[1]]\n[[2]\n[3]]]"
    assert etl.to_string([True, False]) == "[1,0]"
    assert etl.to_octave(1 - 2j) == "[1.000000-2.000000j]"


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: etl.merge(x, x[0], 2), IndexError, "merge: part 2"),
        (lambda x: etl.dispatch(x[0], x, -1), IndexError, "dispatch: part -1"),
        (lambda x: etl.batch_merge(x, x[0], 0), etl.ShapeError, "same first axis"),
        (etl.normalize_flat, TypeError, "int64 cannot hold"),
        (lambda x: etl.binarize(x.tolist(), 0), TypeError, "list"),
        (lambda x: x.scale_inplace(0.5), TypeError, "cannot cast"),
        (lambda x: x[:, ::2].transpose_inplace(), etl.ShapeError, "without gaps"),
        (lambda x: x[0].deep_fflip_inplace(), etl.ShapeError, "at least 2 axes"),
    ],
)
def test_mistakes_change_nothing(mistake, error, message):
    a = sample((2, 5), "int64")
    x = etl.array(a)
    with pytest.raises(error, match=message):
        mistake(x)
    assert_same(x, a)
