"""Measuring in a new process, whose peak of memory is its own. Linux only."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

FILE_TO_AUC = (
    "import fastevals as fe; "
    "fe.evaluate('rows.parquet', y_true='y', y_score='score', metrics='roc_auc')"
)


def run_python(program, folder, **environment):
    subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=os.environ | environment, check=True
    )


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(field):
    """VmRSS is the resident memory now, and VmHWM its peak."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
