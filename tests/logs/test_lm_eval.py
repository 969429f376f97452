"""Logs that lm-eval 0.4.13 wrote, against its own results."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

import fastevals as fe
from tests.checks import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
OLD, NEW = Path("lm_eval/pair/toy__old"), Path("lm_eval/pair/toy__new")
CHOSEN = {"outcome": ["acc", "exact_match"], "filter": "strict"}


def read(paths=(OLD, NEW), **options):
    return fe.Predictions.from_lm_eval(paths, **CHOSEN | options)


def file(folder, start):
    (found,) = Path(folder).glob(f"{start}_2*")
    return found


def rewrite(path, change):
    rows = change([json.loads(line) for line in path.read_text().splitlines()])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def values(predictions, by="task"):
    return fe.evaluate(predictions, by=by).to_dict()


def rerun(folder, into, **results):
    """The same files, as from a later day."""
    for old in list(Path(folder).iterdir()):
        new = Path(into, re.sub(r"_\d{4}-", "_2999-", old.name))
        text = old.read_text()
        new.write_text(json.dumps(json.loads(text) | results) if old.suffix == ".json" else text)


@pytest.mark.parametrize(("by", "count"), [("task", 6), ("group", 4)])
@pytest.mark.parametrize("filter", ["strict", "loose"])
def test_one_command_gives_the_headlines(rows_of, by, count, filter):
    flags = f"--outcome acc --outcome exact_match --filter {filter} --by {by}"
    rows = rows_of(f"evaluate lm_eval/pair --from lm-eval {flags}")
    assert len(rows) == count
    for row in rows:
        folder = {"toy/old": OLD, "toy/new": NEW}[row["model"]]
        name = row[by]
        said = json.loads(file(folder, "results").read_text())["results"][name]
        assert_close(row["value"], said[f"exact_match,{filter}" if name == "say" else "acc,none"])


def test_models_come_in_the_order_of_the_paths_and_have_a_direction():
    assert read().models == ["toy/old", "toy/new"]
    assert read([NEW, OLD]).models == ["toy/new", "toy/old"]
    assert fe.compare(read()).to_arrow()["verdict"].to_pylist() == ["unclear"]


def test_a_score_or_a_filter_is_needed_only_among_several():
    assert len(fe.Predictions.from_lm_eval(file(OLD, "samples_add_large"))) == 8
    small = file(OLD, "samples_add_small")
    assert fe.evaluate(read(small, outcome="acc_norm"))["mean"].value == 0.125
    with pytest.raises(fe.InputError, match=r"add_small.* needs outcome=.*'acc', 'acc_norm'"):
        read(small, outcome=None)
    with pytest.raises(fe.InputError, match=r"say.* needs filter=.*'strict', 'loose'"):
        read(filter=None)
    with pytest.raises(fe.InputError, match=r"say.* has no outcome 'acc'"):
        read(outcome="acc")


def test_the_questions_fields_are_columns():
    assert fe.evaluate(read(OLD), by="doc.level").to_arrow()["doc.level"].to_pylist() == [1, 2]
    assert "cluster" in fe.evaluate(read(cluster="doc.a")).get("mean", model="toy/old").method


def test_fields_may_change_type_within_and_between_tasks():
    def with_levels(levels):
        return lambda rows: [
            row | {"doc": {"level": levels[k % len(levels)]}} for k, row in enumerate(rows)
        ]

    rewrite(file(OLD, "samples_say"), with_levels([1, "hard", ["x"], "\ud83d"]))
    levels = fe.evaluate(read(OLD), by="doc.level").to_arrow()["doc.level"].to_pylist()
    assert set(levels) == {"1", "2", "hard", "\\ud83d", None}


def test_files_as_people_save_them():
    expected = values(read())
    for path in list(OLD.iterdir()):
        text = "\ufeff" + path.read_text().replace("\n", "\r\n\r\n")
        Path(f"{path}.gz").write_bytes(gzip.compress(text.encode()))
        path.unlink()
    assert values(read()) == expected


def test_older_releases_name_no_filter_or_scores():
    expected = values(read(OLD))

    def older(rows):
        return [{k: v for k, v in row.items() if k not in ("filter", "metrics")} for row in rows]

    rewrite(file(OLD, "samples_add_small"), older)
    assert values(read(OLD)) == expected
    rewrite(file(OLD, "samples_say"), older)
    with pytest.raises(fe.InputError, match="doc_id twice"):
        read(OLD)


@pytest.mark.parametrize("kept", [0, 5, 8, 15])
def test_a_log_that_lost_lines_is_refused(kept):
    rewrite(file(OLD, "samples_say"), lambda rows: rows[:kept])
    with pytest.raises(fe.InputError, match=r"samples_say.* is cut short"):
        read(missing="drop")


@pytest.mark.parametrize("start", ["samples_say", "results"])
def test_a_file_that_ends_within_a_line_is_refused(start):
    path = file(OLD, start)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(fe.InputError, match=f"Cannot read .*{start}.*cut short"):
        read()


def test_a_task_that_a_model_lacks_is_named():
    file(NEW, "samples_say").unlink()
    with pytest.warns(UserWarning, match="no such file.*toy__new/samples_say"):
        assert len(read(NEW)) == 16
    lacking = "no log of the task 'say' for 'toy/new'"
    with (
        pytest.warns(UserWarning, match="no such file"),
        pytest.raises(fe.InputError, match=lacking),
    ):
        read()
    with pytest.warns(UserWarning, match=f"no such file|{lacking}"):
        assert read(missing="drop").dropped == 8


def test_without_results_nothing_is_taken_for_whole():
    file(OLD, "results").unlink()
    with pytest.warns(UserWarning, match="nothing shows that these are whole|No mean") as caught:
        assert read(OLD).models == ["toy__old"]
    assert len(caught) == 2


def test_a_limit_is_named():
    with pytest.warns(UserWarning, match=r"limited.*add_large.*\(3 of 8 questions\)"):
        assert_close(fe.evaluate(read("lm_eval/limited"))["mean"].value, 2 / 3)


@pytest.mark.parametrize(
    ("task", "score", "message"),
    [("predict", "perplexity", "reported 1.9.* not a mean"), ("translate", "bleu", "not single")],
)
def test_scores_that_are_not_means_are_refused(task, score, message):
    with pytest.raises(fe.InputError, match=message):
        read(file("lm_eval/not_means/toy__old", f"samples_{task}"), outcome=score)


@pytest.mark.parametrize("part", ["doc_hash", "target_hash"])
def test_other_questions_are_not_paired(part):
    rewrite(file(NEW, "samples_add_large"), lambda rows: [*rows[:-1], rows[-1] | {part: "0"}])
    with pytest.raises(fe.InputError, match=r"other questions .* 1 of its ids: '7'"):
        read()
    assert (len(paired := read(missing="drop")), paired.dropped) == (23, 2)


def test_other_prompts_are_paired_and_named():
    rewrite(file(NEW, "samples_say"), lambda rows: [row | {"prompt_hash": "0"} for row in rows])
    with pytest.warns(UserWarning, match="different prompts in: 'say'"):
        assert len(read()) == 24


def test_the_latest_of_several_runs_is_used():
    expected = values(read(NEW))
    rerun(NEW, OLD, model_name="toy/new", model_name_sanitized="toy__old")
    results = min(OLD.glob("results_*"))
    results.write_text(json.dumps(json.loads(results.read_text()) | {"model_name": "toy/new"}))
    with pytest.warns(UserWarning, match="left out for a later run.*samples_add_large_20"):
        assert values(read(OLD)) == expected


def test_runs_of_one_model_go_by_their_folders():
    for name in ("before", "after"):
        shutil.copytree(OLD, Path("out", name, OLD.name))
    assert read(["out/before", "out/after"]).models == ["before", "after"]
    shutil.copytree(NEW, Path("out/after", NEW.name))
    assert read("out").models == ["toy/new", "after/toy/old", "before/toy/old"]


def test_a_models_tasks_may_lie_in_several_folders():
    expected = values(read(OLD))
    shutil.copytree(OLD, "elsewhere")
    paths = [OLD / "samples_add*", "elsewhere/samples_say*"]
    assert values(read(paths)) == expected


def test_revisions_are_models_and_shots_are_tasks():
    rerun(OLD, OLD, config={"model_args": "pretrained=toy/old,api_key=secret,revision=step2"})
    assert read(OLD).models == ["toy/old", "toy/old (revision=step2)"]
    rerun(NEW, NEW, **{"n-shot": {"say": 5}})
    tasks = fe.evaluate(read(NEW / "samples_say*"), by="task").to_arrow()["task"].to_pylist()
    assert tasks == ["say (num_fewshot=0)", "say (num_fewshot=5)"]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ([OLD, "trec"], {}, "trec has no samples_.*--log_samples"),
        ([OLD], {"model": "m"}, "settle model"),
        ([], {}, "Give the path"),
    ],
)
def test_bad_calls(paths, options, message):
    with pytest.raises(fe.InputError, match=message):
        read(paths, **options)


def test_a_run_with_results_and_no_samples_is_named():
    for samples in NEW.glob("samples_*"):
        samples.unlink()
    with pytest.warns(UserWarning, match="results and no samples.*toy__new"):
        assert read("lm_eval/pair").models == ["toy/old"]
