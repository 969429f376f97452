"""The sides of a case: ours, and the peers that it is timed against."""

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest


@dataclass(frozen=True)
class Peer:
    """`call` takes the case's columns, as the untimed `prepare` leaves them.

    A slow peer does only a `share` of the replicates, and its time is scaled up. Its answer must
    be within the relative `tolerance` of ours. That is None for a peer that only reads the input.
    """

    name: str
    call: Callable | None
    prepare: Callable = lambda *columns: columns
    share: float = 1
    tolerance: float | None = 1e-9


OURS = Peer("fastevals", None)


def against(*peers):
    return pytest.mark.parametrize("peer", [OURS, *peers], ids=lambda peer: peer.name)


def with_tables(call):
    """A result builds its table when it is first read, which is part of our time."""
    answer = call()
    if isinstance(answer, list):
        return [result.to_arrow() for result in answer]
    return answer.to_arrow() if hasattr(answer, "to_arrow") else answer


def assert_agree(theirs, ours, tolerance):
    """A dict holds the values of each metric, in the order of our table's rows."""
    if isinstance(theirs, dict):
        metrics, values = (np.array(ours[name].to_pylist()) for name in ("metric", "value"))
        theirs, ours = np.hstack([*theirs.values()]), [values[metrics == name] for name in theirs]
        ours = np.hstack(ours)
    if isinstance(theirs, str):
        assert theirs == ours
        return
    theirs, ours = (np.hstack(x) if isinstance(x, tuple) else np.ravel(x) for x in (theirs, ours))
    assert theirs.shape == ours.shape
    assert np.allclose(theirs, ours, rtol=tolerance, atol=0), (theirs, ours)


def _megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def peak_megabytes(call):
    """How far the call raises the resident memory. It needs Linux and glibc."""
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    call()
    return _megabytes("VmHWM") - before
