"""Formulas and proxies give, from any source, what they give on the same rows in memory."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import fastevals as fe
from tests.checks import assert_close
from tests.engines.grid import DASK, DEPENDENCE, FILES, LONG, MODELS, SPARK, STATE, VERBS, WIDE
from tests.engines.test_any_source import (
    as_source,  # noqa: F401
    assert_same_but_for_draws,
    assert_same_table,
)

_rng = np.random.default_rng(26)
_UNLABELLED = _rng.random(len(WIDE)) > 0.4
_ROWS = WIDE.append_column("checked", pa.array(1 * WIDE["binary"].to_numpy(), mask=_UNLABELLED))
_ROWS = _ROWS.append_column("judge", pa.array(WIDE["binary"].to_numpy() ^ (_rng.random(720) < 0.1)))
_IS_GRADED = _rng.random((3, 720)) < 0.4
_CELL = np.searchsorted(MODELS, LONG["model"]), np.unique(LONG["item"], return_inverse=True)[1]
_GRADED = LONG.append_column("human", pa.array(LONG["grade"].to_numpy(), mask=~_IS_GRADED[_CELL]))
_SCORES = {"y_score": {model: f"{model} score" for model in MODELS}, "direction": "higher"}
_LONG = {"model": "model", "item": "item", "direction": "higher"}
QUESTIONS = {
    "metrics": (
        _ROWS,
        {"y_true": "binary", **_SCORES},
        [
            "mix = sqrt(roc_auc * f1) - brier",
            "gap = abs(accuracy[device=phone] - accuracy[device=desk])",
            "even = average(roc_auc, over=device)",
            "f1",
        ],
    ),
    "sums": (
        LONG,
        _LONG,
        ["rate = sum(grade) / sum(passed + 1)", "part = sum(grade)[device=desk] / sum(1)"],
    ),
    "a proxy": (
        _ROWS,
        {"y_true": "checked", "proxy": "judge", **_SCORES},
        ["roc_auc", "accuracy", "both = brier + log_loss"],
    ),
    "a judge": (
        _GRADED,
        {"outcome": "human", "proxy": "passed", **_LONG},
        ["mean", "even = average(mean, over=site)"],
    ),
}
_OF_METRICS = list(VERBS)[:6]


def cells():
    """Files take every cell, and the others a diagonal."""
    axes = _OF_METRICS, [FILES, STATE, DASK, SPARK], QUESTIONS, DEPENDENCE
    for places in itertools.product(*map(enumerate, axes)):
        (v, s, q, d), cell = zip(*places, strict=True)
        verb, source, _, dependence = cell
        on_diagonal = (d - v - s - q) % len(DEPENDENCE) == 0
        is_taken = on_diagonal and (source in (FILES, STATE) or v == (q + s) % len(_OF_METRICS))
        if (is_taken or (verb == "evaluate" and source in (FILES, STATE))) and (
            verb,
            dependence,
        ) != ("sample_size", "Crossed"):
            is_quick = on_diagonal and v < 2 and source in (FILES, STATE)
            name = "-".join(cell).replace(" ", "_")
            yield pytest.param(*cell, id=name, marks=[] if is_quick else pytest.mark.slow)


def from_source(as_source, source, verb, table, keywords):  # noqa: F811
    """A state has the groups that the formulas read, and pools them unless the verb asks."""
    call, kept, _ = VERBS[verb]
    data, given = as_source(source, table, keywords, kept | {"by": ["site", "device"]})
    pooled = {"by": []} if source == STATE and "by" not in kept else {}
    return call(data, **given, **pooled).to_arrow()


@pytest.mark.parametrize(("verb", "source", "question", "dependence"), list(cells()))
def test_a_cell_equals_the_rows_in_memory(verb, source, question, dependence, as_source):  # noqa: F811
    table, keywords, metrics = QUESTIONS[question]
    keywords = keywords | DEPENDENCE[dependence] | {"metrics": metrics}
    expected = VERBS[verb][0](table, **keywords).to_arrow()
    actual = from_source(as_source, source, verb, table, keywords)
    if source != STATE or ("cluster" in keywords and "proxy" not in keywords):
        assert_same_table(actual, expected)
        return
    # Buckets of rows give the variances, and so the trust in a proxy, only to within chance.
    keys = [
        name
        for name in ("slice", "period", "site", "model", "metric")
        if name in actual.schema.names
    ]
    actual, expected = (t.sort_by([(key, "ascending") for key in keys]) for t in (actual, expected))
    error, value = expected["std_error"].to_numpy(), expected["value"].to_numpy()
    assert_close(actual["std_error"], error, rtol=0.25, atol=1e-12, undefined=np.isnan(error))
    gap = (actual["value"].to_numpy() - value) / (error + 1e-6)
    assert_close(
        gap, 0 * error, atol=0.4 if "proxy" in keywords else 1e-6, undefined=np.isnan(error)
    )


@pytest.mark.slow
@pytest.mark.parametrize("source", [FILES, STATE])
@pytest.mark.parametrize("dependence", ["independent rows", "clusters"])
@pytest.mark.parametrize("question", ["metrics", "sums"])
def test_the_bootstrap_from_any_source(question, dependence, source, as_source):  # noqa: F811
    table, keywords, metrics = QUESTIONS[question]
    metrics = [metric for metric in metrics if "abs" not in metric]
    keywords = keywords | DEPENDENCE[dependence] | {"metrics": metrics, "interval": fe.Bootstrap()}
    expected = VERBS["evaluate"][0](table, **keywords).to_arrow()
    assert_same_but_for_draws(from_source(as_source, source, "evaluate", table, keywords), expected)


def test_a_state_gives_a_formula_of_one_metric_exactly_without_being_told():
    named = {"y_true": "binary", "y_score": "a score"}
    (state := fe.Accumulator(by="device", threshold=0.5, **named)).update(WIDE)
    metrics = ["r = recall[device=phone] / recall[device=desk]", "m = average(f1, over=device)"]
    expected = fe.evaluate(WIDE, metrics=metrics, threshold=0.5, **named)
    assert_same_table(fe.evaluate(state, metrics=metrics, by=[]).to_arrow(), expected.to_arrow())
    drawn = fe.evaluate(state, metrics=metrics, by=[], interval=fe.Bootstrap()).to_arrow()
    assert_same_but_for_draws(drawn, expected.to_arrow())
    with pytest.raises(fe.InputError, match="grouped by 'device'"):
        fe.evaluate(state, metrics="m = average(f1, over=site)")
    with pytest.raises(fe.InputError, match="Add 'site' to by"):
        fe.Accumulator(metrics="m = average(f1, over=site)", **named)


def test_a_state_stores_a_formula_as_text(tmp_path):
    rate = fe.metrics.formula("rate", "sum(grade) / sum(passed)", direction="lower", bounds=(0, 9))
    (state := fe.Accumulator(metrics=rate)).update(LONG)
    state.save(path := tmp_path / "state.arrow")
    value = np.sum(LONG["grade"]) / np.sum(LONG["passed"])
    for stored in (fe.evaluate(path), fe.evaluate(path, metrics=rate)):
        assert (stored["rate"].value, stored["rate"].method) == (
            pytest.approx(value),
            "logit delta",
        )
