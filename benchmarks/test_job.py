"""A batch job: a new process that reads 1M rows of Parquet and prints a result."""

import compileall
import os
import re
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals
from benchmarks import data
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

_SCRIPT = "import fastevals as fe; print(fe.evaluate('rows.parquet', y_true='y', y_score='p', {}))"
_COMMAND = ["-m", "fastevals", "evaluate", "rows.parquet", "--y-true", "y", "--y-score", "p"]
JOBS = {
    "AUC, script": ["-c", _SCRIPT.format("metrics='roc_auc'")],
    "AUC, command": [*_COMMAND, "--metric", "roc_auc"],
    "default metrics": ["-c", _SCRIPT.format("")],
    "with a bootstrap": ["-c", _SCRIPT.format("interval='bootstrap'")],
}
_OF_SCRIPTS = ["AUC, script", "default metrics", "with a bootstrap"]
PROGRAMS = {
    "Polars and scors": """
import polars, scors
rows = polars.read_parquet("rows.parquet")
print(scors.roc_auc(rows["y"].to_numpy().view("u1"), rows["p"].to_numpy()))
""",
    "pandas and scikit-learn": """
import pandas, sklearn.metrics
rows = pandas.read_parquet("rows.parquet")
print(sklearn.metrics.roc_auc_score(rows.y, rows.p))
""",
    # Unlike `to_numpy`, DLPack does not import pandas.
    "PyArrow and NumPy": """
import numpy as np, pyarrow.parquet
rows = pyarrow.parquet.ParquetFile("rows.parquet").read()
y, p = (np.concatenate([np.from_dlpack(chunk) for chunk in c.chunks]) for c in rows.columns)
hits, others = np.sort(p[y == 1]), np.sort(p[y == 0])
wins = others.searchsorted(hits).sum() + others.searchsorted(hits, "right").sum()
print(wins / 2 / len(hits) / len(others))
""",
}


def _python(words, folder, cache=None):
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    return subprocess.check_output([sys.executable, *words], cwd=folder, env=environment, text=True)


def _printed_auc(text):
    return float(re.search(r"0\.\d+", text)[0])


def _peer(name):
    def call(folder):
        return _printed_auc(_python(["-c", PROGRAMS[name]], folder))

    return Peer(name, call, tolerance=1e-3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    compileall.compile_dir(fastevals.__path__[0], quiet=2)  # as pip has done for the peers
    folder, (y, chance) = tmp_path_factory.mktemp("job"), data.chances()
    pq.write_table(pa.table({"y": y.view(np.int8), "p": chance}), folder / "rows.parquet")
    return folder


def _warm_up(folder):
    _python(["-m", "fastevals", "warmup"], folder, folder / "warmed")


@pytest.mark.job
@against(*map(_peer, PROGRAMS))
@pytest.mark.parametrize("job", list(JOBS)[:2])
def test_auc(measure, folder, job):
    ours = partial(_python, JOBS[job], folder)
    measure(f"A job: {job}", ours, folder, rows=MILLION, read=_printed_auc, rounds=3)


@pytest.mark.job
@pytest.mark.parametrize("job", list(JOBS)[2:])
def test_more_than_auc(measure, folder, job):
    measure(f"A job: {job}", partial(_python, JOBS[job], folder), rows=MILLION, rounds=3)


def _first_process(measure, folder, job, cache, when, setup, rounds):
    ours, usual = partial(_python, JOBS[job], folder, cache), f"A job: {job}"
    measure(f"{usual}, {when}", ours, rows=MILLION, usual=usual, setup=setup, rounds=rounds)


@pytest.mark.cold
@pytest.mark.parametrize("job", _OF_SCRIPTS)
def test_empty_cache(measure, folder, job, tmp_path):
    cache = tmp_path / "cache"
    _first_process(measure, folder, job, cache, "an empty cache", cache.mkdir, rounds=1)


@pytest.mark.cold
def test_warmup(measure, folder):
    empty = (folder / "warmed").mkdir
    measure("fastevals warmup", partial(_warm_up, folder), rows=None, setup=empty, rounds=1)


@pytest.mark.cold
@pytest.mark.parametrize("job", _OF_SCRIPTS)
def test_after_warmup(measure, folder, job, tmp_path):
    if not (folder / "warmed").exists():
        _warm_up(folder)
    cache = tmp_path / "cache"

    def restore():
        shutil.rmtree(cache, ignore_errors=True)
        shutil.copytree(folder / "warmed", cache)

    _first_process(measure, folder, job, cache, "the first after warmup", restore, rounds=3)
