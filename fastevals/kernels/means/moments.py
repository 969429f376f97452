"""Sums of per-row terms and of their products, in one pass over the columns.

Row i stands for the vector x = w (1, z1, z2, ...): its weight times its terms, each less a pivot
near its group's centre. Terms are computed a tile at a time, and added to their cells while the
tile is in the L1 cache: by vector sums if it has one cell, and otherwise row by row.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.chunks import GRAIN_ROWS
from fastevals.kernels.means.scattering import (
    MIXED,
    NO_CODES,
    PROBES,
    ROWS_AHEAD,
    Layout,
    add_row,
    next_tile,
    probe_rows,
    summed_in_parts,
)
from fastevals.kernels.means.terms import (
    CENTRED,
    USUAL_TERMS,
    fill_term,
    find_centres,
    usual_terms,
)
from fastevals.runtime.blocks import Blocks, over_rows
from fastevals.runtime.intrinsics import ROW_WIDTH, flattened, multiply, prefetch, row_of
from fastevals.runtime.jit import Out, helper, kernel, summing_helper
from fastevals.runtime.memory import aligned, empty

TILE_ROWS = 512
_NO_NUMBERS = np.empty(0)

Product = tuple[int, ...]
"""Entries of x, by index, that are multiplied and summed over units."""


class TermColumns(NamedTuple):
    """Terms of two columns, which are arrays or `Chunks`, with the rows in `groups`.

    `constants` is groups by terms by (a, b, pivot).
    """

    truth: Any
    prediction: Any
    terms: Array
    constants: Array
    groups: Layout

    def within(self, rows: slice) -> "TermColumns":
        y, p, terms, constants, groups = self
        return TermColumns(y[rows], p[rows], terms, constants, groups.within(rows))


def _part_of(column: Array | None, rows: slice) -> Array:
    """With None instead, these long kernels would be compiled again for each mix of columns."""
    return _NO_NUMBERS if column is None else column[rows]


@helper
def _multiply(x: Array, factor: Array) -> None:
    if len(factor):
        for i in range(len(x)):
            x[i] *= factor[i]


@helper
def _fill_entry(of: TermColumns, term: int, rows: slice, group: int, out: Array) -> None:
    """Before the weight."""
    y, p, codes = of.truth[rows], of.prediction[rows], of.groups.codes[rows]
    fill_term(of.terms[term], y, p, of.constants[:, term], group, codes, out)


@summing_helper
def _add_powers(u: Array, v: Array, count: Array, cell: int, codes: Array, sums: Array) -> None:
    """Add Σu, Σuv, Σuv² and the rows to `sums`, which is cells by those or by the first alone."""
    flat, has_powers = flattened(sums), sums.shape[1] > 1
    if cell == MIXED:
        for i in range(len(u)):
            times, factor, code = count[i] if len(count) else 1.0, v[i], codes[i]
            counted = times * u[i]
            if has_powers:
                powers = row_of(counted, counted * factor, counted * factor * factor, times)
                add_row(flat, ROW_WIDTH * np.int64(code), powers)
            else:
                flat[code] += counted
        return
    first = second = third = rows = 0.0
    for i in range(len(u)):
        counted = u[i] * count[i] if len(count) else u[i]
        first += counted
        second += counted * v[i]
        third += counted * v[i] * v[i]
    for i in range(len(count)):
        rows += count[i]
    totals = first, second, third, rows if len(count) else float(len(u))
    for k in range(sums.shape[1]):
        sums[cell, k] += totals[k]


@helper
def _next_cells(
    of: TermColumns, cells: Layout, start: int, stop: int, group: int
) -> tuple[int, int, int]:
    """The end, the group and the cell of a tile."""
    stop, group = next_tile(of.groups, start, min(stop, len(of.truth)), group)
    return stop, group, next_tile(cells, start, stop, 0)[1] if len(cells.codes) else group


@kernel
def _sum_products(
    columns: TermColumns, cells: Layout, weight: Array, count: Array, pairs: Array, tile: Out,
    table: Out,
) -> None:  # fmt: skip
    """`tile` is entries of x by rows, and `table` is `pairs` of them by cells by sums."""
    start = group = 0
    while start < len(columns.truth):
        stop, group, cell = _next_cells(columns, cells, start, start + tile.shape[1], group)
        rows, size = slice(start, stop), stop - start
        if len(weight):
            for i in range(size):
                tile[0, i] = weight[np.uint64(start + i)]
        for t in range(len(columns.terms)):
            _fill_entry(columns, t, rows, group, tile[1 + t, :size])
            _multiply(tile[1 + t, :size], weight[rows])
        for k in range(len(pairs)):
            u, v = tile[pairs[k, 0], :size], tile[pairs[k, 1]]
            _add_powers(u, v, count[rows], cell, cells.codes[rows], table[k])
        start = stop


# What the fused loop sums, in rows of four: the first powers, the others, and those with weights.
_USUAL_PAIRS = [(1, 3), (1, 4), (3, 4)]
_USUAL_PRODUCTS: list[Product] = [
    *((t,) for t in (1, 2, 3, 4, 0)),
    *_USUAL_PAIRS,
    *((t,) * power for power in (2, 3) for t in (1, 2, 3, 4)),
    *((0,) * i + (t,) * j for i, j in [(1, 1), (2, 1), (1, 2)] for t in (1, 2, 3, 4)),
    (0, 0),
    (0, 0, 0),
    (),
]
_FIRST_WIDTH, _UNWEIGHTED_WIDTH, _WEIGHTED_WIDTH = 8, 16, 32


@summing_helper
def _add_usual_to_one(y: Array, p: Array, constants: Array, out: Array) -> None:
    """a to d are the four terms, a2 is Σa², and ac is Σac."""
    a1 = a2 = a3 = b1 = b2 = b3 = c1 = c2 = c3 = d1 = d2 = d3 = ac = ad = cd = 0.0
    for i in range(len(y)):
        a, b, c, d = usual_terms(y[i], p[i], constants)
        a1, a2, a3 = a1 + a, a2 + a * a, a3 + a * a * a
        b1, b2, b3 = b1 + b, b2 + b * b, b3 + b * b * b
        c1, c2, c3 = c1 + c, c2 + c * c, c3 + c * c * c
        d1, d2, d3 = d1 + d, d2 + d * d, d3 + d * d * d
        ac, ad, cd = ac + a * c, ad + a * d, cd + c * d
    sums = a1, b1, c1, d1, float(len(y)), ac, ad, cd, a2, b2, c2, d2, a3, b3, c3, d3
    for k in range(len(out)):
        out[k] += sums[k]


@summing_helper
def _add_weighted_to_one(y: Array, p: Array, constants: Array, weight: Array, out: Array) -> None:
    """a to d are weighted here, and wwa is Σw²a. `out` is in the order of `_USUAL_PRODUCTS`."""
    a1 = a2 = a3 = b1 = b2 = b3 = c1 = c2 = c3 = d1 = d2 = d3 = ac = ad = cd = w1 = w2 = w3 = 0.0
    wa = wb = wc = wd = wwa = wwb = wwc = wwd = waa = wbb = wcc = wdd = 0.0
    for i in range(len(y)):
        (a, b, c, d), w = usual_terms(y[i], p[i], constants), weight[i]
        a, b, c, d, ww = w * a, w * b, w * c, w * d, w * w
        a1, a2, a3 = a1 + a, a2 + a * a, a3 + a * a * a
        b1, b2, b3 = b1 + b, b2 + b * b, b3 + b * b * b
        c1, c2, c3 = c1 + c, c2 + c * c, c3 + c * c * c
        d1, d2, d3 = d1 + d, d2 + d * d, d3 + d * d * d
        ac, ad, cd = ac + a * c, ad + a * d, cd + c * d
        w1, w2, w3 = w1 + w, w2 + ww, w3 + ww * w
        wa, wb, wc, wd = wa + w * a, wb + w * b, wc + w * c, wd + w * d
        wwa, wwb, wwc, wwd = wwa + ww * a, wwb + ww * b, wwc + ww * c, wwd + ww * d
        waa, wbb, wcc, wdd = waa + a * a * w, wbb + b * b * w, wcc + c * c * w, wdd + d * d * w
    sums = (
        a1, b1, c1, d1, w1, ac, ad, cd, a2, b2, c2, d2, a3, b3, c3, d3,
        wa, wb, wc, wd, wwa, wwb, wwc, wwd, waa, wbb, wcc, wdd, w2, w3, float(len(y)), 0.0,
    )  # fmt: skip
    for k in range(len(out)):
        out[k] += sums[k]


@helper
def _add_usual_to_each(
    of: TermColumns, rows: slice, group: int, cells: Array, weight: Array | None, table: Array
) -> None:
    """The same sums, with the four terms side by side in a vector."""
    sums, width = flattened(table), table.shape[1]
    for i in range(np.uint64(rows.start), np.uint64(rows.stop)):
        prefetch(of.truth, i + ROWS_AHEAD)
        prefetch(of.prediction, i + ROWS_AHEAD)
        constants = of.constants[of.groups.codes[i] if group == MIXED else np.uint32(group)]
        a, b, c, d = usual_terms(of.truth[i], of.prediction[i], constants)
        w, place = 1.0 if weight is None else weight[i], np.int64(cells[i]) * width
        weights, ww = row_of(w, w, w, w), w * w
        x = multiply(row_of(a, b, c, d), weights)
        add_row(sums, place, x)
        if width == _FIRST_WIDTH:
            sums[np.uint64(place + 4)] += w
        else:
            add_row(sums, place + 4, row_of(w, ww * a * c, ww * a * d, ww * c * d))
            squares = multiply(x, x)
            add_row(sums, place + 8, squares)
            add_row(sums, place + 12, multiply(squares, x))
            if weight is not None:
                add_row(sums, place + 16, multiply(x, weights))
                add_row(sums, place + 20, multiply(multiply(x, weights), weights))
                add_row(sums, place + 24, multiply(squares, weights))
                add_row(sums, place + 28, row_of(ww, ww * w, 1.0, 0.0))


@kernel
def _sum_usual_products(
    columns: TermColumns, cells: Layout, weight: Array | None, table: Out
) -> None:
    """For the default metrics, fused so that it runs at the speed of memory."""
    y, p, start, group = columns.truth, columns.prediction, 0, 0
    tile_rows = TILE_ROWS if len(cells.codes) else GRAIN_ROWS
    while start < len(y):
        stop, group, cell = _next_cells(columns, cells, start, start + tile_rows, group)
        rows = slice(start, stop)
        if cell == MIXED:
            _add_usual_to_each(columns, rows, group, cells.codes, weight, table)
        elif weight is None:
            _add_usual_to_one(y[rows], p[rows], columns.constants[group], table[cell])
        else:
            constants = columns.constants[group]
            _add_weighted_to_one(y[rows], p[rows], constants, weight[rows], table[cell])
        start = stop


def _usual_sums(columns: TermColumns, cells: Layout, weight: Array | None, width: int) -> Array:
    def add(rows: slice, table: Array) -> None:
        weights = None if weight is None else weight[rows]
        _sum_usual_products(columns.within(rows), cells.within(rows), weights, table)

    return summed_in_parts(add, cells.rows, cells.size, (cells.size, width), *columns[:2]).T


def _sums_of_pairs(
    columns: TermColumns, cells: Layout, weight: Array | None, count: Array | None,
    pairs: list[Product], powers: int,
) -> Array:  # fmt: skip
    """Pairs (u, v) of entries of x, by cells, by the first `powers` of `_add_powers`."""
    pair_table, tile_rows = np.array(pairs), TILE_ROWS * (2 if len(columns.terms) < 3 else 1)

    def add(rows: slice, table: Array) -> None:
        (tile := aligned((1 + len(columns.terms), tile_rows)))[0].fill(1)
        optional = _part_of(weight, rows), _part_of(count, rows)
        _sum_products(columns.within(rows), cells.within(rows), *optional, pair_table, tile, table)

    shape = len(pairs), cells.size, powers
    return summed_in_parts(add, cells.rows, cells.size, shape, *columns[:2])


def sum_products(
    columns: TermColumns, weight: Array | None, count: Array | None, pairs: list[Product]
) -> dict[Product, Array]:
    """By group: each term's products with itself and the weight up to degree 3, and `pairs`."""
    entries = range(1, 1 + len(columns.terms))
    if count is None and pairs == _USUAL_PAIRS and columns.terms.tolist() == USUAL_TERMS:
        width = _UNWEIGHTED_WIDTH if weight is None else _WEIGHTED_WIDTH
        usual = _usual_sums(columns, columns.groups, weight, width)
        sums = {(): usual[4]} | dict(zip(_USUAL_PRODUCTS, usual, strict=False))
    else:
        pairs = [*pairs, *((t, t) for t in entries)]
        if weight is not None:
            pairs += [(0, 0), *((0, t) for t in entries), *((t, 0) for t in entries)]
        table, sums = _sums_of_pairs(columns, columns.groups, weight, count, pairs, ROW_WIDTH), {}
        for k, (u, v) in enumerate(pairs):
            sums[u,], sums[min(u, v), max(u, v)] = table[k, :, 0], table[k, :, 1]
            sums[()] = table[k, :, 3]
            if u == v or not u * v:
                sums[*sorted((u, v, v))] = table[k, :, 2]
    if weight is None:  # a weight of 1 changes no product
        sums[0,] = sums[0, 0] = sums[0, 0, 0] = sums[()]
        for t in entries:
            sums[0, t], sums[0, 0, t], sums[0, t, t] = sums[t,], sums[t,], sums[t, t]
    return sums


