"""A state's units: their real keys, the budget past which they are hashed, and the limits."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import fastevals as fe
from fastevals.states import accumulator, state, table
from tests.batch.cases import accumulated, thirds
from tests.checks import nonempty
from tests.samples import assert_same

SCORES = {"y_true": "y", "y_score": "p", "metrics": ["roc_auc", "brier", "recall"]}


def alike_by_day(size=6000, days=1500):
    """Near days are alike, and so are the rows of a shop."""
    random = np.random.default_rng(0)
    day, shop = random.integers(days, size=size), random.integers(15, size=size)
    risk = np.sin(day / 40) + random.normal(size=15)[shop]
    y = random.random(size) < 1 / (1 + np.exp(-risk))
    p, q = (1 / (1 + np.exp(-random.normal(y, 1, (2, size))))).round(3)
    keys = {"date": day.astype("M8[D]"), "shop": shop, "site": random.integers(3, size=size)}
    keys["weight"] = random.lognormal(shop / 10)
    return pa.table({"y": y, "p": p, "q": q, "text": keys["date"].astype(str), **keys})


ROWS = alike_by_day()
RELATED = {
    "serial": fe.Serial("date"),
    "serial text": fe.Serial("text"),
    "crossed": fe.Crossed("date", "shop"),
    "dates": "date",
    "pairs": ["date", "shop"],
}


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("kind", RELATED)
def test_thousands_of_related_clusters_give_what_the_rows_do(kind, weights):
    keywords = SCORES | {"y_score": ["p", "q"], "cluster": RELATED[kind], "sample_weight": weights}
    first, *rest = thirds(ROWS)
    stored = pickle.loads(pickle.dumps(accumulated(*rest, by="site", **keywords)))
    (fresh := fe.Accumulator(by="site", **keywords)).update(first)
    total = fresh.merge(stored)
    assert_same(fe.evaluate(total), fe.evaluate(ROWS, by="site", **keywords))
    assert_same(fe.compare(total, by=[]), fe.compare(ROWS, **keywords))


def test_related_clusters_may_be_passed_as_values():
    total, values = fe.Accumulator(metrics="brier"), {"y_true": "y", "y_score": "p"}
    for batch in ROWS.to_batches(500):
        columns = {keyword: batch[name] for keyword, name in values.items()}
        total.update(**columns, cluster=fe.Crossed(batch["date"], batch["shop"]))
    with pytest.raises(fe.InputError, match=r"Only some updates have cluster=fe\.Crossed"):
        total.update(**columns, cluster={"first": batch["date"], "second": batch["shop"]})
    named = {"y_true": "y", "y_score": {"model": "p"}, "cluster": RELATED["crossed"]}
    expected = fe.evaluate(ROWS, **named, metrics="brier")
    assert_same(fe.evaluate(fe.Accumulator(metrics="brier").merge(total)), expected)


def test_serial_and_plain_clusters_do_not_merge():
    plain, serial = (accumulated(cluster=RELATED[kind], **SCORES) for kind in ("dates", "serial"))
    with pytest.raises(fe.InputError, match="differ in clustering"):
        plain.merge(serial)


def test_a_serial_key_that_is_no_date_is_refused_by_its_own_update():
    total = fe.Accumulator(cluster=RELATED["serial text"], **SCORES)
    good = {"y": [0, 1], "p": [0.2, 0.7], "text": ["2024-03-01", "2024-03-02"]}
    total.update(good)
    with pytest.raises(fe.InputError, match="ISO date"):
        total.update(good | {"text": ["2024-03-03", "soon"]})
    assert fe.evaluate(total)["brier"].value == pytest.approx((0.2**2 + 0.3**2) / 2)


@pytest.mark.parametrize("keyed", [False, True])
def test_the_update_or_merge_that_passes_the_limit_on_units_is_refused(keyed, monkeypatch):
    settings_of = accumulator.settings_of
    monkeypatch.setattr(
        accumulator, "settings_of", lambda *given: replace(settings_of(*given), most_units=100)
    )
    keywords = SCORES | {"cluster": fe.Crossed("a", "b")}
    rows = (
        ROWS[:120]
        .append_column("a", [np.arange(120) // 5])
        .append_column("b", [np.arange(120) % 5])
    )
    total, batches = fe.Accumulator(**keywords), rows.to_batches(20)
    for number, batch in enumerate([*batches[:5], batches[0]]):
        total.update(batch, key=number if keyed else None)
    with pytest.raises(fe.InputError, match=r"up to 100 units.*would make 120"):
        total.update(batches[5], key="more" if keyed else None)
    (other := fe.Accumulator(**keywords)).update(batches[5])
    with pytest.raises(fe.InputError, match="up to 100 units"):
        total.merge(other)
    kept = pa.Table.from_batches([*batches[:5], batches[0]])
    assert_same(fe.evaluate(total), fe.evaluate(kept, **keywords))


@pytest.mark.parametrize(("most_units", "buckets"), [(500, 128), (100, 64)])
def test_past_the_budget_buckets_are_halved_alike_in_any_order(most_units, buckets, monkeypatch):
    monkeypatch.setattr(table, "MOST_UNITS", most_units)
    keywords = SCORES | {"cluster": "text", "by": "site"}
    report = fe.evaluate(accumulated(ROWS[:200], ROWS[200:3000], ROWS[3000:], **keywords))
    assert f"{buckets} buckets of clusters" in repr(report)
    assert_same(report, fe.evaluate(accumulated(ROWS[100:], ROWS[:100], **keywords)))
    for row, truth in nonempty(zip(report, fe.evaluate(ROWS, **keywords), strict=True)):
        assert row.value == pytest.approx(truth.value)
        assert row.std_error == pytest.approx(truth.std_error, rel=0.3)


def test_the_cells_of_scores_count_against_the_budget(monkeypatch):
    monkeypatch.setattr(table, "MOST_CELLS", 7000)
    ranked, means = (
        repr(fe.evaluate(accumulated(ROWS, **SCORES | {"cluster": "date", "metrics": metric})))
        for metric in ("roc_auc", "brier")
    )
    assert "buckets of clusters" in ranked
    assert "buckets" not in means


def test_few_clusters_are_never_hashed(monkeypatch):
    monkeypatch.setattr(table, "MOST_UNITS", 10)
    keywords = SCORES | {"cluster": "shop", "by": "site"}
    assert_same(fe.evaluate(accumulated(ROWS, **keywords)), fe.evaluate(ROWS, **keywords))


@pytest.mark.parametrize("metric", ["brier", "roc_auc"])
def test_very_unequal_weights_leave_a_comparison_as_wide_as_that_of_the_rows(metric):
    keywords = {"y_true": "y", "y_score": ["p", "q"], "sample_weight": "w", "metrics": metric}
    ratios = []
    for seed in range(9):
        rows = ROWS.append_column("w", [np.random.default_rng(seed).lognormal(0, 1.6, len(ROWS))])
        (stored,), (exact,) = (
            fe.compare(accumulated(rows, **keywords)),
            fe.compare(rows, **keywords),
        )
        ratios.append((stored.upper - stored.lower) / (exact.upper - exact.lower))
    assert 0.97 < np.mean(ratios) < 1.06


def test_groups_that_no_verb_could_report_are_refused_but_periods_do_not_count(monkeypatch):
    monkeypatch.setattr("fastevals.summaries.counts.tallied.MOST_GROUPS_TIMES_CLASSES", 50)
    keywords = {"y_true": "shop", "y_pred": "shop", "task": "classification", "by": "site"}
    total = accumulated(ROWS, time="date", every="month", **keywords)
    with pytest.raises(fe.InputError, match="4 groups of 15 classes are past the limit of 50"):
        total.update(ROWS[:1].drop_columns("site").append_column("site", [[3]]))
    assert total.rows == len(ROWS)


@pytest.mark.parametrize(
    ("known", "new", "message"), [(["cat", "dog"], "Cat", "letter case"), ([0, 1], -100, "-100")]
)
def test_classes_that_no_verb_would_take_are_refused_by_their_update(known, new, message):
    total = accumulated({"y": known}, y_true="y", y_pred="y")
    with pytest.raises(fe.InputError, match=message):
        total.update({"y": [new]})
    assert fe.evaluate(total)["accuracy"].value == 1


def test_the_cells_that_merges_copy_grow_as_the_updates_do(monkeypatch):
    copied, merge = [], state.Contents.merge

    def counting(parts, settings):
        copied.append(sum(part.by_group.segments.rows.sum() for part in parts))
        return merge(parts, settings)

    monkeypatch.setattr(state.Contents, "merge", counting)
    monkeypatch.setattr("fastevals.states.pile._LEAST_SIZE_TO_MERGE", 0)
    monkeypatch.setattr("fastevals.states.pile._SIZE_OF_AN_EMPTY_STATE", 0)
    rows = ROWS.drop_columns("p").append_column("p", [np.linspace(0, 1, len(ROWS))])
    total = accumulated(*rows.to_batches(100), **SCORES)
    assert (total.rows, len(total.keys)) == (6000, 60)
    with pytest.raises(fe.InputError, match="already counted"):
        total.update(rows, key=59)
    assert_same(fe.evaluate(total), fe.evaluate(rows, **SCORES))
    assert len(rows) <= sum(copied) < 4 * len(rows)
