"""Lake tables that their own libraries wrote, by every way that a path is read."""

import base64
import importlib
import json
import os
import re
import shutil
import string
import struct
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.cli import main
from fastevals.passes.file_source import FileSource
from fastevals.reading.batches import FileBatches
from tests.checks import assert_close
from tests.columns.test_folders import put, read, uri

pytestmark = pytest.mark.slow

BASE85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
Z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def library(name):
    """Where all the extras are meant to be installed, a missing one is a failure."""
    is_required = os.environ.get("FASTEVALS_REQUIRE_LAKES") == "1"
    return importlib.import_module(name) if is_required else pytest.importorskip(name)


def rows(*numbers, **more):
    keys = ["odd" if number % 2 else "even" for number in numbers]
    return pa.table({"y": numbers, "k": keys, "doc": [{"p": n / 4} for n in numbers], **more})


def delta():
    """It ends with the rows 3, 4, 5 and 7, of which only the last has the column `later`."""
    lake = library("deltalake")
    lake.write_deltalake("lake/t", rows(1, 2), partition_by=["k"])
    lake.write_deltalake("lake/t", rows(3, 4, 5, 6), mode="overwrite")
    lake.DeltaTable("lake/t").create_checkpoint()
    lake.DeltaTable("lake/t").delete("y = 6")
    lake.write_deltalake("lake/t", rows(7, later=[0.5]), mode="append", schema_mode="merge")
    return "lake/t"


def iceberg_table():
    """With the same rows, after `y` was renamed."""
    catalog = library("pyiceberg.catalog.sql").SqlCatalog(
        "c", uri="sqlite:///:memory:", warehouse=Path.cwd().as_uri()
    )
    catalog.create_namespace("lake")
    first, second = (r.rename_columns({"y": "old"}) for r in (rows(1, 2), rows(3, 4, 5, 6)))
    table = catalog.create_table("lake.t", first.schema)
    with table.update_spec() as spec:
        spec.add_identity("k")
    table.append(first), table.overwrite(second), table.delete("old = 6")
    with table.update_schema() as schema:
        schema.rename_column("old", "y")
        schema.union_by_name(pa.schema({"later": pa.float64()}))
    table.append(rows(7, later=[0.5]))
    return table


def iceberg():
    return iceberg_table().metadata_location


def hudi(name):
    library("hudi")
    zipfile.ZipFile(Path(__file__).parent / "hudi" / f"{name}.zip").extractall("lake")
    return f"lake/{name}"


def pairs(path, *names):
    return sorted(zip(*(read(path, name) for name in names), strict=True))


@pytest.mark.parametrize("write", [delta, iceberg])
def test_every_route_reads_the_current_rows(write):
    path, keywords = write(), {"y_true": "y", "y_pred": "doc.p", "metrics": "mae"}
    assert pairs(path, "y", "later") == [(3, None), (4, None), (5, None), (7, 0.5)]
    state = fe.Accumulator(**keywords, by="k")
    state.update(path)
    in_passes = fe.evaluate(FileSource([path], keywords, "k"), **keywords, by="k")
    for report in (fe.evaluate(path, **keywords, by="k"), in_passes, fe.evaluate(state)):
        assert_close([report.get("mae", key).value for key in ("even", "odd")], [3, 3.75])
    flags = ["--y-true", "y", "--y-pred", "doc.p", "--metric", "mae", "-o", "out.parquet"]
    assert main(["evaluate", path, *flags]) == 0
    assert_close(pq.read_table("out.parquet")["value"].to_numpy(), [0.75 * np.mean([3, 4, 5, 7])])


def test_paths_above_and_inside_a_delta_table():
    delta(), put("lake/t/k=odd/uncommitted.parquet", 99), put("lake/t/notes.txt", b"y\n98")
    os.symlink("lake/t/k=odd", "link")
    every_file = list(Path("lake/t").glob("k=*/*"))
    for path in ("lake", "lake/t/*", "lake/**/*.parquet", uri("lake/t"), every_file, ["link", "."]):
        assert sorted(read(path)) == [3, 4, 5, 7]
    assert sorted(read("lake/t/k=odd")) == sorted(read("link")) == [3, 5, 7]
    assert read("lake/t/k=even", "@file") == ["t"]
    with pytest.raises(fe.InputError, match="no current rows"):
        read("lake/t/*/unc*")
    current = sorted(library("deltalake").DeltaTable("lake/t").file_uris())
    with pytest.raises(fe.InputError, match="only whole partitions"):
        read(current[:2])
    os.remove(current[0])
    with pytest.raises(fe.InputError, match="deltalake cannot read"):
        read("lake")


@pytest.mark.parametrize(
    "keys",
    [
        ["it's a/%", None, "09"],
        [True, False, None],
        [9, 10, -1],
        np.array(["2024-01-01", "2024-01-02", "NaT"], "M8[D]"),
        np.array(["2024-01-01T01", "2024-01-01T02", "NaT"], "M8[us]"),
    ],
)
def test_each_partition_of_a_delta_table_has_its_own_rows(keys):
    table = pa.table({"y": [0, 1, 2], "My key": keys})
    library("deltalake").write_deltalake("run=5/t", table, partition_by=["My key"])
    folders = list(Path("run=5/t").glob("My*"))
    assert sorted(map(read, folders)) == [[0], [1], [2]]
    assert read(folders[0], "run") == [5]


