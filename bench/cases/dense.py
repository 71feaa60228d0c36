"""Dense layers, single rows and large products, with weights stored either way round."""

from collections.abc import Iterator
from typing import Any

from bench.case import Array, Case, Formula
from bench.cases.products import ULPS, matmul


def matmul_nt(xp: Any, x: Array, w: Array) -> Array:
    return xp.matmul(x, w.T)


def dense_relu(xp: Any, x: Array, w: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add_2d(xp.matmul(x, w), b))


def dense_relu_nt(xp: Any, x: Array, w: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add_2d(xp.matmul(x, w.T), b))


def dense_gelu(xp: Any, x: Array, w: Array, b: Array) -> Array:
    return xp.gelu(xp.bias_add_2d(xp.matmul(x, w), b), approximate="tanh")


def product(
    group: str, formula: Formula, rows: int, inputs: int, outputs: int, dtype: str = "float32"
) -> Case:
    w = (outputs, inputs) if formula in (matmul_nt, dense_relu_nt) else (inputs, outputs)
    bias = [] if formula in (matmul, matmul_nt) else [(outputs,)]
    operands, flops = ((rows, inputs), w, *bias), 2 * rows * inputs * outputs
    return Case(group, formula, operands, (rows, outputs), dtype, flops=flops, ulps=ULPS)


def cpu() -> Iterator[Case]:
    yield product("dense", dense_relu, 32, 64, 128)
    yield product("dense", dense_relu, 256, 256, 256)
    yield product("dense", dense_relu, 100, 37, 10, "float64")
    yield product("dense", dense_relu_nt, 64, 200, 100)
    yield product("dense", dense_gelu, 197, 64, 256)
    for formula in (matmul, matmul_nt):
        yield product("dense", formula, 1, 256, 250)
        yield product("dense", formula, 1, 768, 3072)
        yield product("dense", formula, 1, 2048, 50_257)  # beyond the cache
    yield product("large", matmul, 1024, 1024, 1024)
    yield product("large", matmul, 1001, 777, 1203, "float64")
    yield product("large", matmul_nt, 512, 768, 3072)


def cuda() -> Iterator[Case]:
    yield product("dense", matmul_nt, 1, 768, 50_257)
    yield product("large", dense_relu, 8192, 1024, 4096)
