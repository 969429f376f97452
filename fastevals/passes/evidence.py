"""A source that can be read again, as the verbs see it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.binding.inputs import NO_CLASSES, Reads
from fastevals.binding.problem import Problem
from fastevals.design.design import Design, pooled_design
from fastevals.design.gaps import KnownGaps
from fastevals.design.influence import Influence
from fastevals.evidence.base import Evidence, Groups, Measured
from fastevals.evidence.clustering import Coarsening
from fastevals.evidence.grouping import By, Grouping, Rows, Source, T
from fastevals.inference.estimation import is_resampled, is_resampled_in_pairs
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.overlap import correlation_of
from fastevals.inference.plan import Wanted, plan
from fastevals.passes.passes import (
    ItemSink,
    JoinedSink,
    KnownGroups,
    Pass,
    Scanned,
    Sink,
    of_dataset,
)
from fastevals.passes.rescanned import (
    ClusterInfluence,
    PairedInfluence,
    SummedInfluence,
    with_influence,
)
from fastevals.passes.row_influence import (
    CellTotals,
    RowFormula,
    RowSide,
    RowTerm,
    added,
    by_unit,
    gap_sums,
    shared_products,
)
from fastevals.passes.source import Rereadable
from fastevals.passes.state_sink import StateSink
from fastevals.runtime.memory import release_unused
from fastevals.states.roles import kept_forms
from fastevals.states.seen import Seen
from fastevals.states.settings import NO_STRATA, Settings
from fastevals.states.stored import StoredEvidence
from fastevals.summaries.base import Fold, Outline, Passes, Statistic, Summary
from fastevals.summaries.counts.class_statistics import ClassStatistic
from fastevals.summaries.recentred import Recentred

Pairs = Sequence[tuple[str, str]]


class StreamedEvidence(Evidence, Source):
    """The first pass is made at once. It settles the problem, and sums all that merges exactly.

    `further` names the columns that groupings will read, besides those of the settings.
    """

    def __init__(self, source: Rereadable, settings: Settings, further: Sequence[str] = ()) -> None:
        self._source, self.settings = source, settings
        self.most_bytes, self.request = source.most_bytes, Request(settings.interval, level=0.95)
        self._groupings: dict[int, _Groups] = {}
        self._first: Scanned | None = None
        self._pass = Pass(settings, [], further, checks_rows=not source.notices_changes)
        if not settings.has_targets:
            seen = self.fold(partial(_seen_in, settings), lambda *both: Seen.union(both), "Reading")
            self.problem = Problem(settings.slots, settings.keywords, seen)
            return
        known = KnownGroups(By(settings.under("by")) if settings.under("by") else None)
        early = _first_folds(settings, source.most_bytes)
        new_sinks = [partial(ItemSink, known, wanted, new) for wanted, new in early]
        summed, *sinks = self.scan(
            [partial(StateSink, settings, True, known), *new_sinks], "Reading"
        )
        self.dropped += summed.state.dropped
        self._stored = StoredEvidence(replace(summed.state, dropped=self.dropped))
        self.problem = self._stored.problem
        # From now on, every batch has the task, the classes and the models of all the rows.
        settled = self.problem.settled_options(self._stored.contents.task)
        self._pass = replace(
            self._pass,
            settings=replace(settings, options=settings.options | settled),
            models=len(self.problem.models),
        )
        self._own = _Groups(self, known.grouping, self._stored)
        self._own.first_folds = {
            wanted.summary_key: sink.fold for (wanted, _), sink in zip(early, sinks, strict=True)
        }

    def scan(self, new_sinks: Sequence[Callable[[], Sink]], doing: str) -> list[Any]:
        """A pass, unless there is nothing to fill."""
        if not new_sinks:
            return []
        release_unused()
        names = list(dict.fromkeys([*self.settings.slots.values(), *self._pass.further]))
        scanned = self._source.scan(replace(self._pass, new_sinks=new_sinks), names, doing)
        if not self._first:
            self._first, self.dropped = replace(scanned, sinks=[]), scanned.dropped
        scanned.require_same_rows(self._first)
        return scanned.sinks

    def fold(self, of_batch: Callable[[Rows], T], join: Callable[[T, T], T], doing: str) -> T:
        (sink,) = self.scan([partial(JoinedSink, partial(of_dataset, of_batch), join)], doing)
        if sink.result is None:
            raise InputError(f"There are no rows to evaluate: {self.dropped:,} were dropped.")
        return cast(T, sink.result)

    def strata(self, columns: Any) -> Array:
        raise InputError(NO_STRATA)

    def require_inputs(self, model: str, reads: Reads) -> None:
        self._stored.require_inputs(model, reads)

    def grouped(self, by: Any = None) -> "_Groups":
        return self._in_groups([by])[0] if isinstance(by, Grouping) else self._own

    def paired(self, pairs: list[tuple[str, str]], by: Any = None) -> Groups:
        return _InPairs(self.grouped(by), pairs)

    def measures(self, wanted: list[Wanted], groupings: Sequence[Grouping]) -> Iterator[Measured]:
        grouped = self._in_groups(groupings)
        self.measure(grouped, wanted)
        for grouping, groups in zip(groupings, grouped, strict=True):
            yield Measured(grouping, groups.keys, groups.design, groups.measures(wanted))

    def correlations(self, first: Measured, second: Measured, facing: Array) -> list[Any]:
        """Independent rows are gone, so the products of their influence values take a pass."""
        ours, theirs = (self.grouped(side.grouping) for side in (first, second))
        if ours.clustered:
            first, second = (
                first._replace(measures=ours.closed),
                second._replace(measures=theirs.closed),
            )
            return super().correlations(first, second, facing)
        correlations: list[Any] = [0.0] * len(first.measures)
        if not (places := list(ours.smooth)):
            return correlations
        side, other = (
            RowSide(g.known, [g.smooth[place].formula for place in places]) for g in (ours, theirs)
        )
        new_sink = partial(JoinedSink, partial(shared_products, side, other, facing), added)
        if products := self.scan([new_sink], "Finding the rows in common")[0].result:
            by_label = iter(products)
            for place in places:
                u, v = (_influence_of(groups.closed[place]) for groups in (ours, theirs))
                covariance = np.column_stack([next(by_label) for _ in range(u.labels)])[..., None]
                variances = u.squares().total, v.squares().total[facing]
                correlations[place] = correlation_of(covariance, *variances)
        return correlations

    def _in_groups(self, groupings: Sequence[Grouping]) -> list["_Groups"]:
        new = [grouping for grouping in groupings if id(grouping) not in self._groupings]
        new_sinks = [
            partial(StateSink, self._pass.settings, True, KnownGroups(each)) for each in new
        ]
        for grouping, sink in zip(new, self.scan(new_sinks, "Summing by group"), strict=True):
            self._groupings[id(grouping)] = _Groups(self, grouping, self._as_stored(sink))
        return [self._groupings[id(grouping)] for grouping in groupings]

    def _as_stored(self, sink: StateSink) -> StoredEvidence:
        stored = StoredEvidence(replace(sink.state, dropped=self.dropped))
        stored.problem = self.problem  # which all the rows settled, chosen or not
        return stored

    def states(self, grouped: Sequence["_Groups"]) -> list[StoredEvidence]:
        """Whole states, from one pass. They keep the units, so that those can be resampled."""
        new = [groups for groups in grouped if not groups.state]
        new_sinks = [
            partial(StateSink, self._pass.settings, False, g.known, g.coarsening) for g in new
        ]
        for groups, sink in zip(new, self.scan(new_sinks, "Keeping the units"), strict=True):
            groups.state = self._as_stored(sink)
        return [cast(StoredEvidence, groups.state) for groups in grouped]

    def measure(self, grouped: Sequence["_Groups"], wanted: list[Wanted]) -> None:
        """Give each grouping its measures. All share each pass."""
        for one in wanted:
            self.require_inputs(one.model, one.reads)
        if not (grouped := [groups for groups in grouped if groups.wanted != wanted]):
            return
        self._make_own_passes(grouped, wanted)
        for groups in grouped:
            groups.summarise(wanted)
        self._total(grouped)
        if any(is_resampled(one.metric, self.request) for one in wanted):
            self.states([groups for groups in grouped if groups.clustered])

    def _make_own_passes(self, grouped: Sequence["_Groups"], wanted: list[Wanted]) -> None:
        """Run in step the summaries that ask for passes."""
        sharing = _making_passes(wanted, self.problem)
        resampled = any(is_resampled(one.metric, self.request) for one in wanted)
        jobs, running = len(sharing) * len(grouped), []
        for groups in grouped:
            for key, alike in sharing.items():
                statistics = [one.metric.statistic for one in alike]
                outline = Outline(
                    groups.of_groups,
                    self.problem.classes_in(alike[0].model, alike[0].reads),
                    bool(self.settings.under("count")),
                    self._source.most_bytes // jobs,
                    others=jobs - 1,
                    resampled=resampled and not groups.clustered,
                    first=groups.first_folds.pop(key, None),
                )
                running.append(_Job(groups, alike[0], statistics[0].in_passes(statistics, outline)))
                del outline
        folds: list[Fold | None] = [None] * jobs
        while running:
            asks = [(job, job.resumed(folds.pop(0))) for job in running]
            asking = [(job, ask) for job, ask in asks if ask]
            running, doing = [job for job, _ in asking], asking[0][1].doing if asking else ""
            new_sinks = [partial(ItemSink, j.groups.known, j.wanted, a.new_fold) for j, a in asking]
            folds = [sink.fold for sink in self.scan(new_sinks, doing)]
            del asks, asking, new_sinks  # which hold the scores of the range that is done

    def _total(self, grouped: Sequence["_Groups"]) -> None:
        """One pass gives the totals by cluster, and the powers that summaries cannot know."""
        clustered = [groups for groups in grouped if groups.clustered]
        summed = [groups for groups in grouped if not groups.clustered and groups.unsummed]
        new_sinks = [
            groups.cell_totals(groups.formulas, 1 / len(clustered)) for groups in clustered
        ]
        new_sinks += [groups.gap_sums(groups.against_nothing) for groups in summed]
        sinks = dict(zip(clustered + summed, self.scan(new_sinks, "Totalling"), strict=True))
        for groups in summed:
            groups.take_powers(sinks[groups].result)
        for names_units in {groups.names_units for groups in clustered}:
            alike = [groups for groups in clustered if groups.names_units == names_units]
            totals = by_unit([sinks[groups] for groups in alike], [g.of_groups for g in alike])
            for groups, (design, by_label) in zip(alike, totals, strict=True):
                groups.take_totals(design, by_label, sinks[groups].coarsening)


class _Job(NamedTuple):
    """A summary's own passes in one grouping."""

    groups: "_Groups"
    wanted: Wanted
    passes: Passes

    def resumed(self, fold: Fold | None) -> Any:
        """The pass that it asks for next, or None once it has left its summary with the groups."""
        try:
            return self.passes.send(fold)
        except StopIteration as finished:
            self.groups.from_passes[self.wanted.summary_key] = finished.value
            return None


