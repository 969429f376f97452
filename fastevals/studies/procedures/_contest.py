"""Every test that fits one metric's results over folds or runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.inference import run_tests
from fastevals.inference.run_tests import Finding
from fastevals.inference.verdicts import holm, merit, verdicts
from fastevals.results.result import Row
from fastevals.results.wording import remark_text

_IQM_TRIM = 0.25  # the interquartile mean leaves out this share at each end
_NORMALITY_ALPHA = 0.05


@dataclass(frozen=True)
class Contest:
    """One metric's results by model. If `paired`, they are in the same order for all."""

    metric: str
    direction: str | None
    results: dict[str, Array]
    baseline: str
    paired: bool
    test_to_train: float | None
    level: float

    @lazy
    def findings(self) -> dict[str, dict[str, Finding]]:
        """By model, the baseline aside, and then by test."""
        tests = self._paired_tests if self.paired else self._independent_tests
        baseline = self.results[self.baseline]
        return {
            model: {
                test: run_tests.allowing_for_other_runs(finding, baseline, self.level)
                for test, finding in tests(values, baseline).items()
            }
            for model, values in self.results.items()
            if model != self.baseline
        }

    def _paired_tests(self, model: Array, baseline: Array) -> dict[str, Finding]:
        gaps, findings = run_tests.differences(model, baseline), {}
        if self.test_to_train is not None:
            findings["corrected_t"] = run_tests.paired_t(gaps, self.level, self.test_to_train)
        return findings | {
            "t": run_tests.paired_t(gaps, self.level),
            "wilcoxon": run_tests.wilcoxon(gaps, self.level),
            "shapiro_wilk": run_tests.shapiro_wilk(gaps),
        }

    def _independent_tests(self, model: Array, baseline: Array) -> dict[str, Finding]:
        return {
            "welch": run_tests.welch(model, baseline, self.level),
            "iqm_difference": run_tests.welch(model, baseline, self.level, _IQM_TRIM),
            "probability_of_improvement": run_tests.probability_of_improvement(
                merit(model, self.direction), merit(baseline, self.direction), self.level
            ),
        }

    def comparisons(self, test: str) -> Iterator[Row]:
        """Each model against the baseline, with the verdict of `test`."""
        chosen = [findings[test] for findings in self.findings.values()]
        baseline_mean = self.results[self.baseline].mean()
        model_means = baseline_mean + np.array([finding.value for finding in chosen])
        p_adjusted = holm(np.array([finding.p_value for finding in chosen]))
        verdict = verdicts(self.direction, model_means, baseline_mean, p_adjusted, self.level)
        assumes_normal = test in ("corrected_t", "t")
        for index, (model, findings) in enumerate(self.findings.items()):
            yield _row_of(findings[test]) | {
                "model": model,
                "baseline": self.baseline,
                "metric": self.metric,
                "level": self.level,
                "n": len(self.results[model]),
                "p_adjusted": p_adjusted[index],
                "verdict": verdict[index],
                "not_normal": assumes_normal
                and findings["shapiro_wilk"].p_value < _NORMALITY_ALPHA,
            }

    def diagnostics(self) -> Iterator[Row]:
        for model, findings in self.findings.items():
            for test, finding in findings.items():
                yield self._diagnostic(test, finding, model=model, baseline=self.baseline)
        if not self.paired:
            for model, values in self.results.items():
                yield self._diagnostic("shapiro_wilk", run_tests.shapiro_wilk(values), model=model)
        elif len(self.results) > 2:
            yield self._diagnostic("friedman", run_tests.friedman(list(self.results.values())))

    def _diagnostic(self, test: str, finding: Finding, **models: str) -> Row:
        defined = {
            column: value
            for column, value in _row_of(finding).items()
            if column == "note" or not math.isnan(value)
        }
        return {"metric": self.metric, "test": test, **models, **defined}


def _row_of(finding: Finding) -> Row:
    numbers = finding._asdict()
    note = remark_text(numbers.pop("remark"))
    return {**numbers, "note": note}


def described(values: Array, independent: bool, level: float) -> Row:
    """One model's distribution. Only independent results give the middle half an interval."""
    iqm = run_tests.trimmed_mean(values, level, _IQM_TRIM)
    quartiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    return {
        "count": len(values),
        "mean": values.mean(),
        "sd": values.std(ddof=1) if len(values) > 1 else math.nan,
        **dict(zip(("min", "q1", "median", "q3", "max"), quartiles, strict=True)),
        "iqm": iqm.value,
        "iqm_lower": iqm.lower if independent else None,
        "iqm_upper": iqm.upper if independent else None,
    }
