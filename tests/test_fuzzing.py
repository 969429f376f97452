"""Whatever we parse ourselves gives the right result or an InputError, and nothing else."""

import gzip
import json
import math
import operator
import re
from fractions import Fraction
from statistics import fmean

import pytest
from hypothesis import strategies as st

import fastevals as fe
from fastevals.results.wording import without_advice
from tests.fuzzing import share_accepted, unless_refused

pytestmark = pytest.mark.slow

pytestmark = pytest.mark.filterwarnings("ignore:The (classes|groups)")
one_of = st.sampled_from

TARGETS, SCORES = [0, 1, 1, 0, 1], [0.1, 0.9, 0.4, 0.5, 0.7]
ROWS = {"y_true": TARGETS, "y_score": SCORES}
USUAL_NUMBERS = ["0", "1", "2", ".5", "0.25", "8e-1", "+0.7"]
NUMBERS = ["0", "1", "-1", ".5", "1e308", "1e999", "1e-320", "nan", "inf", "9" * 400, "1j", "٣"]
numerals = one_of(USUAL_NUMBERS) | one_of(NUMBERS)


def soup(*pieces, most=12):
    """Text made mostly of these pieces, which reaches deeper than random characters."""
    return st.lists(one_of(pieces) | st.characters(), max_size=most).map("".join)


OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
RULE_METRICS = one_of(["precision", "cost", "cost(fp=1, fn=4)", "roc_auc", ""])
RULES = st.one_of(
    st.builds("{} {} {}".format, RULE_METRICS, one_of(list(OPERATORS)), numerals),
    st.builds("{}{}{}".format, RULE_METRICS, soup(">=", "<", "=", most=2), numerals),
    soup("roc_auc", ">=", "<", " ", "(", ")", *NUMBERS),
)


def meaning(rule):
    """The metric of a rule, and a test of its value."""
    metric, sign, limit = re.fullmatch(r"(?s)(.+?)(>=|<=|>|<)(.+)", rule).groups()
    return metric.strip(), lambda value: OPERATORS[sign](value, float(limit))


def test_rules_of_a_gate():
    report = fe.evaluate(**ROWS, metrics=["roc_auc", "precision", "cost(fp=1, fn=4)"])

    def check(rule):
        if (gate := unless_refused(report.check, rule)) is None:
            return False
        metric, holds = meaning(rule)
        (estimate,) = (row for row in report if row.metric.startswith(metric))
        ends_that_hold = holds(estimate.lower) + holds(estimate.upper)
        assert gate.verdict == ["fail", "inconclusive", "pass"][ends_that_hold]
        return True

    assert 0.07 < share_accepted(check, RULES) < 0.85


def metrics_at(threshold):
    cells = [(target, score >= threshold) for target, score in zip(TARGETS, SCORES, strict=True)]
    tp, fp, fn = (cells.count(cell) for cell in [(1, True), (0, True), (1, False)])
    return {
        "accuracy": 1 - (fp + fn) / 5,
        "precision": tp / (tp + fp) if tp + fp else math.nan,
        "cost(fp=1, fn=4)": (fp + 4 * fn) / 5,
    }


def test_rules_that_constrain_a_threshold():
    sweep, points = fe.sweep(**ROWS), [metrics_at(score) for score in [*SCORES, math.inf]]

    def check(rule):
        if (best := unless_refused(sweep.best, "accuracy", subject_to=rule)) is None:
            return False
        metric, holds = meaning(rule)
        allowed = [point["accuracy"] for point in points if holds(point[metric])]
        assert best.value == pytest.approx(max(allowed))
        return True

    assert 0.02 < share_accepted(check, RULES) < 0.85


class ByHand:
    """Each parametric metric on its rows in `SPELLED_ON`, in exact arithmetic."""

    def fbeta(beta):  # 2 true positives, 1 false positive, 2 false negatives
        square = Fraction(beta) ** 2
        return 2 * (1 + square) / (2 * (1 + square) + 1 + 2 * square)

    def cost(*, fp, fn):
        return (Fraction(fp) + 2 * Fraction(fn)) / 6

    def profit(payoffs):
        cells = {(1, 1): 2, (0, 1): 1, (1, 0): 2, (0, 0): 1}
        return sum(cells[cell] * Fraction(payoff) for cell, payoff in payoffs.items()) / 6

    def partial_auc(max_fpr, standardized=True):  # TPR is 1/2 up to an FPR of 1/2, and then 1
        width = Fraction(max_fpr)
        area, guessed = width - min(width, Fraction(1, 2)) / 2, width**2 / 2
        return (1 + (area - guessed) / (width - guessed)) / 2 if standardized else area

    def top_k_accuracy(k):  # the true classes come first, second and third
        return Fraction(min(k, 3), 3)

    def pinball(quantile):  # an excess of 1 and a shortfall of 2
        return (1 - Fraction(quantile) + 2 * Fraction(quantile)) / 3


SPELLED_ON = [
    {"y_true": [*TARGETS, 1], "y_score": [*SCORES, 0.3]},
    {"y_true": [0, 1, 2], "y_proba": {0: [0.5] * 3, 1: [0.3] * 3, 2: [0.2] * 3}},
    {"y_true": [1.0, 2, 5], "y_pred": [2.0, 2, 3]},
]
TEMPLATES = [
    *("fbeta({})", "fbeta(beta={})", "cost(fp={}, fn={})", "profit({{(1, 1): {}, (0, 1): -{}}})"),
    *("partial_auc({})", "partial_auc({}, False)", "top_k_accuracy({})", "pinball( {} )"),
]


