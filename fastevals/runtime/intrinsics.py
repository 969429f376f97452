"""What kernels may call beyond Numba's own functions, by name alone.

Each is defined in `compiler.vectors` or `compiler.words`, and looked up there on compilation.
"""

from typing import Any, NamedTuple

WIDTH = 16  # float64 to a vector of lanes
ROW_WIDTH = 4  # float64 to a row
SQUARE = 8  # rows and columns that are transposed at once
BYTES = 128  # to a vector


class Intrinsic(NamedTuple):
    name: str


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return Intrinsic(name)
