"""ETL's bias_add_2d and bias_add_4d, which add one bias for each index of axis 1."""

import numpy as np

import etlpy as etl

rng = np.random.default_rng(0)
biases = rng.standard_normal(16, np.float32)
b = etl.asarray(biases, name="b")

# The output of a dense layer: samples by features.
features = rng.standard_normal((32, 16), np.float32)
dense = etl.bias_add_2d(etl.asarray(features, name="features"), b)
np.testing.assert_array_equal(dense.numpy(), features + biases)
print(f"{dense} is a {dense.kind} of shape {dense.shape}")

# The output of a convolution: samples by channels by height by width.
images = rng.standard_normal((32, 16, 8, 8), np.float32)
x = etl.asarray(images, name="images")
convolved = etl.bias_add_4d(x, b)
np.testing.assert_array_equal(convolved.numpy(), images + biases[:, None, None])
print(f"{convolved} is a {convolved.kind} of shape {convolved.shape}")

# With `+`, eight biases would silently broadcast along the width.
try:
    etl.bias_add_4d(x, b[:8])
except etl.ShapeError as error:
    print(f"ShapeError: {error}")
