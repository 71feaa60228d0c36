"""`matmul` and `batch_matmul`, under each member of their family."""

import numpy as np
import pytest
from support import LAYOUTS, assert_equal, impls_of, samples, special_values, tensors

import etlpy as etl

OWN_KERNELS = ["std", "vec", "cuda"]


@pytest.fixture(params=[*OWN_KERNELS, "blas", "cublas"])
def member(request):
    if needed := {"cuda": "gpu", "cublas": "real_gpu"}.get(request.param):
        request.getfixturevalue(needed)
    with etl.select(gemm=request.param):
        yield request.param


@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("sizes", [(9, 4, 4, 4), (3, 7, 5, 3), (2, 19, 33, 70)], ids=str)
def test_batch_matmul_transposes_without_a_copy(sizes, trans_a, trans_b, member, small_thresholds):
    batch, rows, depth, columns = sizes
    a, b = samples((batch, rows, depth), (batch, depth, columns))
    stored = [a.mT.copy() if trans_a else a, b.mT.copy() if trans_b else b]
    product = etl.batch_matmul(*stored, trans_a, trans_b)
    assert (impls_of(product), etl.explain(product).temporary_bytes) == ([member], 0)
    assert_equal(product, a @ b)


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 1), (1, 1)],
        [(5, 1), (1, 6)],
        [(16, 16), (16, 16)],
        [(65, 31), (31, 130)],
        [(37,), (37,)],
        [(5, 37), (37,)],
        [(37,), (37, 5)],
        [(3, 5, 4), (4,)],
        [(4,), (3, 4, 5)],
        [(3, 5, 4), (4, 6)],
        [(5, 4), (3, 4, 6)],
        [(2, 1, 5, 4), (3, 4, 6)],
        [(0, 5, 4), (0, 4, 6)],
        [(0, 4), (4, 6)],
        [(5, 4), (4, 0)],
    ],
    ids=str,
)
def test_matmul_has_numpys_shapes(shapes, member, small_thresholds):
    a, b = samples(*shapes, dtype="float64")
    assert_equal(etl.matmul(a, b), a @ b)


@pytest.mark.parametrize("member", [*OWN_KERNELS, "blas"], indirect=True)
def test_an_empty_inner_axis_gives_zeros(member):
    y = etl.ones((2, 3, 4))
    y[...] = etl.batch_matmul(np.ones((2, 3, 0)), np.ones((2, 0, 4)))
    assert_equal(y, np.zeros((2, 3, 4)))


def test_a_transposed_operand_too_deep_to_pack(member):
    a, b = samples((3, 9000), (20, 9000))
    assert_equal(etl.matmul(a, b.T), a @ b.T)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, member):
    a, b, y = samples((2, 6, 8), (2, 8, 12), (2, 6, 12))
    y = layout(y)
    etl.assign(y, etl.batch_matmul(layout(a), layout(b)))
    assert_equal(y.astype("float32"), a @ b)


def test_a_transposed_destination_and_a_broadcast_operand(member):
    a, row, y = samples((2, 6, 8), 12, (2, 12, 6))
    b = np.broadcast_to(row, (2, 8, 12))
    etl.assign(y.mT, etl.batch_matmul(a, b))
    assert_equal(y.mT, a @ b)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float32", "float16", "complex64", "int8", "bool"])
@pytest.mark.parametrize(
    "sizes", [(13, 3, 65537), (50, 3, 3), (20, 5, 1), (3, 50, 3), (11, 19, 37)], ids=str
)
def test_thin_products_on_the_gpu(sizes, dtype, order, gpu, rng):
    shapes = sizes[:2], sizes[1:], sizes[::2]
    a, b, y = (rng.integers(-2, 3, shape).astype(dtype, order) for shape in shapes)
    expected = a @ b + y
    with etl.select(gemm="cuda"):
        etl.assign(y, etl.matmul(a, b) + y)
    assert_equal(y, expected)


@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("int8", "float32")], ids=str)
def test_mixed_dtypes_promote(dtypes, member):
    a, b = map(np.astype, samples((5, 7), (7, 9)), dtypes)
    assert_equal(etl.matmul(a, b), a @ b)


@pytest.mark.parametrize("member", OWN_KERNELS, indirect=True)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64"])
def test_integers_wrap_around(dtype, member, rng):
    a, b = (rng.choice(special_values(dtype), shape) for shape in [(5, 3), (3, 9)])
    assert_equal(etl.matmul(a, b), a @ b)


