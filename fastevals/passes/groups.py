"""The measures of a grouping's groups, and what further passes find of their influence."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import add
from typing import Any, Self, cast

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.gaps import AllGaps
from fastevals.design.influence import Influence
from fastevals.evidence.clustering import Coarsening
from fastevals.inference.combining import Chained, Combined
from fastevals.inference.measures import Derived, Measure
from fastevals.inference.plan import Wanted
from fastevals.inference.sides import correlation_of
from fastevals.passes.cell_totals import CellTotals, by_unit
from fastevals.passes.influence import (
    ClusterInfluence,
    RowFormula,
    RowTerm,
    SummedInfluence,
    WithInfluence,
    gap_sums,
    operand_terms,
    product_sums,
    terms_of,
)
from fastevals.passes.passes import BoundRows, JoinedSink, KnownGroups, Reader
from fastevals.summaries.base import Statistic
from fastevals.summaries.composites import Composed, effective_units
from fastevals.summaries.merging import Destination, Part, Retention
from fastevals.summaries.recentred import Recentred


@dataclass(frozen=True, eq=False)
class Findings:
    """`exact` are as the groups' summaries give them, and `measures` have what passes have found.

    `formulas` are by the places of those with a closed form. With clusters, `design` has the cells.
    """

    known: KnownGroups
    design: Design
    exact: list[Measure]
    measures: list[Measure]
    formulas: dict[int, RowFormula]
    coarsening: Coarsening | None = None

    @classmethod
    def of(
        cls, known: KnownGroups, read: Iterable[tuple[Measure, Wanted | Derived]], closed: bool
    ) -> Self:
        """Of measures, each with what it reads. Only `closed` forms need their influence."""
        exact, formulas = [], {}
        for place, (measure, wanted) in enumerate(read):
            exact.append(measure)
            if closed and (influence := measure.influence()):
                terms = (
                    operand_terms(influence)
                    if isinstance(influence, Chained)
                    else list(terms_of(wanted, measure.summary, as_units=not known.clustering))
                )
                formulas[place] = RowFormula(terms, influence.labels)
        return cls(known, known.design, exact, exact, formulas)

    def influence(self, place: int) -> Influence:
        return cast(Influence, self.measures[place].influence())

    def having(self, influences: Mapping[int, Influence], **changes: Any) -> Self:
        measures = list(self.measures)
        for place, influence in influences.items():
            exact = self.exact[place]
            measures[place] = exact._replace(summary=WithInfluence(exact.summary, influence))
        return replace(self, measures=measures, **changes)

    def with_units(self, of_state: list[Measure], places: Iterable[int]) -> Self:
        """At these places, the exact values with the uncertainty that a state's units give."""
        measures = list(self.measures)
        for place in places:
            summary = Recentred(self.exact[place].summary, of_state[place].summary)
            measures[place] = of_state[place]._replace(summary=summary)
        return replace(self, measures=measures)


def derived_measures(
    reader: Reader, known: KnownGroups, derived: Sequence[Derived]
) -> Iterator[tuple[Measure, Derived]]:
    """From a pass, which summarises each batch."""
    new_sinks = [partial(JoinedSink, partial(_summarised, known, one), add) for one in derived]
    for one, sink in zip(derived, reader.scan(new_sinks, "Reading"), strict=True):
        summary = type(sink.result[0].summary).merge(sink.result, Destination(known.design))
        yield Measure(one.model, one.metric, summary), one


def _summarised(known: KnownGroups, derived: Derived, batch: BoundRows) -> list[Part[Any]]:
    rows, statistic = batch.in_groups(known), derived.metric.statistic
    if not rows or not statistic.mergeable:
        return []
    empty = statistic.mergeable.empty([statistic], Retention(0, rows.frame.design.weighted, False))
    return [Part(empty.of_batch(rows.items(derived), [statistic], seed=0), rows.groups)]


def totalled(reader: Reader, groupings: Sequence[Findings]) -> list[Findings]:
    """One pass gives the totals by cluster, and the powers that no summary knows."""
    clustered = [found for found in groupings if found.known.clustering]
    new_sinks: dict[Findings, Any] = {}
    for found in groupings:
        if found.known.clustering:
            formulas = list(found.formulas.values())
            new_sinks[found] = partial(CellTotals, found.known, formulas, 1 / len(clustered))
        elif composed := [found.formulas[place] for place in _composed(found)]:
            # A measure's own influence is its gap from a model that has none.
            contests = [[formula._replace(terms=()), formula] for formula in composed]
            new_sinks[found] = gap_sums(found.known, contests)
    sinks = dict(zip(new_sinks, reader.scan([*new_sinks.values()], "Totalling"), strict=True))
    updated = {}
    for found in sinks.keys() - clustered:
        powers = zip(_composed(found), sinks[found].result, strict=True)
        influences = {p: SummedInfluence(found.influence(p), sums) for p, sums in powers}
        updated[found] = found.having(influences)
    for names_units in {found.known.names_units for found in clustered}:
        alike = [found for found in clustered if found.known.names_units == names_units]
        totals = by_unit([found.known for found in alike], [sinks[found] for found in alike])
        for found, cells in zip(alike, totals, strict=True):
            updated[found] = _by_cluster(reader, found, *cells)
    return [updated.get(found, found) for found in groupings]


