"""Explicit vectors of bytes, and the counting of bits.

As in `vectors`, LLVM splits these into whatever registers the CPU has.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types

from fastevals.runtime.compiler.vectors import _intrinsic, _pointer
from fastevals.runtime.intrinsics import BYTES

_AS_BYTES = ir.VectorType(ir.IntType(8), BYTES)
_Bytes: Any = type("Bytes", (types.Type,), {})
_VECTOR = _Bytes("bytes of a vector")

extending.register_model(_Bytes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _AS_BYTES)
)


@_intrinsic
def load_bytes(_: Any, flat: Any, start: Any) -> Any:
    """flat[start : start + BYTES]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, flat, *arguments, width=BYTES), align=1)

    return _VECTOR(flat, types.intp), emit


@_intrinsic
def store_bytes(_: Any, flat: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _pointer(context, builder, flat, *arguments[:2], width=BYTES)
        builder.store(arguments[2], place, align=1)
        return context.get_dummy_value()

    return types.none(flat, types.intp, vector), emit


@_intrinsic
def masked_xor(_: Any, vector: Any, mask: Any, other: Any) -> Any:
    """vector & mask ^ other."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.xor(builder.and_(*arguments[:2]), arguments[2])

    return _VECTOR(vector, mask, other), emit


@_intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """Of one 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


@_intrinsic
def lowest_one(_: Any, word: Any) -> Any:
    """Its place, in a 64-bit word. It is 64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit
