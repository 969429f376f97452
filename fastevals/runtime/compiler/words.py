"""Explicit vectors of 32-bit words, each of which is also two signed 16-bit halves.

LLVM will not vectorise a loop that reads the same bits at both widths without a trip through
memory. As in `vectors`, it splits these into whatever registers the CPU has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from fastevals.runtime.compiler.vectors import _intrinsic, _pointer
from fastevals.runtime.intrinsics import HALVES, WORDS

_WORD = ir.IntType(32)
_AS_WORDS, _AS_HALVES = ir.VectorType(_WORD, WORDS), ir.VectorType(ir.IntType(16), HALVES)
_Words: Any = type("Words", (types.Type,), {})
_VECTOR = _Words("words")

extending.register_model(_Words)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _AS_WORDS)
)


def _place(context: Any, builder: Any, kind: Any, flat: Any, start: Any) -> Any:
    width = 32 * WORDS // kind.dtype.bitwidth
    pointer = _pointer(context, builder, kind, flat, start, width=width)
    return builder.bitcast(pointer, _AS_WORDS.as_pointer())


@_intrinsic
def load_words(_: Any, flat: Any, start: Any) -> Any:
    """From a flat array of words or of halves."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_place(context, builder, flat, *arguments), align=2)

    return _VECTOR(flat, types.intp), emit


@_intrinsic
def store_words(_: Any, flat: Any, start: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _place(context, builder, flat, *arguments[:2]), align=2)
        return context.get_dummy_value()

    return types.none(flat, types.intp, words), emit


@_intrinsic
def store_low_bytes(_: Any, matrix: Any, row: Any, column: Any, words: Any) -> Any:
    """The low byte of each half."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _pointer(context, builder, matrix, *arguments[:3], width=HALVES)
        halves = builder.bitcast(arguments[3], _AS_HALVES)
        builder.store(builder.trunc(halves, ir.VectorType(ir.IntType(8), HALVES)), place, align=1)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, words), emit


@_intrinsic
def repeated(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = builder.insert_element(_AS_WORDS(ir.Undefined), arguments[0], _WORD(0))
        return builder.shuffle_vector(single, single, _AS_WORDS(None))

    return _VECTOR(types.uint32), emit


def _by_word(instruction: str) -> Callable[..., Any]:
    def typed(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return _VECTOR(left, right), emit

    return _intrinsic(typed)


plus, times, xor, both, shifted_right = map(_by_word, ["add", "mul", "xor", "and_", "lshr"])


@_intrinsic
def plus_where_above(_: Any, total: Any, step: Any, values: Any, limits: Any) -> Any:
    """Half by half, `total` plus `step` where `values` exceed `limits`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, step, values, limits = (builder.bitcast(each, _AS_HALVES) for each in arguments)
        above = builder.icmp_signed(">", values, limits)
        return builder.bitcast(builder.select(above, builder.add(total, step), total), _AS_WORDS)

    return _VECTOR(total, step, values, limits), emit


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
