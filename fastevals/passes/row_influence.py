"""The influence of a batch's rows on a statistic of the whole source."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.design.dependence import bessel
from fastevals.inference.plan import Wanted
from fastevals.kernels.means.moments import TermColumns, combined_terms
from fastevals.kernels.ranking.walking import slopes_at
from fastevals.passes.passes import SOURCE_CHANGED, Located
from fastevals.runtime.blocks import segment_of_each
from fastevals.summaries.base import Items
from fastevals.summaries.counts.class_statistics import ClassStatistic
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.moments.means import OfMeans
from fastevals.summaries.moments.summary import Moments
from fastevals.summaries.rankings.rank_statistics import RankStatistic
from fastevals.summaries.rankings.summary import Ranking


@dataclass(frozen=True)
class RowInfluence(ABC):
    """Plain arrays, which travel to the workers. A row's weight is in, and its count is not."""

    wanted: Wanted
    weight_scale: float
    labels: int

    def of(self, located: Located) -> Iterator[Array]:
        """For each label, in the order of the batch's frame."""
        items = located.items(self.wanted, self.weight_scale)
        for effects in self._effects(items, located.groups):
            yield effects if items.design.weight is None else effects * items.design.weight

    @abstractmethod
    def _effects(self, items: Items, groups: Array) -> Iterator[Array]: ...


def row_influence(wanted: Wanted, summary: object, of_units: bool) -> RowInfluence:
    """If the rows are the units, their influence has the small-sample factor that they take."""
    statistic = wanted.metric.statistic
    if isinstance(summary, Counts) and isinstance(statistic, ClassStatistic):
        design, confusion = summary.design, summary.confusion
        labels = len(statistic.labels(summary.classes))
        effects = np.hstack([statistic.effects(confusion, label) for label in range(labels)])
        if of_units and statistic.is_mean:
            effects *= np.sqrt(bessel(design.rows_per_group))[confusion.cells.group, None]
        keys, classes = confusion.cells.keys, len(summary.classes)
        return _OfCells(wanted, design.weight_scale, labels, keys, classes, effects.T.copy())
    if isinstance(summary, Moments) and isinstance(statistic, OfMeans):
        design, gradient = summary.design, summary.sums.gradient(statistic)
        factors = np.hstack(list(gradient.values()))[:, :, 0]
        if of_units and not statistic.is_proportion:
            factors = factors * np.sqrt(bessel(design.rows_per_group))[:, None]
        used = [entry - 1 for entry in gradient if entry]
        terms = np.array([summary.features[feature].term for feature in used])
        return _OfTerms(wanted, design.weight_scale, 1, terms, summary.constants[:, used], factors)
    assert isinstance(summary, Ranking)
    assert isinstance(statistic, RankStatistic)
    points, slopes = summary.curve.offsets, statistic.slopes(summary)
    if of_units:
        slopes = slopes * np.sqrt(bessel(summary.class_rows))[:, segment_of_each(points)]
    cell_offsets, scale = points - np.arange(len(points)), summary.design.weight_scale
    return _OfScores(wanted, scale, 1, summary.thresholds, cell_offsets, slopes)


@dataclass(frozen=True)
class _OfCells(RowInfluence):
    keys: Array
    classes: int
    effects: Array  # labels by cells

    def _effects(self, items: Items, groups: Array) -> Iterator[Array]:
        counts, matrix_size = Counts(items), self.classes**2
        group, within_matrix = np.divmod(counts.counted.keys, matrix_size)
        keys = groups[group] * matrix_size + within_matrix
        cells = self.keys.searchsorted(keys).clip(0, len(self.keys) - 1)
        if not np.array_equal(self.keys[cells], keys):
            raise InputError(SOURCE_CHANGED)
        return (effects[cells][counts.cell_of_item] for effects in self.effects)


@dataclass(frozen=True)
class _OfTerms(RowInfluence):
    terms: Array
    constants: Array
    factors: Array  # groups by entries of x

    def _effects(self, items: Items, groups: Array) -> Iterator[Array]:
        constants = np.ascontiguousarray(self.constants[groups])
        columns = TermColumns(items.inputs.truth, items.inputs.prediction, self.terms, constants)
        factors = np.ascontiguousarray(self.factors[groups])
        yield combined_terms(columns, items.design.offsets, None, factors)


@dataclass(frozen=True)
class _OfScores(RowInfluence):
    edges: Array
    cell_offsets: Array
    slopes: Array  # classes by points

    def _effects(self, items: Items, groups: Array) -> Iterator[Array]:
        is_positive, scores = items.inputs.truth, items.inputs.prediction.astype(float, copy=False)
        rows, effects = (groups, scores, is_positive, items.design.offsets), np.empty(len(scores))
        slopes_at(
            self.edges, self.cell_offsets, self.slopes, *rows, np.empty(256, np.int64), effects
        )
        yield effects
