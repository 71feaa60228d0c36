"""Sharing a real GPU with PyTorch, CuPy, JAX and Numba, whose streams are kept busy."""

import gc
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import numpy as np
import pytest
from support import assert_same, impls_of, sample
from test_docs import CODE_BLOCK, ROOT

import etlpy as etl

pytestmark = pytest.mark.usefixtures("real_gpu")

SIZE = 1 << 20
# Long enough for the host to queue everything that follows.
BUSY_CYCLES = 100_000_000


@pytest.fixture
def torch(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    return torch


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")
    return jax


@pytest.fixture
def numba():
    # This makes `numba.cuda` importable with every NumPy.
    import etlpy.targets.cuda.compiler  # noqa: F401

    return pytest.importorskip("numba.cuda")


@pytest.fixture
def busy(torch):
    def keep_busy(handle):
        stream = torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(BUSY_CYCLES)

    return keep_busy


def twice(test):
    """Loading a kernel can outlast the busy stream, so only the second run can show a race."""

    @wraps(test)
    def cold_and_warm(**fixtures):
        test(**fixtures)
        test(**fixtures)

    return cold_and_warm


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "float32", "complex64"])
def test_pytorch_shares_both_ways(dtype, torch):
    theirs = torch.zeros(4, 6, dtype=getattr(torch, dtype), device="cuda")[1:, ::2].T
    ours = etl.asarray(theirs)
    ours[0] = 1
    theirs[1] = 1
    assert_same(ours, np.array([[1] * 3, [1] * 3, [0] * 3], dtype))
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.stride()) == (theirs.data_ptr(), theirs.stride())
    assert torch.equal(back, theirs)


def test_pytorch_takes_the_interface_and_keeps_its_gradients(torch):
    ours = etl.ones(3, device="cuda:0")
    torch.as_tensor(ours, device="cuda").add_(1)
    assert ours.tolist() == [2] * 3
    with pytest.raises(TypeError, match="detach"):
        etl.asarray(torch.ones(2, device="cuda", requires_grad=True))
    assert etl.asarray(torch.ones(2).pin_memory()).device == "cpu"
    assert etl.asarray(torch.ones(0, 2, device="cuda")).numpy().shape == (0, 2)


def test_cupy_shares_both_ways(cupy):
    theirs = cupy.arange(6.0)
    etl.assign(theirs[::-1], etl.add(theirs, 1))
    assert theirs.tolist() == [6, 5, 4, 3, 2, 1]
    ours = etl.zeros((2, 3), device="cuda")
    cupy.asarray(ours)[0] = 1
    cupy.from_dlpack(ours.T)[2] += 5
    assert ours.tolist() == [[1, 1, 6], [0, 0, 5]]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_read_only(dtype, jax):
    array = sample((3, 1, 4), dtype)
    theirs = jax.device_put(array)
    ours = etl.asarray(theirs)
    for destination in (ours, theirs):
        with pytest.raises(ValueError, match="read-only"):
            etl.assign(destination, ours + ours)
    assert ours.device == "cuda"
    assert_same(jax.dlpack.from_dlpack((ours + theirs).eval()), array + array)


def test_numba_shares_both_ways(numba):
    stream = numba.stream()
    theirs = numba.to_device(np.arange(4.0), stream)
    with etl.stream(stream):
        etl.assign(theirs, etl.square(theirs))
        ours = etl.add(theirs, 1).eval()
    assert theirs.copy_to_host(stream=stream).tolist() == [0, 1, 4, 9]
    assert numba.as_cuda_array(ours).copy_to_host().tolist() == [1, 2, 5, 10]


@twice
def test_work_on_a_pytorch_stream_runs_in_its_order(torch, busy):
    side, theirs = torch.cuda.Stream(), torch.zeros(SIZE, device="cuda")
    ours = etl.asarray(theirs)
    torch.cuda.synchronize()
    with torch.cuda.stream(side), etl.stream(side):
        busy(side.cuda_stream)
        theirs += 1
        ours *= 3
        theirs += 1
        ours *= 2
    assert (ours + 1).min() == 9


# The library, a function of one operand, and the shape and the dtype of that.
LIBRARY_CALLS = {
    "product": ("cublas", lambda x: x @ x, (256, 256), "float32"),
    "convolution": ("cudnn", lambda x: etl.ml.convolution_forward(x, x), (8, 8, 8, 8), "float32"),
    "attention": ("cudnn", lambda x: etl.attention(x, x, x), (2, 64, 64), "float16"),
    "bias": ("cudnn", lambda x: etl.bias_add(x, x[0]), (64, 64), "float32"),
    "pooling": ("cudnn", lambda x: etl.max_pool_2d(x, 2), (64, 64), "float32"),
    "softmax": ("cudnn", etl.softmax, (64, 64), "float32"),
    "transform": ("cufft", lambda x: etl.ifft_2d(x).real, (64, 64), "float32"),
    "inverse": ("cusolver", etl.inv, (150, 150), "float64"),
    "inverses": ("cusolver", etl.inv, (16, 8, 8), "float64"),
    "determinant": ("cusolver", etl.determinant, (1, 8, 8), "float64"),
}


