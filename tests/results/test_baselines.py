"""A gate never picks its baseline by the order of names."""

import numpy as np
import pandas as pd
import pytest

import fastevals as fe
from fastevals.cli import main

PASSED = {"live": np.arange(200) % 10 > 0, "candidate": np.arange(200) % 10 > 3}
LONG = pd.DataFrame(PASSED).astype(int).reset_index().melt("index", var_name="system")
KEYWORDS = {"outcome": "value", "model": "system", "item": "index", "direction": "higher"}
RULE = "mean >= -0.05"


@pytest.mark.parametrize("all_pairs", [False, True])
def test_a_long_table_must_name_it(all_pairs):
    comparison = fe.compare(LONG, **KEYWORDS, all_pairs=all_pairs)
    assert "No baseline was named" in str(comparison)
    with pytest.raises(fe.InputError, match=r"'candidate' first.*baseline="):
        comparison.check(RULE)


def test_so_must_one_of_queries():
    rows = LONG.assign(query=LONG["index"] // 10, grade=LONG["index"] % 2)
    comparison = fe.compare(rows, y_true="grade", y_score="value", model="system", query="query")
    with pytest.raises(fe.InputError, match="baseline="):
        comparison.check(f"{next(iter(comparison)).metric} >= 0")


def test_it_is_named_in_the_call_or_in_the_rule():
    assert fe.compare(LONG, **KEYWORDS, baseline="live").check(RULE).verdict == "fail"
    unnamed = fe.compare(LONG, **KEYWORDS)
    assert unnamed.check(RULE, baseline="candidate")
    assert unnamed.check("mean[baseline=candidate] >= -0.05")
    with pytest.raises(fe.InputError, match="No row has baseline='live'"):
        unnamed.check(RULE, baseline="live")


def test_the_users_own_order_needs_no_name():
    items = {"item": np.arange(200), "direction": "higher"}
    assert fe.compare(outcome=PASSED, **items).check(RULE).verdict == "fail"


def test_nor_does_the_order_of_categories():
    rows = LONG.assign(system=pd.Categorical(LONG.system, ["live", "candidate"], ordered=True))
    assert fe.compare(rows, **KEYWORDS).check(RULE).verdict == "fail"


def test_gates_on_each_models_own_value_have_no_baseline():
    assert fe.evaluate(LONG, **KEYWORDS).check("mean >= 0.5")


def test_the_command_asks_for_it(tmp_path, capsys):
    LONG.to_csv(path := tmp_path / "graded.csv")
    flags = [f"--{keyword}={value}" for keyword, value in KEYWORDS.items()]
    line = ["compare", str(path), *flags, "--require", RULE]
    assert main(line) == 2
    assert "--baseline" in capsys.readouterr().err
    assert main([*line, "--baseline", "live"]) == 1


def test_runs_that_are_sorted_by_name_must_name_it():
    runs = pd.DataFrame(
        {"model": ["old"] * 3 + ["new"] * 3, "f1": [0.8, 0.81, 0.82, 0.5, 0.51, 0.53]}
    )
    assert fe.compare_runs(runs, metrics="f1").check("f1 >= 0").verdict == "fail"
    by_name = runs.sort_values("model")
    with pytest.raises(fe.InputError, match="baseline="):
        fe.compare_runs(by_name, metrics="f1").check("f1 >= 0")
    assert fe.compare_runs(by_name, metrics="f1", baseline="old").check("f1 >= 0").verdict == "fail"
