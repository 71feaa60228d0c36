"""Writes random statements over arrays of any shape, looking at NumPy's values as it goes.

That is how it knows which views fit, and which sums are exact in any order.
"""

from math import prod

import numpy as np

EXTENTS = [1, 2, 2, 3, 3, 4, 5, 6, 8, 12, 17, 35]
MOST_ELEMENTS = 4000
PAD_MODES = ["constant", "edge", "wrap", "reflect", "symmetric"]

# Adding zero hides which zero a maximum picks, and which one a sum starts from.
UNARY = ["(-{})", "abs({})", "({} * 3)", "(2 - {})", "({} > 0)", "({} % 5)", "{}.astype('i1')"]
BINARY = [
    *(f"({{}} {symbol} {{}})" for symbol in "++--*<"),
    *("(lib.maximum({}, {}) + 0)", "lib.where({0} > 1, {0}, {1})"),
]


class Writer:
    """`names` holds the program's variables as NumPy has them, and `arrays` lists its tensors."""

    def __init__(self, random, names, arrays):
        self.random, self.pick = random, random.choice
        self.names, self.arrays = names, arrays

    def value(self, source):
        with np.errstate(all="ignore"):
            return np.asarray(eval(source, self.names))

    @property
    def held(self):
        return [name for name in self.names if name.startswith("held")]

    # Statements

    def statement(self):
        return self.pick([self.hold, self.hold, self.write, self.update, self.assign, self.mask])()

    def hold(self):
        source = self.view(self.pick(self.held)) if self.held and self.flip() else self.expression()
        return f"held{len(self.held)} = {source}"

    def write(self):
        target = self.target()
        return f"{target}[...] = {self.value_for(target)}"

    def update(self):
        target = self.target()
        return f"alias = {target}; alias {self.pick('+-*')}= {self.value_for(target)}"

    def assign(self):
        targets = [self.target([name]) for name in self.random.sample(self.arrays, 2)]
        values = [f"{self.value_for(each)}.astype({each}.dtype)" for each in targets]
        return f"assign(({', '.join(targets)}), ({', '.join(values)}))"

    def mask(self):
        target = self.target()
        key = self.pick([f"{self.value_for(target, broadcasts=False)} > 0", "[0, -1]"])
        return f"{target}[{key}] = 3"

    def target(self, choices=None):
        source = self.pick(choices or self.arrays + self.held)
        for _ in range(self.pick([0, 1, 1, 2])):
            source = self.attempt(self.pick([self.sliced, self.transposed, self.reshaped]), source)
        return source

    def value_for(self, target, broadcasts=True):
        wanted = self.value(target)
        source = self.expression(self.pick([1, 2, 3]), self.pick([None, target]))
        source = self.fitted(source, wanted.shape, broadcasts)
        # A float that is out of an integer's range has no cast.
        is_unsafe = wanted.dtype.kind != "f" and self.value(source).dtype.kind == "f"
        return f"({source} > 0)" if is_unsafe else source

    # Expressions. Each has at least one axis.

    def expression(self, depth=None, start=None):
        source = start or self.pick(self.arrays * 2 + self.held)
        kinds = [self.unary, self.binary, self.binary, self.view, self.view, self.joined]
        kinds += [self.reduced, self.row_wise, self.pick([self.scanned, self.product])]
        for _ in range(self.pick([2, 3, 4, 6]) if depth is None else depth):
            source = self.attempt(self.pick(kinds), source)
        return source

    def attempt(self, extend, source):
        """`extend(source)`, unless NumPy refuses that or it is too small or too large."""
        try:
            longer = extend(source)
            value = self.value(longer)
        except (TypeError, ValueError, IndexError, OverflowError):
            return source
        is_empty_by_chance = not value.size and self.random.random() < 0.9
        is_unfit = not 0 < value.ndim < 6 or value.size > MOST_ELEMENTS or len(longer) > 1500
        return source if is_unfit or is_empty_by_chance else longer

    def fitted(self, source, shape, broadcasts=True):
        """Elements of `source`, in this shape or in one that broadcasts to it."""
        value = self.value(source)
        if value.shape == shape:
            return source
        if not value.size:
            return self.fitted(self.pick(self.arrays), shape, broadcasts)
        if value.ndim <= len(shape) and self.random.random() < 0.7:
            extents = list(zip(value.shape, shape[len(shape) - value.ndim :], strict=True))
            parts = [f"{have - need}:" if have >= need else ":1" for have, need in extents]
            source = f"{source}[{', '.join(parts)}]"
            return source if broadcasts else f"lib.broadcast_to({source}, {shape})"
        if value.size < prod(shape):
            source = f"lib.tile({source}, {-(-prod(shape) // value.size)})"
        return f"{source}.reshape(-1)[:{prod(shape)}].reshape({shape})"

    def exact(self, source, limit=2048):
        """Whole numbers that add up alike in any order, even in float16."""
        value = self.value(source)
        is_exact = value.dtype.kind != "f" or (
            np.isfinite(value).all()
            and (value == np.rint(value)).all()
            and abs(value).sum(dtype=float) <= limit * (1 if value.itemsize == 2 else 1024)
        )
        return source if is_exact else f"({source} > 0)"

    def unary(self, source):
        form = self.pick(UNARY)
        is_unsafe = "astype" in form and self.value(source).dtype.kind == "f"
        return f"{source}.astype('f4')" if is_unsafe else form.format(source)

    def binary(self, source):
        other = self.expression(self.pick([0, 1, 1, 2]), self.pick([None, source]))
        operands = [source, self.fitted(other, self.value(source).shape)]
        return self.pick(BINARY).format(*self.random.sample(operands, 2))

    def view(self, source):
        kinds = [self.sliced, self.sliced, self.transposed, self.reshaped, self.repeating]
        return self.attempt(self.pick(kinds), source)

    def sliced(self, source):
        def part(extent):
            low = self.random.randint(0, extent // 2)
            forms = [":", ":", "::-1", "::2", f"{low}:", f":{extent - low}", f"{extent - low}::-3"]
            return self.pick([*forms, str(low), "None, :"])

        return f"{source}[{', '.join(map(part, self.value(source).shape))}]"

    def transposed(self, source):
        rank = self.value(source).ndim
        return f"{source}.transpose({self.random.sample(range(rank), rank)})"

    def reshaped(self, source):
        value = self.value(source)
        # Whether merging axes gives a view depends on how an expression would lie in memory.
        is_held = any(np.may_share_memory(value, self.names[name]) for name in self.held)
        shape = list(value.shape[:-1]) if is_held else []
        left = value.shape[-1] if is_held else value.size
        for _ in range(self.pick([0, 1, 1, 2])):
            shape.append(self.pick([n for n in range(1, left + 1) if left % n == 0]))
            left //= shape[-1]
        return f"{source}.reshape({(*shape, left)})"

    def repeating(self, source):
        axis, shape = self.axis(source), self.value(source).shape
        forms = [f"lib.broadcast_to({source}, {(2, *shape)})", f"{source}.diagonal({axis - 1})"]
        return self.pick([*forms, f"windows({source}, {self.pick([2, 3])}, {axis})"])

    def joined(self, source):
        axis, shape, count = self.axis(source), self.value(source).shape, self.pick([1, 2, 3, -1])
        widths = [(self.pick([0, 0, 1, 3]), self.pick([0, 1, 2])) for _ in shape]
        other = self.fitted(self.expression(1), shape, broadcasts=False)
        forms = [
            f"lib.roll({source}, {count}, {self.pick([axis, axis, None])})",
            f"lib.pad({source}, {widths}, {self.pick(PAD_MODES)!r})",
            f"lib.concatenate([{source}, {other}], {axis})",
            f"lib.stack([{other}, {source}], {self.pick([axis, -1])})",
            f"lib.tile({source}, {self.pick([2, (2, 1), (1, 3)])})",
            f"lib.repeat({source}, {abs(count)}, {self.pick([axis, axis, None])})",
            f"lib.{self.pick(['tril', 'triu'])}({source}, {count})",
        ]
        return self.pick(forms)

    def reduced(self, source, keepdims=None):
        rank, name = self.value(source).ndim, self.pick(["sum", "sum", "max", "min", "any", "arg"])
        axis = tuple(self.random.sample(range(rank), self.random.randint(1, rank)))
        if name == "arg":
            name, axis = self.pick(["argmin", "argmax"]), self.pick([axis[0], axis[0], None])
        operand = self.exact(source) if name == "sum" else source
        keepdims = self.flip() if keepdims is None else keepdims
        total = f"{operand}.{name}({axis}, keepdims={keepdims})"
        return f"({total} + 0)" if self.value(total).dtype.kind == "f" and name != "sum" else total

    def row_wise(self, source):
        total = self.reduced(self.pick([source, self.unary(source)]), self.random.random() < 0.8)
        return self.pick(BINARY).format(source, total)

    def scanned(self, source):
        name = self.pick(["cumsum", "cumsum", "cumprod"])
        operand = self.exact(source) if name == "cumsum" else f"lib.sign({source})"
        return f"{operand}.{name}({self.pick([self.axis(source), None])})"

    def product(self, source):
        shape = (self.value(source).shape[-1], self.pick([1, 3, 9]))
        factors = source, self.fitted(self.expression(1), shape, broadcasts=False)
        left, right = (f"lib.sign({self.exact(each)} * 1)" for each in factors)
        return f"({left} @ {right} + 0)"

    def axis(self, source):
        return self.random.randrange(self.value(source).ndim)

    def flip(self):
        return self.random.random() < 0.5