def cell_totals(columns: TermColumns, cells: Layout, weight: Array | None) -> Array:
    """Entries of x by cells, each of which lies in one group."""
    if columns.terms.tolist() == USUAL_TERMS:
        return _usual_sums(columns, cells, weight, _FIRST_WIDTH)[[4, 0, 1, 2, 3]]
    pairs: list[Product] = [(entry, entry) for entry in range(1 + len(columns.terms))]
    return _sums_of_pairs(columns, cells, weight, None, pairs, 1)[:, :, 0]


def centre(columns: TermColumns, with_pivots: bool) -> None:
    """Fill in each group's constants by the median of a few rows, which is near enough to the mean.

    The columns that terms multiply are centred, so that a constant is exactly 0. The other terms
    get pivots, which only their higher powers need.
    """
    y, p, terms, constants, groups = columns
    if (any_centred := not set(CENTRED).isdisjoint(terms.tolist())) or with_pivots:
        rows = probe_rows(groups)
        probes = y[rows].astype(float, copy=False), p[rows].astype(float, copy=False)
        find_centres(terms, *probes, any_centred, with_pivots, np.empty(PROBES), constants)


@kernel
def _write_terms(columns: TermColumns, weight: Array, out: Out) -> None:
    start = group = 0
    while start < len(columns.truth):
        end = min(start + TILE_ROWS, len(columns.truth))
        stop, group = next_tile(columns.groups, start, end, group)
        for t in range(len(columns.terms)):
            _fill_entry(columns, t, slice(start, stop), group, out[t, start:stop])
            _multiply(out[t, start:stop], weight[start:stop])
        start = stop


