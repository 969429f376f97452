"""Which training procedure is better, over folds or seeds?"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, get_args

from fastevals._errors import InputError, listing, require_between, require_choice, suggestion, warn
from fastevals._types import Array
from fastevals.metrics._lookup import Metrics, definition_of
from fastevals.metrics._metric import Definition, Metric
from fastevals.results.call import recorded
from fastevals.results.result import Result
from fastevals.studies.procedures._contest import Contest, RunComparison, RunContext
from fastevals.studies.procedures._run_table import RunTable, read_runs

Test = Literal["corrected_t", "t", "wilcoxon", "welch"]
_NEGATED_SCORER = re.compile("(test_|train_)?neg_")


@recorded
def compare_runs(
    table: Any,
    *,
    metrics: Metrics,
    model: str = "model",
    run: str | None = None,
    fold: str | None = None,
    baseline: Any = None,
    test: Test | None = None,
    direction: Literal["higher", "lower"] | Mapping[str, str] | None = None,
    level: float = 0.95,
    encoding: str | None = None,
    escape: str | None = None,
) -> RunComparison:
    """Each procedure minus the baseline, over cross-validation folds or training runs.

    The result also has the `distribution` of all the results, and `diagnostics`.

    Args:
        table: A frame, dict, path or result with a row per model and fold or run. Optional
            columns `n_train` and `n_test` give the sizes of the folds, and results that share a
            `split_id` are refits on one split. Or a scikit-learn search's `cv_results_`.
        metrics: The columns of results. For `cv_results_`, "score" or the scorers' names.
        model: The column that names the procedure.
        run: The column of seeds or repeats. By default "run", if there is one.
        fold: The column of folds. By default "fold", if there is one.
        baseline: By default, the first model.
        test: By default "corrected_t" over folds, and "welch" over runs. "t" and "wilcoxon" pair
            the models by fold and run.
        direction: "higher" or "lower" is better, or a dict of that by metric. Needed only for
            columns that are not named for one of fastevals's metrics. A loss whose results are all
            negative, as scikit-learn's scorers give them, is better when higher.
        level: The intervals' confidence level. A verdict needs an adjusted p below 1 - level.
        encoding: That of a text file. By default, UTF-8.
        escape: What stands before a quote inside a quoted cell of a text file: a backslash, as
            Spark writes it, or a second quote.

    >>> import fastevals as fe
    >>> folds = {"model": ["old"] * 4 + ["new"] * 4, "fold": [1, 2, 3, 4] * 2}
    >>> folds["accuracy"] = [0.71, 0.74, 0.70, 0.73, 0.75, 0.77, 0.75, 0.77]
    >>> gain = fe.compare_runs(folds, metrics="accuracy")["accuracy"]
    >>> round(gain.value, 3), gain.verdict
    (0.04, 'better')
    """
    level, columns = require_between("level", level, 0, 1), _columns_of(metrics)
    asked = _asked_directions(columns, direction)
    runs = read_runs(
        table, list(columns), model, run, fold, {"encoding": encoding, "escape": escape}
    )
    directions = {
        name: asked.get(name) or _implied_direction(name, columns[name], results, runs.of_search)
        for name, results in runs.results().items()
    }
    test = test or ("corrected_t" if runs.over_folds else "welch")
    require_choice("test", test, get_args(Test))
    # A table that is sorted by name, as after a groupby, does not say which is the incumbent.
    in_users_order = runs.of_search or isinstance(table, Result)
    by_name = baseline is None and not in_users_order and list(runs.rows) == sorted(runs.rows)
    baseline, several = _baseline(runs, baseline), len(runs.rows) > 1
    if several:
        _require_fitting(runs, test)
        if runs.of_search and test == "corrected_t" and not runs.sizes:
            warn(
                "cv_results_ does not say how the rows were split, so its splits are taken as one "
                "k-fold. For repeated folds, that overstates the certainty. Add n_train and n_test."
            )
    tested = runs.results(paired=test != "welch" and several)
    context = RunContext(
        counts=tuple(map(len, next(iter(tested.values())).values())),
        over_folds=runs.over_folds,
        test_to_train=runs.test_to_train() if runs.over_folds or test == "corrected_t" else None,
        baseline=baseline,
        test=test,
        level=level,
        baseline_by_name=by_name,
        directions=directions,
    )
    contests = [Contest(name, directions[name], tested[name], context) for name in tested]
    if several:
        _require_comparable(contests)
    return RunComparison(contests, runs.results())


def _baseline(runs: RunTable, baseline: Any) -> str:
    name = next(iter(runs.rows)) if baseline is None else str(baseline)
    if name not in runs.rows:
        raise InputError(
            f"baseline={baseline!r} is not in the table.{suggestion(name, runs.rows)} "
            f"The models are {listing(runs.rows)}."
        )
    return name


def _require_fitting(runs: RunTable, test: str) -> None:
    if test == "welch" and runs.over_folds:
        raise InputError('test="welch" is for independent runs, not folds. Use "corrected_t".')
    if test != "welch" and not runs.keys:
        raise InputError(f"test={test!r} pairs the results. Name their column as fold or run.")
    if test == "corrected_t" and runs.test_to_train() is None:
        raise InputError(
            "The corrected t needs two or more folds in a run, or the columns n_train and n_test. "
            "Add them or, if the runs differ only by seed, remove the column of folds."
        )


def _require_comparable(contests: list[Contest]) -> None:
    for contest in contests:
        if contest.direction is None:
            raise InputError(
                f'Say which way is better for {contest.metric!r}: direction="higher" or "lower".'
            )
        if lone := [model for model, values in contest.results.items() if len(values) < 2]:
            raise InputError(
                f"The model {lone[0]!r} has one result, and a test needs two or more folds or "
                "runs. Give a row per model and fold: melt a table that has a column per fold. For "
                "a single test set or leave-one-out, pass the predictions to fe.compare."
            )


def _columns_of(metrics: Any) -> dict[str, Definition | None]:
    """Each column of results, with the metric that it is named for, if any."""
    several = isinstance(metrics, Iterable) and not isinstance(metrics, str)
    columns: dict[str, Definition | None] = {}
    for metric in metrics if several else [metrics]:
        if isinstance(metric, Metric):
            columns[metric.name] = definition_of(metric)
        elif isinstance(metric, str):
            columns[metric] = None
            with suppress(InputError):  # the name may end in a class, as recall[cat] does
                columns[metric] = definition_of(metric.partition("[")[0])
        else:
            raise InputError(f"metrics takes the names of columns of results, not {metric!r:.60}.")
    if not columns:
        raise InputError("metrics is empty. Name at least one column of results.")
    return columns


def _implied_direction(
    column: str, metric: Definition | None, by_model: dict[str, Array], of_search: bool
) -> str | None:
    """From the column's name and the sign of its results, or None where those leave a doubt."""
    by_name = metric.direction if metric else None
    positive = [model for model, results in by_model.items() if results.max() > 0]
    if of_search:  # every scorer rises with merit, so a loss that stayed positive is in doubt
        return None if by_name not in (None, "higher") and positive else "higher"
    if metric is None:
        return "higher" if _NEGATED_SCORER.match(column) else None
    # A loss that is never below 0 was negated, as by scikit-learn's scorers.
    is_loss = by_name == "lower" and metric.bounds[0] >= 0
    negated = [m for m, results in by_model.items() if m not in positive and results.min() < 0]
    if not (is_loss and negated):
        return by_name
    if positive:
        raise InputError(
            f"{column!r} is negative for the model {negated[0]!r} and positive for "
            f"{positive[0]!r}. If it was negated, as by scikit-learn's scorers, give all the "
            'results one sign. Otherwise say which way is better: direction="higher" or "lower".'
        )
    return "higher"


def _asked_directions(columns: dict[str, Definition | None], direction: Any) -> dict[str, str]:
    """The keyword `direction`, by column."""
    if direction is None:
        return {}
    asked = dict(direction) if isinstance(direction, Mapping) else dict.fromkeys(columns, direction)
    for column, way in asked.items():
        require_choice("direction", way, ("higher", "lower"))
        if column not in columns:
            raise InputError(f"direction names {column!r}, but the metrics are {listing(columns)}.")
        usual = metric.direction if (metric := columns[column]) else None
        if isinstance(direction, str) and len(columns) > 1 and usual not in (None, way):
            raise InputError(
                f"direction={way!r} would also reverse {column!r}. Give it for each metric that "
                "needs it, as {metric: direction}."
            )
    return asked
