"""Heat diffusion on a plate: an explicit five-point stencil."""

import numpy as np

import etlpy as etl


def with_numpy(u, steps):
    u = u.copy()
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


def with_etlpy(u, steps):
    u, new = etl.array(u), etl.array(u)
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        new[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1])
        u, new = new, u
    return u.numpy()


def inputs(size):
    y, x = np.ogrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]
    ring = abs(np.hypot(x - 0.4, y - 0.55) - 0.22) < 0.04
    bar = (abs(x - 0.8) < 0.05) & (abs(y - 0.4) < 0.25)
    return 100.0 * (ring | bar), 500


def plot(figure, result, start, steps):
    panels = figure.subplots(1, 2)
    for axes, plate, step in zip(panels, (start, result), (0, steps), strict=True):
        image = axes.imshow(plate, cmap="inferno", vmin=0, vmax=100)
        axes.set(title=f"After {step} steps", xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="Temperature")


if __name__ == "__main__":
    from comparing import compare

    compare(__doc__, with_numpy, with_etlpy, inputs, plot, size=512, tolerance=0)
