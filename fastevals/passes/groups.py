"""The measures of a grouping's groups, and what further passes find of their influence."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.design.gaps import AllGaps, KnownGaps
from fastevals.design.influence import Influence
from fastevals.evidence.base import Groups
from fastevals.evidence.clustering import Coarsening
from fastevals.inference.correlation import correlation_of
from fastevals.inference.measures import Derived, Measure
from fastevals.inference.plan import Wanted
from fastevals.passes.cell_totals import CellTotals, by_unit
from fastevals.passes.passes import BoundRows, JoinedSink, KnownGroups, Reader
from fastevals.passes.rescanned import ClusterInfluence, SummedInfluence, with_influence
from fastevals.passes.row_influence import (
    RowFormula,
    RowSide,
    RowTerm,
    gap_sums,
    product_sums,
    terms_of,
)
from fastevals.states.roles import Kept, measures_of
from fastevals.summaries.base import Statistic, Summary
from fastevals.summaries.composites import effective_units
from fastevals.summaries.merging import Destination, Part, Retention


class _Smooth(NamedTuple):
    """A measure's influence, with what it reads and its formula for any batch's rows."""

    influence: Influence
    wanted: Wanted | Derived
    formula: RowFormula


@dataclass(frozen=True, eq=False)
class Findings:
    """`exact` are the measures as the summaries of the groups give them.

    `smooth` has the places of those with a closed form. With clusters, `design` has the cells.
    """

    known: KnownGroups
    design: Design
    exact: list[Measure]
    smooth: dict[int, _Smooth]
    coarsening: Coarsening | None = None

    @classmethod
    def of(
        cls, known: KnownGroups, exact: Sequence[tuple[Measure, Wanted | Derived]], closed: bool
    ) -> Self:
        """Of measures, each with what it reads. Only `closed` forms need their influence."""
        assert known.design
        smooth = {}
        for place, (measure, wanted) in enumerate(exact):
            if closed and (influence := measure.influence()):
                terms = list(terms_of(wanted, measure.summary, as_units=not known.clustering))
                smooth[place] = _Smooth(influence, wanted, RowFormula(terms, influence.labels))
        return cls(known, known.design, [measure for measure, _ in exact], smooth)

    @property
    def measures(self) -> list[Measure]:
        """With the influence that passes have found."""
        measures = list(self.exact)
        for place, (influence, *_) in self.smooth.items():
            if isinstance(influence, ClusterInfluence | SummedInfluence):
                measures[place] = with_influence(measures[place], influence)
        return measures

    def formulas(self, places: Any = None) -> list[RowFormula]:
        return [self.smooth[place].formula for place in (self.smooth if places is None else places)]

    def having(self, influences: Mapping[int, Influence], **changes: Any) -> Self:
        smooth = {p: self.smooth[p]._replace(influence=new) for p, new in influences.items()}
        return replace(self, smooth=self.smooth | smooth, **changes)


def read_measures(
    stored: Groups,
    from_passes: Mapping[Hashable, Summary[Any]],
    forms: Sequence[tuple[Wanted, list[Kept]]],
) -> Iterator[tuple[Measure, Wanted]]:
    """With what each reads. A summary made its own passes, or else was `stored` by the first."""
    for wanted, of_wanted in forms:
        parts = [kept.wanted for kept in of_wanted]
        summaries = [
            from_passes.get(p.summary_key) or stored.measures([p])[0].summary for p in parts
        ]
        # A composite is one measure of all its parts, and reads no items of its own.
        for measure, part in zip(measures_of(wanted, of_wanted, summaries), parts, strict=False):
            yield measure, part._replace(metric=measure.metric)


def derived_measures(
    reader: Reader, known: KnownGroups, derived: Sequence[Derived]
) -> Iterator[tuple[Measure, Derived]]:
    """From a pass, which summarises each batch."""
    assert known.design
    new_sinks = [partial(JoinedSink, partial(_summarised, known, one), add) for one in derived]
    for one, sink in zip(derived, reader.scan(new_sinks, "Reading"), strict=True):
        summary = type(sink.result[0].summary).merge(sink.result, Destination(known.design))
        yield Measure(one.model, one.metric, summary), one


def _summarised(known: KnownGroups, derived: Derived, batch: BoundRows) -> list[Part[Any]]:
    rows, statistic = batch.in_groups(known), derived.metric.statistic
    assert rows
    assert statistic.mergeable
    empty = statistic.mergeable.empty([statistic], Retention(0, rows.frame.design.weighted, False))
    return [Part(empty.of_batch(rows.items(derived), [statistic], seed=0), rows.groups)]


def totalled(reader: Reader, groupings: Sequence[Findings]) -> list[Findings]:
    """One pass gives the totals by cluster, and the powers that no summary knows."""
    clustered = [found for found in groupings if found.known.clustering]
    new_sinks: dict[Findings, Any] = {
        found: partial(CellTotals, found.known, found.formulas(), 1 / len(clustered))
        for found in clustered
    }
    of_several = {
        found: places
        for found in groupings
        if not found.known.clustering
        and (places := [p for p, smooth in found.smooth.items() if smooth.formula.is_of_several])
    }
    for found, places in of_several.items():
        # A measure's own influence is its gap from a model that has none.
        contests = [[formula._replace(terms=()), formula] for formula in found.formulas(places)]
        new_sinks[found] = gap_sums(found.known, contests)
    sinks = dict(zip(new_sinks, reader.scan([*new_sinks.values()], "Totalling"), strict=True))

    updated = {}
    for found, places in of_several.items():
        powers = zip(places, sinks[found].result, strict=True)
        updated[found] = found.having(
            {place: SummedInfluence(found.smooth[place].influence, sums) for place, sums in powers}
        )
    for names_units in {found.known.names_units for found in clustered}:
        alike = [found for found in clustered if found.known.names_units == names_units]
        totals = by_unit([found.known for found in alike], [sinks[found] for found in alike])
        for found, (design, by_label) in zip(alike, totals, strict=True):
            influences = _by_cluster(reader, found, design, by_label)
            updated[found] = found.having(
                influences, design=design, coarsening=sinks[found].coarsening
            )
    return [updated.get(found, found) for found in groupings]


def _by_cluster(
    reader: Reader, found: Findings, design: Design, by_label: Array
) -> dict[int, Influence]:
    def kish_size(place: int, total: Statistic | None) -> Array:
        """That of a sum over a measure's items takes a pass, but is seldom wanted."""
        if total is None:
            return effective_units(design)
        summary, known = found.exact[place].summary, found.known
        influence = summary.row_influence(total, as_units=False)
        formula = RowFormula([RowTerm(found.smooth[place].wanted, influence)], influence.labels)
        sinks = reader.scan([partial(CellTotals, known, [formula])], "Counting the trials")
        ((cells, totals),) = by_unit([known], sinks)
        squares = np.add.reduceat(totals.T**2, cells.units.offsets[:-1])
        return np.asarray(summary.value(total) ** 2 / squares[..., None])

    influences: dict[int, Influence] = {}
    for place, (of_groups, wanted, formula) in found.smooth.items():
        trials = cache(partial(wanted.metric.statistic.trials_in, partial(kish_size, place)))
        totals, by_label = np.split(by_label, [formula.labels])
        influences[place] = ClusterInfluence(of_groups, design, totals, trials)
    return influences


