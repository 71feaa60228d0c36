"""A rotating cloud under its own gravity, with the force of every pair."""

import numpy as np

import etlpy as etl


def with_numpy(position, velocity, steps, dt=0.02):
    position, velocity = position.copy(), velocity.copy()
    for _ in range(steps):
        dx, dy = (x - x[:, None] for x in position)
        square = dx * dx + dy * dy + 0.01
        pull = 1 / (square * np.sqrt(square))
        velocity[0] += dt * (pull * dx).mean(1)
        velocity[1] += dt * (pull * dy).mean(1)
        position += dt * velocity
    return position


def with_etlpy(position, velocity, steps, dt=0.02):
    position, velocity = etl.array(position), etl.array(velocity)
    for _ in range(steps):
        dx, dy = (x - x[:, None] for x in position)
        square = dx * dx + dy * dy + 0.01
        pull = 1 / (square * etl.sqrt(square))
        vx, vy = velocity
        etl.assign((vx, vy), (vx + dt * (pull * dx).mean(1), vy + dt * (pull * dy).mean(1)))
        position += dt * velocity
    return position.numpy()


def inputs(size):
    x, y = np.random.default_rng(0).standard_normal((2, size)) * [[0.7], [0.2]]
    return np.array([x, y]), np.array([-y, x]) / (0.2 + np.hypot(x, y)) * 0.8, 100


def plot(figure, result, start, velocity, steps):
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, position, step in zip(panels, (start, result), (0, steps), strict=True):
        axes.scatter(*position, c=abs(start[0]), s=3, cmap="plasma")
        axes.set(title=f"After {step} steps", xlim=(-3, 3), ylim=(-2.5, 2.5), aspect="equal")


if __name__ == "__main__":
    from comparing import compare

    compare(__doc__, with_numpy, with_etlpy, inputs, plot, size=1500, tolerance=1e-10)
