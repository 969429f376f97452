"""What a result shows, in sentences that name their model. The first is the one to read first."""

import math
from collections.abc import Callable

from fastevals._estimates import Verdict
from fastevals.results.confusion import Confusion
from fastevals.results.context import counted
from fastevals.results.drift import Drift, Shift
from fastevals.results.report import Report
from fastevals.results.result import Result, Row
from fastevals.results.rounding import cell, key_text, plain
from fastevals.results.slices import Slices
from fastevals.studies.report.inquiry import grouped, rows_of
from fastevals.studies.report.phrases import names, number, periods, who

LARGE_PSI = 0.25
# By chance alone, PSI is about a chi-square with 9 degrees of freedom times (1 / n + 1 / m).
# That passes this less than once in 10,000 periods.
_CHI_SQUARE_BY_CHANCE = 35
_FALSE_ALARMS = 0.1
_DIFFERENCES = {
    Verdict.BETTER: "clearly better",
    Verdict.WORSE: "clearly worse",
    Verdict.UNCLEAR: "not clearly different",
}


def of_each_model(
    result: Result, models: list[str], sentence: Callable[[list[Row]], str]
) -> list[str]:
    by_model = grouped(rows_of(result), "model")
    return [f"{who(m)} {sentence(by_model[m,])}." for m in models if (m,) in by_model]


def of_metrics(overall: Report, model: str, leading: str) -> str:
    rows = sorted(rows_of(overall, model=model), key=lambda row: row["metric"] != leading)
    values = (f"{number(row)} on {overall._context.metric_title(row)}" for row in rows)
    return f"{who(model)} has {names(values)}."


def of_comparison(comparison: Report, models: list[str]) -> list[str]:
    by_model, sentences = grouped(rows_of(comparison), "model"), []
    for rows in (by_model[model,] for model in models if (model,) in by_model):
        metrics: dict[str, list[str]] = {}
        for row in rows:
            words = "not tested" if math.isnan(row["p_value"]) else _DIFFERENCES[row["verdict"]]
            metrics.setdefault(words, []).append(comparison._context.metric_title(row))
        parts = "; ".join(f"{words} on {names(alike)}" for words, alike in metrics.items())
        sentences.append(f"Against {rows[0]['baseline']}, {rows[0]['model']} is {parts}.")
    return sentences


def at_few_false_alarms(points: list[Row]) -> str:
    defined = [point for point in points if point["tpr"] + point["fpr"] > 0]
    if not defined:
        return "has no curve, since the data have only one class"
    point = min(defined, key=lambda point: (abs(point["fpr"] - _FALSE_ALARMS), -point["tpr"]))
    return (
        f"can find {point['tpr']:.0%} of the positive cases while wrongly flagging "
        f"{point['fpr']:.0%} of the others"
    )


def furthest_from_calibrated(bins: list[Row]) -> str:
    filled = (row for row in bins if not math.isnan(row["value"]))
    row = max(filled, key=lambda row: abs(row["value"] - row["mean_score"]))
    of_class = f" to {row['label']}" if len(grouped(bins, "label")) > 1 else ""
    return (
        f"is furthest off where it gives a chance of {row['mean_score']:.1%}{of_class}, "
        f"and {row['value']:.1%} come true"
    )


def of_mistakes(cells: Confusion, model: str) -> str:
    if not (mistakes := rows_of(cells.select(model).most_confused(1))):
        return f"{who(model)} makes no mistakes."
    (row,) = mistakes
    return (
        f"{who(model)} most often errs by predicting {row['predicted']} where the truth is "
        f"{row['true']} (a count of {cell(row['count'], 'count')})."
    )


def size_of_errors(rows: list[Row]) -> str:
    size, bias = (row["value"] for row in rows)
    side = "high" if bias > 0 else "low"
    return f"is off by {plain(size)} on average, and overall runs {plain(abs(bias))} too {side}"


def of_groups(groups: Report, models: list[str], leading: dict[str, object]) -> list[str]:
    context = groups._context
    (column,) = context.by

    def spread(rows: list[Row]) -> str:
        kinds = grouped((row for row in rows if not math.isnan(row["value"])), "metric", "label")
        if not kinds:
            return "has no value in any group"
        rows = kinds.get(tuple(leading.values())) or next(iter(kinds.values()))
        rows.sort(key=lambda row: row["value"])
        low, high = (
            f"{number(row)} for {key_text(row[column])} ({counted(row['n'], context.noun)})"
            for row in (rows[0], rows[-1])
        )
        extent = f"ranges from {low} to {high}" if len(rows) > 1 else f"has {low}"
        return f"{extent} on {context.metric_title(rows[0])}"

    return of_each_model(groups, models, spread)


def clear_findings(tested: Slices | Drift, verdict: Verdict, models: list[str]) -> list[str]:
    """The slices or periods in which each model is clearly better, or clearly worse."""
    rows = sorted(rows_of(tested, verdict=verdict), key=lambda row: models.index(row["model"]))
    sentences = []
    for (model, *_), found in grouped(rows, "model", "metric", "label").items():
        if isinstance(tested, Drift):
            where = f"{periods(found)} than in the first"
        else:
            where = f"{names(row['slice'] for row in found)} than in the other rows"
        metric = tested._context.metric_title(found[0])
        sentences.append(f"{who(model)} is clearly {verdict} on {metric} in {where}.")
    return sentences


def large_shifts(shift: Shift, models: list[str]) -> list[str]:
    """A period of few rows has a high PSI by chance, so it must show more."""
    rows = rows_of(shift, metric="psi")
    distances = grouped(rows_of(shift, metric="ks"), "model", "label", "period")
    large = [
        row
        for first, *later in grouped(rows, "model", "label").values()
        for row in later
        if row["value"] >= LARGE_PSI
        and row["value"] > _CHI_SQUARE_BY_CHANCE * (1 / row["n"] + 1 / first["n"])
    ]
    large.sort(key=lambda row: models.index(row["model"]))
    sentences = []
    for (model,), shifted in grouped(large, "model").items():
        most = max(shifted, key=lambda row: row["value"])
        sizes = [f"PSI {most['value']:.2f}"]
        for distance in distances.get((model, most["label"], most["period"]), []):
            sizes.append(f"KS {distance['value']:.2f}")
        sentences.append(
            f"{who(model)} shows a large shift in its predictions in {periods(shifted)}, "
            f"against the first (up to {', '.join(sizes)})."
        )
    return sentences
