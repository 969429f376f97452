"""Any split into batches gives what one `evaluate` gives."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import fastevals as fe
from tests.batch.cases import DESIGNS, MODELS, NEVER_TRUE, accumulated, table, thirds
from tests.checks import assert_close, nonempty
from tests.samples import INTERVAL, assert_same

ROWS = table()


def merged_at_random(data, rows, folder, **keywords):
    """Sorted rows make batches of one class, and groups and classes that appear late."""
    rows = rows.sort_by(data.draw(st.sampled_from(rows.column_names)))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(rows)), max_size=4)))
    states = []
    for start, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        if not states or data.draw(st.booleans()):
            states.append(fe.Accumulator(**keywords))
        states[-1].update(rows.slice(start, stop - start))
    while len(states) > 1:
        a, b, *states = data.draw(st.permutations(states))
        a.save(folder / "state.arrow")
        states.append(fe.Accumulator.load(folder / "state.arrow").merge(b))
    return states[0]


def without_advice(report):
    """The warning of heavy tails depends a little on where the terms were centred."""
    return type(report)(report.to_arrow().drop_columns("note"), report._context, None, None)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=5)
@given(data=st.data())
def test_any_split_and_order_gives_the_whole(model, design, data, tmp_path_factory):
    keywords = MODELS[model] | DESIGNS[design]
    total = merged_at_random(data, ROWS, tmp_path_factory.mktemp("states"), **keywords)
    compared = without_advice if model == "numbers" else lambda report: report
    assert_same(
        compared(fe.evaluate(total)), compared(fe.evaluate(ROWS, **keywords)), 1e-7, NEVER_TRUE
    )
    del keywords["metrics"]
    if model != "numbers":
        assert_same(fe.confusion(total), fe.confusion(ROWS, **keywords))
    if model == "scores":
        assert_same(fe.sweep(total), fe.sweep(ROWS, **keywords), undefined=["precision"])
    if model in ("scores", "probabilities"):
        assert_same(
            fe.calibration(total), fe.calibration(ROWS, **keywords), undefined=["one cluster"]
        )


@pytest.mark.parametrize("design", ["plain", "weighted", "everything"])
@given(data=st.data(), most=st.integers(130, 220), spread=st.sampled_from([1e-9, 1, 1e200]))
@settings(max_examples=12)
def test_binned_scores_keep_their_bound_in_any_order(design, data, most, spread, tmp_path_factory):
    rows = table(600)
    scores = np.random.default_rng(most).normal(size=600) + rows["y"].to_numpy()
    rows = rows.append_column("score", [scores * spread])
    keywords = {"y_true": "y", "y_score": "score", "metrics": "roc_auc", **DESIGNS[design]}
    folder = tmp_path_factory.mktemp("states")
    total = merged_at_random(data, rows, folder, max_scores=most, **keywords)
    assert_same(fe.evaluate(total), fe.evaluate(accumulated(rows, max_scores=most, **keywords)))
    assert len(fe.sweep(total)) <= most + 3
    for binned, exact in nonempty(
        zip(fe.evaluate(total), fe.evaluate(rows, **keywords), strict=True)
    ):
        bound = float(re.search(r"that moves this by at most ([-.e\d]+)", binned.note)[1])
        assert abs(binned.value - exact.value) <= bound
        assert binned.lower <= binned.value - bound or binned.lower == 0


def test_a_million_scores_in_few_bins():
    rng = np.random.default_rng(0)
    y = rng.random(1_000_000) < 0.3
    rows = {"y": y, "p": 1 / (1 + np.exp(-rng.normal(size=len(y)) - y))}
    total = accumulated(rows, y_true="y", y_score="p", max_scores=100_000)
    report, curve = fe.evaluate(total), fe.sweep(total)
    bound = float(report["roc_auc"].note.split()[-1])
    assert abs(report["roc_auc"].value - roc_auc_score(y, rows["p"])) < bound < 3e-5
    assert "binned" in report["average_precision"].note
    assert report["log_loss"].note == ""
    assert "binned" in curve.at(0.3)["f1"].note
    assert "binned" in repr(curve.best("f1"))
    point = curve.to_arrow().slice(20_000, 1).to_pylist()[0]
    assert point["tp"] == np.count_nonzero(y & (rows["p"] >= point["threshold"]))
    assert_same(fe.confusion(total), fe.confusion(rows, y_true="y", y_score="p"))


def test_scores_stay_exact_up_to_the_limit():
    rows = {
        "y": [0, 1] * 4,
        "p": [-np.inf, -np.inf, -0.0, 0.0, 0.5, np.nextafter(0.5, 1), 2, np.inf],
    }
    keywords = {"y_true": "y", "y_score": "p"}
    exact = fe.sweep(accumulated(rows, max_scores=6, **keywords))
    assert_same(exact, fe.sweep(rows, **keywords), undefined=["threshold", "precision"])
    assert len(fe.sweep(accumulated(rows, max_scores=5, **keywords))) == 6
    fewest = fe.sweep(accumulated(rows, max_scores=2, **keywords)).to_arrow()
    assert fewest["threshold"].to_pylist()[1:] == [0, -np.inf]


@pytest.mark.parametrize("interval", ["analytic", fe.Bootstrap(200)])
@pytest.mark.parametrize("design", ["clustered", "everything"])
def test_clusters_keep_the_pairing(design, interval):
    keywords = MODELS["scores"] | DESIGNS[design] | {"interval": interval}
    total = accumulated(*thirds(ROWS), **keywords)
    assert_same(fe.compare(total), fe.compare(ROWS, **keywords), 1e-6)
    with pytest.raises(fe.InputError, match="rows themselves"):
        _ = fe.compare(total).agreement


def test_a_binned_comparison_allows_for_its_bins():
    rows = table(3000)
    keywords = {"y_true": "y", "y_score": ["q", "p"], "cluster": "day", "metrics": "roc_auc"}
    exact = fe.compare(rows, **keywords)["roc_auc"]
    binned = fe.compare(accumulated(rows, max_scores=40, **keywords))["roc_auc"]
    assert binned.lower < exact.lower < exact.upper < binned.upper
    assert binned.p_value > exact.p_value
    assert "binned" in binned.note


@pytest.mark.parametrize("method", ["bca", "studentized"])
@pytest.mark.parametrize("design", ["grouped", "weighted", "counted"])
@pytest.mark.parametrize("model", MODELS)
def test_the_bootstrap_of_a_state_has_the_closed_forms_error(model, design, method):
    rows, keywords = table(2400), MODELS[model] | DESIGNS[design]
    # The closed forms of KS and ece hold a threshold or signs fixed, so their errors are others.
    others = ("max_error", "ks", "ece")
    keywords["metrics"] = [name for name in keywords["metrics"] if not name.startswith(others)][:9]
    interval = fe.Bootstrap(1000, method=method)
    total = accumulated(*thirds(rows.sort_by("amount")), interval=interval, **keywords)
    found, closed = fe.evaluate(total).to_pandas(), fe.evaluate(rows, **keywords).to_pandas()
    varying = found["method"].str.contains("bootstrap")
    assert varying.mean() > 0.6
    never_true = closed["note"].str.contains("|".join(NEVER_TRUE))[varying]
    assert_close(found.std_error[varying], closed.std_error[varying], 0.15, undefined=never_true)
    assert "bootstrap" not in fe.evaluate(total, interval="analytic").to_pandas()["method"][0]


@pytest.mark.parametrize("keyed", [False, True])
def test_copies_of_a_batch_get_weights_of_their_own(keyed):
    keywords = {"y_true": "amount", "y_pred": "estimate", "metrics": "mae"}
    workers = [fe.Accumulator(interval=fe.Bootstrap(2000), **keywords) for _ in range(4)]
    for number, worker in enumerate(workers):
        worker.update(ROWS, key=number if keyed else None)
    found = fe.evaluate(workers[0].merge(*workers[1:]))["mae"]
    alone = fe.evaluate(ROWS, **keywords)["mae"]
    assert found.std_error == pytest.approx(alone.std_error / 2, rel=0.1)


def test_keys_make_the_bootstrap_repeatable():
    keywords = MODELS["numbers"] | {"interval": fe.Bootstrap(100, seed=3)}
    first, second = (fe.evaluate(accumulated(*thirds(ROWS), **keywords)) for _ in range(2))
    assert np.array_equal(first["r2"].replicates, second["r2"].replicates)


@pytest.mark.parametrize("cluster", [None, "day"])
@pytest.mark.parametrize("model", ["scores", "numbers"])
def test_groups_roll_up(model, cluster):
    keywords = MODELS[model] | {"cluster": cluster}
    total = pickle.loads(pickle.dumps(accumulated(*thirds(ROWS), by=["guess", "site"], **keywords)))
    for by in ("site", ["site", "guess"], []):
        expected = fe.evaluate(ROWS, by=by or None, **keywords)
        too_few_rows = INTERVAL if model == "scores" and "guess" in by else ()
        rolled_up = fe.evaluate(total, by=by)
        assert_same(without_advice(rolled_up), without_advice(expected), 1e-6, too_few_rows)


def test_a_constant_target_stays_constant():
    batches = [{"y": [0.1] * size, "p": np.arange(size) / 7} for size in (3, 11, 5)]
    report = fe.evaluate(accumulated(*batches, y_true="y", y_pred="p"))
    assert np.isnan(report["r2"].value)
    assert "constant" in report["r2"].note


def test_weights_of_very_different_scales():
    batches = [
        {"y": [0, 1, 1], "p": [0.6, 0.6, 0.2], "w": np.array([1.0, 2, 5]) * scale}
        for scale in (1e250, 3e251, 1e-100)
    ]
    keywords = {"y_true": "y", "y_score": "p", "sample_weight": "w"}
    whole = {name: np.concatenate([batch[name] for batch in batches]) for name in "ypw"}
    assert_same(fe.evaluate(accumulated(*batches, **keywords)), fe.evaluate(whole, **keywords))