def summed(reader: Reader, known: KnownGroups, influences: list[Chained]) -> list[Influence]:
    """Further functions of a summary's operands, with what a pass finds of their influence."""
    formulas = [RowFormula(operand_terms(influence), influence.labels) for influence in influences]
    if not known.clustering:
        contests = [[formula._replace(terms=()), formula] for formula in formulas]
        (sink,) = reader.scan([gap_sums(known, contests)], "Totalling")
        return list(map(SummedInfluence, influences, sink.result))
    sinks = reader.scan([partial(CellTotals, known, formulas)], "Totalling")
    ((design, by_label, _),) = by_unit([known], sinks)
    by_influence = zip(influences, np.split(by_label, len(influences)), strict=True)
    return [ClusterInfluence(own, design, totals, lambda: None) for own, totals in by_influence]


def _composed(found: Findings) -> list[int]:
    """The places of functions of other statistics, whose squares no summary knows."""
    return [
        place
        for place in found.formulas
        if isinstance(found.exact[place].summary, Composed | Combined)
    ]


def _by_cluster(
    reader: Reader, found: Findings, design: Design, by_label: Array, coarsening: Coarsening | None
) -> Findings:
    def kish_size(place: int, total: Statistic | None) -> Array:
        """That of a sum over a measure's items takes a pass, but is seldom wanted."""
        if total is None:
            return effective_units(design)
        summary, known = found.exact[place].summary, found.known
        (term,) = cast(Sequence[RowTerm], found.formulas[place].terms)
        influence = summary.row_influence(total, as_units=False)
        formula = RowFormula([term._replace(influence=influence)], influence.labels)
        sinks = reader.scan([partial(CellTotals, known, [formula])], "Counting the trials")
        ((cells, totals, _),) = by_unit([known], sinks)
        squares = np.add.reduceat(totals.T**2, cells.units.offsets[:-1])
        return np.asarray(summary.value(total) ** 2 / squares[..., None])

    influences = {}
    for place, formula in found.formulas.items():
        statistic = found.exact[place].metric.statistic
        trials = cache(partial(statistic.trials_in, partial(kish_size, place)))
        totals, by_label = np.split(by_label, [formula.labels])
        influences[place] = ClusterInfluence(found.influence(place), design, totals, trials)
    return found.having(influences, design=design, coarsening=coarsening)


def paired(
    reader: Reader, found: Findings, places: Iterable[int], pairs: Sequence[tuple[str, str]]
) -> Findings:
    """One pass sums the gaps between the models on independent rows, for the measures at `places`.

    Those are from one baseline if the `pairs` have only one, and otherwise between every two.
    """
    rivals: dict[Hashable, dict[str, int]] = {}
    for place in places:
        model, metric, _, label = found.exact[place]
        rivals.setdefault((metric.name, label), {})[model] = place
    contests = [list(models.values()) for models in rivals.values() if len(models) > 1]
    if len({baseline for _, baseline in pairs}) == 1:
        contests = [
            [models[baseline], models[model]]
            for models in rivals.values()
            for model, baseline in pairs
            if model in models and baseline in models
        ]
    if not contests:
        return found
    formulas = [[found.formulas[place] for place in contest] for contest in contests]
    (sink,) = reader.scan([gap_sums(found.known, formulas)], "Pairing the models")
    influences = {p: SummedInfluence(found.influence(p)) for contest in contests for p in contest}
    for contest, powers in zip(contests, sink.result, strict=True):
        gaps = AllGaps.of_powers(powers, influences[contest[0]].design)
        for number, place in enumerate(contest):
            influences[place].places[gaps] = number
    return found.having(influences)


def correlations_of_rows(
    reader: Reader, first: Findings, second: Findings, facing: Array
) -> list[Any]:
    """As `Evidence.correlations`, from a pass that sums the products of the rows' influence."""
    correlations: list[Any] = [0.0] * len(first.exact)
    if not first.formulas:
        return correlations
    formulas = list(zip(first.formulas.values(), second.formulas.values(), strict=True))
    new_sink = product_sums([first.known, second.known], formulas, facing)
    (sink,) = reader.scan([new_sink], "Finding the rows in common")
    for place, covariance in zip(first.formulas, sink.result or (), strict=False):
        ours, theirs = (found.influence(place).squares().total for found in (first, second))
        correlations[place] = correlation_of(covariance[..., None], ours, theirs[facing])
    return correlations
