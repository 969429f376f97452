"""The columns of a search's `cv_results_`, which has one for each fold."""

import re
from collections import Counter
from itertools import compress, count, takewhile
from typing import Any

import numpy as np

from fastevals._errors import InputError, listing, warn
from fastevals._types import Array
from fastevals.reading.sources import Source


def fold_columns(source: Source, metric: str) -> list[str]:
    """Those of "score" or "test_score" are split0_test_score and so on. A long table has none."""
    if source.has(metric):
        return []
    scorer = metric if re.match("(test|train)_", metric) else f"test_{metric}"
    return list(takewhile(source.has, (f"split{fold}_{scorer}" for fold in count())))


def candidates(source: Source, model: str) -> list[str]:
    """The searched settings as names."""
    name = "params" if model == "model" and not source.has(model) else model
    return list(map(str, _listed(source, name)))


def _listed(source: Source, name: str) -> list[Any]:
    """The values may be any objects, so Arrow does not read them."""
    column = source.read([name])[name]
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def contenders(source: Source, names: list[str], scores: Array) -> dict[str, int]:
    """The row of each candidate that could win the search. `scores` is folds by candidates.

    A halving search gives each round more data, so only those of its last round are comparable.
    """
    in_last_round = np.ones(len(names), bool)
    if source.has("iter") and source.has("n_resources"):
        rounds = np.array(_listed(source, "iter"), float)
        in_last_round = rounds == rounds.max()
    failed = in_last_round & np.isnan(scores).any(axis=0)
    if not (scored := in_last_round & ~failed).any():
        raise InputError("Every candidate lacks a score in some fold. Check the search's scoring.")
    if failed.any():
        warn(
            f"The candidates {listing([*compress(names, failed)])} lack a score in some fold, as "
            "after a failed fit, and are left out."
        )
    rows, times = {}, Counter[str]()
    for row in np.flatnonzero(scored).tolist():
        times[name := names[row]] += 1  # a random search may draw one setting twice
        rows[name if times[name] == 1 else f"{name} #{times[name]}"] = row
    return rows
