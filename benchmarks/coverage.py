"""How often do 95% intervals hold the truth? Run as `python -m benchmarks.coverage`.

Each trial is a group of one call, and the truth is the metric on a much larger draw.
"""

import argparse
from functools import cache

import numpy as np

import fastevals as fe
from benchmarks.markdown import print_table
from benchmarks.populations import APPLIES, SETTINGS, draw
from fastevals.binding import inputs
from fastevals.metrics._catalogue import CATALOGUE, NAMED

SIZES = (30, 200, 2000)
HOLDS = (93, 97.5)
_CLASS_METRICS = [
    name
    for name, metric in NAMED.items()
    if metric.statistic.reads == inputs.CLASSES and not metric.of_all_labels
]
_OF_AMOUNTS = ["rmsle", "poisson_deviance", "gamma_deviance"]
METRICS = {
    "binary": [*_CLASS_METRICS, "fbeta(2)", "cost(fp=1, fn=4)", "profit({(1, 1): 5, (0, 1): -1})"],
    "classes": ["accuracy", "balanced_accuracy", "harmonic_class_accuracy", "mcc", "kappa"]
    + [
        name
        for name, m in CATALOGUE.items()
        if name not in NAMED and m.statistic.reads == inputs.CLASSES
    ],
    "scores": [
        name
        for name, metric in NAMED.items()
        if metric.statistic.reads in (inputs.SCORES, inputs.PROBABILITIES)
    ],
    # sse has the interval of mse, scaled, and max_error has none.
    "numbers": [
        n
        for n, m in NAMED.items()
        if m.statistic.reads == inputs.NUMBERS and n not in ("sse", "max_error", *_OF_AMOUNTS)
    ],
}
METRICS["scores"] += ["partial_auc(0.2)", "ece(10)", "recall_at_fpr(0.1)"]
METRICS["scores"] += ["precision_top(0.1)", "recall_top(0.1)", "lift(0.1)"]
METRICS["numbers"] += ["pinball(0.9)"]
METRICS["amounts"] = [*_OF_AMOUNTS, "tweedie_deviance(1.5)"]
METRICS["probabilities"] = ["log_loss", "brier", "top_k_accuracy(2)"] + [
    name
    for name, metric in CATALOGUE.items()
    if metric.statistic.reads == inputs.CLASS_PROBABILITIES
]
BOOTSTRAPPED = {
    "binary": ["f1", "mcc"],
    "scores": ["roc_auc", "log_loss"],
    "numbers": ["mse", "r2"],
}
WATCHED = {
    "binary": ["accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcc"],
    "scores": ["roc_auc", "average_precision", "log_loss", "brier"],
    "numbers": ["mse", "rmse", "mae", "r2"],
}
COMPARED = {
    "binary": [*WATCHED["binary"], "kappa", "cost(fp=1, fn=4)"],
    "classes": ["f1_macro"],
    "scores": [*WATCHED["scores"], "partial_auc(0.2)", "ks"],
    "numbers": [*WATCHED["numbers"], "bias", "pearson", "spearman", "median_ae"],
}
TITLES = {
    "binary": "Two classes",
    "classes": "Three classes",
    "scores": "Scores",
    "numbers": "Numbers",
    "amounts": "Positive amounts",
    "probabilities": "Probabilities of three classes",
}


