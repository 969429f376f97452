"""Children of a process that has already used the library."""

import os

import pytest

from tests.embedding import hosts

pytestmark = pytest.mark.slow

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


@pytest.mark.parametrize("method", [pytest.param("fork", marks=forks), "spawn"])
def test_a_child_gets_the_parents_bits(method):
    program = f"""
        import multiprocessing
        from tests.embedding import hosts

        expected = hosts.answers()
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            print(pool.apply_async(hosts.answers).get(300) == expected)
        print(hosts.answers() == expected)
    """
    printed = hosts.finish(hosts.start(program, PYTHONWARNINGS="ignore::DeprecationWarning"))
    assert printed == "True\nTrue\n"


@forks
def test_a_forked_child_has_working_threads():
    program = """
        import os, threading
        from fastevals.runtime.pool import run

        def meet():
            both = threading.Barrier(2, timeout=60)
            return sorted(run(lambda _: both.wait(), range(2)))

        meet()
        if os.fork() == 0:
            print(meet(), flush=True)
            os._exit(0)
        os.wait()
    """
    printed = hosts.finish(hosts.start(program, PYTHONWARNINGS="ignore::DeprecationWarning"))
    assert printed == "[0, 1]\n"


@forks
def test_a_child_forked_while_another_thread_compiles_can_load_kernels():
    program = """
        import os, signal, threading, time
        import fastevals as fe
        from fastevals.runtime import entries

        def compile_something():
            with entries._compiling, entries._loading:
                compiling.set()
                time.sleep(0.3)

        compiling = threading.Event()
        threading.Thread(target=compile_something).start()
        compiling.wait()
        if os.fork() == 0:
            signal.alarm(120)
            print(fe.evaluate(y_true=[0, 1, 1], y_score=[2, 1, 3])["roc_auc"].value, flush=True)
            os._exit(0)
        os.wait()
    """
    printed = hosts.finish(hosts.start(program, PYTHONWARNINGS="ignore::DeprecationWarning"))
    assert printed == "0.5\n"
