"""Memory shared through DLPack and the CUDA array interface, with stand-ins for the libraries."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from support import EVERY_DTYPE, assert_same, sample

import etlpy as etl
from etlpy import driver


class ByDlpack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class ByOldDlpack:
    def __init__(self, tensor):
        self.__dlpack__ = lambda stream: tensor.__dlpack__(stream=stream)
        self.__dlpack_device__ = tensor.__dlpack_device__


class ByInterface:
    def __init__(self, tensor, **changes):
        self.owner, self.__cuda_array_interface__ = (
            tensor,
            tensor.__cuda_array_interface__ | changes,
        )


class Foreign:
    """GPU memory that etlpy did not allocate."""

    def __init__(self, array, **changes):
        address, self.owner = driver.gpu().allocate(array.nbytes)
        driver.gpu().upload(address, array.ctypes.data, array.nbytes)
        interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (address, False)}
        self.__cuda_array_interface__ = interface | changes

    def tolist(self):
        interface = self.__cuda_array_interface__
        array = np.empty(interface["shape"], interface["typestr"])
        driver.gpu().download(array.ctypes.data, interface["data"][0], array.nbytes)
        return array.tolist()


PROTOCOLS = [ByDlpack, ByOldDlpack, ByInterface]
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1, 1::2],
    lambda x: x[:0],
    lambda x: x[1, 2, ...],
]


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_every_dtype_passes_through_dlpack(dtype, gpu):
    array = sample((2, 3), dtype)
    assert_same(etl.asarray(ByDlpack(etl.array(array, device="cuda"))), array)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("moved", [False, True])
def test_a_tensor_comes_back_as_a_view_of_itself(protocol, view, moved, gpu):
    array = sample((3, 4))
    x = etl.array(array, device="cuda")
    if moved:
        x.gpu_evict()
        _in_its_old_place = etl.zeros_like(x)
    wrapped = etl.asarray(protocol(view(x)))
    wrapped[...] = wrapped + 1
    view(array)[...] += 1
    assert wrapped.device == "cuda"
    assert_same(x, array)


def test_two_wraps_of_one_buffer_are_one_storage(gpu):
    foreign = Foreign(np.arange(4000.0))
    start = foreign.__cuda_array_interface__["data"][0]
    front, back = (
        etl.asarray(SimpleNamespace(owner=foreign, __cuda_array_interface__=interface))
        for at in (start, start + 8)
        for interface in [{"shape": (3999,), "typestr": "<f8", "data": (at, False)}]
    )
    before = front + 1
    back[...] = front
    assert foreign.tolist() == [0, *range(3999)]
    with pytest.raises(etl.StaleError):
        before.eval()


def test_functions_operators_and_assignments_take_gpu_arrays(gpu):
    a, b, y = Foreign(np.arange(3.0)), Foreign(np.zeros(3)), etl.zeros(3, device="cuda")
    with etl.counting() as counts:
        etl.assign(b, etl.square(a))
        y[...] = b
        by_value, copy = y + a, etl.array(a, "float32")
        etl.assign((a, y), (by_value, by_value))
    assert counts["gpu:cpu_to_gpu"] == counts["gpu:gpu_to_cpu"] == 0
    assert (a.tolist(), b.tolist(), copy.tolist()) == ([0, 2, 6], [0, 1, 4], [0, 1, 2])
    assert (copy.device, etl.asarray(a, device="cpu").device) == ("cuda", "cpu")


def test_work_on_the_cpu_is_written_through_and_no_mirror_is_trusted(gpu):
    foreign = Foreign(np.zeros(3))
    x, fives = etl.asarray(foreign), np.full(3, 5.0)
    with etl.cpu():
        x += 1
    assert foreign.tolist() == x.tolist() == [1] * 3
    x.ensure_cpu_up_to_date()
    x.gpu_evict()
    driver.gpu().upload(foreign.__cuda_array_interface__["data"][0], fives.ctypes.data, 24)
    assert x.tolist() == [5] * 3


def test_a_write_that_numpy_makes_on_the_host_is_written_through(gpu):
    foreign = Foreign(np.zeros(3))
    etl.asarray(foreign)[True, [1]] = 7
    assert foreign.tolist() == [0, 7, 0]


def test_read_only_and_masked_arrays_are_respected(gpu):
    x = etl.ones(3, device="cuda")
    read_only = etl.asarray(ByInterface(x, data=(x.__cuda_array_interface__["data"][0], True)))
    for destination in (read_only, ByDlpack(read_only), ByInterface(read_only)):
        with pytest.raises(ValueError, match="read-only"):
            etl.assign(destination, 2)
    with pytest.raises(TypeError, match="mask"):
        etl.asarray(ByInterface(x, mask=x))


def test_only_a_gpu_tensor_has_the_cuda_interface():
    assert not hasattr(etl.ones(3), "__cuda_array_interface__")


def test_numpy_can_ask_for_a_copy_on_the_host(gpu):
    assert_same(np.from_dlpack(etl.ones(3, device="cuda"), device="cpu"), np.ones(3))


def test_streams_are_ordered_in_both_directions(api):
    etl.assign(Foreign(np.zeros(3), stream=10), 1)
    assert api.waits == [(0, 10), (10, 0)]
    api.waits.clear()
    x = etl.ones(3, device="cuda")
    for stream in (20, -1, 1, None):
        x.__dlpack__(stream=stream)
    assert api.waits == [(20, 0)]


def test_an_array_on_a_second_gpu_is_refused(api):
    etl.ones(3, device="cuda:0")
    with pytest.raises(etl.DeviceError, match="cannot use cuda:1"):
        etl.asarray(SimpleNamespace(__dlpack_device__=lambda: (2, 1)))


def test_a_borrowed_array_lives_until_its_readers_have_run(api):
    foreign = Foreign(np.zeros(3))
    alive, api.is_busy = weakref.ref(foreign), True
    etl.exp(foreign).eval()
    del foreign
    assert alive()
    etl.synchronize()
    assert not alive()


def test_lent_memory_is_reused_only_after_the_device_has_been_waited_for(api):
    addresses, api.is_busy = [], True
    for _ in range(500):
        address = etl.empty(3, device="cuda").__cuda_array_interface__["data"][0]
        assert not (api.is_busy and address in addresses)
        addresses.append(address)
    assert len(set(addresses)) < 100


@pytest.mark.parametrize("use", [etl.asarray, etl.array, etl.exp, lambda t: etl.ones(2) + t])
def test_a_tensor_that_requires_a_gradient_is_refused(use, torch):
    with pytest.raises(TypeError, match="detach"):
        use(torch.nn.Parameter(torch.ones(2)))


def test_bfloat16_is_shared_with_pytorch_on_the_host(torch):
    theirs = torch.ones(2, 3, dtype=torch.bfloat16).T
    etl.assign(theirs, etl.add(theirs, theirs))
    back = torch.from_dlpack(etl.asarray(theirs))
    assert (back.dtype, back.data_ptr()) == (torch.bfloat16, theirs.data_ptr())
    assert back.tolist() == [[2, 2]] * 3


def test_an_expression_has_a_device_moves_and_is_exported(device):
    doubled = etl.array([1.0, 2.0], device=device) * 2
    assert doubled.device == device
    assert (doubled.to("cpu").device, doubled.to("cpu").tolist()) == ("cpu", [2, 4])
    assert np.from_dlpack(doubled, device="cpu").tolist() == [2, 4]
