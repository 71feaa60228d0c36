"""The command line of the examples that come in two forms. It checks, times and plots them."""

import argparse
from time import perf_counter

import numpy as np

import etlpy as etl


def compare(description, with_numpy, with_etlpy, inputs, plot, size, tolerance):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", type=int, default=size, help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="save a picture; needs Matplotlib")
    options = parser.parse_args()
    if options.size < 8:
        parser.error("--size must be at least 8")
    arguments = inputs(options.size)

    expected = with_numpy(*arguments)
    forms = {"NumPy": with_numpy, "NumPy under fuse": etl.fuse(with_numpy), "etlpy": with_etlpy}
    for name, form in forms.items():
        # The first call, which compiles, is the one that is checked.
        result = form(*arguments)
        np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=name)
        started = perf_counter()
        form(*arguments)
        print(f"{name:<17}{(perf_counter() - started) * 1e3:9.1f} ms")
    print(f"The results are within {tolerance:g} of NumPy's.")

    if options.plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 2.8), layout="constrained")
        plot(figure, np.asarray(result), *arguments)
        figure.savefig(options.plot, dpi=100)
