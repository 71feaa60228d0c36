"""The example networks learn, and the pretrained ones give PyTorch's logits."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import etlpy as etl

pytest.importorskip("sklearn", reason="needs the examples extra")
pytest.importorskip("huggingface_hub", reason="needs the examples extra")
pytest.importorskip("safetensors", reason="needs the examples extra")
pytest.importorskip("tokenizers", reason="needs the examples extra")

import huggingface_hub
import tokenizers

from examples.networks import digits, gpt2, pretrained, resnet, training

LOGIT_TOLERANCE = {"atol": 1e-3, "rtol": 0}


@pytest.fixture(params=["cpu", "cuda"])
def real_device(request):
    """For work that is too much for the simulated GPU."""
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")
    return request.param


@pytest.fixture(scope="module")
def hub():
    """If one request fails, only the hub's cache is used, since a download would keep retrying."""
    with pytest.MonkeyPatch.context() as patch:
        try:
            url = huggingface_hub.hf_hub_url(resnet.WEIGHTS, "config.json")
            huggingface_hub.get_session().head(url, timeout=10)
        # The errors are those of whichever HTTP client this version has.
        except Exception:
            patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        yield


def downloaded(factory, repository, *names):
    """A folder of the model's files. The tests that need it are skipped without the hub."""
    folder = factory.mktemp("model")
    for name in ("config.json", "model.safetensors", *names):
        try:
            (folder / name).symlink_to(pretrained.fetch(repository, name))
        except FileNotFoundError as error:
            pytest.skip(str(error))
    return folder


@pytest.fixture(scope="module")
def resnet_folder(hub, tmp_path_factory):
    return downloaded(tmp_path_factory, resnet.WEIGHTS)


@pytest.fixture(scope="module")
def gpt2_folder(hub, tmp_path_factory):
    return downloaded(tmp_path_factory, gpt2.WEIGHTS, "tokenizer.json")


@pytest.fixture(scope="module")
def digit_batches():
    return training.batches(*digits.split_digits()[0], np.random.default_rng(0))


def test_no_held_out_digit_is_trained_on():
    (seen, _), (held_out, labels) = digits.split_digits()
    assert (len(seen), len(held_out), len(set(labels))) == (1347, 450, 10)
    assert {image.tobytes() for image in seen}.isdisjoint(image.tobytes() for image in held_out)


@pytest.mark.parametrize("network", digits.NETWORKS)
def test_digits_are_learnt(network, real_device, tmp_path, capsys):
    plot = tmp_path / "loss.png"
    digits.main([network, "--device", real_device, "--plot", str(plot)])
    printed, progress = capsys.readouterr()
    assert float(printed.split()[1].removesuffix("%")) >= 97
    assert f"{digits.EPOCHS}/{digits.EPOCHS}" in progress
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("network", digits.NETWORKS)
def test_training_follows_pytorch(network, device, digit_batches, torch):
    """Autograd and `torch.optim.Adam` vouch for the gradients and for the update."""
    from bench.models import in_torch
    from bench.models.workloads import initial_layers
    from bench.peers import Torch

    peer = Torch("cpu")
    expected = next(in_torch.train(peer, network))()[:4]
    step = training.training_step(initial_layers(network, device), digit_batches[0], device)
    np.testing.assert_allclose([step(*batch) for batch in digit_batches[:4]], expected, rtol=1e-4)


@pytest.mark.parametrize("network", digits.NETWORKS)
def test_a_step_moves_only_the_batch_and_the_loss(network, gpu, digit_batches, rng):
    step = training.training_step(digits.NETWORKS[network](rng, "cuda"), digit_batches[0], "cuda")
    step(*digit_batches[0])
    with etl.counting() as counts:
        step(*digit_batches[1])
    assert (counts["gpu:cpu_to_gpu"], counts["gpu:gpu_to_cpu"]) == (2, 1)
    assert counts["kernel:compile"] == counts["kernel:load"] == counts["impl:vec"] == 0


