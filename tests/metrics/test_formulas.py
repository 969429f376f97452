"""Formulas, against the delta method by hand, the jackknife and sacrebleu."""

import math
import pickle

import numpy as np
import pyarrow as pa
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score, roc_auc_score

import fastevals as fe
from fastevals.cli import main
from fastevals.expressions.parsing import parsed
from fastevals.sklearn import scorer
from tests.checks import assert_close

SIZE = 240
WER = "wer = sum(edits) / sum(words)"


def rows_of(size=SIZE, seed=0):
    rng = np.random.default_rng(seed)
    y, words = rng.random(size) < 0.4, rng.integers(3, 30, size)
    return {
        "y": y,
        "score": 1 / (1 + np.exp(0.5 - 1.5 * y - rng.normal(size=size))),
        "words": words,
        "edits": rng.binomial(words, 0.2),
        "site": rng.choice(["north", "south", "far east"], size),
        "task": rng.integers(4, size=size),
        "speaker": rng.integers(40, size=size),
        "weight": rng.uniform(0.5, 2, size),
    }


ROWS = rows_of()
SCORED = {"y_true": "y", "y_score": "score"}


def recall(w, chosen=True):
    return recall_score(ROWS["y"], ROWS["score"] >= 0.5, sample_weight=w * chosen)


def auc(w, chosen=True):
    return roc_auc_score(ROWS["y"], ROWS["score"], sample_weight=w * chosen)


def total(w, values):
    return np.sum(w * values)


NORTH, SOUTH = ROWS["site"] == "north", ROWS["site"] == "south"
TASKS = [ROWS["task"] == task for task in range(4)]
# Each formula, and its value under any weights.
BY_HAND = {
    "sum(edits) / sum(words)": lambda w: total(w, ROWS["edits"]) / total(w, ROWS["words"]),
    "sum(min(edits / words, 0.25) ** 2) / sum(1)": lambda w: np.average(
        np.minimum(ROWS["edits"] / ROWS["words"], 0.25) ** 2, weights=w
    ),
    "sum(words)[site=north] / sum(words)": lambda w: (
        total(w, ROWS["words"] * NORTH) / total(w, ROWS["words"])
    ),
    "recall[site=north] / recall[site=south]": lambda w: recall(w, NORTH) / recall(w, SOUTH),
    "recall[site='far east', task=1] - recall": lambda w: (
        recall(w, ~NORTH & ~SOUTH & TASKS[1]) - recall(w)
    ),
    "-log(1 - roc_auc) * sqrt(f1)": lambda w: (
        -np.log(1 - auc(w)) * np.sqrt(f1_score(ROWS["y"], ROWS["score"] >= 0.5, sample_weight=w))
    ),
    "average(roc_auc, over=task)": lambda w: np.mean([auc(w, task) for task in TASKS]),
    "exp(average(log(sum(edits) / sum(words)), over=task))": lambda w: stats.gmean(
        [total(w * task, ROWS["edits"]) / total(w * task, ROWS["words"]) for task in TASKS]
    ),
    "average(average(recall, over=task) ** 2, over=site)": lambda w: np.mean(
        [
            np.mean([recall(w, task & (ROWS["site"] == site)) for task in TASKS]) ** 2
            for site in set(ROWS["site"])
        ]
    ),
    "average(recall[site=north], over=task)": lambda w: np.mean(
        [recall(w, task & NORTH) for task in TASKS]
    ),
}


@pytest.mark.parametrize("text", BY_HAND)
def test_value_and_error_are_those_of_the_delta_method(text):
    by_hand, weight, step = BY_HAND[text], ROWS["weight"], 1e-5
    of_speakers = (ROWS["speaker"] == speaker for speaker in np.unique(ROWS["speaker"]))
    effects = np.array(
        [by_hand(weight * (1 + step * s)) - by_hand(weight * (1 - step * s)) for s in of_speakers]
    ) / (2 * step)
    error = np.sqrt(np.sum(effects**2) * len(effects) / (len(effects) - 1))
    design = {"sample_weight": "weight", "cluster": "speaker", **SCORED}
    ours = fe.evaluate(ROWS, metrics=f"x = {text}", **design)["x"]
    assert (ours.value, ours.std_error) == pytest.approx((by_hand(weight), error), rel=1e-6)
    assert ours.lower < ours.value - 1.5 * error < ours.value + 1.5 * error < ours.upper


