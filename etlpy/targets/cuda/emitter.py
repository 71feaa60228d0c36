"""The GPU's primitives, as PTX: NVVM accepts few of LLVM's own, and none on vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import log

import numpy as np
from llvmlite import ir

from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.kernel import Template
from etlpy.codegen.maths.floats import Format, fma
from etlpy.codegen.value import Operand, Value, greater, intrinsic, llvm_type, vector, where
from etlpy.graph.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType
from etlpy.graph.layout import FULL_ALIGNMENT

BLOCK_THREADS, WARP_THREADS = 128, 32

_INSTRUCTIONS = {
    "sqrt": "sqrt.rn.{0}",
    "fabs": "abs.{0}",
    "fma": "fma.rn.{0}",
    "fmuladd": "fma.rn.{0}",
    "floor": "cvt.rmi.{0}.{0}",
    "ceil": "cvt.rpi.{0}.{0}",
    "trunc": "cvt.rzi.{0}.{0}",
    "rint": "cvt.rni.{0}.{0}",
    "minnum": "min.{0}",
    "maxnum": "max.{0}",
    "exp2": "ex2.approx.ftz.{0}",
}
# The most memory that a block may share without asking the driver for more.
SHARED_BYTES = 48 << 10
_FIRST_WITH_PAIRS = 8, 0
_LOG2_E = 1 / log(2)
_REGISTERS = {FLOAT16: "h", FLOAT32: "f", FLOAT64: "d", UINT32: "r"}


class CudaEmitter(Emitter):
    """A kernel takes its words as parameters, and each thread runs one task."""

    address_space, shared_space = 1, 3
    most_threads: int | None = None
    """Of a block, which the registers must then suffice for."""
    cluster = 1
    """The consecutive blocks that run at the same time, and can read each other's shared memory."""
    capability: tuple[int, ...] = ()

    @classmethod
    def of(cls, template: Template, capability: tuple[int, ...] = ()) -> CudaEmitter:
        code = cls(template.word_count)
        code.capability = capability
        template.emit(code, code.words)
        code.finish()
        return code

    @contextmanager
    def tasks(self) -> Iterator[Value]:
        yield self.block() * self._register("ntid.x") + self.thread()

    def block(self) -> Value:
        return self._register("ctaid.x")

    def thread(self) -> Value:
        """Its number within its block."""
        return self._register("tid.x")

    def barrier(self) -> None:
        """Wait for every thread of the block, and see what they have written."""
        self.call("llvm.nvvm.barrier0", ir.VoidType())

    def cluster_barrier(self, publishes: bool = True) -> None:
        """The same for the blocks of a cluster. To publish its writes, a thread waits for them."""
        arrive = "barrier.cluster.arrive" + ".relaxed" * (not publishes)
        self._assembly(f"{arrive}; barrier.cluster.wait;", ir.VoidType(), "~{memory}")

    def in_block(self, address: Value, rank: Value) -> Value:
        """An address in shared memory, as it lies in another block of the cluster."""
        operands = address.ir, rank.astype(UINT32).ir
        return address.like(
            self._assembly("mapa.u64 $0, $1, $2;", address.ir.type, "=l,l,r", *operands)
        )

    def shared(self, byte_count: int) -> Value:
        """The address of memory that the threads of a block share."""
        self.address_space = 0
        cells, name = ir.ArrayType(ir.IntType(8), byte_count), self.module.get_unique_name("shared")
        memory = ir.GlobalVariable(self.module, cells, name, self.shared_space)
        memory.linkage, memory.align = "internal", FULL_ALIGNMENT
        memory.initializer = ir.Constant(cells, ir.Undefined)
        generic = (
            self.entry.addrspacecast(memory, cells.as_pointer()) if self.shared_space else memory
        )
        return Value(self, self.entry.ptrtoint(generic, llvm_type(INT64)), INT64)

    def load(
        self,
        base: Value,
        offset: Operand,
        dtype: DType,
        lanes: int = 1,
        alignment: int = 1,
        count: Value | None = None,
    ) -> Value:
        if count is None and (words := _word_count(dtype, lanes, alignment)):
            return _unpacked(super().load(base, offset, UINT32, words, alignment), dtype)
        return super().load(base, offset, dtype, lanes, alignment, count)

    def store(
        self,
        base: Value,
        offset: Operand,
        value: Value,
        alignment: int = 1,
        count: Value | None = None,
    ) -> None:
        as_words = count is None and _word_count(value.dtype, value.lanes, alignment)
        super().store(base, offset, _packed(value) if as_words else value, alignment, count)

    def scratch(self, byte_count: int) -> Value:
        # A thread's own memory needs generic addresses, which reach the global memory too.
        self.address_space = 0
        return super().scratch(byte_count)

    def intrinsic(self, name: str, *operands: Value) -> Value:
        dtype = operands[0].dtype
        return self._each_lane(
            _INSTRUCTIONS[name].format(f"f{8 * dtype.itemsize}"), dtype, *operands
        )

    def special(self, name: str, *operands: Value) -> Value | None:
        forms: dict[tuple[str, DType], Callable[..., Value]] = {
            ("exp", FLOAT32): _exp,
            ("reciprocal", FLOAT32): self.rough_reciprocal,
            ("remainder", UINT32): lambda x, y: x.like(self.builder.urem(x.ir, greater(y, 1).ir)),
        }
        own = forms.get((name, operands[0].dtype))
        return own(*operands) if own else None

    def rough_reciprocal(self, x: Value) -> Value:
        return self._each_lane("rcp.approx.ftz.f32", FLOAT32, x)

    def in_few_registers(self, function: Callable[[Value], Value], x: Value, dtype: DType) -> Value:
        """A lane at a time. The registers that a kernel takes limit the threads that can run."""
        result = Variable(self.constant(0, dtype, x.lanes))
        with self.loop(0, self.constant(x.lanes)) as lane:
            own = Value(self, self.builder.extract_element(x.ir, lane.ir), x.dtype)
            result.value = where(self.lane_numbers(x.lanes) == lane, function(own), result.value)
        return result.value

    def exchange(self, value: Value, distance: int) -> Value:
        """The value of the thread in this warp whose number differs by the bit `distance`."""
        bits = value if value.dtype.kind != "f" else value.bits
        wide = bits.astype(UINT64)
        halves = [wide, wide >> 32][: 1 + (value.dtype.itemsize == 8)]
        low, *high = (
            self._shuffled(half.astype(UINT32), distance).astype(UINT64) for half in halves
        )
        received = (low | high[0] << 32 if high else low).astype(bits.dtype)
        return received.view(value.dtype)

    def _shuffled(self, word: Value, distance: int) -> Value:
        whole_warp, butterfly, last_lane = -1, 3, 31
        settings = [
            self.constant(n, INT32).ir for n in (whole_warp, butterfly, distance, last_lane)
        ]
        result = ir.LiteralStructType([word.ir.type, ir.IntType(1)])
        pair = self.call("llvm.nvvm.shfl.sync.i32", result, *settings[:2], word.ir, *settings[2:])
        return word.like(self.builder.extract_value(pair, 0))

    def narrow(self, value: Value, dtype: DType) -> Value:
        """In pairs, which is quicker. Misaligned stores of a lone bfloat16 also came out wrong."""
        if self.capability < _FIRST_WITH_PAIRS:
            return super().narrow(value, dtype)
        instruction = f"cvt.rn.{'f16' if dtype == FLOAT16 else 'bf16'}x2.f32"
        lanes = [*map(value.lane, range(value.lanes)), *[value.lane(0)] * (value.lanes % 2)]
        pairs = self._each_lane(instruction, UINT32, vector(lanes[1::2]), vector(lanes[::2]))
        return _unpacked(pairs, dtype).shuffle(range(value.lanes))

    def widen_half(self, value: Value) -> Value:
        return self._each_lane("cvt.f32.f16", FLOAT32, value)

    def narrow_half(self, value: Value) -> Value:
        return self._each_lane("cvt.rn.f16.f32", FLOAT16, value)

    def _assembly(
        self, text: str, result: ir.Type, registers: str, *operands: ir.Value
    ) -> ir.Value:
        signature = ir.FunctionType(result, [each.type for each in operands])
        return self.builder.asm(signature, text, registers, operands, side_effect=True)

    def _register(self, name: str) -> Value:
        number = self.call(f"llvm.nvvm.read.ptx.sreg.{name}", llvm_type(UINT32))
        return Value(self, number, UINT32).astype(INT64)

    def _each_lane(self, instruction: str, dtype: DType, *operands: Value) -> Value:
        signature = ir.FunctionType(llvm_type(dtype), [llvm_type(each.dtype) for each in operands])
        places = ", ".join(f"${place}" for place in range(len(operands) + 1))
        registers = ",".join(_REGISTERS[each] for each in (dtype, *(o.dtype for o in operands)))
        assembly = ir.InlineAsm(signature, f"{instruction} {places};", f"={registers}")
        lanes = [[each.lane(lane).ir for each in operands] for lane in range(operands[0].lanes)]
        results = [self.builder.call(assembly, lane, attrs=("readnone",)) for lane in lanes]
        return vector([Value(self, result, dtype) for result in results])


