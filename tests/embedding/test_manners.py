"""What the library leaves alone in the process that hosts it."""

import numpy as np
import pytest

from tests.embedding import hosts


def test_input_is_never_changed_and_may_be_read_only():
    data, untouched = hosts.columns(), hosts.columns()
    expected = hosts.answers(data)
    for name, column in data.items():
        assert column.dtype == untouched[name].dtype
        assert np.array_equal(column, untouched[name])
        assert column.flags.writeable
        column.flags.writeable = False
    assert hosts.answers(data) == expected


def test_it_prints_nothing_and_leaves_global_state_alone():
    program = """
        import logging, os, pickle, random, signal, sys, warnings
        # Their own imports add filters for their own warnings, and Rich's draws a random number.
        import numba, numpy as np, pyarrow, rich.console, scipy.special, scipy.stats

        def state():
            return {
                "numpy's random state": pickle.dumps(np.random.get_state()),
                "Python's random state": random.getstate(),
                "warning filters": list(warnings.filters),
                "environment": dict(os.environ),
                "floating-point errors": np.geterr(),
                "print options": np.get_printoptions(),
                "Ctrl-C": signal.getsignal(signal.SIGINT),
                "hooks": (sys.excepthook, sys.displayhook, sys.stdout, sys.stderr),
                "logging": (logging.root.level, list(logging.root.handlers)),
                "Arrow's threads": pyarrow.cpu_count(),
            }

        np.seterr(all="raise")
        before = state()
        import fastevals as fe
        from fastevals.studies import _running
        from tests.embedding import hosts

        _running._DELAY_SECONDS = 0  # as if every call were long
        hosts.answers()
        undefined = fe.evaluate(y_true=[1, 1], y_score=[0.0, 1.0], interval="bootstrap")
        repr(undefined)
        total = fe.Accumulator(**hosts.BINDINGS["numbers"])
        total.update(hosts.columns())
        fe.evaluate(total)
        print([name for name, value in state().items() if value != before[name]])
    """
    assert hosts.finish(hosts.start(program)) == "[]\n"


@pytest.mark.slow
def test_ten_thousand_calls_leak_neither_memory_nor_threads():
    program = """
        import gc, sys, threading
        import pyarrow as pa
        import fastevals as fe
        from tests.embedding import hosts

        small, large = hosts.columns(400), hosts.columns()
        calls = [
            *[lambda: fe.evaluate(small, y_true="yes", y_score="score", metrics="roc_auc")] * 45,
            *[lambda: fe.evaluate(small, y_true="amount", y_pred="guess", metrics="mse")] * 45,
            *[lambda: fe.evaluate(small, y_true="class", y_pred="predicted", metrics="mcc")] * 6,
            *[lambda: fe.evaluate(small, y_true="yes", y_score="score", interval=hosts.FEW)] * 3,
            lambda: fe.evaluate(large, y_true="yes", y_score="score", metrics="roc_auc", by="day"),
        ]

        def held_after(rounds):
            for call in calls * rounds:
                call()
            gc.collect()
            return sys.getallocatedblocks(), pa.total_allocated_bytes(), threading.active_count()

        before, after = held_after(5), held_after(100)
        print(*(late - early for early, late in zip(before, after)))
    """
    objects, arrow_bytes, threads = map(int, hosts.finish(hosts.start(program)).split())
    assert objects < 1000  # caches that fill up; a leak would be one a call or more
    assert (arrow_bytes, threads) == (0, 0)


def test_a_calls_memory_is_freed_without_waiting_for_the_garbage_collector():
    program = """
        import gc, tracemalloc
        import pyarrow as pa
        from tests.embedding import hosts

        data = hosts.columns()
        hosts.answers(data)
        gc.collect()
        gc.disable()
        tracemalloc.start()
        before = pa.total_allocated_bytes()
        hosts.answers(data)
        print(pa.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[0])
    """
    assert int(hosts.finish(hosts.start(program))) < 2 * hosts.ROWS
