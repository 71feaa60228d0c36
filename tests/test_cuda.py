"""The GPU's kernels: their index logic, their machine code, and life without a GPU."""

import gc
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import numpy as np
import pytest
from simulated_gpu import connected_to, simulated_gpu
from support import (
    EVERY_DTYPE,
    INEXACT,
    LAYOUTS,
    assert_same,
    impls_of,
    in_new_process,
    sample,
    samples,
    tensors,
)

import etlpy as etl
from etlpy import driver
from etlpy.codegen.emitter import Emitter
from etlpy.ops.declare import ELEMENTWISE
from etlpy.targets.cuda import maps, products, rows, windows
from etlpy.targets.cuda.emitter import CudaEmitter

HOPPER = (9, 0)

needs_extra = pytest.mark.skipif(not driver.is_installed("numba_cuda"), reason="needs numba-cuda")


@pytest.mark.parametrize("dtype", ["int8", *INEXACT])
def test_every_length_and_alignment_is_written_exactly(dtype, gpu):
    source = sample(4200, dtype)
    x = etl.array(source, device="cuda")
    for start, length in product([0, 1, 4], [*range(18), 1023, 1024, 1025, 4097]):
        actual, expected = etl.zeros_like(x), np.zeros_like(source)
        actual[start : start + length] = x[:length] + 9
        expected[start : start + length] = source[:length] + 9
        assert_same(actual, expected)


@pytest.mark.parametrize("columns", [7, 16])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, columns, gpu):
    a, b, y = samples((3, 23, columns), (23, 1), (3, 23, columns))
    y = layout(y)
    with etl.gpu():
        etl.assign(y, etl.multiply(layout(a), b) + a[0, 0])
    assert_same(y.astype("float32"), a * b + a[0, 0])


def test_the_kernels_for_huge_arrays_find_the_same_elements(gpu, monkeypatch, small_thresholds):
    for module in (maps, products, rows, windows):
        monkeypatch.setattr(module, "NARROW_INDICES", 0)
    a, b = samples((3, 5, 7), (7, 7))
    x, y = tensors(a, b, device="cuda")
    assert_same(x + y[0], a + b[0])
    assert_same(x @ y + 1, a @ b + 1)
    assert_same(x.max(1), a.max(1))
    assert_same(etl.max_pool_2d(x, (5, 1)), a.max(1, keepdims=True))


def test_a_gpu_tensor_is_used_from_many_threads(gpu):
    x = etl.ones(1000, device="cuda")

    def work(k):
        return all((x * k).tolist() == [k] * 1000 for _ in range(50))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_memory_that_dies_in_a_garbage_cycle_is_safe_to_reuse(gpu):
    cycles = [[etl.zeros(1000, device="cuda")] for _ in range(20)]
    for cycle in cycles:
        cycle.append(cycle)
    del cycles, cycle
    gc.collect()
    fresh = [etl.full(1000, float(number), device="cuda") for number in range(60)]
    assert [tensor.tolist()[-1] for tensor in fresh] == list(range(60))


def test_running_out_of_gpu_memory_leaves_the_gpu_usable(real_gpu):
    with pytest.raises(MemoryError, match="no room"):
        etl.empty(2**42, device="cuda")
    assert (etl.ones(2, device="cuda") + 1).tolist() == [2, 2]


def use_the_gpu_after_fork():
    x = etl.ones(2, device="cuda")
    if not os.fork():
        try:
            (x + 1).eval()
        except etl.DeviceError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    assert (x + 1).tolist() == [2, 2]


def test_a_forked_child_is_told_to_spawn(real_gpu):
    assert "'spawn'" in in_new_process(use_the_gpu_after_fork)


def activation_for(dtype):
    return etl.square if "complex" in dtype else etl.relu


def assembled_ptx(*expressions):
    """The PTX of the expressions' one kernel, once the assembler has accepted it."""
    from etlpy.targets.cuda.compiler import assemble, compile_kernel

    with simulated_gpu(), etl.gpu():
        (step,) = etl.explain(tuple(map(etl.empty_like, expressions)), expressions).steps
    _, ptx = compile_kernel(CudaEmitter.of(step.routine.kernel.template, HOPPER), "kernel", HOPPER)
    assert assemble(ptx, HOPPER).startswith(b"\x7fELF")
    return ptx


def count_emitters_after_compiling(device):
    e = etl.exp(etl.ones(64))
    assembled_ptx(e) if device == "cuda" else e.eval()
    gc.collect()
    print(sum(issubclass(type(each), Emitter) for each in gc.get_objects()))


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_extra)])
def test_compiling_keeps_no_ir_alive(target, tmp_path):
    printed = in_new_process(count_emitters_after_compiling, target, ETLPY_CACHE_DIR=tmp_path)
    assert printed.split()[-1] == "0"


