"""The function that Python calls: it checks its arguments, reads them, and runs the kernel.

It has the form of a built-in method, whose `self` is the class that each argument and member must
have. Arguments of any other type get NotImplemented, so no mismatch can reach the kernel.
"""

import itertools
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_OBJECT = _BYTE.as_pointer()
_HEAD = ir.ArrayType(_BYTE, object.__basicsize__ - 8), _OBJECT  # it ends with the class
# The public structures of NumPy's ndarraytypes.h, as far as they are read.
_ARRAY = ir.LiteralStructType(
    [*_HEAD, _OBJECT, _INT, _LONG.as_pointer(), _LONG.as_pointer(), _OBJECT, _OBJECT, _INT]
)
_CLASS, _DATA, _DIMENSIONS, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(1, 9)
_DESCRIPTOR = ir.LiteralStructType([*_HEAD, _OBJECT, _BYTE, _BYTE, _BYTE])
_CHARACTER, _BYTE_ORDER = 4, 5
_IN_C_ORDER, _IN_F_ORDER, _WRITABLE = 0x1, 0x2, 0x400
# By layout, the flags that matter and what they must be.
_LAYOUTS = {
    "C": (_IN_C_ORDER, _IN_C_ORDER),
    "F": (_IN_C_ORDER | _IN_F_ORDER, _IN_F_ORDER),
    "A": (_IN_C_ORDER | _IN_F_ORDER, 0),
}


def entry_point(compiled: Any, name: str) -> Any:
    """A module of LLVM that calls this result of Numba's."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(name)
    kind = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), _LONG])
    classes, given, count = (function := ir.Function(module, kind, name)).args
    code = _Code(context, builder := ir.IRBuilder(function.append_basic_block()), classes)

    code.require(builder.icmp_signed("==", count, _LONG(len(signature.args))))
    arguments = [
        code.read(argument, builder.load(builder.gep(given, [_LONG(place)])))
        for place, argument in enumerate(signature.args)
    ]
    with builder.if_then(cgutils.is_not_null(builder, code.call("PyErr_Occurred", _OBJECT))):
        builder.ret(_OBJECT(None))  # a number was too large
    thread, kernel = (
        code.call("PyEval_SaveThread", _OBJECT),
        context.declare_function(module, compiled.fndesc),
    )
    status, result = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, arguments
    )
    code.call("PyEval_RestoreThread", ir.VoidType(), thread)
    with builder.if_then(status.is_error):
        message = context.insert_const_string(module, f"The kernel {name} failed.")
        error = builder.load(ir.GlobalVariable(module, _OBJECT, "PyExc_SystemError"))
        code.call("PyErr_SetString", ir.VoidType(), error, message)
        builder.ret(_OBJECT(None))
    builder.ret(code.boxed(signature.return_type, result))
    return module


class _Code:
    def __init__(self, context: Any, builder: Any, classes: Any) -> None:
        self._context, self._builder, self._classes = context, builder, classes
        self._places = itertools.count()
        self._mismatch = builder.append_basic_block()
        with builder.goto_block(self._mismatch):
            builder.ret(self._singleton("_Py_NotImplementedStruct"))

    def call(self, name: str, returned: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returned, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return self._builder.call(function, arguments)

    def require(self, condition: Any) -> None:
        onward = self._builder.append_basic_block()
        self._builder.cbranch(condition, onward, self._mismatch)
        self._builder.position_at_end(onward)

    def _require_equal(self, found: Any, expected: Any) -> None:
        expected = found.type(expected) if isinstance(expected, int) else expected
        self.require(self._builder.icmp_unsigned("==", found, expected))

    def _field(self, owner: Any, structure: Any, place: int) -> Any:
        pointer = self._builder.bitcast(owner, structure.as_pointer())
        return self._builder.load(cgutils.gep_inbounds(self._builder, pointer, 0, place))

    def _member(self, members: Any, place: int) -> Any:
        return self.call("PyTuple_GetItem", _OBJECT, members, _LONG(place))

    def read(self, kind: Any, argument: Any) -> Any:
        """The argument as Numba's value of this type."""
        context, builder = self._context, self._builder
        expected = self._member(self._classes, next(self._places))
        self._require_equal(self._field(argument, _ARRAY, _CLASS), expected)
        if isinstance(kind, types.Array):
            return self._array(kind, argument)
        if isinstance(kind, types.BaseTuple):
            self._require_equal(self.call("PyTuple_Size", _LONG, argument), len(kind))
            members = [self.read(each, self._member(argument, k)) for k, each in enumerate(kind)]
            return context.make_tuple(builder, kind, members)
        if kind == types.none:
            return context.get_dummy_value()
        if isinstance(kind, types.Boolean):
            return builder.trunc(self.call("PyObject_IsTrue", _INT, argument), ir.IntType(1))
        if isinstance(kind, types.Float):
            number = self.call("PyFloat_AsDouble", ir.DoubleType(), argument)
            return context.cast(builder, number, types.float64, kind)
        reader = "PyLong_AsLongLong" if kind.signed else "PyLong_AsUnsignedLongLongMask"
        return context.cast(builder, self.call(reader, _LONG, argument), types.int64, kind)

    def _array(self, kind: Any, argument: Any) -> Any:
        context, builder, dtype = self._context, self._builder, np.dtype(str(kind.dtype))
        data, dimensions, shape, strides, descriptor, flags = (
            self._field(argument, _ARRAY, place)
            for place in (_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _DTYPE, _FLAGS)
        )
        self._require_equal(dimensions, kind.ndim)
        (mask, layout), writable = _LAYOUTS[kind.layout], _WRITABLE * kind.mutable
        self._require_equal(builder.and_(flags, _INT(mask | writable)), layout | writable)
        character, order = (
            self._field(descriptor, _DESCRIPTOR, k) for k in (_CHARACTER, _BYTE_ORDER)
        )
        spellings = [ord(code) for code in np.typecodes["All"] if np.dtype(code) == dtype]
        matches = [builder.icmp_unsigned("==", character, _BYTE(code)) for code in spellings]
        self.require(reduce(builder.or_, matches))
        self.require(builder.icmp_unsigned("!=", order, _BYTE(ord(">"))))

        def by_axis(numbers: Any) -> list[Any]:
            return [builder.load(builder.gep(numbers, [_LONG(axis)])) for axis in range(kind.ndim)]

        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(data, array.data.type)
        axes = {"shape": by_axis(shape), "strides": by_axis(strides)}
        context.populate_array(array, data=data, **axes, itemsize=dtype.itemsize, meminfo=None)
        return array._getvalue()

    def boxed(self, kind: Any, result: Any) -> Any:
        context, builder = self._context, self._builder
        if kind == types.none:
            return self._singleton("_Py_NoneStruct")
        if isinstance(kind, types.Float):
            number = context.cast(builder, result, kind, types.float64)
            return self.call("PyFloat_FromDouble", _OBJECT, number)
        number = context.cast(builder, result, kind, types.int64)
        if isinstance(kind, types.Boolean):
            return self.call("PyBool_FromLong", _OBJECT, number)
        writer = "PyLong_FromLongLong" if kind.signed else "PyLong_FromUnsignedLongLong"
        return self.call(writer, _OBJECT, number)

    def _singleton(self, name: str) -> Any:
        """A new reference to it."""
        singleton = ir.GlobalVariable(self._builder.module, _BYTE, name)
        self.call("Py_IncRef", ir.VoidType(), singleton)
        return singleton
