"""Reading a table of results per fold or per run, and lining the models up."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress, count, takewhile
from typing import Any

import numpy as np

from fastevals._errors import InputError, listing, warn
from fastevals._types import Array
from fastevals.binding.binding import fetch
from fastevals.columns.arrays import as_arrow, missing_rows
from fastevals.columns.column import Column
from fastevals.columns.slots import Slot
from fastevals.reading.sources import Source, open_source

_SIZES = ("n_train", "n_test")


@dataclass(frozen=True)
class RunTable:
    """A table's columns. `rows` has each model's row numbers, and `keys` the run and the fold."""

    rows: dict[str, Array]
    keys: dict[str, list[Any]]
    metrics: dict[str, Array]
    sizes: dict[str, Array]
    split_ids: list[Any] | None
    of_search: bool

    @property
    def over_folds(self) -> bool:
        """Runs on one and the same split differ by their seeds alone."""
        return "fold" in self.keys and (self.split_ids is None or len(set(self.split_ids)) > 1)

    def key(self, row: int) -> tuple[Any, ...]:
        """What tells a model's results apart: their run and fold, or else their row."""
        return tuple(column[row] for column in self.keys.values()) or (row,)

    def place(self, key: tuple[Any, ...]) -> str:
        """A key as an error names it."""
        names = self.keys or ["row"]
        return ", ".join(f"{name} {value!r}" for name, value in zip(names, key, strict=True))

    def results(self, paired: bool = False) -> dict[str, dict[str, Array]]:
        """By metric and then by model. If `paired`, one for each split, in the same order."""
        by_model, pick = (self._paired_rows(), self._per_split) if paired else (self.rows, np.take)
        return {
            metric: {model: pick(column, rows) for model, rows in by_model.items()}
            for metric, column in self.metrics.items()
        }

    def _paired_rows(self) -> dict[str, Array]:
        all_keys = dict.fromkeys(self.key(row) for rows in self.rows.values() for row in rows)
        paired_rows = {}
        for model, rows in self.rows.items():
            row_of = {self.key(row): row for row in rows}
            if absent := [key for key in all_keys if key not in row_of]:
                more = f" (and {len(absent) - 1:,} more)" if absent[1:] else ""
                raise InputError(
                    f"The model {model!r} has no result for {self.place(absent[0])}{more}. "
                    "A paired test needs the same for every model: add it, or remove it from "
                    "the others."
                )
            paired_rows[model] = np.array([row_of[key] for key in all_keys])
        return paired_rows

    def _per_split(self, column: Array, rows: Array) -> Array:
        """Refits on one split are averaged, since they are no further evidence about the data."""
        if self.split_ids is None or not self.over_folds:
            return np.asarray(column[rows])
        _, splits = np.unique([self.split_ids[row] for row in rows], return_inverse=True)
        return np.asarray(np.bincount(splits, column[rows]) / np.bincount(splits))

    def test_to_train(self) -> float | None:
        """The ratio of the sizes, from their columns or else as in k-fold cross-validation."""
        if self.sizes:
            return float(self.sizes["n_test"].mean() / self.sizes["n_train"].mean())
        if "fold" not in self.keys:
            return None
        # Folds may be numbered afresh in each run, or on through all of them.
        runs = self.keys.get("run", [None] * len(self.keys["fold"]))
        distinct_folds = set(zip(runs, self.keys["fold"], strict=True))
        k = max(Counter(run for run, _ in distinct_folds).values())
        return 1 / (k - 1) if k > 1 else None


def read_runs(
    table: Any,
    metrics: list[str],
    model: str,
    run: str | None,
    fold: str | None,
    text_options: dict[str, str | None],
) -> RunTable:
    source = open_source(table, [str(model), *metrics], text_options)
    fold_columns = {metric: _fold_columns(source, metric) for metric in metrics}
    if of_search := all(fold_columns.values()):
        source, model = _row_per_fold(source, fold_columns, model), "model"
    names = {"model": model}
    for option, name in {"run": run, "fold": fold, "split_id": None}.items():
        if name is not None:
            names[option] = name
        elif source.has(option) and option not in (model, run, fold):
            names[option] = option
    sizes = [name for name in _SIZES if source.has(name)]
    if len(sizes) == 1:
        raise InputError(f"The table has only {sizes[0]}. Give n_train and n_test, or neither.")
    keys, numbers = _columns(source, names, [*metrics, *sizes])
    models = np.array([str(name) for name in keys.pop("model")])
    split_ids = keys.pop("split_id", None)
    runs = RunTable(
        {name: np.flatnonzero(models == name) for name in dict.fromkeys(models.tolist())},
        keys,
        {name: numbers[name] for name in metrics},
        {name: numbers[name] for name in sizes},
        split_ids,
        of_search,
    )
    for name, rows in runs.rows.items():
        _require_usable(runs, name, rows.tolist())
    return runs