def row_vectors(columns: TermColumns, weight: Array | None, rows: slice) -> Array:
    """Entries of x by these rows."""
    x = empty((1 + len(columns.terms), rows.stop - rows.start))
    x[0] = 1 if weight is None else weight[rows]
    _write_terms(columns.within(rows), _part_of(weight, rows), x[1:])
    return x


class Combination(NamedTuple):
    """The dot product of each row's x with its group's `factors`, groups by entries of x."""

    columns: TermColumns
    factors: Array

    def within(self, rows: slice) -> "Combination":
        return Combination(self.columns.within(rows), self.factors)


@helper
def _combine(of: Combination, rows: slice, group: int, tile: Array, total: Array) -> None:
    """Before the weight."""
    codes, factors = of.columns.groups.codes[rows], of.factors
    of_weight = factors[max(group, 0), 0]
    for i in range(len(total)):
        total[i] = of_weight
    for i in range(len(total) if group == MIXED else 0):
        total[i] = factors[codes[i], 0]
    for t in range(len(of.columns.terms)):
        _fill_entry(of.columns, t, rows, group, tile)
        if group == MIXED:
            for i in range(len(total)):
                total[i] += tile[i] * factors[codes[i], 1 + t]
        else:
            factor = factors[group, 1 + t]
            for i in range(len(total)):
                total[i] += tile[i] * factor


