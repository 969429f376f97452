"""The closed forms of `ks` and `median_ae`, and the replicates that they draw when read."""

import gc
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import fastevals as fe
from fastevals.metrics._catalogue import NAMED
from fastevals.summaries.rankings.quantiles import Quantile
from fastevals.summaries.rankings.summary import Ranking
from tests.checks import assert_close, nonempty
from tests.passes.test_passes import Partitions
from tests.samples import assert_alike, columns, rows_of

KINDS = {"ks": "scores", "median_ae": "numbers"}
RANDOM = np.random.default_rng(0)
DESIGNS = {
    "rows": {},
    "weights": {"sample_weight": RANDOM.lognormal(size=400)},
    "counts": {"count": RANDOM.integers(1, 4, 400).astype(float)},
    "clusters": {"cluster": RANDOM.integers(40, size=400)},
}


def of_errors(errors, metrics="median_ae", **keywords):
    (estimate,) = fe.evaluate(y_true=0.0 * errors, y_pred=errors, metrics=metrics, **keywords)
    return estimate


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_quantile_of_independent_rows_takes_the_binomial_order_statistics(share):
    quantile = replace(NAMED["median_ae"], statistic=Quantile(share=share))
    ranks = np.random.default_rng(0).permutation(1001) + 1.0
    estimate = of_errors(ranks, fe.metrics.Metric(quantile))
    lower, upper = stats.quantile_test(ranks, p=share).confidence_interval()
    assert_close([estimate.lower, estimate.upper], [lower, upper], atol=1)
    assert_close(estimate.std_error, stats.binom(1001, share).std(), 0.01)
    assert (estimate.method, estimate.note) == ("woodruff", "")


ERRORS = {
    "distinct": lambda draws: draws,
    "sorted": np.sort,
    "some ties": lambda draws: draws.round(3),
    "heavy ties": np.round,
    "two halves": lambda draws: np.arange(len(draws)) % 2 * 1.0,
    "constant": np.ones_like,
    "in step with the sample": lambda draws: draws + 9 * (np.arange(len(draws)) % 5 == 0),
}


@pytest.mark.parametrize("rows", [1, 2, 7, 1000, 41_000])
@pytest.mark.parametrize("kind", ERRORS)
def test_selection_gives_the_numbers_of_a_full_sort(kind, rows):
    errors = ERRORS[kind](np.random.default_rng(0).exponential(size=rows))
    for share, level in [(0.5, 0.95), (0.5, 1 - 1e-15), (0.9, 0.8), (1e-4, 0.95), (0.9999, 0.95)]:
        quantile = replace(NAMED["median_ae"], statistic=Quantile(share=share))
        selected, by_sort = (
            of_errors(errors, fe.metrics.Metric(quantile), level=level, count=count)
            for count in (None, np.ones(rows))
        )
        assert_close(selected.value, np.quantile(errors, share, method="averaged_inverted_cdf"))
        assert selected.note == by_sort.note
        for column in ("std_error", "lower", "upper") if rows > 1 else ():
            assert_close(getattr(selected, column), getattr(by_sort, column))


def test_copies_of_a_row_in_one_cluster_count_once():
    errors = np.random.default_rng(0).exponential(size=201)
    once, copied = of_errors(errors), of_errors(errors.repeat(5), cluster=np.arange(201).repeat(5))
    assert (copied.lower, copied.upper) == (once.lower, once.upper)
    assert_close(copied.std_error, once.std_error)


def test_clusters_that_split_evenly_are_no_better_than_rows():
    errors = np.arange(1.0, 201)
    paired = of_errors(errors, cluster=np.arange(200) % 100)
    # The share 0.5 ± 1.984 √(0.25 / 200), with t on 99 degrees, is 85.97 to 114.03 rows.
    assert (paired.lower, paired.upper) == (86, 115)


@pytest.mark.parametrize(("sizes", "ends"), [((45, 10, 45), (1, 3)), ((30, 40, 30), (2, 2))])
def test_a_tie_ends_the_interval_only_if_it_spans_the_shares(sizes, ends):
    estimate = of_errors(np.repeat([1.0, 2, 3], sizes))
    assert (estimate.lower, estimate.upper) == ends
    assert ("no variation" in estimate.note) == (ends == (2, 2))


def test_too_few_rows_to_bound_a_median_are_noted():
    estimate = of_errors(np.array([1.0, 2, 4]))
    assert (estimate.lower, estimate.upper) == (1, 4)
    assert "most extreme row" in estimate.note
    assert np.isnan(of_errors(np.ones(1)).lower)


@pytest.mark.parametrize("sign", [1, -1])
def test_ks_has_the_variance_of_two_shares_at_the_widest_gap(sign):
    y, score = columns("scores", 2000).values()
    score = sign * score
    test = stats.ks_2samp(score[y == 1], score[y == 0], method="asymp")
    below = [score[y == label] <= test.statistic_location for label in (0, 1)]
    error = np.hypot(*map(stats.sem, below))
    noise, z = sum(1 / len(each) for each in below), stats.norm.ppf((1 + test.statistic) / 2)
    bias, reach = noise ** (2 / 3) * np.cbrt(stats.norm.pdf(z) / (2 * z)), 1.959964 * error
    ks = fe.evaluate(y_true=y, y_score=score, metrics="ks")["ks"]
    assert_close(ks.std_error, error)
    assert_close([ks.lower, ks.upper], test.statistic + np.array([-bias - reach, reach]), 1e-3)


def test_ks_of_a_perfect_or_constant_score_has_an_interval():
    y = np.arange(400) % 2
    perfect, constant = fe.evaluate(y_true=y, y_score={"a": 1.0 * y, "b": 0.0 * y}, metrics="ks")
    assert 0.95 < perfect.lower < perfect.upper == 1
    assert 0 == constant.lower < constant.upper < 0.05


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("metric", KINDS)
def test_each_group_has_the_interval_of_its_rows(metric, design):
    rows, group = columns(KINDS[metric], 400) | DESIGNS[design], np.arange(400) % 3
    for estimate in nonempty(fe.evaluate(**rows, metrics=metric, by={"part": group})):
        alone = fe.evaluate(**rows_of(rows, group == estimate.part), metrics=metric)[metric]
        for column in ("value", "std_error", "lower", "upper"):
            assert_close(getattr(estimate, column), getattr(alone, column))


@pytest.mark.parametrize("design", DESIGNS)
def test_rows_states_and_passes_agree_on_ks(design):
    table = pa.table(columns("scores", 400) | DESIGNS[design])
    keywords = {name: name for name in table.column_names} | {"metrics": "ks"}
    state = fe.Accumulator(**keywords)
    state.update(table)
    for report in (fe.evaluate(state), fe.evaluate(Partitions(table), **keywords)):
        assert_alike(report, fe.evaluate(table, **keywords))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("metric", KINDS)
def test_only_a_bootstrap_has_replicates(metric, design):
    rows = columns(KINDS[metric], 400) | DESIGNS[design]
    closed = fe.evaluate(**rows, metrics=metric)[metric]
    drawn = fe.evaluate(**rows, metrics=metric, interval=fe.Bootstrap(400))[metric]
    assert closed.replicates is None
    assert_close(drawn.replicates.std(), closed.std_error, 0.4)


def test_a_report_keeps_no_rows_alive():
    def rankings():
        gc.collect()
        return sum(issubclass(type(each), Ranking) for each in gc.get_objects())

    before = rankings()
    report = fe.evaluate(**columns("numbers", 20_000), metrics="median_ae")
    assert rankings() == before
    assert len(pickle.dumps(report)) < 10_000
