"""The script that wrote version_3/: `python -m tests.batch.write_version_3`."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa

import fastevals as fe
from fastevals.states import table

FOLDER = Path(__file__).with_name("version_3")
SCORES = {"y_true": "y", "y_score": "p", "metrics": ["roc_auc", "log_loss", "f1"]}
LABELS = {"y_true": {"a": "y", "b": "z"}, "y_score": {"model": {"a": "p", "b": "q"}}}
CLASSES = {"y_true": "grade", "y_proba": {0: "third", 1: "half", 2: "rest"}}
NUMBERS = {"y_true": "weight", "y_pred": "q", "metrics": ["r2", "max_error", "median_ae"]}
# What the rows in memory are asked, and then what only the Accumulator is told.
WRITTEN = {
    "serial": (SCORES | {"cluster": fe.Serial("date"), "by": "site"}, {}),
    "crossed": (SCORES | {"cluster": fe.Crossed("date", "site"), "sample_weight": "weight"}, {}),
    "calibration": (SCORES | {"metrics": ["ece(10)", "calibration_slope"]}, {}),
    "numbers": (NUMBERS, {}),
    "labels": (LABELS | {"metrics": ["f1", "roc_auc_macro", "f1_micro"], "cluster": "date"}, {}),
    "classes": (CLASSES | {"metrics": ["roc_auc_macro", "accuracy"], "cluster": "date"}, {}),
    "long": ({"outcome": "y", "model": "side", "item": "pair", "direction": "higher"}, {}),
    "queries": ({"y_true": "y", "y_score": "p", "query": "query", "metrics": "ndcg(3)"}, {}),
    "periods": (SCORES, {"time": "date", "every": "week"}),
    "paired": (SCORES | {"y_score": ["p", "q"]}, {}),
    "bucketed": (SCORES | {"cluster": "user"}, {}),
    "binned": (SCORES, {"max_scores": 64}),
    "bootstrap": (SCORES | {"metrics": "brier", "interval": fe.Bootstrap(500)}, {}),
}


def rows_of_version_3(start=0, stop=1500):
    row = np.arange(start, stop)
    p, q = (row * 37 % 101 + 1) / 103, (row * 11 % 53 + 1) / 55
    targets = {"y": row * 61 % 97 < 97 * p, "z": row * 29 % 89 < 89 * q, "grade": row * 5 % 7 % 3}
    scores = {"p": p, "q": q, "third": p / 3, "half": q / 2, "rest": 1 - p / 3 - q / 2}
    keys = {"date": (row % 40).astype("M8[D]"), "site": row % 3, "user": row % 1200}
    items = {"side": np.array(["old", "new"])[row % 2], "pair": row // 2, "query": row // 4}
    return pa.table(targets | scores | keys | items | {"weight": 1.0 + row % 5})


def state_of(kind, rows):
    total = fe.Accumulator(**WRITTEN[kind][0], **WRITTEN[kind][1])
    total.update(rows)
    return total


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for kind in WRITTEN:
        if not (path := FOLDER / f"{kind}.arrow").exists():
            with patch.object(table, "MOST_UNITS", 1024):
                state_of(kind, rows_of_version_3()).save(path)
