"""The result of comparing models."""

import math

from fastevals.results.report import Report, Row
from fastevals.results.rounding import UNDEFINED


class Differences(Report):
    """A `Report` of model minus baseline, plus baseline, p_value, p_adjusted and verdict."""

    _KEYS = ("model", "baseline", "metric", "label")
    _VALUE = "difference"
    _ESTIMATED = "the true difference"

    def _extra_cells(self, row: Row) -> dict[str, str]:
        return verdict_cells(row)


def verdict_cells(row: Row) -> dict[str, str]:
    p = row["p_adjusted"]
    shown = UNDEFINED if math.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:#.2g}"
    return {"adjusted p": shown, "verdict": row["verdict"]}
