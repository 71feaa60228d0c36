"""Training a list of layers as a classifier: cross-entropy, backpropagation and Adam."""

import numpy as np
from tqdm import trange

import etlpy as etl
from examples.networks.program import Program

BATCH = 64
RATE, DECAYS, EPSILON = 3e-3, (0.9, 0.999), 1e-8


def activations_of(layers, images, keep=etl.eval):
    """The images, and then the output of each layer. The last are the logits."""
    activations = [images]
    for layer in layers:
        activations.append(layer.forward(activations[-1], keep))
    return activations


def loss_and_gradients(layers, images, targets, keep=etl.eval):
    """The mean cross-entropy with one-hot `targets`, and its gradient at every parameter."""
    *inputs, y = activations_of(layers, images, keep)
    loss = keep((etl.log_softmax(y) * targets).sum(keepdims=True) / -len(y))
    error, gradients = (etl.softmax(y) - targets) / len(y), []
    for layer, x in zip(reversed(layers), reversed(inputs), strict=True):
        # Nothing reads the first layer's `error`, so that is never computed.
        error, *own = layer.backward(x, y, error, keep)
        y, gradients = x, own + gradients
    return loss, gradients


def add_adam(program, parameters, gradients):
    """One assignment for each parameter computes its gradient, its moments and its new value."""
    first, second = DECAYS
    # Correcting two scalars for the moments' bias saves two divisions an element.
    steps, rate, epsilon = (program.tensor(()) for _ in range(3))
    now = steps + 1
    correction = etl.sqrt(1 - second**now)
    scalars = now, RATE * correction / (1 - first**now), EPSILON * correction
    program.assign((steps, rate, epsilon), scalars)

    for p, gradient in zip(parameters, gradients, strict=True):
        m, v = etl.zeros_like(p), etl.zeros_like(p)
        mean = first * m + (1 - first) * gradient
        power = second * v + (1 - second) * (gradient * gradient)
        program.assign((p, m, v), (p - rate * mean / (etl.sqrt(power) + epsilon), mean, power))


def training_step(layers, sample_batch, device):
    """A function that learns from a batch of images and targets, and returns their loss."""
    program = Program(device)
    x, y = (program.tensor(each.shape) for each in sample_batch)
    loss, gradients = loss_and_gradients(layers, x, y, program.keep)
    add_adam(program, [each for layer in layers for each in layer.parameters], gradients)

    def step(images, targets):
        x[...], y[...] = images, targets
        program.run()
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
