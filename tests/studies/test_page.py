"""What the page says: its verdict, its gates and its findings."""

import re

import numpy as np
import pytest

import fastevals as fe
from fastevals.studies.report.sections import Sections
from tests.engines.grid import SHAPES

ROWS = 1000
HIGHER = {"direction": "higher"}


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(Sections, "_pictures", lambda *_: [])


def passing(share, seed=0):
    return np.random.default_rng(seed).permutation(ROWS) < share * ROWS


def section(page, heading):
    (found,) = (section for section in page._sections if section.heading == heading)
    return found


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.\d+", text)]


@pytest.mark.parametrize("baseline", ["old", "new"])
@pytest.mark.parametrize(
    ("direction", "winner", "loser"), [("higher", "new", "old"), ("lower", "old", "new")]
)
def test_the_winner_and_its_margin_whichever_is_the_baseline(baseline, direction, winner, loser):
    rows = {"outcome": {"old": passing(0.5), "new": passing(0.7, 1)}, "direction": direction}
    headline, (margin,), _ = fe.report(**rows, baseline=baseline)._answer
    assert headline == f"{winner} is better than {loser} on mean."
    assert margin.startswith(winner)
    assert f"{direction} by" in margin
    gain = fe.compare(**rows)["mean"]
    assert numbers(margin)[2:] == pytest.approx([gain.value, gain.lower, gain.upper], abs=1e-3)


@pytest.mark.parametrize(
    ("shares", "keywords", "headline"),
    [
        ([0.7], {}, "a has 0.700 on mean."),
        ([0.5, 0.51], HIGHER, "There is no clear difference between b and a on mean."),
        ([0.5, 0.9], {}, "No winner is named, since it was not said whether a higher or a lower"),
        ([0.5, 0.9, 0.1], {}, "No winner is named, since it was not said"),
        ([0.5, 0.9], HIGHER | {"interval": None}, "No winner is named, since it is not known how"),
        ([0.5, 0.9, 0.6], HIGHER, "b is the best of 3 models on mean."),
        ([0.5, 0.9, 0.6], {"direction": "lower"}, "a is the best of 3 models on mean."),
        ([0.5, 0.89, 0.9], HIGHER, "c and b are tied for best of 3 models on mean."),
        ([0.5, 0.51, 0.52], HIGHER, "There is no clear difference among the 3 models on mean."),
    ],
)
def test_the_headline_claims_no_more_than_the_rows_show(shares, keywords, headline):
    outcome = {"abc"[k]: passing(share, k) for k, share in enumerate(shares)}
    assert fe.report(outcome=outcome, **keywords)._answer.headline.startswith(headline)


def test_metrics_that_disagree():
    y = passing(0.5)
    models = {"bold": y | passing(0.5, 1), "shy": y & passing(0.5, 2)}
    asked = {"y_true": y, "metrics": ["recall", "precision"]}
    assert fe.report(y_pred=models, **asked)._answer.headline == (
        "The metrics disagree: bold is better on recall, and shy on precision."
    )
    headline, lines, _ = fe.report(y_pred=models | {"coin": passing(0.5, 3)}, **asked)._answer
    assert headline == "bold is the best of 3 models on recall, but the metrics disagree."
    assert lines[-1] == "The metrics disagree: on precision, the lead goes to shy."


def test_a_metric_without_a_direction_does_not_keep_the_others_from_a_verdict():
    y = passing(0.5)
    models = {"coin": passing(0.5, 1), "good": y | passing(0.1, 2)}
    page = fe.report(y_true=y, y_pred=models, metrics=["odds = recall / precision", "f1"])
    assert page._answer.headline == "good is better than coin on f1."


