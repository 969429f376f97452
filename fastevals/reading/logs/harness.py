"""Harnesses' logs as one long table of outcomes, held to the scores that the harness reported."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastevals._errors import InputError, listing, warn
from fastevals.reading.logs.runs import Log, latest_runs, warn_of

_DROP = 'missing="drop"'


def table_of(runs: list[Log], keywords: dict[str, Any]) -> tuple[pa.Table, dict[str, Any]]:
    """The latest of the `runs` of each model and task. It takes its options from `keywords`."""
    outcome, filter = keywords.pop("outcome", None), keywords.pop("filter", None)
    drops, logs = keywords.get("missing") == "drop", latest_runs(runs)
    by_task: dict[str, list[Scored]] = defaultdict(list)
    for log in logs:
        by_task[log.task].append(Scored(log, outcome, filter, drops))
    models, tasks = list(dict.fromkeys(log.model for log in runs)), list(by_task.values())
    scored = [run for task in tasks for run in task]
    for task in tasks:
        _require_comparable(task, models, drops)
        _unpair_other_questions(task, drops)
    _warn_of_doubts(tasks)
    table = _stacked([run.table() for run in scored])
    in_order = pa.array(models)
    places = pc.index_in(table["model"], in_order).combine_chunks()
    table = table.set_column(
        0, "model", pa.DictionaryArray.from_arrays(places, in_order, ordered=True)
    )
    directions = {run.log.direction(run.score) for run in scored}
    direction = directions.pop() if len(directions) == 1 else None
    return table, {
        "outcome": "score",
        "model": "model",
        "item": ["task", "id"],
        "direction": direction,
    }


class Scored:
    """A log's samples under one filter, and their `values` of one score, with NaN for none."""

    def __init__(self, log: Log, outcome: Any, filter: Any, drops: bool) -> None:
        # A task that has no filters is not asked for one, so it can be read beside those that do.
        self.filter = _chosen(
            log, "filter", None if log.filters == ["none"] else filter, log.filters
        )
        self.log, self.samples = log, log.samples(self.filter)
        offered = list(dict.fromkeys(name for sample in self.samples for name in sample.scores))
        self.score = _chosen(log, "outcome", outcome, offered)
        self.values = [self._number(sample.scores.get(self.score)) for sample in self.samples]
        self.reported = log.reported(self.score, self.filter)
        self._require_scores(drops)
        self._require_reported_mean()

    def _number(self, value: Any) -> float:
        if not isinstance(value, int | float | None):
            raise InputError(
                f"{self.score!r} in {self.log.file.name} has values such as {value!r:.40}, which "
                "are not single numbers, so the task's score is not their mean. Pick another "
                "score with outcome=."
            )
        return math.nan if value is None else float(value)

    def _require_scores(self, drops: bool) -> None:
        pairs = zip(self.samples, self.values, strict=True)
        lacking = [sample.id for sample, value in pairs if math.isnan(value)]
        if lacking and (not drops or len(lacking) == len(self.samples)):
            raise InputError(
                f"{self.log.file.name} has no {self.score!r} for {len(lacking):,} of its "
                f"{len(self.samples):,} samples, which failed or were not scored: "
                f"{listing(lacking)}. Run them again, or leave them out with {_DROP}."
            )

    def _require_reported_mean(self) -> None:
        """A perplexity, a median or a user's own aggregation would otherwise pass for a mean."""
        by_question = defaultdict(list)
        for sample, value in zip(self.samples, self.values, strict=True):
            if not math.isnan(value):
                by_question[sample.id].append(value)
        mean = fmean(map(fmean, by_question.values()))
        if self.reported is not None and not math.isclose(
            mean, self.reported, rel_tol=1e-5, abs_tol=1e-9
        ):
            raise InputError(
                f"The harness reported {self.reported:.6g} for {self.score!r} of "
                f"{self.log.file.name}, but the mean of its samples is {mean:.6g}. So that score "
                "is not a mean, or the log was changed. Pick another score with outcome=."
            )

    def table(self) -> pa.Table:
        fields = [sample.fields for sample in self.samples]
        names = dict.fromkeys(name for of_sample in fields for name in of_sample)
        return pa.table(
            {
                "model": pa.repeat(self.log.model, len(fields)),
                "task": pa.repeat(self.log.task, len(fields)),
                "id": _column([sample.id for sample in self.samples]),
                "score": pa.array(self.values, pa.float64()),
                **{name: _column([of_sample.get(name) for of_sample in fields]) for name in names},
            }
        )


