"""The flag --require, which turns a report into an exit status."""

import sys
from typing import Annotated, Any

from cyclopts import Parameter

from fastevals._rules import parse_rule
from fastevals.results.report import Report

_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def _readable(_: Any, rules: list[str] | None) -> None:
    for rule in rules or []:
        parse_rule(rule)


Require = Annotated[
    list[str] | None,
    Parameter(
        validator=_readable,
        help='A rule such as "roc_auc >= 0.62", for every row of its metric. Repeat for several. '
        "Exits with 0 on a pass, 1 on a fail, and 3 if inconclusive.",
    ),
]


def status(report: Report, rules: list[str] | None) -> int:
    """The verdict goes to standard error, so that the output stays what it would be without."""
    if not rules:
        return 0
    gate = report.check(*rules)
    print(gate, file=sys.stderr)
    return _STATUS[gate.verdict]
