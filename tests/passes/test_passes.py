"""What can be read twice gives the numbers of its rows in memory."""

import pickle
from functools import partial

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

import fastevals as fe
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import Codes, Grouping
from fastevals.inference.plan import plan
from fastevals.metrics._lookup import definitions_of
from fastevals.passes import cell_totals
from fastevals.passes.evidence import StreamedEvidence
from fastevals.passes.source import Rereadable
from fastevals.studies import _subject, _without_rows
from fastevals.summaries.rankings import in_passes
from tests.checks import assert_close

RANKING = ["roc_auc", "average_precision", "partial_auc(0.2)"]
NUMBERS = ["value", "std_error", "lower", "upper", "p_value"]
DESIGNS = {
    "rows": {},
    "by": {"by": ["site", "shift"]},
    "weights": {"sample_weight": "weight"},
    "counts": {"count": "count", "by": "site"},
    "clusters": {"cluster": "user"},
    "all": {"by": "site", "sample_weight": "weight", "count": "count", "cluster": "user"},
}
MODELS = {
    "scores": {"y_true": "y", "y_score": ["old", "new"]}
    | {"metrics": [*RANKING, "log_loss", "f1", "accuracy", "cost(fp=1, fn=3)"]},
    "classes": {"y_true": "class", "y_pred": ["guess", "better"]}
    | {"metrics": ["recall", "f1_macro", "mcc"]},
    "numbers": {"y_true": "amount", "y_pred": ["old", "new"]}
    | {"metrics": ["mse", "rmse", "r2", "sse", "pearson", "max_error"]},
    "probabilities": {
        "y_true": "class",
        "y_proba": {"one": dict(zip("abc", "pqr", strict=True))}
        | {"two": dict(zip("abc", "qpr", strict=True))},
        "metrics": ["roc_auc", "average_precision", "brier", "top_k_accuracy(2)"],
    },
}


