"""What a scenario is, and how its trials are judged."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastevals as fe


class Outcome(NamedTuple):
    """Percentages of the trials, and the median width. A trial without an interval is no miss."""

    covered: float
    missed_silently: float
    noted: float
    width: float


class Scenario(NamedTuple):
    """`run(trials)` gives an Outcome for each metric. `aim` is the coverage to reach.

    An `ordinary` scenario needs no remedy, so its intervals must keep their widths in widths.json.
    """

    title: str
    run: Callable[[int], dict[str, Outcome]]
    aim: float = 92
    ordinary: bool = False

    def widening(self, metric, outcome):
        """Beside an ordinary scenario's intervals with no remedy."""
        return outcome.width / _plain_widths()[self.title][metric]


@cache
def _plain_widths():
    return json.loads(Path(__file__).with_name("widths.json").read_text("utf-8"))


def outcome(lower, upper, truth, notes):
    """Each argument has an entry for each trial."""
    lower, upper, noted = np.asarray(lower), np.asarray(upper), np.asarray(notes) != ""
    given = ~np.isnan(lower)
    missed = given & ((truth < lower) | (truth > upper))
    shares = 1 - missed.sum() / given.sum(), np.mean(missed & ~noted), noted.mean()
    return Outcome(*(100 * share for share in shares), np.median((upper - lower)[given]))


def outcomes(result, truths):
    """Of a result whose groups are the trials, given each metric's true value."""
    table = result.to_pandas()
    return {
        metric: outcome(rows["lower"], rows["upper"], truths[metric], rows["note"])
        for metric, rows in table.groupby("metric", sort=False)
    }


@cache
def flights():
    """The complete rows as NumPy columns, in order of date. `day` numbers the dates."""
    table = fe.datasets.flights().drop_null().sort_by("date")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return columns | {"day": np.unique(columns["date"], return_inverse=True)[1]}


def taken(rows):
    return {name: column[rows] for name, column in flights().items() if column.dtype != object}


def true_values(verb, keywords, **design):
    """On all the flights."""
    result = verb(flights(), **keywords, **design, interval=None)
    return {estimate.metric: estimate.value for estimate in result}
