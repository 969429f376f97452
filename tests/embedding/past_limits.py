"""A call past each limit of the manual. `test_limits.py` runs them under a cap on memory."""

import tempfile
from pathlib import Path

import numpy as np

import fastevals as fe

ROWS = 200_000
EACH = np.arange(ROWS)
SCORES = {"y_true": EACH % 2, "y_score": EACH / ROWS}
NUMBERS = {"y_true": EACH * 1.5, "y_pred": EACH * 1.0}
TWO = {"y_true": [1.0, 2], "y_pred": [1.0, 3]}
folder = tempfile.TemporaryDirectory()


def too_many_rows():
    path = Path(folder.name, "sparse")
    with path.open("wb") as file:
        file.truncate(2**31)
    column = np.memmap(path, np.uint8, "r")
    fe.evaluate(y_true=column, y_pred=column)


def text(name, content):
    (path := Path(folder.name, name)).write_text(content)
    fe.evaluate(path, y_true="y", y_pred="p")


def accumulate(**settings):
    columns = {"y": EACH % 2, "p": EACH / ROWS, "g": EACH}
    fe.Accumulator(y_true="y", y_score="p", by="g", **settings).update(columns)


def accumulate_dates(count):
    total = fe.Accumulator(y_true="y", y_pred="y", metrics="mse", cluster=fe.Serial("y"))
    total.update({"y": np.arange(count)})


def classes(count):
    return {"y_true": np.arange(count), "y_pred": np.arange(count), "task": "classification"}


PAST = {
    "Rows in memory": too_many_rows,
    "Rows that `count`": lambda: fe.evaluate(**TWO, count=[2**52, 2**52]),
    "Integer scores": lambda: fe.evaluate(y_true=[0, 1], y_score=np.array([0, 2**63], np.uint64)),
    "Integers in regression": lambda: fe.evaluate(y_true=[2**53 + 1], y_pred=[1], metrics="mse"),
    "Classes |": lambda: fe.evaluate(**classes(1_000_001)),
    "Groups × classes": lambda: fe.evaluate(**classes(ROWS), by=EACH),
    "Classes in a dense": lambda: fe.confusion(**classes(ROWS)).matrix,
    "Replicates |": lambda: fe.Bootstrap(10**7 + 1),
    "Replicates × rows": lambda: fe.evaluate(**SCORES, by=EACH // 2, interval=fe.Bootstrap(10**7)),
    "Groups × grid": lambda: fe.sweep(**SCORES).bands(points=10**10),
    "Classes compared": lambda: fe.compare(**classes(ROWS) | {"y_pred": {"a": EACH, "b": EACH}}),
    "Models in `all_pairs`": lambda: fe.compare(
        y_true=[1.0, 2], y_pred={str(model): [1.0, 3] for model in range(501)}, all_pairs=True
    ),
    "Groups × classes × models²": lambda: fe.leaderboard(
        outcome=dict.fromkeys(range(50), EACH), direction="higher", by=EACH // 20
    ),
    "Slices": lambda: fe.slices(outcome=EACH, direction="higher", by=EACH.astype(str), min_rows=1),
    "Periods": lambda: fe.drift(**TWO, time=["0001-01-01", "9999-01-01"], every="hour"),
    "Calibration bins": lambda: fe.calibration(**SCORES, bins=10**10),
    "Lines in a plot": lambda: fe.sweep(**SCORES, by=EACH // 200).plot(),
    "Characters in a rule": lambda: fe.evaluate(**TWO, metrics=f"pinball({'(' * 10**7})"),
    "Lines above": lambda: text("titles.csv", "title\n" * 10**6 + "y,p\n1,1\n"),
    "Characters in a row": lambda: text("long.csv", "y,p\n1," + "a" * 10**7 + "\n1,1\n"),
    "Lines of JSON": lambda: text("late.jsonl", '{"y": 1}\n' * 1000 + '{"y": 1, "p": 1}\n'),
    "Rows of a subsampling": lambda: fe.subsample(**NUMBERS, repeats=10**10),
    "Size of a subsample": lambda: fe.subsample(**NUMBERS, sizes=[10**10]),
    "Counted rows subsampled": lambda: fe.subsample(**TWO, count=[10**9, 1]),
    "Counted rows for": lambda: fe.evaluate(
        **TWO, count=[10**10, 1], metrics=fe.metrics.from_function("f", lambda y, p: y.mean())
    ),
    "Groups in a state": lambda: accumulate(max_scores=1000),
    "Units of `fe.Serial`": lambda: accumulate_dates(1_000_001),
    "Replicate sums": lambda: accumulate(metrics="brier", interval=fe.Bootstrap(10**7)),
}
