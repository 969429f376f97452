"""The call that made a result, which its Arrow and Parquet exports carry. It holds no data."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from fastevals._version import __version__

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_PLAIN = frozenset({str, int, float, bool, type(None)})
# Under any other keyword, a list may be a column's values.
_LISTS = {"metrics", "sizes", "fractions", "labels", "ignore", "reference", "rules", "subject_to"}
_WITHOUT_EFFECT = {"threads", "progress", "n_jobs"}
_VALUES = "<values>"
_ENCODER = json.JSONEncoder(default=str, allow_nan=False)


class Call(NamedTuple):
    """`steps` are the methods that led on from the verb's result, each with its arguments."""

    verb: str
    defaults: dict[str, Any]
    given: dict[str, Any]
    steps: tuple[tuple[str, dict[str, Any]], ...] = ()

    def record(self) -> dict[str, Any]:
        settings = self.defaults | self.given
        settings = {name: settings[name] for name in settings if name not in _WITHOUT_EFFECT}
        latest = settings | {name: value for _, step in self.steps for name, value in step.items()}
        interval = latest.get("interval")
        # Without a seed of the caller's, whatever was resampled had the default.
        seed = latest.get("seed", interval["seed"] if isinstance(interval, dict) else 0)
        then = [{"method": method, "settings": step} for method, step in self.steps]
        return {"function": self.verb, "settings": settings, "seed": seed, "then": then}


def metadata_of(call: Call | None) -> dict[str, str]:
    record = {"version": __version__} | (call.record() if call else {})
    try:
        return {"fastevals": _ENCODER.encode(record)}
    except ValueError:  # JSON has no infinity
        return {"fastevals": _ENCODER.encode(_for_json(record))}


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _for_json(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_for_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def described(keywords: Mapping[str, Any], has_data: bool) -> dict[str, Any]:
    """As plain data, without the values of any column. Only with data are listed texts names."""
    return {
        name: value if type(value) in _PLAIN else _described(value, name in _LISTS, has_data)
        for name, value in keywords.items()
    }


def _described(value: Any, is_listed: bool, has_data: bool) -> Any:
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value).tolist() if is_listed else _VALUES
    if isinstance(value, list | tuple | range):
        if is_listed or (has_data and all(isinstance(part, str) for part in value)):
            return [_described(part, False, False) for part in value]
        return _VALUES
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(type(value), "isoformat"):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {str(key): _described(part, False, has_data) for key, part in value.items()}
    kind = type(value)
    if kind.__module__.partition(".")[0] != "fastevals":
        return f"<{kind.__name__}>"
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"type": kind.__name__} | described(parts, has_data)
    return getattr(value, "name", f"<{kind.__name__}>")


def recorded(verb: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The verb's result learns its settings, which are those that it takes by keyword alone."""
    signature = inspect.signature(verb)
    parameters = [p for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY]
    defaults = {parameter.name: parameter.default for parameter in parameters}

    @wraps(verb)
    def call(*data: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        result: Any = verb(*data, **keywords)
        given = {name: keywords[name] for name in keywords if name in defaults}
        context = result._context
        bound, has_data = (context.bound, context.has_data) if context else ({}, False)
        result._record(Call(verb.__name__, defaults, bound | described(given, has_data)))
        return result  # type: ignore[no-any-return]

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def derived(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The result of a result's method learns the call of that result, and this further step."""
    signature = inspect.signature(method)

    @wraps(method)
    def step(*positional: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        result: Any = method(*positional, **keywords)
        given = signature.bind(*positional, **keywords).arguments
        if call := given.pop("self")._call:
            last = method.__name__, described(given, has_data=False)
            result._record(call._replace(steps=(*call.steps, last)))
        return result  # type: ignore[no-any-return]

    return step
