"""Keeping a command from writing over what it reads, or over data that it did not write."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from fastevals._errors import InputError
from fastevals.reading.files import Files
from fastevals.reading.paths import locate, paths_of
from fastevals.results.export import is_stream

# Every table that a command writes has all the columns of one of these.
_COLUMNS_OF_RESULTS = (
    {"metric", "value", "note"},
    {"metric", "value", "n"},
    {"metric", "value", "threshold"},
    {"metric", "iqm"},
    {"bin_lower", "bin_upper"},
    {"tp", "fp", "fn", "tn"},
    {"true", "predicted", "count"},
)
_RULE_OF_PRINTED_TABLE = "\n───".encode()


def protect_files(arguments: Mapping[str, Any], writes_state: bool, may_update: bool) -> None:
    """Before the work, refuse any output that would lose something."""
    destinations = vars(arguments["out"]) if "out" in arguments else arguments
    named = filter(None, map(destinations.get, ("output", "plot", "verdicts")))
    outputs = [path for path in (Path(name).expanduser() for name in named) if not is_stream(path)]
    for first, second in combinations(outputs, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise InputError(f"Two outputs would both go to {second}. Give each its own file.")
    for output in filter(os.path.isfile, outputs):
        _protect_inputs(output, arguments, may_update)
        if writes_state:
            from fastevals.states.lineage import require_replaceable

            require_replaceable(output)
        elif _holds_data(output):
            raise InputError(
                f"{output} holds predictions, a state or other data, and not an earlier result. "
                "Write to another file, or delete this one first."
            )


def _holds_data(file: Path) -> bool:
    """Whether it is a table of some rows that no command wrote or printed."""
    from fastevals.states.file import START_BYTES

    with suppress(InputError, OSError):
        with file.open("rb") as start:
            if file.suffix.lower() == ".txt" and _RULE_OF_PRINTED_TABLE in start.read(START_BYTES):
                return False
        table = Files([str(file)], [], {"encoding": "latin-1"})  # which reads any bytes
        is_result = any(columns <= set(table.names) for columns in _COLUMNS_OF_RESULTS)
        return not is_result and table.length(enough=0) > 0
    return False


def _protect_inputs(output: Path, arguments: Mapping[str, Any], may_update: bool) -> None:
    """Refuse an output that is one of the inputs, under any of its names.

    A command that `may_update` can replace a file that is named outright, as a running total is.
    One that a folder or a pattern brings in would be counted again by each run.
    """
    inputs = paths_of(arguments.get("paths"))
    if len(reference := paths_of(arguments.get("reference"))) == 1:  # two are a span of time
        inputs += reference
    question = arguments.get("study") or arguments.get("question")
    inputs += paths_of(question and question.columns.qrels)
    fix = "Write to another file."
    if may_update:
        inputs = [path for path in inputs if not os.path.isfile(path)]
        fix = "Write it elsewhere or, to add to it, name it and the new states one by one."
    for path in inputs:
        if any(os.path.samestat(output.stat(), file) for file in _local_files(path)):
            raise InputError(f"Writing {output} would replace an input, from {path}. {fix}")


def _local_files(path: str) -> Iterator[os.stat_result]:
    if path == "-":
        with suppress(OSError):
            yield os.fstat(sys.stdin.fileno())
    elif os.path.exists(path) and not os.path.isdir(path):  # unopened, as a pipe is read only once
        yield os.stat(path)
    else:
        for file in locate([path]):
            if os.path.isabs(file.path) and os.path.exists(file.path):
                yield os.stat(file.path)