@pytest.mark.parametrize("shape", SHAPES)
def test_each_finding_names_a_model_and_none_advises_the_programmer(shape):
    table, keywords, metrics = SHAPES[shape]
    page = fe.report(table, **keywords, by="site", time="date", require=f"{metrics[-1]} > -1")
    assert (page.verdict, bool(page)) == ("pass", True)
    for found in [*page._requirements, *page._sections[:-1]]:
        assert re.search(r"\b[abc]\b|3 models", found.finding.replace(" a large", ""))
    assert not re.search(r"\bfe\.|name it as|\w=&quot;| --\w", page._html())


def test_notes_lose_their_advice_on_the_page_alone():
    y, site = passing(0.5), np.arange(ROWS) % 2
    rows = {"y": y, "site": site, "a": np.where(y, 1.0, 0.3), "b": np.where(y, 0.6, 0.0)}
    keywords = {"y_true": "y", "y_score": ["a", "b"], "metrics": "log_loss"}
    html = fe.report(rows, **keywords, by="site", every=500)._html()
    assert "probabilities are 0 or 1" in html
    assert "use brier" not in html
    printed = str(fe.slices(rows, **keywords, by="site"))
    assert "allows for; smooth them, or use brier" in printed
    assert "name it as the cluster" in printed


FLIGHTS = fe.datasets.flights()
LATE = {"y_true": "late", "y_score": ["p_logistic", "p_boosted"], "missing": "drop"}
MONTHS = {"time": "date", "every": "month"}


@pytest.mark.parametrize(
    ("subject", "verb", "keywords"),
    [
        ("f1", fe.evaluate, {}),
        ("f1[model=p_boosted]", fe.evaluate, {}),
        ("f1[carrier=UA]", fe.evaluate, {"by": "carrier"}),
        ("f1[baseline=p_boosted]", fe.compare, {"baseline": "p_boosted"}),
        ("f1[baseline='p_logistic', carrier=UA]", fe.compare, {"by": "carrier"}),
        ("change(f1)", fe.drift, MONTHS),
        ("f1[period=2013-07-01]", fe.drift, MONTHS),
        ("gap(f1)", fe.slices, {"by": "origin"}),
        ("f1[slice=origin=JFK]", fe.slices, {"by": "origin"}),
    ],
)
def test_a_rule_is_held_to_the_result_that_it_is_about(subject, verb, keywords):
    result = verb(FLIGHTS, **LATE, metrics="f1", **keywords)
    lowest = min(result.check(f"{subject} > 0").to_arrow()["lower"].to_pylist())
    rules = [f"{subject} > {limit}" for limit in (lowest - 1e-6, lowest + 1e-6, 0.9)]
    page = fe.report(FLIGHTS, **LATE, **MONTHS, by="origin", metrics="brier", require=rules)
    assert [rule.tone for rule in page._requirements] == ["pass", "inconclusive", "fail"]
    assert (page.verdict, bool(page)) == ("fail", False)
    assert numbers(page._requirements[0].finding)[-2] == pytest.approx(lowest, abs=0.01)
    assert "on brier" in page._answer.headline


def test_a_fail_allows_for_the_estimates_of_every_rule():
    rows = {"outcome": {"old": passing(0.5), "new": passing(0.7, 1)}, **HIGHER}
    barely = f"mean[model=new] > {fe.evaluate(**rows).get('mean', model='new').upper + 1e-4}"
    assert fe.report(**rows, require=barely).verdict == "fail"
    assert fe.report(**rows, require=[barely, "mean[baseline=old] > 0"]).verdict == "inconclusive"


def test_a_rule_holds_for_the_models_that_the_detail_leaves_out():
    outcome = {f"m{k}": passing(0.3 + k / 20, k) for k in range(12)}
    page = fe.report(outcome=outcome, **HIGHER, require="mean > 0.4", every=500)
    assert page.verdict == "fail"
    assert "at worst m0 has 0.300" in page._requirements[0].finding
    assert {row[1] for row in section(page, "Shift").tables[0].rows} == {"m9", "m10", "m11"}


