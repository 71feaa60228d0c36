"""The files of a pretrained model, from a folder or from Hugging Face."""

import json
import re
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")


def fetch(source, name):
    """The path of one file of `source`, which is a folder or else a repository's `owner/name`."""
    folder = Path(source)
    if folder.is_dir():
        if not (folder / name).is_file():
            raise FileNotFoundError(f"The folder {source} has no {name}.")
        return folder / name
    if not REPOSITORY.fullmatch(str(source)):
        raise FileNotFoundError(f"There is no folder {source}.")
    try:
        return Path(hf_hub_download(str(source), name))
    except OSError as error:
        raise FileNotFoundError(
            f"There is no folder {source}, and its {name} cannot be had from Hugging Face: {error}"
        ) from error


def read_config(source):
    return json.loads(fetch(source, "config.json").read_text("utf-8"))


def read_weights(source):
    """NumPy arrays, by name."""
    return load_file(fetch(source, "model.safetensors"))
