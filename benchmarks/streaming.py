"""100M rows of Parquet, and the sizes of states. Run as `python -m benchmarks.streaming`."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastevals as fe
from benchmarks.data import MILLION
from benchmarks.markdown import duration, print_table
from benchmarks.processes import in_new_process, megabytes, seconds_of

METRICS = ["roc_auc", "log_loss", "accuracy", "precision", "recall", "f1", "mcc"]


def predictions(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.3
    return pa.table({"y": y, "p": 1 / (1 + np.exp(1.4 - rng.normal(size=rows) - 1.19 * y))})


def write(path, millions):
    with pq.ParquetWriter(path, predictions(0, 0).schema) as writer:
        for seed in range(millions):
            writer.write_table(predictions(MILLION, seed))


def evaluate(path):
    return fe.evaluate(path, y_true="y", y_score="p", metrics=METRICS, progress=False)


def read_whole(path):
    pq.read_table(path, columns=["y", "p"])


def read_batches(path):
    for _ in pq.ParquetFile(path).iter_batches(MILLION, columns=["y", "p"]):
        pass


def measured(function, path):
    function(path)  # loads the kernels, and the file into the page cache
    return median(seconds_of(lambda: function(path)) for _ in range(3)), megabytes("VmHWM")


def stream(folder, millions):
    path = folder / "predictions.parquet"
    write(path, millions)
    note = evaluate(path)["roc_auc"].note  # compiles here, so that no measured process does
    calls = {"`fe.evaluate`": evaluate, "`read_table`": read_whole, "`iter_batches`": read_batches}
    found = {name: in_new_process(measured, call, path) for name, call in calls.items()}
    read = min(seconds for seconds, _ in list(found.values())[1:])
    print_table(
        f"{millions}M rows of Parquet",
        ["Call", "Time", "Times the faster read", "The process's peak"],
        [
            [name, duration(s), f"{s / read:.1f}", f"{mb:,.0f} MB"]
            for name, (s, mb) in found.items()
        ],
    )
    print(f"\nThe AUC's note: {note}.")


def state_sizes(folder):
    rows = predictions(10 * MILLION, 0)
    rows = rows.append_column("group", pa.array(np.arange(len(rows)) % 1000))
    states = {
        "Class metrics and log loss": {"metrics": METRICS[1:]},
        "The same, by 1,000 groups": {"metrics": METRICS[1:], "by": "group"},
        "The same, ungrouped, with 2,000 replicates": {
            "metrics": METRICS[1:],
            "interval": "bootstrap",
        },
        "With AUC, at the default `max_scores`": {"metrics": METRICS},
        "With AUC, at `max_scores=100_000`": {"metrics": METRICS, "max_scores": 100_000},
    }
    sizes = []
    for title, settings in states.items():
        total = fe.Accumulator(y_true="y", y_score="p", **settings)
        total.update(rows)
        total.save(path := folder / "state.arrow")
        sizes.append([title, f"{path.stat().st_size / 1000:,.0f} kB"])
    print_table("States of 10M rows", ["State", "File"], sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=100)
    with tempfile.TemporaryDirectory() as scratch:
        stream(Path(scratch), parser.parse_args().millions)
        state_sizes(Path(scratch))
