"""Formulas."""

from functools import partial

import numpy as np

import fastevals as fe
from benchmarks.scenarios.trials import Scenario, outcomes

BLEU = (
    "bleu = 100 * min(1, exp(1 - sum(ref_len) / sum(sys_len)))"
    " * (sum(m1) / sum(t1) * sum(m2) / sum(t2) * sum(m3) / sum(t3) * sum(m4) / sum(t4)) ** 0.25"
)


def covered(draw, metrics, units, trials, interval="analytic"):
    """`draw(random, units)` gives rows, keywords and each row's unit. Far more are the truth."""
    random = np.random.default_rng(0)
    whole, keywords, _ = draw(random, 1_000_000 // max(len(draw(random, 100)[2]) // 1000, 1))
    truths = {
        e.metric: e.value for e in fe.evaluate(whole, metrics=metrics, interval=None, **keywords)
    }
    rows, keywords, unit = draw(random, trials * units)
    asked = {"metrics": metrics, "by": unit // units, "interval": interval, "progress": False}
    return outcomes(fe.evaluate(rows, **keywords, **asked), truths)


def speech(random, speakers):
    """Some speakers say far more than others, and some are far harder to follow."""
    speaker = np.arange(speakers).repeat(1 + random.poisson(random.gamma(2, 4, speakers)))
    words = 1 + random.poisson(12, len(speaker))
    edits = random.binomial(words, random.beta(2, 14, speakers)[speaker])
    return {"edits": edits, "words": words}, {"cluster": speaker}, speaker


def translations(length, random, sentences):
    """Outputs are `length` times as long as their references, so at 1 the penalty has its kink."""
    reference, quality = (
        5 + random.poisson(random.gamma(3, 5, sentences)),
        random.beta(8, 5, sentences),
    )
    rows = {"ref_len": reference, "sys_len": 4 + random.poisson(length * reference - 4)}
    for n in range(1, 5):
        rows[f"t{n}"] = rows["sys_len"] - n + 1
        rows[f"m{n}"] = random.binomial(rows[f"t{n}"], quality**n)
    return rows, {}, np.arange(sentences)


def applicants(recall, random, size):
    """A fifth are of the smaller group, whose recall this is."""
    is_small, y = random.random(size) < 0.2, random.random(size) < 0.3
    flagged = random.random(size) < np.where(y, np.where(is_small, recall, 0.8), 0.1)
    rows = {"y": y, "flagged": flagged, "small": is_small}
    return rows, {"y_true": "y", "y_pred": "flagged"}, np.arange(size)


def tasks(random, benchmarks, sizes=(10, 20, 50, 100, 400), rates=(0.95, 0.5, 0.9, 0.7, 0.99)):
    benchmarks = min(benchmarks, 10_000)
    task = np.tile(np.arange(len(sizes)).repeat(sizes), benchmarks)
    rows = {"task": task, "passed": random.random(len(task)) < np.array(rates)[task]}
    return rows, {"outcome": "passed"}, np.arange(benchmarks).repeat(sum(sizes))


_WER, _OVERALL = "wer = sum(edits) / sum(words)", "overall = average(mean, over=task)"
_FAIRNESS = [
    "ratio = recall[small=true] / recall[small=false]",
    "gap = abs(recall[small=true] - recall[small=false])",
]
_DRAWN = {"interval": fe.Bootstrap(1000)}
SCENARIOS = [
    Scenario("20 speakers", partial(covered, speech, _WER, 20)),
    Scenario("100 speakers", partial(covered, speech, _WER, 100)),
    Scenario("100 speakers, bootstrap", partial(covered, speech, _WER, 100, **_DRAWN)),
    Scenario("100 short translations", partial(covered, partial(translations, 0.9), BLEU, 100)),
    Scenario("500 of the right length", partial(covered, partial(translations, 1), BLEU, 500)),
    Scenario("300 rows, equal recall", partial(covered, partial(applicants, 0.8), _FAIRNESS, 300)),
    Scenario("300 rows, recall 0.95", partial(covered, partial(applicants, 0.95), _FAIRNESS, 300)),
    Scenario("2,000 rows, recall 0.6", partial(covered, partial(applicants, 0.6), _FAIRNESS, 2000)),
    Scenario("5 tasks of 10 to 400 rows", partial(covered, tasks, _OVERALL, 1)),
    Scenario("The same, bootstrap", partial(covered, tasks, _OVERALL, 1, **_DRAWN)),
]
