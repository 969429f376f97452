"""The script that wrote version_2_calendar/: `python -m tests.batch.write_calendar`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import fastevals as fe

PATH = Path(__file__).with_name("version_2_calendar") / "weeks.arrow"
KEYWORDS = {"y_true": "y", "y_score": ["p", "q"], "metrics": ["roc_auc", "brier"]}
KEYWORDS |= {"time": "when", "every": "week"}


def rows_of_weeks():
    row = np.arange(840)
    day = row % 21
    p, q = (row * 37 % 101 + 1) / 103, (row * 11 % 53 + 1) / 55
    y = (row * 61 % 97 < 97 * p) ^ (day * 5 % 7 < 2)
    when = np.datetime64("2024-01-01T11", "s") + day.astype("m8[D]")
    return pa.table({"y": y, "p": p, "q": q, "when": pa.array(when, pa.timestamp("s", "+09:00"))})


if __name__ == "__main__" and not PATH.exists():
    total = fe.Accumulator(**KEYWORDS)
    total.update(rows_of_weeks())
    total.save(PATH)
