"""Layers that can be trained. etlpy does not differentiate, so each states its own gradients.

With `x` a layer's input, `y` its output and `error` the gradient of the loss at `y`:

forward(x)             y
backward(x, y, error)  the gradients at `x` and at each of `parameters`

A value that is read more than once is evaluated. The rest stays lazy, so a gradient fuses with the
layer below or with the optimiser's update.
"""

import numpy as np

import etlpy as etl
from etlpy import ml


def initial_weights(shape, rng, device):
    """He's initialisation. The outputs lie along the last axis."""
    deviation = np.sqrt(2 / np.prod(shape[:-1]))
    return etl.array(rng.normal(0, deviation, shape), "float32", device=device)


def channels_last(images):
    """Evaluated in the format in which convolutions and pooling are fastest."""
    return images.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)


class Dense:
    """A product and a bias, and a ReLU unless it is the last layer."""

    def __init__(self, inputs, outputs, rng, device, relu=True):
        self.weight = initial_weights((inputs, outputs), rng, device)
        self.bias = etl.zeros(outputs, "float32", device=device)
        self.parameters, self.relu = (self.weight, self.bias), relu

    def forward(self, x):
        y = x @ self.weight + self.bias
        return (etl.relu(y) if self.relu else y).eval()

    def backward(self, x, y, error):
        error = ml.relu_backward(y, error).eval() if self.relu else etl.asarray(error)
        return error @ self.weight.T, x.T @ error, error.sum(0)


class Convolution:
    """A 3 x 3 convolution that keeps the image's size, a bias and a ReLU."""

    def __init__(self, inputs, outputs, rng, device):
        self.kernels = initial_weights((3, 3, inputs, outputs), rng, device).transpose(3, 2, 0, 1)
        self.bias = etl.zeros(outputs, "float32", device=device)
        self.parameters = self.kernels, self.bias

    def forward(self, x):
        y = ml.convolution_forward(x, self.kernels, padding=1)
        return channels_last(etl.relu(etl.bias_add_4d(y, self.bias)))

    def backward(self, x, y, error):
        error = channels_last(ml.relu_backward(y, error))
        return (
            ml.convolution_backward(error, self.kernels, padding=1),
            ml.convolution_backward_filter(x, error, padding=1),
            etl.bias_batch_sum_4d(error),
        )


class MaxPool:
    """The greatest of each 2 x 2 block."""

    parameters = ()

    def forward(self, x):
        return ml.max_pool_forward(x, 2).eval()

    def backward(self, x, y, error):
        return (ml.max_pool_backward(x, y, error, 2),)


class Flatten:
    """Each image as a row, pixel by pixel, which for channels-last images is a view."""

    parameters = ()

    def forward(self, x):
        return x.transpose(0, 2, 3, 1).reshape(len(x), -1)

    def backward(self, x, y, error):
        images, channels, height, width = x.shape
        return (error.reshape(images, height, width, channels).transpose(0, 3, 1, 2),)
