"""Force implementations for a block or for one expression, and count what ran."""

import warnings

import numpy as np

import etlpy as etl

left, right = np.random.default_rng(0).standard_normal((2, 24, 24))
a, b = etl.asarray(left), etl.asarray(right)
y = etl.empty_like(a)


def run(label, expression):
    with etl.counting() as counts:
        y[...] = expression
    np.testing.assert_allclose(y.numpy(), np.maximum(left @ right, 0), atol=1e-12)
    print(label, {key: count for key, count in counts.items() if key.startswith("impl:")})


run("By default:", etl.relu(a @ b))

# Only the family that is named changes: relu still runs under VEC.
with etl.select(gemm="blas"):
    run("With gemm forced to BLAS:", etl.relu(a @ b))

run("With the expression forced to STD:", etl.selected(etl.relu(a @ b), etl.Impl.STD))

# An impossible choice warns, and the default runs.
with warnings.catch_warnings(record=True, action="always") as caught, etl.select(gemm="cudnn"):
    run("With gemm forced to CUDNN:", etl.relu(a @ b))
for warning in caught:
    print(f"{warning.category.__name__}: {warning.message}")