@kernel
def _add_combination(
    combination: Combination, weight: Array, slope: float, is_first: bool, tiles: Out, out: Out
) -> None:
    start = group = 0
    while start < len(out):
        end = min(start + TILE_ROWS, len(out))
        stop, group = next_tile(combination.columns.groups, start, end, group)
        total = out[start:stop]
        own = total if is_first else tiles[1, : stop - start]
        _combine(combination, slice(start, stop), group, tiles[0], own)
        _multiply(own, weight[start:stop])
        for i in range(0 if slope == 1 else len(own)):
            own[i] *= slope
        for i in range(0 if is_first else len(own)):
            total[i] += own[i]
        start = stop


def add_combination(
    combination: Combination, weight: Array | None, total: Array, slope: float, is_first: bool
) -> None:
    """Add it to each row's `total`, times the slope. The first overwrites what is there."""

    def add(rows: slice) -> None:
        part, tiles = combination.within(rows), aligned((2, TILE_ROWS))
        _add_combination(part, _part_of(weight, rows), slope, is_first, tiles, total[rows])

    over_rows(add, len(total))


def combined_terms(combination: Combination, weight: Array | None) -> Array:
    """For each row."""
    out = empty(combination.columns.groups.rows)
    add_combination(combination, weight, out, slope=1.0, is_first=True)
    return out


