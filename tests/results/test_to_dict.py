"""Every kind of result gives its numbers under flat keys."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fastevals as fe
from fastevals.results.result import Result

RNG = np.random.default_rng(0)
ROWS = {"y": RNG.random(200) < 0.5, "a": RNG.random(200), "b": RNG.random(200), "g": [1, 2] * 100}
ONE, TWO = {"y_true": "y", "y_score": "a"}, {"y_true": "y", "y_score": ["a", "b"]}


def kinds_below(kind):
    return {kind}.union(*map(kinds_below, kind.__subclasses__()))


def test_every_class_of_result():
    report, curves = fe.evaluate(ROWS, **TWO, by="g"), fe.sweep(ROWS, **ONE)
    comparison, drift = fe.compare(ROWS, **TWO), fe.drift(ROWS, **ONE, every=100)
    cells, draws = fe.confusion(ROWS, **TWO), fe.subsample(ROWS, **ONE, sizes=[50], repeats=2)
    models = {"weak": LogisticRegression(C=0.1), "strong": LogisticRegression()}
    folds = fe.cross_validate(models, ROWS["a"][:, None], ROWS["y"], cv=3)
    runs = fe.compare_runs(folds.folds, metrics="roc_auc")
    gaps = fe.slices(ROWS, **TWO, by="g")
    results = [
        *(gaps, gaps.disparity, fe.leaderboard(ROWS, **TWO)),
        *(report, report.check("roc_auc > 0.5", "roc_auc < 0.9"), comparison, comparison.agreement),
        *(curves, curves.best("f1"), drift, drift.shift, cells, cells.per_class),
        *(draws, draws.summary, folds, runs, runs.diagnostics, runs.distribution),
        *(fe.calibration(ROWS, **TWO, by="g"), fe.sample_size(ROWS, **ONE, margin=0.01)),
    ]
    assert {kind for result in results for kind in type(result).__mro__} >= kinds_below(Result)
    for result in results:
        flat, table = result.to_dict(), result.to_arrow()
        assert len(flat) >= len(result) > 0
        assert all(isinstance(number, int | float) for number in flat.values())
        if "value" in table.column_names:
            values = table["value"].drop_null().to_numpy()
            assert set(values[np.isfinite(values)]) <= set(flat.values())


def test_the_keys_say_which_number_it_is():
    rows = {"y_true": [0, 0, 0, 1, 1, 1], "y_score": {"m": [0.1, 0.1, 0.1, 0.1, 0.9, 0.9]}}
    flat = fe.calibration(**rows, bins=2, strategy="uniform").to_dict()
    assert (flat["m/1/bin_0"], flat["m/1/bin_0.n"], flat["m/1/bin_1"]) == (0.25, 4, 1)
    assert fe.confusion(**rows).to_dict()["m/true_1/predicted_0.count"] == 1
    assert fe.sweep(**rows).best("f1").to_dict()["m/f1"] == pytest.approx(0.8)


def test_slices_and_ranks_are_named_and_not_numbered():
    assert "g=1/a/roc_auc.lower" in fe.slices(ROWS, **TWO, by="g").to_dict()
    assert "b/roc_auc" in fe.leaderboard(ROWS, **TWO).to_dict()


def test_a_report_gives_its_further_columns():
    for result, key, names in [
        (fe.compare(ROWS, **TWO), "b/a/roc_auc", ["p_value", "p_adjusted"]),
        (fe.drift(ROWS, **ONE, every=100), "1/a/roc_auc", ["change", "change_upper", "p_value"]),
        (fe.slices(ROWS, **ONE, by="g"), "g=2/a/roc_auc", ["gap", "gap_lower"]),
        (fe.leaderboard(ROWS, **TWO), "b/roc_auc", ["rank", "rank_upper", "tied_for_best"]),
    ]:
        flat = result.to_dict()
        (row,) = (row for row in result if row.value == flat[key])
        assert [flat[f"{key}.{name}"] for name in names] == [getattr(row, name) for name in names]
