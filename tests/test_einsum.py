"""`einsum`, `tensordot` and the outer products, against NumPy."""

import numpy as np
import pytest
from support import EVERY_DTYPE, SEEDS, assert_equal, assert_same, impls_of, sample, samples

import etlpy as etl

EXTENTS = dict(zip("abcdijk", (2, 3, 1, 5, 7, 18, 4), strict=True))


def operands_for(subscripts, dtype="float64"):
    terms = subscripts.split("->")[0].replace("...", "ab").split(",")
    return samples(*(tuple(EXTENTS[label] for label in term) for term in terms), dtype=dtype)


@pytest.mark.parametrize(
    "subscripts",
    [
        *(
            "ij,jk",
            "ij,kj->ki",
            "ij,j",
            "i,j",
            "i,i",
            "ij,ij->i",
            "ii",
            "ii->i",
            "ij->",
            "ji",
            ",ij",
        ),
        *("...ij,...jk", "...i,i->...", "aibd,ajbd->abij", "abij,ijdk", "ija,jka->ika"),
        *("ij,jk,kd->id", "aij,bjk,kk->ba", "iij,jd->di", "i,j,k"),
    ],
)
def test_subscripts(subscripts, any_impl):
    operands = operands_for(subscripts)
    assert_equal(etl.einsum(subscripts, *operands), np.einsum(subscripts, *operands))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_subscripts(seed, device, small_thresholds):
    rng = np.random.default_rng(seed)
    terms = ["".join(rng.choice([*EXTENTS], rng.integers(1, 5))) for _ in range(2 + seed % 2)]
    used = sorted(set("".join(terms)))
    subscripts = f"{','.join(terms)}->{''.join(rng.permutation(used)[: rng.integers(5)])}"
    operands = operands_for(subscripts)
    tensors = [etl.array(each, device=device) for each in operands]
    assert_equal(np.einsum(subscripts, *tensors), np.einsum(subscripts, *operands))


@pytest.mark.parametrize("dtype", [each for each in EVERY_DTYPE if each != "bfloat16"])
@pytest.mark.parametrize("subscripts", ["ij,kj->ik", "ij,ij->i", "ij,k->k"])
def test_every_dtype(subscripts, dtype):
    operands = operands_for(subscripts, dtype)
    assert_equal(etl.einsum(subscripts, *operands), np.einsum(subscripts, *operands))


def test_axes_of_one_broadcast_and_empty_sums_are_zero():
    for shapes in (((3, 1), (4, 5)), ((3, 0), (0, 5)), ((0, 4), (4, 5))):
        assert_equal(etl.einsum("ij,jk", *samples(*shapes)), np.einsum("ij,jk", *samples(*shapes)))


def test_a_rearrangement_is_a_writable_view():
    x = etl.zeros((3, 3))
    np.einsum("ii->i", x)[...] = 1
    assert_same(x, np.eye(3))


def test_a_product_with_an_epilogue_needs_no_copy():
    q, k = map(etl.array, operands_for("aibd,ajbd"))
    plan = etl.explain(etl.relu(etl.einsum("aibd,ajbd->abij", q, k) * 0.5))
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0)


def test_an_epilogue_may_take_the_axes_in_any_order(device):
    a, b, c = samples((3, 5, 4), (3, 4, 6), (5, 18))
    x, w, y = (etl.array(each, device=device) for each in (a, b, c))
    e = (x @ w).transpose(1, 0, 2).reshape(5, 18) + y
    assert (len(etl.explain(y, e).steps), etl.explain(y, e).temporary_bytes) == (1, 0)
    y[...] = e
    assert_equal(y, (a @ b).transpose(1, 0, 2).reshape(5, 18) + c)


@pytest.mark.parametrize("axes", [0, 1, 2, ([0, 2], [2, 1]), (1, 0), ([-1], [0])])
def test_tensordot(axes):
    a, b = samples((4, 4, 4), (4, 4, 4, 2))
    assert_equal(etl.tensordot(a, b, axes), np.tensordot(a, b, axes))


def test_outer_products(kernels):
    a, b = samples((6, 3), (6, 20))
    assert_same(etl.outer(a, b), np.outer(a, b))
    assert_equal(etl.batch_outer(a, b), a.T @ b)


def test_outer_and_dot_are_families_of_their_own():
    a, b = map(etl.array, samples((6, 3), (6, 20)))
    with etl.select(outer="blas", dot="blas"), etl.counting() as counts:
        assert (impls_of(etl.batch_outer(a, b)), impls_of(a.T @ b)) == (["blas"], ["vec"])
        assert etl.dot(b[0], b[1]) == np.array(b[0]) @ np.array(b[1])
    assert counts["impl:blas"] == 1


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ij,jk", r"\(2, 3\) and \(2, 3\).*3 and 2"),
        ("ii,jk", "2 and 3"),
        ("ij", "2 operands"),
        ("i,jk", "'i'.*2 axes"),
        ("ij,ij->k", "result"),
        ("ij,ij->ii", "result"),
        ("i1,ij", "letters"),
    ],
)
def test_bad_subscripts_are_named(subscripts, message):
    with pytest.raises(ValueError, match=f"einsum: .*{message}"):
        etl.einsum(subscripts, sample((2, 3)), sample((2, 3)))
