"""The numbers of the rows that a mask chooses."""

import numpy as np

from fastevals._types import Array
from fastevals.runtime.jit import Out, kernel
from fastevals.runtime.memory import empty


@kernel
def _write_places(is_chosen: Array, places: Out) -> None:
    filled = np.uint64(0)
    for row in range(len(is_chosen)):
        places[filled] = row  # the next overwrites it unless it is chosen, so nothing branches
        filled += np.uint64(is_chosen[row] != 0)


def places_of(is_chosen: Array) -> Array:
    places = empty(np.count_nonzero(is_chosen) + 1, np.uint32)
    _write_places(is_chosen.view(np.uint8), places)
    return places[:-1]
