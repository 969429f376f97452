"""A Ranking of rows that are gone: exact while their scores are few, and in bins after that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.binding.classes import Classes
from fastevals.binding.inputs import NO_CLASSES, Inputs
from fastevals.design.design import Design
from fastevals.design.influence import by_group
from fastevals.kernels.coding.codes import group_rows
from fastevals.kernels.ranking.ordering import order_descending
from fastevals.kernels.ranking.score_tallies import Tally, coarsened, tally_scores
from fastevals.runtime.blocks import offsets_of, segment_of_each
from fastevals.summaries.base import Items
from fastevals.summaries.merging import (
    NO_SEGMENTS,
    Destination,
    Limit,
    Mergeable,
    Part,
    Retention,
    Stored,
    design_of_cells,
    require,
)
from fastevals.summaries.rankings.score_bins import MOST_SHIFT, ScoreBins
from fastevals.summaries.rankings.summary import CurveStatistic, Ranking

# Counted items resample about 100 times slower, so ties this small are written out.
_MOST_ROWS_AN_ITEM = 2
# The bins that serve a variance: so many in all the groups or, if that is finer, in each.
_BINS_FOR_UNITS, _BINS_FOR_UNITS_OF_A_GROUP = 1024, 128
# Among more cells than this, one is so narrow that single precision places its mean score.
_MANY_CELLS = 1 << 16
# Parts with fewer cells than this are quicker sorted together than merged two by two.
_FEW_CELLS = 1 << 15


@dataclass(eq=False)
class TalliedRanking(Ranking, Mergeable[CurveStatistic]):
    """At most `most` cells, whose keys lack the fewest low bits that lets them fit.

    By unit, they never lack more than `unit_shift`. More rows never need a smaller shift, so the
    result does not depend on the order of merging. An item is one class of one cell. Its score is
    the lower edge of its bin, so the counts at those thresholds are exact.
    """

    segments: Design
    bins: ScoreBins
    most: int
    classes: Classes = NO_CLASSES
    unit_shift: int | None = None

    kind, cells_by_unit = "scores", 256
    bins_type: ClassVar[type[ScoreBins]] = ScoreBins

    @lazy
    def _entries(self) -> tuple[Array, Design]:
        """Each item's place among cells by classes, and the items' design."""
        tally = self.bins.tally
        sums = tally.sums.reshape(-1, tally.sums.shape[2])[:, :-1]
        entries = np.flatnonzero(sums[:, 0])
        sums, segment = sums[entries], segment_of_each(tally.offsets)[entries // 2]
        design = design_of_cells(self.segments, segment, sums)
        if design.weight is None and sums.sum() <= _MOST_ROWS_AN_ITEM * len(sums):
            item = np.arange(len(sums)).repeat(sums[:, 0].astype(np.int64))
            entries, design = entries[item], design.take(item, item.searchsorted(design.offsets))
            design = replace(design, count=None, origins=None)
        return entries, design

    @lazy
    def _cell_of_item(self) -> Array:
        entries, _ = self._entries
        return entries // 2

    @lazy
    def inputs(self) -> Inputs:  # type: ignore[override]
        entries, _ = self._entries
        is_positive, scores = (entries % 2).astype(np.uint8), self.bins.least[self._cell_of_item]
        return Inputs.of(is_positive, scores, classes=self.classes)

    @lazy
    def design(self) -> Design:  # type: ignore[override]
        _, design = self._entries
        return design

    @property
    def binned(self) -> bool:
        return self.bins.shift > 0

    @property
    def greatest_scores(self) -> Array:
        return np.asarray(self.bins.greatest[self._cell_of_item])

    @property
    def mean_probabilities(self) -> Array:
        return self._mean_of_cells()[self._cell_of_item] if self.binned else self.inputs.prediction

    def _mean_of_cells(self) -> Array:
        sums = self.bins.tally.sums
        weight = np.maximum(_weights(sums[:, :, :-1]).sum(axis=1), np.finfo(float).tiny)
        return np.asarray(sums[:, :, -1].sum(axis=1) / weight)

    @lazy
    def caveats(self) -> Notes:  # type: ignore[override]
        return {Remark.BINNED: 1} if self.binned else {}

    def error_bound(self, statistic: CurveStatistic) -> Array | None:
        if not self.binned:
            return None
        value, (lowest, highest) = self.group_values(statistic), statistic.range_in_bins(self)
        bound = np.maximum(value - lowest, highest - value)
        return by_group(np.where(np.isnan(value), 0, bound))

    def notes(self, statistic: CurveStatistic) -> Notes:
        return {**super().notes(statistic), **self.caveats}

    @property
    def size(self) -> int:
        return self.bins.tally.keys.size + self.bins.tally.sums.size

    @property
    def limit(self) -> Limit:
        refusal = (
            f"do not fit in {self.most:,} cells of scores. Use fewer groups, or accumulate the "
            "rows with a larger max_scores."
        )
        return Limit(self.most, refusal)

    @classmethod
    def empty(cls, statistics: Sequence[CurveStatistic], retention: Retention) -> Self:
        sums = np.empty((0, 2, retention.powers + 1))
        tally = Tally(np.zeros(1, np.int64), np.empty(0, np.int64), sums)
        return cls(NO_SEGMENTS, ScoreBins(tally), retention.most_scores)

    def of_batch(self, items: Items, statistics: Sequence[CurveStatistic], seed: int) -> Self:
        (is_positive, scores), design = items.inputs.columns, items.design
        shift, weights = self.bins.shift, (design.weight, design.count)
        bins = ScoreBins(tally_scores(scores, is_positive, shift, design.offsets, *weights), shift)
        return replace(self, segments=design.of_groups(), bins=bins)._fitted()

    def _fitted(self) -> Self:
        shift = self.bins.shift_for(self.most) if self.most else MOST_SHIFT
        if self.unit_shift is not None:
            shift = min(shift, self.unit_shift)
        return replace(self, bins=self.bins.at_shift(shift))

    def fitted_for_units(self, by_unit: Sequence[Self], bucketed: bool) -> Sequence[Self]:
        """Clusters stay exact while they fit. Buckets go straight to the coarsest bins allowed.

        Those follow from the rows by group alone, so it does not matter when clusters were hashed.
        """
        shift = self.bins.shift_for(_BINS_FOR_UNITS)
        if self.segments.size * _BINS_FOR_UNITS_OF_A_GROUP > _BINS_FOR_UNITS:
            shift = min(shift, self.bins.shift_for_each(_BINS_FOR_UNITS_OF_A_GROUP))
        most = 0 if bucketed else self.most
        return [replace(units, most=most, unit_shift=shift)._fitted() for units in by_unit]

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        """Long parts merge as a tree, so that no cell is copied more often than it is deep."""
        first, segments = parts[0].summary, destination.design
        cells = sum(len(part.summary.bins.tally.keys) for part in parts)
        if len(parts) > 1 and cells > _FEW_CELLS * len(parts):
            halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            earlier, later = (cls.merge(half, destination).bins for half in halves)
            bins = earlier.merged_with(later)
        else:
            shift = max(part.summary.bins.shift for part in parts)
            tallies = [_rescaled(part, part.summary.bins.at_shift(shift).tally) for part in parts]
            tally = _placed(tallies, [part.places for part in parts], segments.size)
            bins = replace(first.bins, tally=tally, shift=shift)
        classes = destination.classes or NO_CLASSES
        merged = replace(first, segments=segments, bins=bins, classes=classes)
        return merged._fitted() if len(parts) > 1 else merged

    def stored(self) -> Stored:
        bins = self.bins
        arrays = bins.tally._replace(sums=bins.tally.sums[:, :, :-1])._asdict()
        if self.binned and self.unit_shift is None:
            precision = np.float32 if len(bins.least) > _MANY_CELLS else float
            arrays["excess"] = (self._mean_of_cells() - bins.least.clip(0, 1)).astype(precision)
        return Stored({"shift": bins.shift, "most": self.most}, arrays)

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        (facts, arrays), shift = stored, int(stored.facts["shift"])
        tally = _restored_tally(arrays, segments.size, retention.powers)
        bins = cls.bins_type(tally, shift)
        require(0 <= shift <= MOST_SHIFT and not np.isnan(bins.least).any(), "its scores")
        mean = bins.least.clip(0, 1)
        if "excess" in arrays:
            mean = mean + arrays["excess"].reshape(len(mean))
        require(np.isfinite(mean).all(), "its scores")
        sums = np.dstack([tally.sums, _weights(tally.sums) * mean[:, None]])
        bins = replace(bins, tally=tally._replace(sums=sums))
        unit_shift = shift if retention.by_unit else None
        return cls(segments, bins, int(facts["most"]), unit_shift=unit_shift)


def _restored_tally(arrays: dict[str, Array], segments: int, powers: int) -> Tally:
    offsets, keys = (arrays[name].astype(np.int64, casting="no") for name in ("offsets", "keys"))
    sums = arrays["sums"].astype(float, casting="no").reshape(len(keys), 2, powers)
    sizes = np.diff(offsets)
    whole = len(sizes) == segments and offsets[0] == 0 and offsets[-1] == len(keys)
    require(whole and offsets.min() >= 0 and (sizes > 0).all(), "its cells and its groups")
    falling = keys[1:] < keys[:-1]
    falling[offsets[1:-1] - 1] = True
    rows = sums[:, :, 0]
    counted = (rows == np.rint(rows)).all() and rows.any(axis=1).all()
    require(falling.all() and counted and 0 <= sums.min() <= sums.max() < 2**60, "its cells")
    return Tally(offsets, keys, sums)


def _weights(powers: Array) -> Array:
    """Cells by classes, from the sums of the weights' powers. Without weights, rows are those."""
    return powers[:, :, min(powers.shape[2] - 1, 1)]


