"""Caffe2's BatchMatMul: one product for each pair of matrices, either of them transposed."""

import numpy as np

import etlpy as etl

rng = np.random.default_rng(0)
queries = rng.standard_normal((128, 12, 16), np.float32)
keys = rng.standard_normal((128, 10, 16), np.float32)
q, k = etl.asarray(queries, name="q"), etl.asarray(keys, name="k")
scores = etl.empty((128, 12, 10), "float32", name="scores")

# The kernel reads k transposed where it lies, and scales each result before storing it.
e = etl.batch_matmul(q, k, trans_b=True) * 0.25
print(etl.explain(scores, e))
scores[...] = e
np.testing.assert_allclose(scores.numpy(), queries @ keys.mT * 0.25, atol=1e-5)

# A batch may be empty.
assert etl.batch_matmul(q[:0], k[:0], trans_b=True).eval().shape == (0, 12, 10)

# An error gives the sizes as they are after transposing.
try:
    etl.batch_matmul(q, k, trans_a=True)
except etl.ShapeError as error:
    print(f"ShapeError: {error}")