def _row_per_fold(source: Source, fold_columns: dict[str, list[str]], model: str) -> Source:
    """From a search's `cv_results_`, which has a column for each fold."""
    settings = "params" if model == "model" and not source.has(model) else model
    candidates = list(map(str, _listed(source, settings)))
    _, scores = _columns(source, {}, [name for names in fold_columns.values() for name in names])
    contenders = _contenders(source, candidates, np.array([*scores.values()]))
    models, rows = list(contenders), list(contenders.values())
    folds = max(map(len, fold_columns.values()))
    table = {"model": models * folds, "fold": np.arange(folds).repeat(len(models))}
    for metric, names in fold_columns.items():
        table[metric] = np.concatenate([scores[name][rows] for name in names])
    for name in filter(source.has, _SIZES):
        sizes = (
            _columns(source, {}, [name])[1][name] if source.untyped else source.read([name])[name]
        )
        # One number may stand for them all.
        table[name] = np.resize(sizes, (folds, len(candidates)))[:, rows].ravel()
    return Source(list(table), lambda _: table)


def _columns(
    source: Source, keys: dict[str, str], numbers: list[str]
) -> tuple[dict[str, list[Any]], dict[str, Array]]:
    for option, name in keys.items():
        if not isinstance(name, str):
            raise InputError(f"{option} must be the name of a column, not {name!r:.60}.")
    # A text file's columns are typed by their slots, and those of scores are numbers.
    slots = {Slot(option): name for option, name in keys.items()}
    fetched = fetch(source, slots | {Slot("y_score", name): name for name in numbers})
    columns = {
        slot: Column(f"The column {slots.get(slot, slot.name)!r}", column.values)
        for slot, column in fetched.items()
    }
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise InputError(
            f"The columns differ in length: {listing(sorted(lengths))}. Make them equal."
        )
    if lengths == {0}:
        raise InputError("The table has no rows. Give one for each model and fold or run.")
    for slot in slots:
        if (missing := missing_rows(columns[slot].values)) is not None:
            columns[slot].refuse(missing, "missing values", "Fill them in.")
    return (
        {slot.keyword: as_arrow(columns[slot].values).to_pylist() for slot in slots},
        {name: _floats(columns[Slot("y_score", name)]) for name in numbers},
    )


def _floats(column: Column) -> Array:
    values = as_arrow(column.values).to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "biuf":
        column.refuse(np.ones(len(values), bool), "values that are not numbers", "Convert them.")
    # By way of its decimals, so that float32's rounding breaks no ties.
    return np.asarray(values.astype(str) if values.dtype == np.float32 else values).astype(float)


def _require_usable(table: RunTable, model: str, rows: list[int]) -> None:
    [(key, times)] = Counter(map(table.key, rows)).most_common(1)
    if times > 1:
        raise InputError(
            f"The model {model!r} has {times} results for {table.place(key)}. Remove the extra "
            "rows, or name the columns that tell them apart as run and fold."
        )
    for name, column in (table.metrics | table.sizes).items():
        least, needed = (0, "positive") if name in table.sizes else (-np.inf, "finite")
        usable = np.isfinite(column[rows]) & (column[rows] > least)
        if not usable.all():
            row = rows[usable.argmin()]
            raise InputError(
                f"{name!r} is {column[row]} for the model {model!r} in "
                f"{table.place(table.key(row))}. Give a {needed} number, or remove that result "
                "for every model."
            )


def _fold_columns(source: Source, metric: str) -> list[str]:
    """Those of "score" or "test_score" are split0_test_score and so on. A long table has none."""
    if source.has(metric):
        return []
    scorer = metric if re.match("(test|train)_", metric) else f"test_{metric}"
    return list(takewhile(source.has, (f"split{fold}_{scorer}" for fold in count())))


def _listed(source: Source, name: str) -> list[Any]:
    """The values may be any objects, so Arrow does not read them."""
    column = source.read([name])[name]
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _contenders(source: Source, names: list[str], scores: Array) -> dict[str, int]:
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