def paired(
    reader: Reader, found: Findings, places: Sequence[int], pairs: Sequence[tuple[str, str]]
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
    new_sink = gap_sums(found.known, list(map(found.formulas, contests)))
    (sink,), entered = (
        reader.scan([new_sink], "Pairing the models"),
        dict[int, dict[AllGaps, int]](),
    )
    for contest, powers in zip(contests, sink.result, strict=True):
        gaps = KnownGaps(powers, found.smooth[contest[0]].influence.design)
        for number, place in enumerate(contest):
            entered.setdefault(place, {})[gaps] = number
    return found.having(
        {p: SummedInfluence(found.smooth[p].influence, places=its) for p, its in entered.items()}
    )


def correlations_of_rows(
    reader: Reader, first: Findings, second: Findings, facing: Array
) -> list[Any]:
    """As `Evidence.correlations`, from a pass that sums the products of the rows' influence."""
    correlations: list[Any] = [0.0] * len(first.exact)
    side, other = (RowSide(found.known, found.formulas()) for found in (first, second))
    new_sinks = [product_sums(side, other, facing)] if first.smooth else []
    for sink in reader.scan(new_sinks, "Finding the rows in common"):
        by_label = iter(sink.result or ())
        for place in first.smooth if sink.result else ():
            u, v = first.smooth[place].influence, second.smooth[place].influence
            covariance = np.column_stack([next(by_label) for _ in range(u.labels)])[..., None]
            variances = u.squares().total, v.squares().total[facing]
            correlations[place] = correlation_of(covariance, *variances)
    return correlations
