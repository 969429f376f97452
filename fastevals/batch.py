"""Opens the pickles of releases that named `fastevals.batch.accumulator._unpickled` in them."""

import sys

from fastevals.states.accumulator import Accumulator


def _unpickled(data: bytes) -> Accumulator:
    accumulator = Accumulator.__new__(Accumulator)
    accumulator.__setstate__(data)
    return accumulator


sys.modules[f"{__name__}.accumulator"] = sys.modules[__name__]
