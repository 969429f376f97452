"""Which files a path stands for, and what typed files hold."""

import datetime as dt
import gzip
import json
import os
import struct
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather, fs

import fastevals as fe
from fastevals.columns.arrays import as_values
from fastevals.reading import paths
from fastevals.reading.files import Files
from tests.samples import assert_same


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content):
    """Bytes as they are, or a number as one row of Parquet."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        Path(name).write_bytes(content)
    else:
        pq.write_table(pa.table({"y": [content]}), name)


def read(path, column="y"):
    files = Files(paths.paths_of(path), [column], None)
    whole = files.read([column])[column].to_pylist()
    pieces = files.pieces([column], rows=1)
    assert [value for _, piece in pieces for value in piece[column].to_pylist()] == whole
    return whole


def uri(path):
    return f"{Path.cwd().as_uri()}/{path}"


@pytest.mark.parametrize("spell", [str, uri])
@pytest.mark.parametrize(
    "path", ["t", "t/*", "t/**", "t/*/", "t/**/*.parquet", "t/*/a.parquet", "?/*=[12]/?.parquet"]
)
def test_hidden_folders_are_skipped(path, spell):
    for number, folder in enumerate(["_k=1", "k=2", "_temporary", "k=2/_temporary/0", ".staging"]):
        put(f"t/{folder}/a.parquet", number)
    put("t/_SUCCESS", b"")
    assert read(spell(path)) == [0, 1]
    assert read(spell("t/_temporary/*.parquet")) == read(spell("t/_t*")) == [2]
    assert read(spell("t/k=*/*.parquet"), "k") == [2]


def test_patterns_on_a_filesystem_that_is_not_local(monkeypatch):
    put("bucket/t/k=1/a.parquet", 1), put("bucket/t/_temporary/a.parquet", 2)
    put("bucket/d/a.parquet", 4)
    store = fs.SubTreeFileSystem(os.getcwd(), fs.LocalFileSystem())
    stand_in = SimpleNamespace(from_uri=lambda uri: (store, uri.removeprefix("test://")))
    monkeypatch.setattr(fs, "FileSystem", stand_in)
    assert read(["test://bucket/t/*/*.parquet", "test://bucket/t"], "k") == [1]
    assert read("test://bucket/*") == [4, 1]


def test_the_folder_of_a_file_is_named_however_it_is_reached():
    put("run/a.parquet", 1), put("run/logs/b.parquet", 2)
    assert read("run/logs/../a.parquet", "@folder") == ["run"]


def test_a_folder_with_brackets_in_its_name_may_start_a_pattern():
    put("run[1]/a.parquet", 1)
    assert read("run[1]/*.parquet") == [1]


def test_an_empty_path_is_not_the_current_folder():
    put("a.parquet", 1)
    with pytest.raises(fe.InputError, match="path is empty"):
        read("")


def test_overlapping_paths_count_once():
    put("t/a.parquet", 1), put("t/b.parquet", 2)
    os.symlink("t", "link"), os.symlink(".", "t/loop"), os.link("t/a.parquet", "hard.parquet")
    assert read(["t", "./t/../t/a.parquet", "link/**", uri("t/*.parquet"), "hard.parquet"]) == [
        1,
        2,
    ]


def test_links_under_different_keys_are_different_rows():
    put("blob.parquet", 1)
    for key in "ab":
        os.makedirs(f"t/k={key}"), os.symlink("../../blob.parquet", f"t/k={key}/a.parquet")
    assert read("t", "k") == ["a", "b"]


def test_overlapping_states_count_once():
    state = fe.Accumulator(y_true="y", y_pred="p")
    state.update({"y": [0, 1], "p": [1, 1]})
    os.mkdir("t"), state.save("t/a.state")
    assert fe.Accumulator.load(["t", "t/a.state", "./t/*"]).rows == 2


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet", "t/**/b.parquet", "t/u/b.parquet"])
def test_a_dangling_link_is_refused(path):
    put("t/u/a.parquet", 1), os.symlink("gone", "t/u/b.parquet")
    with pytest.raises(fe.InputError, match=r"t/u/b\.parquet is a link"):
        read(path)


def test_parts_with_no_suffix_are_told_by_content():
    put("t/000000_0", 1), put("t/000001_0", b""), put("t/part-1.c000", 2)
    table = pa.table({"y": [3]})
    feather.write_feather(table, "t/part-2")
    with pa.ipc.new_stream("t/part-3", table.schema) as stream:
        stream.write(table)
    assert read("t") == [1, 2, 3, 3]
    put("t/part-2.parquet.bak", 9)
    with pytest.raises(fe.InputError, match="Cannot tell the format"):
        read("t")


def test_empty_parts_of_text_have_no_rows():
    put("t/0.csv", b""), put("t/1.csv.gz", gzip.compress(b"")), put("t/2.csv", b"y\n1\n")
    assert read("t") == ["1"]
    put("u/0.parquet", b""), put("u/1.parquet", 1)
    with pytest.raises(fe.InputError, match=r"Cannot read u/0\.parquet"):
        read("u")


@pytest.mark.parametrize(
    "keys",
    [["01", "1"], ["09", "10"], ["1.0", "1"], ["1.1", "1.10"], [" a", "a"], ["TRUE", "true"]],
)
def test_no_two_keys_become_one(keys):
    for key in keys:
        put(f"t/k={key}/a.parquet", 1)
    assert sorted(read("t", "k")) == sorted(keys)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_states_of_padded_months_merge(name):
    states = []
    for month in ("09", "10"):
        os.makedirs(f"t/month={month}")
        save = pq.write_table if name == "a.parquet" else csv.write_csv
        save(pa.table({"y": [0, 1], "p": [1, 1]}), f"t/month={month}/{name}")
        states.append(fe.Accumulator(y_true="y", y_pred="p", by="month"))
        states[-1].update(f"t/month={month}")
    merged = fe.evaluate(states[0].merge(states[1]), metrics="accuracy")
    assert merged.to_arrow()["month"].to_pylist() == [9, 10]


def test_months_keep_padding_that_tells_them_apart():
    put("t/month=09/a.parquet", 1), put("t/month=9/a.parquet", 2)
    assert read("t", "month") == ["09", "9"]


def test_int96_times_keep_their_year():
    times = [dt.datetime(1, 1, 1), dt.datetime(2024, 1, 5, 1, 2, 3, 4), dt.datetime(9999, 12, 31)]
    pq.write_table(pa.table({"y": times}), "a.parquet", use_deprecated_int96_timestamps=True)
    assert read("a.parquet") == times


MONTHS = pd.Series(pd.PeriodIndex(["2024-01", None, "2024-02"], freq="M"))


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (MONTHS, "parquet"),
        (MONTHS, "feather"),
        (pd.Series(pd.interval_range(0, 2)), "parquet"),
    ],
)
def test_periods_read_as_in_the_frame(column, kind):
    getattr(column.to_frame("y"), f"to_{kind}")(f"a.{kind}")
    stored = Files([f"a.{kind}"], [], None).read(["y"])["y"]
    assert as_values(stored, "y").to_pylist() == as_values(column, "y").to_pylist()


def test_periods_are_read_before_pandas_is_imported():
    MONTHS.to_frame("y").to_parquet("a.parquet")
    code = (
        "from fastevals.reading.files import *; from fastevals.columns.arrays import *; "
        "print(as_values(Files(['a.parquet'], [], None).read(['y'])['y'], 'y'))"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(fe.__file__).parents[1])}
    assert "2024-02" in subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=environment
    )


def shard_state(shard, **keywords):
    os.makedirs(f"t/shard={shard}")
    right = int(shard) % 5
    table = pa.table({"y": [1] * 5, "p": [1] * right + [0] * (5 - right)})
    pq.write_table(table, f"t/shard={shard}/a.parquet")
    state = fe.Accumulator(y_true="y", y_pred="p", **keywords)
    state.update(f"t/shard={shard}")
    return state


@pytest.mark.parametrize("use", ["by", "cluster"])
@pytest.mark.parametrize("shards", [["007", "101", "1003", "999"], ["999", "1003", "101", "007"]])
def test_states_of_padded_keys_merge_as_the_whole_folder_reads(shards, use):
    first, *others = (shard_state(shard, **{use: "shard"}) for shard in shards)
    running = fe.Accumulator(y_true="y", y_pred="p", **{use: "shard"})
    for shard in shards:
        running.update(f"t/shard={shard}")
    whole = fe.evaluate("t", y_true="y", y_pred="p", metrics="accuracy", **{use: "shard"})
    assert_same(fe.evaluate(first.merge(*others), metrics="accuracy"), whole)
    assert_same(fe.evaluate(running, metrics="accuracy"), whole)


def test_a_key_that_may_have_lost_its_zeros_does_not_merge():
    with pytest.raises(fe.InputError, match="Give every batch one type"):
        shard_state("007", by="shard").merge(shard_state("7", by="shard"))


def log_batch(name, *files):
    """As Spark 4 writes it, for a folder that has since moved."""
    entries = [{"path": f"file:///old/day=1/{quote(file)}", "action": "add"} for file in files]
    put(f"t/_spark_metadata/{name}", "\n".join(["v1", *map(json.dumps, entries)]).encode())


@pytest.mark.parametrize("suffix", ["snappy.parquet", "csv"])
def test_a_spark_stream_has_only_the_files_of_its_log(suffix):
    files = [f"g=a b%3A/part-00000-{number}.c000.{suffix}" for number in range(5)]
    for number, file in enumerate(files):
        put(f"t/{file}", f"y\n{number}\n".encode() if suffix == "csv" else number)
    log_batch("8", files[0])  # past its retention, and so dropped by the compaction
    log_batch("9.compact", files[1], files[2])
    log_batch("10", files[4])
    log_batch(".11.tmp", files[3])
    for path in ("t", "t/*", "t/*/part-*"):
        assert list(map(int, read(path))) == [1, 2, 4]
    assert list(map(int, read([f"t/{file}" for file in files[2:]]))) == [2, 4]
    with pytest.raises(fe.InputError, match="never committed"):
        read([f"t/{files[0]}", f"t/{files[3]}"])
    os.remove(f"t/{files[2]}")
    for path in (".", "t", "t/*"):
        with pytest.raises(fe.InputError, match="lacks its file part-00000-2"):
            read(path)
    log_batch("12")
    with pytest.raises(fe.InputError, match="lacks batch 11"):
        read("t")
    put("t/_spark_metadata/11", b"v2")
    with pytest.raises(fe.InputError, match="log that cannot be read"):
        read("t")


def test_databricks_markers_say_which_parts_count():
    jobs = ["cleared", "replaced", "failed", "done", "done"]
    parts = [f"part-0-tid-{jobs.index(job)}-ab-{n}-c000.parquet" for n, job in enumerate(jobs)]
    for number, part in enumerate(parts):
        put(f"t/k=1/{part}", number)
    put("t/k=1/_started_2", b""), put("t/k=1/_started_3", b"")
    put("t/k=1/_committed_1", json.dumps({"added": [parts[1]], "removed": []}).encode())
    assert read("t") == [0, 1]
    put("t/k=1/_committed_3", json.dumps({"added": [parts[4]], "removed": [parts[1]]}).encode())
    assert read("t") == read("t/*/part-*") == read([f"t/k=1/{part}" for part in parts]) == [0, 4]
    put("t/k=1/_committed_2", b'{"added": [')
    with pytest.raises(fe.InputError, match="_committed_2 is a log that cannot be read"):
        read("t")


@pytest.mark.parametrize("path", ["lake", "lake/t", "lake/t/k=1", "lake/**/*.parquet", "link"])
@pytest.mark.parametrize(
    ("marker", "package"),
    [
        ("_delta_log/0.json", "deltalake"),
        ("metadata/v1.metadata.json", "pyiceberg"),
        (".hoodie/hoodie.properties", "hudi"),
    ],
)
def test_a_lake_table_is_refused_without_its_library(marker, package, path, monkeypatch):
    put(f"lake/t/{marker}", b""), put("lake/t/k=1/a.parquet", 1), put("lake/t/notes.csv", b"y\n2")
    os.symlink("lake/t/k=1", "link")
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(fe.InputError, match=f"pip install {package}"):
        read(path)
    assert read("lake/t/k=1/a.parquet") == [1]
    assert read("lake/t/notes.csv") == ["2"]


def test_a_page_that_fails_its_checksum_is_refused():
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"y": [0.25]}), "a.parquet", write_page_checksum=True, **plain)
    assert read("a.parquet") == [0.25]
    stored = Path("a.parquet").read_bytes()
    put("a.parquet", stored.replace(struct.pack("<d", 0.25), struct.pack("<d", 0.5)))
    with pytest.raises(fe.InputError, match="checksum"):
        read("a.parquet")


@pytest.mark.parametrize("floats", [pa.float32(), pa.float64()])
def test_decimals_beside_a_file_of_floats_are_rounded_once(floats):
    decimals = pa.array([*(Decimal(k) / 100 for k in range(100)), None], pa.decimal128(38, 18))
    pq.write_table(pa.table({"y": decimals}), "a.parquet")
    pq.write_table(pa.table({"y": pa.array([0.5], floats)}), "b.parquet")
    assert read("*.parquet") == [*(k / 100 for k in range(100)), None, 0.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('# run 3\n{"y": 1}\n', "'# run 3' is not one whole object"),
        ('```json\n[\n  {\n    "y": 1\n  }\n]\n```\n', "'```json' is not one whole object"),
        ('// run 3\r\n[{"y": 1}]', "'// run 3' is not one whole object"),
        ('{"y": 1},\n{"y": 0}\n', "is not one whole object"),
        ('request\tlabel\n{"text": 1}\t1\n', "no column 'y'"),
    ],
)
def test_what_spoils_the_start_of_json_is_named(text, cause):
    put("a.txt", text.encode())
    with pytest.raises(fe.InputError, match=cause):
        read("a.txt")
