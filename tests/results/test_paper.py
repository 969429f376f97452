"""Tables for a paper."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fastevals as fe

RNG = np.random.default_rng(0)
Y = RNG.random(400) < 0.4
ROWS = {"y": Y, "g": RNG.choice(["[x]", "é_%"], 400)} | {
    name: 1 / (1 + np.exp(signal * (0.5 - Y) + RNG.normal(size=400)))
    for name, signal in {"weak": 0.5, "fair": 2.9, "good": 3.0}.items()
}
THREE = {"y_true": "y", "y_score": ["weak", "fair", "good"]}
BOTH = THREE | {"metrics": ["roc_auc", "brier"]}
RUNS = {"model": ["old"] * 3 + ["new"] * 3, "mae": [3.0, 3.2, 3.1, 2.0, 2.4, 2.1]}
RESULTS = {
    "evaluate": lambda: fe.evaluate(ROWS, **BOTH, by="g"),
    "compare": lambda: fe.compare(ROWS, **BOTH),
    "agreement": lambda: fe.compare(ROWS, **BOTH).agreement,
    "leaderboard": lambda: fe.leaderboard(ROWS, **BOTH),
    "slices": lambda: fe.slices(ROWS, **BOTH, by="g"),
    "disparity": lambda: fe.slices(ROWS, **BOTH, by="g").disparity,
    "drift": lambda: fe.drift(ROWS, **BOTH, every=200),
    "shift": lambda: fe.drift(ROWS, y_score="good", every=200),
    "subsample": lambda: fe.subsample(ROWS, **BOTH, sizes=[50, 200], repeats=5),
    "summary": lambda: fe.subsample(ROWS, **BOTH, sizes=[50, 200], repeats=5).summary,
    "calibration": lambda: fe.calibration(ROWS, **THREE, bins=3),
    "confusion": lambda: fe.confusion(ROWS, **THREE, normalize="true"),
    "sweep": lambda: fe.sweep(ROWS, y_true="y", y_score="good"),
    "best": lambda: fe.sweep(ROWS, **THREE).best("f1", model="good"),
    "gate": lambda: fe.evaluate(ROWS, **BOTH).check("brier < 0.2"),
    "sample_size": lambda: fe.sample_size(ROWS, **BOTH, margin=0.01),
    "compare_runs": lambda: fe.compare_runs(RUNS, metrics="mae"),
    "one procedure": lambda: fe.compare_runs(RUNS | {"model": ["a"] * 6}, metrics="mae"),
    "distribution": lambda: fe.compare_runs(RUNS, metrics="mae").distribution,
    "cross_validate": lambda: fe.cross_validate(
        {"loose": LogisticRegression(), "tight": LogisticRegression(C=0.001)},
        ROWS["good"][:, None], Y, cv=3, metrics="brier",
    ),
}  # fmt: skip
RANKED = {"evaluate", "compare", "leaderboard", "slices", "drift", "subsample", "summary"}
RANKED |= {"compare_runs", "distribution", "cross_validate"}


def cells(table):
    """The header and the rows of a table in Markdown."""
    lines = [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("|")]
    return lines[0], lines[2:]


def bold(result, keys=1, **options):
    """The places of the bold cells, each as its row's keys and its heading."""
    header, rows = cells(result.format(bold_best=True, **options))
    places = ((row, name, cell) for row in rows for name, cell in zip(header, row, strict=True))
    return {(*row[:keys], name) for row, name, cell in places if cell.startswith("**")}


def constants(**values):
    return {"outcome": {name: [value] * 4 for name, value in values.items()}, "interval": None}


@pytest.mark.parametrize("kind", RESULTS)
def test_every_result_takes_digits_and_says_what_bold_means(kind):
    result = RESULTS[kind]()
    if kind in RANKED:
        table = result.format(digits=5, bold_best=True)
    else:
        with pytest.warns(UserWarning, match="Nothing is bold"):
            table = result.format(digits=5, bold_best=True)
    assert ("**" in table) == ("Bold marks" in table) == (kind in RANKED)
    numbers = " ".join(cell for row in cells(table)[1] for cell in row)
    numbers = re.sub(r"0\.95\b|0\.01\b|< 0\.2", "", numbers)  # a level, a margin and a rule
    assert {len(decimals) for decimals in re.findall(r"\d\.(\d+)", numbers)} == {5}
    latex = result.format(style="latex")
    assert re.findall(r"\\(\w+rule|hline|textbf)", latex) == ["toprule", "midrule", "bottomrule"]


