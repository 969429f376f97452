import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather

import fastevals as fe
from tests.samples import assert_alike

FLIGHTS = fe.datasets.flights()
WRITERS = {"parquet": pq.write_table, "arrow": feather.write_feather, "csv": csv.write_csv}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(
    "names",
    [
        {"y_true": "late", "y_score": ["p_logistic", "p_forest"], "cluster": "date", "by": "month"},
        {"y_true": "status", "y_pred": "status_boosted", "by": "origin"},
        {"y_true": "delay", "y_pred": "delay_boosted", "sample_weight": "p_boosted"},
    ],
)
def test_files_give_the_result_of_their_table(tmp_path, form, names):
    WRITERS[form](FLIGHTS[:5000], tmp_path / f"a.{form}")
    WRITERS[form](FLIGHTS[5000:], tmp_path / f"b.{form}")
    report = fe.evaluate(tmp_path / f"*.{form}", **names, missing="drop")
    assert_alike(
        report, fe.evaluate(FLIGHTS, **names, missing="drop"), rtol=1e-5
    )  # CSV rounds float32


@pytest.mark.parametrize(
    ("text", "labels", "matrix"),
    [
        ("01,1\n1,1\n", ["01", "1"], [[0, 1], [0, 1]]),
        ("NA,EU\nEU,EU\n", ["EU", "NA"], [[1, 0], [1, 0]]),
        ("1,1.0\n2,1.00\n", [1, 2], [[1, 0], [1, 0]]),
        ("1,1.0\n1,other\n", ["1", "other"], [[1, 1], [0, 0]]),
        ("True,false\nTRUE,true\n", [False, True], [[0, 0], [1, 1]]),
        ("9007199254740993,9007199254740992\n", [2**53, 2**53 + 1], [[0, 0], [1, 0]]),
    ],
)
def test_csv_labels_keep_their_identity(saved, text, labels, matrix):
    cells = fe.confusion(saved(f"y,p\n{text}"), y_true="y", y_pred="p")
    assert (cells.labels, cells.matrix.tolist()) == (labels, matrix)


def test_csv_integers_may_turn_into_decimals_late(saved):
    report = fe.evaluate(saved("y,p\n" + "2,3\n" * 400_000 + "2.5,3.5\n"), y_true="y", y_pred="p")
    assert (report["mae"].value, report["mae"].n) == (1, 400_001)


def test_csv_blanks_and_na_among_numbers_are_missing(saved):
    report = fe.evaluate(
        saved("y,s\n0,.1\n1,.9\nNA,.5\n1,\n0,NaN\n"), y_true="y", y_score="s", missing="drop"
    )
    assert (report["roc_auc"].value, report.dropped) == (1, 3)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (b"PAR1 not really", "rows.parquet", "Cannot read .*rows.parquet"),
        (b"ARROW1\0\0\xff", "rows.arrow", "Cannot read .*rows.arrow"),
        ("", "rows.csv", "rows.csv"),
        ("y,s\n", "rows.csv", "no rows"),
        ("y,s\n1,0.5\n0,high\n", "rows.csv", "'high' at row 1"),
        ("y,s\n1,0.5\n0,0.2,7\n", "rows.csv", "has 3 cells"),
        ("y,s,s\n1,0.5,0.4\n", "rows.csv", "two columns called 's'"),
        ("y,score\n1,0.5\n", "rows.csv", "no column 's'"),
        ("y,s\n1,0.5\n", "rows.xlsx", "format"),
    ],
)
def test_bad_files_name_the_cause(saved, text, name, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(saved(text, name), y_true="y", y_score="s")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(fe.InputError, match=r"no file .*absent\.csv"):
        fe.evaluate(tmp_path / "absent.csv", y_true="y", y_score="s")


@pytest.mark.parametrize(
    ("cell", "problem"),
    [("+1.5", None), ("01.5", None), ("inf", "infinite"), ("oops", "not a number")],
)
def test_one_odd_cell_does_not_turn_numbers_into_classes(saved, cell, problem):
    path = saved(f"y,p\n1.5,2.5\n2.5,{cell}\n3.5,4.5\n")
    if problem:
        with pytest.raises(fe.InputError, match=f"y_pred 'p' has .*{problem}.* row 1"):
            fe.evaluate(path, y_true="y", y_pred="p")
    else:
        assert fe.evaluate(path, y_true="y", y_pred="p")["mae"].value == 1


@pytest.mark.parametrize(
    ("keys", "groups"),
    [
        ("100000000000000001 100000000000000002 1.0", [1, 10**17 + 1, 10**17 + 2]),
        ("1.1 1.10 2", ["1.1", "1.10", "2"]),
        ("10 9.5 10.0", [9.5, 10]),
    ],
)
def test_csv_groups_never_merge(saved, keys, groups):
    path = saved("y,g\n" + "".join(f"1,{key}\n" for key in keys.split()))
    assert [
        row.g for row in fe.evaluate(path, y_true="y", y_pred="y", by="g", metrics="accuracy")
    ] == groups
