"""Describes what etlpy would run on, and clears its kernel cache."""

import argparse
from importlib.metadata import distributions

import numpy as np

import etlpy
from etlpy import driver
from etlpy.codegen import cache
from etlpy.targets.cpu import host

_PACKAGES = (
    *("numpy", "numba", "scipy", "ml_dtypes"),
    *("numba-cuda", "nvmath-python", "nvidia-cublas", "nvidia-cufft", "nvidia-cusolver"),
    *("nvidia-cudnn-cu13", "nvidia-cudnn-frontend"),
)
_FEATURES = ("avx2", "fma", "f16c", "avx512f", "avx512bw", "neon", "sve")


def describe_gpu() -> str:
    if obstacle := driver.gpu_obstacle():
        return f"none. {obstacle}"
    major, minor = driver.gpu().compute_capability
    return f"compute capability {major}.{minor}, {driver.gpu().memory_bytes / 2**30:.0f} GiB"


def facts() -> dict[str, str]:
    processor, kernels = host.processor(), cache.kernels_in(cache.directory())
    features = " ".join(name for name in _FEATURES if name in processor.features)
    versions = {name: [each.version for each in distributions(name=name)] for name in _PACKAGES}
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    size = sum(path.stat().st_size for path in kernels)
    return {
        "etlpy": etlpy.__version__,
        "CPU": f"{processor.name}, {8 * processor.vector_bytes}-bit vectors: {features}",
        "threads": str(etlpy.get_num_threads()),
        "BLAS": f"{blas['name']} {blas['version']}",
        "GPU": describe_gpu(),
        "libraries": ", ".join(f"{name} {found[0]}" for name, found in versions.items() if found),
        "absent": ", ".join(name for name, found in versions.items() if not found) or "none",
        "cache": f"{cache.directory()}, {len(kernels):,} kernels in {size / 2**20:.1f} MiB",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m etlpy", description=__doc__)
    parser.add_argument("--clear-cache", action="store_true", help="delete the compiled kernels")
    arguments = parser.parse_args()
    try:
        if arguments.clear_cache:
            for path in cache.kernels_in(cache.directory()):
                path.unlink(missing_ok=True)
        print(*(f"{name:<11}{value}" for name, value in facts().items()), sep="\n")
    except (OSError, ValueError) as error:
        parser.exit(1, f"etlpy: {error}\n")


if __name__ == "__main__":
    main()
