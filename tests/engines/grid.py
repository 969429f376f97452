"""Every verb, source, shape of data and kind of dependence, and what may be refused.

`python -m tests.engines.grid` rewrites the table in docs/reference/sources.md.
"""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit, softmax

import fastevals as fe

ITEMS, DAYS, SAMPLES = 720, 90, 2
MODELS, CLASSES, LABELS = ["a", "b", "c"], [0, 1, 2], ["x", "y", "z"]


def _items():
    """A row for each item. Days and users are alike, so that the dependence matters."""
    rng = np.random.default_rng(23)
    day, user = rng.integers(DAYS, size=ITEMS), rng.integers(40, size=ITEMS)
    noise = np.exp(0.3 * rng.normal(size=DAYS)[day] + 0.3 * rng.normal(size=40)[user])
    signal, signals = rng.normal(size=ITEMS), rng.normal(size=(3, ITEMS))
    columns = {
        "item": np.char.add("item ", rng.permutation(ITEMS).astype(str)),
        "date": np.datetime64("2024-01-01") + day,
        "user": user,
        "site": rng.choice(["north", "south"], ITEMS),
        "device": rng.choice(["phone", "tablet", "desk"], ITEMS),
        "weight": rng.uniform(0.5, 2, ITEMS),
        "number": 10 + signal,
        "binary": signal > 0.3,
        "class": signals.argmax(axis=0),
    }
    for label, values in zip(LABELS, signals, strict=True):
        columns |= {f"has {label}": values > 0.2, f"amount {label}": values}
    for rank, model in enumerate(MODELS, 1):
        guess = signal + rng.normal(size=ITEMS) * noise * rank / 2
        guesses = signals + rng.normal(size=signals.shape) * noise * rank / 2
        columns |= {
            f"{model} number": 10 + guess,
            f"{model} score": expit(guess),
            f"{model} outcome": expit(guess),
            f"{model} class": guesses.argmax(axis=0),
        }
        for place, label in enumerate(LABELS):
            columns |= {
                f"{model} chance {place}": softmax(guesses, axis=0)[place],
                f"{model} score {label}": expit(guesses[place]),
                f"{model} amount {label}": guesses[place],
            }
    return pa.table(columns)


def _several_rows_an_item(items, rows_each):
    """In a random order, so that no item's rows lie together."""
    rng = np.random.default_rng(rows_each)
    item, place = np.divmod(rng.permutation(len(items) * rows_each), rows_each)
    rows = items.select(["item", "date", "user", "site", "device", "weight"]).take(item)
    model, merit = place % len(MODELS), rng.normal(size=len(rows))
    columns = {
        "model": np.array(MODELS)[model],
        "passed": (merit + items["number"].to_numpy()[item] - 10 > model / 3).astype(int),
        "grade": np.digitize(merit, [0.3, 1.2]),
        **{m: merit + rng.normal(size=len(rows)) * (1 + k / 2) for k, m in enumerate(MODELS)},
    }
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


WIDE = _items()
LONG = _several_rows_an_item(WIDE, len(MODELS) * SAMPLES)


def _each_model(column):
    return {model: f"{model} {column}" for model in MODELS}


def _each_model_and_label(column, labels):
    return {model: {label: f"{model} {column} {label}" for label in labels} for model in MODELS}


# Each shape's table, its keywords and the metrics that stand for it.
SHAPES = {
    "scores": (
        WIDE,
        {"y_true": "binary", "y_score": _each_model("score")},
        ["roc_auc", "f1", "log_loss", "cost(fp=2, fn=number)"],
    ),
    "classes": (
        WIDE,
        {"y_true": "class", "y_pred": _each_model("class")},
        ["accuracy", "f1_macro"],
    ),
    "class probabilities": (
        WIDE,
        {"y_true": "class", "y_proba": _each_model_and_label("chance", CLASSES)},
        ["log_loss", "roc_auc_macro"],
    ),
    "numbers": (WIDE, {"y_true": "number", "y_pred": _each_model("number")}, ["mae", "rmse"]),
    "outcomes": (WIDE, {"outcome": _each_model("outcome"), "direction": "higher"}, ["mean"]),
    "a long table": (
        LONG,
        {"outcome": "passed", "model": "model", "item": "item", "direction": "higher"},
        ["mean", "pass_at(2)"],
    ),
    "queries": (
        LONG,
        {"y_true": "grade", "y_score": MODELS, "query": "item"},
        ["ndcg(3)", "mrr"],
    ),
    "several labels": (
        WIDE,
        {
            "y_true": {label: f"has {label}" for label in LABELS},
            "y_score": _each_model_and_label("score", LABELS),
        },
        ["roc_auc_macro", "f1_micro", "f1_macro", "hamming_loss"],
    ),
    "several outputs": (
        WIDE,
        {
            "y_true": {label: f"amount {label}" for label in LABELS},
            "y_pred": _each_model_and_label("amount", LABELS),
        },
        ["mae_macro"],
    ),
}

