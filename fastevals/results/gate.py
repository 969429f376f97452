"""Whether results are good enough to ship."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, numbers_in, repeated_text, text_array
from fastevals._rules import Rule
from fastevals._types import Array
from fastevals.results.joint import Uncertainty, joint_ends
from fastevals.results.result import Result
from fastevals.results.view import View

Verdict = Literal["pass", "fail", "inconclusive"]
_MEANINGS: dict[Verdict, str] = {  # from the worst to the best
    "fail": "an interval lies wholly outside its rule",
    "inconclusive": "an interval straddles its limit, is missing or has no width",
    "pass": "every interval meets its rule",
}
_JOINT = ["joint_lower", "joint_upper"]
_JUDGEMENT = ["rule", "verdict", "note"]


class Check(NamedTuple):
    """A rule, and the report's `rows` that it applies to, by number and as a `table`.

    Their value is the metric's, unless the rule is about a `contrast`. Where one gate has several
    reports, `source` tells them apart.
    """

    rule: Rule
    contrast: str | None
    rows: Array
    table: pa.Table
    uncertainty: Uncertainty
    source: Hashable = None

    @property
    def estimates(self) -> set[Hashable]:
        """Those that have an interval, each named alike by every rule."""
        rows = self.rows[~np.isnan(_ends(self.table)[0])].tolist()
        return {(self.source, self.contrast, row) for row in rows}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(_MEANINGS).index)


class Gate(Result):
    """Each rule's verdict on each of its rows. It is truthy only on a pass.

    The columns are those that name the row, then value, lower, upper, rule, verdict, note,
    joint_lower and joint_upper.

    A pass goes by lower and upper. A fail goes by joint_lower and joint_upper, which are widened to
    hold for all the checked estimates at once, since one of many falls outside by chance.

    >>> import fastevals as fe
    >>> gate = fe.evaluate(outcome=[1] * 90 + [0] * 10).check("mean >= 0.8")
    >>> gate.verdict, bool(gate)
    ('pass', True)
    """

    def __init__(
        self, checks: Sequence[Check], keys: list[str], among: Sequence[Check] = ()
    ) -> None:
        """The joint intervals also hold for the checks that these are `among`."""
        self._estimates = len(set().union(*(check.estimates for check in among or checks)))
        table = pa.concat_tables(
            _judged(check.rule, check.table, keys, check.uncertainty, self._estimates)
            for check in checks
        )
        self._verdict = worst(table["verdict"].to_pylist())
        title = f"{self._verdict.capitalize()}: {_MEANINGS[self._verdict]}."
        super().__init__(table, title, limits=[check.rule.limit for check in checks])

    @property
    def verdict(self) -> Verdict:
        """The word "pass" if every row passes, "fail" if any fails, or else "inconclusive"."""
        return self._verdict

    def __bool__(self) -> bool:
        return self._verdict == "pass"

    def _listing(self, most: int, digits: int | None) -> View:
        """The joint interval is shown beside the plain one, where it can explain a verdict."""
        plain = self._table.drop_columns(_JOINT)
        names, footer = plain.column_names, []
        if not self and self._estimates > 1:
            names = [*plain.drop_columns(_JUDGEMENT).column_names, *_JOINT, *_JUDGEMENT]
            footer.append(
                "A row passes by lower and upper. It fails by joint_lower and joint_upper, which "
                f"hold for all {self._estimates:,} estimates at once."
            )
        shown = Result(self._table.select(names), self._title, footer, self._limits)
        return shown._listing(most, digits)


def _ends(rows: pa.Table) -> Array:
    """[end, row]"""
    return np.array([numbers_in(rows["lower"]), numbers_in(rows["upper"])])


def _judged(
    rule: Rule, rows: pa.Table, keys: list[str], uncertainty: Uncertainty, estimates: int
) -> pa.Table:
    ends, level = _ends(rows), rows["level"][0].as_py()
    joint = joint_ends(numbers_in(rows["value"]), ends, uncertainty, level, estimates)
    # An interval of no width comes from rows that do not vary, which prove nothing of others.
    has_width = ends[1] - ends[0] > 1e-12 * np.abs(ends[1])
    passes = rule.holds(ends).all(axis=0) & has_width
    fails = ~np.isnan(joint).any(axis=0) & ~rule.holds(joint).any(axis=0)
    verdicts = np.select([passes, fails], ["pass", "fail"], "inconclusive")
    shown, added = rows.select([*keys, "value", "lower", "upper"]), [*_JUDGEMENT, *_JOINT]
    names = [f"by_{name}" if name in added else name for name in shown.column_names]
    judgement = [repeated_text(str(rule), len(rows)), text_array(verdicts), rows["note"]]
    return pa.table(
        [*shown.columns, *judgement, *map(numbers_array, joint)], names=[*names, *added]
    )
