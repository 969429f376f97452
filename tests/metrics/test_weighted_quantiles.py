"""Quantiles depend on the ratios of the weights, and not on their scale."""

import numpy as np
import pytest

import fastevals as fe
from tests.checks import assert_close

SHARES = [0.1, 0.25, 0.5, 0.9]


def quantiles(outcomes, weights):
    metrics = [fe.metrics.quantile(share) for share in SHARES]
    report = fe.evaluate(outcome=outcomes, sample_weight=weights, metrics=metrics, interval=None)
    return [row.value for row in report]


@pytest.mark.parametrize("scale", [0.1, 1 / 7, 3e-200, 9e250])
def test_whole_weights_of_any_scale_act_as_repeats(scale):
    outcomes, repeats = np.random.default_rng(0).normal(size=80), np.tile([1, 3, 4, 2], 20)
    expected = np.quantile(outcomes.repeat(repeats), SHARES, method="averaged_inverted_cdf")
    assert_close(quantiles(outcomes, repeats * scale), expected)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [0.1, 1 / 3])
def test_the_rounding_of_a_long_running_sum_moves_no_quantile(weight):
    outcomes = np.arange(2_000_000.0)
    expected = [share * len(outcomes) - 0.5 for share in SHARES]
    assert quantiles(outcomes, np.full(len(outcomes), weight)) == expected
