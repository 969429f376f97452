"""Calls from eight threads at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastevals as fe
from tests.embedding import hosts
from tests.samples import assert_same, rows_of

THREADS = 8


@pytest.fixture
def together():
    """Runs a function of the thread's number on all of them, switching threads often."""
    everyone, usual = threading.Barrier(THREADS, timeout=60), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(THREADS) as pool:
        yield lambda work: list(pool.map(lambda n: (everyone.wait(), work(n))[1], range(THREADS)))
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("shared", [False, True], ids=["own rows", "one Predictions"])
def test_every_thread_gets_the_bits_of_a_lone_call(together, shared):
    data = hosts.columns()
    common, expected = hosts.bound(data), hosts.answers(data)

    def all_calls(thread):
        rows = common if shared else hosts.bound(data)
        order = sorted(range(len(expected)), reverse=thread % 2)
        return [hosts.answer(rows, index) == expected[index] for index in order]

    assert together(all_calls) == [[True] * len(expected)] * THREADS


def test_one_accumulator_loses_no_update(together):
    data, settings = hosts.columns(4000), hosts.BINDINGS["clustered"]
    total = fe.Accumulator(**settings)
    together(lambda thread: total.update(rows_of(data, slice(thread, None, THREADS)), key=thread))
    assert_same(fe.evaluate(total), fe.evaluate(data, **settings))


def test_only_one_of_the_threads_that_race_with_a_key_is_counted(together):
    data, total = hosts.columns(4000), fe.Accumulator(**hosts.BINDINGS["scores"])

    def counted(_):
        try:
            total.update(data, key="monday")
        except fe.InputError:
            return False
        return True

    assert sum(together(counted)) == 1
    assert total.rows == 4000
