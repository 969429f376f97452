"""Quantiles, cuts and calibration from passes are those of the rows, however little fits."""

import numpy as np
import pyarrow as pa
import pytest

import fastevals as fe
from fastevals.summaries.rankings import in_passes
from tests.checks import assert_close
from tests.passes.test_passes import DESIGNS, ROWS, Partitions, assert_alike

SCORES = {"y_true": "y", "y_score": ["old", "new"]}
CASES = {
    "errors": {"y_true": "amount", "y_pred": ["old", "new"], "metrics": "median_ae"},
    "outcomes": {"outcome": "amount", "metrics": ["quantile(0.1)", "median"]},
    "cuts": SCORES | {"metrics": ["recall_at_fpr(0.1)", "precision_top(0.2)", "roc_auc"]},
    "ece": SCORES | {"metrics": "ece(7)"},
    "slope": SCORES | {"metrics": "calibration_slope"},
}


@pytest.mark.parametrize("design", ["rows", "counts", "all"])
@pytest.mark.parametrize("case", CASES)
def test_every_number_is_that_of_the_rows(case, design):
    keywords = CASES[case] | DESIGNS[design]
    # Tied rows of unequal weight share one leverage, which moves the slope's interval a little.
    rtol = 1e-3 if (case, design) == ("slope", "all") else 1e-9
    assert_alike(fe.evaluate(Partitions(ROWS), **keywords), fe.evaluate(ROWS, **keywords), rtol)


@pytest.mark.parametrize("design", ["rows", "weights", "all"])
@pytest.mark.parametrize("case", ["errors", "outcomes", "cuts", "slope"])
def test_values_are_exact_where_the_scores_do_not_fit(case, design, monkeypatch):
    monkeypatch.setattr(in_passes, "_room", lambda _: 0)
    keywords, source = CASES[case] | DESIGNS[design], Partitions(ROWS)
    streamed, in_memory = (fe.evaluate(rows, **keywords).to_arrow() for rows in (source, ROWS))
    assert source.passes > 1
    assert_close(streamed["value"], in_memory["value"], 1e-11)
    # The slope's variance is that of the bins, and clusters can reach past the exact cells.
    is_exact = case != "slope" and design == "rows"
    for name in ("std_error", "lower", "upper"):
        assert_close(streamed[name], in_memory[name], 1e-9 if is_exact else 0.02)


@pytest.mark.parametrize("design", ["rows", "clusters"])
@pytest.mark.parametrize("case", ["cuts", "ece", "slope"])
def test_comparisons_are_those_of_the_rows(case, design):
    keywords = CASES[case] | DESIGNS[design]
    assert_alike(fe.compare(Partitions(ROWS), **keywords), fe.compare(ROWS, **keywords))


def test_paired_medians_have_their_exact_difference():
    keywords = CASES["errors"] | {"interval": fe.Bootstrap(1000, method="percentile")}
    (streamed,), (in_memory,) = (fe.compare(rows, **keywords) for rows in (Partitions(ROWS), ROWS))
    assert_close(streamed.value, in_memory.value, 1e-12)
    assert_close(streamed.std_error, in_memory.std_error, 0.25)


def test_a_crowd_among_far_outliers_takes_further_passes():
    rng = np.random.default_rng(3)
    values = np.append(1e6 + 1e-7 * rng.normal(size=20_000), 10 ** rng.uniform(-200, 200, 5000))
    source = Partitions(pa.table({"value": rng.permutation(values)}), most_bytes=1000)
    report = fe.evaluate(source, outcome="value", metrics="median", interval=None)
    assert report["median"].value == np.median(values)
    assert 2 < source.passes < 10


def test_classes_that_overlap_inside_one_bin_have_a_slope():
    logits = np.sort(np.append(np.linspace(-3, 3, 2000), 2.25 + np.arange(-3, 3) * 1e-3))
    y = logits > 2.2505
    first = y.argmax()
    y[first - 2], y[first + 1] = True, False
    table = pa.table({"y": y, "p": 1 / (1 + np.exp(-logits))})
    (streamed,), (in_memory,) = (
        fe.evaluate(rows, y_true="y", y_score="p", metrics="calibration_slope")
        for rows in (Partitions(table, most_bytes=1000), table)
    )
    assert in_memory.value > 100
    assert_close(streamed.value, in_memory.value, 1e-6)