@cache
def truth(kind, setting, metrics, rows):
    population = draw(kind, setting, rows // 2000, 2000, np.random.default_rng(0))
    population.pop("cluster", None)
    return np.array(
        [row.value for row in fe.evaluate(**population, metrics=metrics, interval=None)]
    )


def coverage(kind, setting, rows, metrics, trials, interval="analytic", population=10_000_000):
    """By metric: the percentage of intervals that held the truth, and of rows with a note."""
    sample = draw(
        kind, setting, trials, rows, np.random.default_rng([rows, SETTINGS.index(setting)])
    )
    trial = np.arange(trials).repeat(rows)
    table = fe.evaluate(
        **sample, by=trial, metrics=metrics, interval=interval, progress=False
    ).to_arrow()
    lower, upper, note = (
        table[name].to_numpy().reshape(trials, -1) for name in ("lower", "upper", "note")
    )
    true, given = truth(kind, setting, tuple(metrics), population), ~np.isnan(lower)
    held = 100 * ((lower <= true) & (true <= upper)).sum(axis=0) / given.sum(axis=0)
    noted = 100 * ((note != "") & given).sum(axis=0) / given.sum(axis=0)
    return dict(zip(table["metric"].to_pylist(), zip(held, noted, strict=True), strict=False))


def _cell(by_size):
    shown = [f"{held:.0f}" + "†" * bool(noted >= 50) for held, noted in by_size]
    held, noted = by_size[-1]
    if not HOLDS[0] <= held <= HOLDS[1]:
        shown[-1] = f"**{held:.1f}**" + "†" * bool(noted >= 50)
    return " / ".join(shown)


def _rows(kind, metrics, trials, interval, settings):
    by_setting = {
        setting: [coverage(kind, setting, rows, metrics, trials, interval) for rows in SIZES]
        for setting in APPLIES[kind]
    }
    return {
        name: [
            _cell([of_size[name] for of_size in by_setting[s]]) if s in by_setting else ""
            for s in settings
        ]
        for name in by_setting["balanced"][0]
    }


def default_intervals(trials):
    for kind, metrics in METRICS.items():
        rows = _rows(kind, metrics, trials, "analytic", APPLIES[kind])
        print_table(
            TITLES[kind], ["Metric", *APPLIES[kind]], [[f"`{n}`", *r] for n, r in rows.items()]
        )


def bootstrap_intervals(trials):
    rows = [
        [f"`{name}`", method, *cells]
        for kind, metrics in BOOTSTRAPPED.items()
        for method in ("percentile", "basic", "bca", "studentized")
        for name, cells in _rows(
            kind, metrics, trials // 4, fe.Bootstrap(1000, method=method), SETTINGS
        ).items()
    ]
    print_table(
        "Bootstrap, 1,000 replicates",
        ["Metric", "Method", *SETTINGS],
        sorted(rows, key=lambda r: r[0]),
    )


def false_alarms(kind, setting, metrics, trials):
    """By metric: the percentage of tests at 5% that told two equally good models apart."""
    sample = draw(kind, setting, trials, 2000, np.random.default_rng(1), models=2)
    table = fe.compare(
        **sample, by=np.arange(trials).repeat(2000), metrics=metrics, progress=False
    ).to_arrow()
    alarms = 100 * (table["p_value"].to_numpy().reshape(trials, -1) < 0.05).mean(axis=0)
    return dict(zip(table["metric"].to_pylist(), alarms, strict=False))


def drift_alarms(kind, setting, metrics, trials, periods=10, rows=600):
    """By metric: the percentage of steady streams in which any period got a verdict."""
    sample = draw(kind, setting, trials * periods, rows, np.random.default_rng(2))
    stream, period = np.divmod(np.arange(trials * periods).repeat(rows), periods)
    if "cluster" in sample:
        sample["cluster"] += period * rows
    table = fe.drift(
        **sample,
        time=period.astype("M8[D]"),
        every="day",
        by=stream,
        metrics=metrics,
        progress=False,
    ).to_arrow()
    # Holm's rejects something exactly when Bonferroni's does, here within each stream.
    least = np.fmin.reduce(table["p_value"].to_numpy().reshape(trials, periods, -1), axis=1)
    return dict(
        zip(
            table["metric"].to_pylist(),
            100 * (least * (periods - 1) < 0.05).mean(axis=0),
            strict=False,
        )
    )


def _alarm_table(title, study, trials, metrics, allowed):
    rows = []
    for kind, names in metrics.items():
        by_setting = {setting: study(kind, setting, names, trials) for setting in APPLIES[kind]}
        for name in by_setting["balanced"]:
            rates = [by_setting[s][name] if s in by_setting else None for s in SETTINGS]
            cells = [
                "" if r is None else f"{r:.1f}" if allowed[0] <= r <= allowed[1] else f"**{r:.1f}**"
                for r in rates
            ]
            rows.append([f"`{name}`", *cells])
    print_table(title, ["Metric", *SETTINGS], rows)


def alarms(trials):
    _alarm_table("False alarms of compare", false_alarms, trials, COMPARED, (3, 7))
    _alarm_table("False alarms of drift", drift_alarms, trials, WATCHED, (0, 7))


PARTS = {"default": default_intervals, "alarms": alarms, "bootstrap": bootstrap_intervals}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    for part in [options.only] if options.only else PARTS:
        PARTS[part](options.trials)