def _chosen(log: Log, option: str, wanted: Any, offered: Sequence[str]) -> str:
    """The first of those `wanted` that the log has, or else the only one that it has."""
    if not offered:
        raise InputError(f"{log.file.name} has no scores. Score it, or name the other logs.")
    if wanted is None and len(offered) == 1:
        return offered[0]
    names = wanted if isinstance(wanted, list | tuple) else [wanted]
    if found := [name for name in names if name in offered]:
        return str(found[0])
    fault = f"needs {option}=" if wanted is None else f"has no {option} {listing(names)}"
    raise InputError(
        f"{log.file.name} {fault}. Choose from {listing(offered, 20)}. Where tasks differ, give "
        f"several, as a list or by repeating --{option}, and each takes the first that it has."
    )


def _require_comparable(task: list[Scored], models: list[str], drops: bool) -> None:
    first, present = task[0], {run.log.model for run in task}
    if lacking := [model for model in models if model not in present]:
        fault = f"There is no log of the task {first.log.task!r} for {listing(lacking)}"
        if not drops:
            raise InputError(f"{fault}. Run it, or keep what every model has with {_DROP}.")
        warn(f"{fault}, so it is left out.")
    for other in task[1:]:
        if (other.score, other.filter) != (first.score, first.filter):
            raise InputError(
                f"{first.log.file.name} is scored by {first.score!r} with {first.filter!r}, but "
                f"{other.log.file.name} by {other.score!r} with {other.filter!r}. Choose what "
                "both have with outcome= and filter=, or read them apart."
            )


def _differing(task: list[Scored], part: str) -> dict[str, Log]:
    """The ids of the samples whose `part` is not as in the first log that has it, and where."""
    first: dict[str, Any] = {}
    differing = {}
    for run in task:
        own = {sample.id: getattr(sample, part) for sample in run.samples}
        for id, value in own.items():
            if value is not None and first.setdefault(id, value) != value:
                differing[id] = run.log
    return differing


def _unpair_other_questions(task: list[Scored], drops: bool) -> None:
    differing = _differing(task, "question")
    if differing and not drops:
        raise InputError(
            f"{next(iter(differing.values())).file.name} has other questions or targets than "
            f"{task[0].log.file.name} under {len(differing):,} of its ids: {listing(differing)}. "
            f"Run both on one version of the task, or leave those out with {_DROP}."
        )
    for run in task if differing else ():
        pairs = zip(run.samples, run.values, strict=True)
        run.values = [math.nan if sample.id in differing else value for sample, value in pairs]


def _warn_of_doubts(tasks: list[list[Scored]]) -> None:
    """Once for each kind, since a benchmark may have hundreds of tasks."""
    runs = [run for task in tasks for run in task]
    asked = {run.log: len({sample.id for sample in run.samples}) for run in runs}
    warn_of(
        "These runs were limited to a part of their task",
        (
            f"{log.file.name} ({count:,} of {log.questions_in_task:,} questions)"
            for log, count in asked.items()
            if count < log.questions_in_task
        ),
    )
    warn_of(
        "No mean that the harness reported was found, so its own score may be another, for",
        (run.log.file.name for run in runs if run.reported is None),
    )
    warn_of(
        "The models were given different prompts in",
        (task[0].log.task for task in tasks if _differing(task, "prompt")),
    )


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed types, or half of an emoji
        texts = [v if v is None else str(v).encode(errors="backslashreplace") for v in values]
        return pa.array(texts, pa.string())


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """A field is null in the tasks that lack it, and text where its type differs among them."""
    uses = Counter(field.name for field in {field for table in tables for field in table.schema})

    def agreed(table: pa.Table) -> pa.Table:
        fields = (f if uses[f.name] == 1 else f.with_type(pa.string()) for f in table.schema)
        return table.cast(pa.schema(fields))

    return pa.concat_tables(map(agreed, tables), promote_options="default")
