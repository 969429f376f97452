import os
import threading

import pytest

import fastevals as fe
from fastevals.runtime import pool
from fastevals.runtime.pool import run, thread_count, using_threads


def test_tasks_share_threads_and_keep_their_order():
    both_started = threading.Barrier(2, timeout=30)
    with using_threads(2):
        results = run(lambda item: (both_started.wait(), item, thread_count())[1:], range(4))
    assert results == [(0, 1), (1, 1), (2, 1), (3, 1)]


def test_an_error_stops_the_remaining_tasks():
    started = []

    def task(item):
        started.append(item)
        raise KeyError(item)

    with using_threads(2), pytest.raises(KeyError):
        run(task, range(1000))
    assert len(started) <= 2


def test_threads_come_from_the_call_then_the_environment(monkeypatch):
    monkeypatch.setenv("FASTEVALS_THREADS", "3")
    assert thread_count() == 3
    with using_threads(5):
        assert thread_count() == 5
    monkeypatch.setenv("FASTEVALS_THREADS", "many")
    with pytest.raises(fe.InputError, match="FASTEVALS_THREADS"):
        thread_count()


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "2000000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_the_default_keeps_within_a_containers_quota(files, cpus, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(pool, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert pool._usable_cpus.__wrapped__(0) == cpus
