"""The predictions for held-out rows as one table, and their metrics fold by fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.codings import look_mistaken
from fastevals.binding.inputs import AS_GIVEN, CLASSES, NUMBERS, SEVERAL_LABELS
from fastevals.inference.plan import needed_by
from fastevals.metrics._lookup import Metrics, definitions_of
from fastevals.studies.evaluate import evaluate
from fastevals.studies.procedures._fitting import Fitter, Targets
from fastevals.studies.procedures.splits import Split


class Fit(NamedTuple):
    model: str
    run: int
    fold: int


Scores = dict[Fit, dict[str, float]]
"""Each fit's value of each metric, by the name of its column."""


@dataclass(frozen=True)
class HeldOut:
    """A row per run, fold and test row. `keywords` bind its columns."""

    table: pa.Table
    keywords: dict[str, Any]
    targets: Targets

    def scores(self, metrics: Metrics) -> Scores:
        self._require_scores(metrics)
        report = evaluate(
            self.table, metrics=metrics, by=["run", "fold"], interval=None, **self.keywords
        )
        rows, scores = report.to_arrow().to_pylist(), Scores()
        for row in rows:
            column, value = row["metric"], row["value"]
            if row["label"] is not None and self.targets.positive is None:
                column = f"{column}[{row['label']}]"
            scores.setdefault(Fit(row["model"], row["run"], row["fold"]), {})[column] = value
        return scores

    def _require_scores(self, metrics: Metrics) -> None:
        scored = {*self.keywords.get("y_score", ()), *self.keywords.get("y_proba", ())}
        unscored = [model for model in self.keywords["y_pred"] if model not in scored]
        for metric in definitions_of(metrics) or []:
            if unscored and needed_by(metric) not in (AS_GIVEN, CLASSES, NUMBERS, SEVERAL_LABELS):
                raise InputError(
                    f"{metric.name!r} needs scores, and the model {unscored[0]!r} gives none. It "
                    "needs predict_proba or, for two classes, decision_function and positive=."
                )


def held_out(fitter: Fitter, splits: Sequence[Split], pooled: bool = False) -> HeldOut:
    """If `pooled`, the splits count as one fold."""
    targets, sizes = fitter.targets, [len(split.test) for split in splits]
    rows = np.tile(np.concatenate([split.test for split in splits]), fitter.runs)
    folds = np.ones(len(splits), int) if pooled else np.arange(1, len(splits) + 1)
    columns = {
        "run": np.arange(1, fitter.runs + 1).repeat(sum(sizes)),
        "fold": np.tile(folds.repeat(sizes), fitter.runs),
        "row": rows,
    }

    def added(name: str, values: Array) -> str | dict[Any, str]:
        """Adds a column, or one for each output or class, and returns what binds it."""
        if values.ndim == 1:
            columns[name] = values
            return name
        names = {label: f"{name}[{label}]" for label in targets.outputs or targets.labels or ()}
        columns.update(zip(names.values(), values.T, strict=True))
        return names

    keywords: dict[str, Any] = {
        "y_true": added("y_true", targets.values[rows]),
        "task": "regression",
    }
    if targets.labels is not None:
        keywords["task"] = "classification"
        if not targets.outputs and look_mistaken(targets.labels):  # the models learned each
            keywords["labels"] = targets.labels
    if targets.positive is not None:
        keywords["positive"] = targets.positive
        # Averages count every listed class, even in a fold without it, so list them only at need.
        if len(targets.labels or ()) > 2 and targets.positive not in columns["y_true"]:
            keywords["labels"] = targets.labels
    for model, outputs in fitter.predict(splits).items():
        for keyword, values in outputs.items():
            keywords.setdefault(keyword, {})[model] = added(f"{model}.{keyword}", values)
    return HeldOut(pa.table(columns), keywords, targets)
