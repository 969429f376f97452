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
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import csv, feather, fs

import fastevals as fe
from fastevals.columns.arrays import as_values
from fastevals.reading import paths
from fastevals.reading.files import Files
from fastevals.reading.locations import Location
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
    write_deltalake("bucket/d", pa.table({"y": [3]}))
    write_deltalake("bucket/d", pa.table({"y": [4]}), mode="overwrite")
    store = fs.SubTreeFileSystem(os.getcwd(), fs.LocalFileSystem())
    monkeypatch.setattr(paths, "_location", lambda name: Location(name, store, name[7:], {}))
    assert read(["test://bucket/t/*/*.parquet", "test://bucket/t"], "k") == [1]
    assert read("test://bucket/*") == [4, 1]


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


def delta(numbers, **options):
    rows = pa.table({"y": numbers, "k": ["a b/%", "09"]})
    write_deltalake("lake/t", rows, partition_by=["k"], **options)
    return DeltaTable("lake/t")


def commit(version, **actions):
    lines = [json.dumps({name: action}) for name, action in actions.items()]
    put(f"t/_delta_log/{version:020}.json", "\n".join(lines).encode())


def test_a_delta_table_reads_as_deltalake_reads_it():
    delta([1, 2], configuration={"delta.enableChangeDataFeed": "true"})
    delta([3, 4], mode="overwrite").create_checkpoint()
    delta([5, 6], mode="append").update({"y": "7"}, predicate="y = 3")
    DeltaTable("lake/t").delete("y = 6")
    put("lake/t/k=09/uncommitted.parquet", 99)
    expected = pa.table(DeltaTable("lake/t").scan()).to_pydict()
    assert sorted(expected["y"]) == [4, 5, 7]
    Path("lake/t/_delta_log", f"{0:020}.json").unlink()  # as the log's cleanup does
    for path in ("lake", "lake/t", "lake/t/*", "lake/**/*.parquet", uri("lake/t")):
        rows = zip(read(path), read(path, "k"), strict=True)
        assert sorted(rows) == sorted(zip(expected["y"], expected["k"], strict=True))
    os.symlink("lake/t/k=09", "link")
    assert read("lake/t/k=09") == read("link") == [4]
    assert sorted(read(DeltaTable("lake/t").file_uris())) == [4, 5, 7]
    assert read("lake/t/k=09/uncommitted.parquet") == [99]
    with pytest.raises(fe.InputError, match=r"Delta table .* no longer has"):
        read(list(Path("lake/t/k=09").iterdir()))
    os.remove(DeltaTable("lake/t").file_uris()[0])
    with pytest.raises(fe.InputError, match="lacks its file"):
        read("lake")


def test_delta_checkpoints_with_sidecars_or_missing_parts():
    put("t/a.parquet", 1), put("t/b.parquet", 2), put("t/c.parquet", 3)
    log = f"t/_delta_log/{5:020}.checkpoint"
    put(f"{log}.{'a' * 36}.json", b'{"sidecar": {"path": "s.parquet"}}')
    os.mkdir("t/_delta_log/_sidecars")
    pq.write_table(pa.table({"add": [{"path": "a.parquet"}]}), "t/_delta_log/_sidecars/s.parquet")
    commit(6, add={"path": "b.parquet", "partitionValues": {"k": "x"}})
    put(f"t/_delta_log/{6:020}.checkpoint.{1:010}.{2:010}.parquet", 0)
    assert read("t") == [1, 2]
    assert read("t/b*", "k") == ["x"]


MAPPED = {"fields": [{"name": "y", "metadata": {"delta.columnMapping.physicalName": "col-1"}}]}


@pytest.mark.parametrize(
    ("version", "actions", "cause"),
    [
        (1, {"add": {"path": "a.parquet", "deletionVector": {"cardinality": 1}}}, "deletion vec"),
        (1, {"metaData": {"schemaString": json.dumps(MAPPED)}}, "column mapping"),
        (1, {"protocol": {"readerFeatures": ["catalogManaged"]}}, "catalogManaged"),
        (1, {"add": {"path": "file:///elsewhere/a.parquet"}}, "outside its folder"),
        (1, {"add": {"size": 1}}, "cannot be read"),
        (1, {"remove": {"path": "a.parquet"}}, "no longer has"),
        (2, {}, "lacks version 1"),
    ],
)
def test_delta_tables_that_need_more_are_refused(version, actions, cause):
    put("t/a.parquet", 1)
    commit(0, add={"path": "a.parquet"}, protocol={"readerFeatures": ["deletionVectors"]})
    assert read("t") == [1]
    commit(version, **actions)
    with pytest.raises(fe.InputError, match=f"Delta table .*{cause}"):
        read("t")


@pytest.mark.parametrize("change", [{"total-data-files": "1"}, {"total-delete-files": "1"}])
def test_iceberg_is_read_only_while_its_files_are_its_snapshot(change):
    def snapshot(version, summary):
        metadata = {"current-snapshot-id": 7, "snapshots": [{"snapshot-id": 7, "summary": summary}]}
        put(f"t/metadata/v{version}.metadata.json", json.dumps(metadata).encode())

    put("t/data/a.parquet", 1), put("t/data/b.parquet", 2), put("t/metadata/snap.avro", b"Obj")
    snapshot(9, {"total-data-files": "2"})
    assert read("t") == read("t/data") == [1, 2]
    snapshot(10, {"total-data-files": "2", **change})
    for path in ("t", "t/data/*.parquet", ["t/data/a.parquet", "t/data/b.parquet"]):
        with pytest.raises(fe.InputError, match="Iceberg"):
            read(path)


@pytest.mark.parametrize(
    "extra",
    [
        "k=1/a-0_0-1-2_200.parquet",
        "k=1/b-0_0-1-2_300.parquet",
        "k=1/.a-0_100.log.1_0-1-2",
        ".hoodie/400.replacecommit",
    ],
)
def test_hudi_is_read_only_while_nothing_is_superseded(extra):
    put("t/k=1/a-0_0-1-2_100.parquet", 1)
    for name in ("100.inflight", "100.commit", "200.commit", "300.commit.requested"):
        put(f"t/.hoodie/{name}", b"")
    assert read("t") == [1]
    put(f"t/{extra}", 2)
    with pytest.raises(fe.InputError, match="Hudi"):
        read("t/k=1")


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
    with pytest.raises(fe.InputError, match="never committed"):
        read([f"t/{file}" for file in files[2:]])
    os.remove(f"t/{files[2]}")
    with pytest.raises(fe.InputError, match="lacks its file g=a b%3A/part-00000-2"):
        read("t")
    log_batch("12")
    with pytest.raises(fe.InputError, match="lacks batch 11"):
        read("t")
    put("t/_spark_metadata/11", b"v2")
    with pytest.raises(fe.InputError, match="log that cannot be read"):
        read("t")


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
        ('# run 3\n{"y": 1}\n', "'# run 3' above its JSON"),
        ('```json\n[\n  {\n    "y": 1\n  }\n]\n```\n', "'```json' above its JSON"),
        ('// run 3\r\n[{"y": 1}]', "'// run 3' above its JSON"),
        ('{"y": 1},\n{"y": 0}\n', "is not one whole object"),
        ('request\tlabel\n{"text": 1}\t1\n', "no column 'y'"),
    ],
)
def test_what_spoils_the_start_of_json_is_named(text, cause):
    put("a.txt", text.encode())
    with pytest.raises(fe.InputError, match=cause):
        read("a.txt")
