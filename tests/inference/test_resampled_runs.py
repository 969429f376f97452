"""Replicates drawn by runs must be distributed as those drawn by rows."""

import numpy as np
import pytest
from scipy import stats

import fastevals as fe
from fastevals.design.design import Design
from fastevals.design.sampler import sampler_for
from fastevals.kernels.means.scattering import Layout
from fastevals.kernels.ranking.runs import runs_of
from fastevals.kernels.resampling.draws import (
    MOST_KEYED_COUNT,
    poisson_draws,
    replicate_keys,
    weights_of,
)
from tests import naive
from tests.checks import assert_close, assert_equal, nonempty

METRICS = ["roc_auc", "average_precision", "ks", "partial_auc(max_fpr=0.31)"]


def test_every_keyed_count_draws_its_poisson_distribution():
    means = np.arange(1, MOST_KEYED_COUNT + 1)
    draws = poisson_draws(replicate_keys(0, 1 << 15), counts=means.astype(np.uint8))
    weights = weights_of(draws, np.arange(len(means), dtype=np.uint32))
    shares = np.array([np.bincount(row, minlength=256) for row in weights]).cumsum(1) / (1 << 15)
    # Kolmogorov's bound, at 1% over all the means.
    assert np.abs(shares - stats.poisson.cdf(np.arange(256), means[:, None])).max() < 0.0125
    assert_close(weights.var(axis=1), means, 0.04)
    assert np.abs(np.corrcoef(weights) - np.eye(len(means))).max() < 0.03


def scored(prevalence, decimals, rows=6000):
    random = np.random.default_rng(0)
    y = random.random(rows) < prevalence
    return y, (random.normal(size=rows) + y).round(decimals)


@pytest.mark.parametrize(
    ("prevalence", "decimals", "scheme"),
    [
        (0.3, 9, "poisson"),
        (0.01, 9, "poisson"),
        (0.95, 9, "poisson"),
        (0.3, 0, "poisson"),
        (0.3, 0, "multinomial"),
    ],
)
def test_replicates_have_the_distribution_of_the_rows(prevalence, decimals, scheme):
    y, score = scored(prevalence, decimals)
    options = {"y_true": y, "metrics": METRICS, "interval": fe.Bootstrap(3000, scheme=scheme)}
    by_runs = fe.evaluate(y_score=score, **options)
    by_rows = fe.evaluate(y_score={"a": score, "b": score}, **options)  # two models draw rows
    for of_runs in nonempty(list(by_runs)):
        a, b = (by_rows.get(of_runs.metric, model=model).replicates for model in "ab")
        assert_equal(a, b)
        assert not np.array_equal(of_runs.replicates, a)
        assert stats.ks_2samp(of_runs.replicates, a, method="asymp").pvalue > 0.001
        assert_close(of_runs.replicates.std(), a.std(), 0.07)


def test_each_replicate_is_the_naive_metric_under_its_runs_weights():
    y, score = scored(0.2, 1, 300)
    report = fe.evaluate(
        y_true=y, y_score=score, metrics=METRICS, interval=fe.Bootstrap(8, scheme="poisson", seed=3)
    )
    (tp, fp, _), _ = runs_of(score, y.view(np.uint8), Layout.of_offsets(np.array([0, len(y)])), 1)
    by_class = np.column_stack([np.diff(tp), np.diff(fp)])
    step, is_negative = np.nonzero(by_class)
    counts = by_class[step, is_negative]
    draws = poisson_draws(replicate_keys(3, 16), counts=counts.astype(np.uint8))
    weights = weights_of(draws, np.arange(len(counts), dtype=np.uint32))[:, :8].astype(float)
    for name, estimate in nonempty(list(zip(METRICS, report, strict=True))):
        expected = [naive.METRICS[name](is_negative == 0, -step, w) for w in weights.T]
        assert_close(estimate.replicates, expected, 1e-9, err_msg=name)


def test_each_group_resamples_its_own_runs_on_any_threads():
    y, score = scored(0.02, 9, 150_000)
    options = {"y_true": y, "y_score": score, "by": np.arange(len(y)) % 7 > 1, "metrics": "roc_auc"}
    interval = fe.Bootstrap(600, method="studentized")
    on_one, on_three = (fe.evaluate(**options, interval=interval, threads=n) for n in (1, 3))
    for one, three, closed in nonempty(
        list(zip(on_one, on_three, fe.evaluate(**options), strict=True))
    ):
        assert_equal(one.replicates, three.replicates)
        assert_close(one.std_error, closed.std_error, 0.1)
        assert_close([one.lower, one.upper], [closed.lower, closed.upper], atol=0.003)


def test_replicates_of_two_models_are_paired():
    y, score = scored(0.3, 9)
    nudged = score + np.random.default_rng(1).normal(0, 0.01, len(y))
    a, b = fe.evaluate(
        y_true=y, y_score={"a": score, "b": nudged}, metrics="ks", interval="bootstrap"
    )
    assert np.corrcoef(a.replicates, b.replicates)[0, 1] > 0.95


def many_groups():
    """Two groups too small for Poisson weights, among enough rows that the others take them."""
    rng = np.random.default_rng(5)
    group = np.repeat(np.arange(52), [30, *[2000] * 25, 150, *[2000] * 25])
    y = rng.random(len(group)) < 0.4
    return group, y, y + rng.normal(size=len(group))


@pytest.mark.parametrize("count", [None, 1.0, 3.0, 200.0], ids=str)
def test_small_groups_keep_their_size_among_poisson_groups(count):
    offsets = np.cumsum([0, 30, 100_000, 50])
    counts = None if count is None else np.repeat([min(count, 3), count, 1], np.diff(offsets))
    design = Design(offsets, count=counts)
    sampler = sampler_for(design.dependence, design, 32, 0, "auto", None)
    weights = weights_of(sampler.draws(0, 32), np.arange(offsets[-1], dtype=np.uint32))
    first, large, last = np.add.reduceat(weights, offsets[:-1], dtype=float)
    rows = sampler.design.rows_per_group
    assert_equal([first, last], np.repeat(rows[[0, 2], None], 32, axis=1))
    assert_close(large.mean(), rows[1], 0.003)
    assert_close(large.std(), np.sqrt(rows[1]), 0.4)


@pytest.mark.parametrize("variant", ["runs", "ties", "weights", "cells"])
def test_replicates_of_small_and_large_groups_have_the_spread_of_each(variant):
    group, y, score = many_groups()
    options = {
        "y_true": y,
        "y_score": score.round() if variant == "ties" else score,
        "by": group,
        "metrics": "accuracy" if variant == "cells" else "roc_auc",
        **{"weights": {"sample_weight": 1 + score % 1}, "cells": {"threshold": 0.5}}.get(
            variant, {}
        ),
    }
    interval = fe.Bootstrap(500)
    on_one, on_three = (fe.evaluate(**options, interval=interval, threads=n) for n in (1, 3))
    assert on_one.to_arrow() == on_three.to_arrow()
    is_fixed = ["multinomial" in estimate.method for estimate in on_one]
    assert np.flatnonzero(is_fixed).tolist() == [0, 26]
    errors = [report.to_arrow()["std_error"] for report in (on_one, fe.evaluate(**options))]
    assert_close(*errors, 0.15)
    correlations = np.corrcoef([estimate.replicates for estimate in on_one])
    assert np.abs(correlations - np.eye(52)).max() < 0.22