@pytest.mark.parametrize("text", BY_HAND)
@pytest.mark.parametrize("design", [{}, {"cluster": "speaker"}, {"count": "words"}])
def test_replicates_vary_as_the_closed_form_says(text, design):
    rows = rows_of(3000)
    if "count" not in design:
        rows["speaker"] = np.arange(3000) % 300
    ask = {"metrics": f"x = {text}", "by": {"half": rows["speaker"] % 2}, **design, **SCORED}
    drawn, closed = fe.evaluate(rows, interval=fe.Bootstrap(1000), **ask), fe.evaluate(rows, **ask)
    assert len(drawn) == 2
    for ours, theirs in zip(drawn, closed, strict=True):
        assert "bootstrap" in ours.method
        assert ours.std_error == pytest.approx(theirs.std_error, rel=0.12)
        assert abs(np.nanmean(ours.replicates) - theirs.value) < theirs.std_error / 4


def test_replicates_are_the_formula_of_the_terms_own():
    metrics = ["roc_auc", "brier", "x = roc_auc / brier"]
    report = fe.evaluate(ROWS, metrics=metrics, cluster="speaker", interval="bootstrap", **SCORED)
    area, brier, ratio = (row.replicates for row in report)
    assert_close(ratio, area / brier)


def test_a_ratio_of_sums_is_ratio_of():
    parts = (lambda y, p, e, w: e), (lambda y, p, e, w: w)
    ratio = fe.metrics.ratio_of("r", *parts, columns=["edits", "words"], bounds=(0, None))
    ours, theirs = fe.evaluate(ROWS, metrics=[WER, ratio], **SCORED)
    assert (ours.method, ours.lower, ours.upper) == (
        "log delta",
        pytest.approx(theirs.lower),
        pytest.approx(theirs.upper),
    )


def test_a_sum_with_negative_rows_may_be_negative():
    rows = {"gain": [3.0, -2, 1, -1.5, 0.5]}
    mean = fe.evaluate(rows, metrics="m = sum(gain) / sum(1)")["m"]
    assert_close([mean.lower, mean.upper], stats.ttest_1samp(rows["gain"], 0).confidence_interval())


def test_an_average_over_tasks_has_the_degrees_of_welch():
    rng = np.random.default_rng(1)
    small, large = rng.normal(size=5), rng.normal(size=400)
    rows = {"x": np.r_[small, -large], "task": np.repeat([0, 1], [5, 400])}
    ours = fe.evaluate(rows, outcome="x", metrics="m = 2 * average(mean, over=task)")["m"]
    welch = stats.ttest_ind(small, large, equal_var=False).confidence_interval()
    assert_close([ours.lower, ours.upper], welch)


@pytest.mark.parametrize("design", [{"cluster": "task"}, {}])
def test_a_task_of_one_unit_gives_no_interval(design):
    rows = {"x": [0.3, 0.9, 0.4, 2.0, 1.1], "task": [0, 0, 1, 1, 2]}
    ours = fe.evaluate(rows, outcome="x", metrics="m = average(mean, over=task)", **design)["m"]
    assert ours.value == pytest.approx((0.6 + 1.2 + 1.1) / 3)
    assert math.isnan(ours.lower)
    assert "of the groups that the formula reads have only one" in ours.note


def test_tasks_that_all_pass_leave_room_for_a_failure():
    rows = {"ok": [1] * 30, "task": [0, 1, 2] * 10}
    ours = fe.evaluate(rows, outcome="ok", metrics="m = average(mean, over=task)")["m"]
    assert 0.7 < ours.lower < 0.9 < ours.upper == 1


def test_near_a_kink_the_interval_has_both_sides():
    gap = "recall[site=north] - recall[site=south]"
    metrics = [f"gap = {gap}", f"size = abs({gap})", f"over = max({gap} - 0.1, 0)"]
    metrics.append(f"far = max({gap} + 5, 0)")
    gap, size, over, far = fe.evaluate(ROWS, metrics=metrics, **SCORED)
    reach = far.upper - far.value
    assert abs(gap.value) < 0.1 < reach == pytest.approx(far.value - far.lower)
    assert (size.lower, size.upper) == pytest.approx((0, abs(gap.value) + reach))
    assert (over.value, over.lower, over.upper) == pytest.approx((0, 0, gap.value - 0.1 + reach))


def test_the_bootstrap_has_both_sides_of_a_kink_too():
    rows = {"g": ["a"] * 100 + ["b"] * 100, "o": [1] * 74 + [0] * 26 + [1] * 66 + [0] * 34}
    gap = "x = abs(mean[g=a] - mean[g=b])"
    assert fe.evaluate(rows, outcome="o", metrics=gap, interval="bootstrap")["x"].lower == 0