class _Smooth(NamedTuple):
    """A measure's influence if the rows were independent, and that of any batch's rows."""

    influence: Influence
    formula: RowFormula


class _Groups(Groups):
    """One grouping, with what the passes have found of the measures that were last `wanted`.

    `closed` has those with their closed forms, and `smooth` the places of those with influence.
    With clusters, `design` has their units once there are measures.
    """

    def __init__(
        self, evidence: StreamedEvidence, grouping: Grouping | None, stored: StoredEvidence
    ):
        self._evidence, self._stored = evidence, stored.grouped()
        self.keys, self.design = self._stored.keys, self._stored.design
        self.of_groups = self.design
        self.known = KnownGroups(grouping, self.keys, self.design.weight_scale)
        self.names_units = bool(grouping and grouping.names_units)
        self.clustered = self.names_units or evidence.settings.clustered
        self.first_folds: dict[Any, Fold] = {}
        self.from_passes: dict[Any, Summary[Any]] = {}
        self._reading: dict[Summary[Any], Wanted] = {}
        self.wanted: list[Wanted] | None = None
        self.coarsening: Coarsening | None = None
        self.state: StoredEvidence | None = None

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        self._evidence.measure([self], wanted)
        return self._resampled(self.closed, is_resampled) if self.clustered else list(self.closed)

    def in_pairs(self, wanted: list[Wanted], pairs: Pairs) -> list[Measure]:
        """Each model with its baseline or, without `pairs`, with every other."""
        self._evidence.measure([self], wanted)
        paired = self.closed if self.clustered else self._with_gaps(pairs)
        return self._resampled(paired, is_resampled_in_pairs)

    def summarise(self, wanted: list[Wanted]) -> None:
        problem = self._evidence.problem
        self.wanted, self._exact = (
            wanted,
            [
                Measure(one.model, kept.wanted.metric, self._summary_of(kept.wanted), kept.label)
                for one in wanted
                for kept in kept_forms(one, problem)
            ],
        )
        self.closed = list(self._exact)
        self.smooth = {
            place: _Smooth(
                influence,
                self._formula(measure.summary, measure.metric.statistic, influence.labels),
            )
            for place, measure in enumerate(self._exact)
            if self._evidence.request.interval is not None and (influence := measure.influence())
        }

    def _summary_of(self, wanted: Wanted) -> Summary[Statistic]:
        summary = self.from_passes.get(wanted.summary_key)
        summary = summary or self._stored.measures([wanted])[0].summary
        self._reading[summary] = wanted
        return summary

    def _formula(self, summary: Summary[Any], statistic: Statistic, labels: int) -> RowFormula:
        return RowFormula(list(self._terms(summary, statistic, self._reading.get(summary))), labels)

    def _terms(self, summary: Summary[Any], statistic: Statistic, wanted: Any) -> Iterator[RowTerm]:
        """The chain rule, down to the statistics that are read from the rows."""
        if not (operands := summary.operands(statistic)):
            yield RowTerm(wanted, summary.row_influence(statistic, as_units=not self.clustered))
        for slope, inner, of_inner, optional in operands:
            for term in self._terms(of_inner, inner.metric.statistic, inner):
                yield term._replace(
                    slope=slope if term.slope is None else slope * term.slope,
                    optional=optional or term.optional,
                )

    @property
    def formulas(self) -> list[RowFormula]:
        return [smooth.formula for smooth in self.smooth.values()]

    @property
    def unsummed(self) -> list[int]:
        """The places of the functions of other statistics, whose squares no summary knows."""
        return [p for p, (_, formula) in self.smooth.items() if formula.terms[0].slope is not None]

    @property
    def against_nothing(self) -> list[list[RowFormula]]:
        """The gap from a model without influence is a measure's own influence."""
        formulas = (self.smooth[place].formula for place in self.unsummed)
        return [[formula._replace(terms=()), formula] for formula in formulas]

    def gap_sums(self, contests: list[list[RowFormula]]) -> Callable[[], Sink]:
        of_batch = partial(gap_sums, self.known, self.design.groups, contests)
        return partial(JoinedSink, of_batch, added)

    def cell_totals(self, formulas: list[RowFormula], share: float = 1.0) -> Callable[[], Sink]:
        clustering = None if self.names_units else self._evidence.settings.keywords["cluster"]
        return partial(CellTotals, self.known, formulas, clustering, self.design.groups, share)

    def take_powers(self, powers: list[Array]) -> None:
        for place, of_measure in zip(self.unsummed, powers, strict=True):
            influence = SummedInfluence(self.smooth[place].influence, of_measure)
            self.closed[place] = with_influence(
                self._exact[place], influence, self._exact[place].design
            )

    def take_totals(self, design: Design, by_label: Array, coarsening: Coarsening | None) -> None:
        self.design, self.coarsening = design, coarsening
        ends = np.cumsum([formula.labels for formula in self.formulas], dtype=int)
        for (place, smooth), totals in zip(
            self.smooth.items(), np.split(by_label, ends), strict=False
        ):
            trials = cache(partial(self._trials, self._exact[place]))
            influence = ClusterInfluence(smooth.influence, design, totals, trials)
            self.closed[place] = with_influence(self._exact[place], influence, design)

    def _trials(self, measure: Measure) -> Sequence[Array] | None:
        """Those of a class metric take another pass, but are wanted only where nothing varies."""
        if not isinstance(statistic := measure.metric.statistic, ClassStatistic):
            return None

        def kish_size(trials: ClassStatistic) -> Array:
            labels = len(trials.labels(measure.summary.classes))
            formula = self._formula(measure.summary, trials, labels)
            sinks = self._evidence.scan([self.cell_totals([formula])], "Counting the trials")
            ((design, totals),) = by_unit(sinks, [self.of_groups])
            squares = np.add.reduceat(totals.T**2, design.units.offsets[:-1])
            return np.asarray(measure.summary.value(trials) ** 2 / squares[..., None])

        return [statistic.trials_in(kish_size)]

    def _with_gaps(self, pairs: Pairs) -> list[Measure]:
        """One pass sums the powers of the gaps between the models, for every metric."""
        rivals: dict[Any, dict[str, int]] = {}
        for place in self.smooth:
            model, metric, _, label = self.closed[place]
            if not is_resampled_in_pairs(metric, self._evidence.request):
                rivals.setdefault((metric.name, label), {})[model] = place
        if len({baseline for _, baseline in pairs}) == 1:
            contests = [
                [places[baseline], places[model]]
                for places in rivals.values()
                for model, baseline in pairs
                if model in places and baseline in places
            ]
        else:
            contests = [list(places.values()) for places in rivals.values() if len(places) > 1]
        if not contests:
            return self.closed
        formulas = [[self.smooth[place].formula for place in places] for places in contests]
        (sink,) = self._evidence.scan([self.gap_sums(formulas)], "Pairing the models")
        paired = {p: PairedInfluence(_influence_of(self.closed[p])) for ps in contests for p in ps}
        for places, powers in zip(contests, sink.result, strict=True):
            gaps = KnownGaps(powers, paired[places[0]].design)
            for number, place in enumerate(places):
                paired[place].places[gaps] = number
        return [
            with_influence(measure, paired[place], measure.design) if place in paired else measure
            for place, measure in enumerate(self.closed)
        ]

    def _resampled(self, measures: list[Measure], rule: Callable[..., bool]) -> list[Measure]:
        """Replicates of clusters or of paired models are drawn from a state's units."""
        drawn = [rule(measure.metric, self._evidence.request) for measure in measures]
        if not any(drawn):
            return list(measures)
        assert self.wanted
        (state,) = self._evidence.states([self])
        of_state = (state.grouped() if self.clustered else state.paired([])).measures(self.wanted)
        return [
            kept._replace(summary=Recentred(exact.summary, kept.summary)) if is_drawn else measure
            for measure, exact, kept, is_drawn in zip(
                measures, self._exact, of_state, drawn, strict=True
            )
        ]


