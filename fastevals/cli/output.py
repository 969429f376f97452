"""What becomes of a result: where it is shown, and the exit status that its gate gives."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fastevals._errors import InputError, require_choice
from fastevals._rules import parse_rule
from fastevals.cli import ERROR, explain, say, write_out
from fastevals.results.export import is_stream, write_text, write_whole
from fastevals.results.page import Page
from fastevals.results.paper import Layout, Spread, Style
from fastevals.results.plots.style import figure_of
from fastevals.results.report import Report
from fastevals.results.result import Result, require_writable
from fastevals.results.view import visible

_TERMINAL_ROWS = 500
_STYLES: dict[str, Style] = {
    "markdown": "markdown",
    ".md": "markdown",
    "latex": "latex",
    ".tex": "latex",
}
# Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
_TRUE_TYPE = {"pdf.fonttype": 42}
_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    format: Literal["table", "json", "csv", "markdown", "latex"] | None = None
    """Default: a table, or what the name of the output file implies. latex is a table for a paper,
    which needs booktabs."""
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None
    """Write to this file instead of standard output."""
    digits: int | None = None
    """Give a table for a paper, in Markdown or LaTeX, with so many decimal places."""
    bold_best: bool = False
    """Give a table for a paper, with those tied for best in bold."""
    uncertainty: Spread | None = None
    """Give a table for a paper, with intervals, standard errors or standard deviations."""

    def __post_init__(self) -> None:
        if self.output and self._format_follows_name(self.output):
            require_writable(self.output.suffix.lower())  # before the work, not after it
        self._paper_style()
        Layout(digits=self.digits)

    def _paper_style(self) -> Style | None:
        """None unless a table for a paper is wanted."""
        is_shaped = self.digits is not None or self.bold_best or self.uncertainty
        if not is_shaped and self.format != "latex":
            return None
        form = self.format or (self.output and self.output.suffix.lower()) or "markdown"
        if form not in _STYLES:
            raise InputError(
                f"--digits, --bold-best and --uncertainty shape a table for a paper, and {form} is "
                "not one. Use --format markdown or latex, or a file that ends in .md or .tex."
            )
        return _STYLES[form]

    def _format_follows_name(self, output: Path) -> bool:
        return not self.format and (bool(output.suffix) or not is_stream(output))

    def show(self, result: Result) -> None:
        if style := self._paper_style():
            table = result.format(
                self.uncertainty or "interval",
                style=style,
                digits=self.digits,
                bold_best=self.bold_best,
            )
            if self.output is None:
                write_out(lambda: print(table))
            else:
                write_text(self.output, table + "\n")
        elif self.output is None:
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
    bars: Spread | None = None
    """The plot's error bars: intervals (default), one standard error or, for the mean of
    subsamples, one standard deviation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bars and not self.plot:
            raise InputError("--bars are drawn in a plot. Name its file with --plot.")

    def show_and_plot(self, result: Any, draw: Callable[..., Any] | None = None) -> None:
        self.show(result)
        if self.plot is not None:
            ending = self.plot.suffix.lower()
            require_choice("--plot's ending", ending, (".png", ".svg", ".pdf"))
            with figure_of(self._with_bars(draw or result.plot), _TRUE_TYPE) as figure:
                write_whole(self.plot, partial(figure.savefig, dpi=150, format=ending[1:]))

    def _with_bars(self, draw: Callable[..., Any]) -> Callable[[], Any]:
        if self.bars is None:
            return draw
        if "bars" not in inspect.signature(draw).parameters:
            raise InputError("This plot has no error bars. Leave out --bars.")
        return partial(draw, bars=self.bars)


def _readable(_: Any, rules: list[str] | None) -> None:
    for rule in rules or []:
        parse_rule(rule)


Rules = Annotated[list[str] | None, Parameter(group="Gate", validator=_readable)]


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class GateFlags(PlotFlags):
    require: Rules = None
    """A rule such as "roc_auc >= 0.62", for every row of its metric, or
    "roc_auc[model=new] >= 0.62" for some. Repeat for several. Exits with 0 on a pass, 1 on a fail,
    and 3 if inconclusive."""
    verdicts: Annotated[Path | None, Parameter(group="Gate")] = None
    """Write each rule's verdict on each estimate to this file, in the format of its ending."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.verdicts and not self.require:
            raise InputError("--verdicts writes what --require finds. Give a rule too.")
        if self.verdicts:
            require_writable(self.verdicts.suffix.lower())

    def show_and_judge(
        self, report: Report, part: str | None = None, draw: Callable[..., Any] | None = None
    ) -> int:
        """Show the report or its `part`, and give the exit status.

        The verdict goes to standard error, so that the output stays what it would be without.
        """
        shown = _succeeds(
            lambda: self.show_and_plot(getattr(report, part) if part else report, draw)
        )
        verdict = "pass"
        if self.require:
            gate = report.check(*self.require)
            say(str(gate))
            verdict = gate.verdict
            if path := self.verdicts:
                shown &= _succeeds(lambda: gate.write(path))
        return _status(verdict, shown)


OUTPUT, PLOT, GATE = OutputFlags(), PlotFlags(), GateFlags()


def write_and_judge(page: Page, path: Path) -> int:
    """The exit status. Standard error gets the verdict, and why any part is left out."""
    written = _succeeds(lambda: page.write(path))
    results = [f"{rule.heading}. {rule.finding}" for rule in page._requirements]
    for line in [f"{path}: {page._gist}" if written else page._gist, *results, *page._reasons]:
        say(visible(line))
    return _status(page.verdict or "pass", written)


def _status(verdict: str, shown: bool) -> int:
    """A failed gate outranks a failure to show it."""
    return _STATUS[verdict] if shown or verdict == "fail" else ERROR


def _succeeds(write: Callable[[], None]) -> bool:
    try:
        write()
    except Exception as error:
        explain(error)
        return False
    return True
