"""Names, numbers and metrics as a sentence has them, for a reader who does not program."""

import math
from collections.abc import Iterable
from typing import Any

from fastevals.results.result import Row
from fastevals.results.rounding import UNNAMED_MODEL, interval_parts, key_text, percent, plain
from fastevals.results.wording import in_words

_MEANINGS = {
    "roc_auc": "how often a positive case is scored above a negative one, where 0.5 is a coin toss",
    "average_precision": "how well the highest scores are kept for the positive cases",
    "log_loss": "the error of the probabilities, which is harsh on confident mistakes",
    "brier": "the average squared error of the probabilities",
    "accuracy": "the share of predictions that are right",
    "balanced_accuracy": "the share of predictions that are right, with each class counting alike",
    "precision": "the share of flagged cases that are truly positive",
    "recall": "the share of positive cases that are found",
    "f1": "a balance of finding the positive cases and raising few false alarms",
    "mcc": "how well predictions agree with the truth, where 0 is chance and 1 is perfect",
    "subset_accuracy": "the share of cases with every label right",
    "hamming_loss": "the share of labels that are wrong",
    "mse": "the average squared error",
    "rmse": "the typical size of an error, with large ones counting more",
    "mae": "the average size of an error",
    "r2": "the share of the variation that the model explains",
    "mean": "the average outcome or, for pass or fail, the share that pass",
    "ndcg": "how near the order of the results comes to the best order, which scores 1",
    "mrr": "how near the top the first relevant result stands",
    "map": "how near the top all the relevant results stand",
}
_DIRECTIONS = {
    "higher": "Higher is better.",
    "lower": "Lower is better.",
    "zero": "Nearer to 0 is better.",
    "one": "Nearer to 1 is better.",
}


def meaning(metric: str, direction: str | None) -> str:
    """What a usual metric measures, and which way is better. It is empty if neither is known."""
    family = metric.partition("(")[0].removesuffix("_macro").removesuffix("_micro")
    better = _DIRECTIONS.get(direction or "", "")
    if family in _MEANINGS:
        return f"{metric} is {_MEANINGS[family]}. {better}".strip()
    return better and f"For {metric}, {better.lower()}"


def names(values: Iterable[Any], most: int = 4) -> str:
    """As in "a, b and c", or "a, b, c and 9 more"."""
    texts = list(dict.fromkeys(map(key_text, values)))
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} more"]
    return in_words(texts)


def who(model: str) -> str:
    """To open a sentence."""
    return "The model" if model == UNNAMED_MODEL else model


def periods(rows: list[Row]) -> str:
    """A period goes by its start, and a block of rows by its number."""
    starts = list(dict.fromkeys(row["period"] for row in rows))
    plural = "s" if len(starts) > 1 else ""
    noun = f"block{plural}" if isinstance(starts[0], int) else f"the period{plural} from"
    return f"{noun} {names(starts)}"


def has_interval(row: Row) -> bool:
    return not math.isnan(row["value"] + row["lower"] + row["upper"])


def number(row: Row) -> str:
    """With the digits that its interval warrants."""
    if has_interval(row):
        return interval_parts(row["value"], row["lower"], row["upper"])[0]
    return "no value" if math.isnan(row["value"]) else plain(row["value"])


def reach(row: Row) -> str:
    """Of a row that has an interval."""
    _, lower, upper = interval_parts(row["value"], row["lower"], row["upper"])
    return f"between {lower} and {upper}, with {percent(row['level'])} confidence"


def estimate(row: Row) -> str:
    return f"{number(row)} ({reach(row)})" if has_interval(row) else number(row)
