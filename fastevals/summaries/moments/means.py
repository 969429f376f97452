"""Statistics that are formulas of means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from fastevals._types import Array
from fastevals.binding.inputs import NUMBERS, Reads
from fastevals.kernels.means.terms import Term
from fastevals.summaries.base import Items, Reduce
from fastevals.summaries.merging import Mergeable
from fastevals.summaries.moments.summary import RowMoments
from fastevals.summaries.moments.sums import Feature, MeanFormula


@dataclass(frozen=True, eq=False)
class OfMeans(MeanFormula):
    reads: Reads = field(default=NUMBERS, kw_only=True)

    takes_any_order: ClassVar[bool] = True

    def summarise(self, items: Items, statistics: Sequence[Self]) -> RowMoments:
        return RowMoments(items, statistics)

    def trials_in(self, kish_size: Callable[[None], Array]) -> Array | None:
        return kish_size(None) if self.is_share else None

    @property
    def mergeable(self) -> type[Mergeable[Any]]:
        from fastevals.summaries.moments.merged import MergedMoments

        return MergedMoments


def mean_of_items(reads: Reads, reduce: Reduce | None = None, is_share: bool = False) -> OfMeans:
    """Of items that are made by `to_average`."""
    return OfMeans((Feature(Term.ERROR),), is_share=is_share, reads=reads, reduce=reduce)


def ratio_of_items(reads: Reads, reduce: Reduce | None = None) -> OfMeans:
    """The sum of the items' first column over that of their second."""
    features = Feature(Term.PLAIN_TRUTH), Feature(Term.PLAIN_PREDICTION)
    return OfMeans(features, np.divide, reads=reads, reduce=reduce)
