import os
import shutil
import tempfile

import numpy as np
import pytest
from simulated_gpu import simulated_gpu

import etlpy as etl
from etlpy import driver, thresholds
from etlpy.evaluator.families import FAMILIES, member
from etlpy.evaluator.plan import plan_for

SMALL_THRESHOLDS = {
    "THREAD_NANOSECONDS": 1e-3,
    "STREAMING_CACHE_SHARE": 0,
    "STREAMING_ROW_BYTES": 0,
    "PREFETCHED_CACHES": 0,
    "STORED_ELEMENTS": 1,
    "CPU_CROSSWISE_ELEMENTS": 2,
    "GPU_CROSSWISE_ELEMENTS": 2,
    "WRITE_LOG_REGIONS": 2,
    "BLOCK_DEPTH": 7,
    "PACKED_ROWS": 5,
    "PACKED_CACHES": 0,
    "STREAMED_CACHES": 0,
    "STREAMED_ROWS": 8,
    "PATCH_ELEMENTS": 100,
    "PART_PRODUCTS": 1,
}


def pytest_configure(config):
    # Workers and subprocesses inherit the variable, so the whole run shares one kernel cache.
    if not os.environ.get("ETLPY_CACHE_DIR"):
        folder = os.environ["ETLPY_CACHE_DIR"] = tempfile.mkdtemp(prefix="etlpy-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder))


def missing_gpu():
    """Why there is no GPU, if there is none. With ETLPY_REQUIRE_GPU=1 that fails the test."""
    obstacle = driver.gpu_obstacle()
    if obstacle and os.environ.get("ETLPY_REQUIRE_GPU") == "1":
        pytest.fail(f"ETLPY_REQUIRE_GPU is set. {obstacle}", pytrace=False)
    return obstacle


@pytest.fixture
def real_gpu():
    if missing_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture
def gpu():
    """The real GPU if there is one, and otherwise a simulated one."""
    if missing_gpu():
        with simulated_gpu():
            yield
    else:
        yield


@pytest.fixture
def api():
    """The simulated driver, even where there is a GPU."""
    with simulated_gpu():
        yield driver.connect().api


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


def forcing(request, gpu_fixture):
    forced = etl.Impl(request.param)
    if forced.device == "cuda":
        request.getfixturevalue(gpu_fixture)
    with etl.select(**{family: forced for family in FAMILIES if member(family, forced)}):
        yield forced


@pytest.fixture(params=["std", "vec", "cuda"])
def impl(request):
    """Runs the test with each implementation forced on every family that has it."""
    yield from forcing(request, "real_gpu")


@pytest.fixture(params=["std", "vec", "cuda"])
def kernels(request):
    """The same, on a simulated GPU if there is no real one."""
    yield from forcing(request, "gpu")


@pytest.fixture(params=["std", "vec", "cuda", "blas", "fft"])
def any_impl(request):
    """The same, with the CPU's libraries too."""
    yield from forcing(request, "gpu")


@pytest.fixture
def three_threads():
    """The same split on every machine, and one that divides few sizes evenly."""
    before = etl.get_num_threads()
    etl.set_num_threads(3)
    yield
    etl.set_num_threads(before)


@pytest.fixture
def small_thresholds(three_threads, monkeypatch):
    """Small arrays take the paths of large ones: threads, streaming stores, stored subtrees."""
    for name, value in SMALL_THRESHOLDS.items():
        monkeypatch.setattr(thresholds, name, value)
    plan_for.cache_clear()
    yield
    plan_for.cache_clear()


@pytest.fixture
def small_chunks(small_thresholds, monkeypatch):
    """Short reductions are split too."""
    for name in ("CPU_CHUNK_ELEMENTS", "GPU_CHUNK_ELEMENTS", "GPU_SPLIT_ELEMENTS", "CHUNK_ROWS"):
        monkeypatch.setattr(thresholds, name, 5)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