@pytest.mark.parametrize("member", [*OWN_KERNELS, "cublas"], indirect=True)
def test_float16_accumulates_in_float32(member):
    # A float16 sum of ones would stop at 2048.
    a, b = np.ones((3, 3000), "float16"), np.ones((3000, 5), "float16")
    assert_equal(etl.matmul(a, b), np.full((3, 5), 3000, "float16"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_errors_are_those_of_the_dtype(dtype, member, rng):
    a, b = rng.normal(size=(2, 64, 64)).astype(dtype)
    error = abs(etl.matmul(a, b).numpy() - a.astype(np.longdouble) @ b)
    assert (error <= 8 * np.finfo(dtype).eps * (abs(a) @ abs(b))).all()


def test_infinities_stay_in_their_own_row_and_column(member):
    a, b = np.ones((2, 7, 5), "float32"), np.ones((2, 5, 3), "float32")
    a[1, 0, 0], b[0, -1, -1], b[1, 0, 1] = np.inf, np.nan, 0
    with np.errstate(invalid="ignore"):
        assert_equal(etl.batch_matmul(a, b), (a[..., None] * b[:, None]).sum(2))


def test_the_thread_count_changes_no_bit(three_threads, rng):
    a, b = rng.normal(size=(2, 50, 50))
    assert_equal(etl.parallel(etl.matmul(a, b)), etl.serial(etl.matmul(a, b)).numpy())


PROGRAMS = {
    "bias and relu": lambda a, b, c: np.maximum(a @ b + c[0], 0),
    "costly epilogue": lambda a, b, c: np.sqrt(abs(a @ b)) / 3 - c.T,
    "other dtype": lambda a, b, c: a @ b > c[:, :1],
    "broadcast result": lambda a, b, c: a @ b[0] + c,
    "computed operands": lambda a, b, c: (a + 1) @ -b,
    "chain": lambda a, b, c: a @ b @ c,
    "two products": lambda a, b, c: a @ b - b @ c,
    "equal products": lambda a, b, c: (a @ b) * (a @ b),
    "square": lambda a, b, c: a @ a,
    "residual": lambda a, b, c: b @ c + a,
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_products_within_expressions_that_overwrite_an_operand(program, member):
    arrays = samples(*[(11, 11)] * 3)
    expected = program(*arrays)
    assert_equal(program(*tensors(*arrays)), expected)
    for position in (0, 1):
        operands = tensors(*arrays)
        operands[position][...] = program(*operands)
        assert_equal(operands[position], expected.astype("float32"))


def test_an_epilogue_needs_no_temporary(member):
    a, b, bias = samples((11, 11), (11, 11), 11)
    plan = etl.explain(etl.relu(etl.matmul(a, b) + bias))
    assert (len(plan.steps), plan.temporary_bytes) == (1 if member in ("vec", "cuda") else 2, 0)


def test_in_place_matmul(member):
    a, b = samples((11, 11), (11, 11))
    tensor, expected = etl.asarray(a), a @ b
    tensor @= b
    assert_equal(a, expected)


@pytest.mark.parametrize(
    ("shapes", "flags", "message"),
    [
        ([(1, 3, 2), (1, 4, 5)], [True, False], r"Dimension mismatch: trans\(A\): 2 3, B: 4 5"),
        ([(1, 2, 3), (1, 5, 4)], [False, True], r"Dimension mismatch: A: 2 3, trans\(B\): 4 5"),
        ([(0, 2, 3), (0, 4, 5)], [], "Dimension mismatch"),
        ([(2, 3), (1, 3, 4)], [], r"\(2, 3\).*3 axes"),
        ([(1, 2, 3), (5, 3, 4)], [], "batch of 1 and B of 5.*use @"),
    ],
)
def test_batch_matmul_refuses_bad_shapes(shapes, flags, message):
    with pytest.raises(etl.ShapeError, match=f"batch_matmul: .*{message}"):
        etl.batch_matmul(*samples(*shapes), *flags)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3), (2, 3)], r"inner sizes 3 and 2.*a \* b"),
        ([(3,), (4,)], "inner sizes 3 and 4"),
        ([(), (3,)], "scalar operand"),
        ([(2, 3, 3), (4, 3, 3)], r"batch.*\(2,\) and \(4,\)"),
    ],
)
def test_matmul_refuses_bad_shapes(shapes, message):
    with pytest.raises(etl.ShapeError, match=f"matmul: .*{message}"):
        etl.matmul(*samples(*shapes))


def test_only_batch_matmul_needs_a_destination_of_its_exact_shape():
    a, y = etl.ones((1, 2, 2)), etl.zeros((3, 2, 2))
    y[...] = a @ a
    with pytest.raises(etl.ShapeError, match=r"batch_matmul.*\(1, 2, 2\).*\(3, 2, 2\)"):
        y[...] = etl.batch_matmul(a, -a)
    assert_equal(y, np.full((3, 2, 2), 2.0))
