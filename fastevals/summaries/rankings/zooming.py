"""Rankings of a source that can be read again, which are exact near a few places.

One pass tallies the scores, in bins if they are too many. The next tallies again only the bins
around those places, until each cell there is one score. So a quantile, or a cut, reads the same
curve as it would of the rows.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastevals._types import Array
from fastevals.kernels.ranking.score_tallies import Tally, merge_tallies, tally_scores
from fastevals.runtime.blocks import offsets_of, segment_of_each
from fastevals.summaries.base import Fold, FurtherPass, Items, Outline
from fastevals.summaries.rankings.in_passes import Cells, steps_of
from fastevals.summaries.rankings.score_bins import ScoreBins
from fastevals.summaries.rankings.summary import Ranking

_BYTES_A_CELL, _BYTES_A_WEIGHTED_CELL = 256, 512  # with the copies that a merge makes
_LEAST_BINS_A_GROUP = 256
_MOST_EXACT_ROWS = 2**20
# In √n rows either way, which is six standard errors of a median's rank.
_LEAST_REACH = 3

Place = Callable[[Ranking], Array]
"""For each group, the step of its curve that must be exact, counted from 0, or -1 for none."""


class ScoreTally(Fold):
    """At most `most` cells, of the rows in any `windows`: (low, high) by places by groups."""

    def __init__(self, groups: int, most: int, windows: Array | None = None) -> None:
        self._groups, self._most, self._windows = groups, most, windows
        self.bins: ScoreBins | None = None

    def add(self, items: Items, groups: Array) -> None:
        (is_positive, scores), design = items.inputs.columns, items.design
        weight, count, offsets = design.weight, design.count, design.offsets
        if self._windows is not None:
            group, inside = groups[segment_of_each(offsets)], np.zeros(design.size, bool)
            for low, high in self._windows.swapaxes(0, 1):
                inside |= (scores >= low[group]) & (scores <= high[group])
            if not len(rows := np.flatnonzero(inside)):
                return
            scores, is_positive, offsets = (
                scores[rows],
                is_positive[rows],
                rows.searchsorted(offsets),
            )
            weight, count = (None if column is None else column[rows] for column in (weight, count))
        shift, sizes = self.bins.shift if self.bins else 0, np.zeros(self._groups, np.int64)
        tally = tally_scores(scores, is_positive, shift, offsets, weight, count)
        sizes[groups] = np.diff(tally.offsets)
        self._merge(ScoreBins(Tally(offsets_of(sizes), tally.keys, tally.sums[:, :, :-1]), shift))

    def absorb(self, later: Self) -> None:
        if later.bins:
            self._merge(later.bins)

    def _merge(self, bins: ScoreBins) -> None:
        if self.bins:
            ours, bins = self.bins.at_shift(bins.shift), bins.at_shift(self.bins.shift)
            bins = replace(bins, tally=merge_tallies(ours.tally, bins.tally))
        of_groups_seen = bins.tally._replace(offsets=np.unique(bins.tally.offsets))
        self.bins = bins.at_shift(ScoreBins(of_groups_seen, bins.shift).shift_for(self._most))

    def cells(self) -> Cells:
        assert self.bins
        tally = self.bins.tally
        return Cells(
            segment_of_each(tally.offsets), self.bins.least, self.bins.greatest, tally.sums
        )


def _room(outline: Outline) -> int:
    weighted = outline.design.weight is not None
    return outline.most_bytes // (_BYTES_A_WEIGHTED_CELL if weighted else _BYTES_A_CELL)


def whole_tally(outline: Outline) -> Callable[[], ScoreTally]:
    groups = outline.design.groups
    most = max(min(steps_of(outline), _room(outline)), _LEAST_BINS_A_GROUP * groups)
    return partial(ScoreTally, groups, most)


def first_tally(outline: Outline) -> Callable[[], ScoreTally] | None:
    """Weights must wait for a common scale, lest their cubes overflow."""
    return whole_tally(outline) if outline.design.weight is None else None


def zoomed(places: Sequence[Place], outline: Outline) -> Generator[FurtherPass, Any, Ranking]:
    """Its items are the classes of its cells, at their lowest scores."""
    design, tally = outline.design, outline.first
    tally = tally or (yield FurtherPass(whole_tally(outline), "Counting the scores"))
    assert isinstance(tally, ScoreTally)
    allowed = steps_of(outline) if outline.resampled else min(_MOST_EXACT_ROWS, _room(outline) // 2)
    roots = np.sqrt(design.rows_per_group)
    reach = roots * max(allowed / (2 * len(places) * roots.sum()), _LEAST_REACH)
    # Those rows fit, with room to split the bins at the ends. So each pass gains on the last.
    most = int(len(places) * (2 * reach + _LEAST_BINS_A_GROUP).sum())
    cells = tally.cells()
    while True:
        ranking = cells.ranking(design, outline.classes)
        near = [_near(cells, place(ranking), reach) for place in places]
        opened = np.any([chosen for chosen, _ in near], axis=0)
        if (cells.least == cells.greatest)[opened].all():
            return ranking
        windows = np.stack([window for _, window in near], axis=1)
        new_tally = partial(ScoreTally, design.groups, most, windows)
        tally = yield FurtherPass(new_tally, "Looking closer")
        cells = Cells.joined([Cells(*(column[~opened] for column in cells)), tally.cells()])


def _near(cells: Cells, steps: Array, reach: Array) -> tuple[Array, Array]:
    """The cells within `reach` rows of each group's step, and their (low, high) scores by group."""
    offsets = cells.group.searchsorted(np.arange(len(steps) + 1))
    above, cell = offsets_of(cells.sums[:, :, 0].sum(axis=1).astype(np.int64)), offsets[:-1] + steps
    first = np.maximum(above.searchsorted(above[cell] - reach, "right") - 1, offsets[:-1])
    last = np.minimum(above.searchsorted(above[cell + 1] + reach), offsets[1:]) - 1
    window = np.where(steps < 0, np.nan, [cells.least[last], cells.greatest[first]])
    low, high = window[:, cells.group]
    return (cells.least >= low) & (cells.least <= high), window
