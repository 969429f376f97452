"""A kind of dependence is all that variances and draws depend on."""

import numpy as np
import pytest

import fastevals as fe
from fastevals.design.clusters import Clusters
from fastevals.evidence import clustering
from tests.checks import assert_close
from tests.samples import SMOOTH, columns


class FourTimes(Clusters):
    """Knows the units' influence values only, and makes four times the clusters' variance."""

    from_squares = False

    def spread(self, influence):
        units, spread = influence.design.units, super().spread(influence)
        each = [influence.values(label) for label in range(influence.labels)]
        squares = np.transpose([np.bincount(units.group, u * u) for u in each])[..., None]
        return spread._replace(variance=4 * squares * spread.units / (spread.units - 1))


def std_errors(result):
    return result.to_arrow()["std_error"].to_numpy()


@pytest.mark.parametrize("kind", ["classes", "scores", "numbers"])
def test_a_new_kind_of_dependence_reaches_every_metric_and_verb(kind, monkeypatch):
    rows = columns(kind)
    (keyword,) = rows.keys() - {"y_true"}
    size = len(rows["y_true"])
    rows[keyword] = {"a": rows[keyword], "b": np.roll(rows[keyword], 1)}
    metrics = [name for name in SMOOTH[kind] if name != "sse"]
    options = {**rows, "cluster": np.arange(size) % 17, "metrics": metrics, "direction": "higher"}

    def every_verb():
        return [
            std_errors(fe.evaluate(**options, by=np.arange(size) % 2)),
            std_errors(fe.compare(**options, interval="wald")),
            std_errors(fe.drift(**options, every=size // 2)),
            std_errors(fe.subsample(**options, fractions=0.8, repeats=3)),
        ]

    usual = every_verb()
    monkeypatch.setattr(clustering, "Clusters", FourTimes)
    for doubled, errors in zip(every_verb(), usual, strict=True):
        assert np.count_nonzero(errors > 1e-6) > len(errors) / 2
        assert_close(doubled, 2 * errors, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("scheme", ["multinomial", "poisson"])
@pytest.mark.parametrize("stratified", [False, True])
def test_groups_that_share_clusters_share_their_draws(scheme, stratified):
    if stratified and scheme == "poisson":
        scheme = "auto"
    random = np.random.default_rng(0)
    day, site = np.divmod(np.arange(40 * 3 * 5) // 5, 3)
    errors = random.normal(size=40)[day] + 0.1 * random.normal(size=len(day))
    kept = (site != 1) | (day > 1)  # so that the sites' days differ
    day, site, errors = np.where(site == 2, day + 40, day)[kept], site[kept], errors[kept]
    interval = fe.Bootstrap(4000, scheme=scheme, strata=day % 2 if stratified else None)
    options = {"metrics": "bias", "by": site, "cluster": day, "interval": interval}
    report = fe.evaluate(y_true=np.zeros(len(day)), y_pred=errors, **options)

    totals = np.zeros((3, 80))
    for group in range(3):
        rows = site == group
        totals[group] = np.bincount(day[rows], errors[rows] - errors[rows].mean(), 80)
    expected = np.corrcoef(totals)
    assert expected[0, 1] > 0.9
    assert_close(np.corrcoef([estimate.replicates for estimate in report]), expected, atol=0.05)


def test_a_multinomial_draw_keeps_the_number_of_shared_clusters():
    day, site = np.divmod(np.arange(24), 2)
    count = fe.metrics.from_function("rows", lambda y, p: float(len(y)))
    interval = fe.Bootstrap(50, scheme="multinomial")
    rows = {"y_true": np.zeros(24), "y_pred": np.ones(24) / 2, "task": "regression"}
    report = fe.evaluate(**rows, metrics=count, by=site, cluster=day, interval=interval)
    assert [set(estimate.replicates) for estimate in report] == [{12}, {12}]