def test_a_renamed_delta_column_has_its_new_name():
    mapped = {"delta.columnMapping.mode": "name"}
    library("deltalake").write_deltalake("t", pa.table({"old": [1, 2]}), configuration=mapped)
    # As Spark commits a rename, which deltalake cannot write.
    actions = map(json.loads, Path(f"t/_delta_log/{0:020}.json").read_text().splitlines())
    (metadata,) = (action for action in actions if "metaData" in action)
    put(f"t/_delta_log/{1:020}.json", json.dumps(metadata).replace('\\"old', '\\"y').encode())
    assert read("t") == [1, 2]


def test_a_deletion_vector_takes_its_rows_away():
    allowed = {"delta.enableDeletionVectors": "true"}
    library("deltalake").write_deltalake("t", pa.table({"y": range(5)}), configuration=allowed)
    # As Spark commits a delete of the rows 1 and 3. deltalake would write the file again.
    actions = map(json.loads, Path(f"t/_delta_log/{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + library("pyroaring").BitMap([1, 3]).serialize()
    z85 = base64.b85encode(bitmap).decode().translate(str.maketrans(BASE85, Z85))
    vector = {"storageType": "i", "pathOrInlineDv": z85, "sizeInBytes": 36, "cardinality": 2}
    commit = [{"remove": {"path": added["path"], "dataChange": True}}]
    commit += [{"add": added | {"deletionVector": vector}}]
    put(f"t/_delta_log/{1:020}.json", "\n".join(map(json.dumps, commit)).encode())
    assert read("t") == [0, 2, 4]


def with_delete_file(content, deletes):
    """As Spark commits a delete under merge-on-read. pyiceberg would write the file again."""
    table, manifest = iceberg_table(), library("pyiceberg.manifest")
    (data,) = (task.file for task in table.scan("y = 3").plan_files())
    pq.write_table(pa.table(deletes(data.file_path)), path := Path("lake/t/deletes.parquet"))
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=path.absolute().as_uri(),
        file_format=manifest.FileFormat.PARQUET,
        partition=data.partition,
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = data.spec_id
    with table.transaction() as commit, commit.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(file)
    return table.metadata_location


def test_an_iceberg_delete_file_takes_its_rows_away():
    path = with_delete_file("POSITION_DELETES", lambda file: {"file_path": [file], "pos": [1]})
    assert pairs(path, "y", "doc.p") == [(3, 0.75), (4, 1), (7, 1.75)]


def test_iceberg_deletes_by_value_are_refused_and_not_ignored():
    with pytest.raises(fe.InputError, match=r"pyiceberg cannot read .*equality deletes"):
        read(with_delete_file("EQUALITY_DELETES", lambda _: {"y": [5]}))


def test_passes_keep_to_one_version():
    batches = FileBatches([delta()], {}, {})
    library("deltalake").write_deltalake("lake/t", rows(8, later=[0.5]), mode="overwrite")
    assert sorted(pa.concat_tables(batches.read(["y"], 2))["y"].to_pylist()) == [3, 4, 5, 7]


def test_an_iceberg_folder_is_read_only_if_it_shows_its_version():
    current = Path(iceberg()).name
    for path in ("lake", "lake/t", "lake/t/data/k=odd", "lake/t/**/*.parquet"):
        with pytest.raises(fe.InputError, match=f"pyiceberg .*metadata_location.*{current}"):
            read(path)
    put("lake/t/metadata/version-hint.text", current.encode())
    assert sorted(read("lake")) == sorted(read("lake/t/*")) == [3, 4, 5, 7]
    for number, file in enumerate(sorted(Path("lake/t/metadata").glob("*.json")), 6):
        file.rename(file.with_name(f"v{number}.metadata.json"))
    assert sorted(read("lake/t/data/k=odd")) == [3, 5, 7]
    shutil.copytree("lake", "copy")
    with pytest.raises(fe.InputError, match="lead to the files in"):
        read("copy")


def test_hudi_leaves_out_deleted_rows():
    path = hudi("v6_trips_8i3d")
    for spelling in (path, f"{path}/*/*.parquet"):
        assert sorted(read(spelling, "rider")) == [f"rider-{letter}" for letter in "EFGIJ"]
    assert read(f"{path}/city=san_francisco", "fare") == [93.5]
    state = fe.Accumulator(y_true="fare", y_pred="ts", metrics="mae")
    state.update(path)
    assert state.rows == 5


def test_hudi_has_updates_and_later_columns():
    path, names = hudi("table_evo_add_col"), ["key", "extra"]
    assert pairs(path, *names) == pairs("lake/gold_data", *names)
    for log in Path(path).glob(".*.log.*"):
        log.unlink()  # which leaves a base file from before the column
    shutil.rmtree(f"{path}/.hoodie/metadata")  # and Hudi's index of its files
    settings = Path(path, ".hoodie/hoodie.properties")
    settings.write_text(re.sub(r".*metadata\.partitions.*", "", settings.read_text()))
    assert read(path, "extra") == [None] * 4
