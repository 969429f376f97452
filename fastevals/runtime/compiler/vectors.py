"""Explicit vectors of float64, for loops that LLVM will not vectorise on its own.

LLVM splits them into whatever registers the CPU has, so nothing here is tied to one. An intrinsic
is given the types of its arguments, and returns its signature and a function that emits its code.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fastevals.runtime.intrinsics import ROW_WIDTH, SQUARE, WIDTH

_Vector: Any = type("Vector", (types.Type,), {})
_LANES, _ROW = _Vector("lanes"), _Vector("row")
_WIDTHS = {_LANES: WIDTH, _ROW: ROW_WIDTH}


def _doubles(vector: Any) -> Any:
    return ir.VectorType(ir.DoubleType(), _WIDTHS[vector])


extending.register_model(_Vector)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _doubles(kind))
)
_intrinsic = cast(Callable[[Callable[..., Any]], Callable[..., Any]], extending.intrinsic)


def _pointer(
    context: Any, builder: Any, kind: Any, array: Any, *index: Any, width: int = WIDTH
) -> Any:
    """To `width` entries of a contiguous array. Any bounds check is made on the last of them."""
    struct = context.make_array(kind)(context, builder, array)
    last = [*index[:-1], builder.add(index[-1], index[-1].type(width - 1))]
    locate = partial(cgutils.get_item_pointer, context, builder, kind, struct)
    locate(last, boundscheck=context.enable_boundscheck)
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(locate(list(index)), vector.as_pointer())


def _broadcast(builder: Any, vector: Any, scalar: Any) -> Any:
    index = ir.IntType(32)
    single = builder.insert_element(_doubles(vector)(ir.Undefined), scalar, index(0))
    return builder.shuffle_vector(single, single, ir.VectorType(index, _WIDTHS[vector])(None))


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH], of bytes or float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_pointer(context, builder, matrix, *arguments), align=1)
        if matrix.dtype != types.uint8:
            return vector
        # As the last digits of 2^52, which is faster than the CPU's own conversion.
        words, doubles = ir.VectorType(ir.IntType(64), WIDTH), _doubles(_LANES)
        plus_2_to_52 = builder.or_(builder.zext(vector, words), words([(1023 + 52) << 52] * WIDTH))
        return builder.fsub(builder.bitcast(plus_2_to_52, doubles), doubles([2.0**52] * WIDTH))

    return _LANES(matrix, types.intp, types.intp), emit


@_intrinsic
def load_row(_: Any, flat: Any, start: Any) -> Any:
    """flat[start : start + ROW_WIDTH], of float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, flat, *arguments, width=ROW_WIDTH), align=8)

    return _ROW(flat, types.intp), emit


@_intrinsic
def store_row(_: Any, flat: Any, start: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _pointer(context, builder, flat, *arguments[:2], width=ROW_WIDTH)
        builder.store(arguments[2], place, align=8)
        return context.get_dummy_value()

    return types.none(flat, types.intp, row), emit


@_intrinsic
def row_of(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = _doubles(_ROW)(ir.Undefined)
        for place, entry in enumerate(arguments):
            row = builder.insert_element(row, entry, ir.IntType(32)(place))
        return row

    return _ROW(*[types.float64] * ROW_WIDTH), emit


def _counter(comparison: str) -> Callable[..., Any]:
    """How many entries of a row compare so with a number, as unsigned. A NaN never does."""

    def typed(_: Any, row: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            numbers = _broadcast(builder, _ROW, arguments[1])
            holds = builder.fcmp_ordered(comparison, arguments[0], numbers)
            bits = builder.zext(builder.bitcast(holds, ir.IntType(ROW_WIDTH)), ir.IntType(64))
            return builder.ctpop(bits)

        return types.uint64(row, types.float64), emit

    return _intrinsic(typed)


count_above, count_equal = _counter(">"), _counter("==")


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _pointer(context, builder, matrix, *arguments[:3]), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, vector), emit


@_intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, arguments: builder.fadd(*arguments)


@_intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, arguments: builder.fmul(*arguments)


@_intrinsic
def add_scaled(_: Any, total: Any, vector: Any, factor: Any) -> Any:
    """total + vector × factor, for a scalar factor."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        broadcast = _broadcast(builder, _LANES, arguments[2])
        product = builder.fmul(arguments[1], broadcast, flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _LANES(total, vector, types.float64), emit


@_intrinsic
def copy(_: Any, source: Any, start: Any, target: Any, to: Any) -> Any:
    """WIDTH entries of a flat array. LLVM's own loop would copy a short row one byte at a time."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        read = _pointer(context, builder, source, *arguments[:2])
        entries = builder.load(read, align=1)
        if source.dtype != target.dtype:  # from bytes to float64
            entries = builder.uitofp(entries, _doubles(_LANES))
        builder.store(entries, _pointer(context, builder, target, *arguments[2:]), align=1)
        return context.get_dummy_value()

    return types.none(source, types.intp, target, types.intp), emit


@_intrinsic
def flattened(_: Any, array: Any) -> Any:
    """A view of a contiguous array with one axis. `reshape` would call Numba's own library."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        flat = context.make_array(signature.return_type)(context, builder)
        axes = {"shape": [whole.nitems], "strides": [whole.itemsize]}
        context.populate_array(flat, data=whole.data, **axes, itemsize=whole.itemsize, meminfo=None)
        return flat._getvalue()

    return array.copy(ndim=1)(array), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching an entry of a contiguous array. Any index is safe, since nothing is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, data = ir.IntType(32), context.make_array(array)(context, builder, arguments[0]).data
        entry = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        address = builder.bitcast(entry, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_every_cache, as_data = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, into_every_cache, as_data])
        return context.get_dummy_value()

    return types.none(array, index), emit


@_intrinsic
def transpose_square(_: Any, source: Any, row: Any, column: Any, target: Any, to_row: Any) -> Any:
    """SQUARE rows by SQUARE columns from (row, column) on, to `target` from (to_row, row) on.

    Three rounds of perfect shuffles transpose them in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from_matrix, first, left, to_matrix, top = arguments

        def lines(kind: Any, matrix: Any, row: Any, column: Any) -> list[Any]:
            rows = (builder.add(row, row.type(k)) for k in range(SQUARE))
            return [_pointer(context, builder, kind, matrix, r, column, width=SQUARE) for r in rows]

        half, order = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
        zips = [order([at + k // 2 + SQUARE * (k % 2) for k in range(SQUARE)]) for at in (0, half)]
        vectors = [builder.load(line, align=1) for line in lines(source, from_matrix, first, left)]
        for _round in range(3):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(a, b, each) for a, b in pairs for each in zips]
        for vector, line in zip(vectors, lines(target, to_matrix, top, first), strict=True):
            builder.store(vector, line, align=1)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, target, types.intp), emit
