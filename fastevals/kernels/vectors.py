"""Explicit vectors of float64, for loops that LLVM will not vectorise on its own.

LLVM splits them into whatever registers the CPU has, so nothing here is tied to one.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

WIDTH = 16
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)

_Vector: Any = type("Vector", (types.Type,), {})
_VECTOR = _Vector("vector")
extending.register_model(_Vector)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _DOUBLES)
)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(definition))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    """To WIDTH entries of a contiguous matrix."""
    matrix = context.make_array(kind)(context, builder, array)
    last = builder.add(column, column.type(WIDTH - 1))
    cgutils.get_item_pointer(
        context, builder, kind, matrix, [row, last], boundscheck=context.enable_boundscheck
    )
    first = cgutils.get_item_pointer(context, builder, kind, matrix, [row, column])
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    )


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH], of bytes or float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_pointer(context, builder, matrix, *arguments), align=1)
        return builder.uitofp(vector, _DOUBLES) if matrix.dtype == types.uint8 else vector

    return _VECTOR(matrix, types.intp, types.intp), emit


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _pointer(context, builder, matrix, *arguments[:3]), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, vector), emit


@_intrinsic
def add_scaled(_: Any, total: Any, vector: Any, factor: Any) -> Any:
    """total + vector × factor, for a scalar factor."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = ir.IntType(32)
        single = builder.insert_element(_DOUBLES(ir.Undefined), arguments[2], index(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(index, WIDTH)(None))
        product = builder.fmul(arguments[1], spread, flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _VECTOR(total, vector, types.float64), emit


@_intrinsic
def copy(_: Any, source: Any, source_row: Any, target: Any, target_row: Any, column: Any) -> Any:
    """WIDTH entries. LLVM's own loop would copy a short row one byte at a time."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        read = _pointer(context, builder, source, arguments[0], arguments[1], arguments[4])
        written = _pointer(context, builder, target, *arguments[2:])
        builder.store(builder.load(read, align=1), written, align=1)
        return context.get_dummy_value()

    return types.none(source, types.intp, target, types.intp, types.intp), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching an entry of a contiguous array. Any index is safe, since nothing is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, data = ir.IntType(32), context.make_array(array)(context, builder, arguments[0]).data
        at = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        address = builder.bitcast(at, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(array, index), emit
