"""The layers in JAX, whose arrays have no strides: channels come last by shape or not at all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax import lax, nn
from jax import numpy as jnp

from bench.case import Array, Shape
from bench.layers import BATCH_NORM_EPSILON, LAYER_NORM_EPSILON, RMS_NORM_EPSILON


def gradient(forward: Callable[[Array], Array], at: Array, error: Array) -> Array:
    """XLA drops the forward pass, whose result nothing reads."""
    return jax.vjp(forward, at)[1](error)[0]


@dataclass(frozen=True)
class Layers:
    channels_last: bool

    erf = staticmethod(lax.erf)
    softmax = staticmethod(nn.softmax)
    log_softmax = staticmethod(nn.log_softmax)

    def gelu(self, x: Array, approximate: str = "none") -> Array:
        return nn.gelu(x, approximate == "tanh")

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return nn.standardize(x, epsilon=LAYER_NORM_EPSILON) * weight + bias

    def rms_norm(self, x: Array, weight: Array) -> Array:
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + RMS_NORM_EPSILON) * weight

    def cce_loss(self, output: Array, labels: Array, scale: float) -> Array:
        return scale * (labels * jnp.log(output)).sum()

    def bce_loss(self, output: Array, labels: Array, scale: float) -> Array:
        return scale * (labels * jnp.log(output) + (1 - labels) * jnp.log(1 - output)).sum()

    def mse_loss(self, output: Array, labels: Array, scale: float) -> Array:
        return scale * jnp.square(output - labels).sum()

    def embedding_lookup(self, indices: Array, vocabulary: Array) -> Array:
        return vocabulary[indices]

    def embedding_gradients(self, indices: Array, errors: Array, vocabulary: Array) -> Array:
        return jnp.zeros_like(vocabulary).at[indices].add(errors)

    def attention(self, q: Array, k: Array, v: Array, causal: bool = False) -> Array:
        # JAX has heads after positions. As a batch of single heads, nothing needs transposing.
        heads = (x.reshape(-1, x.shape[-2], 1, x.shape[-1]) for x in (q, k, v))
        return nn.dot_product_attention(*heads, is_causal=causal).reshape(q.shape)

    def arrange(self, batch: Any, channel: Any, row: Any, column: Any) -> tuple[Any, ...]:
        """Something for each axis of an image, in the order of the axes."""
        if self.channels_last:
            return batch, row, column, channel
        return batch, channel, row, column

    def channels(self, images: Array) -> int:
        return images.shape[3 if self.channels_last else 1]

    def batch_norm(
        self, x: Array, mean: Array, variance: Array, weight: Array, bias: Array
    ) -> Array:
        shape = self.arrange(1, -1, 1, 1)
        weight, bias = weight.reshape(shape), bias.reshape(shape)
        if mean is not None:
            mean, variance = mean.reshape(shape), variance.reshape(shape)
        axes = (0, 1, 2) if self.channels_last else (0, 2, 3)
        return nn.standardize(x, axes, mean, variance, BATCH_NORM_EPSILON) * weight + bias

    def windows(self, window: int, stride: int, padding: int = 0) -> tuple[Any, ...]:
        margins = self.arrange((0, 0), (0, 0), (padding, padding), (padding, padding))
        return self.arrange(1, 1, window, window), self.arrange(1, 1, stride, stride), margins

    def max_pool_2d(self, x: Array, **geometry: int) -> Array:
        return lax.reduce_window(x, -jnp.inf, lax.max, *self.windows(**geometry))

    def avg_pool_2d(self, x: Array, **geometry: int) -> Array:
        sums = lax.reduce_window(x, 0.0, lax.add, *self.windows(**geometry))
        return sums / geometry["window"] ** 2

    def max_pool_backward(self, x: Array, y: Array, error: Array, **geometry: int) -> Array:
        return gradient(partial(self.max_pool_2d, **geometry), x, error)

    def avg_pool_backward(self, x: Array, y: Array, error: Array, **geometry: int) -> Array:
        return gradient(partial(self.avg_pool_2d, **geometry), x, error)

    def convolution_forward(
        self, x: Array, w: Array, stride: int = 1, padding: int = 0, groups: int = 1
    ) -> Array:
        images, weights = "".join(self.arrange(*"NCHW")), "".join(self.arrange(*"OIHW"))
        return lax.conv_general_dilated(
            x,
            w,
            (stride, stride),
            [(padding, padding)] * 2,
            dimension_numbers=(images, weights, images),
            feature_group_count=groups,
        )

    def convolution_backward(
        self, error: Array, w: Array, input_size: Shape, **geometry: int
    ) -> Array:
        shape = self.arrange(len(error), self.channels(w) * geometry.get("groups", 1), *input_size)
        forward = partial(self.convolution_forward, w=w, **geometry)
        return gradient(forward, jnp.zeros(shape, w.dtype), error)

    def convolution_backward_filter(
        self, x: Array, error: Array, kernel_size: Shape, **geometry: int
    ) -> Array:
        inputs = self.channels(x) // geometry.get("groups", 1)
        w = jnp.zeros(self.arrange(self.channels(error), inputs, *kernel_size), x.dtype)
        return gradient(partial(self.convolution_forward, x, **geometry), w, error)
