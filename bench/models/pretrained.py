"""The pretrained models as the peers take them. A matrix has its inputs along axis 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.case import Array
from bench.models.workloads import NEW_TOKENS, greedy_generation, prompt_of
from bench.peers import Call, Peer
from examples.networks import gpt2, resnet
from examples.networks.pretrained import read_config, read_weights

EMBEDDINGS = ("wte.weight", "wpe.weight")


def resnet_weights(source: str) -> dict[str, np.ndarray]:
    weights = {}
    for name, (weight, bias) in resnet.folded(read_weights(source)).items():
        weights |= {f"{name}.weight": weight.T if name == "fc" else weight, f"{name}.bias": bias}
    return weights


def gpt2_weights(source: str, matrix: Callable[[np.ndarray], Array], peer: Peer) -> dict[str, Any]:
    """`matrix` uploads the operand of a product, in the layout that is being tried."""
    weights = gpt2.parameters_of(source)
    weights["head"] = weights["wte.weight"].T
    return {
        name: matrix(each) if each.ndim == 2 and name not in EMBEDDINGS else peer.upload(each)
        for name, each in weights.items()
    }


class Decoder:
    """The interface of the example's model, over caches no longer than the text will be."""

    def __init__(self, peer: Peer, source: str, forward: Callable[..., Any]) -> None:
        self.peer, self.forward, self.prompt = peer, forward, prompt_of(source)
        self.length, self.positions = 0, len(self.prompt) + NEW_TOKENS
        config = read_config(source)
        shape = (2, config["n_head"], self.positions, config["n_embd"] // config["n_head"])
        self.caches = [peer.upload(np.zeros(shape, np.float32)) for _ in range(config["n_layer"])]

    def feed(self, start: int, tokens: list[int]) -> Array:
        self.length = start + len(tokens)
        inputs = np.array(tokens), np.arange(start, self.length)
        logits, self.caches = self.forward(self.caches, *map(self.peer.upload, inputs))
        return logits

    def start(self, prompt: list[int]) -> Array:
        return self.feed(0, prompt)

    def extend(self, token: int) -> Array:
        return self.feed(self.length, [token])

    def generation(self) -> Call:
        return greedy_generation(self, self.prompt)
