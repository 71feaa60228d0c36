"""Work follows the data: validity flags, and transfers only when a side is stale and needed."""

from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import assert_same

import etlpy as etl
from etlpy import driver
from etlpy.driver.staging import BUFFER_BYTES, BUFFER_COUNT

pytestmark = pytest.mark.usefixtures("gpu")

OTHER = {"cpu": "cuda", "cuda": "cpu"}


def valid_on(tensor):
    flags = {"cpu": tensor.cpu_valid, "cuda": tensor.gpu_valid}
    return {side for side, valid in flags.items() if valid}


@contextmanager
def transfers(up=0, down=0):
    with etl.counting() as counts:
        yield
    assert (counts["gpu:cpu_to_gpu"], counts["gpu:gpu_to_cpu"]) == (up, down)


def test_a_new_tensor_is_valid_only_at_home(device):
    with transfers():
        assert valid_on(etl.ones(4, device=device)) == {device}


def test_a_loop_on_the_gpu_uploads_its_inputs_once_and_never_its_destination():
    x, y = etl.ones(4), etl.zeros(4)
    with transfers(up=1), etl.gpu():
        y[...] = x * 2
        for _ in range(3):
            y += x
    assert (valid_on(x), valid_on(y), y.device) == ({"cpu", "cuda"}, {"cuda"}, "cpu")
    with transfers(down=1):
        assert y.tolist() == y.tolist() == [5] * 4


def test_one_operand_on_the_gpu_takes_the_work_and_the_result_there():
    with transfers(up=1):
        result = (etl.ones(4, device="cuda") + etl.ones(4)).eval()
    assert (result.device, valid_on(result)) == ("cuda", {"cuda"})


@pytest.mark.parametrize("key", [slice(1, 3), slice(None, None, 3)])
def test_a_partial_write_keeps_the_rest(key):
    expected, x = np.arange(4.0), etl.arange(4.0)
    with etl.gpu():
        x[key] = expected[key] = 9
    assert_same(x, expected)


def test_a_write_on_the_cpu_invalidates_the_mirror_even_when_its_plan_is_warm():
    x = etl.zeros(4)
    x.fill(1)
    x.ensure_gpu_up_to_date()
    x.fill(2)
    assert valid_on(x) == {"cpu"}
    with etl.gpu():
        assert (x + 1).tolist() == [3] * 4


def test_evicting_saves_what_only_the_gpu_holds(device):
    x = etl.zeros(4, device=device)
    with etl.gpu():
        x += 1
        with transfers(down=1):
            x.gpu_evict()
        assert valid_on(x) == {"cpu"}
        with transfers(up=1):
            x += 1
    assert x.tolist() == [2] * 4


def test_indexing_an_element_on_the_gpu_does_not_wait():
    x = etl.arange(1.0, 5.0, device="cuda")
    with transfers():
        x[...] = x / x[1]
    assert x.tolist() == [0.5, 1, 1.5, 2]


def test_numpy_of_a_gpu_tensor_is_a_copy():
    x = etl.ones(4, device="cuda")
    x.numpy()[...] = 5
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("make", [etl.asarray, etl.array], ids=["wrapped", "exported"])
def test_shared_memory_is_uploaded_at_each_use_and_written_through(make):
    x = make(np.ones(4))
    with etl.gpu():
        x += 1
        shared = x.numpy()
        x.ensure_gpu_up_to_date()
        shared *= 10
        with transfers(up=1, down=1):
            x += 1
    assert shared.tolist() == [21] * 4


@contextmanager
def elements_moved(up=0, down=0):
    """How many float64 elements the block transfers."""
    gpu = driver.gpu()
    with (
        patch.object(gpu, "upload", wraps=gpu.upload) as uploads,
        patch.object(gpu, "download", wraps=gpu.download) as downloads,
    ):
        yield
    moved = [sum(call.args[2] for call in each.call_args_list) for each in (uploads, downloads)]
    assert moved == [8 * up, 8 * down]


def test_a_view_of_shared_memory_transfers_only_its_range():
    array = np.arange(1000.0)
    x = etl.asarray(array)
    with etl.gpu(), elements_moved(up=10, down=10):
        x[500:510] = x[20:30] * 2
    assert_same(array, np.r_[:500, 40:60:2, 510:1000].astype(float))


