"""Groups of flags that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fastevals._errors import InputError, explained
from fastevals.binding.classes import Spelled
from fastevals.columns.keywords import UNNAMED_MODEL, Crossed, Serial
from fastevals.inference.options import ANALYTIC, Bootstrap, Interval

Paths = Annotated[
    list[str],
    Parameter(
        help="Files, globs or folders, read as one table, or - for standard input. "
        "Without column flags, state files."
    ),
]
Several = list[str] | None
By = Annotated[
    Several,
    Parameter(
        help="A column to split the rows by. Repeat for several. --pool joins a state's groups.",
        negative="--pool",
    ),
]
Thresholds = Annotated[Several, Parameter(allow_leading_hyphen=True)]
Threads = Annotated[int | None, Parameter(help="Default: the usable CPUs.")]
_TOOLS_OF_OPTIONS = {"filter": ["lm-eval", "inspect"], "qrels": ["trec"], "relevant_from": ["trec"]}


def listed(name: str) -> Parameter:
    """A flag that is repeated, or followed by several values, under either of its names."""
    return Parameter(name=[f"--{name}s", f"--{name}"], consume_multiple=True)


def period_of(every: str) -> Any:
    return int(every) if every.isdecimal() else every


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class Columns:
    y_true: Several = None
    """The column of targets. For several labels or outputs, a column of lists, or LABEL=COLUMN for
    each; --y-pred and --y-score then take the same, or MODEL::LABEL=COLUMN."""
    y_pred: Several = None
    """A column of predicted classes or numbers. Repeat for several models."""
    y_score: Several = None
    """A column of scores for the positive class. Repeat for several models."""
    y_proba: Several = None
    """CLASS=COLUMN, for each class's probabilities. For several models, MODEL::CLASS=COLUMN.
    Or a column of vectors, with --labels; repeat that for several models."""
    y_logits: Several = None
    """As --y-proba, before the softmax."""
    outcome: Several = None
    """A column of numbers that are already scored, with no --y-true. Repeat for several models."""
    proxy: Several = None
    """A column that stands in for --y-true or --outcome on every row, such as a judge's grade. The
    true values are then missing on all but a random few. Repeat for each --outcome."""
    direction: Literal["higher", "lower"] | None = None
    """Which outcomes are better."""
    model: str | None = None
    """For a long table, the column that names each row's model."""
    item: Several = None
    """For a long table, the column that says what each row answered. Repeat for a compound key."""
    query: Several = None
    """A column whose shared values mark rows that are ranked against each other."""
    task: Literal["classification", "regression"] | None = None
    """Default: what the metrics or the columns' types imply."""
    positive: str | None = None
    """The positive class."""
    labels: Annotated[Several, listed("label")] = None
    """The classes, in order."""
    threshold: Thresholds = None
    """Scores at or above this are positive, or MODEL=NUMBER for each model. Default: 0.5 for
    probabilities."""
    sample_weight: str | None = None
    """A column of sampling weights."""
    count: str | None = None
    """A column of how many identical rows each row stands for."""
    cluster: str | None = None
    """A column whose shared values mark rows that are not independent."""
    serial: str | None = None
    """In place of --cluster, a column of dates or numbers whose nearby values are alike too."""
    crossed: tuple[str, str] | None = None
    """In place of --cluster, two columns. Rows that share either value are not independent."""
    missing: Literal["error", "drop"] | None = None
    """What to do about rows with a missing value. Default: error."""
    ignore: Annotated[Several, Parameter(allow_leading_hyphen=True, negative=())] = None
    """A target that marks rows to leave out, such as -100 for padding. Repeat for several."""
    encoding: str | None = None
    """The encoding of text files, such as cp1252. Default: UTF-8."""
    escape: str | None = None
    """What stands before a quote inside a quoted cell: a backslash for Spark's CSV, or a quote."""
    tool: Annotated[Literal["lm-eval", "inspect", "trec"] | None, Parameter(name="--from")] = None
    """Read the paths as this tool's logs or runs, which need no column flags. --outcome then picks
    a harness's score."""
    filter: Several = None
    """With --from, lm-eval's filter or Inspect's reducer, where a task has several."""
    qrels: str | None = None
    """With --from trec, the file of grades."""
    relevant_from: float | None = None
    """With --from trec, the least relevant grade. Default: any above 0."""

    def keywords(self) -> dict[str, Any]:
        flags = vars(self) | {
            "positive": None if self.positive is None else Spelled(self.positive),
            "labels": self.labels and [Spelled(label) for label in self.labels],
            "y_proba": self.y_proba and _by_model_and_label("--y-proba", self.y_proba),
            "y_logits": self.y_logits and _by_model_and_label("--y-logits", self.y_logits),
            **self._targets_and_predictions(),
            "cluster": self._clustering(),
            "threshold": self._threshold(),
        }
        del flags["serial"], flags["crossed"]
        return {keyword: value for keyword, value in flags.items() if value is not None}

    def _targets_and_predictions(self) -> dict[str, Any]:
        if not self.y_true or len(self.y_true) == 1:
            return {"y_true": self.y_true and self.y_true[0]}
        targets = _by_model_and_label("--y-true", self.y_true)
        return {
            "y_true": targets if isinstance(targets, list) else targets.get(UNNAMED_MODEL),
            "y_pred": self.y_pred and _by_model_and_label("--y-pred", self.y_pred),
            "y_score": self.y_score and _by_model_and_label("--y-score", self.y_score),
        }

    def _threshold(self) -> Any:
        thresholds = self.threshold and thresholds_of("--threshold", self.threshold)
        if isinstance(thresholds, list):
            raise InputError("Give --threshold once for all models, or each time as MODEL=NUMBER.")
        return thresholds

    def _clustering(self) -> str | Serial | Crossed | None:
        if sum(flag is not None for flag in (self.cluster, self.serial, self.crossed)) > 1:
            raise InputError("Give only one of --cluster, --serial and --crossed.")
        if self.crossed is not None:
            return Crossed(*self.crossed)
        return self.cluster if self.serial is None else Serial(self.serial)


