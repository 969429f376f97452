"""The state file: what it survives, and what it refuses."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather
from scipy import stats

import fastevals as fe
from fastevals.states.file import sealed
from fastevals.summaries.merging import KINDS as STORED_KINDS
from tests.batch import write_many_clusters, write_version_3
from tests.batch.cases import DESIGNS, MODELS, NEVER_TRUE, accumulated, table
from tests.batch.write_version_2 import WRITTEN, rows_of_version_2, written
from tests.checks import nonempty
from tests.fuzzing import share_accepted, unless_refused
from tests.samples import assert_same

ROWS = table(60)
VERSION_1 = Path(__file__).with_name("version_1")
KINDS = {
    **{model: MODELS[model] | DESIGNS["grouped"] for model in MODELS},
    **{f"{model}_clustered": MODELS[model] | DESIGNS["everything"] for model in MODELS},
    "binned": MODELS["scores"] | {"max_scores": 16},
    "bootstrap": MODELS["numbers"] | {"interval": fe.Bootstrap(32, method="studentized")},
    "own_metric": MODELS["numbers"] | {"metrics": fe.metrics.mean_of("gap", lambda y, p: y - p)},
}


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_open_and_merge(kind):
    """Never rewrite these files. Each holds rows.parquet, under the key "0"."""
    rows, saved = (
        pq.read_table(VERSION_1 / "rows.parquet"),
        fe.Accumulator.load(VERSION_1 / f"{kind}.arrow"),
    )
    fresh = fe.Accumulator(**KINDS[kind] | {"metrics": metrics_of(saved, kind)})
    fresh.update(rows, key="more")
    twice = accumulated(rows, **KINDS[kind] | {"metrics": metrics_of(saved, kind)}).merge(fresh)
    assert saved.keys == {"0"}
    # Stored replicates need not be those that this release would draw.
    reports = (fe.evaluate(total, interval="analytic") for total in (saved.merge(fresh), twice))
    if kind != "binned":
        assert_same(*reports, undefined=NEVER_TRUE)
        return
    exact = fe.evaluate(
        pa.concat_tables([rows, rows]), y_true="y", y_score=["p", "q"], metrics="roc_auc"
    )
    merged = [row for row in next(reports) if row.metric == "roc_auc"]
    for row, truth in nonempty(zip(merged, exact, strict=True)):
        assert "format 1" in row.note
        assert abs(row.value - truth.value) <= float(row.note.split()[-1])


@pytest.mark.parametrize("kind", write_many_clusters.WRITTEN)
@pytest.mark.parametrize("merged", [False, True])
def test_version_1_with_many_clusters_holds_its_rows(kind, merged, tmp_path):
    rows, keywords = write_many_clusters.rows_of_many_clusters(), write_many_clusters.WRITTEN[kind]
    total = fe.Accumulator.load(write_many_clusters.FOLDER / f"{kind}.arrow")
    if merged:
        fresh = fe.Accumulator(**keywords)
        fresh.update(rows[:700])
        total, rows = fresh.merge(total), pa.concat_tables([rows, rows[:700]])
    total.save(tmp_path / "again.arrow")
    report = fe.evaluate(tmp_path / "again.arrow")
    exact = fe.evaluate(rows, **{name: keywords[name] for name in keywords.keys() - {"max_scores"}})
    assert "1,100 clusters" in repr(report)
    for row, truth in nonempty(zip(report, exact, strict=True)):
        if kind == "binned" and row.metric != "f1":
            assert "format 1" in row.note
            assert abs(row.value - truth.value) <= float(row.note.split()[-1])
            assert row.lower <= truth.value <= row.upper
        else:
            assert row.value == pytest.approx(truth.value, rel=1e-12)
            assert row.std_error == pytest.approx(truth.std_error, rel=1e-9)


@pytest.mark.usefixtures("few_units")
@pytest.mark.parametrize("kind", WRITTEN)
def test_files_of_version_2_hold_their_rows(kind):
    """Never rewrite these files either. write_version_2.py says what is in them."""
    saved = fe.Accumulator.load(VERSION_1.with_name("version_2") / f"{kind}.arrow")
    assert_same(fe.evaluate(saved), fe.evaluate(written(kind)))
    if kind == "periods":
        assert_same(*(fe.drift(state, every="week").shift for state in (saved, written(kind))))
    if kind == "paired":  # its buckets are random, so only the values must agree
        for stored, fresh in nonempty(
            zip(fe.compare(saved), fe.compare(written(kind)), strict=True)
        ):
            assert stored.value == pytest.approx(fresh.value)


@pytest.mark.parametrize("kind", WRITTEN)
def test_files_of_version_2_merge_with_new_states_and_are_saved_again(kind, tmp_path):
    rows, keywords = rows_of_version_2(), WRITTEN[kind]
    (fresh := fe.Accumulator(**keywords)).update(rows[:700])
    old = fe.Accumulator.load(VERSION_1.with_name("version_2") / f"{kind}.arrow")
    fresh.merge(old).save(tmp_path / "again.arrow")
    of_rows = {name: keywords[name] for name in keywords.keys() - {"max_scores", "time", "every"}}
    verb = fe.compare if kind == "paired" else fe.evaluate
    report, exact = (
        verb(tmp_path / "again.arrow"),
        verb(pa.concat_tables([rows, rows[:700]]), **of_rows),
    )
    assert ("buckets of clusters" in repr(report)) == (kind == "bucketed")
    rounding = 0.15 if kind in ("paired", "bucketed", "binned") else 1e-9
    for row, truth in nonempty(zip(report, exact, strict=True)):
        assert row.value == pytest.approx(truth.value, abs=1e-3 if kind == "binned" else 1e-12)
        assert row.std_error == pytest.approx(truth.std_error, rel=rounding)


@pytest.mark.parametrize("kind", write_version_3.WRITTEN)
def test_files_of_version_3_hold_their_rows_and_take_more(kind):
    """Never rewrite these files either."""
    saved = fe.Accumulator.load(write_version_3.FOLDER / f"{kind}.arrow")
    later = write_version_3.state_of(kind, write_version_3.rows_of_version_3(1500, 1800))
    rows, (keywords, periods) = (
        write_version_3.rows_of_version_3(0, 1800),
        write_version_3.WRITTEN[kind],
    )
    verb = fe.compare if kind == "paired" else fe.evaluate
    report, exact = verb(saved.merge(later)), verb(rows, **keywords)
    if kind not in ("paired", "bucketed", "binned", "bootstrap"):
        assert_same(report, exact)
    for row, truth in nonempty(zip(report, exact, strict=True)):
        assert row.value == pytest.approx(truth.value, abs=1e-3 if kind == "binned" else 1e-9)
        assert (
            row.std_error == pytest.approx(truth.std_error, rel=0.15) or row.metric == "max_error"
        )
    if kind == "periods":
        of_rows = fe.drift(rows, **keywords, **periods)
        assert_same(fe.drift(saved.merge(later), every="week").shift, of_rows.shift)


def test_the_files_of_version_3_have_every_kind_of_summary():
    files = write_version_3.FOLDER.iterdir()
    headers = [json.loads(feather.read_table(file)["header"][0].as_py()) for file in files]
    kinds = {part["kind"] for header in headers for part in header["tables"]["groups"]["parts"]}
    assert kinds >= STORED_KINDS.keys() - {"scores of format 1"}


def test_replicates_of_version_1_give_the_interval_that_they_gave_and_the_tail_past_them():
    found = fe.evaluate(VERSION_1 / "bootstrap.arrow")["mse"]
    closed = fe.evaluate(VERSION_1 / "bootstrap.arrow", interval="analytic")["mse"]
    past_32_replicates = (stats.norm.ppf(0.975) - stats.norm.ppf(32 / 33)) * closed.std_error
    ends = found.lower + past_32_replicates, found.upper - past_32_replicates
    expected = (0.20723387295243895, 0.7143367682078068, 1.9512941234841557)
    assert (found.std_error, *ends) == pytest.approx(expected, rel=1e-9)


def metrics_of(saved, kind):
    """The file's own, since the catalogue may have grown."""
    return (
        KINDS[kind]["metrics"]
        if kind == "own_metric"
        else [m.name for m in saved._state.settings.metrics]
    )


