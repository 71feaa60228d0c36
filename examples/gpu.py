"""Run expressions on the GPU, and watch when data moves."""

import sys

import numpy as np

import etlpy as etl

rng = np.random.default_rng(0)
images = rng.standard_normal((8, 16, 32, 32), np.float32)
biases = rng.standard_normal(16, np.float32)
expected = np.maximum(images + biases[:, None, None], 0)

try:
    x = etl.array(images, device="cuda", name="x")
except etl.DeviceError as error:
    print('This example needs an NVIDIA GPU, a driver for CUDA 13, and pip install ".[cuda]".')
    print(error)
    sys.exit()

# An assignment runs on the GPU because its tensors live there.
b = etl.array(biases, device="cuda", name="b")
y = etl.empty_like(x, name="y")
e = etl.relu(etl.bias_add_4d(x, b))
print(etl.explain(y, e))
y[...] = e
np.testing.assert_array_equal(y.numpy(), expected)

# cuDNN adds the bias in a step of its own.
with etl.select(bias_add="cudnn"):
    print(f"\n{etl.explain(y, e)}")
    y[...] = e
np.testing.assert_array_equal(y.numpy(), expected)

# Inside gpu(), a host tensor is uploaded once, and comes back only when it is read.
total = etl.zeros(1000)
with etl.gpu(), etl.counting() as counts:
    for _ in range(10):
        total += 1
print(f"\nUploads: {counts['gpu:cpu_to_gpu']}, downloads: {counts['gpu:gpu_to_cpu']}")
print(f"Valid on the CPU: {total.cpu_valid}, on the GPU: {total.gpu_valid}")
np.testing.assert_array_equal(total.numpy(), 10)
print("The results equal NumPy's.")
