"""Classify a photograph with a pretrained ResNet-18."""

import sys

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

import etlpy as etl
from examples.networks.command import parser_for, plain_errors
from examples.networks.pretrained import read_config, read_weights

WEIGHTS = "timm/resnet18.a1_in1k"
LABELS = "microsoft/resnet-50"  # timm's repository does not name ImageNet's classes
BLOCKS = [f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)]
NORM_EPSILON = 1e-5


def folded(weights):
    """Each layer's weight and bias, with a convolution's batch norm folded into them."""
    layers = {"fc": (weights["fc.weight"], weights["fc.bias"])}
    for name in (key.removesuffix(".weight") for key in weights if weights[key].ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        layers[name] = weights[f"{name}.weight"] * scale[:, None, None, None], bias
    return layers


def channels_last(weight, device):
    """A tensor of the same shape, with axis 1 last in memory as it is in the activations."""
    stored = etl.array(np.ascontiguousarray(np.moveaxis(weight, 1, -1)), device=device)
    return etl.moveaxis(stored, -1, 1)


class ResNet:
    def __init__(self, source=WEIGHTS, device="cpu"):
        self.device, self.layers = device, {}
        for name, (weight, bias) in folded(read_weights(source)).items():
            self.layers[name] = channels_last(weight, device), etl.array(bias, device=device)

    def convolve(self, name, x, stride=1):
        kernels, bias = self.layers[name]
        y = etl.ml.convolution_forward(x, kernels, stride, padding=kernels.shape[-1] // 2)
        return etl.bias_add_4d(y, bias)

    def block(self, name, x):
        """The bias, the shortcut and the ReLU are left lazy, and join the convolution's kernel."""
        shrinks = f"{name}.downsample.0" in self.layers
        shortcut = self.convolve(f"{name}.downsample.0", x, 2) if shrinks else x
        inner = etl.relu(self.convolve(f"{name}.conv1", x, 2 if shrinks else 1))
        return etl.relu(self.convolve(f"{name}.conv2", inner) + shortcut).eval()

    def __call__(self, images):
        """The logits of images (N, H, W, 3). Every activation keeps its channels last in memory."""
        x = etl.asarray(images, device=self.device).transpose(0, 3, 1, 2)
        x = etl.max_pool_2d(etl.relu(self.convolve("conv1", x, 2)), 3, 2, 1).eval()
        for name in BLOCKS:
            x = self.block(name, x)
        weight, bias = self.layers["fc"]
        return (x.mean((2, 3)) @ weight.T + bias).eval()


def prepared(picture, source=WEIGHTS):
    """A batch of one: the picture's central square, at the size and scale of the training set."""
    settings = read_config(source)["pretrained_cfg"]
    size, border = settings["input_size"][1:], (1 - settings["crop_pct"]) / 2
    square = ImageOps.fit(picture.convert("RGB"), size, Image.Resampling.BICUBIC, border)
    pixels = (np.asarray(square) / 255 - settings["mean"]) / settings["std"]
    return pixels[None].astype(np.float32)


def read_picture(path=None):
    if path is None:
        return Image.fromarray(load_sample_image("flower.jpg"))
    with Image.open(path) as picture:
        return ImageOps.exif_transpose(picture)


def class_names(source):
    try:
        return read_config(source).get("id2label", {})
    except FileNotFoundError as error:
        print(f"The classes go by number. {error}", file=sys.stderr)
        return {}


@plain_errors()
def main(arguments=None):
    parser = parser_for(__doc__, WEIGHTS)
    parser.add_argument("image", nargs="?", help="default: scikit-learn's sample of a flower")
    labels = "where a config.json names the classes (default: %(default)s)"
    parser.add_argument("--labels", default=LABELS, metavar="SOURCE", help=labels)
    options = parser.parse_args(arguments)

    images = prepared(read_picture(options.image), options.weights)
    chances = etl.softmax(ResNet(options.weights, options.device)(images)).numpy()[0]
    names = class_names(options.labels)
    for index in np.argsort(-chances)[:5]:
        print(f"{chances[index]:6.1%}  {names.get(str(index), f'class {index}')}")


if __name__ == "__main__":
    main()
