"""The JIT cache, when it is contended, damaged, stale or impossible."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

from fastevals.runtime.entries import keeps_machine_code
from tests.embedding import hosts

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not keeps_machine_code(), reason="Numba keeps its own cache"),
]

# Prints the AUC of 3 pairs in order out of 4, and whether Numba was needed.
# Integer scores are sorted by their keys, which some tests spoil.
PROGRAM = """
    import sys
    import fastevals as fe

    report = fe.evaluate(y_true=[0, 0, 1, 1], y_score=[1, 3, 2, 4], interval=None,
                         metrics="roc_auc")
    print(report["roc_auc"].value, "compiled" if "numba" in sys.modules else "loaded")
"""
COMPILED, LOADED = "0.75 compiled\n", "0.75 loaded\n"


def run(**environment):
    return hosts.finish(hosts.start(PROGRAM, **environment))


@pytest.fixture(scope="module")
def contended(tmp_path_factory):
    """A cache that four processes filled at once, and what they printed."""
    folder = tmp_path_factory.mktemp("cache")
    processes = [hosts.start(PROGRAM, NUMBA_CACHE_DIR=folder) for _ in range(4)]
    return folder, [hosts.finish(process) for process in processes]


@pytest.fixture
def install(tmp_path):
    package = tmp_path / "site" / "fastevals"
    shutil.copytree(hosts.ROOT / "fastevals", package, ignore=shutil.ignore_patterns("__pycache__"))
    return package


def test_four_processes_fill_one_empty_cache(contended):
    folder, printed = contended
    assert {COMPILED} <= set(printed) <= {COMPILED, LOADED}
    assert {file.suffix for file in folder.glob("*/*")} == {".kernel"}
    assert run(NUMBA_CACHE_DIR=folder) == LOADED


def test_damaged_files_are_compiled_again_and_replaced(contended, tmp_path):
    folder = shutil.copytree(contended[0], tmp_path / "cache")
    cut, emptied, altered, foreign, whole, *_ = sorted(folder.glob("*/*"))
    foreign.write_bytes(whole.read_bytes())
    cut.write_bytes(cut.read_bytes()[:-100])
    emptied.write_bytes(b"")
    altered.write_bytes(altered.read_bytes().replace(b"ELF", b"FLE"))
    damaged = {file: file.read_bytes() for file in (cut, emptied, altered, foreign)}
    assert run(NUMBA_CACHE_DIR=folder) == COMPILED
    assert all(file.read_bytes() != before for file, before in damaged.items())
    assert run(NUMBA_CACHE_DIR=folder) == LOADED


def test_code_for_another_cpu_is_not_run(contended, tmp_path):
    settings = {"NUMBA_CACHE_DIR": shutil.copytree(contended[0], tmp_path / "cache")}
    assert [run(NUMBA_CPU_NAME="x86-64", **settings) for _ in range(2)] == [COMPILED, LOADED]


def test_a_change_to_any_kernel_file_leaves_no_stale_code(install):
    settings = {"path": install.parent, "NUMBA_CACHE_DIR": None}
    assert run(**settings) == COMPILED
    keys = install / "kernels" / "coding" / "keys.py"  # inlined into kernels of other files
    keys.write_text(keys.read_text().replace("magnitude != 0) else bits", "magnitude != 0) else 0"))
    assert run(**settings) == "0.5 compiled\n"


def test_an_install_that_can_write_nowhere(install, tmp_path):
    """Files stand where the folders would go, which stops even root."""
    for folder in [install, *install.glob("*/"), *install.glob("*/*/")]:
        if folder.is_dir():
            (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    before = sorted(tmp_path.rglob("*"))
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], tmp_path / "home")
    assert run(path=install.parent, NUMBA_CACHE_DIR=None, **homes) == COMPILED
    assert sorted(tmp_path.rglob("*")) == before


def run_after(preparation, **environment):
    program = textwrap.dedent(preparation) + textwrap.dedent(PROGRAM)
    return hosts.finish(hosts.start(program, **environment))


def test_a_warm_read_only_image_is_used(install, tmp_path):
    settings = {"path": install.parent, "XDG_CACHE_HOME": tmp_path / "home"}
    assert run(NUMBA_CACHE_DIR=None, **settings) == COMPILED
    # Modes do not stop root, so the process is told that the install is read-only.
    seal = f"""
        import errno, os, sys

        def refuse_writes(event, details):
            writes = event == "os.mkdir" or event == "open" and details[2] & os.O_ACCMODE
            if writes and str(details[0]).startswith({str(install)!r}):
                raise OSError(errno.EROFS, "Read-only file system")

        sys.addaudithook(refuse_writes)
        os.access = lambda path, mode: not str(path).startswith({str(install)!r})
    """
    for scratch in (None, tmp_path / "scratch"):
        assert run_after(seal, NUMBA_CACHE_DIR=scratch, **settings) == LOADED


def test_a_zip_loads_its_own_kernels_only(install, tmp_path):
    def zipped():
        archive = shutil.make_archive(tmp_path / "job", "zip", install.parent)
        homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], tmp_path / "home")
        return run(path=tmp_path, PYTHONPATH=archive, NUMBA_CACHE_DIR=None, **homes)

    assert [zipped(), zipped()] == [COMPILED, LOADED]
    keys = install / "kernels" / "coding" / "keys.py"
    keys.write_text(keys.read_text().replace("magnitude != 0) else bits", "magnitude != 0) else 0"))
    assert zipped() == "0.5 compiled\n"


@pytest.mark.parametrize(
    "preparation",
    [
        "from fastevals.runtime import entries; entries.keeps_machine_code = lambda: False",
        "from fastevals.runtime import loader; loader.KNOWN_SYMBOLS = frozenset()",
    ],
    ids=["another platform", "an unknown symbol"],
)
def test_numbas_own_dispatcher_and_cache_stand_in(preparation, tmp_path):
    assert run_after(preparation + "\n", NUMBA_CACHE_DIR=tmp_path) == COMPILED
    assert {file.suffix for file in tmp_path.glob("*/*")} == {".nbc", ".nbi"}


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_hosts_own_numba_is_untouched(contended, tmp_path, is_cached):
    before = """
        import os, numba, numpy as np
        settings = dict(os.environ), dict(vars(numba.config))
        total = numba.njit(lambda x: np.exp(x.reshape(-1)).sum())
        assert total(np.zeros((2, 2))) == 4
    """
    after = """
        assert (dict(os.environ), dict(vars(numba.config))) == settings
        print(total(np.zeros((1, 2, 3))))
    """
    program = "".join(map(textwrap.dedent, (before, PROGRAM, after)))
    folder = contended[0] if is_cached else tmp_path
    assert hosts.finish(hosts.start(program, NUMBA_CACHE_DIR=folder)) == COMPILED + "6.0\n"


def test_a_disabled_jit_is_refused_by_name(tmp_path):
    process = hosts.start(PROGRAM, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)
    assert "InputError: fastevals cannot run with NUMBA_DISABLE_JIT" in process.communicate()[1]


@pytest.mark.parametrize("kernels_before", [0, 1, 2, 3])
def test_a_terminal_is_told_of_each_compilation_and_ctrl_c_stops_it(tmp_path, kernels_before):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(PROGRAM)],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(hosts.ROOT)},
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    shown = b""
    while shown.count(b"Compiling ") <= kernels_before:
        shown += os.read(screen, 1000)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=120)[0], process.returncode) == (b"", -signal.SIGINT)
    os.close(screen)


def test_a_native_warmup_writes_the_files_of_a_first_call(tmp_path):
    warmup = """
        from fastevals.runtime import entries, warmup

        used = [(f"{f.__module__}.{f.__name__}", signature) for f, signature in entries.addresses]
        warmup.usual_signatures = lambda: used
        first_call = sorted(os.listdir(f"{os.environ['NUMBA_CACHE_DIR']}/fastevals"))
        os.environ["NUMBA_CACHE_DIR"] += "/warm"
        warmup.warm_up(native=True)
        print(first_call == sorted(os.listdir(f"{os.environ['NUMBA_CACHE_DIR']}/fastevals")))
    """
    program = "import os\n" + textwrap.dedent(PROGRAM) + textwrap.dedent(warmup)
    assert hosts.finish(hosts.start(program, NUMBA_CACHE_DIR=tmp_path)) == COMPILED + "True\n"
    assert run(NUMBA_CACHE_DIR=tmp_path / "warm") == LOADED


def test_warmup_writes_the_bytecode_that_an_installer_left_out(install):
    warmup = """
        from fastevals.runtime import warmup

        warmup.usual_signatures = list
        warmup.warm_up(native=False)
    """
    hosts.finish(hosts.start(warmup, path=install.parent, PYTHONDONTWRITEBYTECODE=1))
    assert len(list(install.rglob("*.pyc"))) == len(list(install.rglob("*.py"))) > 0


def test_warmup_leaves_the_usual_calls_nothing_to_compile_and_its_list_is_true(tmp_path):
    """To mend the list, run `python -m tests.embedding.usual_calls`."""
    warmup = "import sys; from fastevals.cli import main; sys.stderr = sys.stdout; main(['warmup'])"
    assert "any CPU" in hosts.finish(hosts.start(warmup, NUMBA_CACHE_DIR=tmp_path))
    assert all(file.stat().st_mode & 0o044 == 0o044 for file in tmp_path.glob("*/*"))
    program = """
        import importlib, pkgutil, sys
        import llvmlite.binding as llvm
        from fastevals import kernels
        from fastevals.kernels.coding.codes import _take
        from fastevals.runtime.entries import addresses
        from fastevals.runtime.warmup import USUAL_SIGNATURES
        from tests.embedding.usual_calls import make_usual_calls, signatures_so_far

        llvm.get_host_cpu_name = lambda: "haswell"  # as on another machine
        make_usual_calls()
        modules = pkgutil.walk_packages(kernels.__path__, "fastevals.kernels.")
        modules = [vars(importlib.import_module(each.name)) for each in modules]
        found, call = [own for each in modules for own in each.values()], _take.__code__
        every = {own.__wrapped__ for own in found if getattr(own, "__code__", None) is call}
        unused = [own.__name__ for own in every - {function for function, _ in addresses}]
        is_true = "".join(signatures_so_far()) == USUAL_SIGNATURES.read_text()
        print(len(every) > 50, unused, is_true, "numba" in sys.modules)
    """
    assert hosts.finish(hosts.start(program, NUMBA_CACHE_DIR=tmp_path)) == "True [] True False\n"
