"""The layers from their definitions. In higher precision these are the oracle."""

from collections.abc import Iterator
from functools import reduce
from math import pi, sqrt

import numpy as np
from scipy import special

from bench.case import Array, Shape
from bench.layers import BATCH_NORM_EPSILON, LAYER_NORM_EPSILON, RMS_NORM_EPSILON


def softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def erf(x: Array) -> Array:
    return special.erf(x).astype(x.dtype, copy=False)  # SciPy widens halves


def gelu(x: Array, approximate: str = "none") -> Array:
    if approximate == "none":
        return 0.5 * x * (1 + erf(x * sqrt(0.5)))
    return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return rms_norm(x - x.mean(-1, keepdims=True), weight, LAYER_NORM_EPSILON) + bias


def rms_norm(x: Array, weight: Array, eps: float = RMS_NORM_EPSILON) -> Array:
    return x / np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1] + eps) * weight


def batch_norm(x: Array, mean: Array, variance: Array, weight: Array, bias: Array) -> Array:
    if mean is None:
        mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    gain = weight / np.sqrt(variance + BATCH_NORM_EPSILON)
    return (x - mean[:, None, None]) * gain[:, None, None] + bias[:, None, None]


def cce_loss(output: Array, labels: Array, scale: float) -> Array:
    return scale * np.vdot(labels, np.log(output))


def bce_loss(output: Array, labels: Array, scale: float) -> Array:
    return cce_loss(output, labels, scale) + cce_loss(1 - output, 1 - labels, scale)


def mse_loss(output: Array, labels: Array, scale: float) -> Array:
    error = output - labels
    return scale * np.vdot(error, error)


def embedding_lookup(indices: Array, vocabulary: Array) -> Array:
    return vocabulary.take(indices, axis=0)


def embedding_gradients(indices: Array, errors: Array, vocabulary: Array) -> Array:
    gradients = np.zeros_like(vocabulary)
    np.add.at(gradients, indices, errors)
    return gradients


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    scores = q / sqrt(q.shape[-1]) @ k.mT
    if causal:
        scores += np.triu(np.full(scores.shape[-2:], -np.inf, q.dtype), 1)
    return softmax(scores) @ v


def pad(x: Array, padding: int, value: float = 0) -> Array:
    return np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2], constant_values=value)


def crop(x: Array, padding: int) -> Array:
    return x[..., padding : x.shape[2] - padding, padding : x.shape[3] - padding]


def taps(x: Array, window: Shape, stride: int) -> Iterator[Array]:
    """For each cell of the window, a writable view of what it covers in every position."""
    windows = np.lib.stride_tricks.sliding_window_view(x, window, (2, 3), writeable=True)
    return (windows[:, :, ::stride, ::stride, i, j] for i, j in np.ndindex(window))


def max_pool_2d(x: Array, window: int, stride: int, padding: int = 0) -> Array:
    return reduce(np.maximum, taps(pad(x, padding, -np.inf), (window, window), stride))


def avg_pool_2d(x: Array, window: int, stride: int, padding: int = 0) -> Array:
    return sum(taps(pad(x, padding), (window, window), stride)) / window**2


def max_pool_backward(
    x: Array, y: Array, error: Array, window: int, stride: int, padding: int = 0
) -> Array:
    padded, square = pad(x, padding, -np.inf), (window, window)
    gradient = np.zeros_like(padded)
    pairs = zip(taps(padded, square, stride), taps(gradient, square, stride), strict=True)
    for values, tap in pairs:
        tap += error * (values == y)
    return crop(gradient, padding)


def avg_pool_backward(
    x: Array, y: Array, error: Array, window: int, stride: int, padding: int = 0
) -> Array:
    gradient = pad(np.zeros_like(x), padding)
    for tap in taps(gradient, (window, window), stride):
        tap += error / window**2
    return crop(gradient, padding)


def as_matrices(images: Array, groups: int) -> Array:
    """A matrix of channels by pixels for each image and group."""
    return images.reshape(len(images), groups, images.shape[1] // groups, -1)


def tap_matrices(w: Array, groups: int) -> Array:
    """A matrix of output by input channels for each cell of the kernel and group."""
    return np.moveaxis(w.reshape(groups, len(w) // groups, w.shape[1], -1), 3, 0).copy()


def convolution_forward(
    x: Array, w: Array, stride: int = 1, padding: int = 0, groups: int = 1
) -> Array:
    views = list(taps(pad(x, padding), w.shape[2:], stride))
    pairs = zip(tap_matrices(w, groups), views, strict=True)
    y: Array = sum(weights @ as_matrices(view, groups) for weights, view in pairs)
    return y.reshape(len(x), len(w), *views[0].shape[2:])


def convolution_backward(
    error: Array, w: Array, input_size: Shape, stride: int = 1, padding: int = 0, groups: int = 1
) -> Array:
    gradient = pad(np.zeros((len(error), w.shape[1] * groups, *input_size), w.dtype), padding)
    pairs = zip(tap_matrices(w, groups), taps(gradient, w.shape[2:], stride), strict=True)
    for weights, tap in pairs:
        tap += (weights.mT @ as_matrices(error, groups)).reshape(tap.shape)
    return crop(gradient, padding)


def convolution_backward_filter(
    x: Array, error: Array, kernel_size: Shape, stride: int = 1, padding: int = 0, groups: int = 1
) -> Array:
    errors, views = as_matrices(error, groups), taps(pad(x, padding), kernel_size, stride)
    cells = [(errors @ as_matrices(view, groups).mT).sum(0) for view in views]
    return np.stack(cells, -1).reshape(error.shape[1], -1, *kernel_size)
