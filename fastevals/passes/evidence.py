"""A source that can be read again, as the verbs see it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastevals._types import Array
from fastevals.binding.inputs import Reads
from fastevals.binding.problem import Problem
from fastevals.evidence.base import Evidence, Groups
from fastevals.inference.plan import Wanted, plan
from fastevals.passes.groups import StreamedGroups
from fastevals.passes.passes import Pass, Sink
from fastevals.passes.rankings import RankingJob, most_scores, top_range
from fastevals.passes.sorted_class import Collection
from fastevals.passes.source import Rereadable
from fastevals.passes.state_sink import StateSink
from fastevals.runtime.memory import release_unused
from fastevals.states.roles import Role, kept_forms
from fastevals.states.seen import Seen
from fastevals.states.settings import Settings
from fastevals.states.stored import StoredEvidence
from fastevals.summaries.rankings.tallied import TalliedRanking


class StreamedEvidence(Evidence):
    """The first pass is made at once. It settles the problem, and sums all that merges exactly.

    Without groups, which it has yet to find, it also collects the positives' scores.
    """

    def __init__(self, source: Rereadable, settings: Settings) -> None:
        self._source, self.settings = source, settings
        self._pass = partial(Pass, checks_rows=not source.notices_changes)
        self.pairs: list[tuple[str, str]] = []
        self.early_jobs = {} if settings.under("by") else self._expected_jobs()
        new_sinks: list[Callable[[], Sink]] = [partial(StateSink, settings, exact_only=True)]
        new_sinks += [partial(Collection, job.range) for job in self.early_jobs.values()]
        self._first = source.scan(self._pass(settings, new_sinks), self._names, "Reading")
        (summaries, *collections), self._first.sinks = self._first.sinks, []
        for job, collection in zip(self.early_jobs.values(), collections, strict=True):
            job.collection = collection
        self.of_groups = StoredEvidence(replace(summaries.state, dropped=self._first.dropped))
        self.problem, self.dropped = self.of_groups.problem, self._first.dropped

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(self.settings.slots.values()))

    def _expected_jobs(self) -> dict[Role, RankingJob]:
        settings = self.settings
        problem = Problem(settings.slots, settings.keywords, Seen.assumed(settings), partial=True)
        return self.ranking_jobs(plan(problem, settings.metrics).wanted, problem, groups=1)

    def ranking_jobs(
        self, wanted: list[Wanted], problem: Problem, groups: int
    ) -> dict[Role, RankingJob]:
        sharing: dict[Role, list[Wanted]] = {}
        for kept in (kept for each in wanted for kept in kept_forms(each, problem)):
            if kept.role.kind == TalliedRanking.kind:
                sharing.setdefault(kept.role, []).append(kept.wanted)
        weighted = self.settings.retention.weighted
        plain = groups == 1 and not weighted and not self.settings.under("count")
        most = most_scores(self._source.most_bytes, len(sharing), plain, weighted)
        return {
            role: RankingJob(alike, top_range(alike[0], most, groups))
            for role, alike in sharing.items()
        }

    def scan(self, new_sinks: Sequence[Callable[[], Sink]], doing: str) -> list[Any]:
        """A further pass, in which every batch has the groups and the classes of the whole."""
        release_unused()
        contents, options = self.of_groups.contents, dict(self.settings.options)
        if contents.task == "classification":
            options["labels"] = list(self.problem.classes.labels)
        if not self.problem.outcomes:
            options["task"] = contents.task
        settings = replace(self.settings, options=options)
        scanned = self._source.scan(
            self._pass(settings, new_sinks, contents.segments), self._names, doing
        )
        scanned.require_same_rows(self._first)
        return scanned.sinks

    def whole_state(self) -> StoredEvidence:
        """From a further pass. It keeps the units, so that they can be resampled."""
        one_pass = self._pass(self.settings, [partial(StateSink, self.settings, exact_only=False)])
        scanned = self._source.scan(one_pass, self._names, "Keeping the units")
        scanned.require_same_rows(self._first)
        return StoredEvidence(scanned.sinks[0].state)

    def grouped(self, by: Any = None) -> Groups:
        return StreamedGroups(self)

    def strata(self, columns: Any) -> Array:
        return self.of_groups.strata(columns)

    def paired(self, pairs: list[tuple[str, str]], by: Any = None) -> Groups:
        self.pairs = pairs
        return self.grouped()

    def require_inputs(self, model: str, reads: Reads) -> None:
        self.of_groups.require_inputs(model, reads)
