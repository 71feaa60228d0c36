"""JAX, with channels last: each step is one jitted call, which is given its state to overwrite."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax, nn
from jax import numpy as jnp

from bench.case import TO_NHWC, Array
from bench.layers import in_jax
from bench.models import networks, pretrained, workloads
from bench.peers import Call, Peer


class Layers(in_jax.Layers):
    relu = staticmethod(nn.relu)
    sqrt = staticmethod(jnp.sqrt)
    permute = staticmethod(jnp.transpose)
    arange = staticmethod(jnp.arange)
    max_pool = in_jax.Layers.max_pool_2d

    def dense(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        return x @ weight if bias is None else x @ weight + bias

    def convolve(self, x: Array, kernels: Array, bias: Array, stride: int, padding: int) -> Array:
        geometry, orders = ((stride,) * 2, [(padding,) * 2] * 2), ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernels, *geometry, dimension_numbers=orders) + bias

    def flatten(self, x: Array) -> Array:
        return x.reshape(len(x), -1)

    def mean_of_pixels(self, x: Array) -> Array:
        return x.mean((1, 2))

    def write(self, cache: Array, places: Array, values: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(cache, values, places[0], 2)

    def attend(self, q: Array, k: Array, v: Array, visible: Array) -> Array:
        return nn.softmax(jnp.where(visible, q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf)) @ v


LAYERS = Layers(channels_last=True)


def upload(weight: np.ndarray) -> Array:
    """XLA's convolutions take kernels as (H, W, inputs, outputs)."""
    return jnp.array(weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight)


def train(peer: Peer, network: str) -> Iterator[Call]:
    def loss_of(parameters: list[Array], images: Array, targets: Array) -> Array:
        logits = networks.CLASSIFIERS[network](LAYERS, parameters, images)
        return -(nn.log_softmax(logits) * targets).sum() / len(images)

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(states: list[Any], steps: Array, *batch: Array) -> tuple[list[Any], Array, Array]:
        loss, gradients = jax.value_and_grad(loss_of)([state[0] for state in states], *batch)
        pairs = zip(states, gradients, strict=True)
        return (
            [networks.adam(LAYERS, steps, *state, each) for state, each in pairs],
            steps + 1,
            loss,
        )

    parameters = map(upload, workloads.initial_parameters(network))
    states = [(each, jnp.zeros_like(each), jnp.zeros_like(each)) for each in parameters]
    steps = jnp.float32(1)
    batches = [[*map(peer.upload, (x.transpose(TO_NHWC), y))] for x, y in workloads.digit_batches()]

    def advance(batch: list[Array]) -> float:
        nonlocal states, steps
        states, steps, loss = step(states, steps, *batch)
        return float(loss)

    peer.wait = jax.block_until_ready  # which takes a list too
    yield lambda: [*map(advance, batches)]


def classify(peer: Peer, source: str) -> Iterator[Call]:
    weights = jax.tree.map(upload, pretrained.resnet_weights(source))
    images = peer.upload(workloads.photograph(source))
    yield partial(jax.jit(partial(networks.resnet, LAYERS)), weights, images)


def generate(peer: Peer, source: str) -> Iterator[Call]:
    forward = jax.jit(partial(networks.gpt2, LAYERS), donate_argnums=1)
    weights = pretrained.gpt2_weights(source, upload, peer)
    yield pretrained.Decoder(peer, source, partial(forward, weights)).generation()
