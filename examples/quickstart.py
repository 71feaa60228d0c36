"""Build an expression, look at its plan, assign it, and compare the result with NumPy's."""

import numpy as np

import etlpy as etl

rng = np.random.default_rng(0)
images = rng.standard_normal((8, 16, 32, 32), np.float32)
biases = rng.standard_normal(16, np.float32)

# asarray shares the arrays' memory. The names are only for printing.
x, b = etl.asarray(images, name="x"), etl.asarray(biases, name="b")
y = etl.empty_like(x, name="y")

# This checks the shapes and computes nothing.
e = etl.relu(etl.bias_add_4d(x, b)) * 0.5

plan = etl.explain(y, e)
print(plan)
assert [step.impl for step in plan.steps] == [etl.Impl.VEC]

# One kernel does all three operations.
y[...] = e

np.testing.assert_array_equal(y.numpy(), np.maximum(images + biases[:, None, None], 0) * 0.5)
print("The result equals NumPy's.")