def test_many_scattered_ranges_are_fetched_together():
    expected, x, total = np.arange(200.0), etl.arange(200.0), etl.zeros(2, device="cuda")
    for start in range(0, 200, 4):
        total += x[start : start + 2]
    assert x.gpu_valid
    for start in range(0, 200, 4):
        x[start : start + 2] = total
        expected[start : start + 2] = 4900, 4950
    with etl.counting() as counts:
        x.ensure_cpu_up_to_date()
    assert counts["gpu:gpu_to_cpu"] <= 8
    assert_same(x, expected)


def test_an_upload_longer_than_its_buffers_takes_the_values_of_the_moment():
    array = np.arange(BUFFER_BYTES * (BUFFER_COUNT + 2) // 8 + 3)
    x = etl.array(array, device="cuda")
    array += 1
    assert_same(x, array - 1)


class Coherence(RuleBasedStateMachine):
    """Tensors against arrays, and flags and transfers against where each element is valid."""

    tensor = st.sampled_from(range(4))
    part = st.sampled_from([slice(None), slice(4), slice(4, None), slice(2, 5), slice(0, 8, 2)])

    def __init__(self):
        super().__init__()
        self.arrays = np.arange(32.0).reshape(4, 8)
        self.homes = ["cpu", "cpu", "cuda", "cuda"]
        pairs = zip(self.arrays, self.homes, strict=True)
        self.tensors = [etl.array(array, device=home) for array, home in pairs]
        self.valid = [{side: np.full(8, side == home) for side in OTHER} for home in self.homes]
        self.shared = set()

    @contextmanager
    def expecting(self, model):
        self.moved = dict.fromkeys(OTHER, 0)
        model()
        with elements_moved(up=self.moved["cuda"], down=self.moved["cpu"]):
            yield

    def fetch(self, index, side, span=slice(None)):
        self.moved[side] += np.count_nonzero(~self.valid[index][side][span])
        self.valid[index][side][span] = True

    def keep_only(self, index, side):
        self.fetch(index, side)
        self.valid[index][OTHER[side]][:] = False

    @rule(source=tensor, written=tensor, key=part, block=st.sampled_from([None, "cpu", "cuda"]))
    def assign(self, source, written, key, block):
        x, y = self.tensors[source], self.tensors[written]
        side = block or ("cuda" if "cuda" in (x.device, y.device) else "cpu")
        self.arrays[written, key] = self.arrays[source, key] + 1
        span = slice(range(8)[key][0], range(8)[key][-1] + 1)

        def model():
            self.fetch(source, side, span)
            if not key.step:
                self.valid[written][side][span] = True
            self.fetch(written, side, span if written in self.shared else slice(None))
            self.valid[written][OTHER[side]][span] = False
            for index in self.shared:
                self.keep_only(index, self.homes[index])

        inside = {None: nullcontext, "cpu": etl.cpu, "cuda": etl.gpu}[block]
        with inside(), self.expecting(model):
            y[key] = x[key] + 1

    @rule(index=tensor, side=st.sampled_from(["cpu", "cuda"]))
    def ensure(self, index, side):
        x = self.tensors[index]
        with self.expecting(lambda: index in self.shared or self.fetch(index, side)):
            x.ensure_cpu_up_to_date() if side == "cpu" else x.ensure_gpu_up_to_date()

    @rule(index=tensor)
    def evict(self, index):
        with self.expecting(lambda: index in self.shared or self.keep_only(index, "cpu")):
            self.tensors[index].gpu_evict()

    @rule(index=st.sampled_from([1, 3]))
    def write_as_another_library(self, index):
        x = self.tensors[index]
        with self.expecting(lambda: self.keep_only(index, x.device)):
            exported = x.numpy() if x.device == "cpu" else x.__cuda_array_interface__
        self.shared.add(index)
        self.arrays[index] *= -1
        if x.device == "cpu":
            exported *= -1
        else:
            driver.gpu().upload(exported["data"][0], self.arrays[index].ctypes.data, x.nbytes)

    @invariant()
    def flags_are_as_modelled(self):
        whole = [{side for side in OTHER if valid[side].all()} for valid in self.valid]
        assert list(map(valid_on, self.tensors)) == whole
        assert all(whole)

    @invariant()
    def values_are_numpys(self):
        # Reading part of a tensor leaves its flags as they are.
        halves = [tensor[:4].tolist() + tensor[4:].tolist() for tensor in self.tensors]
        assert halves == self.arrays.tolist()


def test_any_sequence_of_operations_stays_coherent():
    seeded = settings(max_examples=60, derandomize=True, deadline=None)
    run_state_machine_as_test(Coherence, settings=seeded)
