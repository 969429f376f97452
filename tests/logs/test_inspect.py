"""Logs that Inspect 0.3.299 wrote, against the figures that its own reader gave for them."""

import gzip
import json
import shutil
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import fastevals as fe
from tests.checks import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
read = fe.Predictions.from_inspect


def mean_of(paths, **options):
    return fe.evaluate(read(paths, **options))["mean"].value


def json_log():
    (path,) = Path("inspect/pair").glob("*.json")
    return path, json.loads(path.read_text())


def test_one_command_gives_the_headlines(rows_of):
    rows = rows_of("evaluate inspect/pair --from inspect --by task")
    assert [(row["task"], row["model"], row["n"]) for row in rows] == [
        (task, f"mockllm/{model}", 6) for task in ("add", "grade") for model in ("old", "new")
    ]
    assert_close([row["value"] for row in rows], [11 / 18, 1 / 2, 1 / 4, 1 / 6])


@pytest.mark.parametrize(
    ("folder", "options", "expected"),
    [
        ("scores", {"outcome": "letter"}, 1 / 2),
        ("scores", {"outcome": "rubric.style"}, 19 / 12),
        ("scores", {"outcome": "rubric.safe"}, 1 / 3),
        ("reducers", {"filter": "max"}, 1),
        ("reducers", {"filter": "pass_at_2"}, 17 / 18),
        ("reducers", {"filter": "mean"}, 11 / 18),
        ("best", {}, 5 / 6),
        ("errors", {"missing": "drop"}, 2 / 5),
    ],
)
def test_scores_and_reducers(folder, options, expected):
    assert_close(mean_of(f"inspect/{folder}", **options), expected)


def test_epochs_are_samples_and_metadata_are_columns():
    answers = read("inspect/reducers", filter="mean")
    assert_close(fe.evaluate(answers, metrics="pass@2")["pass@2"].value, 17 / 18)
    assert fe.evaluate(answers, by="metadata.level").to_arrow()["n"].to_pylist() == [3, 3]


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("failed", {"missing": "drop"}, "not whole: its status is 'error'"),
        ("cancelled", {"missing": "drop"}, "not whole: its status is 'cancelled'"),
        ("crashed", {"missing": "drop"}, "not whole: its status is 'started'"),
        ("no_samples", {}, "only 0 of its 6 samples"),
        ("errors", {}, "no 'passed' for 1 of its 6 samples.*'3'"),
        ("scores", {}, "needs outcome=.*'letter', 'rubric.style'"),
        ("scores", {"outcome": "listed"}, "not single numbers"),
        ("reducers", {}, "needs filter=.*'max', 'pass_at_2', 'mean'"),
    ],
)
def test_refusals_name_the_log(folder, options, message):
    with pytest.raises(fe.InputError, match=f"inspect/{folder}/.*{message}"):
        read(f"inspect/{folder}", **options)


def test_doubts_are_named():
    with pytest.warns(UserWarning, match=r"limited.*\(4 of 6 questions\)"):
        assert mean_of("inspect/limited") == 0.5
    with pytest.warns(UserWarning, match="No mean that the harness reported"):
        read("inspect/scores", outcome="spread")


def test_a_failed_run_gives_way_only_to_a_later_one():
    shutil.copytree("inspect/failed", "inspect/best", dirs_exist_ok=True)
    with (
        pytest.warns(UserWarning, match="later run"),
        pytest.raises(fe.InputError, match="'error'"),
    ):
        read("inspect/best")
    _, log = json_log()
    log["eval"] |= {"created": "2999-01-01T00:00:00+01:00", "task": "add", "model": "mockllm/old"}
    Path("inspect/failed/retry.json").write_text(json.dumps(log))
    with pytest.warns(UserWarning, match=r"left out for a later run.*\.eval"):
        assert_close(mean_of("inspect/failed"), 1 / 6)


def test_models_must_be_scored_alike():
    with pytest.raises(fe.InputError, match=r"by 'passed' with 'max', but .* 'passed' with 'mean'"):
        read(["inspect/best", "inspect/errors"], missing="drop")


@pytest.mark.parametrize("ending", ["eval", "json"])
def test_a_file_that_is_cut_short_is_refused(ending):
    path = min(Path("inspect/pair").glob(f"*.{ending}"))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(fe.InputError, match=f"Cannot read .*{path.name}.*cut short"):
        read("inspect/pair")


def test_a_damaged_member_is_refused():
    (path,) = Path("inspect/best").iterdir()
    with ZipFile(path) as archive:
        checksum = archive.getinfo("summaries.json").CRC.to_bytes(4, "little")
    path.write_bytes(path.read_bytes().replace(checksum, bytes(4)))
    with pytest.raises(fe.InputError, match="checksum"):
        read(path)


def test_other_containers_give_the_same():
    path, log = json_log()
    Path("zipped").mkdir()
    Path("zipped/logs.json").write_text(json.dumps({path.name: {}}))
    Path("zipped/log.json.gz").write_bytes(gzip.compress(path.read_bytes()))
    with ZipFile("older.eval", "w", ZIP_DEFLATED) as archive:
        archive.writestr("summaries.json", json.dumps(log.pop("samples")))
        archive.writestr("header.json", json.dumps(log))
    assert mean_of("zipped") == mean_of("older.eval") == mean_of(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log["samples"].pop(), "only 5 of its 6"),
        (lambda log: log.update(invalidated=True), "'invalidated'"),
        (lambda log: log["samples"][0].update(input="Who?"), "other questions"),
        (lambda log: log["samples"][0].update(target="1"), "other questions"),
        (lambda log: log["samples"][0]["scores"]["letter"].update(value="good"), "'good'"),
        (lambda log: log["samples"][0]["scores"]["letter"].update(value="7"), "not a mean"),
        (lambda log: log["eval"].pop("dataset"), "Cannot read"),
    ],
)
def test_a_changed_log_is_refused(change, message):
    path, log = json_log()
    change(log)
    path.write_text(json.dumps(log))
    with pytest.raises(fe.InputError, match=message):
        read("inspect/pair")


def test_a_tasks_arguments_tell_its_runs_apart():
    _, log = json_log()
    for subject in ("art", "law"):
        log["eval"]["task_args"] = {"shots": 0, "subject": subject}
        Path(f"{subject}.json").write_text(json.dumps(log))
    tasks = fe.evaluate(read("*.json"), by="task").to_arrow()["task"].to_pylist()
    assert tasks == ["grade (subject=art)", "grade (subject=law)"]
