"""The processor that kernels are compiled for."""

import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Processor:
    architecture: str
    name: str
    features: frozenset[str]

    @property
    def is_x86(self) -> bool:
        return self.architecture == "x86_64"

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def converts_half(self) -> bool:
        return "f16c" in self.features or self.architecture in ("aarch64", "arm64")


@cache
def processor() -> Processor:
    """The host, or the one that `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` tell Numba to assume."""
    from llvmlite import binding

    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    default = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    flags = os.environ.get("NUMBA_CPU_FEATURES", default).split(",")
    return Processor(platform.machine(), name, frozenset(f[1:] for f in flags if f[:1] == "+"))


def usable_cores() -> int:
    """The cores that this process's affinity and its container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", file).read_text() for file in files)
            quota, period = map(int, text.split())
            if quota > 0:
                limits.append(ceil(quota / period))
    return min(limits)


class Caches(NamedTuple):
    """In bytes."""

    second: int = 1 << 20
    last: int = 32 << 20


@cache
def caches() -> Caches:
    """Typical sizes where the system does not tell."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = {
        int(file.with_name("level").read_text()): int(file.read_text().rstrip("K\n")) << 10
        for file in files
    }
    return Caches(sizes[2], sizes[max(sizes)]) if 2 in sizes else Caches()
