"""A kernel and its entry point as an object file."""

import pkgutil
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types

from fastevals.runtime.compiler.dispatchers import dispatcher_of
from fastevals.runtime.compiler.entry_point import entry_point
from fastevals.runtime.loader import Target
from fastevals.runtime.signatures import Kind, Signature


def machine_code(
    function: Callable[..., Any], signature: Signature, target: Target, name: str
) -> bytes:
    """Its one public symbol is `name`."""
    dispatcher = dispatcher_of(function, no_cpython_wrapper=True)
    dispatcher.compile(arguments := tuple(map(_numba_type, signature)))
    module = llvm.parse_assembly(dispatcher.inspect_llvm(arguments))
    module.link_in(llvm.parse_assembly(str(entry_point(dispatcher.overloads[arguments], name))))
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
    return bytes(target.machine().emit_object(module))


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, tuple):
        path, *members = kind
        return types.BaseTuple.from_types(
            list(map(_numba_type, members)), pkgutil.resolve_name(str(path))
        )
    if kind == "none":
        return types.none
    dtype, *shape = kind.split()
    if not shape:
        return numba.from_dtype(np.dtype(dtype))
    layout, dimensions, *is_output = shape
    return types.Array(
        numba.from_dtype(np.dtype(dtype)), int(dimensions), layout, readonly=not is_output
    )
