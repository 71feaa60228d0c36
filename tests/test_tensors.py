"""Making tensors, viewing them, and reading them back."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy import s_
from support import DTYPES, assert_same, sample

import etlpy as etl

BLOCK = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("zeros", [3]),
        ("zeros", [(2, 0)]),
        ("ones", [(), "int8"]),
        ("ones", [[2, 3], "bool"]),
        ("full", [(2, 3), 7]),
        ("full", [(2, 3), -0.0]),
        ("full", [(2, 3), np.float32(0.1)]),
        ("full", [(2, 3), [1, 2, 3]]),
        ("full", [2, 2.7, "int32"]),
        ("zeros_like", [BLOCK]),
        ("ones_like", [BLOCK, "float16"]),
        ("full_like", [BLOCK.astype("int32"), 2.5]),
        ("arange", [5]),
        ("arange", [1, 2, 0.25]),
        ("linspace", [0, 1, 7]),
        ("eye", [2, 3, 1]),
        ("array", [[[1, 2], [3, 4]], "float32"]),
    ],
)
def test_creation_matches_numpy(function, arguments, device):
    tensor = getattr(etl, function)(*arguments, device=device, name="made")
    assert (type(tensor), tensor.device, tensor.name) == (etl.Tensor, device, "made")
    assert_same(tensor, getattr(np, function)(*arguments))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives_a_round_trip(dtype, device):
    data = sample((3, 5), dtype)
    assert_same(etl.array(data, device=device).to("cpu"), data)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: etl.zeros(-1), ValueError, "negative dimensions"),
        (lambda: etl.zeros(2.5), TypeError, "integer"),
        (lambda: etl.zeros(2, "U3"), TypeError, "no dtype <U3"),
        (lambda: etl.zeros(2, device="tpu"), ValueError, "'tpu'.*cpu.*cuda"),
        (lambda: etl.full(2, 300, "uint8"), OverflowError, "300"),
        (lambda: etl.empty(2**58), MemoryError, "allocate"),
    ],
)
def test_impossible_tensors_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_asarray_shares_memory_both_ways():
    data = np.zeros(3)
    tensor = etl.asarray(data)
    data[0], tensor[1] = 1, 2
    assert data.tolist() == tensor.tolist() == [1, 2, 0]
    assert etl.asarray(tensor) is tensor


@pytest.mark.parametrize(
    "duplicated",
    [
        copy.copy,
        copy.deepcopy,
        lambda tensor: copy.copy(tensor * 1),
        etl.array,
        np.array,
        etl.Tensor.copy,
        etl.Tensor.eval,
        lambda tensor: tensor.to("cpu"),
        lambda tensor: etl.asarray(tensor, "float32"),
    ],
)
def test_a_copy_is_made_at_once(duplicated, device):
    tensor = etl.ones(3, device=device)
    duplicate = duplicated(tensor)
    tensor.fill(2)
    assert (duplicate.tolist(), tensor.tolist()) == ([1, 1, 1], [2, 2, 2])


def test_pickling_keeps_the_elements_the_home_and_the_name(device):
    tensor = pickle.loads(pickle.dumps(etl.array(BLOCK.T, device=device, name="w")))
    assert (tensor.device, tensor.name) == (device, "w")
    assert_same(tensor, BLOCK.T)


def test_memory_given_to_numpy_outlives_its_tensor():
    exported = etl.full(100, 1.0).numpy()
    etl.full(100, 2.0)
    assert_same(exported, np.ones(100))


def test_a_wrapped_array_lives_exactly_as_long_as_it_is_used():
    data = np.ones(100)
    alive, expression = weakref.ref(data), etl.asarray(data) * 2
    del data
    assert alive() is not None
    assert_same(expression, np.full(100, 2.0))
    del expression
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("order", "CF")
def test_new_tensors_keep_the_order_of_their_model(order):
    model, strides = etl.zeros((2, 3, 4), order=order), BLOCK.copy(order).strides
    made = [model, etl.empty_like(model), etl.array(model), (model + 1).eval()]
    assert [tensor.strides for tensor in made] == [strides] * 4


VIEWS = {
    "row": lambda x: x[1],
    "negative index": lambda x: x[-1, -2],
    "numpy index": lambda x: x[np.int64(1)],
    "steps": lambda x: x[:, ::2, 1::2],
    "reversed": lambda x: x[::-1, :, ::-3],
    "new axis": lambda x: x[:, None, 1],
    "ellipsis": lambda x: x[..., 2],
    "element": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, 2:1],
    "past the end": lambda x: x[:, 1:99],
    "view of a view": lambda x: x[::-1].T[1:][..., 0],
    "mT": lambda x: x.mT,
    "transpose": lambda x: x.transpose(1, 0, 2),
    "swapaxes": lambda x: x.swapaxes(0, -1),
    "reshape": lambda x: x.reshape(4, -1),
    "strided reshape": lambda x: x[..., ::2].reshape((6, 2)),
    "ravel": lambda x: x.ravel(),
    "reshape that copies": lambda x: x.T.reshape(-1),
    "ravel that copies": lambda x: x[..., ::2].ravel(),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_read_and_write_what_numpys_do(view, device):
    expected, tensor = BLOCK.copy(), etl.array(BLOCK, device=device)
    assert_same(view(tensor), view(expected))
    for each in (tensor, expected):
        view(each)[...] = -1
    assert_same(tensor, expected)


@pytest.mark.parametrize(
    "key", [s_[[1, 0]], s_[:, [2, 0], 1:], s_[[0, 1], [2, 2]], s_[BLOCK > 20], s_[True]], ids=str
)
def test_index_arrays_and_masks_match_numpy(key, device):
    expected, tensor = BLOCK.copy(), etl.array(BLOCK, device=device)
    assert_same(tensor[key], expected[key])
    tensor[key] = expected[key] = -1
    assert_same(tensor, expected)


def test_expressions_serve_as_indices():
    tensor = etl.arange(6)
    tensor[tensor > 3] = 0
    assert tensor[etl.array([2, 4]) + 1].tolist() == [3, 0]
    assert tensor[tensor[1] + 1].item() == 2


@pytest.mark.parametrize("key", [2, -3, s_[0, 0, 0, 0], 1.0, s_[..., ...], [5], "a"], ids=str)
def test_bad_indices_are_refused(key):
    tensor = etl.array(BLOCK)
    with pytest.raises(IndexError):
        tensor[key]
    with pytest.raises(IndexError):
        tensor[key] = 0
    assert_same(tensor, BLOCK)


def test_a_reshape_must_keep_the_size():
    with pytest.raises(ValueError, match="size 24"):
        etl.array(BLOCK).reshape(5, 5)


@pytest.mark.parametrize("lazily", [False, True])
def test_python_protocols(lazily, device):
    def make(data):
        return etl.array(data, device=device) * 1 if lazily else etl.array(data, device=device)

    assert (float(make(2.5)), int(make(2.5)), make([2.5]).item()) == (2.5, 2, 2.5)
    assert (bool(make(0)), bool(make([3]))) == (False, True)
    assert ("abc"[make(1)], f"{make(2.5):.2f}") == ("b", "2.50")
    assert (len(make(BLOCK)), make(BLOCK).ndim, make(BLOCK).size) == (2, 3, 24)
    assert [row.tolist() for row in make(BLOCK)] == BLOCK.tolist()


@pytest.mark.parametrize(
    ("protocol", "data", "error"),
    [
        (bool, [1, 2], ValueError),
        (len, 1, TypeError),
        (iter, 1, TypeError),
        (range, 1.0, TypeError),
        (hash, [1], TypeError),
    ],
)
def test_python_protocols_refuse_what_numpy_refuses(protocol, data, error):
    with pytest.raises(error):
        protocol(etl.array(data))
