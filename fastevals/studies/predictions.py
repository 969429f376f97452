"""The public handle on bound columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from fastevals._errors import InputError, listing, require_choice
from fastevals.binding.inputs import CLASS_PROBABILITIES, OUTCOMES, SCORES
from fastevals.columns.keywords import Columns, require_known
from fastevals.columns.slots import gives_values
from fastevals.evidence.base import Accumulated
from fastevals.evidence.dataset import Dataset
from fastevals.reading.paths import paths_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Predictions:
    """Targets and predictions, checked once. Verbs that are given it share their work.

    Rows pair by position. Numeric columns are used in place, so do not change them afterwards.

    Args:
        data: A pandas, Polars or DuckDB frame, anything else that exports Arrow, a dict of columns,
            or the path of a file. With it, the keywords name columns. Without it, they hold values.
        y_true: The targets. Several labels or outputs a row: a matrix, or {label: column}.
        y_pred: Predicted classes or numbers. Several models: names, a dict or a frame.
        y_score: Scores for the positive class, higher meaning positive. Several as for `y_pred`.
        y_proba: {class: column}, or a matrix of rows by `labels`. Several models: a dict of those.
        y_logits: As `y_proba`, before the softmax.
        outcome: Numbers that are already scored, with no `y_true`. Several as for `y_pred`.
        proxy: A stand-in for `y_true` or `outcome` on every row, such as a judge's grade. The true
            values are then missing on all but a random few, which correct it.
        direction: "higher" or "lower" is better, for outcomes and other metrics that do not say.
        model, item: For a long table, the columns that name each row's model and what it answered.
        query: Rows that share a value are ranked against each other, with `y_true` as the grade.
        columns: Further columns for costs by row or your own metrics. `missing` covers them too.
        task: "classification" or "regression". Otherwise named metrics decide and, failing that,
            a floating-point `y_pred` means regression.
        positive: The positive class. Implied for booleans, {0, 1} and {-1, 1}.
        labels: The classes, in order. By default those seen, sorted.
        threshold: Turns scores into classes by `score >= threshold`. 0.5 for probabilities.
            A dict has one for each model.
        sample_weight: Sampling or importance weights. Their scale changes nothing but `sse`.
        count: How many identical rows each row stands for.
        cluster: Rows that share a value are not independent. See also `Serial` and `Crossed`.
        missing: "error", or "drop" to leave out every row with a null or NaN.
        ignore: A target, or several, that marks rows to leave out, such as padding. It is no class.
        dense: True if `y_true` is a batch of sequences or images. Each element is then a row, and
            each entry of the first axis a cluster, unless `cluster` is given. That, `by` and
            weights may have one value an entry. A class axis is last or second.
        encoding: That of text files. By default, UTF-8.
        escape: What stands before a quote inside a quoted cell of a text file: a backslash, as
            Spark writes it, or a second quote. Needed only where a file leaves that in doubt.

    >>> import fastevals as fe
    >>> fe.Predictions(fe.datasets.flights(), y_true="late", y_score="p_boosted", missing="drop")
    <Predictions of 'p_boosted': ... rows, ... dropped>
    """

    __module__ = "fastevals"
    _is_users = True  # and not a verb's own

    def __init__(self, data: Any = None, **columns: Unpack[Columns]) -> None:
        self._dataset = Dataset(data, columns, pools=True)
        self._dataset.require_present()
        problem = self._dataset.problem
        for model in problem.outcomes:
            self._dataset.require_inputs(model, OUTCOMES)
        for model in problem.scored if problem.has_targets else []:
            self._dataset.require_inputs(model, SCORES)
        for model in problem.probabilistic if problem.has_targets else []:
            self._dataset.require_inputs(model, CLASS_PROBABILITIES)

    @classmethod
    def from_lm_eval(
        cls, paths: Any, *, filter: str | Sequence[str] | None = None, **columns: Unpack[Columns]
    ) -> Self:
        """The outcomes that lm-evaluation-harness logged in `samples_*.jsonl`.

        An item is a task's question. The columns for `by` or `cluster` are `task`, `group` and
        the questions' own fields, such as "doc.subject".

        Args:
            paths: One folder, file or pattern, or several. Models come in their order.
            filter: Which filter, where a task has several. Of a list, the first that it has.
            **columns: `outcome` picks the score in the same way. See `Predictions` for the others.

        >>> import fastevals as fe
        >>> chosen = {"outcome": ["acc", "exact_match"], "filter": ["strict", "none"]}
        >>> board = fe.leaderboard(fe.Predictions.from_lm_eval("lm_eval_output", **chosen))
        """
        return cls._from_logs("lm-eval", paths, {"filter": filter, **columns})

    @classmethod
    def from_inspect(
        cls, paths: Any, *, filter: str | Sequence[str] | None = None, **columns: Unpack[Columns]
    ) -> Self:
        """The outcomes in Inspect's `.eval` or `.json` logs.

        An item is a task's question, and its epochs are samples. The columns for `by` or `cluster`
        are `task` and the questions' own fields, such as "metadata.subject".

        Args:
            paths: One folder, file or pattern, or several. Models come in their order.
            filter: Which reducer of epochs, where a task has several.
            **columns: `outcome` picks the score, as SCORER or SCORER.KEY. See `Predictions` for the
                others.

        >>> import fastevals as fe
        >>> report = fe.evaluate(fe.Predictions.from_inspect("inspect_logs"), by="task")
        """
        return cls._from_logs("inspect", paths, {"filter": filter, **columns})

    @classmethod
    def from_trec(
        cls,
        runs: Any,
        qrels: Any,
        *,
        relevant_from: float | None = None,
        **columns: Unpack[Columns],
    ) -> Self:
        """TREC runs with their grades, as queries that give the numbers of `trec_eval -c`.

        Args:
            runs: One file, folder or pattern, or several. Each file is a model, named by its tag.
            qrels: The file of grades.
            relevant_from: The least relevant grade, as in `trec_eval -l`. NDCG keeps every gain.
            **columns: See `Predictions`.

        >>> import fastevals as fe
        >>> report = fe.evaluate(fe.Predictions.from_trec("*.run", "qrels.txt"), metrics="ndcg(10)")
        """
        return cls._from_logs(
            "trec", runs, {"qrels": qrels, "relevant_from": relevant_from, **columns}
        )

    @classmethod
    def _from_logs(cls, tool: str, paths: Any, keywords: dict[str, Any]) -> Self:
        from fastevals.reading.logs.readers import read_logs

        table, columns = read_logs(tool, paths, keywords)
        return cls(table, **columns)

    @property
    def models(self) -> list[str]:
        """The models' names."""
        return list(self._dataset.problem.models)

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value or an ignored target."""
        return self._dataset.dropped

    def plot(
        self,
        kind: Literal["predicted", "residuals"] = "predicted",
        *,
        model: str | None = None,
        ax: Any = None,
    ) -> "Axes":
        """Draw the errors of predicted numbers, and return the axes.

        Args:
            kind: "predicted" against true, or "residuals" against predicted.
            model: Which one, if there are several.
            ax: As for `Report.plot`.

        >>> import fastevals as fe
        >>> axes = fe.Predictions(y_true=[1.0, 2, 4], y_pred=[1.5, 2, 3]).plot("residuals")
        """
        self._dataset.problem.require_one_target("This plot")
        require_choice("kind", kind, ("predicted", "residuals"))
        if not (models := self._dataset.problem.predicted):
            raise InputError("This plot is of predicted numbers. Pass them as y_pred.")
        if model is None and len(models) > 1:
            raise InputError(
                f"This plot is of one model. Give y_pred just one of {listing(models)} or, in "
                "Python, choose with model=."
            )
        model = models[0] if model is None else model
        require_choice("model", model, models)
        from fastevals.studies._points import plot_errors

        return plot_errors(self._dataset.by_element, str(model), kind, ax)

    def __len__(self) -> int:
        return int(self._dataset.grouped().design.rows_per_group[0])

    def __repr__(self) -> str:
        return (
            f"<Predictions of {listing(self.models)}: {len(self):,} rows, {self.dropped:,} dropped>"
        )


def is_state(data: Any, columns: Columns) -> bool:
    """Paths that come with no column of targets or predictions are state files."""
    return isinstance(data, Accumulated) or (not gives_values(columns) and bool(paths_of(data)))


def dataset_of(data: Any, columns: Columns, pools: bool = False) -> Dataset:
    """What a verb was handed: a `Predictions`, or the arguments of one."""
    if is_state(data, columns):
        raise InputError(
            "This needs the rows themselves, and a state does not keep them. Pass the rows, and "
            "name their columns: y_true, and y_pred, y_score or y_proba."
        )
    if not isinstance(data, Predictions):
        return Dataset(data, columns, pools=pools)
    require_known(columns)
    if columns:
        raise InputError(
            f"{', '.join(columns)} cannot be set here, since the data is a Predictions. "
            "Pass it to fe.Predictions."
        )
    return data._dataset if pools else data._dataset.by_element
