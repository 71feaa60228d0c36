"""Destinations, in-place operators, and operands that overlap them."""

import operator

import numpy as np
import pytest
from numpy import s_
from support import assert_same, sample, samples, tensors

import etlpy as etl


@pytest.mark.parametrize(
    "value", [2.7, True, np.float32(-2.7), [1.5, 2, 3], np.array([[1], [2]]), np.ones((1, 1, 2, 3))]
)
def test_a_value_is_broadcast_and_cast_as_in_numpy(value, device):
    expected, tensor = np.zeros((2, 3), "int32"), etl.zeros((2, 3), "int32", device=device)
    tensor[...] = expected[...] = value
    assert_same(tensor, expected)


def test_item_assignment_casts_an_expression_across_kinds(impl):
    y = etl.zeros(3, "int16")
    y[...] = etl.array([-1.4, 0.3, 2.9]) * 2
    assert_same(y, np.array([-2, 0, 5], "int16"))


def test_assign_narrows_within_a_kind_into_a_numpy_array(impl):
    y = np.zeros(4, "float32")
    etl.assign(y[1:3], etl.array([1.0, 2.0]) / 3)
    assert_same(y, np.array([0, 1 / 3, 2 / 3, 0], "float32"))


REFUSALS = {
    "shape": (lambda y: etl.assign(y, y[:2] + 1), etl.ShapeError, r"\(2,\).*\(3,\).*eval"),
    "rank": (lambda y: operator.setitem(y, ..., y[:, None] + y), etl.ShapeError, r"\(3, 3\)"),
    "growth": (lambda y: operator.iadd(y, y[:, None]), etl.ShapeError, r"\+=.*\(3, 3\).*x = x"),
    "cast": (lambda y: etl.assign(y, y / 2), TypeError, "assign.*float64.*int8.*astype"),
    "scalar cast": (lambda y: etl.assign(y, 0.5), TypeError, "float64.*int8"),
    "in-place cast": (lambda y: operator.itruediv(y, 2), TypeError, "/=.*float64.*int8"),
    "range": (lambda y: y.fill(128), OverflowError, "128"),
    "nan": (lambda y: y.fill(float("nan")), ValueError, "NaN"),
    "count": (lambda y: etl.assign((y, y.copy()), (1,)), ValueError, "2 destinations"),
    "shared": (lambda y: etl.assign((y[:2], y[1:]), (1, 2)), ValueError, "share memory"),
    "second shape": (lambda y: etl.assign((y, y[:2].copy()), (1, y)), etl.ShapeError, r"\(2,\)"),
    "list": (lambda y: etl.assign((y, [0]), (1, 1)), TypeError, "list has no array memory"),
    "lists": (lambda y: etl.assign([y, y[:2]], [1, 2]), TypeError, "use tuples"),
    "second read-only": (
        lambda y: etl.assign((y, np.frombuffer(bytes(8))), (1, 1)),
        ValueError,
        "read-only.*copy",
    ),
}