class Partitions(Rereadable):
    """As on a cluster: the scan and its results are pickled."""

    def __init__(self, table, most_bytes=10**7, partitions=3):
        self.table, self.most_bytes, self.partitions, self.passes = table, most_bytes, partitions, 0

    def scan(self, scan, names, doing):
        self.passes += 1
        batches = self.table.select(names).to_batches(max(len(self.table) // 7, 1))
        parts = np.array_split(np.arange(len(batches)), self.partitions)
        return scan.merge(
            _sent(_sent(scan).of_partition(number, [pa.table(batches[k]) for k in part]))
            for number, part in enumerate(parts)
        )


def _sent(value):
    return cloudpickle.loads(cloudpickle.dumps(value))


def predictions(size, share=0.3):
    random = np.random.default_rng(0)
    user = random.integers(size // 8, size=size)
    effect = random.normal(size=size)[user]
    y, label = random.random(size) < share, random.integers(3, size=size)
    old, new = (1 / (1 + np.exp(-k * y - effect - random.normal(size=size))) for k in (1, 1.3))
    chances = random.dirichlet([1, 1, 1], size) + 0.3 * np.eye(3)[label]
    guesses = (np.where(random.random(size) < k, label, (label + 1) % 3) for k in (0.6, 0.7))
    return pa.table(
        {"y": y, "old": old.round(3), "new": new, "amount": new + random.normal(size=size)}
        | {"user": np.char.add("u", user.astype(str)), "shift": random.random(size) < 0.5}
        | {"site": np.sort(random.integers(3, size=size))}
        | {"weight": random.gamma(2, size=size) * np.geomspace(1, 30, size) * 1e6}
        | {"count": random.integers(4, size=size)}
        | dict(zip("pqr", chances.T / 1.3, strict=True))
        | dict(
            zip(["class", "guess", "better"], np.array([*"abc"])[[label, *guesses]], strict=True)
        )
    )


ROWS = predictions(3000)


def assert_alike(streamed, in_memory, rtol=1e-9):
    assert streamed._title == in_memory._title
    streamed, in_memory = streamed.to_arrow(), in_memory.to_arrow()
    maximum = np.array(in_memory["metric"]) == "max_error"
    # Their warning of heavy tails is approximate once sums have been merged.
    several_means = np.isin(in_memory["metric"], ["r2", "pearson"])
    for name in in_memory.column_names:
        if name in (*NUMBERS, "p_adjusted"):
            tolerance = 1e-12 if name == "value" else rtol
            assert_close(streamed[name], in_memory[name], tolerance, 1e-12, undefined=maximum)
        else:
            exact = ~several_means if name == "note" else np.ones(len(maximum), bool)
            assert streamed[name].filter(exact).equals(in_memory[name].filter(exact)), name


@pytest.mark.slow
@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", MODELS)
def test_every_number_is_that_of_the_rows(kind, design, verb):
    keywords = MODELS[kind] | DESIGNS[design]
    assert_alike(verb(Partitions(ROWS), **keywords), verb(ROWS, **keywords))


THREE = MODELS["scores"] | {"y_score": ["old", "new", "p"], "metrics": ["roc_auc", "brier", "f1"]}


@pytest.mark.parametrize("design", ["rows", "counts", "weights", "all"])
@pytest.mark.parametrize(
    "verb",
    [fe.leaderboard, partial(fe.compare, all_pairs=True), partial(fe.compare, baseline="new")],
    ids=["leaderboard", "all pairs", "baseline"],
)
def test_one_pass_sets_all_the_models_against_each_other(verb, design):
    keywords, source = THREE | DESIGNS[design], Partitions(ROWS)
    assert_alike(verb(source, **keywords), verb(ROWS, **keywords))
    assert source.passes == 3 + ("by" in keywords)


@pytest.mark.parametrize("design", ["rows", "all"])
@pytest.mark.parametrize("kind", ["scores", "classes"])
def test_agreement_is_that_of_the_rows_without_spearman(kind, design):
    keywords = MODELS[kind] | DESIGNS[design] | {"metrics": "accuracy"}
    comparison = fe.compare(source := Partitions(ROWS), **keywords)
    unasked, passes = pickle.loads(pickle.dumps(comparison)), source.passes
    streamed, in_memory = comparison.agreement.to_arrow(), fe.compare(ROWS, **keywords).agreement
    in_memory = in_memory.to_arrow().filter(~pc.starts_with(pc.field("metric"), "spearman"))
    assert streamed["metric"].equals(in_memory["metric"])
    for column in NUMBERS[:4]:
        assert_close(streamed[column], in_memory[column], 1e-9)
    assert source.passes == passes + 1 + ("cluster" in keywords)
    assert pickle.loads(pickle.dumps(comparison)).agreement.to_arrow().equals(streamed)
    with pytest.raises(fe.InputError, match="before pickling"):
        _ = unasked.agreement


class Between(Grouping):
    """Thirds of the range of the amounts, without the rows outside it. Users may be the units."""

    def __init__(self, low, high, names_units):
        self.low, self.high, self.names_units = low, high, names_units

    def codes(self, rows):
        share = (rows.further("by", "amount")["amount"].values - self.low) / (self.high - self.low)
        return Codes.of_numbers(np.where((share >= 0) & (share < 1), share * 3, -1).astype(int), 3)

    def units(self, rows):
        return rows.further("by", "user")["user"]


@pytest.mark.parametrize("names_units", [False, True])
@pytest.mark.parametrize("design", [{}, {"sample_weight": "weight", "count": "count"}])
def test_groupings_share_the_passes_and_know_their_overlap(design, names_units):
    columns, metrics = {"y_true": "y", "y_score": "new", **design}, ["roc_auc", "brier", "f1"]
    source = Partitions(ROWS.sort_by("amount"))  # so that some batches have no row of a grouping
    settings = _without_rows.batch_settings(columns, definitions_of(metrics), None, "analytic")
    found = []
    for evidence in StreamedEvidence(source, settings, ["amount", "user"]), Dataset(ROWS, columns):
        wanted = plan(evidence.problem, settings.metrics).wanted
        groupings = [Between(-1, 2, names_units), Between(-0.5, 3, names_units)]
        first, second = evidence.measures(wanted, groupings)
        errors = [m.influence().spread().variance for m in first.measures + second.measures]
        found.append([*errors, *evidence.correlations(first, second, np.array([0, 0, 1]))])
    assert_close(*map(np.array, found), 1e-9)
    assert np.min(found[0][-3:]) > 0.05
    assert source.passes == 5


@pytest.mark.parametrize("design", DESIGNS)
def test_scores_that_do_not_fit_are_taken_a_range_at_a_time(design):
    keywords, roomy = MODELS["scores"] | DESIGNS[design], Partitions(ROWS)
    tight = Partitions(ROWS, most_bytes=40_000 if DESIGNS[design].keys() - {"cluster"} else 9000)
    assert_alike(fe.evaluate(tight, **keywords), fe.evaluate(ROWS, **keywords))
    fe.evaluate(roomy, **keywords)
    assert tight.passes >= roomy.passes + 2


def test_the_usual_call_takes_two_passes():
    fe.evaluate(source := Partitions(ROWS), y_true="y", y_score=["old", "new"])
    assert source.passes == 2


def test_the_smaller_class_is_sorted_where_precision_allows():
    rows, keywords = predictions(3000, share=0.95), {"y_true": "y", "y_score": "new"}
    for metric, passes in (("roc_auc", range(3, 4)), ("average_precision", range(10, 40))):
        source = Partitions(rows, most_bytes=6000)
        streamed = fe.evaluate(source, **keywords, metrics=metric)
        assert_alike(streamed, fe.evaluate(rows, **keywords, metrics=metric))
        assert source.passes in passes


SCORES = st.sampled_from([-np.inf, -1.0, -0.0, 0.0, 5e-324, 0.5, 1 - 2**-53, 1.0, np.inf])


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.booleans(), SCORES | st.floats(0, 1), st.floats(0.1, 9)), min_size=2),
    st.sampled_from([1, 10**6]),
    st.booleans(),
)
def test_ties_and_infinities_fall_in_any_range(rows, most_bytes, weighted):
    y, score, weight = map(np.array, zip(*rows, (True, 0.5, 1), (False, 0.5, 1), strict=True))
    source = Partitions(pa.table({"y": y, "score": score, "weight": weight}), most_bytes)
    keywords = {"y_true": "y", "y_score": "score", "sample_weight": "weight" if weighted else None}
    report = fe.evaluate(source, **keywords, metrics=[*RANKING, "ks"], interval=None)
    ranks, weight = np.unique(score, return_inverse=True)[1], weight if weighted else None
    fpr, tpr, _ = reference.roc_curve(y, ranks, sample_weight=weight)
    expected = [
        reference.roc_auc_score(y, ranks, sample_weight=weight),
        reference.average_precision_score(y, ranks, sample_weight=weight),
        reference.roc_auc_score(y, ranks, sample_weight=weight, max_fpr=0.2),
        np.abs(tpr - fpr).max(),
    ]
    assert_close([estimate.value for estimate in report], expected, 1e-11, 1e-13)


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
@pytest.mark.parametrize("design", ["rows", "all"])
def test_a_thinned_curve_leaves_values_exact_and_errors_close(design, verb, monkeypatch):
    monkeypatch.setattr(in_passes, "_STEPS", 1)
    rows, keywords = predictions(60_000), MODELS["scores"] | DESIGNS[design] | {"metrics": RANKING}
    streamed, in_memory = (verb(data, **keywords).to_arrow() for data in (Partitions(rows), rows))
    assert_close(streamed["value"], in_memory["value"], 1e-10)
    assert_close(streamed["std_error"], in_memory["std_error"], 1e-2)
    assert not np.allclose(streamed["std_error"], in_memory["std_error"], rtol=1e-12, atol=0)


