"""The samples that lm-evaluation-harness logs, and the results that it writes beside them.

They are parsed by Python, since their fields may hold NaN or change type, which Arrow refuses.
"""

import json
import re
from functools import cache
from typing import Any

import pyarrow as pa

from fastevals._errors import InputError
from fastevals._lazy import lazy
from fastevals.reading.formats import uncompressed
from fastevals.reading.logs.harness import table_of
from fastevals.reading.logs.readers import as_log_of, contents
from fastevals.reading.logs.runs import Log, Sample, logs_in, single_values, warn_of
from fastevals.reading.paths import Location

_SAMPLES = re.compile(r"samples_(?P<task>.+?)(_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+))?\.jsonl")
_RESULTS = re.compile(r"results_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.json")
_WANTED = "samples_*.jsonl. Run lm-eval with --log_samples, and name its --output_path"


def read(paths: list[str], keywords: dict[str, Any]) -> tuple[pa.Table, dict[str, Any]]:
    encoding, results_files = keywords.get("encoding"), dict[tuple[Location, str], Location]()

    @cache
    def results_in(folder: Location, time: str) -> Any:
        """They are called results_TIME.json, unless the output path gave another name."""
        for file in folder.children():
            if uncompressed(file).name.endswith(f"_{time}.json"):
                with as_log_of("lm-eval", file.name):
                    return json.loads(contents(file, encoding))
        return {}

    def log_of(file: Location) -> Log | None:
        if of_run := _RESULTS.fullmatch(uncompressed(file).name):
            results_files[file.parent, of_run["time"]] = file
        if not (named := _SAMPLES.fullmatch(uncompressed(file).name)):
            return None
        with as_log_of("lm-eval", file.name):
            results = results_in(file.parent, named["time"])
            return TaskLog(file, named["task"], named["time"] or "", results, encoding)

    logs = logs_in(paths, log_of, _WANTED)
    _warn_of_gaps([log for log in logs if isinstance(log, TaskLog)])
    logged = {(log.file.parent, log.time) for log in logs}
    warn_of(
        "These runs are left out, since they have results and no samples",
        (file.name for run, file in results_files.items() if run not in logged),
        "Run them again with --log_samples.",
    )
    return table_of(logs, keywords)


class TaskLog(Log):
    """Without its `results`, nothing shows how many samples there should be."""

    def __init__(
        self, file: Location, task: str, time: str, results: Any, encoding: str | None
    ) -> None:
        self.file, self.task, self.time = file, task, time
        self.results, self._encoding = results, encoding
        folder, config = file.parent, results.get("config", {})
        self.model = results.get("model_name") or folder.base_name
        is_of_model = folder.base_name == results.get("model_name_sanitized", folder.base_name)
        self.folder = (folder.parent if is_of_model else folder).path
        # The other arguments may hold a key, which must not end up in a name.
        revision = re.search(r"revision'?[=:] ?'?([^,'}]+)", str(config.get("model_args")))
        self.model_settings = {"revision": revision[1]} if revision else {}
        self.task_settings = {"num_fewshot": self._result("n-shot", None)}
        self.questions_in_task = self._result("n-samples", {}).get("original", 0)
        self._expected = self._result("n-samples", {}).get("effective")
        self._figures, self._is_better = (
            self._result("results", {}),
            self._result("higher_is_better", {}),
        )
        self._group = _outermost_group(task, results.get("group_subtasks", {}))

    def _result(self, section: str, default: Any) -> Any:
        return self.results.get(section, {}).get(self.task, default)

    @lazy
    def _by_filter(self) -> dict[str, list[Sample]]:
        figures = [name.rpartition(",") for name in self._figures if "," in name]
        by_filter: dict[str, list[Sample]] = {filter: [] for _, _, filter in figures}
        # Older releases name neither a row's scores nor its filter.
        scores, usual = [score for score, _, _ in figures], next(iter(by_filter), "none")
        lines = contents(self.file, self._encoding).splitlines()
        with as_log_of("lm-eval", self.file.name):
            for row in map(json.loads, filter(bytes.strip, lines)):
                sample = Sample(
                    str(row["doc_id"]),
                    {name: row[name] for name in row.get("metrics", scores) if name in row},
                    (row["doc_hash"], row["target_hash"]) if "doc_hash" in row else None,
                    row.get("prompt_hash"),
                    single_values("doc", row.get("doc")) | {"group": self._group},
                )
                by_filter.setdefault(row.get("filter", usual), []).append(sample)
        self._require_whole(by_filter)
        return by_filter

    def _require_whole(self, by_filter: dict[str, list[Sample]]) -> None:
        for samples in by_filter.values():
            if len({sample.id for sample in samples}) < len(samples):
                raise InputError(
                    f"{self.file.name} has a doc_id twice under one filter. It may join two runs, "
                    "or be from a release that did not name the filters. Run the task again."
                )
        sizes = list(map(len, by_filter.values())) or [0]
        if min(sizes) < (expected := self._expected or max(*sizes, 1)):
            raise InputError(
                f"{self.file.name} is cut short: it has {min(sizes):,} of {expected:,} samples. "
                "Copy it again, or run the task again."
            )

    @property
    def filters(self) -> list[str]:
        return list(self._by_filter)

    def samples(self, filter: str) -> list[Sample]:
        return self._by_filter[filter]

    def reported(self, score: str, filter: str) -> float | None:
        figure = self._figures.get(f"{score},{filter}")
        if figure is None and score == "perplexity":
            raise InputError(
                f"The perplexity of {self.file.name} is not a mean. Pick another outcome."
            )
        return figure if isinstance(figure, int | float) else None

    def direction(self, score: str) -> str | None:
        return {True: "higher", False: "lower"}.get(self._is_better.get(score))


def _outermost_group(name: str, members: dict[str, list[str]]) -> str:
    """A task that is in no group is its own."""
    others = {group: inside for group, inside in members.items() if group != name}
    group = next((group for group, inside in others.items() if name in inside), None)
    return name if group is None else _outermost_group(group, others)


def _warn_of_gaps(logs: list[TaskLog]) -> None:
    """The harness writes its results first, so a run that stops then leaves out whole tasks."""
    warn_of(
        "Without the results_*.json of their run, nothing shows that these are whole",
        (log.file.name for log in logs if not log.results),
    )
    lacking = []
    for folder, time in (runs := {(log.file.parent, log.time): log.results for log in logs}):
        names = {uncompressed(file).name for file in folder.children()}
        wanted = (
            f"samples_{task}_{time}.jsonl" for task in runs[folder, time].get("n-samples", ())
        )
        lacking += [folder.child(name).name for name in wanted if name not in names]
    warn_of("These tasks are left out, since their run has no such file", lacking)
