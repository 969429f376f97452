"""Choosing a tool's reader, which gives a table and the keywords that bind it."""

import codecs
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError, explained
from fastevals.columns.slots import GATHERING_KEYWORDS, MODEL_KEYWORDS
from fastevals.reading.formats import utf8_stream
from fastevals.reading.paths import Location, paths_of

_MODULES = {"lm-eval": "lm_eval", "inspect": "inspect_ai", "trec": "trec"}


def read_logs(tool: str, data: Any, keywords: Mapping[str, Any]) -> tuple[pa.Table, dict[str, Any]]:
    """Each reader takes its own options out of the user's `keywords`, and the rest go on."""
    if not (paths := paths_of(data)):
        raise InputError(f"Give the path of what {tool} wrote, or a list of paths.")
    given = dict(keywords)
    for keyword in ("y_true", *MODEL_KEYWORDS, *GATHERING_KEYWORDS):
        if given.get(keyword) is not None and (keyword != "outcome" or tool == "trec"):
            raise InputError(f"The files of {tool} settle {keyword} themselves. Leave it out.")
    reader = import_module(f"fastevals.reading.logs.{_MODULES[tool]}")
    table, binding = reader.read(paths, given)
    return table, given | {k: value for k, value in binding.items() if given.get(k) is None}


def contents(file: Location, encoding: str | None) -> bytes:
    """As UTF-8, with no byte order mark."""
    fix = "Copy the file again if it was cut short, or name its encoding with encoding=."
    with explained(f"Cannot read {file.name}", fix, pa.ArrowException, OSError, UnicodeError):
        return bytes(utf8_stream(file, encoding or "utf-8").read()).removeprefix(codecs.BOM_UTF8)


def as_log_of(tool: str, name: str, *faults: type[Exception]) -> AbstractContextManager[None]:
    """Around the code that takes a log apart, which trusts it to have the tool's layout."""
    fix = "It may be cut short, or of another format. Copy it again, or run the task again."
    faults += (ValueError, LookupError, TypeError, AttributeError, OSError, EOFError)
    return explained(f"Cannot read {name} as a log of {tool}", fix, RecursionError, *faults)