@kernel
def _sum_gap_powers(
    model: Combination, baseline: Combination, weight: Array, count: Array, tiles: Out, table: Out
) -> None:
    groups, size, start, group = model.columns.groups, len(model.columns.truth), 0, 0
    while start < size:
        stop, group = next_tile(groups, start, min(start + TILE_ROWS, size), group)
        rows, gap, other = slice(start, stop), tiles[1, : stop - start], tiles[2, : stop - start]
        _combine(model, rows, group, tiles[0], gap)
        _combine(baseline, rows, group, tiles[0], other)
        for i in range(len(gap)):
            gap[i] -= other[i]
        _multiply(gap, weight[rows])
        _add_powers(gap, gap, count[rows], group, groups.codes[rows], table)
        start = stop


def gap_power_sums(
    model: Combination, baseline: Combination, weight: Array | None, count: Array | None
) -> Array:
    """As `power_sums`, for one combination less another. Neither is written out."""

    def add(rows: slice, table: Array) -> None:
        sides, tiles = (model.within(rows), baseline.within(rows)), aligned((3, TILE_ROWS))
        _sum_gap_powers(*sides, _part_of(weight, rows), _part_of(count, rows), tiles, table)

    groups = model.columns.groups
    return summed_in_parts(add, groups.rows, groups.size, (groups.size, ROW_WIDTH)).T[:3]


@kernel
def _power_sums(x: Array, count: Array, codes: Array, bounds: Array, _: Array, out: Out) -> None:
    for block in range(len(out)):
        rows = slice(bounds[block], bounds[block + 1])
        _add_powers(x[rows], x[rows], count[rows], block, codes, out)


def power_sums(values: Array, offsets: Array, count: Array | None) -> Array:
    """The sums of the first three powers of `values`: powers by segments."""
    task = partial(_power_sums, values, _part_of(count, slice(None)), NO_CODES)
    return Blocks(offsets).reduce(task, ROW_WIDTH).T[:3]


@kernel
def _largest_errors(y: Array, p: Array, bounds: Array, _: Array, out: Out) -> None:
    for block in range(len(out)):
        largest = np.int64(0)  # compared as bits, which vectorises and puts NaN on top
        for i in range(np.uint64(bounds[block]), np.uint64(bounds[block + 1])):
            largest = max(largest, np.float64(abs(np.float64(p[i]) - y[i])).view(np.int64))
        out[block, 0] = np.int64(largest).view(np.float64)


def largest_error(y: Array, p: Array, offsets: Array) -> Array:
    return Blocks(offsets).reduce(partial(_largest_errors, y, p), 1, how=np.maximum)[:, 0]