@needs_extra
@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_every_operation_and_cast_assembles(dtype):
    x, y = tensors(*samples(64, 64, dtype=dtype))
    expressions = [x.astype(target) for target in EVERY_DTYPE]
    for name, (operation, _) in ELEMENTWISE.items():
        function = getattr(etl, name)
        operands = [x, y, x][: operation.formula.__code__.co_argcount]
        try:
            expression = function(*operands)
        except TypeError:
            continue
        if expression.dtype in (dtype, bool):
            expressions.append(expression)
    assert ".local" not in assembled_ptx(*expressions)


@needs_extra
def test_column_sums_of_many_dtypes_fit_in_shared_memory():
    dtypes = "complex128", "complex64", "float64", "int64", "uint64", "float32"
    assert ".shared" in assembled_ptx(*(etl.zeros((700, 32), each).sum(0) for each in dtypes))


@needs_extra
@pytest.mark.parametrize("dtype", INEXACT)
def test_threads_move_sixteen_bytes_at_a_time(dtype):
    x, b = etl.zeros((8, 16, 28, 28), dtype), etl.zeros(16, dtype)
    ptx = assembled_ptx(activation_for(dtype)(etl.bias_add_4d(x, b)))
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global\S*\.(v4\.[a-z]32|v2\.[a-z]64)", ptx)


@needs_extra
@pytest.mark.parametrize("bits", [32, 64])
def test_arithmetic_is_neither_contracted_nor_approximated(bits):
    a, b, c = tensors(*samples(64, 64, 64, dtype=f"float{bits}"))
    ptx = assembled_ptx(etl.sqrt(a * b + c) / a)
    # Without an explicit rounding, the assembler would be free to contract these.
    assert all(f"{name}.rn.f{bits}" in ptx for name in ("mul", "add", "sqrt", "div"))
    assert not re.search(r"\bfma\.|\.approx|\.ftz", ptx)


@needs_extra
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        (4, "float64"),
        (7, "float16"),
        (16, "float32"),
        (40, "int32"),
        (6, "complex64"),
        (20, "complex128"),
    ],
)
def test_products_assemble_with_their_tile_in_registers(size, dtype, transposed):
    a, activation = etl.zeros((100, size, size), dtype), activation_for(dtype)
    assert ".local" not in assembled_ptx(activation(etl.batch_matmul(a, a, transposed, transposed)))


LAYERS = {
    "convolution": lambda x: etl.relu(etl.ml.convolution_forward(x, x[:5, :, :3, :3], 2, 1)),
    "pooling": lambda x: etl.max_pool_2d(x, 3, 2, 1),
    "pooling backwards": lambda x: etl.ml.max_pool_backward(x, x, x, 3, 1, 1),
    "lookup": lambda x: etl.embedding_lookup(x[0, 0], x[0, 0]),
    "attention": lambda x: etl.attention(x, x, x, causal=True, mask=x),
}


@needs_extra
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_assemble(name, dtype):
    ptx = assembled_ptx(LAYERS[name](etl.zeros((8, 4, 16, 16), dtype)))
    assert ".local" not in ptx


REQUESTS = {
    "zeros": lambda: etl.zeros(2, device="cuda"),
    "to": lambda: etl.ones(2).to("cuda"),
    "upload": lambda: etl.ones(2).ensure_gpu_up_to_date(),
    "block": etl.gpu,
    "synchronize": etl.synchronize,
}


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setattr(driver, "is_installed", lambda module: False)
    with connected_to(cache(driver.connect.__wrapped__)):
        yield


@pytest.mark.parametrize("request_gpu", REQUESTS.values(), ids=REQUESTS)
def test_without_the_extra_the_error_says_what_to_install(request_gpu, no_extra):
    with pytest.raises(etl.DeviceError, match=r"numba-cuda.*pip install .*\[cuda\]"):
        request_gpu()


def test_without_the_extra_forcing_the_gpu_warns_and_uses_the_cpu(no_extra):
    e = etl.ones(2) + 1
    with pytest.warns(etl.ForcedImplWarning, match="pip install"), etl.select(elementwise="cuda"):
        assert (impls_of(e), e.tolist()) == (["vec"], [2, 2])


def ask_for_a_hidden_gpu():
    assert (etl.ones(2) + 1).tolist() == [2, 2]
    assert "numba.cuda" not in sys.modules and "cuda.bindings" not in sys.modules
    with pytest.raises(etl.DeviceError, match=r"No usable NVIDIA GPU.*driver"):
        etl.gpu()


@needs_extra
def test_without_a_gpu_the_cpu_works_and_the_error_asks_for_a_driver():
    in_new_process(ask_for_a_hidden_gpu, CUDA_VISIBLE_DEVICES="")
