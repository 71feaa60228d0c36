"""What is timed, and the inputs and initial weights that every peer starts from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.case import Array
from examples.networks import digits, gpt2, resnet, training

STEPS = 20  # of training in one call, each on a batch of its own
NEW_TOKENS = 32  # in one call, whose time includes the prompt's


@dataclass(frozen=True)
class Workload:
    name: str
    task: str  # the function that binds it, in each peer's module
    source: str  # a network of the digits, or where pretrained weights are
    unit: str
    count: int  # of units in one call
    target: float
    tolerance: float  # between the results of two peers' first calls


def workloads(resnet_weights: str, gpt2_weights: str) -> list[Workload]:
    return [
        # Adam divides by the size of a gradient, which magnifies the rounding of the least.
        Workload("mlp", "train", "mlp", "step", STEPS, 2, 5e-3),
        Workload("cnn", "train", "cnn", "step", STEPS, 2, 5e-3),
        Workload("resnet18", "classify", resnet_weights, "image", 1, 1.2, 1e-3),
        Workload("distilgpt2", "generate", gpt2_weights, "token", NEW_TOKENS, 1.2, 1e-3),
    ]


def initial_layers(network: str, device: str = "cpu") -> list[Any]:
    return digits.NETWORKS[network](np.random.default_rng(0), device)


def initial_parameters(network: str) -> list[np.ndarray]:
    return [each.numpy() for layer in initial_layers(network) for each in layer.parameters]


def digit_batches() -> list[tuple[np.ndarray, np.ndarray]]:
    """Images (N, 1, 8, 8) and one-hot targets."""
    return training.batches(*digits.split_digits()[0], np.random.default_rng(0))[:STEPS]


def photograph(source: str) -> np.ndarray:
    return resnet.prepared(resnet.read_picture(), source)


def prompt_of(source: str) -> list[int]:
    return gpt2.read_tokenizer(source).encode(gpt2.PROMPT).ids


def greedy_generation(model: Any, prompt: list[int]) -> Callable[[], Array]:
    """A call that runs the example's loop. It gives the last logits, which every token bears on."""
    latest = [None]

    def choose(logits: Array) -> int:
        latest[0] = logits
        return gpt2.likeliest(logits)

    def call() -> Array:
        list(gpt2.generate(model, prompt, NEW_TOKENS, choose))
        return latest[0]

    return call
