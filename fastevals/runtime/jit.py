"""The decorators of compiled code. None of them imports Numba.

Kernels are serial, release the GIL, allocate nothing and return at most a scalar. Their inner loops
often index with np.uint64, which spares Numba's test for a negative index and so lets the loop
vectorise. They shape no arrays and copy no slices, which would need Numba's own library at hand.
"""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, cast, get_origin

from fastevals._types import Array
from fastevals.runtime.entries import Entry, entry_for

Function = TypeVar("Function", bound=Callable[..., Any])
Arrays = TypeVar("Arrays")

Written: TypeAlias = Annotated[Arrays, "written by the kernel"]  # a named tuple of them
Out: TypeAlias = Written[Array]


class Helper(NamedTuple):
    """It becomes a function when a kernel that calls it is compiled."""

    function: Callable[..., Any]
    may_reorder_sums: bool


def helper(function: Function) -> Function:
    """A function that only kernels call, with its arithmetic in the order written."""
    return cast(Function, Helper(function, may_reorder_sums=False))


def summing_helper(function: Function) -> Function:
    """A helper whose floating-point sums may be reordered into vector lanes."""
    return cast(Function, Helper(function, may_reorder_sums=True))


def kernel(function: Function) -> Function:
    """An entry point from Python, compiled on first use and cached on disk.

    Arrays not annotated `Out` or `Written` are passed read-only, so that a kernel cannot change
    its input and one compilation serves writable and read-only arrays.
    """
    entries: list[Entry] = []

    @wraps(function)
    def call(*arguments: Any) -> Any:
        for entry in entries:
            if (result := entry(*arguments)) is not NotImplemented:
                return result
        annotations = enumerate(function.__annotations__.values())
        outputs = {place for place, kind in annotations if get_origin(kind) is Annotated}
        entries.append(entry := entry_for(function, arguments, outputs))
        if (result := entry(*arguments)) is NotImplemented:
            raise SystemError(f"{function.__name__} refused the arguments that it was made for.")
        return result

    return cast(Function, call)