def test_clusters_past_the_room_for_them_are_joined_at_random(monkeypatch):
    monkeypatch.setattr(cell_totals, "MOST_UNIT_BYTES", 1)
    rows, keywords = predictions(60_000), MODELS["scores"] | DESIGNS["clusters"]
    streamed, in_memory = (fe.evaluate(data, **keywords) for data in (Partitions(rows), rows))
    assert streamed._context.clusters <= 1024
    assert_close(streamed.to_arrow()["value"], in_memory.to_arrow()["value"], 1e-12)
    assert_close(streamed.to_arrow()["std_error"], in_memory.to_arrow()["std_error"], 0.1)


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
@pytest.mark.parametrize("design", ["rows", "weights", "clusters"])
def test_a_bootstrap_has_exact_values_and_the_spread_of_the_rows(design, verb):
    keywords = MODELS["scores"] | DESIGNS[design] | {"interval": fe.Bootstrap(600)}
    keywords["metrics"] = ["roc_auc", "ks", "brier", "f1"]
    streamed, in_memory = (verb(data, **keywords).to_arrow() for data in (Partitions(ROWS), ROWS))
    assert_close(streamed["value"], in_memory["value"], 1e-10)
    assert_close(streamed["std_error"], in_memory["std_error"], 0.2)


@pytest.mark.parametrize("column", ["y", "new", "user", "site"])
def test_a_source_that_changes_between_passes_is_refused(column):
    class Changing(Partitions):
        def scan(self, *arguments):
            scanned, values = super().scan(*arguments), np.array(ROWS[column])
            values = np.roll(values, 1)  # the same values, in other rows
            self.table = ROWS.drop_columns(column).append_column(column, pa.array(values))
            return scanned

    with pytest.raises(fe.InputError, match="changed between two passes"):
        fe.evaluate(Changing(ROWS), y_true="y", y_score="new", by="site", cluster="user")