@pytest.mark.parametrize("name", LIBRARY_CALLS)
def test_a_library_runs_on_the_chosen_stream(name, torch, busy, rng):
    """On any other stream it would read its operand before PyTorch has written it."""
    library, function, shape, dtype = LIBRARY_CALLS[name]
    arrays = rng.standard_normal((3, *shape)).astype(dtype)
    sources = torch.from_numpy(arrays).cuda()
    theirs = torch.zeros_like(sources[0])
    e = etl.formula(etl.selected(function(etl.asarray(theirs)), library))
    assert library in impls_of(e)
    result = torch.zeros(e.shape, dtype=theirs.dtype, device="cuda")
    ours = etl.asarray(result)
    torch.cuda.synchronize()
    # The first round loads the kernels, which can outlast the busy stream.
    for array, source in zip(arrays, sources, strict=True):
        side = torch.cuda.Stream()
        with torch.cuda.stream(side), etl.stream(side):
            busy(side.cuda_stream)
            theirs.copy_(source)
            ours[...] = e
            actual = result.cpu().numpy()
        expected = np.array(function(etl.array(array, "float64")))
        tolerance = 1e-2 if dtype == "float16" else 1e-4
        np.testing.assert_allclose(actual, expected, atol=tolerance * abs(expected).max())


def test_assignments_and_uploads_do_not_wait_but_synchronize_does(torch, busy):
    side, x = torch.cuda.Stream(), etl.zeros(1000, device="cuda")
    with etl.stream(side):
        # The first round loads the kernel and allocates, and either may wait.
        for _ in range(2):
            for _ in range(5):
                busy(side.cuda_stream)
            x += etl.ones(1000)
            was_done = side.query()
            etl.synchronize()
            assert side.query()
    assert not was_done
    assert x.min() == 2


def test_the_manuals_examples_of_sharing(torch, cupy):
    blocks = CODE_BLOCK.findall((ROOT / "docs/gpu.md").read_text("utf-8"))
    sharing, streams = (source for language, source in blocks if language == "py")
    names = {"etl": etl, "torch": torch, "cupy": cupy}
    exec(sharing, names)
    x, y = names["x"].cpu(), names["y"].cpu()
    assert torch.equal(y, x.relu() * 2)
    np.testing.assert_allclose(names["z"].get(), y.double().softmax(-1), rtol=1e-5)
    exec(streams, names)
    torch.cuda.synchronize()
    np.testing.assert_allclose(names["total"].item(), (x + 1).double().exp().sum(), rtol=1e-5)


@twice
def test_a_side_stream_is_ordered_without_being_named(torch, busy):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        source, result = torch.zeros(2, SIZE, device="cuda")
        busy(side.cuda_stream)
        source += 1
        e = etl.add(source, 1)
        busy(0)
        etl.assign(result, e)
        assert result.min().item() == 2


@twice
def test_a_cupy_stream_is_ordered_too(cupy, busy):
    with cupy.cuda.Stream(non_blocking=True) as side:
        theirs = cupy.zeros(SIZE)
        busy(side.ptr)
        theirs += 1
        with etl.stream(side):
            doubled = etl.multiply(theirs, 2).eval()
        busy(0)
        etl.assign(theirs, doubled + 1)
        assert theirs.min() == 3
        busy(0)
        assert cupy.from_dlpack((doubled + 2).eval()).min() == 4


@twice
def test_memory_is_not_reused_under_a_reader_on_another_stream(torch, busy):
    side = torch.cuda.Stream()
    x, y = (etl.ones(SIZE, device="cuda") for _ in range(2))
    with torch.cuda.stream(side), etl.stream(side):
        busy(side.cuda_stream)
        by_etlpy = (x + 1).eval()
    with torch.cuda.stream(torch.cuda.Stream()):
        lent = torch.from_dlpack(y)
        for _ in range(3):
            busy(torch.cuda.current_stream().cuda_stream)
        by_pytorch = lent + 1
    del x, y, lent
    _overwriting = [etl.full(SIZE, 7.0, device="cuda") for _ in range(3)]
    torch.cuda.synchronize()
    assert by_etlpy.max() == by_pytorch.max().item() == 2


@twice
def test_pytorch_does_not_reuse_memory_that_etlpy_still_reads(torch, busy):
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.ones(SIZE, device="cuda")
        busy(0)
        result = etl.add(theirs, 1).eval()
        del theirs
        _overwriting = [torch.full((SIZE,), 7.0, device="cuda") for _ in range(3)]
    assert result.max() == 2


def test_borrowed_memory_goes_back(torch):
    gc.collect()
    etl.synchronize()
    before = torch.cuda.memory_allocated()
    etl.add(torch.ones(SIZE, device="cuda"), 1).eval()
    etl.synchronize()
    assert torch.cuda.memory_allocated() == before


@twice
def test_an_upload_from_pinned_memory_takes_the_values_of_the_moment(torch, busy):
    pinned = torch.ones(1000).pin_memory()
    busy(0)
    x = etl.array(pinned, device="cuda")
    pinned += 1
    assert x.max() == 1


def test_threads_on_streams_of_their_own_share_the_pool(torch):
    def work(number):
        with etl.stream(torch.cuda.Stream()):
            x = etl.zeros(SIZE, device="cuda")
            with etl.record() as step:
                for _ in range(4):
                    x += number
            for _ in range(100):
                step()
                x[...] = (x + 1).eval()
            return float(x.min()), float(x.max())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [(404 * n + 100,) * 2 for n in range(4)]
