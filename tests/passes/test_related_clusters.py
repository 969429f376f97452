"""Passes keep the clusters' real keys, so they know how clusters are related."""

import numpy as np
import pyarrow as pa
import pytest

import fastevals as fe
from fastevals.passes import cell_totals
from tests.checks import assert_close
from tests.passes.test_passes import Partitions, assert_alike


def wandering(size, days, users):
    """Errors wander from day to day, and each user has an error of its own."""
    random = np.random.default_rng(1)
    day, user = random.integers(days, size=size), random.integers(users, size=size)
    memory = 0.97 ** np.arange(200) if days > 1000 else 0.7 ** np.arange(20)
    of_days = np.convolve(random.normal(size=days + len(memory) - 1), memory, "valid")
    shared = of_days[day] / of_days.std() + random.normal(size=users)[user]
    date = np.datetime64("1990-01-01") + day
    return pa.table(
        {"y": np.zeros(size), "site": random.integers(2, size=size), "team": user // 4}
        | {model: 3 + k * shared + random.normal(size=size) for k, model in enumerate("abc", 1)}
        | {"date": date, "time": date.astype("M8[s]"), "day": day / 1000 - 1}
        | {"text": np.where(random.random(size) < 0.5, *spellings(date))}
        | {"user": np.char.add("u", user.astype(str)), "weight": random.uniform(1, 9, size)}
    )


def spellings(dates):
    return dates.astype(str), np.char.add(dates.astype(str), " 00:00")


ROWS = wandering(2000, days=80, users=30)
ERRORS = {"y_true": "y", "y_pred": ["a", "b", "c"], "metrics": ["mae", "rmse"]}
CLUSTERINGS = {
    "dates": ("date", "serial"),
    "two columns": (["date", "user"], "crossed"),
    "nested columns": (["team", "user"], "clustered"),
    "three columns": (["date", "user", "site"], "clustered"),
    "Serial with two spellings of a day": (fe.Serial("text"), "serial"),
    "Crossed": (fe.Crossed("user", "date"), "two-way"),
}


@pytest.mark.parametrize("verb", [fe.evaluate, fe.leaderboard])
@pytest.mark.parametrize("name", CLUSTERINGS)
def test_clusters_are_related_as_in_memory(name, verb):
    cluster, method = CLUSTERINGS[name]
    keywords = ERRORS | {"cluster": cluster, "by": "site", "sample_weight": "weight"}
    streamed = verb(Partitions(ROWS), **keywords)
    assert_alike(streamed, verb(ROWS, **keywords))
    assert any(method in estimate.method for estimate in streamed)


@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
@pytest.mark.parametrize("cluster", [fe.Serial("date"), fe.Crossed("user", "date")], ids=type)
def test_a_bootstrap_draws_the_same_clusters_as_in_memory(cluster, verb):
    keywords = ERRORS | {"cluster": cluster, "interval": fe.Bootstrap(50)}
    assert_alike(verb(Partitions(ROWS), **keywords), verb(ROWS, **keywords))


MANY = wandering(20_000, days=6000, users=40)


@pytest.mark.parametrize("order", ["site", "date"])
@pytest.mark.parametrize(
    ("cluster", "interval"),
    [
        (fe.Serial("date"), "analytic"),
        (fe.Serial("day"), fe.Bootstrap(200)),
        ("time", "analytic"),
        (fe.Crossed("user", "date"), "analytic"),
        (fe.Crossed("user", "date"), fe.Bootstrap(200)),
    ],
)
def test_joined_units_keep_their_dependence(cluster, interval, order, monkeypatch):
    monkeypatch.setattr(cell_totals, "MOST_UNIT_BYTES", 200_000)
    rows, keywords = MANY.sort_by(order), ERRORS | {"y_pred": "c", "metrics": "mse"}

    def width(data, **further):
        (estimate,) = fe.evaluate(data, **keywords, **further)
        return estimate.upper - estimate.lower

    related = {"cluster": cluster, "interval": interval}
    streamed = fe.evaluate(Partitions(rows), **keywords, **related)
    assert streamed._context.bucketed
    assert 900 < streamed._context.clusters < 5000
    assert_close(streamed["mse"].upper - streamed["mse"].lower, width(rows, **related), 0.25)
    assert width(rows, **related) > 3 * width(rows)


def test_no_cluster_is_split_where_partitions_join_units_differently(monkeypatch):
    """Each cluster's errors cancel, so any bucket of whole clusters has a mean of 0."""
    monkeypatch.setattr(cell_totals, "MOST_UNIT_BYTES", 1)
    user = np.concatenate([np.arange(9000), np.arange(9000)[::-1], np.arange(9000) % 2])
    error = np.concatenate([np.ones(9000), -np.ones(9000), np.arange(9000) // 2 % 2 * 2 - 1])
    rows = Partitions(pa.table({"error": error, "user": user}), partitions=7)
    (mean,) = fe.evaluate(rows, outcome="error", metrics="mean", cluster="user")
    assert mean.std_error < 1e-12
