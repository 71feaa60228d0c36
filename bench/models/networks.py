"""The examples' networks for the peers, over the few layers that each spells in its own way."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.case import Array
from examples.networks.resnet import BLOCKS
from examples.networks.training import DECAYS, EPSILON, RATE

Weights = Mapping[str, Array]


def mlp(xp: Any, parameters: Sequence[Array], images: Array) -> Array:
    x = xp.flatten(images)
    for first in (0, 2):
        x = xp.relu(xp.dense(x, *parameters[first : first + 2]))
    return xp.dense(x, *parameters[4:])


def cnn(xp: Any, parameters: Sequence[Array], x: Array) -> Array:
    for first in (0, 2):
        x = xp.relu(xp.convolve(x, *parameters[first : first + 2], stride=1, padding=1))
    return xp.dense(xp.flatten(xp.max_pool(x, window=2, stride=2)), *parameters[4:])


CLASSIFIERS = {"mlp": mlp, "cnn": cnn}


def adam(
    xp: Any, steps: Array, p: Array, m: Array, v: Array, gradient: Array
) -> tuple[Array, Array, Array]:
    """The next parameter and moments, for a compiler to fuse into the step."""
    first, second = DECAYS
    m, v = first * m + (1 - first) * gradient, second * v + (1 - second) * gradient * gradient
    correction = xp.sqrt(1 - second**steps)
    rate = RATE * correction / (1 - first**steps)
    return p - rate * m / (xp.sqrt(v) + EPSILON * correction), m, v


def pair(weights: Weights, name: str) -> tuple[Array, Array]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def resnet(xp: Any, weights: Weights, x: Array) -> Array:
    x = xp.relu(xp.convolve(x, *pair(weights, "conv1"), stride=2, padding=3))
    x = xp.max_pool(x, window=3, stride=2, padding=1)
    for name in BLOCKS:
        shortcut, stride = x, 1
        if f"{name}.downsample.0.weight" in weights:
            stride = 2
            shortcut = xp.convolve(x, *pair(weights, f"{name}.downsample.0"), stride=2, padding=0)
        x = xp.relu(xp.convolve(x, *pair(weights, f"{name}.conv1"), stride=stride, padding=1))
        x = xp.convolve(x, *pair(weights, f"{name}.conv2"), stride=1, padding=1)
        x += shortcut
        x = xp.relu(x)
    return xp.dense(xp.mean_of_pixels(x), *pair(weights, "fc"))


def gpt2(
    xp: Any, weights: Weights, caches: list[Array], tokens: Array, places: Array
) -> tuple[Array, list[Array]]:
    """The next logits, and the caches (2, heads, positions, features), whose shape is static."""
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][places]
    _, heads, positions, _ = caches[0].shape
    visible, written = xp.arange(positions) <= places[:, None], []
    for layer, cache in enumerate(caches):
        normal = xp.layer_norm(x, *pair(weights, f"h.{layer}.ln_1"))
        projected = xp.dense(normal, *pair(weights, f"h.{layer}.attn.c_attn"))
        by_head = xp.permute(projected.reshape(len(x), 3, heads, -1), (1, 2, 0, 3))
        written.append(xp.write(cache, places, by_head[1:]))
        mixed = xp.attend(by_head[0], written[-1][0], written[-1][1], visible)
        mixed = xp.permute(mixed, (1, 0, 2)).reshape(x.shape)
        x += xp.dense(mixed, *pair(weights, f"h.{layer}.attn.c_proj"))
        normal = xp.layer_norm(x, *pair(weights, f"h.{layer}.ln_2"))
        wide = xp.gelu(xp.dense(normal, *pair(weights, f"h.{layer}.mlp.c_fc")), approximate="tanh")
        x += xp.dense(wide, *pair(weights, f"h.{layer}.mlp.c_proj"))
    return xp.dense(xp.layer_norm(x[-1:], *pair(weights, "ln_f")), weights["head"])[0], written
