"""The measures of a source's groups, from the passes after the first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from fastevals._types import Array
from fastevals.design.design import pooled_design
from fastevals.design.influence import Influence
from fastevals.evidence.base import Groups
from fastevals.inference.estimation import is_resampled, is_resampled_in_pairs
from fastevals.inference.measures import Measure
from fastevals.inference.options import Request
from fastevals.inference.plan import Wanted
from fastevals.passes.exact_curve import ExactValues
from fastevals.passes.influence_sums import (
    INFLUENCES,
    ROWS,
    WEIGHT,
    ClusterTotals,
    PairedSums,
)
from fastevals.passes.rankings import walk_curves
from fastevals.passes.rescanned import ClusterInfluence, PairedInfluence, Rescanned
from fastevals.passes.row_influence import RowInfluence, row_influence
from fastevals.states.roles import Kept, Role, kept_forms
from fastevals.summaries.base import Summary
from fastevals.summaries.counts.class_statistics import ClassStatistic
from fastevals.summaries.recentred import Recentred

if TYPE_CHECKING:
    from fastevals.passes.evidence import StreamedEvidence

# The steps of all the thinned curves. Each cell costs a draw in every replicate.
_STEPS, _STEPS_IF_RESAMPLED, _LEAST_STEPS = 2**17, 2**12, 2**10


class _Smooth(NamedTuple):
    """A measure with a closed form, its place among all, and its influence for independent rows."""

    place: int
    measure: Measure
    of_rows: Influence
    of_batches: RowInfluence


class StreamedGroups(Groups):
    """With clusters, `design` has their units once there are measures."""

    def __init__(self, evidence: "StreamedEvidence") -> None:
        self._evidence, self._groups = evidence, evidence.of_groups.grouped()
        self.design, self.keys = self._groups.design, self._groups.keys
        self._request = Request(evidence.settings.interval, level=0.95)
        self._clustered = bool(evidence.settings.under("cluster"))

    def measures(self, wanted: list[Wanted]) -> list[Measure]:
        evidence = self._evidence
        for each in wanted:
            evidence.require_inputs(each.model, each.reads)
        rankings, forms, measures = self._rankings(wanted), [], []
        for each in wanted:
            forms += (kept := kept_forms(each, evidence.problem))
            if kept[0].role in rankings:
                measures += [
                    Measure(each.model, k.wanted.metric, rankings[k.role], k.label) for k in kept
                ]
            else:
                measures += self._groups.measures([each])
        self._of_groups = list(zip(forms, measures, strict=True))
        if not self._clustered and not evidence.pairs:
            return measures
        smooth = self._smooth(forms, measures)
        influences = self._by_cluster(smooth) if self._clustered else self._paired(smooth)
        for (place, measure, *_), influence in zip(smooth, influences, strict=True):
            measures[place] = measure._replace(summary=Rescanned(measure.summary, influence))
        return self._resampled_by_unit(wanted, measures)

    def row_influences(self) -> dict[int, RowInfluence]:
        """By their place among the latest measures, for those that have one."""
        return {
            place: self._row_influence(kept, measure)
            for place, (kept, measure) in enumerate(self._of_groups)
            if measure.influence()
        }

    def _row_influence(self, kept: Kept, measure: Measure) -> RowInfluence:
        summary = measure.summary
        summary = summary.by_unit if isinstance(summary, Recentred) else summary
        return row_influence(kept.wanted, summary, of_units=not self._clustered)

    def _is_resampled(self, wanted: Wanted) -> bool:
        rule = is_resampled_in_pairs if self._evidence.pairs else is_resampled
        return rule(wanted.metric, self._request)

    def _rankings(self, wanted: list[Wanted]) -> dict[Role, Summary[Any]]:
        evidence, design = self._evidence, self._groups.design
        jobs = evidence.ranking_jobs(wanted, evidence.problem, design.groups)
        for role in jobs.keys() & evidence.early_jobs.keys():
            jobs[role] = replace(evidence.early_jobs[role], wanted=jobs[role].wanted)
        evidence.early_jobs = {}
        by_unit = self._clustered or evidence.pairs
        draws_cells = not by_unit and any(map(self._is_resampled, wanted))
        all_steps = _STEPS_IF_RESAMPLED if draws_cells else _STEPS
        steps = max(all_steps // max(len(jobs), 1), _LEAST_STEPS)
        counted = bool(evidence.settings.under("count"))
        walk_curves(list(jobs.values()), evidence.scan, design, counted, steps)
        rankings: dict[Role, Summary[Any]] = {}
        for role, job in jobs.items():
            assert job.curve
            classes = evidence.problem.classes_in(role.model, job.wanted[0].reads)
            thinned = job.curve.thinned(design, classes)
            rankings[role] = Recentred(ExactValues(job.curve, thinned), thinned)
        return rankings

    def _smooth(self, forms: list[Kept], measures: list[Measure]) -> list[_Smooth]:
        smooth = []
        for place, (kept, measure) in enumerate(zip(forms, measures, strict=True)):
            closed = self._request.interval is not None and not self._is_resampled(kept.wanted)
            if closed and (of_rows := measure.influence()):
                of_batches = self._row_influence(kept, measure)
                smooth.append(_Smooth(place, measure, of_rows, of_batches))
        return smooth

    def _by_cluster(self, smooth: list[_Smooth]) -> list[Influence]:
        groups = self._groups.design
        totals = self._cluster_totals([each.of_batches for each in smooth])
        offsets, clusters, sums = totals.by_cluster()
        rows, columns = np.ascontiguousarray(sums[:, 0, ROWS]), sums[:, 0, INFLUENCES:].T
        design = pooled_design(rows, groups.weight is not None, groups.weight_scale)
        weight = None if groups.weight is None else sums[:, 0, WEIGHT] / rows
        self.design = design = replace(design, offsets=offsets, weight=weight, dependence=clusters)
        ends = np.cumsum([each.of_rows.labels for each in smooth], dtype=int)
        return [
            ClusterInfluence(each.of_rows, design, of_labels, cache(partial(self._trials, each)))
            for each, of_labels in zip(smooth, np.split(columns, ends), strict=False)
        ]

    def _cluster_totals(self, influences: list[RowInfluence]) -> ClusterTotals:
        new_sink = partial(ClusterTotals, influences, self.design.groups, self.design.weight_scale)
        return cast(ClusterTotals, self._evidence.scan([new_sink], "Totalling by cluster")[0])

    def _trials(self, smooth: _Smooth) -> Sequence[Array]:
        """Those of a class metric take another pass, but are wanted only where nothing varies."""
        wanted, summary = smooth.of_batches.wanted, smooth.measure.summary
        if not isinstance(statistic := wanted.metric.statistic, ClassStatistic):
            return smooth.of_rows.trials()

        def kish_size(trials: ClassStatistic) -> Array:
            trials = replace(trials, reduce=statistic.reduce)
            of_trials = wanted._replace(metric=replace(wanted.metric, statistic=trials))
            tally = self._cluster_totals([row_influence(of_trials, summary, False)]).tally
            squares = np.add.reduceat(tally.sums[:, 0, INFLUENCES:] ** 2, tally.offsets[:-1])
            return np.asarray(summary.value(trials) ** 2 / squares[..., None])

        return [statistic.trials_in(kish_size)]

    def _paired(self, smooth: list[_Smooth]) -> list[Influence]:
        influences = [PairedInfluence(each.of_rows) for each in smooth]
        place_of = {
            (each.measure.model, each.measure.metric.name, each.measure.label): place
            for place, each in enumerate(smooth)
        }
        pairs = [
            (place, place_of[baseline, name, label])
            for paired_model, baseline in self._evidence.pairs
            for (model, name, label), place in place_of.items()
            if model == paired_model and (baseline, name, label) in place_of
        ]
        if pairs:
            sides = [(smooth[model].of_batches, smooth[base].of_batches) for model, base in pairs]
            new_sink = partial(PairedSums, sides, self.design.groups)
            (sums,) = self._evidence.scan([new_sink], "Pairing the models")
            for (model, baseline), powers in zip(pairs, sums.powers, strict=True):
                influences[model].baselines[influences[baseline]] = powers
        return list(influences)

    def _resampled_by_unit(self, wanted: list[Wanted], measures: list[Measure]) -> list[Measure]:
        """Replicates of clusters or of paired models are drawn from a state's units."""
        if not any(map(self._is_resampled, wanted)):
            return measures
        state = self._evidence.whole_state()
        groups = state.paired(pairs) if (pairs := self._evidence.pairs) else state.grouped()
        for place, of_state in enumerate(groups.measures(wanted)):
            kept, of_groups = self._of_groups[place]
            if self._is_resampled(kept.wanted):
                summary = Recentred(of_groups.summary, of_state.summary)
                measures[place] = of_state._replace(summary=summary)
        return measures