def test_version_1_without_clusters_cannot_pair_its_models():
    with pytest.raises(fe.InputError, match="format 1"):
        fe.compare(VERSION_1 / "scores.arrow")


def test_a_checkpoint_of_an_earlier_release_opens_and_saves_under_public_names():
    """Never rewrite this file. The last release of format 2 pickled it."""
    old = pickle.loads(VERSION_1.with_name("checkpoint.pickle").read_bytes())["state"]
    again = pickle.dumps(old)
    assert b"fastevals." not in again
    assert pickle.loads(again).keys == {"epoch 1"}
    assert fe.evaluate(pickle.loads(again))["roc_auc"].value == pytest.approx(5 / 6)


def test_a_pickle_of_version_1_opens_and_saves_again():
    start = b"cfastevals.batch.accumulator\n_unpickled\n"
    arguments = pickle.dumps(((VERSION_1 / "scores_clustered.arrow").read_bytes(),), protocol=3)
    old = pickle.loads(start + arguments[:-1] + pickle.REDUCE + pickle.STOP)
    assert_same(fe.compare(pickle.loads(pickle.dumps(old))), fe.compare(old))


def test_an_empty_file_of_version_1():
    assert fe.Accumulator.load(VERSION_1 / "empty.arrow").rows == 0


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("state") / "state.arrow"
    accumulated(ROWS, **KINDS["scores_clustered"]).save(path)
    return path