def _rescaled(part: Part[TalliedRanking], tally: Tally) -> Tally:
    if part.weight_ratio == 1:
        return tally
    powers, scores = tally.sums[:, :, :-1], tally.sums[:, :, -1]
    return tally._replace(sums=np.dstack([part.rescaled(powers), scores * part.weight_ratio]))


def _placed(tallies: list[Tally], places: list[Array], segments: int) -> Tally:
    """The tallies as one, with each segment moved to its place among so many."""
    place = np.concatenate(places)
    sizes = np.concatenate([tally.offsets[1:] - tally.offsets[:-1] for tally in tallies])
    _, keys, sums = tallies[0]
    if len(tallies) > 1:
        keys, sums = (np.concatenate([tally[field] for tally in tallies]) for field in (1, 2))
    if not (kept := place >= 0).all():
        cells = kept.repeat(sizes)
        place, sizes, keys, sums = place[kept], sizes[kept], keys[cells], sums[cells]
    if (np.diff(place) > 0).all():
        return Tally(offsets_of(np.bincount(place, sizes, segments).astype(np.int64)), keys, sums)
    cells, offsets = group_rows(place.astype(np.uint32).repeat(sizes), segments)
    cells = cells[order_descending(keys.take(cells), offsets).rows]
    return coarsened(Tally(offsets, keys.take(cells), sums.take(cells, axis=0)), 0)