def test_a_sum_adds_every_row_of_a_query_that_it_picks():
    rows = {"q": [1, 1, 1, 2], "y": [1, 0, 0, 1], "c": [1.0, 1, 1, 5], "z": [2, 2, 2, 0]}
    metrics = ["all = sum(c)", "rows = sum(1)", "some = sum(c / z)[q=1]"]
    report = fe.evaluate(rows, query="q", y_true="y", y_score="c", metrics=metrics)
    assert [row.value for row in report] == [8, 4, 1.5]


def test_the_keyword_direction_is_for_formulas_that_have_none():
    named = {"y_true": "y", "y_score": {"a": "score", "b": "weight"}, "direction": "lower"}
    assert fe.compare(ROWS, metrics="x = 100 * roc_auc", **named)["x"].verdict == "worse"
    sweep, rule = fe.sweep(ROWS, direction="lower", **SCORED), "x >= 0.5"
    assert 0.5 <= sweep.best("x = recall + fpr", subject_to=rule).value < 0.52


BLEU = (
    "bleu = 100 * min(1, exp(1 - sum(ref_len) / sum(sys_len)))"
    " * (sum(m1) / sum(t1) * sum(m2) / sum(t2) * sum(m3) / sum(t3) * sum(m4) / sum(t4)) ** 0.25"
)
COUNTS = "sys_len", "ref_len", "m1", "m2", "m3", "m4", "t1", "t2", "t3", "t4"


def test_bleu_is_that_of_sacrebleu():
    rng = np.random.default_rng(0)
    references = [rng.integers(50, size=rng.integers(5, 30)) for _ in range(400)]
    outputs = [
        np.where(rng.random(len(r)) < 0.25, 99, r)[rng.random(len(r)) < 0.9] for r in references
    ]
    references, outputs = ([" ".join(map(str, s)) for s in side] for side in (references, outputs))
    scores = [sacrebleu.sentence_bleu(o, [r]) for o, r in zip(outputs, references, strict=True)]
    counts = np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores])
    ours = fe.evaluate(dict(zip(COUNTS, counts.T, strict=True)), metrics=BLEU)["bleu"]
    theirs = sacrebleu.BLEU().corpus_score(outputs, [references], n_bootstrap=2000)
    assert ours.value == pytest.approx(theirs.score)
    assert (ours.upper - ours.lower) / 2 == pytest.approx(theirs._ci, rel=0.08)


def test_in_a_long_table_each_model_has_its_own_values():
    better = ROWS["edits"] // 2
    long = {name: np.tile(ROWS[name], 2) for name in ("words", "speaker")} | {
        "edits": np.r_[ROWS["edits"], better],
        "system": np.repeat(["live", "new"], SIZE),
        "utterance": np.tile(np.arange(SIZE), 2),
    }
    named = {"model": "system", "item": "utterance", "cluster": "speaker", "direction": "lower"}
    shuffled = pa.table(long).take(np.random.default_rng(0).permutation(2 * SIZE))
    ours = fe.compare(shuffled, baseline="live", metrics=WER, **named)["wer"]
    gap = "x = sum(better - edits) / sum(words)"
    alone = fe.evaluate(ROWS | {"better": better}, metrics=gap, cluster="speaker")["x"]
    assert (ours.value, ours.std_error) == pytest.approx((alone.value, alone.std_error))
    assert ours.verdict == "better"


def test_a_formula_of_metrics_by_class_is_by_class():
    rng = np.random.default_rng(0)
    y, p = rng.integers(3, size=(2, 300))
    metrics = ["x = 2 * precision * recall / (precision + recall)", "f1"]
    report = fe.evaluate(y_true=y, y_pred=p, metrics=metrics)
    for label in range(3):
        ours, theirs = (report.get(name, label=label) for name in ("x", "f1"))
        assert (ours.value, ours.std_error) == pytest.approx((theirs.value, theirs.std_error))


def test_a_formula_of_quantiles_is_bootstrapped():
    ours = fe.evaluate(ROWS, outcome="weight", metrics="x = quantile(0.9) / median")["x"]
    quantiles = np.quantile(ROWS["weight"], [0.9, 0.5], method="averaged_inverted_cdf")
    assert (ours.value, ours.method[:20]) == (
        pytest.approx(np.divide(*quantiles)),
        "percentile bootstrap",
    )
    assert ours.lower < 1.85 / 1.25 < ours.upper


