"""Inspect's logs: a zip of JSON files, of which the transcripts are left unread, or one JSON file.

Inspect's own reader takes over a second to import, and needs many packages.
"""

import json
import math
import zlib
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import pyarrow as pa

from fastevals._errors import InputError
from fastevals.reading.formats import uncompressed
from fastevals.reading.logs.harness import table_of
from fastevals.reading.logs.readers import as_log_of, contents
from fastevals.reading.logs.runs import Log, Sample, logs_in, single_values
from fastevals.reading.paths import Location

_ZSTANDARD = 93
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_KEPT_CHARACTERS = 1000  # of a question's text, which summaries cut short further on
_MEAN = "mean"
_SHAPE_ANSWERS = ("temperature", "top_p", "max_tokens", "reasoning_effort", "reasoning_tokens")


def read(paths: list[str], keywords: dict[str, Any]) -> tuple[pa.Table, dict[str, Any]]:
    def log_of(file: Location) -> Log | None:
        with as_log_of("Inspect", file.name, BadZipFile, zlib.error):
            if file.suffix == ".eval":
                return TaskLog(file, _unzipped(file))
            if uncompressed(file).suffix.lower() != ".json":
                return None
            log = json.loads(contents(file, keywords.get("encoding")))
            is_log = isinstance(log, dict) and isinstance(log.get("eval"), dict)
            return TaskLog(file, log) if is_log else None  # a folder has listings too

    wanted = "log of Inspect. Name a .eval or .json log, or the folder of some"
    return table_of(logs_in(paths, log_of, wanted), keywords)


class TaskLog(Log):
    """Its filters are the reducers of epochs. Under the mean, the epochs stay apart as samples."""

    def __init__(self, file: Location, log: Any) -> None:
        run, results = log["eval"], log.get("results") or {}
        self.file, self.folder = file, file.parent.path
        self.model, self.task = run["model"], run["task"]
        created = datetime.fromisoformat(run["created"]).astimezone(UTC).isoformat()
        self.time = f"{created} {log.get('stats', {}).get('completed_at')}"
        generation = run.get("model_generate_config") or {}
        self.model_settings = {k: v for k, v in generation.items() if k in _SHAPE_ANSWERS}
        self.task_settings = run.get("task_args") or {}
        self.questions_in_task = run["dataset"].get("samples") or 0
        self._reducers: list[str] = run["config"].get("epochs_reducer") or [_MEAN]
        self._status = "invalidated" if log.get("invalidated") else log.get("status", "started")
        self._expected = results.get("total_samples", 1)
        self._expected -= len((results.get("early_stopping") or {}).get("early_stops", ()))
        # A sample that was tried again is listed again.
        epochs = {(row["id"], row["epoch"]): _sample(row) for row in log.get("samples") or ()}
        self._epochs = list(epochs.values())
        self._reduced: dict[tuple[str, str], dict[str, Any]] = {}
        for reduction in log.get("reductions") or ():
            for row in reduction["samples"]:
                key = reduction.get("reducer") or _MEAN, str(row["sample_id"])
                self._reduced.setdefault(key, {}).update(_numbers({reduction["scorer"]: row}))
        self._means = {
            (_name_of(score), score.get("reducer") or _MEAN, metric): float(figure["value"])
            for score in reversed(results.get("scores", ()))
            for metric, figure in score["metrics"].items()
        }

    @property
    def filters(self) -> list[str]:
        return self._reducers

    def samples(self, filter: str) -> list[Sample]:
        if self._status != "success":
            raise InputError(
                f"{self.file.name} is from a run that is not whole: its status is "
                f"{self._status!r}. Finish it with inspect eval-retry, or move the log away."
            )
        if len(self._epochs) < self._expected:
            raise InputError(
                f"{self.file.name} has only {len(self._epochs):,} of its {self._expected:,} "
                "samples. Run the task again, without --no-log-samples."
            )
        if filter == _MEAN:
            return self._epochs
        questions = {sample.id: sample for sample in self._epochs}.values()
        return [q._replace(scores=self._reduced.get((filter, q.id), {})) for q in questions]

    def reported(self, score: str, filter: str) -> float | None:
        figures = (self._means.get((score, filter, metric)) for metric in ("accuracy", "mean"))
        return next((figure for figure in figures if figure is not None), None)

    def direction(self, score: str) -> str | None:
        """Inspect does not say, but an accuracy has only one."""
        is_accuracy = any(key[0] == score and key[2] == "accuracy" for key in self._means)
        return "higher" if is_accuracy else None


def _name_of(score: Any) -> str:
    scorer = score.get("scorer", score["name"])
    return str(scorer if score["name"] == scorer else f"{scorer}.{score['name']}")


def _sample(row: Any) -> Sample:
    question = _texts(row["input"]), _texts(row["target"])
    fields = single_values("metadata", row.get("metadata"))
    return Sample(str(row["id"]), _numbers(row.get("scores") or {}), hash(question), None, fields)


def _texts(content: Any) -> tuple[str, ...]:
    """Of a string, or of lists of strings, messages and their parts. Media count by their type."""
    if isinstance(content, list):
        return tuple(text for part in content for text in _texts(part))
    if isinstance(content, dict):
        media = f"({content.get('type', '').title()})"
        return _texts(content.get("content", content.get("text", media)))
    return (content[:_KEPT_CHARACTERS],)


def _numbers(scores: dict[str, Any]) -> dict[str, Any]:
    """Each entry of a score that is a dict is a score of its own, as SCORER.KEY."""
    numbers: dict[str, Any] = {}
    for scorer, score in scores.items():
        if isinstance(value := score.get("value"), dict):
            numbers |= {f"{scorer}.{key}": _number(entry) for key, entry in value.items()}
        elif value is not None and not (isinstance(value, float) and math.isnan(value)):
            numbers[scorer] = _number(value)
    return numbers


def _number(value: Any) -> Any:
    """As Inspect's `value_to_float`, except that what it does not know is not taken for 0."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(_LETTERS.get(value, _WORDS.get(value.lower(), value)))
    return value


def _unzipped(file: Location) -> Any:
    """In the layout of a JSON log. A run that never ended has no header, but has its start."""
    with ZipFile(file.open()) as archive:
        names = archive.namelist()
        log = _member(archive, "header.json" if "header.json" in names else "_journal/start.json")
        parts = {"samples": "summaries.json", "reductions": "reductions.json"}
        return log | {key: _member(archive, name) for key, name in parts.items() if name in names}


def _member(archive: ZipFile, name: str) -> Any:
    """Before Python 3.14, zipfile lacks Zstandard, so it hands such bytes to Arrow as stored."""
    entry = archive.getinfo(name)
    if entry.compress_type != _ZSTANDARD:
        return json.loads(archive.read(entry))
    stored = copy(entry)
    stored.compress_type, stored.file_size = ZIP_STORED, entry.compress_size
    del stored.CRC  # which is that of the text
    text = pa.input_stream(pa.py_buffer(archive.read(stored)), "zstd").read()
    if zlib.crc32(text) != entry.CRC:
        raise BadZipFile(f"{name} fails its checksum")
    return json.loads(text)