def reference_resnet(torch):
    """timm's ResNet-18, or where that does not import, the same modules under the same names."""
    with suppress(ImportError, RuntimeError):  # the second from a torchvision for another torch
        import timm

        return timm.create_model("resnet18")
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
            self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
            shrinking = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            self.downsample = nn.Sequential(*shrinking) if stride > 1 else nn.Identity()

        def forward(self, x):
            inner = self.bn1(self.conv1(x)).relu()
            return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()

    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    model.relu, model.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for stage, width in enumerate((64, 128, 256, 512), 1):
        blocks = Block(max(width // 2, 64), width), Block(width, width)
        model.add_module(f"layer{stage}", nn.Sequential(*blocks))
    model.mean, model.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model.fc = nn.Linear(512, 1000)
    return model


def check_resnet(folder, device, images, torch):
    from safetensors.torch import load_file

    reference = reference_resnet(torch).eval()
    reference.load_state_dict(load_file(folder / "model.safetensors"), strict=True)
    with torch.no_grad():
        expected = reference(torch.from_numpy(images).permute(0, 3, 1, 2))
    logits = resnet.ResNet(folder, device)(images)
    assert logits.device == device
    np.testing.assert_allclose(logits.numpy(), expected, **LOGIT_TOLERANCE)


def test_resnet_gives_pytorchs_logits(real_device, resnet_folder, torch):
    photograph = resnet.prepared(resnet.read_picture(), resnet_folder)
    check_resnet(resnet_folder, real_device, photograph, torch)


def test_resnet_takes_a_batch_of_any_size(device, resnet_folder, torch, rng):
    check_resnet(resnet_folder, device, rng.standard_normal((2, 37, 19, 3), np.float32), torch)


def test_resnet_runs_on_the_gpu_without_the_hub(real_gpu, tmp_path, torch, capsys):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    weights = reference_resnet(torch).state_dict()
    for name, each in weights.items():
        # Fresh norms do nothing, or even silence their block.
        if each.ndim == 1:
            each.uniform_(*(0.5, 1.5) if name.endswith(("weight", "var")) else (-0.2, 0.2))
    save_file(weights, tmp_path / "model.safetensors")
    settings = {"input_size": [3, 224, 224], "crop_pct": 0.95, "mean": 0.5, "std": 0.25}
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": settings}))
    check_resnet(tmp_path, "cuda", resnet.prepared(resnet.read_picture(), tmp_path), torch)
    resnet.main(["--device", "cuda", "--weights", str(tmp_path), "--labels", str(tmp_path)])
    assert capsys.readouterr().out.count("class") == 5


def test_resnet_classifies_a_file(resnet_folder, tmp_path, capsys):
    """With no names to be had, the classes go by number."""
    from sklearn.datasets import load_sample_image

    path = tmp_path / "temple.png"
    resnet.Image.fromarray(load_sample_image("china.jpg")).convert("RGBA").save(path)
    resnet.main([str(path), "--weights", str(resnet_folder), "--labels", str(tmp_path)])
    printed, remark = capsys.readouterr()
    palace = 698
    assert f"class {palace}" in printed
    assert "has no config.json" in remark


def test_resnet_runs_from_the_hub(resnet_folder, capsys):
    resnet.main([])
    assert len(capsys.readouterr().out.splitlines()) == 5


def check_gpt2(folder, device, prompt, torch):
    """One pass of the reference, with no cache, gives the logits after every prefix."""
    reference = pytest.importorskip("transformers").GPT2LMHeadModel.from_pretrained(folder).eval()
    model = gpt2.GPT2(folder, device)
    text = prompt + list(gpt2.generate(model, prompt, 30))
    with torch.no_grad():
        expected = reference(torch.tensor([text]), use_cache=False).logits[0].numpy()
    assert text[len(prompt) :] == expected[len(prompt) - 1 : -1].argmax(-1).tolist()
    # The cache is not cleared between these, and what it still holds must not be seen.
    for length in (len(text), 1, len(prompt)):
        logits = [model.start(text[:length]), *map(model.extend, text[length:])]
        np.testing.assert_allclose(
            [each.numpy() for each in logits], expected[length - 1 :], **LOGIT_TOLERANCE
        )


def test_gpt2_gives_pytorchs_logits(real_device, gpt2_folder, torch):
    prompt = gpt2.read_tokenizer(gpt2_folder).encode(gpt2.PROMPT).ids
    check_gpt2(gpt2_folder, real_device, prompt, torch)


def test_a_gpt2_of_another_size_fills_its_cache(device, tmp_path, torch):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 101, "n_positions": 35, "n_embd": 24, "n_layer": 2, "n_head": 3}
    torch.manual_seed(0)
    config = transformers.GPT2Config(**sizes, initializer_range=0.5)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    check_gpt2(tmp_path, device, [3, 1, 4, 1, 5], torch)


def test_gpt2_runs_on_the_gpu_without_the_hub(real_gpu, tmp_path, torch, capsys):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=6)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    words = tokenizers.models.WordLevel({f"w{n}": n for n in range(config.vocab_size)}, "w0")
    tokenizers.Tokenizer(words).save(str(tmp_path / "tokenizer.json"))
    check_gpt2(tmp_path, "cuda", [3, 1, 4, 1, 5], torch)
    gpt2.main(["w7", "--tokens", "8", "--device", "cuda", "--weights", str(tmp_path)])
    assert capsys.readouterr().out.count("w") == 9


def test_a_growing_sequence_stops_compiling(real_device, gpt2_folder):
    tokens = gpt2.generate(gpt2.GPT2(gpt2_folder, real_device), [464], 140)
    for _ in range(40):
        next(tokens)
    with etl.counting() as counts:
        assert len(list(tokens)) == 100
    assert counts["kernel:compile"] == counts["kernel:load"] == 0


def test_gpt2_writes_the_same_from_the_hub_and_from_a_folder(gpt2_folder, capsys):
    texts = []
    for source in (gpt2.WEIGHTS, gpt2_folder):
        gpt2.main(["Café society", "--tokens", "8", "--weights", str(source)])
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1]
    assert texts[0].startswith("Café society") and len(texts[0].split()) > 4


def test_too_long_a_prompt_is_refused(gpt2_folder):
    with pytest.raises(SystemExit, match=r"1000 tokens and 50 new ones exceed .* 1024 positions"):
        gpt2.main([" word" * 1000, "--weights", str(gpt2_folder)])
    for prompt in ([], [0] * 1025):
        with pytest.raises(ValueError, match=f"{len(prompt)} tokens, but .* 1 to 1024"):
            gpt2.GPT2(gpt2_folder).start(prompt)


@pytest.mark.parametrize("example", [resnet, gpt2], ids=["resnet", "gpt2"])
def test_missing_weights_are_named(example, tmp_path):
    with pytest.raises(SystemExit, match=r"There is no folder .*absent\.$"):
        example.main(["--weights", str(tmp_path / "absent")])
    with pytest.raises(SystemExit, match=r"The folder .* has no \w+\.json"):
        example.main(["--weights", str(tmp_path)])


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_the_benchmark_runs(torch):
    command = [sys.executable, "-m", "bench.models", "mlp", "--peers", "torch", "--rounds", "1"]
    run = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "x torch" in run.stdout
