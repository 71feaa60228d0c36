"""Marian's BiasAdd: a bias along the last axis and a relu, in one pass over the same memory."""

import numpy as np

import etlpy as etl

rng = np.random.default_rng(0)

for dtype in ("float32", "float16"):
    activations = rng.standard_normal((4, 10, 64)).astype(dtype)
    biases = rng.standard_normal(64).astype(dtype)
    expected = np.maximum(activations + biases, 0)

    x, b = etl.asarray(activations, name="x"), etl.asarray(biases, name="b")
    e = etl.relu(etl.bias_add(x, b))
    plan = etl.explain(x, e)
    assert len(plan.steps) == 1 and plan.temporary_bytes == 0
    x[...] = e

    # The tensor shares the array's memory, so the array holds the result.
    np.testing.assert_array_equal(activations, expected, strict=True)
    print(f"In {dtype}:\n{plan}\n")
