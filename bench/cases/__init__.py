"""What is measured. Each module has its formulas, and lists its cases in `cpu()` and `cuda()`."""

from dataclasses import replace
from typing import Any

from bench.case import BEYOND_CACHE_BYTES, FLOATS, Array, Case, elements_in, uniform
from bench.cases import (
    attention,
    chains,
    convolutions,
    dense,
    draws,
    dtypes,
    gpu,
    images,
    layers,
    library,
    lone,
    products,
    recorded,
    reductions,
    rowwise,
    stencils,
    strided,
    transcendentals,
)

MODULES = (
    *(chains, products, transcendentals, dtypes, stencils, strided, reductions, rowwise, lone),
    *(layers, images, dense, convolutions, attention, library, draws, recorded, gpu),
)
CORE = {
    "elementwise": "Chains and bias + relu, 4k to 1M elements",
    "bandwidth": "Chains and bias + relu, beyond the cache",
    "tiny": "A small `a*b + c*2.5`",
    "batched": "Batches of small products",
    "product": "Larger products",
}
BREADTH = {
    "transcendental": "Transcendental chains",
    "dtypes": "Integer and float16 work",
    "stencil": "Stencils",
    "strided": "Transposed and strided operands",
    "reduction": "Fused reductions",
    "rowwise": "Row-wise programs",
    "lone": "Lone calls",
}
LAYERS = {
    "layer": "Softmax, norms, pooling, losses, embeddings and Adam",
    "dense": "Small dense layers and single-row products",
    "large": "Large products and convolutions",
    "thin": "Small-channel and depthwise convolutions",
    "attention": "Attention",
}
LIBRARY = {
    "transform": "Fourier transforms",
    "lapack": "Inverses, solutions and determinants",
    "predicate": "Predicates",
    "utility": "In-place utilities",
}
GPU = {
    "streaming": "Large maps, bias, casts, transposes, reductions, dropout and Adam",
    "scans": "Running sums",
    "rows": "Softmax and norms",
    "expressions": "Expressions of 3 to 20 operations, up to 1M elements",
    "batches": "Batches of products up to 32x32",
    "libraries": "Large products, convolutions, pooling, attention and Fourier transforms",
}
OTHERS = {"draw": "Random fills and dropout", "recorded": "A recorded step of ten assignments"}
SUBJECTS = CORE | BREADTH | LAYERS | LIBRARY | GPU | OTHERS
SUITES = {
    "core": [*CORE, "compile"],
    "breadth": [*BREADTH],
    "layers": [*LAYERS],
    "library": [*LIBRARY],
    "random": ["draw"],
    "recorded": ["recorded"],
    "gpu": [*GPU, "compile"],
}


def copy(xp: Any, x: Array) -> Array:
    return xp.copy(x)


def timed_cases(device: str) -> list[Case]:
    return [case for module in MODULES for case in getattr(module, device)()]


def compile_cases(device: str) -> list[Case]:
    cases = [uniform("compile", chain, 4096, dtype) for dtype in FLOATS for chain in chains.CHAINS]
    others = gpu.first_calls() if device == "cuda" else ()
    return cases + [replace(case, listed_under="compile") for case in others]


def limit_cases(device: str, cases: list[Case]) -> list[Case]:
    """The copy and the large products whose speed `cases` cannot exceed on this machine."""
    side = 4096 if device == "cuda" else 2048
    multiplied = sorted({case.dtype for case in cases if case.flops})
    peaks = [products.square("limit", side, dtype) for dtype in multiplied]
    size = elements_in(BEYOND_CACHE_BYTES, "float32")
    return [*peaks, uniform("limit", copy, size, "float32")] if cases else []
