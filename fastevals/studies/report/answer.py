"""The top of the page: which model, by how much, and how sure."""

import math

from fastevals._estimates import Verdict
from fastevals.results.page import Answer
from fastevals.results.report import Report
from fastevals.results.result import Row
from fastevals.studies.compare import compare
from fastevals.studies.report import phrases
from fastevals.studies.report.inquiry import Inquiry, grouped, rows_of
from fastevals.studies.report.phrases import has_interval, names, number, who


def answer_of(inquiry: Inquiry) -> Answer:
    if inquiry.is_of_shift_alone:
        return Answer(
            "There are no true outcomes yet, so no model can be judged.",
            ["This page shows only whether the predictions have moved."],
        )
    context, rows = inquiry.overall._context, rows_of(inquiry.overall, **inquiry.leading)
    values = {row["model"]: row for row in rows}
    metric, direction = context.metric_title(rows[0]), context.directions[rows[0]["metric"]]
    if len(inquiry.models) == 1:
        headline, lines = _of_one(rows[0], metric)
    elif not inquiry.shared:
        headline, lines = "No winner is named, since the models have no metric in common.", []
    elif direction is None:
        reason = f"it was not said whether a higher or a lower {metric} is better"
        headline, lines = _without_winner(reason, rows, metric)
    elif sum(map(has_interval, rows)) < 2:
        reason = f"it is not known how far chance could move {metric}"
        headline, lines = _without_winner(reason, rows, metric)
    elif inquiry.board is not None:
        headline, lines = _of_many(inquiry, inquiry.board, values, metric)
    elif inquiry.comparison is not None and len(inquiry.models) == 2:
        headline, lines = _of_two(inquiry, inquiry.comparison, values, metric)
    else:
        reason = "these data do not allow the models to be tested against each other"
        headline, lines = _without_winner(reason, rows, metric)
    notes = [
        f"Note on {names(row['model'] for row in noted)}: {note}."
        for (note,), noted in grouped(rows, "note").items()
        if note
    ]
    return Answer(headline, lines, [phrases.meaning(rows[0]["metric"], direction), *notes])


def _of_one(row: Row, metric: str) -> tuple[str, list[str]]:
    headline = f"{who(row['model'])} has {number(row)} on {metric}."
    if row["lower"] == row["upper"]:
        return headline, [
            "The rows do not vary, so they do not show how far chance could move this."
        ]
    if has_interval(row):
        return headline, [f"The true value lies {phrases.reach(row)}."]
    if math.isnan(row["value"]):
        return headline, []
    return headline, ["It is not known how far chance could move this."]


def _without_winner(reason: str, rows: list[Row], metric: str) -> tuple[str, list[str]]:
    each = names(f"{row['model']} has {phrases.estimate(row)}" for row in rows)
    return f"No winner is named, since {reason}.", [f"On {metric}, {each}."]


def _of_two(
    inquiry: Inquiry, comparison: Report, values: dict[str, Row], metric: str
) -> tuple[str, list[str]]:
    (leading,) = rows_of(comparison, **inquiry.leading)
    won: dict[str | None, list[str]] = {}
    for row in rows_of(comparison):
        is_leading = (row["metric"], row["label"]) == (leading["metric"], leading["label"])
        if not is_leading and not math.isnan(row["p_value"]):
            won.setdefault(_winner(row), []).append(comparison._context.metric_title(row))
    winner = _winner(leading)
    first = winner or inquiry.best_first[0]
    (second,) = values.keys() - {first}
    lines = [_margin(leading, values[first], values[second])]
    if winner is None:
        headline = f"There is no clear difference between {first} and {second} on {metric}."
        lines.append("These data show neither which is better, nor that the two are equally good.")
        if leading["lower"] > 0 or leading["upper"] < 0:
            lines.append(
                "That range leaves out 0, but too few rows differ for a test to confirm it."
            )
    elif second in won:
        headline = (
            f"The metrics disagree: {first} is better on {metric}, "
            f"and {second} on {names(won[second])}."
        )
    else:
        headline = f"{first} is better than {second} on {metric}."
    elsewhere = [
        f"{model} is clearly better on {names(won[model])}"
        for model in (first, second)
        if model in won
    ]
    if None in won:
        elsewhere.append(f"there is no clear difference on {names(won[None])}")
    if elsewhere:
        lines.append(f"Of the other metrics, {'; '.join(elsewhere)}.")
    return headline, lines


def _of_many(
    inquiry: Inquiry, board: Report, values: dict[str, Row], metric: str
) -> tuple[str, list[str]]:
    ranked = rows_of(board, **inquiry.leading)
    tied = [row["model"] for row in ranked if row["tied_for_best"]]
    beaten = [row["model"] for row in ranked if row["rank"] and not row["tied_for_best"]]
    first, count = ranked[0]["model"], len(ranked)
    headline = standing(tied, count, metric)
    lines = [f"{first} comes first, with {phrases.estimate(values[first])}."]
    if len(tied) > 1:
        lines.append(f"These data do not show that it beats {names(tied[1:], most=8)}.")
    for rival in dict.fromkeys([*beaten[:1], inquiry.baseline]):
        if rival not in (None, first):
            pair = inquiry.estimate(
                compare, [inquiry.leading["metric"]], [first, rival], baseline=rival
            )
            (difference,) = rows_of(pair, **inquiry.leading)
            role = "the baseline" if rival == inquiry.baseline else "the best of the rest"
            lines.append(_margin(difference, values[first], values[rival], f", {role}"))
    dissent = [
        f"on {board._context.metric_title(best[0])}, the lead goes to {names(models)}"
        for best in grouped(rows_of(board, tied_for_best=True), "metric", "label").values()
        if set(models := [row["model"] for row in best]).isdisjoint(tied)
    ]
    if dissent:
        lines.append(f"The metrics disagree: {'; '.join(dissent[:4])}.")
    return f"{headline}{', but the metrics disagree' if dissent else ''}.", lines


def standing(tied: list[str], count: int, metric: str) -> str:
    """Who of `count` models is best, without a full stop."""
    if len(tied) in (0, count):
        return f"There is no clear difference among the {count} models on {metric}"
    if len(tied) == 1:
        return f"{tied[0]} is the best of {count} models on {metric}"
    return f"{names(tied)} are tied for best of {count} models on {metric}"


def _winner(difference: Row) -> str | None:
    winners = {Verdict.BETTER: difference["model"], Verdict.WORSE: difference["baseline"]}
    return winners.get(difference["verdict"])


def _margin(difference: Row, first: Row, second: Row, role: str = "") -> str:
    """The difference is turned so that it reads as a positive amount."""
    both = f"{first['model']} has {number(first)} against {number(second)} for {second['model']}"
    is_higher = (difference["value"] > 0) == (difference["model"] == first["model"])
    if difference["value"] < 0:
        value, lower, upper = (-difference[name] for name in ("value", "upper", "lower"))
        difference = difference | {"value": value, "lower": lower, "upper": upper}
    side = "higher" if is_higher else "lower"
    amount = f"{side} by" if difference["value"] else "a difference of"
    return f"{both}{role}: {amount} {phrases.estimate(difference)}."
