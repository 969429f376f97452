"""What a type checker, and a notebook that completes names, can see."""

import inspect
import os
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import fastevals as fe
from fastevals.columns.keywords import Columns
from tests.released.cases import CASES
from tests.released.interface import RESULTS

SCRIPT = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import fastevals as fe
import fastevals.sklearn as sk

rows, y, p = fe.Predictions("rows.csv", y_true="y", y_score=["a", "b"]), [0, 1], [0.1, 0.9]
assert_type(fe.evaluate(rows), fe.Report)
assert_type(fe.evaluate(rows).check("f1 > 0.5"), fe.Gate)
assert_type(fe.compare(rows), fe.Comparison)
assert_type(fe.compare(rows).agreement, fe.Agreement)
assert_type(fe.compare(rows)["f1"].p_adjusted, float)
assert_type(fe.leaderboard(rows), fe.Leaderboard)
assert_type([row.tied_for_best for row in fe.leaderboard(rows)], list[bool])
assert_type(fe.slices(rows, by="shop").disparity, fe.Disparities)
assert_type(fe.slices(rows, by="shop")["f1"].gap_lower, float)
assert_type(fe.drift(rows, time="day", every="day").shift, fe.Shift)
assert_type(fe.drift(rows, time="day", every="day")["f1"].change, float)
assert_type(fe.sweep(rows).best("f1"), fe.Record)
assert_type(fe.subsample(rows).summary, fe.Result)
fe.evaluate(y_true=y, y_score={"a": p}, threshold={"a": 0.4})
fe.evaluate(y_true=y, y_scores=p)  # type: ignore[call-arg]
fe.evaluate(y_true=y, y_score=p, missing="skip")  # type: ignore[arg-type]

Array = NDArray[Any]
assert_type(sk.f1_score(y, y, pos_label=0), float)
assert_type(sk.fbeta_score(y, y, beta=2, average=None), Array)
assert_type(sk.precision_recall_fscore_support(y, y)[3], Array)
assert_type(sk.precision_recall_fscore_support(y, y, average="macro")[3], None)
assert_type(sk.classification_report(y, y, digits=3), str)
assert_type(sk.classification_report(y, y, output_dict=True), dict[str, Any])
assert_type(sk.roc_auc_score(y, p, max_fpr=0.1), float)
assert_type(sk.mean_squared_error(y, p, sample_weight=p), float)
assert_type(sk.r2_score(y, p, multioutput=np.ones(1)), float)
assert_type(sk.r2_score(y, p, multioutput="raw_values"), Array)
assert_type(sk.scorer("f1").set_score_request(sample_weight=True)(object(), p, y), float)
sk.f1_score(y, y, averages=None)  # type: ignore[call-overload]
"""


@pytest.mark.slow
def test_a_users_script_has_its_types(tmp_path):
    """In strict mode, an error that is expected and does not come is one too."""
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "script.py"]
    env = os.environ | {"MYPYPATH": str(Path(fe.__file__).parents[1])}
    checked = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("case", RESULTS)
def test_a_result_has_a_public_class_and_its_rows_declare_their_fields(case):
    result = CASES[case]()
    assert getattr(fe, type(result).__name__) is type(result)
    if isinstance(result, fe.Report):
        columns = set(result.to_arrow().column_names)
        assert columns <= set(dir(next(iter(result))))
        assert columns - set(result._context.by) <= set(fe.Estimate.__annotations__)


@pytest.mark.parametrize("name", ["evaluate", "compare", "sweep", "Predictions", "Accumulator"])
def test_a_signature_spells_out_the_keywords_of_columns(name):
    assert set(Columns.__annotations__) <= set(inspect.signature(getattr(fe, name)).parameters)


def test_an_overload_takes_the_keywords_of_its_function():
    import fastevals.sklearn

    def keywords(function):
        named = dict(inspect.signature(function).parameters)
        options = (
            [typing.get_args(named.pop("options").annotation)[0]] if "options" in named else []
        )
        return set(named).union(*(keys.__annotations__ for keys in options))

    functions = [getattr(fastevals.sklearn, name) for name in fastevals.sklearn.__all__]
    pairs = [(one, function) for function in functions for one in typing.get_overloads(function)]
    assert pairs
    assert [f.__name__ for one, f in pairs if keywords(one) != keywords(f)] == []
