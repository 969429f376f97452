"""Kernels and their helpers as Numba's functions."""

from collections.abc import Callable, Container
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np

from fastevals._errors import InputError
from fastevals.runtime.cache import SOURCE
from fastevals.runtime.compiler import vectors, words
from fastevals.runtime.intrinsics import Intrinsic
from fastevals.runtime.jit import Helper

# Without Numba's runtime, slices carry no reference counts, and kernels compile faster.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# Enough to vectorise a sum. Full fast-math would also remove the NaN checks.
_REORDER = {"reassoc", "contract"}


def dispatcher_of(function: Callable[..., Any], **options: Any) -> Any:
    """Of a copy that sees compiled helpers and intrinsics under their names."""
    if numba.config.DISABLE_JIT:  # kernels use LLVM's vectors, and integers that wrap
        raise InputError(
            "fastevals cannot run with NUMBA_DISABLE_JIT set, since its kernels must be compiled. "
            "Unset it for this process."
        )
    code, module = function.__code__, function.__globals__
    resolved = {name: _resolved(module[name]) for name in code.co_names if name in module}
    copy = FunctionType(code, module | resolved, None, function.__defaults__)
    # Numba's cache notices a change to one file only, but keeps other names apart.
    copy.__qualname__ += f"_{SOURCE}"[:17]
    return numba.njit(copy, **_OPTIONS, **{"fastmath": False, **options})


def _resolved(value: Any) -> Any:
    if isinstance(value, Intrinsic):
        return getattr(vectors, value.name, None) or getattr(words, value.name)
    return _helper(value) if isinstance(value, Helper) else value


@cache
def _helper(helper: Helper) -> Any:
    options = {"fastmath": _REORDER} if helper.may_reorder_sums else {"forceinline": True}
    return dispatcher_of(helper.function, no_cpython_wrapper=True, **options)


def through_numba(function: Callable[..., Any], outputs: Container[int]) -> Callable[..., Any]:
    """An entry for arguments of any types."""
    dispatcher = dispatcher_of(function)
    if SOURCE and not numba.config.BOUNDSCHECK:  # which Numba's cache would not tell apart
        with suppress(RuntimeError):  # there is nowhere to write
            dispatcher = dispatcher_of(function, cache=True)

    def entry(*arguments: Any) -> Any:
        return dispatcher(*(a if k in outputs else _read_only(a) for k, a in enumerate(arguments)))

    return entry


def _read_only(argument: Any) -> Any:
    if type(argument) is np.ndarray:
        argument = argument.view()
        argument.setflags(False)
    elif isinstance(argument, tuple):
        argument = tuple.__new__(type(argument), map(_read_only, argument))
    return argument