@pytest.mark.parametrize(
    ("text", "direction"),
    [
        ("average(f1, over=task)", "higher"),
        ("1 - sqrt(recall * precision)", "lower"),
        ("roc_auc - brier", "higher"),
        ("recall[site=north] / recall[site=south]", None),
        ("sum(edits) / sum(words)", None),
    ],
)
def test_a_direction_follows_from_the_terms_where_they_agree(text, direction):
    assert fe.metrics.formula("x", text)._definition.direction == direction


def test_verbs_that_vary_the_rows():
    metrics = [WER, "m = average(roc_auc, over=task)"]
    rows = rows_of(4000)
    study = fe.subsample(rows, metrics=metrics, sizes=[400], repeats=300, **SCORED).to_pandas()
    for whole in fe.evaluate(rows, metrics=metrics, **SCORED):
        drawn = study[study.metric == whole.metric]
        assert len(drawn) == 300
        assert drawn.value.std() == pytest.approx(whole.std_error * 3, rel=0.15)
        assert drawn.std_error.mean() == pytest.approx(whole.std_error * 10**0.5, rel=0.05)
    with pytest.raises(fe.InputError, match="grows with the number of rows"):
        fe.sample_size(rows, metrics="total = sum(edits)", margin=1)


def test_a_sweep_and_a_scorer_take_a_formula():
    harmonic = "x = 2 * precision * recall / (precision + recall)"
    sweep = fe.sweep(ROWS, **SCORED)
    ours, theirs = sweep.best(harmonic, interval=None), sweep.best("f1", interval=None)
    assert (ours.threshold, ours.value) == pytest.approx((theirs.threshold, theirs.value))
    ours, theirs = sweep.at(0.4, [harmonic, "f1"])
    assert (ours.value, ours.std_error) == pytest.approx((theirs.value, theirs.std_error))
    X, y = ROWS["score"][:, None], ROWS["y"]
    model = LogisticRegression().fit(X, y)
    expected = auc(np.ones(SIZE)) * f1_score(y, model.predict(X))
    assert scorer("x = roc_auc * f1")(model, X, y) == pytest.approx(expected)


def test_a_slice_is_the_formula_on_its_rows():
    ask = {"metrics": "m = average(roc_auc, over=task)", **SCORED}
    gaps = fe.slices(ROWS, by="site", **ask)
    inside, outside = (
        fe.evaluate({name: column[side] for name, column in ROWS.items()}, **ask)["m"].value
        for side in (NORTH, ~NORTH)
    )
    north = gaps.get("m", slice="site=north")
    assert (north.value, north.gap) == pytest.approx((inside, inside - outside))
    assert pickle.loads(pickle.dumps(gaps)).get("m", slice="site=north").gap == north.gap


def test_from_the_command_and_in_a_gate(tmp_path, capsys):
    csv.write_csv(pa.table(ROWS), path := tmp_path / "rows.csv")
    assert main(["evaluate", str(path), "--metric", WER, "--require", "wer <= 0.25"]) == 0
    assert f"{BY_HAND[WER[6:]](1):.3f}" in capsys.readouterr().out
    impact = "impact = recall[site=north] / recall[site=south]"
    flags = ["--y-true", "y", "--y-score", "score", "--metric", impact]
    assert main(["evaluate", str(path), *flags, "--require", "impact >= 2"]) == 1
    assert main(["report", str(path), *flags, "-o", str(tmp_path / "page.html")]) == 0
    assert "impact" in (tmp_path / "page.html").read_text(encoding="utf-8")


NUMBERS = st.floats(0.1, 3).map(repr) | st.just("sum(a)")
TEXTS = st.recursive(
    NUMBERS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "-", "*", "/"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["", "-", "abs", "2 ** -"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        | st.builds("{} ** 2".format, inner)
    ),
    max_leaves=8,
)


@given(TEXTS, st.floats(-2, 2), st.floats(0, 2))
def test_arithmetic_is_that_of_python_and_stays_in_its_bounds(text, low, width):
    expression, _ = parsed(text := f"{text} + 0 * sum(a)")
    least, most = expression.bounds([(low, low + width)])
    values = np.linspace(low, low + width, 7)
    with np.errstate(all="ignore"):
        ours = expression.value([values])
        names = {"a": values, "sum": np.positive, "min": np.minimum, "max": np.maximum}
        try:
            theirs = eval(text, names)
        except ArithmeticError:
            return
    known = np.isfinite(theirs)
    assert_close(np.append(ours[known], 0), np.append(theirs[known], 0), rtol=1e-9)
    room = 1e-9 * (1 + np.abs(ours[known]))
    assert ((least <= ours[known] + room) & (ours[known] - room <= most)).all()


