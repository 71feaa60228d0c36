"""The GPU's primitives, as PTX: NVVM accepts few of LLVM's own, and none on vectors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from llvmlite import ir

from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Template
from etlpy.codegen.value import Operand, Value, llvm_type, vector
from etlpy.graph.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType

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
}
_SHARED = 3
_REGISTERS = {FLOAT16: "h", FLOAT32: "f", FLOAT64: "d"}


class CudaEmitter(Emitter):
    """A kernel takes its words as parameters, and each thread runs one task."""

    address_space = 1
    most_threads: int | None = None
    """Of a block, which the registers must then suffice for."""

    @classmethod
    def of(cls, template: Template) -> CudaEmitter:
        code = cls(template.word_count)
        template.emit(code, code.words)
        code.finish()
        return code

    @contextmanager
    def tasks(self) -> Iterator[Value]:
        yield self._register("ctaid.x") * self._register("ntid.x") + self._register("tid.x")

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

    def from_warps(self, value: Value, warps: int) -> Value:
        """In a block of so many warps, lane `n` of each gets the value of warp `n % warps`."""
        self.most_threads = warps * WARP_THREADS
        cells = ir.ArrayType(value.ir.type, warps)
        shared = ir.GlobalVariable(
            self.module, cells, self.module.get_unique_name("warps"), _SHARED
        )
        shared.linkage, shared.initializer = "internal", ir.Constant(cells, ir.Undefined)
        thread, zero = self._register("tid.x"), self.constant(0).ir
        with self.when(thread & WARP_THREADS - 1 == 0):
            own = thread >> WARP_THREADS.bit_length() - 1
            self.builder.store(value.ir, self.builder.gep(shared, [zero, own.ir]))
        self.call("llvm.nvvm.barrier0", ir.VoidType())
        other = thread & warps - 1
        return value.like(self.builder.load(self.builder.gep(shared, [zero, other.ir])))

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

    def widen_half(self, value: Value) -> Value:
        return self._each_lane("cvt.f32.f16", FLOAT32, value)

    def narrow_half(self, value: Value) -> Value:
        return self._each_lane("cvt.rn.f16.f32", FLOAT16, value)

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
