"""Work follows the data: validity flags, and transfers only when a side is stale and needed."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import assert_same

import etlpy as etl

pytestmark = pytest.mark.usefixtures("gpu")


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


class Coherence(RuleBasedStateMachine):
    """Tensors against arrays, and their flags against the sides that ought to be valid."""

    tensor = st.sampled_from(range(4))
    part = st.sampled_from([slice(None), slice(4), slice(4, None), slice(None, None, 2)])

    def __init__(self):
        super().__init__()
        self.arrays = np.arange(32.0).reshape(4, 8)
        homes = ["cpu", "cpu", "cuda", "cuda"]
        pairs = zip(self.arrays, homes, strict=True)
        self.tensors = [etl.array(array, device=home) for array, home in pairs]
        self.valid = [{home} for home in homes]

    @contextmanager
    def fetching(self, side, *needed):
        stale = {index for index in needed if side not in self.valid[index]}
        with transfers(**{"up" if side == "cuda" else "down": len(stale)}):
            yield
        for index in stale:
            self.valid[index].add(side)

    @rule(source=tensor, written=tensor, key=part, block=st.sampled_from([None, "cpu", "cuda"]))
    def assign(self, source, written, key, block):
        x, y = self.tensors[source], self.tensors[written]
        side = block or ("cuda" if "cuda" in (x.device, y.device) else "cpu")
        self.arrays[written, key] = self.arrays[source, key] + 1
        up_to_date = side in self.valid[source] & self.valid[written]
        inside = {None: nullcontext, "cpu": etl.cpu, "cuda": etl.gpu}[block]
        # Whether a partial write needs the rest fetched depends on which bytes are stale.
        predictable = up_to_date or key == slice(None)
        with inside(), self.fetching(side, source) if predictable else nullcontext():
            y[key] = x[key] + 1
        self.valid[source].add(side)
        self.valid[written] = {side}

    @rule(index=tensor)
    def upload(self, index):
        with self.fetching("cuda", index):
            self.tensors[index].ensure_gpu_up_to_date()

    @rule(index=tensor)
    def download(self, index):
        with self.fetching("cpu", index):
            self.tensors[index].ensure_cpu_up_to_date()

    @rule(index=tensor)
    def evict(self, index):
        with self.fetching("cpu", index):
            self.tensors[index].gpu_evict()
        self.valid[index] = {"cpu"}

    @invariant()
    def flags_are_as_modelled(self):
        assert list(map(valid_on, self.tensors)) == self.valid

    @invariant()
    def values_are_numpys(self):
        # Reading part of a tensor leaves its flags as they are.
        halves = [tensor[:4].tolist() + tensor[4:].tolist() for tensor in self.tensors]
        assert halves == self.arrays.tolist()


def test_any_sequence_of_operations_stays_coherent():
    seeded = settings(max_examples=40, derandomize=True, deadline=None)
    run_state_machine_as_test(Coherence, settings=seeded)
