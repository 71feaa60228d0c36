"""What the examples' command lines have in common."""

import argparse
from contextlib import contextmanager

import etlpy as etl


def parser_for(description, weights=None):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    if weights:
        source = "a folder, or a repository on Hugging Face (default: %(default)s)"
        parser.add_argument("--weights", default=weights, metavar="SOURCE", help=source)
    return parser


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


@contextmanager
def plain_errors():
    """A missing file, an unusable input or an absent GPU needs a message, not a traceback."""
    try:
        yield
    except (OSError, ValueError, etl.DeviceError) as error:
        raise SystemExit(f"error: {error}") from error
