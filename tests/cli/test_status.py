"""The exit status, and the files that a command writes, when things go wrong around it."""

import io
import os
import signal
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.cli import main
from tests.embedding import hosts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices")

ROWS = "y,p\n" + "1,1\n0,0\n1,1\n1,0\n" * 25  # an accuracy of 0.75
FLAGS = "--y-true y --y-pred p --metric accuracy"
EVALUATE = f"evaluate data/a.csv {FLAGS}"
PASSES, FAILS, STRADDLES = (f"--require accuracy>={limit}" for limit in (0.1, 0.99, 0.75))


@pytest.fixture(autouse=True)
def rows(command):
    Path("data").mkdir()
    Path("data/a.csv").write_text(ROWS)


def broken_stream(kind):
    if kind == "closed":
        return None
    if kind == "full":
        return open("/dev/full", "w")
    reader, writer = os.pipe()
    os.close(reader)
    return open(writer, "w")


@pytest.mark.parametrize(
    ("name", "kind", "statuses"),
    [
        ("stdout", "unread", [0, 1, 3]),
        ("stdout", "full", [2, 1, 2]),
        ("stdout", "closed", [2, 1, 2]),
        *[("stderr", kind, [0, 1, 3]) for kind in ("unread", "full", "closed")],
    ],
)
def test_the_gate_outlives_a_broken_stream(monkeypatch, name, kind, statuses):
    for rule, status in zip([PASSES, FAILS, STRADDLES], statuses, strict=True):
        with monkeypatch.context() as patch:
            patch.setattr(sys, name, stream := broken_stream(kind))
            assert main(f"{EVALUATE} {rule}".split()) == status
        if stream:
            stream.close()  # it flushes, as at Python's exit, and must not fail


@pytest.mark.parametrize("output", ["-o data/a.csv/out.csv", "--plot out.bmp"])
def test_the_gate_outlives_an_unwritable_file(command, output):
    assert [command(f"{EVALUATE} {output} {rule}")[0] for rule in (PASSES, FAILS)] == [2, 1]


@pytest.mark.parametrize("error", [ZeroDivisionError(), MemoryError(), SystemExit(1)])
def test_a_crash_is_not_a_failed_gate(command, monkeypatch, error):
    def crash(*_, **__):
        raise error

    monkeypatch.setattr(fe, "evaluate", crash)
    assert command(f"{EVALUATE} {PASSES}")[0] == 2


def test_a_broken_installation_is_not_a_failed_gate():
    process = hosts.start("""
        import sys
        sys.modules["numpy"] = sys.modules["pyarrow"] = None
        from fastevals.cli import main
        sys.exit(main(["demo"]))
    """)
    assert "fastevals: error: import of" in process.communicate()[1]
    assert process.returncode == 2


@pytest.mark.parametrize("output", ["./data/a.csv", "soft.csv", "hard.csv"])
@pytest.mark.parametrize(
    "line",
    [
        *(f"evaluate {path}" for path in ("data/a.csv", "data", "data/*.csv", "soft.csv", "-")),
        "accumulate data",
        "drift copy.csv --every 50 --reference data/a.csv",
    ],
)
def test_an_input_is_never_replaced(command, monkeypatch, line, output):
    os.symlink("data/a.csv", "soft.csv")
    os.link("data/a.csv", "hard.csv")
    Path("copy.csv").write_text(ROWS)
    with open("data/a.csv") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        status, _, message = command(f"{line} {FLAGS} -o {output}")
    assert (status, "would replace an input" in message) == (2, True)
    assert Path(output).read_text() == ROWS


def test_merge_updates_only_a_state_that_it_names(command):
    for name in ("total", "new"):
        command(f"accumulate data {FLAGS} -o states/{name}.arrow")
    assert command("merge states -o states/total.arrow")[0] == 2
    assert command("merge states/total.arrow states/new.arrow -o states/total.arrow")[0] == 0
    assert fe.Accumulator.load("states/total.arrow").rows == 200


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_link_and_its_files_mode_are_kept(command, mode):
    assert command(f"{EVALUATE} -o new/folder/out.csv")[0] == 0
    file, link = Path("new/folder/out.csv"), Path("link.json")
    file.chmod(mode)
    link.symlink_to(file)
    assert command(f"{EVALUATE} -o link.json")[0] == 0
    assert link.is_symlink()
    assert '"value": 0.75' in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == mode


def test_writing_through_a_pipe(command):
    os.mkfifo(pipe := Path("out.parquet"))
    with ThreadPoolExecutor() as reader:
        received = reader.submit(pipe.read_bytes)
        assert command(f"{EVALUATE} -o {pipe}")[0] == 0
    assert pq.read_table(pa.BufferReader(received.result()))["value"].to_pylist() == [0.75]
    assert pipe.is_fifo()


def test_writing_through_a_descriptor_adds_to_its_file(command):
    with open("log", "a") as log:
        print("before", file=log, flush=True)
        assert command(f"{EVALUATE} -o /dev/fd/{log.fileno()}")[0] == 0
        print("after", file=log)
    first, *table, last = Path("log").read_text().split()
    assert (first, "0.750" in table, last) == ("before", True, "after")


def test_sigterm_leaves_the_old_file_whole(tmp_path):
    process = hosts.start(f"""
        import os, signal
        from fastevals.results.export import write_text

        os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
        write_text({str(tmp_path / "data/a.csv")!r}, "new")
    """)
    process.communicate()
    assert process.returncode == -signal.SIGTERM
    assert [file.read_text() for file in Path("data").glob("[!.]*")] == [ROWS]


@pytest.mark.parametrize("through_command", [True, False])
def test_printing_to_a_cp1252_console(monkeypatch, through_command):
    Path("pets.csv").write_text("y,p\n猫,猫\né,猫\n", "utf-8")
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    console.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", console)
    if through_command:
        assert main(["confusion", "pets.csv", "--y-true", "y", "--y-pred", "p"]) == 0
    else:
        print(fe.confusion("pets.csv", y_true="y", y_pred="p"))
    printed = console.buffer.getvalue().decode("cp1252")
    assert "é" in printed
    assert r"\u732b" in printed


def test_a_missing_font_is_reported(command):
    Path("pets.csv").write_text("y,p\n猫,猫\nいぬ,猫\n", "utf-8")
    status, _, message = command("confusion pets.csv --y-true y --y-pred p --plot pets.png")
    assert status == 0
    assert "Glyph" in message
