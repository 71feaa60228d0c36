"""What code that was written for NumPy's arrays expects of an expression."""

import numpy as np
import pytest
from support import assert_same, sample

import etlpy as etl

LAZY = {
    "where": lambda x, a: np.where(x > 0, a, x),
    "clip": lambda x, a: np.clip(x, a, 3),
    "isclose": lambda x, a: np.isclose(a, x),
    "concatenate": lambda x, a: np.concatenate([a, x], axis=1),
    "stack": lambda x, a: np.stack((x, a)),
    "dot": lambda x, a: np.dot(x, a.T),
    "roll": lambda x, a: np.roll(x, 1, axis=0),
    "pad": lambda x, a: np.pad(x, 1, mode="edge"),
    "amax": lambda x, a: np.amax(x, 0),
    "nansum": lambda x, a: np.nansum(x, axis=1, keepdims=True),
    "norm": lambda x, a: np.linalg.norm(x, axis=1),
    "round": lambda x, a: np.round(x / 4, 0),
    "split": lambda x, a: np.split(x, 2, 1)[1],
}

IN_NUMPY = {
    "no namesake": lambda x: np.median(x, 0),
    "in a list": lambda x: np.vstack([x, x[0]]),
    "another mode": lambda x: np.pad(x, 1, "maximum"),
    "another option": lambda x: np.sum(x, 0, where=x > 0),
    "another form": lambda x: np.where(x > 0)[1],
    "matrix norm": lambda x: np.linalg.norm(x, 1),
    "another order": lambda x: np.ravel(x, "F"),
}

WRITES = {
    "copyto": lambda x: np.copyto(x, x[::-1] * 2),
    "copyto where": lambda x: np.copyto(x, 7, where=x > 0),
    "lazy out": lambda x: np.clip(x, -1, 1, out=x),
    "out": lambda x: np.median(x, 0, out=x[0]),
    "positional out": lambda x: np.cumsum(x, 0, None, x),
    "fill_diagonal": lambda x: np.fill_diagonal(x, 9),
    "put": lambda x: np.put(x, [0, 5], 9),
    "nan_to_num": lambda x: np.nan_to_num(x, copy=False),
}


@pytest.mark.parametrize("call", LAZY.values(), ids=LAZY)
def test_numpys_functions_stay_lazy_and_take_arrays_by_value(call, device):
    data, other = sample((3, 4)), sample((3, 4), seed=1)
    expected, actual = call(data + 1, other), call(etl.array(data, device=device) + 1, other)
    other[...] = 100
    assert type(actual) is etl.Expr
    assert_same(actual, expected)


@pytest.mark.parametrize("call", IN_NUMPY.values(), ids=IN_NUMPY)
def test_the_rest_run_in_numpy(call, device):
    data = sample((3, 4))
    x = etl.array(data, device=device)
    assert_same(call(x), call(data))
    assert_same(call(x + 1), call(data + 1))


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_numpys_writes_are_assignments(write, device):
    data = sample((3, 4))
    x = etl.array(data, device=device)
    held = x + 1
    write(data)
    write(x)
    assert_same(x, data)
    with pytest.raises(etl.StaleError):
        held.eval()


def test_a_view_that_numpy_makes_cannot_be_written_unseen():
    with pytest.raises(ValueError, match="read-only"):
        np.atleast_2d(etl.ones(3))[0] = 2


def test_asking_numpy_for_a_shape_computes_nothing():
    e = etl.ones((2, 3), "float32") + 1
    with etl.counting() as counts:
        assert (np.shape(e), np.ndim(e), np.size(e), e.itemsize, e.nbytes) == ((2, 3), 2, 6, 4, 24)
    assert not counts


def test_pythons_protocols():
    x = etl.array([[0.25, 1], [2, 3]])
    assert 2 in x and 5 not in x and 4 in x + 1 and None not in x
    assert (round(x.sum()), round(x.sum(), 1), complex(x[1, 1])) == (6, 6.2, 3 + 0j)
    with pytest.raises(TypeError, match="takes a scalar"):
        round(x)


@pytest.mark.parametrize("other", [None, "text"])
def test_nothing_equals_what_is_no_number(other):
    x = etl.arange(2)
    assert_same(x == other, np.array([False, False]))
    assert_same(other != x, np.array([True, True]))


def test_dlpack_shares_a_cpu_tensor(gpu):
    x = etl.arange(6.0).reshape(2, 3).T
    shared = np.from_dlpack(x)
    x += 1
    assert_same(shared, x.numpy())
    with pytest.raises(BufferError, match="cuda"):
        x.to("cuda").__dlpack__(dl_device=(1, 0), copy=False)


def test_take_and_nonzero(device):
    a = sample((3, 4))
    x = etl.array(a, device=device)
    assert_same((x * 2).take(etl.array([2, -1]), 1), (a * 2).take([2, -1], 1))
    assert_same(np.take(x, [[13]], mode="wrap"), np.take(a, [[13]], mode="wrap"))
    assert_same(x[x.nonzero()], a[a.nonzero()])
    assert x.nonzero()[0].device == device


@pytest.mark.parametrize("order", [(), ("C",), ("F",), ("K",)])
def test_a_copy_lies_as_numpys_does(order, device):
    a = sample((2, 3, 4)).transpose(1, 0, 2)
    copy = etl.array(a, device=device).copy(*order)
    assert (copy.strides, copy.device) == (a.copy(*order).strides, device)
    assert_same(copy, a)


def test_eval_needs_an_expression():
    with pytest.raises(TypeError, match="at least one"):
        etl.eval()


@pytest.mark.parametrize("axis", [[0, 1], np.array([0, 1]), range(2)])
def test_any_sequence_names_axes(axis):
    a = sample((2, 3, 4))
    assert_same(etl.sum(a, axis), a.sum((0, 1)))


def test_index_arrays_refuse_masked_arrays():
    x, masked = etl.zeros(4), np.ma.array([1, 2], mask=[0, 1])
    with pytest.raises(TypeError, match="would lose"):
        x[[0, 1]] = masked
    with pytest.raises(TypeError, match="would lose"):
        x[masked] = 1
    assert not x.any()


def test_a_write_through_index_arrays_stales_only_the_box_around_it(device):
    x = etl.zeros((6, 4), device=device)
    above, beside, within = x[:2] + 1, x[:, 2:] + 1, x[3] + 1
    x[[2, -3], :2] = 7
    assert above.sum() + beside.sum() == 20
    assert x.sum() == 28
    with pytest.raises(etl.StaleError):
        within.eval()


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_loses_no_row():
    rows = np.arange(30).reshape(10, 3)
    tensor = etl.array(rows)
    for each in (tensor, rows):
        np.random.default_rng(0).shuffle(each)
    tensor[0][0] = rows[0][0] = -1
    assert_same(tensor, rows)
