"""Training a list of layers as a classifier: cross-entropy, backpropagation and Adam."""

import numpy as np
from tqdm import trange

import etlpy as etl

BATCH = 64
RATE, DECAYS, EPSILON = 3e-3, (0.9, 0.999), 1e-8


def activations_of(layers, images):
    """The images, and then the output of each layer. The last are the logits."""
    activations = [images]
    for layer in layers:
        activations.append(layer.forward(activations[-1]))
    return activations


def loss_and_gradients(layers, images, targets):
    """The mean cross-entropy with one-hot `targets`, and its gradient at every parameter."""
    *inputs, y = activations_of(layers, images)
    losses = -(etl.log_softmax(y) * targets).sum(-1, keepdims=True)
    losses, error = etl.eval(losses, (etl.softmax(y) - targets) / len(y))
    gradients = []
    for layer, x in zip(reversed(layers), reversed(inputs), strict=True):
        # Nothing reads the first layer's `error`, so that is never computed.
        error, *own = layer.backward(x, y, error)
        y, gradients = x, own + gradients
    return losses.mean(), gradients


class Adam:
    def __init__(self, parameters):
        self.states = [(p, etl.zeros_like(p), etl.zeros_like(p)) for p in parameters]
        self.steps = etl.zeros((), "float32", device=parameters[0].device)

    def update(self, gradients):
        """One assignment for each parameter computes its gradient, its moments and its value."""
        first, second = DECAYS
        self.steps += 1
        # Correcting two scalars for the moments' bias saves two divisions an element.
        correction = etl.sqrt(1 - second**self.steps)
        rate, epsilon = etl.eval(RATE * correction / (1 - first**self.steps), EPSILON * correction)
        for (p, m, v), gradient in zip(self.states, gradients, strict=True):
            mean = first * m + (1 - first) * gradient
            power = second * v + (1 - second) * (gradient * gradient)
            etl.assign((p, m, v), (p - rate * mean / (etl.sqrt(power) + epsilon), mean, power))


def training_step(layers, sample_batch, device):
    """A function that learns from a batch of images and targets, and returns their loss.

    In a small network, building the expressions takes longer than computing them. So the first
    call is recorded, and the others repeat it.
    """
    x, y = (etl.empty_like(each, device=device) for each in sample_batch)
    adam, repeat, loss = Adam([p for layer in layers for p in layer.parameters]), None, None

    def step(images, targets):
        nonlocal repeat, loss
        x[...], y[...] = images, targets
        if repeat:
            repeat()
        else:
            with etl.record() as repeat:
                loss, gradients = loss_and_gradients(layers, x, y)
                adam.update(gradients)
        return loss.item()

    return step


def batches(images, labels, rng):
    """One epoch's images and one-hot targets in a random order, less those that fill no batch."""
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    order = rng.permutation(len(images))[: len(images) // BATCH * BATCH]
    return [(images[chosen], targets[chosen]) for chosen in order.reshape(-1, BATCH)]


def train(layers, images, labels, epochs, rng, device):
    """Returns the loss of each step, with a row for each epoch."""
    step, losses = training_step(layers, batches(images, labels, rng)[0], device), []
    for _ in (progress := trange(epochs, unit="epoch")):
        losses.append([step(*batch) for batch in batches(images, labels, rng)])
        progress.set_postfix(loss=f"{np.mean(losses[-1]):.4f}", refresh=False)
    return np.array(losses)


def accuracy(layers, images, labels, device):
    logits = activations_of(layers, etl.asarray(images, device=device))[-1]
    return np.mean(logits.argmax(-1).numpy() == labels)