@pytest.mark.parametrize(("write", "error", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_assignment_changes_nothing(write, error, message):
    y = etl.array([5, 6, 7], "int8")
    held = +y
    with pytest.raises(error, match=message):
        write(y)
    assert y.tolist() == held.tolist() == [5, 6, 7]


@pytest.mark.parametrize("view", [lambda y: y, lambda y: y[1:], lambda y: y.reshape(2, 2).T])
def test_read_only_memory_stays_so_after_the_same_assignment_has_run(view):
    writable, frozen = np.zeros((2, 4))
    frozen.flags.writeable = False
    view(etl.asarray(writable)).fill(1)
    with pytest.raises(ValueError, match="read-only"):
        view(etl.asarray(frozen)).fill(1)
    assert not frozen.any()
    assert not view(etl.asarray(frozen)).numpy().flags.writeable


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod"])
def test_in_place_operators_write_through_to_the_memory(name, impl):
    update, operand = getattr(operator, name), np.linspace(1, 2, 37)
    actual, expected = sample((3, 37)), sample((3, 37))
    tensor = etl.asarray(actual)
    assert update(tensor, etl.array(operand) * 2) is tensor
    assert_same(actual, update(expected, operand * 2))


def test_updating_a_slice_is_one_pass():
    y = etl.zeros(5)
    with etl.counting() as counts:
        y[1:-1] += 2
    y[0] -= 1
    assert (y.tolist(), counts["impl:vec"]) == ([-1, 2, 2, 2, 0], 1)


# A destination, and an operand in the same matrix.
OVERLAPS = {
    "identical": (lambda m: m, lambda m: m[...], False),
    "halves": (lambda m: m[:35], lambda m: m[35:], False),
    "side by side": (lambda m: m[:, :35], lambda m: m[:, 35:], False),
    "interleaved": (lambda m: m[:, ::2], lambda m: m[:, 1::2], False),
    "shifted forward": (lambda m: m[:, 1:], lambda m: m[:, :-1], True),
    "shifted back": (lambda m: m[:-1], lambda m: m[1:], True),
    "reversed": (lambda m: m, lambda m: m[::-1, ::-1], True),
    "transposed": (lambda m: m, lambda m: m.T, True),
    "own row": (lambda m: m, lambda m: m[0], True),
    "own column": (lambda m: m, lambda m: m[:, :1], True),
    "own element": (lambda m: m, lambda m: m[0, 1, ...], True),
    "compacted": (lambda m: m[:35], lambda m: m[::2], True),
}


@pytest.mark.parametrize(("target", "source", "staged"), OVERLAPS.values(), ids=OVERLAPS)
def test_the_right_side_is_read_before_anything_is_written(
    target, source, staged, impl, small_thresholds
):
    expected = np.arange(4900, dtype="float32").reshape(70, 70)
    matrix = etl.array(expected)
    plan = etl.explain(target(matrix), source(matrix) + 1)
    assert (plan.temporary_bytes > 0) == staged
    for m in (matrix, expected):
        target(m)[...] = source(m) + 1
        operator.iadd(target(m), source(m))
        target(m)[...] = source(m)
    assert_same(matrix, expected)


def test_overlap_is_checked_on_every_call(impl):
    expected = np.arange(300.0)
    tensor = etl.array(expected)
    for key in (s_[200:], s_[:100], s_[2:102]):
        for x in (tensor, expected):
            x[key] = x[:100] * 2
    assert_same(tensor, expected)


def test_overlap_is_found_between_wraps_of_different_dtypes(impl):
    memory = np.arange(200, dtype="int32")
    etl.asarray(memory.view("float64"))[...] = etl.asarray(memory[:100]) + 1
    assert_same(memory.view("float64"), np.arange(100.0) + 1)


def test_several_values_are_assigned_in_one_pass(impl):
    a, b, g = samples(99, 99, 99)
    m, v, gradient = tensors(a, b, g)
    with etl.counting() as counts:
        etl.assign((m, v), (v + gradient, m * gradient))
    assert counts[f"impl:{impl}"] == 1
    assert_same(m, b + g)
    assert_same(v, a * g)


def test_destinations_of_different_shapes_are_assigned_simultaneously(impl):
    a, b = samples((4, 9), 9)
    matrix, row = tensors(a, b)
    etl.assign((row, matrix), (matrix[0] * 2, matrix + row))
    assert_same(row, a[0] * 2)
    assert_same(matrix, a + b)


def test_rows_swap(impl):
    m = etl.arange(6).reshape(2, 3)
    etl.assign((m[0], m[1]), (m[1], m[0]))
    assert m.tolist() == [[3, 4, 5], [0, 1, 2]]


def test_eval_gives_each_value_its_own_tensor(impl):
    x = etl.arange(3)
    doubled = x * 2
    results = etl.eval(doubled, doubled, x, x[:1] > 0, x[:0], 2.5)
    results[0].fill(9)
    x.fill(9)
    assert [each.tolist() for each in results[1:]] == [[0, 2, 4], [0, 1, 2], [False], [], 2.5]


def test_a_fused_assignment_allocates_nothing():
    a, b, y = tensors(*samples(999, 999, 999))
    with etl.counting() as counts:
        y[...] = etl.relu(a * b + y) / 2
    assert (counts["cpu:allocate"], counts["impl:vec"]) == (0, 1)


def test_a_scalar_that_a_signed_destination_cannot_hold_is_refused(device):
    y, source = etl.ones(2, "int8", device=device), etl.array([250], "uint8", device=device)
    for value in (np.uint8(250), source[0], source.sum() + 1):
        with pytest.raises(OverflowError):
            y[...] = value
    assert y.tolist() == [1, 1]
    y[...] = source
    assert y.tolist() == [-6, -6]