@pytest.mark.parametrize(
    "rule", ["cost(fp=1, fn=month) > 0", "fbeta > 0", "odds > 0", "twice > 0", "f1[origin=JFK] > 0"]
)
def test_a_rule_finds_its_metric_and_its_columns_in_a_file(rule):
    twice = fe.metrics.mean_of("twice", lambda y, p: 2 * p, takes="scores")
    path = fe.datasets.__file__.replace("__init__.py", "flights.parquet")
    metrics = ["fbeta(2)", "odds = recall / precision", twice]
    assert fe.report(path, **LATE, metrics=metrics, require=rule).verdict == "pass"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("change(f1) > 0", "Give time or every"),
        ("gap(f1) > 0", "Name their columns in by"),
        ("f1[baseline=p_bosted] > 0", "Did you mean 'p_boosted'"),
        ("f1[model=p_bosted] > 0", "Did you mean 'p_boosted'"),
        ("f1[orgin=JFK] > 0", "Did you mean 'origin'"),
        (0.5, "Cannot read the rule"),
    ],
)
def test_a_rule_that_cannot_be_judged_is_an_error(rule, message):
    with pytest.raises(fe.InputError, match=message):
        fe.report(FLIGHTS, **LATE, require=rule)


def test_without_targets_or_rules_there_is_no_gate():
    page = fe.report(y_score=np.linspace(0, 1, 50), every=25)
    assert (page.verdict, bool(page)) == (None, True)
    with pytest.raises(fe.InputError, match="needs targets"):
        fe.report(y_score=np.linspace(0, 1, 50), every=25, require="f1 > 0")


def test_a_large_shift_is_remarked_on_for_the_model_that_has_it():
    steady = np.random.default_rng(0).random(2 * ROWS)
    scores = {"steady": steady, "moved": np.append(steady[:ROWS], steady[ROWS:] ** 3)}
    found = section(fe.report(y_score=scores, every=ROWS), "Shift")
    assert (found.tone, found.finding.split()[0]) == ("warning", "moved")
    *_, psi, ks = fe.drift(y_score=scores, every=ROWS).shift.to_arrow()["value"].to_pylist()
    assert f"block 1, against the first (up to PSI {psi:.2f}, KS {ks:.2f})." in found.finding


def test_the_high_psi_of_a_few_rows_is_no_shift():
    rows = {"y_score": np.random.default_rng(0).random(ROWS), "every": 30}
    assert max(fe.drift(**rows).shift.to_arrow()["value"].to_pylist()) > 0.5
    assert section(fe.report(**rows), "Shift").finding.startswith("No large shift")


def test_a_weak_slice_and_a_bad_period_are_of_the_model_that_has_them():
    late = np.arange(ROWS) >= 500
    rows = {
        "sound": passing(0.8),
        "weak": passing(0.8, 1) & (~late | passing(0.5, 2)),
        "late": late,
    }
    page = fe.report(rows, outcome=["sound", "weak"], **HIGHER, by="late", every=500)
    assert [section(page, heading).finding for heading in ("Worst slices", "Drift")] == [
        "weak is clearly worse on mean in late=True than in the other rows.",
        "weak is clearly worse on mean in block 1 than in the first.",
    ]


def test_the_findings_of_errors_and_mistakes():
    y = np.arange(10.0)
    errors = section(fe.report(y_true=y, y_pred=y + np.tile([1.5, -3.5], 5)), "Errors")
    assert errors.finding == "The model is off by 2.5 on average, and overall runs 1 too low."
    mistakes = section(fe.report(y_true=list("aaabbc"), y_pred=list("abbbac")), "Confusion")
    assert "predicting b where the truth is a (a count of 2)" in mistakes.finding


def test_flagging_nothing_does_not_lead_the_verdict():
    y = np.arange(400) % 3 == 0
    page = fe.report(
        y_true=y, y_pred={"good": y, "never": y & False}, metrics=["flagged", "accuracy"]
    )
    assert "good is better on accuracy" in repr(page)
