"""Ctrl-C during long work."""

import sys

import pytest

from tests.embedding import hosts

pytestmark = pytest.mark.slow

# Each call would take minutes. The wait is counted in the main thread's own CPU time, which a busy
# machine does not stretch.
PROGRAM = """
    import os, signal, threading, time
    import fastevals as fe
    from tests.embedding import hosts

    data, main = hosts.columns(2_000_000), time.pthread_getcpuclockid(threading.get_ident())
    sent = []

    def interrupt_when_busy(start):
        while time.clock_gettime(main) < start + 0.4:
            time.sleep(0.01)
        sent.append(time.clock_gettime(main))
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for binding, metric, scheme in [
        ("scores", "roc_auc", "poisson"),
        ("scores", "ks", "multinomial"),
        ("numbers", "r2", "poisson"),
        ("numbers", "spearman", "poisson"),
    ]:
        rows = fe.Predictions(data, **hosts.BINDINGS[binding])

        def evaluate(replicates):
            interval = fe.Bootstrap(replicates, method="percentile", scheme=scheme)
            return fe.evaluate(rows, metrics=metric, interval=interval).to_arrow()

        before = evaluate(2)
        threading.Thread(target=interrupt_when_busy, args=[time.clock_gettime(main)]).start()
        try:
            evaluate(5_000_000)
        except KeyboardInterrupt:
            print(metric, time.clock_gettime(main) - sent[-1] < 1, evaluate(2) == before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a thread's CPU clock")
def test_a_bootstrap_stops_within_a_second_and_the_library_works_afterwards():
    printed = hosts.finish(hosts.start(PROGRAM)).splitlines()
    assert printed == [f"{metric} True True" for metric in ("roc_auc", "ks", "r2", "spearman")]