@pytest.mark.parametrize(
    ("text", "message", "before"),
    [
        ("sum(edits) / sum(words", "'\\)' is needed", "sum(edits) / sum(words"),
        ("recal / f1", "Did you mean 'recall'", ""),
        ("f1 + words", "A column goes in a sum", "f1 + "),
        ("f1 ^ 2", r"written \*\*", "f1 "),
        ("f1 f1", "an operator", "f1 "),
        ("f1 *", "a metric, a sum or a number", "f1 *"),
        ("min(f1)", "two or more", "min(f1"),
        ("recall[north]", "rows are picked", "recall"),
        ("(f1 + recall)[site=north]", "only a metric or a sum", "(f1 + recall)"),
        ("average(f1)", "over=task", "average(f1"),
        ("sum(sum(words))", "within a sum", "sum("),
        ("1 + 2", "needs a metric or a sum", ""),
        ("__import__('os').getcwd()", "an operator", "__import__('os')"),
        ("(" * 40 + "f1" + ")" * 40, "limit of 32 levels", "(" * 32),
    ],
)
def test_an_error_points_at_its_place(text, message, before):
    with pytest.raises(fe.InputError, match=message) as raised:
        fe.metrics.formula("x", text)
    *_, shown, pointer = str(raised.value).splitlines()
    assert shown[: pointer.index("^")] == f"    {before}"


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("x = " + "f1 + " * 2000 + "f1", "limit of 5,000"),
        ("x = recall[site=nort]", "Did you mean 'north'"),
        ("x = sum(words)[site=nort]", "Did you mean 'north'"),
        ("x = sum(word)", "Did you mean 'words'"),
        ("x = average(f1, over=tsk)", "Did you mean 'task'"),
        ("x = sum(site)", "text where numbers are needed"),
        ("x = sum(1 / edits)", "no finite value"),
        ("x = mse + f1", "separate calls"),
        ("recall[site=north]", "starts with its name"),
        ("sum(edits) / sum(words)", "starts with its name"),
    ],
)
def test_bad_formulas_are_named(metric, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(ROWS, metrics=metric, **SCORED)


def test_a_group_that_lacks_a_pick_has_no_value():
    ask = {"metrics": "x = recall[site=north]", "by": "site", **SCORED}
    report = fe.evaluate(ROWS, **ask)
    assert report.get("x", "north").value == pytest.approx(recall(1, NORTH))
    assert "has no rows" in report.get("x", "south").note


def test_a_missing_value_in_a_sum_is_refused_or_dropped():
    rows = {"edits": [1, None, 3], "words": [10, 10, 10]}
    with pytest.raises(fe.InputError, match="missing"):
        fe.evaluate(rows, metrics="x = sum(words) / sum(edits)")
    report = fe.evaluate(rows, metrics="x = sum(words) / sum(edits)", missing="drop")
    assert (report["x"].value, report.dropped) == (5, 1)


def test_columns_that_are_given_by_value_can_be_picked_and_averaged_over():
    metrics = ["a = average(recall, over=task)", "b = recall[task=1]"]
    by_value = {"y_true": ROWS["y"], "y_score": ROWS["score"], "columns": {"task": ROWS["task"]}}
    ours, named = (
        fe.evaluate(metrics=metrics, **by_value),
        fe.evaluate(ROWS, metrics=metrics, **SCORED),
    )
    assert list(map(repr, ours)) == list(map(repr, named))


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "missing"), (np.inf, "infinite")])
@pytest.mark.parametrize("column", ["edits", "words"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "site"},
        {"cluster": "speaker"},
        {"sample_weight": "weight"},
        {"interval": None},
        {"interval": fe.Bootstrap(100, seed=0)},
    ],
)
def test_a_sum_refuses_floats_that_are_not_finite(bad, cause, column, options):
    rows = ROWS | {column: np.r_[ROWS[column][:-1], bad]}
    with pytest.raises(fe.InputError, match=f"{column}.*{cause}"):
        fe.evaluate(rows, metrics=WER, **options)
    with pytest.raises(fe.InputError, match=f"{column}.*{cause}"):
        fe.Accumulator(metrics=WER, **options).update(rows)
