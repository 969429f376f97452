"""The script that wrote version_2/: `python -m tests.batch.write_version_2`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from tests.batch.cases import accumulated

SCORES = {"y_true": "y", "y_score": "p", "metrics": ["roc_auc", "log_loss", "f1"]}
WRITTEN = {
    "paired": SCORES | {"y_score": ["p", "q"]},
    "clustered": SCORES | {"cluster": "day", "by": "site", "sample_weight": "weight"},
    "bucketed": SCORES | {"cluster": "user"},
    "binned": SCORES | {"max_scores": 64},
    "numbers": {"y_true": "weight", "y_pred": "q", "cluster": "day", "metrics": ["r2", "mae"]},
    "outcomes": {"outcome": "y", "direction": "higher"},
    "periods": SCORES | {"time": "date", "every": "week"},
}


def rows_of_version_2():
    row = np.arange(1500)
    p, q = (row * 37 % 101 + 1) / 103, (row * 11 % 53 + 1) / 55
    columns = {"y": row * 61 % 97 < 97 * p, "p": p, "q": q, "weight": 1.0 + row % 5}
    ids = {"day": row % 40, "site": row % 3, "user": [f"user {k % 1200}" for k in row]}
    ids["date"] = (row % 40).astype("M8[D]")
    return pa.table(columns | ids)


def written(kind):
    return accumulated(rows_of_version_2(), **WRITTEN[kind])


if __name__ == "__main__":
    (folder := Path(__file__).with_name("version_2")).mkdir(exist_ok=True)
    for kind in WRITTEN:
        if not (path := folder / f"{kind}.arrow").exists():
            written(kind).save(path)
