"""The examples' own code."""

from collections.abc import Iterator

from bench.models import workloads
from bench.peers import Call, Peer
from examples.networks.gpt2 import GPT2
from examples.networks.resnet import ResNet
from examples.networks.training import training_step


def train(peer: Peer, network: str) -> Iterator[Call]:
    batches = [[*map(peer.upload, batch)] for batch in workloads.digit_batches()]
    step = training_step(workloads.initial_layers(network, peer.device), batches[0], peer.device)
    yield lambda: [step(*batch) for batch in batches]


def classify(peer: Peer, source: str) -> Iterator[Call]:
    model, images = ResNet(source, peer.device), peer.upload(workloads.photograph(source))
    yield lambda: model(images)


def generate(peer: Peer, source: str) -> Iterator[Call]:
    yield workloads.greedy_generation(GPT2(source, peer.device), workloads.prompt_of(source))
