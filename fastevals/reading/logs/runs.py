"""A harness's runs: finding their logs, naming their models and choosing among repeats."""

import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from fastevals._errors import InputError, listing, warn
from fastevals.reading.paths import Location, contents_of, without_repeats

_MOST_NAMED = 3


class Sample(NamedTuple):
    """One answer. `question` and `prompt` are equal where those were, and `fields` are columns."""

    id: str
    scores: Mapping[str, Any]
    question: Any
    prompt: Any
    fields: Mapping[str, Any]


class Log(ABC):
    """One run of one task. The settings are those that may tell it from another such run."""

    file: Location
    folder: str
    model: str
    task: str
    time: str
    model_settings: Mapping[str, Any]
    task_settings: Mapping[str, Any]
    questions_in_task: int = 0  # where that is known

    @property
    @abstractmethod
    def filters(self) -> list[str]: ...

    @abstractmethod
    def samples(self, filter: str) -> list[Sample]:
        """It refuses a run that is not whole."""

    @abstractmethod
    def reported(self, score: str, filter: str) -> float | None:
        """The harness's own figure for the task."""

    @abstractmethod
    def direction(self, score: str) -> str | None: ...


def logs_in(paths: list[str], log_of: Callable[[Location], Log | None], kind: str) -> list[Log]:
    files = {path: contents_of(path) for path in paths}
    every_file = without_repeats(file for found in files.values() for file in found)
    logs = {file: log_of(file) for file in every_file}
    for path, found in files.items():
        if all(logs.get(file, file) is None for file in found):
            raise InputError(f"{path} has no {kind}.")
    return list(filter(None, logs.values()))


def latest_runs(logs: list[Log]) -> list[Log]:
    """One for each model and task. Runs that only share those names are first named apart."""
    has_one_model = len({log.model for log in logs}) == 1
    for runs in _clashing(logs, "model", lambda log: log.folder):
        shared = posixpath.commonpath([log.folder for log in runs])
        for log in runs:
            place = posixpath.basename(shared)
            place = place if log.folder == shared else posixpath.relpath(log.folder, shared)
            log.model = place if has_one_model else f"{place}/{log.model}"
    _name_by_settings(logs, "model", lambda log: log.model_settings)
    _name_by_settings(logs, "task", lambda log: log.task_settings)
    repeats = _grouped(logs, lambda log: (log.model, log.task))
    latest = [max(runs, key=lambda log: log.time) for runs in repeats]
    warn_of(
        "These are left out for a later run of the same model and task",
        (log.file.name for log in logs if log not in latest),
        "To compare two runs, put each in a folder of its own.",
    )
    return latest


def _grouped(logs: list[Log], key: Callable[[Log], Hashable]) -> list[list[Log]]:
    groups = defaultdict(list)
    for log in logs:
        groups[key(log)].append(log)
    return list(groups.values())


def _clashing(logs: list[Log], name: str, mark: Callable[[Log], Any]) -> list[list[Log]]:
    """The logs of each model or task `name` that has a run repeated with another `mark`."""
    repeats = _grouped(logs, lambda log: (log.model, log.task))
    unlike = {getattr(log, name) for runs in repeats for log in runs if mark(log) != mark(runs[0])}
    return _grouped([log for log in logs if getattr(log, name) in unlike], attrgetter(name))


def _name_by_settings(
    logs: list[Log], name: str, settings_of: Callable[[Log], Mapping[str, Any]]
) -> None:
    for runs in _clashing(logs, name, settings_of):
        settings = list(map(settings_of, runs))
        for log, own in zip(runs, settings, strict=True):
            apart = [f"{k}={v}" for k, v in own.items() if any(s.get(k) != v for s in settings)]
            if apart:
                setattr(log, name, f"{getattr(log, name)} ({', '.join(apart)})")


def single_values(prefix: str, fields: Any) -> dict[str, Any]:
    """Those that can group or weigh the questions."""
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {f"{prefix}.{k}": value for k, value in pairs if isinstance(value, str | int | float)}


def warn_of(doubt: str, names: Iterable[str], fix: str = "") -> None:
    if listed := list(names):
        warn(f"{doubt}: {listing(listed, _MOST_NAMED)}. {fix}".rstrip())
