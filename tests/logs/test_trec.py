"""Runs against what trec_eval 9.0.8 printed for them."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

import fastevals as fe
from fastevals.cli import main
from tests.checks import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.* lacks . of the")
NAMES = {"map": "map", "recip_rank": "mrr", "P_5": "precision@5", "recall_5": "recall@5"}
NAMES |= {"ndcg": "ndcg", "ndcg_cut_5": "ndcg@5", "map_cut_5": "map@5", "success_1": "hit_rate@1"}
METRICS = " ".join(f"--metric {name}" for name in NAMES.values())
RUNS = "trec/old.run trec/new.run --from trec --qrels trec/qrels.txt"


def said(least):
    files = (Path(f"trec/{tag}.l{least}.txt").read_text().split() for tag in ("old", "new"))
    figures = [dict(zip(words[::3], map(float, words[2::3]), strict=True)) for words in files]
    return [of_run[name] for of_run in figures for name in NAMES]


def values(runs="trec/old.run", qrels="trec/qrels.txt", metrics=None, **options):
    ranked = fe.Predictions.from_trec(runs, qrels, **options)
    return [row.value for row in fe.evaluate(ranked, metrics=metrics)]


@pytest.mark.parametrize(("least", "flag"), [(1, ""), (2, "--relevant-from 2")])
def test_one_command_gives_trec_evals_numbers(rows_of, least, flag):
    rows = rows_of(f"evaluate {RUNS} {flag} {METRICS}")
    assert_close([row["value"] for row in rows], said(least), 0, 5.01e-5)


def test_a_state_gives_them_too(rows_of):
    assert main(f"accumulate {RUNS} --relevant-from 2 {METRICS} -o state.arrow".split()) == 0
    rows = sorted(rows_of("evaluate state.arrow"), key=lambda row: row["model"] == "new")
    assert_close([row["value"] for row in rows], said(2), 0, 5.01e-5)


@pytest.mark.parametrize(
    "line",
    [
        f"compare {RUNS}",
        f"leaderboard {RUNS} --bootstrap 50 --metric judged@3",
        f"subsample {RUNS} --size 3",
        f"sample-size {RUNS} --margin 0.1",
        f"evaluate {RUNS} --require ndcg@3>=0",
        f"drift {RUNS} --every 3",
        "slices inspect/pair --from inspect --by task --min-rows 2",
    ],
)
def test_other_commands_read_them(rows_of, line):
    assert rows_of(line)


def test_a_config_file_and_a_page():
    Path("eval.toml").write_text('from = "trec"\nqrels = "trec/qrels.txt"\nrelevant_from = 2')
    assert main(["report", "trec/new.run", "--config", "eval.toml"]) == 0
    assert "ndcg" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate trec/old.run --from trec", "need qrels"),
        ("evaluate trec/old.run --qrels trec/qrels.txt", "--qrels goes with --from trec"),
        (f"evaluate {RUNS} --filter none", "--filter goes with --from lm-eval or inspect"),
        (f"evaluate {RUNS} --relevant-from 0", "relevant_from must be"),
        (f"evaluate {RUNS} --outcome map", "settle outcome"),
        (f"evaluate {RUNS} -o trec/qrels.txt", "would replace an input"),
        (f"sweep {RUNS}", "queries"),
    ],
)
def test_bad_commands(capsys, line, message):
    assert main(line.split()) == 2
    assert message in capsys.readouterr().err


def test_queries_that_either_file_lacks_are_named():
    with pytest.warns(UserWarning, match="lacks 1 of the") as caught:
        values()
    assert [str(warning.message) for warning in caught] == [
        "trec/qrels.txt lacks 1 of the queries of trec/old.run, which are left out: '99'.",
        "trec/old.run lacks 1 of the 6 judged queries, which score 0: '4'. It may be cut short.",
    ]


def test_a_run_with_no_graded_document_is_named():
    Path("run").write_text("1 Q0 other 1 2 t")
    with pytest.warns(UserWarning, match="No document of run has a grade|lacks") as caught:
        assert values("run") == [0, 0, 0]
    assert "No document" in str(caught[-1].message)


def test_judged_counts_every_grade_among_what_was_retrieved():
    Path("qrels").write_text("1 0 a 1\n1 0 b -2\n1 0 z 1\n2 0 a 0\n3 0 a 0\n")
    lines = ["1 Q0 a 1 4", "1 Q0 x 2 3", "1 Q0 b 3 2", "1 Q0 y 4 1", "2 Q0 x 1 1"]
    Path("run").write_text("".join(f"{line} t\n" for line in lines))
    found = values("run", "qrels", ["judged@1", "judged@3", "judged@9"])
    assert_close(found, np.array([1, 2 / 3, 2 / 4]) / 3)


def test_runs_with_one_tag_go_by_their_files():
    Path("other").mkdir()
    for copy in ("trec/again.run", "other/again.run"):
        shutil.copy("trec/new.run", copy)
    runs = ["trec/old.run", "trec/new.run", "trec/again.run", "other/again.run"]
    assert fe.Predictions.from_trec(runs[:3], "trec/qrels.txt").models == ["old", "new", "again"]
    assert fe.Predictions.from_trec(runs, "trec/qrels.txt").models[2:] == runs[2:]


@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n"])
def test_files_as_people_save_them(ending):
    for name in ("old.run", "qrels.txt"):
        text = "\ufeff# a comment\n" + Path("trec", name).read_text(encoding="utf-8").strip()
        Path(f"{name}.gz").write_bytes(gzip.compress(text.replace("\n", ending).encode()))
        Path(name).write_text(text[1:], encoding="utf-16")
    assert values("old.run.gz", "qrels.txt.gz") == values()
    assert values("old.run", "qrels.txt", encoding="utf-16") == values()
    with pytest.raises(fe.InputError, match="encoding="):
        values("old.run")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run", "1 Q0 a 1 2 t\n\n1 Q0 b 2 1", "Line 3 of run does not have 6 fields"),
        ("run", "1 Q0 a 1 2 tag\n1 Q0 b 2 1 ta", "several tags: 'tag', 'ta'"),
        ("run", "1 Q0 a 1 2 t\n1 Q0 b 2 0,5 t", "Line 2 of run has a score that is not a number"),
        ("run", "1 Q0 a 1 nan t", "Line 1 of run has a score that is not a number"),
        ("run", "1 Q0 a 1 2 t\n2 Q0 a 1 2 t\n1 Q0 a 2 1 t", "run has the document 'a' twice.*'1'"),
        ("run", "q1 Q0 a 1 2 t", "which is all: 'q1'"),
        ("run", "\n", "run is empty"),
        ("qrels", "1 0 a 1\n1 0 a 0", "qrels has the document 'a' twice"),
        ("qrels", "1 Q0 a 1 2 t", "Line 1 of qrels does not have 4 fields"),
    ],
)
def test_bad_files(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(fe.InputError, match=message):
        values(**{"runs" if name == "run" else name: name})


def test_faults_are_found_far_into_a_long_run():
    lines = [f"{query} Q0 d{k} 0 {k} t\n" for k in range(35_000) for query in (1, 2)]
    for last, message in [("2 Q0 d7 0 1 t", "'d7' twice for the query '2'"), ("2", "Line 70,001")]:
        Path("run").write_text("".join([*lines, last]))
        with pytest.raises(fe.InputError, match=message):
            values("run")