def literals():
    atoms = one_of([*NUMBERS, "None", "True", "'a'", "b'a'", "...", "x", "{}", "()"])
    nested = st.recursive(
        atoms, lambda inner: st.lists(inner, max_size=3).map(", ".join).map("[{}]".format)
    )
    return nested | st.builds("{{{}: {}}}".format, nested, nested)


ARGUMENTS = st.builds("{}{}".format, one_of(["", "", "", "fp=", "fn=", "labels=", "*"]), literals())
SPELLINGS = st.one_of(
    st.builds(str.format, one_of(TEMPLATES), numerals, numerals),
    st.builds(
        "{}({})".format,
        one_of(["fbeta", "cost", "profit", "partial_auc", "top_k_accuracy", "pinball"]),
        st.lists(ARGUMENTS, max_size=3).map(", ".join),
    ),
    soup("fbeta", "cost(", "(", ")", "=", ",", "[" * 500, "-" * 5000, *NUMBERS),
)


def test_metric_spellings():
    subjects = [fe.Predictions(**rows) for rows in SPELLED_ON]

    def check(spelling):
        reports = [unless_refused(fe.evaluate, rows, metrics=spelling) for rows in subjects]
        if not (reports := [report for report in reports if report is not None]):
            return False
        assert all(map(str, reports))
        (estimate,) = reports[0]
        expected = eval(spelling, {"__builtins__": {}}, vars(ByHand))
        assert estimate.value == pytest.approx(float(expected), rel=1e-9)
        return True

    assert 0.05 < share_accepted(check, SPELLINGS) < 0.85


def written(folder, content, zipped):
    path = folder / f"fuzzed.csv{'.gz' * zipped}"
    path.write_bytes(gzip.compress(content) if zipped else content)
    return path


def through_a_state(path, **keywords):
    total = fe.Accumulator(**keywords)
    total.update(path)
    return fe.evaluate(total)


def delimited(title, columns, separator, end, rows):
    lines = [columns, *([row[column] for column in columns] for row in rows)]
    return end.join([title, *map(separator.join, lines)])


def delimited_layouts(titles):
    separators, ends = one_of(",;\t|"), one_of(["\n", "\r\n", "\r"])
    return st.tuples(titles, st.permutations(["y", "p", "id"]), separators, ends)


def rows_of_cells(cells, least=0):
    row = st.fixed_dictionaries({"y": cells, "p": cells, "id": cells})
    return st.lists(row, min_size=least, max_size=4)


NUMERIC_CELLS = {"1": 1, "0": 0, "-2.5": -2.5, " 3 ": 3, '"4"': 4, "1e2": 100, ".5": 0.5, "+7": 7}
MISSING_CELLS = ["", "NA", "null", "NaN"]
BAD_CELLS = ["1j", "1e999", "1 2", "--1"]


@pytest.mark.parametrize("evaluate", [fe.evaluate, through_a_state])
def test_tables_of_known_numbers(evaluate, tmp_path):
    def check(layout, rows, encoding, zipped):
        path = written(tmp_path, delimited(*layout, rows).encode(encoding), zipped)
        names = {"y_true": "y", "y_pred": "p", "metrics": "bias", "missing": "drop"}
        report = unless_refused(evaluate, path, **names, encoding=encoding)
        complete = [row for row in rows if not {row["y"], row["p"]} & {*MISSING_CELLS}]
        if report is None:
            assert not complete or any({row["y"], row["p"]} & {*BAD_CELLS} for row in rows)
            return False
        errors = [NUMERIC_CELLS[row["p"]] - NUMERIC_CELLS[row["y"]] for row in complete]
        assert report["bias"].n == len(errors)
        assert report["bias"].value == pytest.approx(fmean(errors))
        return True

    layouts = delimited_layouts(one_of(["", "Résultats", "run 3, of 4", "# a;b;c"]))
    rows = rows_of_cells(one_of([*NUMERIC_CELLS] * 4 + MISSING_CELLS + BAD_CELLS), least=1)
    encodings = one_of(["utf-8", "cp1252", "utf-16"])
    assert 0.3 < share_accepted(check, layouts, rows, encodings, st.booleans(), examples=100) < 1


CELLS = ["y", "p", "Y ", "1", "0", "0,5", "1.5", "1,234", "NA", "", " ", '"', "true", *NUMBERS]
DELIMITED = st.builds(
    lambda layout, rows: delimited(*layout, rows),
    delimited_layouts(soup("\ufeff", "\n", "\0", ",", "{", "[", *CELLS, most=4)),
    rows_of_cells(one_of(CELLS)),
)
JSON_LINES = st.lists(
    st.dictionaries(
        one_of(["y", "p", "Y", "\ud800"]),
        st.none() | st.booleans() | st.integers() | st.floats() | soup("a", most=2) | st.just([]),
    ).map(json.dumps),
    max_size=4,
).map("\n".join)
TEXTS = DELIMITED | JSON_LINES | soup("\n", ";", '{"y":', *CELLS, most=30)


def test_any_file_is_read_the_same_whole_and_in_batches(tmp_path):
    def check(content, encoding, zipped):
        path = written(tmp_path, content, zipped)
        names = {"y_true": "y", "y_pred": "p", "encoding": encoding}
        with without_advice():  # which differs for a state
            reports = [unless_refused(f, path, **names) for f in (fe.evaluate, through_a_state)]
            printed = [str(report) for report in reports if report is not None]
        assert len(set(printed)) <= 1
        return len(printed) == 2

    contents = TEXTS.map(lambda text: text.encode(errors="surrogatepass")) | st.binary()
    encodings = one_of([None, None, None, "cp1252", "utf-16"])
    assert 0.01 < share_accepted(check, contents, encodings, st.booleans()) < 0.85