def test_the_best_follows_each_metrics_direction_within_its_group():
    rows = {"y": [0.0] * 4, "a": [1.0, 1, -5, -5], "b": [-2.0, -2, 3, 3], "g": [1, 1, 2, 2]}
    report = fe.evaluate(rows, y_true="y", y_pred=["a", "b"], by="g", metrics=["mae", "bias"])
    assert bold(report, 2) == {(*best, m) for best in ("1a", "2b") for m in ("mae", "bias")}
    for direction, best in {"higher": "b", "lower": "a"}.items():
        assert bold(fe.evaluate(**constants(a=2, b=3), direction=direction)) == {(best, "mean")}
    with pytest.warns(UserWarning, match="known direction"):
        assert not bold(fe.evaluate(**constants(a=2, b=3)))


def test_those_that_print_alike_are_tied():
    report = fe.evaluate(**constants(a=0.8149, b=0.8051, c=0.8049), direction="higher")
    assert bold(report, digits=2) == {("a", "mean"), ("b", "mean")}
    assert bold(report, digits=3) == {("a", "mean")}
    noise = np.tile([-1, 1], 50)
    alike = fe.evaluate(outcome={"a": noise + 5.001, "b": noise + 5.002}, direction="higher")
    assert bold(alike) == {("a", "mean"), ("b", "mean")}


def test_an_undefined_value_is_never_best():
    guesses = {"never": [0] * 4, "some": [1, 1, 0, 0], "right": [1, 0, 0, 0]}
    report = fe.evaluate(y_true=[1, 0, 0, 1], y_pred=guesses, metrics="precision")
    assert bold(report) == {("right", "precision")}


def test_a_leaderboard_marks_those_that_it_cannot_tell_from_the_best():
    board = fe.leaderboard(ROWS, **THREE, metrics="roc_auc")
    assert bold(board, digits=6) == {("fair", "roc_auc"), ("good", "roc_auc")}
    assert len(bold(fe.evaluate(ROWS, **THREE, metrics="roc_auc"), digits=6)) == 1
    assert "paired tests" in board.format(bold_best=True)


def test_the_baseline_competes_among_differences():
    models = {"y_true": "y", "y_score": ["weak", "good"], "metrics": ["roc_auc", "brier"]}
    assert bold(fe.compare(ROWS, **models)) == {("good", "roc_auc"), ("good", "brier")}
    with pytest.warns(UserWarning, match="baseline"):
        assert not bold(fe.compare(ROWS, **models, baseline="good"))
    # Nearer to 0 than the baseline or farther, the difference is the same.
    biases = fe.compare(y_true=[0.0, 1], y_pred={"a": [1.0, 2], "b": [3.0, 5]}, metrics="bias")
    with pytest.warns(UserWarning, match="Nothing is bold"):
        assert not bold(biases)


def test_a_distribution_marks_its_centres():
    best = bold(RESULTS["distribution"](), 2)
    assert best == {("mae", "new", centre) for centre in ("mean", "median", "iqm")}


@pytest.mark.parametrize(
    ("uncertainty", "expected"),
    [
        ("interval", lambda d: f"[{d.lower.mean():.4f}, {d.upper.mean():.4f}]"),
        ("se", lambda d: f"± {d.std_error.mean():.4f}"),
        ("sd", lambda d: f"± {d.value.std():.4f}"),
    ],
)
def test_a_subsampling_study_is_models_by_sizes(uncertainty, expected):
    study = RESULTS["subsample"]()
    header, rows = cells(study.format(uncertainty, digits=4))
    assert header == ["metric", "model", "50", "200"]
    assert [row[:2] for row in rows] == [[a, b] for a in BOTH["metrics"] for b in BOTH["y_score"]]
    by_cell = study.to_pandas().groupby(["metric", "model", "size"])
    for metric, model, *numbers in rows:
        draws = [by_cell.get_group((metric, model, size)) for size in (50, 200)]
        assert numbers == [f"{d.value.mean():.4f} {expected(d)}" for d in draws]