def test_dropped_rows_are_counted_in_every_pass_alike():
    holes = pa.array(np.array(ROWS["count"]), mask=np.arange(len(ROWS)) < 900)
    rows = ROWS.append_column("holes", holes)
    keywords = {"y_true": "y", "y_score": "new", "cluster": "holes", "missing": "drop"}
    streamed = fe.evaluate(Partitions(rows), **keywords, metrics=RANKING)
    assert streamed.dropped == 900
    assert_alike(streamed, fe.evaluate(rows, **keywords, metrics=RANKING))


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
def test_a_long_file_with_many_clusters_matches_its_rows(verb, tmp_path, monkeypatch):
    monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 1000)
    monkeypatch.setattr(_without_rows, "MOST_SCORES", 20_000)
    rows, keywords = predictions(80_000), {"y_true": "y", "y_score": ["old", "new"]}
    pq.write_table(rows, path := tmp_path / "rows.parquet")
    assert_alike(verb(path, **keywords, cluster="user"), verb(rows, **keywords, cluster="user"))


def test_a_perfect_score_rests_on_the_clusters_of_its_class():
    keywords = {"y_true": "class", "y_pred": "class", "cluster": "user", "by": "site"}
    keywords |= {"metrics": ["recall", "accuracy", "mcc"], "sample_weight": "weight"}
    assert_alike(fe.evaluate(Partitions(ROWS), **keywords), fe.evaluate(ROWS, **keywords))


def test_outcomes_that_all_pass_rest_on_the_effective_clusters():
    rows = ROWS.append_column("passed", pa.array(np.ones(len(ROWS))))
    keywords = {"outcome": "passed", "cluster": "user", "sample_weight": "weight", "by": "site"}
    assert_alike(fe.evaluate(Partitions(rows), **keywords), fe.evaluate(rows, **keywords))
