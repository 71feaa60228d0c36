"""Train an MLP or a small CNN on scikit-learn's 8 x 8 handwritten digits."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from examples.networks.command import parser_for, plain_errors, positive
from examples.networks.layers import Convolution, Dense, Flatten, MaxPool
from examples.networks.training import accuracy, train

EPOCHS = 30


def mlp(rng, device):
    return [
        Flatten(),
        Dense(64, 256, rng, device),
        Dense(256, 128, rng, device),
        Dense(128, 10, rng, device, relu=False),
    ]


def cnn(rng, device):
    return [
        Convolution(1, 16, rng, device),
        Convolution(16, 32, rng, device),
        MaxPool(),
        Flatten(),
        Dense(32 * 4 * 4, 10, rng, device, relu=False),
    ]


NETWORKS = {"mlp": mlp, "cnn": cnn}


def split_digits():
    """Images and labels to train on, and the quarter of them that is held out for the test."""
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
    parts = train_test_split(images, labels, test_size=0.25, stratify=labels, random_state=0)
    return parts[::2], parts[1::2]


def plot(losses, title, path):
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="epoch", ylabel="training loss", yscale="log")
    epochs, steps = losses.shape
    axes.plot(np.arange(losses.size) / steps, losses.ravel(), alpha=0.4, label="each batch")
    axes.plot(np.arange(epochs) + 0.5, losses.mean(1), label="mean of the epoch")
    axes.legend()
    figure.savefig(path)


@plain_errors()
def main(arguments=None):
    parser = parser_for(__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--epochs", type=positive, default=EPOCHS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default="loss.png", metavar="FILE", help="default: %(default)s")
    options = parser.parse_args(arguments)

    rng, (training, test) = np.random.default_rng(options.seed), split_digits()
    layers = NETWORKS[options.network](rng, options.device)
    losses = train(layers, *training, options.epochs, rng, options.device)
    score = accuracy(layers, *test, options.device)
    verdict = f"{options.network.upper()}: {score:.2%} of {len(test[0])} held-out digits are right"
    print(verdict)
    plot(losses, verdict, options.plot)
    print(f"The loss is plotted in {options.plot}")


if __name__ == "__main__":
    main()