def _exp(x: Value) -> Value:
    """2**n times the hardware's 2**r, which also takes care of all that is out of range. 3 ULP."""
    form, high = Format.of(x), float(np.float32(_LOG2_E))
    zero = form.rounder + form.bias
    biased = intrinsic("maxnum", fma(x, high, zero), form.rounder + 1)
    biased = intrinsic("minnum", biased, zero + form.bias)
    r = fma(x, _LOG2_E - high, fma(x, high, zero - biased))
    return intrinsic("exp2", r) * (biased.bits << form.fraction_bits).view(x.dtype)


def _word_count(dtype: DType, lanes: int, alignment: int) -> int:
    """One access moves four elements at most, so narrow ones travel packed in 32-bit words."""
    return lanes * dtype.itemsize // 4 if dtype.itemsize < 4 <= alignment else 0


# NVVM would fold a plain bitcast back into the access, so these two shift.
def _unpacked(words: Value, dtype: DType) -> Value:
    narrow, shifts = np.dtype(f"u{dtype.itemsize}"), range(0, 32, 8 * dtype.itemsize)
    parts = [words.lane(lane) >> shift for lane in range(words.lanes) for shift in shifts]
    return vector([part.astype(narrow).view(dtype) for part in parts])


def _packed(value: Value) -> Value:
    size = value.dtype.itemsize
    words = [value.code.constant(0, UINT32)] * (value.lanes * size // 4)
    for lane in range(value.lanes):
        word, byte = divmod(lane * size, 4)
        words[word] |= value.lane(lane).view(np.dtype(f"u{size}")).astype(UINT32) << 8 * byte
    return vector(words)
