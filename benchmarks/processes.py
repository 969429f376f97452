"""Measuring in a new process, whose peak of memory is its own. Linux only."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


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
