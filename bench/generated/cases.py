"""Chooses each case's operation, size, dtype, layout, values and interface."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import exp, log, prod, sqrt
from random import Random

import numpy as np

from bench.case import GPU_BYTES, Case, Operand, Shape, Source, elements_in, is_inexact
from bench.generated.expressions import ULPS, Expression, Unsuitable
from bench.generated.templates import (
    IMMEDIATE,
    MAPS,
    SUMS,
    TEMPLATES,
    VIEWS,
    WHOLE_ARRAYS,
    calls_in,
)

# Each choice has a weight.
DTYPES = {
    **{"float32": 12, "float64": 10, "float16": 2, "bfloat16": 1, "complex64": 1, "complex128": 1},
    **{"int32": 2, "int64": 2, "uint8": 1.5, "bool": 1},
    **dict.fromkeys(("int8", "int16", "uint16", "uint32", "uint64"), 0.6),
}
LAYOUTS = {
    **{"C": 5, "broadcast": 2},
    **dict.fromkeys(("Fortran", "mixed", "strided", "reversed", "misaligned"), 1),
}
SPECIALS = {None: 8, "denormal": 1, "NaN": 1}
INTERFACES = {"assign": 3, "eval": 2, "compound": 2, "record": 2, "fuse": 2}
SIZES = {
    "cpu": {(16, 16): 8, (17, 4095): 6, (4096, 2**20): 82, (2**20, 2**22): 3, None: 1},
    "cuda": {(16, 16): 4, (17, 4095): 4, (4096, 2**20): 80, None: 12},
}  # None is beyond the cache
# Together they reach into the domain of every function.
FLOAT_INTERVALS, INTEGER_INTERVALS = ((-3, 3), (0.05, 0.95), (1.1, 4)), ((-100, 100), (1, 7))
SHORT_AXES = (2, 3, 3, 4, 5, 7, 10, 13)
LONGEST_SCAN = 2**20  # a longer one in float32 soon stops growing
MOST_MEAN = 20  # of what is transformed, in standard deviations
ATTEMPTS = 1000


def pick(random: Random, weights: dict) -> object:
    return random.choices(list(weights), list(weights.values()))[0]


def next_prime(number: int) -> int:
    while any(number % factor == 0 for factor in range(2, int(sqrt(number)) + 1)):
        number += 1
    return number


def shape_of(random: Random, size: int, least_rank: int) -> Shape:
    if size == 16:
        return random.choice([(4, 4), (16,), (16,)][: 1 if least_rank > 1 else 3])
    rounded = random.choice((int, next_prime, lambda n: n | 1, lambda n: 1 << round(log(n, 2))))
    side, short = rounded(round(size ** random.uniform(0.35, 0.65))), random.choice(SHORT_AXES)
    root = rounded(round(size ** (1 / 3)))
    inner = [(side,), (side,), (short,), (size // short,), (root, root), (root, short), (), ()]
    rest = random.choice([each for each in inner if len(each) + 1 >= least_rank])
    return (max(2, rounded(-(-size // prod(rest)))), *rest)


def variants_of(model: Operand, layout: str) -> list[Operand]:
    """What the operands after the first may look like."""
    if layout == "mixed":
        return [replace(model, layout="Fortran")] * 2 + [model]
    if layout == "broadcast":
        shapes = model.shape[-1:], (*model.shape[:-1], 1), model.shape[1:]
        return [replace(model, shape=shape) for shape in shapes]
    return [model]


def case_of(source: Source, operands: dict[str, Operand], shape: Shape, gives: str) -> Case:
    calls, is_compound = calls_in(source.text), "y" in operands
    return Case(
        "generated",
        source,
        tuple(each.shape for each in operands.values()),
        shape,
        operands["a"].dtype,
        gives,
        in_place=is_compound,
        ulps=ULPS * calls,
        described=tuple(operands.values()),
        calls=calls + is_compound,
    )


def suits_a_transform(values: np.ndarray) -> bool:
    """NumPy scales float16 in float16, and a large mean drowns the other terms in its rounding."""
    wide = np.nan_to_num(values.astype(complex))
    return values.dtype != np.float16 and abs(wide.mean()) < MOST_MEAN * wide.std()


def attempt(
    random: Random, number: int, name: str | None, device: str, sizes: Shape | None
) -> Case:
    """The operation of this `name` alone, or without one a random expression."""
    dtype, layout = pick(random, DTYPES), pick(random, LAYOUTS)
    interface, inexact = pick(random, INTERFACES), is_inexact(dtype)
    special = pick(random, SPECIALS) if inexact else None
    size = min(2**25, elements_in(GPU_BYTES, dtype))
    if sizes:
        size = round(exp(random.uniform(*map(log, sizes))))
    shape = shape_of(random, size, 2 if layout in ("Fortran", "mixed", "broadcast") else 1)
    interval = random.choice(FLOAT_INTERVALS if inexact else INTEGER_INTERVALS)
    own_layout = "C" if layout in ("mixed", "broadcast") else layout
    model = Operand(shape, dtype, own_layout, interval, special)
    expression = Expression(random, model, variants_of(model, layout))

    last = name
    if name is None:
        # Checking a long expression beyond the cache would take many seconds.
        part = expression.grow(round(3 * (20 / 3 if size <= 2**20 else 2) ** random.random()))
        last = pick(random, {None: 3 * len(WHOLE_ARRAYS), **dict.fromkeys(WHOLE_ARRAYS, 1)})
    else:
        part = expression.apply(MAPS.get(name, "{x}"), expression.leaf())
    text, result, gives = part.text, shape, part.values.dtype.name
    if last and last not in MAPS:
        text, result, gives = expression.finish(TEMPLATES[last], part)

    operands = expression.operands
    is_mixed = len({(each.shape, each.layout) for each in operands.values()}) > 1
    if (
        (layout in ("mixed", "broadcast") and not is_mixed)
        or (interface == "fuse" and device == "cuda")  # it takes NumPy's arrays
        or (interface == "compound" and not result)
        or (last in IMMEDIATE and interface not in ("eval", "fuse"))
        or (last == "cumsum" and max(shape) > LONGEST_SCAN)
        or gives not in DTYPES
        or ("fft" in (last or "") and not suits_a_transform(part.values))
    ):
        raise Unsuitable

    # NumPy's result follows its operands' order, so the destination does too.
    order = "Fortran" if layout == "Fortran" and last not in VIEWS and len(result) > 1 else "C"
    if interface == "compound":
        operands = {"y": Operand(result, gives, order, interval)} | operands
    terms = 0
    if last in SUMS and np.dtype(gives).itemsize > 2:  # halves are summed in float32
        terms = size if "fft" in last else max(shape) if result == shape else size / prod(result)
    source = Source(number, text, tuple(operands), name or "expression", layout)
    case = case_of(source, operands, result, gives)
    return replace(case, ulps=case.ulps + round(4 * sqrt(terms)), order=order, interface=interface)


def chain(number: int, operations: int) -> Case:
    """A random element-wise expression of about so many operations."""
    random, model = Random(number), Operand((4096,), "float32", interval=FLOAT_INTERVALS[1])
    while True:
        with suppress(Unsuitable):
            expression = Expression(random, model, [model])
            part = expression.grow(operations)
            source = Source(number, part.text, tuple(expression.operands), "expression", "C")
            return case_of(source, expression.operands, model.shape, part.values.dtype.name)


@cache
def rotation(seed: int) -> list[str]:
    return Random(seed).sample(sorted(TEMPLATES), len(TEMPLATES))


def generate(seed: int, number: int, device: str = "cpu") -> Case:
    """Even numbers take the operations alone and in turn, and odd ones are random expressions."""
    random = Random(f"{seed} {number}")
    name = None if number % 2 else rotation(seed)[number // 2 % len(TEMPLATES)]
    sizes = pick(random, SIZES[device])
    for tries in range(ATTEMPTS):
        with suppress(Unsuitable):
            # Some operations suit no shape of some sizes.
            return attempt(random, number, name, device, sizes if tries < 200 else (4096, 2**16))
    raise ValueError(f"NumPy cannot run {TEMPLATES.get(name, 'any expression')}.")
