"""The types of a kernel's arguments, as plain data that needs no compiler.

A scalar is its dtype's name, or "none". An array is "float64 C 2", with its layout and dimensions,
and " out" after that if the kernel may write it. A tuple is its class's path, then its members.
"""

from collections.abc import Container, Iterator
from typing import Any, TypeAlias

import numpy as np

Kind: TypeAlias = "str | tuple[Kind, ...]"
Signature: TypeAlias = tuple[Kind, ...]

_NUMBERS = "biuf"


def signature_of(arguments: tuple[Any, ...], outputs: Container[int]) -> Signature:
    return tuple(_kind_of(argument, place in outputs) for place, argument in enumerate(arguments))


def _kind_of(argument: Any, is_output: bool) -> Kind:
    if argument is None:
        return "none"
    if isinstance(argument, tuple):
        path = f"{type(argument).__module__}.{type(argument).__name__}"
        return (path, *(_kind_of(member, is_output) for member in argument))
    is_array = isinstance(argument, np.ndarray)
    dtype = argument.dtype if is_array else np.dtype(type(argument))
    if dtype.kind not in _NUMBERS or not dtype.isnative:
        raise TypeError(f"A kernel cannot take {type(argument).__name__} of {dtype}.")
    if not is_array:
        return str(dtype.name)
    flags = argument.flags
    layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
    return f"{dtype.name} {layout} {argument.ndim}" + " out" * (is_output and flags.writeable)


def classes_in(arguments: tuple[Any, ...]) -> Iterator[type]:
    """That of each argument, followed by those of its members."""
    for argument in arguments:
        yield type(argument)
        if isinstance(argument, tuple):
            yield from classes_in(argument)