def test_any_arrow_reader_opens_it(saved):
    assert json.loads(feather.read_table(saved)["header"][0].as_py())["keys"] == ["0"]


@settings(max_examples=150)
@given(data=st.data())
def test_any_cut_or_change_is_noticed(saved, data):
    whole = bytearray(saved.read_bytes())
    at = data.draw(st.integers(0, len(whole) - 1) | st.integers(len(whole) - 20, len(whole) - 1))
    if data.draw(st.booleans()):
        del whole[at:]
    else:
        whole[at] ^= data.draw(st.integers(1, 255))
    (path := saved.with_name("damaged.arrow")).write_bytes(whole)
    with pytest.raises(fe.InputError, match=r"damaged\.arrow is"):
        fe.Accumulator.load(path)


ODD = st.sampled_from([None, True, -1, 0, 1, 2, 70, 2**70, 0.5, "", "y", "sums", [], [[]], {}])


def changed(value, data):
    if not value or not isinstance(value, list | dict) or data.draw(st.integers(0, 9)) == 0:
        return data.draw(ODD)
    at = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.integers(0, 9)) == 0:
        del value[at]
    else:
        value[at] = changed(value[at], data)
    return value


RESEALED = ["1/scores_clustered", "1/probabilities", "1/bootstrap", "3/crossed", "3/calibration"]


@pytest.mark.parametrize("kind", RESEALED)
def test_a_resealed_file_gives_a_sound_result_or_an_input_error(kind, tmp_path):
    def check(data):
        (path := tmp_path / "resealed.arrow").write_bytes(changed_and_resealed(kind, data))
        if (report := unless_refused(fe.evaluate, path)) is None:
            return False
        for row in nonempty(report):
            has_ends = row.lower <= row.upper or not fe.Accumulator.load(path)._settings.interval
            assert row.note or (np.isfinite(row.value) and has_ends), row.metric
        return True

    examples = int(os.environ.get("FASTEVALS_FUZZ", 100))
    assert 0.02 < share_accepted(check, st.data(), examples=examples) < 0.9


def changed_and_resealed(kind, data):
    stored = feather.read_table(VERSION_1.parent / f"version_{kind}.arrow")
    name = data.draw(st.just("header") | st.sampled_from(stored.column_names))
    (value,) = stored[name].to_pylist()
    if name == "header":
        value = json.dumps(changed(json.loads(value), data))
    elif value:
        at = data.draw(st.integers(0, len(value) - 1))
        others = [] if not isinstance(value[at], int | float) else [[-1], [0], [2**40]]
        value[at : at + 1] = data.draw(st.sampled_from([[], [None], value[:2], *others]))
    column = pa.array([value], stored[name].type)
    return sealed(stored.set_column(stored.column_names.index(name), name, column), int(kind[0]))


def test_foreign_and_newer_files(saved, tmp_path):
    feather.write_feather(ROWS, tmp_path / "rows.arrow")
    with pytest.raises(fe.InputError, match=r"not a fastevals state file.*name its columns"):
        fe.Accumulator.load(tmp_path / "rows.arrow")
    (tmp_path / "new").write_bytes(saved.read_bytes().replace(b"-state/3/", b"-state/4/"))
    with pytest.raises(fe.InputError, match=r"version 4.*Upgrade"):
        fe.Accumulator.load(tmp_path / "new")


KILLED_WHILE_SAVING = """
import os, pathlib, signal, sys
import fastevals as fe

def write_half(path, data):
    with open(path, "wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half
fe.Accumulator(y_true="y", y_score="p").save(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    accumulated(ROWS, y_true="y", y_score="p").save(tmp_path / "state.arrow")
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "state.arrow"])
    assert killed.returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 2  # the draft is left, hidden from globs and folders
    for path in (tmp_path / "state.arrow", tmp_path / "*", tmp_path):
        assert fe.Accumulator.load(path).rows == len(ROWS)
