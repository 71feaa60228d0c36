"""Writes one LLVM function: control flow, memory access and the primitives that targets replace."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import reduce
from operator import or_

from llvmlite import ir

from etlpy.codegen import bfloat, half
from etlpy.codegen.complex import Complex
from etlpy.codegen.value import Operand, Value, llvm_constant, llvm_type, matched, vector, where
from etlpy.graph.dtypes import BOOL, FLOAT16, INT32, INT64, DType, part_of


class Variable:
    """A value that loops and branches may change."""

    def __init__(self, initial: Value) -> None:
        self._initial = initial
        self._cell = initial.code.entry.alloca(initial.ir.type)
        self.lanes = initial.lanes
        self.value = initial

    @property
    def value(self) -> Value:
        return self._initial.like(self._initial.code.builder.load(self._cell))

    @value.setter
    def value(self, value: Value) -> None:
        self._initial.code.builder.store(value.splat(self.lanes).ir, self._cell)


class Emitter(ABC):
    """The function takes 64-bit words, and addresses are such words.

    The primitives here need nothing of the machine; each target overrides those it does better.
    """

    address_space = 0

    def __init__(self, word_count: int) -> None:
        word = llvm_type(INT64)
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(word, [word] * word_count), "body")
        self.words = [Value(self, argument, INT64) for argument in self.function.args]
        self.entry = ir.IRBuilder(self.function.append_basic_block("entry"))
        self._start = self.function.append_basic_block("start")
        self.builder = ir.IRBuilder(self._start)

    def finish(self, result: Value | None = None) -> None:
        self.entry.branch(self._start)
        self.builder.ret((self.constant(0) if result is None else result).ir)

    # Values

    def constant(self, number: float, dtype: DType = INT64, lanes: int = 1) -> Value:
        if dtype.kind == "c":
            return Complex.of(self, number, dtype, lanes)
        return Value(self, llvm_constant(number, dtype, lanes), dtype, lanes)

    def as_complex(self, real: Value) -> Value:
        return Complex(real, 0)

    def constants(self, integers: Sequence[int], dtype: DType) -> Value:
        """A vector with one of them in each lane."""
        if (lanes := len(integers)) == 1:
            return self.constant(integers[0], dtype)
        return Value(self, llvm_type(dtype, lanes)(list(map(int, integers))), dtype, lanes)

    def lane_numbers(self, lanes: int, dtype: DType = INT64) -> Value:
        return self.constants(range(lanes), dtype)

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.builder.call(function, arguments)

    # Control flow

    def when(self, condition: Value | None) -> AbstractContextManager[object]:
        """Run the block if `condition` holds, or always if there is none."""
        return nullcontext() if condition is None else self.builder.if_then(condition.ir)

    def rarely(self, condition: Value) -> AbstractContextManager[object]:
        """Run the block if `condition` holds in some lane. Registers go to the code around it."""
        return self.builder.if_then(self.any(condition).ir, likely=False)

    def either(
        self, condition: Value
    ) -> AbstractContextManager[Sequence[AbstractContextManager[None]]]:
        """`with code.either(c) as (then, otherwise):`, and then `with then:`."""
        return self.builder.if_else(condition.ir)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        test, body, after = (self.function.append_basic_block(n) for n in ("test", "body", "after"))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test).set_metadata("llvm.loop", self._leave_loop_alone())
        self.builder.position_at_end(after)

    @contextmanager
    def loop(self, start: Operand, stop: Value, step: Operand = 1) -> Iterator[Value]:
        """A loop over `range(start, stop, step)`."""
        counter = Variable(matched(start, stop)[0])
        with self.repeat(lambda: counter.value < stop):
            index = counter.value
            yield index
            counter.value = index + step

    @contextmanager
    def loops(
        self, stops: Sequence[Value], starts: Sequence[Operand] = (), steps: Sequence[int] = ()
    ) -> Iterator[list[Value]]:
        """A nest of loops, the outermost first. By default each starts at 0 and steps by 1."""
        ranges = zip(starts or [0] * len(stops), stops, steps or [1] * len(stops), strict=True)
        with ExitStack() as nest:
            yield [nest.enter_context(self.loop(*each)) for each in ranges]

    @abstractmethod
    def tasks(self) -> AbstractContextManager[Value]:
        """Run the block for each of a kernel's tasks that falls to this thread."""

    def _leave_loop_alone(self) -> ir.MDValue:
        # Loops arrive vectorised and unrolled; LLVM would only spend compile time on them.
        hints = [
            self.module.add_metadata(["llvm.loop.unroll.disable"]),
            self.module.add_metadata(["llvm.loop.isvectorized", llvm_constant(1, INT32)]),
        ]
        identity = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        identity.operands = (identity, *hints)
        return identity

    # Memory. `count` limits an access to its first lanes, and is at least 1. On the CPU it may be
    # less, or be a vector of truth values that names the lanes.

    def pointer(self, base: Value, offset: Operand, pointee: ir.Type) -> ir.Value:
        start = self.builder.inttoptr(base.ir, ir.IntType(8).as_pointer(self.address_space))
        byte = self.builder.gep(start, [matched(offset, base)[0].ir])
        return self.builder.bitcast(byte, pointee.as_pointer(self.address_space))

    def load(
        self,
        base: Value,
        offset: Operand,
        dtype: DType,
        lanes: int = 1,
        alignment: int = 1,
        count: Value | None = None,
    ) -> Value:
        if dtype.kind == "c":
            parts = self.load(base, offset, part_of(dtype), 2 * lanes, alignment, _doubled(count))
            return Complex.from_interleaved(parts)
        if count is not None and lanes > 1:
            offsets = self.lane_numbers(lanes) * dtype.itemsize + offset
            return self.gather(base, offsets, dtype, min(alignment, dtype.itemsize), count)
        pointer = self.pointer(base, offset, llvm_type(dtype, lanes))
        return Value(self, self.builder.load(pointer, align=alignment), dtype, lanes)

    def store(
        self,
        base: Value,
        offset: Operand,
        value: Value,
        alignment: int = 1,
        count: Value | None = None,
    ) -> None:
        if isinstance(value, Complex):
            self.store(base, offset, value.interleaved(), alignment, _doubled(count))
        elif count is not None and value.lanes > 1:
            offsets = self.lane_numbers(value.lanes) * value.dtype.itemsize + offset
            self.scatter(base, offsets, value, min(alignment, value.dtype.itemsize), count)
        else:
            self.builder.store(value.ir, self.pointer(base, offset, value.ir.type), alignment)

    def stream(self, base: Value, offset: Operand, value: Value) -> None:
        """A store that may bypass the cache."""
        self.store(base, offset, value)

    def prefetch(self, address: Value) -> None:  # noqa: B027
        """Start to bring a line into the second-level cache. Any address is harmless."""

    def scratch(self, byte_count: int) -> Value:
        """The address of memory that is this thread's until the function returns."""
        memory = self.entry.alloca(ir.ArrayType(ir.IntType(8), byte_count))
        memory.align = 64
        return Value(self, self.entry.ptrtoint(memory, llvm_type(INT64)), INT64)

    def table(self, name: str, words: Sequence[int]) -> Value:
        """The address of constant 64-bit words. Calls with one name share them."""
        array = ir.ArrayType(llvm_type(INT64), len(words))
        if name not in self.module.globals:
            table = ir.GlobalVariable(self.module, array, name, self.address_space)
            table.global_constant, table.linkage, table.initializer = True, "private", array(words)
        return Value(self, self.builder.ptrtoint(self.module.globals[name], array.element), INT64)

    def gather(
        self, base: Value, offsets: Value, dtype: DType, alignment: int, count: Value | None
    ) -> Value:
        if count is not None:
            # The lanes past the end read the first again, which needs no branch.
            offsets = where(self.mask(offsets.lanes, count), offsets, offsets.lane(0))
        lanes = range(offsets.lanes)
        return vector([self.load(base, offsets.lane(lane), dtype, 1, alignment) for lane in lanes])

    def scatter(
        self, base: Value, offsets: Value, value: Value, alignment: int, count: Value | None
    ) -> None:
        for lane in range(value.lanes):
            with self.when(count > lane if lane and count is not None else None):
                self.store(base, offsets.lane(lane), value.lane(lane), alignment)

    def mask(self, lanes: int, count: Value) -> Value:
        if count.dtype == BOOL:
            return count.splat(lanes)
        return self.lane_numbers(lanes, INT32) < count.astype(INT32)

    # Arithmetic primitives

    def intrinsic(self, name: str, *operands: Value) -> Value:
        first = operands[0]
        arguments = [operand.ir for operand in operands]
        return first.like(self.call(f"llvm.{name}.{type_suffix(first)}", first.ir.type, *arguments))

    def special(self, name: str, *operands: Value) -> Value | None:
        """The machine's own form of a step of `maths`, such as `scale` or `exp`, if it has one."""
        return None

    def merged(self, value: Value) -> Value:
        """Marks a float made of parts of others, which must not be folded into a later choice."""
        return value

    def in_few_registers(self, function: Callable[[Value], Value], x: Value, dtype: DType) -> Value:
        """`function(x)`, of this dtype, for a rare path that should not crowd the usual one."""
        return function(x)

    def any(self, condition: Value) -> Value:
        """Whether `condition` holds in some lane."""
        return reduce(or_, map(condition.lane, range(condition.lanes)))

    def widen(self, value: Value) -> Value:
        """A 16-bit float as a float32."""
        return self.widen_half(value) if value.dtype == FLOAT16 else bfloat.widen(value)

    def narrow(self, value: Value, dtype: DType) -> Value:
        """A float32 rounded to a 16-bit float."""
        return self.narrow_half(value) if dtype == FLOAT16 else bfloat.narrow(value, dtype)

    def widen_half(self, value: Value) -> Value:
        return half.widen(value)

    def narrow_half(self, value: Value) -> Value:
        return half.narrow(value)


def _doubled(count: Value | None) -> Value | None:
    if count is not None and count.dtype == BOOL and count.lanes > 1:
        return count.shuffle([lane // 2 for lane in range(2 * count.lanes)])
    return count if count is None or count.dtype == BOOL else count * 2


def type_suffix(value: Value) -> str:
    """How the names of LLVM's intrinsics spell the type of `value`."""
    element = llvm_type(value.dtype).intrinsic_name
    return element if value.lanes == 1 else f"v{value.lanes}{element}"
