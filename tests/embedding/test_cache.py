"""The JIT cache, when it is contended, damaged, stale or impossible."""

import shutil
import textwrap

import pytest

from tests.embedding import hosts

pytestmark = pytest.mark.slow

# Prints the AUC of 3 pairs in order out of 4, and whether anything had to be compiled.
# Integer scores are sorted by their keys, which some tests spoil.
PROGRAM = """
    from numba.core import event
    import fastevals as fe

    with event.install_recorder("numba:compile") as compiled:
        report = fe.evaluate(y_true=[0, 0, 1, 1], y_score=[1, 3, 2, 4], interval=None,
                             metrics="roc_auc")
    print(report["roc_auc"].value, "compiled" if compiled.buffer else "loaded")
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
    assert {file.suffix for file in folder.glob("*/*")} == {".nbc"}
    assert run(NUMBA_CACHE_DIR=folder) == LOADED


def test_damaged_files_are_compiled_again_and_replaced(contended, tmp_path):
    folder = shutil.copytree(contended[0], tmp_path / "cache")
    cut, emptied, altered, *_ = sorted(folder.glob("*/*"), key=lambda file: file.stat().st_size)
    cut.write_bytes(cut.read_bytes()[:2000])
    emptied.write_bytes(b"")
    altered.write_bytes(altered.read_bytes().replace(b"ELF", b"FLE"))
    assert run(NUMBA_CACHE_DIR=folder) == COMPILED
    assert run(NUMBA_CACHE_DIR=folder) == LOADED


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
    "removal",
    [
        "del compiler.CompileResult._rebuild, compiler.CompileResult._reduce",
        "del codegen.CPUCodegen.magic_tuple",
    ],
)
def test_it_runs_uncached_without_numbas_private_parts(contended, removal):
    preparation = f"from numba.core import codegen, compiler\n{removal}\n"
    assert run_after(preparation, NUMBA_CACHE_DIR=contended[0]) == COMPILED


def test_it_runs_without_numbas_lock_by_that_name(contended):
    preparation = """
        from numba.core import compiler_lock
        lock = vars(compiler_lock).pop("global_compiler_lock")
        import fastevals.runtime.jit
        compiler_lock.global_compiler_lock = lock  # for Numba's own later imports
    """
    assert run_after(preparation, NUMBA_CACHE_DIR=contended[0]) == LOADED


def test_a_disabled_jit_is_refused_by_name():
    process = hosts.start(PROGRAM, NUMBA_DISABLE_JIT=1)
    assert "InputError: fastevals cannot run with NUMBA_DISABLE_JIT" in process.communicate()[1]


def test_warmup_leaves_nothing_to_compile():
    program = """
        import gc
        from numba.core import dispatcher, event
        import fastevals as fe
        from fastevals.cli.warmup import compile_kernels

        with event.install_recorder("numba:compile") as compiled:
            compile_kernels()
        found = (own for own in gc.get_objects() if isinstance(own, dispatcher.Dispatcher))
        kernels = [own for own in found if type(own._cache).__module__.startswith("fastevals")]
        unused = [own.__name__ for own in kernels if not own.signatures]
        print(len(kernels) > 50, unused, len(compiled.buffer))
    """
    assert hosts.finish(hosts.start(program)).startswith("True [] ")
    assert hosts.finish(hosts.start(program)) == "True [] 0\n"
