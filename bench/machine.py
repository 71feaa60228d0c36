"""The conditions that every peer runs under, and a record of the hardware and versions."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path
from subprocess import getoutput
from tempfile import gettempdir

from bench.case import BEYOND_CACHE_BYTES

THREAD_VARIABLES = (
    "ETLPY_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMEXPR_MAX_THREADS",
)
# One heap that never shrinks: a peer's temporaries cost it no page faults.
HEAP = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages for all, not for NumPy alone
}
ENVIRONMENT = {
    "NVIDIA_TF32_OVERRIDE": "0",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # no helper processes, which could not be stopped
    "TORCHINDUCTOR_VEC_ISA_OK": "1",  # each process would otherwise take its turn to probe for it
}


def configure(device: str, threads: int, usual_heap: bool = False) -> None:
    """Set the conditions, which processes started from now on inherit."""
    # Affinity is the only thread count that XLA heeds.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ.update(ENVIRONMENT | dict.fromkeys(THREAD_VARIABLES, str(threads)))
    os.environ.update({} if usual_heap else HEAP)
    for override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they hide BLAS's best kernels
        os.environ.pop(override, None)
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    else:  # so that JAX, like the others, can compile ahead of the race
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{gettempdir()}/etlpy-bench-jax-{os.getuid()}"
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def cache_bytes() -> int:
    """The size of the CPU's last cache, or a size that none exceeds if it is not known."""
    # In a virtual machine, `getconf` counts the caches of cores that belong to others.
    size = getoutput("lscpu --bytes --caches=ALL-SIZE").split()[-1]
    return int(size) if size.isdigit() and int(size) else BEYOND_CACHE_BYTES


def physical_cores() -> int:
    """Among those that this process may use. A virtual machine may be told anything."""
    lines = getoutput("lscpu --parse=CPU,CORE,SOCKET").splitlines()
    places = [line.split(",", 1) for line in lines if line[:1].isdigit()]
    return len({core for cpu, core in places if int(cpu) in os.sched_getaffinity(0)})


def headline(device: str, threads: int) -> str:
    return ", ".join(map(" ".join, describe(device, threads).items()))


def describe(device: str, threads: int) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {"cpu": model[1] if model else platform.machine(), "threads": str(threads)}
    if device == "cuda":
        facts["gpu"] = getoutput("nvidia-smi --query-gpu=name --format=csv,noheader")
    libraries = re.compile(r"etlpy|numpy|numba(-cuda)?|numexpr|torch|jax|cupy.*")
    versions = {d.name: d.version for d in distributions() if libraries.fullmatch(d.name or "")}
    return facts | {"python": platform.python_version()} | dict(sorted(versions.items()))
