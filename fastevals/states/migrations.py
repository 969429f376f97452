"""All that is known of older formats. A migration gives a file's header and arrays in the next."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fastevals._estimates import Notes, Remark
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.design.design import Design
from fastevals.kernels.ranking.score_tallies import coarsened, least_exact_scores, score_keys
from fastevals.summaries.base import Items
from fastevals.summaries.merging import Destination, Part, Retention, Stored, require
from fastevals.summaries.rankings.score_bins import ScoreBins
from fastevals.summaries.rankings.tallied import TalliedRanking

Arrays = dict[str, pa.Array]


def _from_format_1(header: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    """It had one table: by unit if there were clusters, and otherwise by group.

    That serves as both, since loading adds up the segments whose keys are alike.
    """
    if not arrays:
        return header, arrays
    folders = ["groups", "units"] if header["settings"].get("cluster") else ["groups"]
    moved = {
        f"{folder}/{name.replace('owners', 'keys')}": array
        for folder in folders
        for name, array in arrays.items()
    }
    tables = dict.fromkeys(folders, header["parts"])
    return header | tables | {"seen": header["witnesses"], "bucketed": False}, moved


def _from_format_2(header: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    """It had one number of buckets for clusters and one for rows, and gained parts as it aged."""
    settings = {"direction": None, "ignore": None} | header["settings"]
    header, arrays = {"draws": []} | header | {"settings": settings}, dict(arrays)
    if "groups" not in header:
        return header, arrays

    def part(folder: str, number: int, model: str, kind: str, detail: Any, facts: Any) -> Any:
        role, path = [model, kind, detail], f"{folder}/parts/{number}"
        if kind == "sums":
            facts = facts | {"flags": []}
            arrays.setdefault(f"{path}/certain", pa.array(np.zeros(len(arrays[f"{folder}/rows"]))))
        if kind == "classes":  # a key was true × 2³¹ + predicted, within its segment's offsets
            size = 2 if facts["labels"] is None else len(facts["labels"])
            true, predicted = np.divmod(arrays[f"{path}/keys"].to_numpy(), 1 << 31)
            require(max(true.max(), predicted.max()) < size, "its cells and its classes")
            segment = np.searchsorted(arrays[f"{path}/offsets"], np.arange(len(true)), "right") - 1
            arrays[f"{path}/keys"] = pa.array((segment * size + true) * size + predicted)
        if kind == "scores" and facts["shift"] and not facts.get("mirrored"):
            kind = _UnmirroredRanking.kind
        return {"role": role, "kind": kind, "facts": facts}

    def table(folder: str) -> Any:
        is_bucketed = folder == "units" and header["bucketed"]
        return {
            "weighted": bool(settings.get("sample_weight")),
            "weight_scale": header["weight_scale"],
            "buckets": (1024 if settings.get("cluster") else 256) if is_bucketed else 0,
            "parts": [part(folder, number, *old) for number, old in enumerate(header[folder])],
        }

    tables = {name: table(name) for name in ("groups", "units", "calendar") if name in header}
    seen = {"values": header["seen"], "order": header.get("class_order", [])}
    return header | {"tables": tables, "seen": seen}, arrays


MIGRATIONS = {1: _from_format_1, 2: _from_format_2}


class _UnmirroredBins(ScoreBins):
    """Format 1 dropped the low bits of exact keys. Near 1, no later bin can hold one of those."""

    @classmethod
    def holding(cls, bins: ScoreBins) -> Self:
        """The finest of these bins that split no cell."""
        if isinstance(bins, cls):
            return bins
        lows, highs = score_keys(bins.least, 0), score_keys(bins.greatest, 0)
        shift = int((lows ^ highs).view(np.uint64).max(initial=0)).bit_length()
        return cls(coarsened(bins.tally._replace(keys=lows), shift), shift)

    def _least_of(self, keys: Array) -> Array:
        return least_exact_scores(keys, self.shift)

    @property
    def _last_key(self) -> Array:
        return score_keys(np.array([np.inf]), 0) >> self.shift

    def _keyed_as_bins(self) -> Self:
        return self


class _UnmirroredRanking(TalliedRanking):
    """The binned scores of format 1. Whatever is merged with them takes their bins."""

    kind, bins_type = "scores of format 1", _UnmirroredBins

    @lazy
    def caveats(self) -> Notes:  # type: ignore[override]
        return {Remark.BINNED: 1, Remark.OLD_BINS: True}

    def of_batch(self, items: Items, statistics: Sequence[Any], seed: int) -> Any:
        exact = TalliedRanking(self.segments, ScoreBins(self.bins.tally), self.most)
        return exact.of_batch(items, statistics, seed)

    @classmethod
    def merge(cls, parts: Sequence[Part[Self]], destination: Destination) -> Self:
        converted = [replace(part, summary=cls._holding(part.summary)) for part in parts]
        return super().merge(converted, destination)

    @classmethod
    def _holding(cls, ranking: TalliedRanking) -> Self:
        bins = _UnmirroredBins.holding(ranking.bins)
        return cls(ranking.segments, bins, ranking.most, unit_shift=ranking.unit_shift)

    @classmethod
    def restored(cls, stored: Stored, segments: Design, retention: Retention) -> Self:
        """It kept no sums of scores, so a bin's midpoint stands for them."""
        bins = super().restored(stored, segments, retention).bins
        to_midpoints = {"excess": (bins.greatest.clip(0, 1) - bins.least.clip(0, 1)) / 2}
        whole = stored._replace(arrays=to_midpoints | stored.arrays)
        return super().restored(whole, segments, retention)