def opened(paths: list[str], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The data and the keywords for a verb, once any logs or runs have been read."""
    tool = keywords.get("tool")
    for option, tools in _TOOLS_OF_OPTIONS.items():
        if option in keywords and tool not in tools:
            raise InputError(f"--{option.replace('_', '-')} goes with --from {' or '.join(tools)}.")
    if tool is None:
        return paths, keywords
    from fastevals.reading.logs.readers import read_logs

    table, keywords = read_logs(tool, paths, keywords)
    del keywords["tool"]
    return table, keywords


def thresholds_of(flag: str, texts: list[str]) -> Any:
    """One number, a list of several, or from MODEL=NUMBER each model's own."""
    models, _, written = zip(*(text.rpartition("=") for text in texts), strict=True)
    with explained(f"Cannot read {flag}", "Give a number, or MODEL=NUMBER.", ValueError):
        numbers = list(map(float, written))
    if not any(models):
        return numbers if len(numbers) > 1 else numbers[0]
    if not all(models) or len(set(models)) < len(models):
        raise InputError(f"{flag} takes MODEL=NUMBER once for each model, or numbers alone.")
    return dict(zip(models, numbers, strict=True))


def _by_model_and_label(flag: str, assignments: list[str]) -> Any:
    """From [MODEL::]CLASS=COLUMN, the columns by model and then by class. Or just the columns."""
    if not any("=" in text for text in assignments):
        return assignments if len(assignments) > 1 else assignments[0]
    models: dict[str, dict[str, str]] = {}
    for text in assignments:
        name, equals, column = text.rpartition("=")
        model, _, label = name.rpartition("::")
        columns = models.setdefault(model or UNNAMED_MODEL, {})
        if not equals or label in columns:
            raise InputError(f"{flag} takes CLASS=COLUMN, once for each class, not {text!r}.")
        columns[Spelled(label)] = column
    return models


@Parameter(name="*", group="Intervals")
@dataclass(frozen=True, kw_only=True)
class Methods:
    interval: Literal["analytic", "wald", "bootstrap", "none"] | None = None
    """The kind of interval. Default: the best closed form."""
    bootstrap: int | None = None
    """Bootstrap with this many replicates."""
    method: Literal["bca", "percentile", "basic", "studentized"] | None = None
    """The bootstrap's interval. Default: bca."""
    scheme: Literal["auto", "multinomial", "poisson"] | None = None
    """The bootstrap's weights. Default: auto."""
    strata: Several = None
    """A column within whose values the bootstrap resamples."""
    seed: int | None = None
    """The bootstrap's seed. Default: 0."""

    def chosen(self) -> Interval:
        options: dict[str, Any] = {
            name: getattr(self, name)
            for name in ("method", "scheme", "strata", "seed")
            if getattr(self, name) is not None
        }
        if self.bootstrap is not None and self.interval not in (None, "bootstrap"):
            raise InputError(
                f"--bootstrap does not go with --interval {self.interval}. Leave one out."
            )
        if self.bootstrap is not None:
            return Bootstrap(self.bootstrap, **options)
        if self.interval == "bootstrap":
            return Bootstrap(**options)
        if options:
            raise InputError(f"--{next(iter(options))} sets up a bootstrap. Add --bootstrap 2000.")
        return None if self.interval == "none" else self.interval or ANALYTIC


@Parameter(name="*", group="Intervals")
@dataclass(frozen=True, kw_only=True)
class Intervals(Methods):
    level: float = 0.95
    """The confidence level."""

    def keywords(self) -> dict[str, Any]:
        return {"interval": self.chosen(), "level": self.level}


COLUMNS, METHODS, INTERVALS = Columns(), Methods(), Intervals()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Question:
    columns: Columns = COLUMNS
    metric: Several = None
    """A metric, such as roc_auc or 'cost(fp=1, fn=4)'. Repeat for several."""
    threads: Threads = None

    def keywords(self) -> dict[str, Any]:
        return self.columns.keywords() | {"metrics": self.metric, "threads": self.threads}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Study(Question):
    intervals: Intervals = INTERVALS

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | self.intervals.keywords()


QUESTION, STUDY = Question(), Study()
