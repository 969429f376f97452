"""Slices against the rest of the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastevals as fe
from fastevals.binding.inputs import NUMBERS
from fastevals.evidence.dataset import Dataset
from fastevals.inference import slice_gaps
from fastevals.inference.plan import Wanted
from fastevals.metrics._lookup import definition_of
from fastevals.passes import file_source
from fastevals.states import table as state_table
from fastevals.studies import _subject
from fastevals.summaries import complements
from tests.checks import assert_close, nonempty
from tests.shapes.cases import SHAPES

RNG, ROWS = np.random.default_rng(0), 3000
TABLE = pd.DataFrame(
    {
        "y": RNG.random(ROWS) < 0.4,
        "site": RNG.choice(list("abcde"), ROWS, p=[0.6, 0.2, 0.1, 0.095, 0.005]),
        "kind": RNG.choice(["x", "y", None], ROWS),
        "new": RNG.random(ROWS) < 0.3,
        "size": RNG.lognormal(size=ROWS),
        "weight": RNG.lognormal(0, 0.5, ROWS),
        "count": RNG.integers(1, 3, ROWS),
        "day": RNG.integers(0, 60, ROWS),
        "shop": np.arange(ROWS) % 23,
    }
)
SKILL = np.where(TABLE["site"] == "c", 0, 2) * (TABLE["y"] - 0.5)
TABLE["p"] = (1 / (1 + np.exp(-SKILL - RNG.normal(size=ROWS)))).round(2).clip(0.01, 0.99)
COLUMNS = {"y_true": "y", "y_score": "p"}
DESIGNS = [{}, {"sample_weight": "weight"}, {"count": "count"}, {"cluster": "day"}]


def rows_in(name):
    terms = (term.split("=") for term in name.split(" & "))
    return np.all([TABLE[c].fillna("(missing)").astype(str) == value for c, value in terms], axis=0)


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "".join(design))
def test_a_gap_is_the_slice_less_the_rest(design):
    options = COLUMNS | design | {"metrics": ["roc_auc", "average_precision", "brier", "f1", "ks"]}
    gaps = fe.slices(TABLE, by=["site", "kind", "new"], depth=2, min_rows=100, **options)
    for name in nonempty(sorted(set(gaps.to_arrow()["slice"].to_pylist()))[::3]):
        inside, rest = (
            fe.evaluate(TABLE[rows], **options) for rows in (rows_in(name), ~rows_in(name))
        )
        for expected, other in zip(inside, rest, strict=True):
            row = gaps.get(expected.metric, slice=name)
            assert_close(
                [row.value, row.lower, row.upper, row.n, row.gap],
                [
                    expected.value,
                    expected.lower,
                    expected.upper,
                    expected.n,
                    expected.value - other.value,
                ],
                1e-9,
                1e-12,
            )


def assert_same_gaps(found, expected, tolerance):
    """The tolerance is a share of the interval."""
    found, expected = (
        gaps.to_pandas().set_index(["slice", "metric"]) for gaps in (found, expected)
    )
    assert sorted(found.index) == sorted(expected.index)
    found, width = found.loc[expected.index], expected["gap_upper"] - expected["gap_lower"]
    assert found["n"].equals(expected["n"])
    for column in ("gap", "gap_lower", "gap_upper"):
        assert_close(found[column] / width, expected[column] / width, 1e-9, tolerance)


def assert_rests_are_those_of_rows(monkeypatch, table, tolerance=1e-8, **options):
    """Against a pass over the rows for each slice."""
    found = fe.slices(table, **options)
    monkeypatch.setattr(slice_gaps, "complements", lambda *_: ())
    assert_same_gaps(found, fe.slices(table, **options), tolerance)


CLUSTERED = [
    {"cluster": "day", "sample_weight": "weight"},
    {"cluster": fe.Serial("day"), "count": "count"},
    {"cluster": fe.Crossed("day", "shop")},
]


@pytest.mark.parametrize("design", DESIGNS + CLUSTERED, ids=str)
def test_rests_from_sums_are_those_of_the_rows(design, monkeypatch):
    monkeypatch.setattr(complements, "_MOST_SUMS_AT_ONCE", 500 if "cluster" in design else 10)
    metrics = ["log_loss", "observed_to_expected", "mcc", "f1_macro"]
    metrics += [] if "cluster" in design else ["roc_auc", "gini"]
    assert_rests_are_those_of_rows(
        monkeypatch, TABLE, by="site", metrics=metrics, **COLUMNS, **design
    )


@pytest.mark.parametrize(("design", "tolerance"), [({}, 1e-8), *((d, 0.01) for d in CLUSTERED)])
def test_a_slice_whose_scores_lie_apart_does_not_narrow_its_gap(design, tolerance, monkeypatch):
    table = TABLE.assign(p=TABLE["p"] + 2 * (TABLE["site"] == "b"))
    assert_rests_are_those_of_rows(monkeypatch, table, tolerance, by="site", **COLUMNS, **design)


@pytest.mark.parametrize("design", [{}, {"cluster": "day"}], ids=str)
def test_a_wild_error_in_a_slice_leaves_its_rest_exact(design):
    errors = np.where(np.arange(ROWS) == np.argmax(TABLE["site"] == "c"), 1e15, TABLE["size"])
    table = TABLE.assign(zero=0.0, error=errors)
    options = {"y_true": "zero", "y_pred": "error", "metrics": "mae", **design}
    groups = Dataset(table, {"y_true": "zero", "y_pred": "error", **design}).grouped("site")
    (measure,) = groups.measures([Wanted("error", definition_of("mae"), NUMBERS)])
    ((_, rests),) = complements.complements(measure.summary, measure.metric.statistic)
    expected = fe.evaluate(table[table["site"] != "c"], **options)["mae"]
    of_rests = measure._replace(summary=rests)
    found = of_rests.value(), np.sqrt(of_rests.influence().spread().variance)
    assert_close([column[2, 0, 0] for column in found], [expected.value, expected.std_error])


@pytest.mark.parametrize(
    "scores", [np.full(ROWS, 0.3), TABLE["y"] + TABLE["p"]], ids=["tied", "apart"]
)
def test_weights_leave_an_auc_that_cannot_vary_its_interval(scores, monkeypatch):
    table, options = TABLE.assign(p=scores), COLUMNS | {"sample_weight": "weight"}
    row = fe.slices(table, by="site", **options).get("roc_auc", slice="site=b")
    expected = fe.evaluate(table[table["site"] == "b"], metrics="roc_auc", **options)["roc_auc"]
    assert_close([row.lower, row.upper], [expected.lower, expected.upper])
    # Rounding decides which side of an equal slice faces its rest.
    assert_rests_are_those_of_rows(monkeypatch, table, 0.01, by="site", **options)


def test_a_slice_with_all_the_positives_has_no_gap():
    table = TABLE.assign(y=TABLE["y"] & (TABLE["site"] == "b"))
    row = fe.slices(table, by="site", sample_weight="weight", **COLUMNS).get(
        "roc_auc", slice="site=b"
    )
    assert (row.value > 0.8, np.isnan(row.gap), row.note) == (
        True,
        True,
        "the other rows have no value",
    )


@pytest.fixture
def as_long_files(tmp_path, monkeypatch):
    """The later file has a further site."""

    def written(table):
        first = (table["site"] != "d") & (table.index < ROWS // 2)
        table[first].to_parquet(tmp_path / "0.parquet")
        table[~first].to_parquet(tmp_path / "1.parquet")
        monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 0)
        monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", ROWS // 3)
        return tmp_path

    return written


@pytest.mark.parametrize("design", [{"count": "count"}, CLUSTERED[0]], ids=str)
def test_long_files_are_cut_and_measured_as_memory_is(design, as_long_files):
    table = TABLE.assign(
        size=TABLE["size"].mask(TABLE["shop"] == 0),
        age=TABLE["day"].astype("Int64").mask(TABLE["new"]),
    )
    options = COLUMNS | design | {"by": ["site", "size", "age"], "metrics": ["roc_auc", "f1"]}
    expected = fe.slices(table, **options)
    assert_same_gaps(fe.slices(as_long_files(table), **options), expected, 1e-8)


@pytest.mark.parametrize("design", [{}, {"cluster": "day"}], ids=str)
def test_a_state_in_bins_has_gaps_that_hold_those_of_the_rows(design):
    table = TABLE.assign(p=TABLE["p"] + TABLE["size"] / 1000)
    options = COLUMNS | design | {"by": "site", "metrics": "roc_auc"}
    state = fe.Accumulator(max_scores=1500, **options)
    state.update(table)
    found, expected = fe.slices(state, by="site"), fe.slices(table, **options)
    assert_same_gaps(found, expected, 0.15)
    for row in nonempty(expected):
        binned = found.get("roc_auc", slice=row.slice)
        assert binned.gap != row.gap
        assert binned.gap_lower < row.gap_lower < row.gap_upper < binned.gap_upper


def test_buckets_do_not_make_a_small_slice_surer(monkeypatch):
    """Its 40 users lack the rare, large losses that one user in fifty has."""
    random, user = np.random.default_rng(1), np.arange(8000)
    loss = random.exponential(size=8000) + 60 * (user % 50 == 49)
    table = {"loss": loss, "user": user, "site": np.where(user < 40, 0, 1 + user % 2)}
    options = {"outcome": "loss", "direction": "lower", "cluster": "user", "by": "site"}
    monkeypatch.setattr(state_table, "MOST_UNITS", 2000)
    state = fe.Accumulator(**options)
    state.update(table)
    assert_same_gaps(fe.slices(state, by="site"), fe.slices(table, **options), 0.1)


def test_buckets_of_rows_do_not_make_a_small_slice_surer():
    """An average over outputs has its variance from buckets, and 300 rows fill most of those."""
    random, row = np.random.default_rng(1), np.arange(20_000)
    error = random.exponential(size=(2, len(row))) + 60 * ((row % 100 == 99) & (row >= 300))
    table = {"a": 0.0 * row, "b": 0.0 * row, "pa": error[0], "pb": error[1]}
    table["site"] = np.where(row < 300, 0, 1 + row % 2)
    options = {"y_true": ["a", "b"], "y_pred": ["pa", "pb"], "metrics": "mae_macro", "by": "site"}
    state = fe.Accumulator(**options)
    state.update(table)
    assert_same_gaps(fe.slices(state, by="site"), fe.slices(table, **options), 0.15)


def test_a_state_is_sliced_only_by_its_own_columns():
    state = fe.Accumulator(by="site", **COLUMNS)
    state.update(TABLE)
    with pytest.raises(fe.InputError, match="again with that column in by"):
        fe.slices(state, by="kind")


def test_the_test_is_near_welchs():
    grades, group = RNG.normal(size=4000), np.arange(4000) % 4
    for row in nonempty(fe.slices(outcome=grades, direction="higher", by=group)):
        inside = group == int(row.slice[-1])
        welch = stats.ttest_ind(grades[inside], grades[~inside], equal_var=False)
        assert_close([row.gap_lower, row.gap_upper], welch.confidence_interval(), atol=0.003)
        assert_close(row.p_value, welch.pvalue, atol=0.02)


def test_slices_that_share_clusters_are_compared_within_them():
    day, group = np.arange(4000) // 40, np.arange(4000) % 4
    grades = RNG.normal(size=100)[day] + 0.1 * RNG.normal(size=4000) - 0.05 * (group == 2)
    worst, *_ = fe.slices(outcome=grades, direction="higher", by=group, cluster=day)
    assert (worst.slice, worst.verdict) == ("by=2", "worse")
    assert worst.gap_upper - worst.gap_lower < (worst.upper - worst.lower) / 5


def test_the_spoilt_slice_is_first_and_the_small_one_is_counted():
    gaps = fe.slices(TABLE, by=["kind", "site"], **COLUMNS)
    worst, *_ = gaps
    assert (worst.slice, worst.metric, worst.verdict, gaps.too_small) == (
        "site=c",
        "roc_auc",
        "worse",
        1,
    )
    assert np.all(np.diff(gaps.to_arrow()["gap"]) >= 0)
    assert "kind=(missing)" in gaps.to_arrow()["slice"].to_pylist()
    assert "too small, and are left out: 1" in str(gaps)
    assert gaps.plot().get_yticklabels()[0].get_text() == "site=c"
    assert gaps.check("gap(roc_auc) >= -0.1").verdict == "fail"
    assert gaps.check("gap(roc_auc)[slice=site=a] >= -0.1").verdict == "pass"


def test_numbers_are_cut_at_their_quartiles():
    size = np.append(np.arange(200.0), [np.nan] * 40)
    gaps = fe.slices(outcome=np.arange(240), direction="higher", by={"size": size})
    names = ["0 to 49", "50 to 99", "100 to 149", "150 to 199", "(missing)"]
    assert [(row.slice, row.n) for row in gaps] == [
        (f"size={n}", 40 if "(" in n else 50) for n in names
    ]


def test_disparity_allows_for_the_pick():
    gaps = fe.slices(TABLE, by=["site", "kind"], **COLUMNS)
    site, kind = gaps.disparity
    values = [row.value for row in gaps if row.slice.startswith("site")]
    assert (site.column, site.lowest, site.value) == ("site", "site=c", max(values) - min(values))
    assert 0.3 < site.lower < site.value < site.upper
    assert kind.lower == 0 < kind.value


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_has_slices(name):
    table, columns, metrics = SHAPES[name]
    table = table.assign(third=table["unit"] % 3)
    gaps = fe.slices(table, by="third", metrics=metrics, **columns)
    inside, rest = (
        fe.evaluate(rows, metrics=metrics, **columns)
        for _, rows in table.groupby(table["third"] > 0)
    )
    for expected, other in zip(nonempty(inside), rest, strict=True):
        row = gaps.get(expected.metric, model=expected.model, label=expected.label, slice="third=0")
        assert_close(
            [row.value, row.gap], [expected.value, expected.value - other.value], 1e-9, 1e-12
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 3}, "depth is 1 or 2"),
        ({"min_rows": 5000}, "None of the 5 slices has 5,000 rows"),
        ({"by": "sight"}, "sight"),
        ({"by": None}, "by must name"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.slices(TABLE, **COLUMNS | {"by": "site"} | options)


def test_a_slice_of_all_the_rows_has_no_gap():
    (row,) = fe.slices(TABLE, by=np.zeros(ROWS), **COLUMNS)
    assert (np.isnan(row.gap), row.verdict, row.note) == (
        True,
        "unclear",
        "the other rows have no value",
    )


@pytest.mark.parametrize("weights", [{}, {"sample_weight": "weight"}])
@pytest.mark.parametrize("column", ["size", "few_left"])
def test_numbers_are_cut_as_if_counted_rows_were_repeated(column, weights):
    table = TABLE.head(300).assign(count=lambda t: np.where(t["size"] < 0.5, 9, t["day"] % 2))
    table["few_left"] = np.where(table["count"] > 0, table["day"] % 5, table["day"])
    asked = COLUMNS | weights | {"by": column, "metrics": "brier"}
    counted = fe.slices(table, count="count", **asked)
    repeated = fe.slices(table.loc[table.index.repeat(table["count"])], **asked)
    assert [(row.slice, row.n) for row in counted] == [(row.slice, row.n) for row in repeated]
    assert_close([row.gap for row in counted], [row.gap for row in repeated])


def test_too_many_slices_are_refused_before_any_is_measured():
    def never(y_true, y_pred):
        raise AssertionError("measured")

    ids = np.arange(100_001)
    by = {"half": ids % 2, "id": ids.astype(str)}
    metric = fe.metrics.mean_of("never", never, direction="lower")
    with pytest.raises(fe.InputError, match="over 100,000 slices"):
        fe.slices(y_true=ids / 2, y_pred=ids / 3, by=by, metrics=metric, min_rows=1)


def shops(right_in_kiosk):
    """Five classes, of which the kiosk has three. Elsewhere nine rows in ten are right."""
    random, shop = np.random.default_rng(3), np.repeat(["kiosk", "mall", "web"], 1500)
    truth = random.integers(np.where(shop == "kiosk", 3, 5))
    right = random.random(len(shop)) < np.where(shop == "kiosk", right_in_kiosk, 0.9)
    prediction = np.where(right, truth, (truth + random.integers(1, 5, len(shop))) % 5)
    return {"y_true": truth, "y_pred": prediction, "by": {"shop": shop}}


@pytest.mark.parametrize("metric", ["f1_macro", "recall_macro", "precision_macro"])
@pytest.mark.parametrize("labels", [None, range(5), range(12)])
def test_a_slice_is_not_worse_for_lacking_classes(metric, labels):
    found = fe.slices(**shops(0.9), labels=labels, metrics=metric)
    assert [row.verdict for row in found] == ["unclear"] * 3
    assert [row.lower for row in found.disparity] == [0]


@pytest.mark.parametrize("metric", ["f1_macro", "balanced_accuracy"])
def test_a_slice_that_lacks_classes_can_still_be_worse(metric):
    found = fe.slices(**shops(0.3), metrics=metric)
    worst, *_ = found
    assert (worst.slice, worst.verdict) == ("shop=kiosk", "worse")
    assert 0 < worst.gap_upper - worst.gap - 2 / 5 < 0.05


def test_a_batch_may_lack_every_number_of_a_column(as_long_files):
    table = TABLE.assign(late=TABLE["size"].where(TABLE.index >= ROWS // 2))
    options = COLUMNS | {"by": "late", "metrics": "brier"}
    expected = fe.slices(table, **options)
    assert_same_gaps(fe.slices(as_long_files(table), **options), expected, 1e-8)
