"""What becomes of a result: where it is shown, and the exit status that its gate gives."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fastevals._errors import InputError, require_choice
from fastevals._rules import parse_rule
from fastevals.cli.streams import ERROR, explain, say, write_out
from fastevals.results.export import is_stream, write_text, write_whole
from fastevals.results.plots.style import figure_of
from fastevals.results.report import Report
from fastevals.results.result import Result, require_writable

_TERMINAL_ROWS = 500
_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    format: Literal["table", "json", "csv", "markdown"] | None = None
    """Default: a table, or what the name of the output file implies."""
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None
    """Write to this file instead of standard output."""

    def __post_init__(self) -> None:
        if self.output and self._format_follows_name(self.output):
            require_writable(self.output.suffix.lower())  # before the work, not after it

    def _format_follows_name(self, output: Path) -> bool:
        return not self.format and (bool(output.suffix) or not is_stream(output))

    def show(self, result: Result) -> None:
        if self.output is None:
            write_out(lambda: self._print(result))
        elif self._format_follows_name(self.output):
            result.write(self.output)
        else:
            write_text(self.output, result._as(self.format or "table"))

    def _print(self, result: Result) -> None:
        if self.format not in (None, "table"):
            sys.stdout.write(result._as(self.format))
        elif sys.stdout.isatty():
            from rich.console import Console

            Console().print(result._view(_TERMINAL_ROWS).printable())
        else:
            print(result._view(_TERMINAL_ROWS).text())


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class PlotFlags(OutputFlags):
    plot: Path | None = None
    """Also draw it, to a .png, .svg or .pdf file."""

    def show_and_plot(self, result: Result, draw: Callable[[], Any]) -> None:
        self.show(result)
        if self.plot is not None:
            ending = self.plot.suffix.lower()
            require_choice("--plot's ending", ending, (".png", ".svg", ".pdf"))
            with figure_of(draw, {}) as figure:
                write_whole(
                    self.plot, lambda draft: figure.savefig(draft, dpi=150, format=ending[1:])
                )


OUTPUT, PLOT = OutputFlags(), PlotFlags()


def _readable(_: Any, rules: list[str] | None) -> None:
    for rule in rules or []:
        parse_rule(rule)


@Parameter(name="*", group="Gate")
@dataclass(frozen=True, kw_only=True)
class GateFlags:
    require: Annotated[list[str] | None, Parameter(validator=_readable)] = None
    """A rule such as "roc_auc >= 0.62", for every row of its metric, or
    "roc_auc[model=new] >= 0.62" for some. Repeat for several. Exits with 0 on a pass, 1 on a fail,
    and 3 if inconclusive."""
    verdicts: Path | None = None
    """Write each rule's verdict on each estimate to this file, in the format of its ending."""

    def __post_init__(self) -> None:
        if self.verdicts and not self.require:
            raise InputError("--verdicts writes what --require finds. Give a rule too.")
        if self.verdicts:
            require_writable(self.verdicts.suffix.lower())


GATE = GateFlags()


def show_and_judge(show: Callable[[], None], report: Report, flags: GateFlags) -> int:
    """The exit status, in which a failed gate outranks a failure to show the result.

    The verdict goes to standard error, so that the output stays what it would be without.
    """
    shown, verdict = _succeeds(show), "pass"
    if flags.require:
        gate = report.check(*flags.require)
        say(str(gate))
        verdict = gate.verdict
        if path := flags.verdicts:
            shown &= _succeeds(lambda: gate.write(path))
    return _STATUS[verdict] if shown or verdict == "fail" else ERROR


def _succeeds(write: Callable[[], None]) -> bool:
    try:
        write()
    except Exception as error:
        explain(error)
        return False
    return True
