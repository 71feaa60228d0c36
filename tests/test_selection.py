"""Default and forced implementations, the blocks that steer them, and the counters."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, impls_of, samples, tensors

import etlpy as etl
from etlpy import thresholds
from etlpy.evaluator.families import FAMILIES, member


def layer(dtype="float32", device="cpu"):
    """An expression with a node of each family, and its value."""
    x, w, b = samples((5, 4), (4, 3), 3, dtype=dtype)
    operands = tensors(x, w, b, device=device)
    return etl.relu(etl.bias_add_2d(operands[0] @ operands[1], operands[2])), (x @ w + b).clip(0)


def square_product(size, dtype="float32", device="cpu"):
    matrix = etl.empty((size, size), dtype, device=device)
    return matrix @ matrix


def counts_of(expression):
    with etl.counting() as counts:
        expression.eval()
    return counts


def is_threaded(expression):
    return counts_of(expression)["par_vec:assign"] > 0


def test_the_default_is_one_kernel_beside_the_data(device):
    assert impls_of(layer(device=device)[0]) == [{"cpu": "vec", "cuda": "cuda"}[device]]


@pytest.mark.parametrize(
    ("size", "dtype", "impl", "reason"),
    [
        (8, "float32", "vec", "not BLAS.*small"),
        (2048, "float32", "blas", "the default for gemm"),
        (2048, "int32", "vec", "not BLAS.*int32"),
    ],
)
def test_the_default_product_depends_on_size_and_dtype(size, dtype, impl, reason):
    (step,) = etl.explain(square_product(size, dtype)).steps
    assert step.impl == impl
    assert re.search(reason, step.reason)


@pytest.mark.parametrize(
    "sizes", [(9999, 16, 16), (3, 3, 9999), (999, 8, 999), (999, 999, 1), (3, 9999, 3)], ids=str
)
def test_thin_products_stay_off_cublas(sizes, real_gpu):
    a, b = etl.ones(sizes[:2], device="cuda"), etl.ones(sizes[1:], device="cuda")
    assert set(impls_of(a @ b)) == {"cuda"}


def test_large_products_on_the_gpu_go_to_cublas(real_gpu):
    assert [impls_of(square_product(n, device="cuda")) for n in (8, 256)] == [["cuda"], ["cublas"]]


@pytest.mark.parametrize(
    ("forced", "impls"),
    [
        ({"gemm": "blas"}, ["blas", "vec"]),
        ({"gemm": etl.Impl.STD}, ["std", "vec"]),
        ({"bias_add": "std"}, ["vec", "std", "vec"]),
        ({"elementwise": "std"}, ["vec", "std"]),
        ({"gemm": "cuda"}, ["cuda"]),
        ({"bias_add": "egblas"}, ["cuda"]),
        ({"gemm": "blas", "elementwise": "cuda"}, ["blas", "cuda"]),
        ({"gemm": "cuda", "bias_add": "std"}, ["cuda", "std", "cuda"]),
    ],
    ids=str,
)
def test_forcing_one_family_leaves_the_others_alone(forced, impls, gpu):
    e, expected = layer()
    with etl.select(**forced):
        assert impls_of(e) == impls
        np.testing.assert_array_equal(e.numpy(), expected)


@pytest.mark.parametrize(
    ("family", "impl", "dtype", "reason"),
    [
        ("gemm", "blas", "int32", "float32, float64, complex64 or complex128, not int32"),
        ("gemm", "fft", "float32", "members are .*BLAS"),
        ("elementwise", "blas", "float32", "members are .*VEC"),
        ("gemm", "cublas", "int32", "not int32"),
        ("bias_add", "cudnn", "int32", "not int32"),
    ],
)
def test_an_impossible_choice_warns_once_and_the_default_runs(family, impl, dtype, reason, gpu):
    message = f"{family} cannot be forced to {impl.upper()}: .*{reason}.* runs instead"
    with pytest.warns(etl.ForcedImplWarning, match=message) as given, etl.select(**{family: impl}):
        for _ in range(3):
            np.testing.assert_array_equal(*map(np.array, layer(dtype)))
    assert [each.filename for each in given] == [__file__]


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"fft", "linalg", "scatter"}))
def test_every_family_with_kernels_has_members_that_are_always_possible(family):
    assert all(member(family, impl) for impl in (etl.Impl.STD, etl.Impl.VEC, etl.Impl.CUDA))


def test_unknown_names_are_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"select.*'gem'.*gemm"), etl.select(gem="std"):
        pass
    with pytest.raises(ValueError, match=r"select.*'mkl'.*blas"), etl.select(gemm="mkl"):
        pass
    with pytest.raises(ValueError, match=r"selected.*'mkl'.*blas"):
        etl.selected(etl.ones(2), "mkl")


def test_blocks_nest_and_restore_even_after_an_error():
    e, _ = layer()
    with etl.select(gemm="std", elementwise="std"):
        with pytest.raises(KeyError), etl.select(gemm="blas"):
            assert impls_of(e) == ["blas", "vec", "std"]
            raise KeyError
        assert impls_of(e) == ["std", "vec", "std"]
    assert impls_of(e) == ["vec"]


def test_blocks_are_local_to_a_thread():
    all_inside = threading.Barrier(2, timeout=60)

    def work(impl):
        with etl.select(elementwise=impl):
            all_inside.wait()
            impls = impls_of(etl.ones(2) + 1)
            all_inside.wait()
        return impls

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, ["std", "vec"])) == [["std"], ["vec"]]


def test_blocks_are_local_to_a_task():
    async def work(impl):
        with etl.select(elementwise=impl):
            await asyncio.sleep(0)
            return impls_of(etl.ones(2) + 1)

    async def both():
        return await asyncio.gather(work("std"), work("vec"))

    assert asyncio.run(both()) == [["std"], ["vec"]]


@pytest.mark.parametrize(("impl", "impls"), [("std", ["std"] * 3), ("blas", ["blas", "vec"])])
def test_selected_forces_every_node_whose_family_has_the_member(impl, impls):
    e, expected = layer()
    assert impls_of(etl.selected(e, impl)) == impls
    np.testing.assert_array_equal(etl.selected(e, impl).numpy(), expected)


def test_the_innermost_selection_wins():
    inner = etl.selected(square_product(4), "vec")
    with etl.select(gemm="std"):
        assert impls_of(etl.selected(inner, "blas")) == ["vec"]


def test_selecting_what_no_node_has_warns_once():
    e = etl.selected(etl.ones(2) + 1, "blas")
    with pytest.warns(etl.ForcedImplWarning, match="BLAS implements no operation") as given:
        assert e.tolist() == e.tolist() == [2, 2]
    assert len(given) == 1


def test_cpu_overrides_the_data_and_gpu(gpu):
    with etl.gpu():
        assert impls_of(layer()[0]) == ["cuda"]
    with etl.cpu(), etl.gpu():
        assert impls_of(layer(device="cuda")[0]) == ["vec"]


def test_a_gpu_member_is_impossible_inside_cpu(gpu):
    warning = pytest.warns(etl.ForcedImplWarning, match=r"inside cpu\(\)")
    with warning, etl.cpu(), etl.select(elementwise="cuda"):
        assert counts_of(etl.ones(2) + 1)["impl:vec"] == 1


def test_threads_are_used_by_size_and_serial_beats_parallel(three_threads):
    small, large = etl.ones(1000) + 1, etl.ones(10**6) + 1
    assert (is_threaded(small), is_threaded(large)) == (False, True)
    assert (is_threaded(etl.parallel(small)), is_threaded(etl.serial(large))) == (True, False)
    with etl.parallel():
        assert (is_threaded(small), is_threaded(etl.serial(small))) == (True, False)
    with etl.serial(), etl.parallel():
        assert not is_threaded(etl.parallel(large))


def test_the_thread_count_applies_to_expressions_that_have_already_run(three_threads):
    large = etl.ones(10**6) + 1
    assert is_threaded(large)
    etl.set_num_threads(1)
    assert (etl.get_num_threads(), is_threaded(large)) == (1, False)


@pytest.mark.parametrize("count", [0, -1, 2.0, "2", 10**6])
def test_a_bad_thread_count_is_refused(count, three_threads):
    with pytest.raises(ValueError, match=f"set_num_threads: {count!r}"):
        etl.set_num_threads(count)
    assert etl.get_num_threads() == 3


def test_a_costly_operand_of_a_broadcast_is_computed_once():
    column, matrix = samples((4, 1), (4, thresholds.STORED_ELEMENTS))
    cheap, costly = etl.abs(column) + matrix, etl.sqrt(etl.abs(column)) + matrix
    assert [etl.explain(e).temporary_bytes for e in (cheap, costly)] == [0, column.nbytes]
    assert_same(costly, np.sqrt(abs(column)) + matrix)


def test_counters_nest_and_stop_at_the_end_of_their_block():
    x, y = etl.ones(2), etl.ones(2)
    y[...] = x + 1
    with etl.counting() as outer:
        y[...] = x + 1
        with etl.counting() as inner:
            (x + 1).eval()
    y[...] = x + 1
    assert inner == {"impl:vec": 1, "vec:assign": 1, "cpu:allocate": 1}
    assert outer == {"impl:vec": 2, "vec:assign": 2, "cpu:allocate": 1}


def test_timed_prints_at_each_assignment(capsys, device):
    y, e = etl.zeros(2), etl.timed(etl.ones(2, device=device, name="x") * 2)
    assert not capsys.readouterr().out
    y[...] = e
    y[...] = e
    assert re.fullmatch(r"(timed\(=\): x \* 2 took \d+ns\n){2}", capsys.readouterr().out)
    assert y.tolist() == [2, 2]
