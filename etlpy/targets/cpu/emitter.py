"""The CPU's primitives: masked vector memory, half conversions and streaming stores."""

from __future__ import annotations

from contextlib import AbstractContextManager

from llvmlite import ir

from etlpy.codegen.complex import Complex
from etlpy.codegen.emitter import Emitter, type_suffix
from etlpy.codegen.kernel import Template
from etlpy.codegen.value import Operand, Value, llvm_constant, llvm_type
from etlpy.graph.dtypes import BOOL, FLOAT16, FLOAT32, INT32, INT64, DType, part_of
from etlpy.targets.cpu import avx512
from etlpy.targets.cpu.host import Processor

_UNALIGNED = llvm_constant(1, INT32)


class CpuEmitter(Emitter):
    """A kernel takes the address of its words, and the range of tasks to run."""

    streaming: Value
    """Set by a kernel that calls `stream`: whether its vectors are aligned and bypass the cache."""

    def __init__(self, processor: Processor, word_count: int = 3) -> None:
        super().__init__(word_count)
        self.processor = processor

    @classmethod
    def of(cls, template: Template, processor: Processor) -> CpuEmitter:
        code = cls(processor)
        offsets = range(0, 8 * template.word_count, 8)
        template.emit(code, [code.load(code.words[0], offset, INT64) for offset in offsets])
        code.finish()
        return code

    def tasks(self) -> AbstractContextManager[Value]:
        return self.loop(self.words[1], self.words[2])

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
            return super().load(base, offset, dtype, lanes, alignment, count)
        if count is None or lanes == 1:
            return super().load(base, offset, dtype, lanes, alignment)
        zeros = self.constant(0, dtype, lanes)
        return self._masked_read("load", self.pointer(base, offset, zeros.ir.type), zeros, count)

    def store(
        self,
        base: Value,
        offset: Operand,
        value: Value,
        alignment: int = 1,
        count: Value | None = None,
    ) -> None:
        if isinstance(value, Complex):
            super().store(base, offset, value, alignment, count)
        elif count is None or value.lanes == 1:
            super().store(base, offset, value, alignment)
        else:
            self._masked_write("store", self.pointer(base, offset, value.ir.type), value, count)

    def gather(
        self, base: Value, offsets: Value, dtype: DType, alignment: int, count: Value | None
    ) -> Value:
        if offsets.lanes == 1:
            return self.load(base, offsets, dtype)
        if dtype.kind == "c":
            part, starts = part_of(dtype), (base, base + dtype.itemsize // 2)
            return Complex(*(self.gather(each, offsets, part, 1, count) for each in starts))
        zeros = self.constant(0, dtype, offsets.lanes)
        return self._masked_read("gather", self._pointers(base + offsets, dtype), zeros, count)

    def scatter(
        self, base: Value, offsets: Value, value: Value, alignment: int, count: Value | None
    ) -> None:
        if offsets.lanes == 1:
            self.store(base, offsets, value)
        elif isinstance(value, Complex):
            self.scatter(base, offsets, value.real, 1, count)
            self.scatter(base + value.real.dtype.itemsize, offsets, value.imag, 1, count)
        else:
            self._masked_write("scatter", self._pointers(base + offsets, value.dtype), value, count)

    def stream(self, base: Value, offset: Operand, value: Value) -> None:
        if isinstance(value, Complex):
            value = value.interleaved()
        pointer = self.pointer(base, offset, value.ir.type)
        alignment = min(value.lanes * value.dtype.itemsize, self.processor.vector_bytes)
        with self.either(self.streaming) as (bypass, keep):
            with bypass:
                store = self.builder.store(value.ir, pointer, alignment)
                store.set_metadata("nontemporal", self.module.add_metadata([_UNALIGNED]))
                # Without this LLVM merges the two stores, and drops the hint.
                self.assembly("")
            with keep:
                self.builder.store(value.ir, pointer, 1)

    def prefetch(self, address: Value) -> None:
        read, locality, data = (llvm_constant(each, INT32) for each in (0, 2, 1))
        pointer = self.pointer(address, 0, llvm_type(INT64))
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, read, locality, data)

    def python(self, name: str, *arguments: Value) -> Value:
        """Call a function of the interpreter or of the C library."""
        return Value(self, self.call(name, llvm_type(INT64), *(a.ir for a in arguments)), INT64)

    def assembly(self, text: str) -> None:
        self.builder.asm(ir.FunctionType(ir.VoidType(), []), text, "", [], side_effect=True)

    def special(self, name: str, *operands: Value) -> Value | None:
        return avx512.special(name, *operands) if "avx512vl" in self.processor.features else None

    def merged(self, value: Value) -> Value:
        # With AVX-512, LLVM 22 folds such a merge and a select into a masked vpternlog with the
        # wrong truth table (llvm-project#157929). The fence parts them, and is no instruction.
        return value if value.dtype.itemsize < 4 else self.intrinsic("arithmetic.fence", value)

    def any(self, condition: Value) -> Value:
        bits = self.builder.bitcast(condition.ir, ir.IntType(condition.lanes))
        return Value(self, self.builder.icmp_unsigned("!=", bits, bits.type(0)), BOOL)

    def widen_half(self, value: Value) -> Value:
        if not self.processor.converts_half:
            return super().widen_half(value)
        half = self.builder.bitcast(value.ir, _half_type(value.lanes))
        return value.like(self.builder.fpext(half, llvm_type(FLOAT32, value.lanes)), FLOAT32)

    def narrow_half(self, value: Value) -> Value:
        if not self.processor.converts_half:
            return super().narrow_half(value)
        half = self.builder.fptrunc(value.ir, _half_type(value.lanes))
        return value.like(self.builder.bitcast(half, llvm_type(FLOAT16, value.lanes)), FLOAT16)

    def _pointers(self, addresses: Value, dtype: DType) -> ir.Value:
        pointers = ir.VectorType(llvm_type(dtype).as_pointer(), addresses.lanes)
        return self.builder.inttoptr(addresses.ir, pointers)

    def _masked_read(self, verb: str, place: ir.Value, zeros: Value, count: Value | None) -> Value:
        name, mask = self._masked(verb, zeros, count)
        return zeros.like(self.call(name, zeros.ir.type, place, _UNALIGNED, mask, zeros.ir))

    def _masked_write(self, verb: str, place: ir.Value, value: Value, count: Value | None) -> None:
        name, mask = self._masked(verb, value, count)
        self.call(name, ir.VoidType(), value.ir, place, _UNALIGNED, mask)

    def _masked(self, verb: str, value: Value, count: Value | None) -> tuple[str, ir.Value]:
        pointers = f"v{value.lanes}p0" if verb in ("gather", "scatter") else "p0"
        mask = (
            self.constant(1, BOOL, value.lanes) if count is None else self.mask(value.lanes, count)
        )
        return f"llvm.masked.{verb}.{type_suffix(value)}.{pointers}", mask.ir


def _half_type(lanes: int) -> ir.Type:
    return ir.HalfType() if lanes == 1 else ir.VectorType(ir.HalfType(), lanes)
