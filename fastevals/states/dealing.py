"""Dealing a batch's rows out to their units."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array
from fastevals._types import Array
from fastevals.columns.column import Column
from fastevals.columns.encoding import ranked_together
from fastevals.evidence.frame import Frame
from fastevals.kernels.coding.codes import compact, group_rows, joined
from fastevals.states.by_unit import MOST_CLUSTERS, ROW_BUCKETS, buckets_of
from fastevals.states.segments import Segments

_PIECES_AT_ONCE = 1 << 22


class Dealt(NamedTuple):
    """`frame` has a group for each of the `segments`."""

    frame: Frame
    segments: Segments
    bucketed: bool


def by_cluster(frame: Frame, clusters: list[Column], bucketed: bool) -> Dealt:
    """In buckets, if earlier rows are or if these have too many clusters."""
    units, keys = ranked_together([column.encoded for column in clusters])
    if bucketed := bucketed or len(keys[0]) > MOST_CLUSTERS:
        units, keys = buckets_of(keys)[units], _numbered(MOST_CLUSTERS)
    return _dealt(frame, frame.design.group_of_row, frame.design.arranged(units), keys, bucketed)


def at_random(frame: Frame, seed: int) -> Iterator[Dealt]:
    """Each row in a bucket of its own drawing, and so each of the rows that a count stands for."""
    generator, design, keys = np.random.default_rng(seed), frame.design, _numbered(ROW_BUCKETS)
    group = design.group_of_row
    if design.count is None:
        buckets = generator.integers(ROW_BUCKETS, size=design.size, dtype=np.uint32)
        yield _dealt(frame, group, buckets, keys, bucketed=True)
        return
    counts = design.count.astype(np.int64)
    block_of_row = np.minimum(counts, ROW_BUCKETS).cumsum() // _PIECES_AT_ONCE
    for block in np.split(np.arange(design.size), np.flatnonzero(np.diff(block_of_row)) + 1):
        rows, buckets, count = _pieces(block, counts, generator)
        pieces = frame.take(rows, np.array([0, len(rows)]))
        pieces = replace(pieces, design=replace(pieces.design, count=count), keys=frame.keys)
        yield _dealt(pieces, None if group is None else group[rows], buckets, keys, bucketed=True)


class _Pieces(NamedTuple):
    rows: Array
    buckets: Array
    counts: Array


def _pieces(rows: Array, counts: Array, generator: np.random.Generator) -> _Pieces:
    """A small count is written out, and a large one is shared among all the buckets."""
    small, large = rows[counts[rows] <= ROW_BUCKETS], rows[counts[rows] > ROW_BUCKETS]
    single = small.repeat(counts[small])
    shares = generator.multinomial(counts[large], np.full(ROW_BUCKETS, 1 / ROW_BUCKETS))
    row, bucket = np.nonzero(shares)
    return _Pieces(
        np.append(single, large[row]),
        np.append(generator.integers(ROW_BUCKETS, size=len(single)), bucket),
        np.append(np.ones(len(single)), shares[row, bucket]),
    )


def _numbered(buckets: int) -> list[pa.Array]:
    return [numbers_array(np.arange(buckets))]


def _dealt(
    frame: Frame, group: Array | None, unit: Array, unit_keys: list[pa.Array], bucketed: bool
) -> Dealt:
    group_keys, units = list(frame.keys.values()), len(unit_keys[0])
    groups = len(group_keys[0]) if group_keys else 1
    occupied, segment = compact(*joined((group, groups), (unit, units)))
    by_segment = frame.take(*group_rows(segment, len(occupied)))
    its_group, its_unit = map(numbers_array, np.divmod(occupied, units))
    keys = [
        *(key.take(its_group) for key in group_keys),
        *(key.take(its_unit) for key in unit_keys),
    ]
    return Dealt(by_segment, Segments(keys, by_segment.design.rows_per_group), bucketed)
