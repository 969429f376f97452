"""Where and how a command's result goes."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fastevals.results.export import write_whole
from fastevals.results.result import Result, require_writable

_TERMINAL_ROWS = 500


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    format: Literal["table", "json", "csv", "markdown"] | None = None
    """Default: a table, or what the name of the output file implies."""
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None
    """Write to this file instead of standard output."""

    def __post_init__(self) -> None:
        if self.output and not self.format:
            require_writable(self.output.suffix.lower())  # before the work, not after it

    def show(self, result: Result) -> None:
        if self.output and self.format:
            write_whole(self.output, result._text_writer(self.format))
        elif self.output:
            result.write(self.output)
        elif self.format not in (None, "table"):
            sys.stdout.write(result._as(self.format))
        elif sys.stdout.isatty():
            from rich.console import Console

            Console().print(result._view(_TERMINAL_ROWS))
        else:
            print(result._view(_TERMINAL_ROWS).text())
        sys.stdout.flush()
