"""Each instruction set gives NumPy's answers, and touches no byte outside its operands."""

import ctypes
import mmap
from itertools import product
from math import prod

import numpy as np
import pytest
from llvmlite import binding
from oracles import attended, correlated
from support import assert_same, in_new_process, sample
from test_elementwise import check_float16_conversions

import etlpy as etl
from etlpy.targets.cpu import host, scheduler
from etlpy.targets.cpu.emitter import CpuEmitter

NO_ACCESS = 0

# What Numba is told to assume, and the width of the vectors that follow from it.
PROCESSORS = {
    "host": ({}, host.processor().vector_bytes),
    "generic": ({"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}, 16),
    "avx2": ({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c"}, 32),
}


def guarded(shape, dtype, at_end):
    """Sample data right beside a page that kills the process if it is touched."""
    page, byte_count = mmap.PAGESIZE, prod(shape) * np.dtype(dtype).itemsize
    usable = -(-byte_count // page) * page
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
    for guard in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, NO_ACCESS) == 0
    start = page + (usable - byte_count) * at_end
    array = memory[start : start + byte_count].view(dtype).reshape(shape)
    array[...] = sample(shape, dtype)
    return array


def check_maps(dtype, at_end):
    for length, step in product([*range(1, 70), 1001], [1, -1, 2, 3, -3, 7]):
        x, y = (guarded([(length - 1) * abs(step) + 1], dtype, at_end)[::step] for _ in range(2))
        etl.assign(y, etl.where(etl.greater(x, 0), x, etl.multiply(x, x)))
        assert_same(y, np.where(x > 0, x, x * x))


def check_bias(dtype, at_end):
    for rows, columns in [*product([2, 37], [2, 3, 17, 33]), (6007, 3), (1100, 17)]:
        x, b, y = (guarded(s, dtype, at_end) for s in [(rows, columns), [columns], (rows, columns)])
        etl.assign(y, etl.bias_add_2d(x, b))
        assert_same(y, x + b)


def check_transposes(dtype, at_end):
    for rows, columns in [(5, 7), (19, 300), (300, 3)]:
        x, y = guarded((columns, rows), dtype, at_end), guarded((rows, columns), dtype, at_end)
        scale = guarded((rows, 1), dtype, at_end)
        expected = x.T * scale + y
        etl.assign(y, etl.multiply(x.T, scale) + etl.asarray(y))
        assert_same(y, expected)


def check_products(dtype, at_end):
    for (m, k, n), transposed in product([(3, 3, 3), (11, 19, 37), (1, 37, 11)], [False, True]):
        a, y = guarded((2, m, k), dtype, at_end), guarded((2, m, n), dtype, at_end)
        b = (
            guarded((2, n, k), dtype, at_end).mT
            if transposed
            else guarded((2, k, n), dtype, at_end)
        )
        etl.assign(y, etl.selected(etl.batch_matmul(a, b), "vec"))
        np.testing.assert_array_equal(y, a @ b)


def check_reductions(dtype, at_end):
    for shape, axis in product([(37, 3), (19, 10), (3, 67), (1, 1001)], [0, 1]):
        x, y = guarded(shape, dtype, at_end), guarded([shape[1 - axis]], dtype, at_end)
        etl.assign(y, etl.max(x, axis))
        assert_same(y, x.max(axis))
        assert_same(etl.argmin(x, axis), x.argmin(axis))


def check_rows(dtype, at_end):
    for shape in [(37, 3), (3, 67)]:
        x, y = (guarded(shape, dtype, at_end) for _ in range(2))
        etl.assign(y, etl.subtract(x, etl.sum(x, 1, dtype, keepdims=True)))
        assert_same(y, x - x.sum(1, dtype, keepdims=True))
        etl.assign(y, etl.cumsum(x, 0, dtype))
        assert_same(y, x.cumsum(0, dtype))


def check_joins(dtype, at_end):
    for length in (2, 19, 67):
        x, y = guarded([length], dtype, at_end), guarded([2 * length + 3], dtype, at_end)
        etl.assign(y, etl.concatenate([etl.roll(x, 1), etl.pad(x, (1, 2), "edge")]))
        assert_same(y, np.concatenate([np.roll(x, 1), np.pad(x, (1, 2), "edge")]))


def check_windows(dtype, at_end):
    cases = [(2, 1, (0, 1, 2, 3)), (7, 2, (0, 1, 2, 3)), (7, 1, (0, 3, 1, 2))]
    for count, stride, order in cases:

        def image(*shape, order=order):
            return guarded([shape[order.index(n)] for n in range(4)], dtype, at_end).transpose(
                order
            )

        x, w, dw = image(2, 5, 4, 19), image(count, 5, 3, 3), image(count, 5, 3, 3)
        expected = correlated(x, w, (stride,) * 2, (1, 1))
        y = image(*expected.shape)
        etl.assign(y, etl.ml.convolution_forward(x, w, stride, 1))
        np.testing.assert_array_equal(y, expected)
        gradients = [
            (dw, etl.ml.convolution_backward_filter(x, y, stride, 1, kernel_size=3)),
            (x, etl.ml.convolution_backward(y, w, stride, 1, input_size=(4, 19))),
        ]
        for destination, gradient in gradients:
            expected = np.array(etl.selected(gradient, "blas"))
            etl.assign(destination, gradient)
            np.testing.assert_array_equal(destination, expected)


def check_lookups(dtype, at_end):
    x, y = guarded((5, 19), dtype, at_end), guarded((3, 19), dtype, at_end)
    indices = abs(guarded([3], "int8", at_end))
    etl.assign(y, etl.embedding_lookup(indices, x))
    assert_same(y, x[indices])
    etl.assign(x, etl.embedding_gradients(indices, y, x))
    np.testing.assert_array_equal(x, np.eye(5)[indices].T @ y)


def check_attention(dtype, at_end):
    for queries in (1, 19):
        q, k, v, y = (guarded((n, 19), dtype, at_end) for n in (queries, 7, 7, queries))
        mask = guarded((queries, 7), dtype, at_end)
        etl.assign(y, etl.attention(q, k, v, mask=mask))
        np.testing.assert_allclose(y, attended(q, k, v, mask=mask), atol=1e-4)


def check_complex_strides():
    for length, step, at_end in product(range(1, 36), [1, -1, 3, 7], [False, True]):
        x, y = (guarded([(length - 1) * abs(step) + 1], complex, at_end)[::step] for _ in range(2))
        etl.assign(y, etl.conj(x) + etl.imag(x))
        assert_same(y, x.conj() + x.imag)


def check_this_processor(vector_bytes):
    assert f"{vector_bytes // 4} at a time" in str(etl.explain(etl.ones(999, "float32") + 1))
    maps = [check_maps, check_bias, check_transposes, check_joins]
    checks = [*maps, check_products, check_reductions, check_rows]
    for check, at_end in product(checks, [False, True]):
        for dtype in ("int8", "float16", "float32", "float64"):
            check(dtype, at_end)
    for check, at_end in product([check_bias, check_products, check_rows], [False, True]):
        check("complex64", at_end)
    for check, at_end in product([check_windows, check_lookups, check_attention], [False, True]):
        check("float32", at_end)
    check_complex_strides()
    with np.errstate(all="ignore"):
        check_float16_conversions()


@pytest.mark.parametrize("name", PROCESSORS)
def test_answers_between_guard_pages(name):
    settings, vector_bytes = PROCESSORS[name]
    if vector_bytes > host.processor().vector_bytes:
        pytest.skip(f"the host cannot run {name}")
    in_new_process(check_this_processor, vector_bytes, **settings)


def compile_for_neon():
    neon = host.Processor("aarch64", "generic", frozenset(["neon"]))
    host.processor = lambda: neon
    # llvmlite parses inline assembly only for the host.
    CpuEmitter.assembly = lambda code, text: None
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple("aarch64-unknown-linux-gnu")
    machine = target.create_target_machine(features="+neon")

    x, half = etl.ones((9, 9), "float32"), etl.ones((9, 9), "float16")
    expressions = [etl.exp(x) + x.T, half * 2, etl.relu(x @ x.T), 1 / (x + 1j)]
    steps = [etl.explain(e).steps[0] for e in expressions]
    kernels = [CpuEmitter.of(step.routine.kernel.template, neon) for step in steps]
    for code in (*kernels, scheduler.emit_worker(neon), scheduler.emit_launch(neon)):
        assembly = machine.emit_assembly(binding.parse_assembly(str(code.module)))
        assert code not in kernels or ".4s" in assembly


def test_neon_code_compiles():
    in_new_process(compile_for_neon)