class _InPairs(Groups):
    def __init__(self, groups: _Groups, pairs: Pairs) -> None:
        self._groups, self._pairs = groups, pairs
        self.keys, self.design = groups.keys, groups.design

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        measures = self._groups.in_pairs(wanted, self._pairs)
        self.design = self._groups.design
        return measures


def _influence_of(measure: Measure) -> Influence:
    return cast(Influence, measure.influence())


def _making_passes(wanted: list[Wanted], problem: Problem) -> dict[Any, list[Wanted]]:
    """Those that share each summary that makes passes of its own."""
    sharing: dict[Any, list[Wanted]] = {}
    for kept in (kept for one in wanted for kept in kept_forms(one, problem)):
        if kept.wanted.metric.statistic.makes_passes:
            sharing.setdefault(kept.wanted.summary_key, []).append(kept.wanted)
    return sharing


def _first_folds(settings: Settings, most_bytes: int) -> list[tuple[Wanted, Callable[[], Fold]]]:
    """What summaries can gather before the groups and the models are known."""
    if settings.under("by") or settings.under("model"):
        return []
    problem = Problem(settings.slots, settings.keywords, Seen.assumed(settings), partial=True)
    sharing = _making_passes(plan(problem, settings.metrics).wanted, problem)
    design = pooled_design(np.zeros(1), settings.retention.weighted, 1.0)
    counted, jobs = bool(settings.under("count")), max(len(sharing), 1)
    outline = Outline(design, NO_CLASSES, counted, most_bytes // jobs, jobs - 1)
    folds = ((first, first.metric.statistic.first_fold(outline)) for first, *_ in sharing.values())
    return [(wanted, new_fold) for wanted, new_fold in folds if new_fold]


def _seen_in(settings: Settings, rows: Any) -> Seen:
    return Seen.in_rows(rows.models, rows.problem.task_without_targets(), settings)
