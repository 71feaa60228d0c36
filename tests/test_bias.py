"""ETL's and Marian's bias additions, under each member of their family."""

import numpy as np
import pytest
from support import LAYOUTS, assert_same, impls_of, samples, tensors

import etlpy as etl

OWN_KERNELS = ["std", "vec", "cuda"]


@pytest.fixture(params=[*OWN_KERNELS, "cudnn"])
def member(request):
    if needed := {"cuda": "gpu", "cudnn": "real_gpu"}.get(request.param):
        request.getfixturevalue(needed)
    with etl.select(bias_add=request.param):
        yield request.param


def biased(x, b):
    return x + b.reshape(-1, *[1] * (x.ndim - 2))


def bias_add_nd(x, b):
    return (etl.bias_add_2d if x.ndim == 2 else etl.bias_add_4d)(x, b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (5, 1), (9, 67), (2, 3, 4, 8), (3, 5, 7, 7), (1, 4, 1, 1), (2, 1, 3, 3), (3, 3, 3, 3)],
    ids=str,
)
def test_the_bias_follows_axis_one(shape, dtype, member, small_thresholds):
    x, b = samples(shape, shape[1], dtype=dtype)
    with etl.counting() as counts:
        assert_same(bias_add_nd(x, b), biased(x, b))
    assert counts[f"impl:{member}"] == counts["temp:assign"] == 1


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 3, 2, 2), (2, 3, 0, 2)], ids=str)
def test_empty_inputs(shape, member):
    x, b = samples(shape, shape[1])
    assert_same(bias_add_nd(x, b), x)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_any_axis(axis, member):
    x, b = samples((4, 4, 4), 4)
    assert_same(etl.bias_add(x, b, axis), (x.swapaxes(axis, -1) + b).swapaxes(axis, -1))


def test_only_the_size_of_marians_bias_matters(member):
    x, b = samples((2, 5, 6), (2, 3))
    assert_same(etl.bias_add(x, b), x + b.ravel())


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, member):
    x, b, y = samples((2, 3, 5, 7), 3, (2, 3, 5, 7))
    y = layout(y)
    etl.assign(y, etl.bias_add_4d(layout(x), layout(b)))
    assert_same(y.astype("float32"), biased(x, b))


@pytest.mark.parametrize("member", OWN_KERNELS, indirect=True)
@pytest.mark.parametrize(
    "dtypes", [("float16", "float16"), ("float32", "float64"), ("int8", "uint8")], ids=str
)
def test_dtypes_promote(dtypes, member):
    x, b = map(np.astype, samples((2, 3, 5, 7), 3), dtypes)
    assert_same(etl.bias_add_4d(x, b), biased(x, b))


def test_between_other_operations(member):
    x, b = samples((2, 3, 5, 7), 3)
    e = etl.abs(etl.bias_add_4d(etl.multiply(x, 2), etl.negative(b))) * 0.5
    assert len(impls_of(e)) == (1 if member in ("vec", "cuda") else 4)
    assert_same(e, abs(biased(x * 2, -b)) * 0.5)


def test_one_bias_along_two_axes(member):
    x, b = samples((5, 5), 5)
    (bias,) = tensors(b)
    assert_same(
        etl.bias_add_2d(x, bias * 2) + etl.bias_add(x, bias * 2, 0), 2 * (x + b + b[:, None])
    )


def test_the_destination_may_hold_the_operands(member):
    (data,) = samples((9, 9))
    x, y = tensors(data, data)
    x[...] = etl.bias_add_2d(x, x[0])
    y[...] = etl.bias_add_2d(y, data[0]) - y
    assert_same(x, data + data[0])
    assert_same(y, data + data[0] - data)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_bias_and_relu_in_place_is_one_pass(dtype, device):
    data, bias = samples((4, 5, 33), 33, dtype=dtype)
    x, b = tensors(data, bias, device=device)
    plan = etl.explain(x, etl.relu(etl.bias_add(x, b)))
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0)
    x[...] = etl.relu(etl.bias_add(x, b))
    assert_same(x, np.maximum(data + bias, 0))


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (etl.bias_add_2d, [(2, 3, 4), 3], r"\(2, 3, 4\).*2 axes"),
        (etl.bias_add_4d, [(2, 3), 3], r"\(2, 3\).*4 axes"),
        (etl.bias_add_2d, [(2, 3), 2], r"\(2,\).*\(2, 3\).*\(3,\)"),
        (etl.bias_add_2d, [(2, 3), (1, 3)], r"\(1, 3\)"),
        (etl.bias_add_4d, [(2, 3, 4, 5), 5], r"\(5,\).*axis 1.*bias_add\(x, b, axis\)"),
        (etl.bias_add, [(2, 3), 1], r"\(1,\).*\(3,\)"),
        (etl.bias_add, [(), 1], "no axis -1"),
    ],
)
def test_bad_shapes_are_refused_where_written(function, shapes, message):
    with pytest.raises(etl.ShapeError, match=f"{function.__name__}: .*{message}"):
        function(*samples(*shapes))


def test_the_destination_must_have_the_exact_shape():
    y = etl.zeros((4, 3))
    with pytest.raises(etl.ShapeError, match=r"bias_add_2d.*\(1, 3\).*\(4, 3\)"):
        y[...] = etl.bias_add_2d(etl.ones((1, 3)), etl.ones(3))
    assert not y.numpy().any()
