"""k-means clustering by Lloyd's algorithm."""

import numpy as np

import etlpy as etl


def with_numpy(points, centres, steps):
    for _ in range(steps):
        distances = ((points - centres[:, None]) ** 2).sum(2)
        member = distances.argmin(0) == np.arange(len(centres))[:, None]
        centres = member @ points / member.sum(1, keepdims=True)
    return centres


def with_etlpy(points, centres, steps):
    points, centres = etl.asarray(points), etl.array(centres)
    for _ in range(steps):
        distances = ((points - centres[:, None]) ** 2).sum(2)
        member = distances.argmin(0).eval() == etl.arange(len(centres))[:, None]
        centres[...] = member @ points / member.sum(1, keepdims=True)
    return centres.numpy()


def inputs(size):
    rng = np.random.default_rng(0)
    blobs = np.array([[0, 0], [5, 2], [9, -1], [13, 3], [18, 0], [22, 3]])
    points = blobs[np.arange(size) % len(blobs)] + rng.standard_normal((size, 2))
    return points, points[: len(blobs)], 20


def plot(figure, centres, points, *_):
    some, axes = points[:4000], figure.subplots()
    nearest = ((some - centres[:, None]) ** 2).sum(2).argmin(0)
    axes.scatter(*some.T, c=nearest, s=3, cmap="tab10", vmax=10)
    axes.scatter(*centres.T, c="black", marker="x", label="Centres")
    axes.legend()


if __name__ == "__main__":
    from comparing import compare

    compare(__doc__, with_numpy, with_etlpy, inputs, plot, size=200_000, tolerance=1e-10)
