"""Continue a text with a pretrained GPT-2, keeping the keys and values of the tokens so far."""

from functools import partial

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import etlpy as etl
from examples.networks.command import parser_for, plain_errors, positive
from examples.networks.pretrained import fetch, read_config, read_weights

WEIGHTS = "distilbert/distilgpt2"
PROMPT = "The best way to make a program fast is"


def parameters_of(source):
    """The weights by name, less the causal masks that checkpoints store beside them."""
    named = {name.removeprefix("transformer."): each for name, each in read_weights(source).items()}
    return {name: each for name, each in named.items() if each.ndim in (1, 2)}


class GPT2:
    def __init__(self, source=WEIGHTS, device="cpu"):
        self.config, self.device = read_config(source), device
        self.weights = {
            name: etl.array(each, device=device) for name, each in parameters_of(source).items()
        }
        self.heads, self.positions = self.config["n_head"], self.config["n_positions"]
        shape = (2, self.heads, self.positions, self.config["n_embd"] // self.heads)
        self.caches = [
            etl.empty(shape, "float32", device=device) for _ in range(self.config["n_layer"])
        ]
        self.length = 0  # of the sequence in the caches

    def dense(self, name, x):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return etl.layer_norm(x, weight, bias, self.config["layer_norm_epsilon"])

    def attend(self, name, x, cache):
        start, end = self.length, self.length + len(x)
        projected = self.dense(f"{name}.c_attn", x).eval()
        by_head = projected.reshape(len(x), 3, self.heads, -1).transpose(1, 2, 0, 3)
        cache[:, :, start:end] = by_head[1:]
        # The causal mask starts at the first key, so it suits the prompt. A later token sees all.
        mixed = etl.attention(by_head[0], cache[0, :, :end], cache[1, :, :end], causal=start == 0)
        return self.dense(f"{name}.c_proj", mixed.transpose(1, 0, 2).reshape(x.shape))

    def feed(self, tokens):
        """The logits of the token after these, which are a whole prompt or one token more."""
        end = self.length + len(tokens)
        if not self.length < end <= self.positions:
            raise ValueError(f"There are {end} tokens, but the model takes 1 to {self.positions}.")
        tokens, words = etl.array(tokens, device=self.device), self.weights["wte.weight"]
        places = self.weights["wpe.weight"][self.length : end]
        x = (etl.embedding_lookup(tokens, words) + places).eval()
        for layer, cache in enumerate(self.caches):
            x += self.attend(f"h.{layer}.attn", self.norm(f"h.{layer}.ln_1", x), cache)
            wide = self.dense(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
            x += self.dense(f"h.{layer}.mlp.c_proj", etl.gelu(wide, approximate="tanh"))
        self.length = end
        return (words @ self.norm("ln_f", x[-1])).eval()

    def start(self, prompt):
        """Forget any earlier sequence, and give the logits of the token after the prompt."""
        self.length = 0
        return self.feed(prompt)

    def extend(self, token):
        """Add a token to the sequence, and give the logits of the next."""
        return self.feed([token])


def likeliest(logits):
    return int(logits.argmax())


def sampled(logits, rng, choices):
    """One of the likeliest few tokens, each with its own chance: the Gumbel-max trick."""
    scores = logits.numpy()
    best = np.argsort(scores)[-choices:]
    return int(best[np.argmax(scores[best] + rng.gumbel(size=len(best)))])


def generate(model, prompt, count, choose=likeliest):
    """Yields the `count` tokens that follow the prompt's."""
    if len(prompt) + count > model.positions:
        raise ValueError(
            f"A prompt of {len(prompt)} tokens and {count} new ones exceed the model's "
            f"{model.positions} positions. Shorten the prompt, or ask for fewer tokens."
        )
    token = None
    for _ in range(count):
        token = choose(model.start(prompt) if token is None else model.extend(token))
        yield token


def read_tokenizer(source=WEIGHTS):
    return Tokenizer.from_file(str(fetch(source, "tokenizer.json")))


@plain_errors()
def main(arguments=None):
    parser = parser_for(__doc__, WEIGHTS)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--tokens", type=positive, default=50, help="at most so many new ones")
    choices = "draw from the K likeliest tokens (default: %(default)s)"
    parser.add_argument("--top", type=positive, default=40, metavar="K", help=choices)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    tokenizer, model = read_tokenizer(options.weights), GPT2(options.weights, options.device)
    prompt = tokenizer.encode(options.prompt).ids or [model.config["bos_token_id"]]
    choose = partial(sampled, rng=np.random.default_rng(options.seed), choices=options.top)
    # A character can span tokens, so the stream holds a token back until it is whole.
    stream, pending = DecodeStream(skip_special_tokens=True), options.prompt
    for token in generate(model, prompt, options.tokens, choose):
        print(pending + (stream.step(tokenizer, token) or ""), end="", flush=True)
        pending = ""
        if token == model.config["eos_token_id"]:
            break
    print()


if __name__ == "__main__":
    main()
