"""Black-Scholes prices of European calls and puts."""

import numpy as np
from scipy.special import erf

import etlpy as etl


def with_numpy(spot, years, strike=100, rate=0.03, sigma=0.25):
    spread = sigma * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + sigma**2 / 2) * years) / spread
    n1, n2 = ((1 + erf(d / 2**0.5)) / 2 for d in (d1, d1 - spread))
    discounted = strike * np.exp(-rate * years)
    call = spot * n1 - discounted * n2
    return call, call - spot + discounted


def with_etlpy(spot, years, strike=100, rate=0.03, sigma=0.25):
    spot, years = etl.asarray(spot), etl.asarray(years)
    spread = sigma * etl.sqrt(years)
    d1 = (etl.log(spot / strike) + (rate + sigma**2 / 2) * years) / spread
    n1, n2 = ((1 + etl.erf(d / 2**0.5)) / 2 for d in (d1, d1 - spread))
    discounted = strike * etl.exp(-rate * years)
    call = spot * n1 - discounted * n2
    return etl.eval(call, call - spot + discounted)


def inputs(size):
    rng = np.random.default_rng(0)
    return rng.uniform(50, 150, size), rng.uniform(0.01, 3, size)


def plot(figure, result, spot, years):
    panels, some = figure.subplots(1, 2, sharey=True), slice(4000)
    for axes, prices, title in zip(panels, result, ("Calls", "Puts"), strict=True):
        dots = axes.scatter(spot[some], prices[some], c=years[some], s=3)
        axes.set(title=title, xlabel="Spot")
    panels[0].set_ylabel("Price")
    figure.colorbar(dots, ax=panels, label="Years to expiry")


if __name__ == "__main__":
    from comparing import compare

    compare(__doc__, with_numpy, with_etlpy, inputs, plot, size=2_000_000, tolerance=1e-12)