def test_each_size_has_its_best():
    study = fe.subsample(ROWS, y_true="y", y_score=["weak", "good"], metrics="brier", sizes=[9, 99])
    assert bold(study, 2) == {("brier", "good", "9"), ("brier", "good", "99")}


def test_groups_share_the_columns_that_were_asked_for():
    study = {"y_true": "y", "y_score": "good", "metrics": "roc_auc", "by": "g", "repeats": 30}
    assert cells(fe.subsample(ROWS, **study, fractions=[0.25, 1]).format())[0][3:] == [
        "25%",
        "100%",
    ]
    table = fe.subsample(ROWS, **study, sizes=[2, 90]).format()
    assert cells(table)[0][3:] == ["2", "90"]
    assert [[cell.endswith("(1)") for cell in row[3:]] for row in cells(table)[1]] == [[1, 0]] * 2
    assert "(1) Draws in which the metric is undefined" in table


def test_a_calibration_has_its_intervals_or_errors():
    curve = fe.calibration(ROWS, y_true="y", y_score="good", bins=2)
    first = curve.to_arrow().to_pylist()[0]
    for uncertainty, spread in {"interval": "[{lower:.3f}, ", "se": "± {std_error:.3f}"}.items():
        shown = cells(curve.format(uncertainty, digits=3))[1][0][-1]
        assert shown.startswith(("{value:.3f} " + spread).format(**first))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("evaluate", {"digits": -1}, "whole number"),
        ("evaluate", {"digits": 2.5}, "whole number"),
        ("evaluate", {"digits": 400}, "at most 17"),
        ("gate", {"style": "html"}, "'latex'"),
        ("subsample", {"uncertainty": "iqr"}, "'se'"),
        ("confusion", {"uncertainty": "se"}, "no ±"),
        ("calibration", {"uncertainty": "sd"}, "no standard deviation"),
    ],
)
def test_bad_options_are_refused(kind, options, message):
    with pytest.raises(fe.InputError, match=message):
        RESULTS[kind]().format(**options)


AWKWARD = ["[a]_1 & 50%", "*#2\\x{}~^", "naïve λ=0.1 <|>", "--lr `x` $5"]


def awkward():
    outcomes = {name: np.array([-1.0, -2.0]) - k for k, name in enumerate(AWKWARD)}
    return fe.evaluate(outcome=outcomes, direction="higher", interval=None)


def test_latex_keeps_names_as_text_and_has_true_minus_signs():
    assert awkward().format(style="latex", digits=1, bold_best=True).splitlines()[4:8] == [
        r"{[}a]\_1 \& 50\% & \textbf{$-$1.5} \\",
        r"{*}\#2\textbackslash{}x\{\}\textasciitilde{}\textasciicircum{} & $-$2.5 \\",
        r"naïve $\lambda$=0.1 \textless{}\textbar{}\textgreater{} & $-$3.5 \\",
        r"-{}-lr \textasciigrave{}x\textasciigrave{} \$5 & $-$4.5 \\",
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.filterwarnings("ignore:Nothing is bold")
def test_every_table_compiles(tmp_path):
    results = [awkward(), *(make() for make in RESULTS.values())]
    tables = [result.format(style="latex", bold_best=True) for result in results]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    text = "\n\n".join([start, *tables, awkward().format("sd", style="latex"), r"\end{document}"])
    (tmp_path / "paper.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout[-2000:]


def test_a_loss_that_rounds_to_0_is_not_bold():
    base = np.r_[np.ones(800), np.zeros(200)]
    outcomes = {
        "base": base,
        "up": np.r_[base[:800], [1] * 4, base[804:]],
        "down": np.r_[[0] * 4, base[4:]],
    }
    table = fe.compare(outcome=outcomes, direction="higher").format(digits=2, bold_best=True)
    assert [line.split("|")[1].strip() for line in table.splitlines() if "**" in line] == ["up"]


def test_a_leaderboard_without_tests_bolds_only_its_first():
    outcomes = {"low": [0, 0, 1], "high": [1, 1, 1], "middle": [0, 1, 1]}
    table = fe.leaderboard(outcome=outcomes, direction="higher", interval=None).format(
        bold_best=True
    )
    assert [line.split("|")[1].strip() for line in table.splitlines() if "**" in line] == ["high"]
    assert "It is not a test" in table
