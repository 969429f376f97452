"""Prints the figures behind docs/reference/coverage.md. Exits with 1 if one misses its goal."""

import argparse
import sys

from benchmarks.markdown import print_table
from benchmarks.scenarios.catalogue import FAMILIES

MOST_WIDENING = 1.1
HEADERS = ["Scenario", "Metric", "Covered", "Missed, no note", "Noted", "Width"]


def rows_of(scenario, trials):
    for place, (metric, found) in enumerate(scenario.run(trials).items()):
        widening = scenario.widening(metric, found) if scenario.ordinary else None
        met = found.covered >= scenario.aim and (widening or 1) <= MOST_WIDENING
        covered = f"{found.covered:.1f}"
        cells = [
            "" if place else scenario.title,
            f"`{metric}`",
            covered if met and found.covered >= 92 else f"**{covered}**",
            f"{found.missed_silently:.1f}",
            f"{found.noted:.0f}",
            f"{widening:.2f}x" if widening else "",
        ]
        yield met, cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", choices=FAMILIES)
    options, all_met = parser.parse_args(), True
    for family in [FAMILIES[options.only]] if options.only else FAMILIES.values():
        rows = [row for scenario in family.SCENARIOS for row in rows_of(scenario, options.trials)]
        print_table(family.__doc__.rstrip("."), HEADERS, [cells for _, cells in rows])
        all_met &= all(met for met, _ in rows)
    sys.exit(not all_met)
