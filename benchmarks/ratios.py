"""Prints the manual's tables from saved runs: `python -m benchmarks.ratios RUN.json ...`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from benchmarks.markdown import duration, print_table

OURS = "fastevals"
_SIZES = {"peak_megabytes": "{:,.0f} MB at the peak", "file_kilobytes": "a file of {:,.0f} kB"}


def read(path):
    """Each case's sides by name, with their best times scaled up to the whole work."""
    cases = defaultdict(dict)
    for timed in json.loads(path.read_text(encoding="utf-8"))["benchmarks"]:
        side = timed["extra_info"]
        cases[timed["group"]][side["peer"]] = side | {"time": timed["stats"]["min"] / side["share"]}
    return {case: sides for case, sides in cases.items() if OURS in sides}


def as_times(ratio):
    return f"{ratio:,.0f}x" if round(ratio, 1) >= 10 else f"{ratio:#.2g}x"


def sizes(side):
    return ", ".join(text.format(side[name]) for name, text in _SIZES.items() if name in side)


def worst_ratio(case, peer, runs):
    sides = (run[case] for run in runs if peer in run.get(case, ()))
    return min(side[peer]["time"] / side[OURS]["time"] for side in sides)


def beside_peers(case, run, runs):
    """How well we did, and the row."""
    ours = run[case][OURS]
    peers = sorted((side["time"], name) for name, side in run[case].items() if name != OURS)
    if not peers:
        return None
    (best, name), *others = peers
    ratio = best / ours["time"]
    rest = "; ".join(f"{name}, {as_times(worst_ratio(case, name, runs))}" for _, name in others)
    times = duration(ours["time"]), f"{name}, {duration(best)}"
    return ratio, [case, *times, f"**{as_times(ratio)}**", rest]


def beside_usual(case, run, _):
    ours = run[case][OURS]
    if ours["usual"] not in run:
        return None
    cost = ours["time"] / run[ours["usual"]][OURS]["time"]
    return -cost, [case, duration(ours["time"]), ours["usual"], as_times(cost)]


def alone(case, run, _):
    ours = run[case][OURS]
    is_compared = len(run[case]) > 1 or ours["usual"] in run
    if is_compared and not sizes(ours):
        return None
    return -ours["time"], [case, duration(ours["time"]), sizes(ours)]


TABLES = {
    "Beside the peers": (beside_peers, ["Case", "Ours", "Fastest peer", "Ratio", "Other peers"]),
    "Beside our usual call": (beside_usual, ["Case", "Ours", "Set against", "Cost"]),
    "Times and sizes": (alone, ["Case", "Ours", "Size"]),
}


def worst_rows(row_of, runs):
    """A row is from the run in which its case did worst. Each other peer has its own worst."""
    for case in dict.fromkeys(case for run in runs for case in run):
        if found := [row for run in runs if case in run and (row := row_of(case, run, runs))]:
            yield min(found)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN.json")
    runs = [read(path) for path in parser.parse_args().runs]
    for title, (row_of, headers) in TABLES.items():
        if rows := list(worst_rows(row_of, runs)):
            print_table(title, headers, rows)