DEPENDENCE = {
    "independent rows": {},
    "weights": {"sample_weight": "weight"},
    "clusters": {"cluster": "user"},
    "Serial": {"cluster": fe.Serial("date")},
    "Crossed": {"cluster": fe.Crossed("user", "date")},
}

# Each verb, the keywords that a state needs for it, and the shapes that it takes.
_ALL, _WITH_CLASSES = list(SHAPES), ["scores", "classes", "class probabilities"]
_MONTHS = {"time": "date", "every": "month"}
VERBS = {
    "evaluate": (partial(fe.evaluate, by="site"), {"by": "site"}, _ALL),
    "compare": (fe.compare, {}, _ALL),
    "leaderboard": (fe.leaderboard, {}, _ALL),
    "sample_size": (partial(fe.sample_size, margin=0.01), {}, _ALL),
    "slices": (partial(fe.slices, by=["site", "device"]), {"by": ["site", "device"]}, _ALL),
    "drift": (partial(fe.drift, **_MONTHS), _MONTHS, _ALL),
    "confusion": (lambda data, metrics, **k: fe.confusion(data, **k), {}, _WITH_CLASSES),
    "sweep": (lambda data, metrics, **k: fe.sweep(data, **k).at(0.4), {}, ["scores"]),
    "calibration": (
        lambda data, metrics, **k: fe.calibration(data, bins=4, **k),
        {},
        ["scores", "class probabilities"],
    ),
}
SOURCES = ["files", "a stream", "a state", "Dask", "Spark"]
FILES, STREAM, STATE, DASK, SPARK = SOURCES


_CUTS = ["recall_at_fpr(0.1)", "precision_top(0.2)", "average_precision", "ks"]
_WHOLE = fe.metrics.from_function("widest", lambda y, p: np.ptp(y - p), direction="lower")
_STRATIFIED = {"interval": fe.Bootstrap(200, strata="site")}
# Further questions: the shape that each is asked of, its keywords, and whether it needs all the
# rows at once. Files and streams are then read whole, and the other sources refuse.
QUESTIONS = {
    "Quantiles": ("numbers", {"metrics": ["median_ae", "max_error"]}, False),
    "`ece` and `calibration_slope`": (
        "scores",
        {"metrics": ["ece(10)", "calibration_slope"]},
        False,
    ),
    "Operating points and top shares": ("scores", {"metrics": _CUTS}, False),
    "The bootstrap": ("scores", {"interval": fe.Bootstrap(2000)}, False),
    "The bootstrap's `strata`": ("scores", _STRATIFIED, True),
    "`spearman`": ("numbers", {"metrics": ["spearman"]}, True),
    "`from_function`": ("numbers", {"metrics": [_WHOLE]}, True),
}

# What test_functions.py, test_ratings_on_engines.py and the studies' own tests show of each source.
# A sweep of a Dask or Spark frame is that of a state.
_UNTESTED = "Not tested"
ELSEWHERE = {
    "Formulas": ["Yes", _UNTESTED, "Yes", "Yes", "Yes"],
    "A `proxy`": ["Yes", _UNTESTED, "Yes", "Yes", "Yes"],
    "A `sweep` of costs by row": ["Read whole", _UNTESTED, "Refused", "Refused", "Refused"],
    "`ratings`": ["Yes", _UNTESTED, "Refused", "Yes", "Yes"],
}

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "sources.md"


def page():
    """With the table of what the tests show each source to support."""

    def row(what, needs_rows=False):
        cells = ["Read whole"] * 2 + ["Refused"] * 3 if needs_rows else ["Yes"] * len(SOURCES)
        return f"| {what} | {' | '.join(cells)} |"

    lines = [
        f"| | {' | '.join(source[0].upper() + source[1:] for source in SOURCES)} |",
        "| --- " * (len(SOURCES) + 1) + "|",
        row(", ".join(f"`{verb}`" for verb in [*VERBS, "report"])),
        row(", ".join(SHAPES).capitalize()),
        row(", ".join(DEPENDENCE).replace("independent", "Independent")),
        *(row(name, needs_rows) for name, (*_, needs_rows) in QUESTIONS.items()),
        row("`subsample`", needs_rows=True),
        row("Costs by row"),  # among the metrics of the shape "scores"
        *(f"| {what} | {' | '.join(cells)} |" for what, cells in ELSEWHERE.items()),
    ]
    table = "\n".join(["<!-- sources -->", *lines, "<!-- end -->"])
    return re.sub("<!-- sources -->.*<!-- end -->", table, PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(page())
