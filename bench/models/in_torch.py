"""PyTorch. Eager, it tries each memory format; the compiler chooses and packs for itself."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.case import TO_NCHW, TO_NHWC, Array
from bench.layers import in_torch
from bench.models import networks, pretrained, workloads
from bench.peers import Call, Torch, TorchCompile, TorchGraphs
from examples.networks.training import DECAYS, EPSILON, RATE


class Layers:
    """A matrix has its outputs along axis 0, as in `nn.Linear`."""

    relu = staticmethod(torch.relu_)
    sqrt = staticmethod(torch.sqrt)
    permute = staticmethod(torch.permute)
    dense = staticmethod(functional.linear)
    convolve = staticmethod(functional.conv2d)
    gelu = staticmethod(in_torch.gelu)
    layer_norm = staticmethod(in_torch.layer_norm)
    max_pool = staticmethod(in_torch.max_pool_2d)

    def __init__(self, peer: Torch, channels_last: bool) -> None:
        self.peer, self.device, self.channels_last = peer, peer.device, channels_last

    def upload(self, array: np.ndarray) -> Array:
        """The other format of a matrix is its transpose."""
        tensor = self.peer.upload(array.T if array.ndim == 2 else array)
        if self.channels_last and array.ndim == 4:
            return tensor.clone(memory_format=torch.channels_last)
        if not self.channels_last and array.ndim == 2:
            return tensor.T.clone(memory_format=torch.contiguous_format).T
        return tensor.clone(memory_format=torch.contiguous_format)

    def flatten(self, x: Array) -> Array:
        return x.permute(TO_NHWC).flatten(1)

    def mean_of_pixels(self, x: Array) -> Array:
        return x.mean((2, 3))

    def arange(self, length: int) -> Array:
        return torch.arange(length, device=self.device)

    def write(self, cache: Array, places: Array, values: Array) -> Array:
        return cache.index_copy_(2, places, values)

    def attend(self, q: Array, k: Array, v: Array, visible: Array) -> Array:
        # The fused kernels need a batch axis.
        return functional.scaled_dot_product_attention(q[None], k[None], v[None], visible)[0]


class Frozen(torch.nn.Module):
    """The compiler folds and packs only those weights that are a module's parameters."""

    def __init__(self, network: Callable[..., Any], xp: Layers, weights: networks.Weights) -> None:
        super().__init__()
        self.network, self.xp, self.names = network, xp, list(weights)
        self.weights = torch.nn.ParameterList(weights.values()).requires_grad_(False)

    def forward(self, *inputs: Any) -> Any:
        return self.network(self.xp, dict(zip(self.names, self.weights, strict=True)), *inputs)


def formats(peer: Torch) -> list[Layers]:
    choices = [True] if isinstance(peer, TorchCompile) else [True, False]
    return [Layers(peer, channels_last) for channels_last in choices]


def compiled(peer: Torch, function: Callable[..., Any]) -> Callable[..., Any]:
    mode = "reduce-overhead" if peer.device == "cuda" else None
    return torch.compile(function, fullgraph=True, dynamic=False, mode=mode)


def for_inference(
    network: Callable[..., Any], xp: Layers, weights: networks.Weights
) -> Callable[..., Any]:
    if not isinstance(xp.peer, TorchCompile):
        return partial(network, xp, weights)
    torch._inductor.config.freezing = True
    return compiled(xp.peer, Frozen(network, xp, weights).eval())


def eager_step(
    loss_of: Callable[..., Array], parameters: list[Array], capturable: bool = False
) -> Callable[..., Array]:
    leaves = [each.requires_grad_() for each in parameters]
    adam = torch.optim.Adam(leaves, RATE, DECAYS, EPSILON, fused=True, capturable=capturable)

    def step(*batch: Array) -> Array:
        loss = loss_of(leaves, *batch)
        loss.backward()
        adam.step()
        adam.zero_grad()
        return loss

    return step


def captured_step(loss_of: Callable[..., Array], parameters: list[Array]) -> Callable[..., Array]:
    """The first call runs eagerly, which makes Adam's state, and the others replay a capture."""
    eager = eager_step(loss_of, parameters, capturable=True)
    graph, side, inputs, loss = torch.cuda.CUDAGraph(), torch.cuda.Stream(), [], None

    def step(*batch: Array) -> Array:
        nonlocal loss
        if inputs:
            for fixed, value in zip(inputs, batch, strict=True):
                fixed.copy_(value)
            graph.replay()
            return loss
        inputs.extend(each.clone() for each in batch)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            first = eager(*inputs).detach()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=side):
            loss = eager(*inputs).detach()
        return first

    return step


def compiled_step(
    xp: Layers, loss_of: Callable[..., Array], parameters: list[Array]
) -> Callable[..., Array]:
    """Both passes and the update as one graph, which `backward()` would split in three."""
    states = [(each, torch.zeros_like(each), torch.zeros_like(each)) for each in parameters]
    steps = torch.zeros((), device=xp.device)
    for tensor in (steps, *(each for state in states for each in state)):
        torch._dynamo.mark_static_address(tensor)  # or a CUDA graph could not write to it

    def step(*batch: Array) -> Array:
        gradients, loss = torch.func.grad_and_value(loss_of)(parameters, *batch)
        steps.add_(1)
        for state, gradient in zip(states, gradients, strict=True):
            for tensor, value in zip(
                state, networks.adam(xp, steps, *state, gradient), strict=True
            ):
                tensor.copy_(value)
        return loss

    return compiled(xp.peer, step)


def training(xp: Layers, network: str) -> Call:
    def loss_of(parameters: list[Array], images: Array, labels: Array) -> Array:
        logits = networks.CLASSIFIERS[network](xp, parameters, images)
        return functional.cross_entropy(logits, labels)

    others = {TorchCompile: partial(compiled_step, xp), TorchGraphs: captured_step}
    bind = others.get(type(xp.peer), eager_step)
    step = bind(loss_of, [*map(xp.upload, workloads.initial_parameters(network))])
    batches = [(xp.upload(x), xp.upload(y.argmax(1))) for x, y in workloads.digit_batches()]
    return lambda: [step(*batch).item() for batch in batches]


def train(peer: Torch, network: str) -> Iterator[Call]:
    peer.inference.__exit__(None, None, None)
    for xp in formats(peer):
        yield training(xp, network)


def classify(peer: Torch, source: str) -> Iterator[Call]:
    for xp in formats(peer):
        weights = {name: xp.upload(w) for name, w in pretrained.resnet_weights(source).items()}
        images = xp.upload(workloads.photograph(source).transpose(TO_NCHW))
        yield partial(for_inference(networks.resnet, xp, weights), images)


def generate(peer: Torch, source: str) -> Iterator[Call]:
    for xp in formats(peer):
        weights = pretrained.gpt2_weights(source, xp.upload, peer)
        decoder = pretrained.Decoder(peer, source, for_inference(networks.gpt2, xp, weights))
        for cache in decoder.caches:
            torch._dynamo.mark_static_address(cache)
        yield decoder.generation()
