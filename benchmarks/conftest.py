"""The fixture that times one side of a case, and checks a peer's answer against ours."""

from functools import partial
from pathlib import Path

import pytest

import fastevals as fe
from benchmarks.sides import OURS, assert_agree, peak_megabytes, with_tables


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"Timed the fastevals in {Path(fe.__file__).parent}")


def pytest_itemcollected(item):
    if not hasattr(item, "callspec") or item.callspec.params.get("peer", OURS) is OURS:
        item.add_marker("ours")


@pytest.fixture
def peer():
    """A case with no peers has only our side."""
    return OURS


@pytest.fixture
def measure(benchmark, peer):
    def timed(
        case,
        ours,
        *columns,
        rows,
        replicates=None,
        usual=None,
        read=None,
        rounds=None,
        setup=None,
        memory=False,
    ):
        """Time `ours()`, or the peer on `columns`.

        `usual` names the case of ours that this one is set against. `read` turns our answer into
        the peer's form. A slow case gives its `rounds`, and gets no untimed call if it has a
        `setup` to run before each.
        """
        benchmark.group, info = case, benchmark.extra_info
        info.update(peer=peer.name, share=peer.share, usual=usual)
        ours = partial(with_tables, ours)
        call = ours if peer is OURS else partial(peer.call, *peer.prepare(*columns))
        if not setup:
            answer = call()  # loads the kernels
        if peer is not OURS and peer.tolerance:
            assert_agree(answer, read(ours()) if read else ours(), peer.tolerance)
        if memory:
            info["peak_megabytes"] = peak_megabytes(call)
        if rounds:
            benchmark.pedantic(call, setup=setup, rounds=rounds)
        else:
            benchmark(call)
        if benchmark.enabled and rows:
            seconds = benchmark.stats["min"] / peer.share
            unit, count = ("replicates", replicates) if replicates else ("rows", rows)
            info[f"{unit}_per_second"] = count / seconds

    return timed
