"""Sums of per-row terms and of their products, in one pass over the columns.

Row i stands for the vector x = w (1, z1, z2, ...): its weight times its terms, each less a pivot
near its centre. Terms are computed a tile at a time, and summed while the tile is in the L1 cache.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastevals._types import Array
from fastevals.kernels.means.terms import USUAL_TERMS, fill_term, usual_terms
from fastevals.runtime.blocks import Blocks, over_rows, summed_over_rows
from fastevals.runtime.jit import Out, helper, kernel, summing_helper
from fastevals.runtime.memory import aligned, empty

TILE_ROWS = 512
_SUMS_PER_TERM = 6  # for the term's entry x and the weight w: Σx, Σx², Σx³, Σwx, Σw²x and Σwx²

Product = tuple[int, ...]
"""Entries of x, by index, that are multiplied and summed over units."""


class TermColumns(NamedTuple):
    """Terms of two columns. `constants` is groups by terms by (a, b, pivot)."""

    truth: Array
    prediction: Array
    terms: Array
    constants: Array


def _or_empty(column: Array | None, dtype: type = np.float64) -> Array:
    """With None instead, these long kernels would be compiled again for each mix of columns."""
    return np.empty(0, dtype) if column is None else column


@summing_helper
def _add_powers(x: Array, count: Array, start: int, out: Array) -> None:
    """Add Σx, Σx² and Σx³ to `out`. `start` is the row of x[0] in `count`."""
    first = second = third = 0.0
    for i in range(len(x)):
        counted = x[i] * count[np.uint64(start + i)] if len(count) else x[i]
        first += counted
        second += counted * x[i]
        third += counted * x[i] * x[i]
    out[0] += first
    out[1] += second
    out[2] += third


@summing_helper
def _add_weighted_powers(x: Array, w: Array, count: Array, start: int, out: Array) -> None:
    wx = wwx = wxx = 0.0
    for i in range(len(x)):
        counted = x[i] * w[i] * count[np.uint64(start + i)] if len(count) else x[i] * w[i]
        wx += counted
        wwx += counted * w[i]
        wxx += counted * x[i]
    out[3] += wx
    out[4] += wwx
    out[5] += wxx


@summing_helper
def _dot(x: Array, z: Array, count: Array, start: int) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * z[i] * count[np.uint64(start + i)] if len(count) else x[i] * z[i]
    return total


@helper
def _multiply(x: Array, factor: Array) -> None:
    for i in range(len(x)):
        x[i] *= factor[i]


@kernel
def _sum_products(
    y: Array, p: Array, terms: Array, constants: Array, weight: Array, count: Array,
    pairs: Array, tile: Out, bounds: Array, groups: Array, out: Out,
) -> None:  # fmt: skip
    """`tile` is terms by rows. A block's row of `out` has each term's sums, then each pair's."""
    for block in range(len(groups)):
        sums, group = out[block], groups[block]
        for start in range(bounds[block], bounds[block + 1], TILE_ROWS):
            stop = min(start + TILE_ROWS, bounds[block + 1])
            for t in range(len(terms)):
                x, term_sums = tile[t, : stop - start], sums[_SUMS_PER_TERM * t :]
                fill_term(terms[t], y[start:stop], p[start:stop], constants[group, t], x)
                if len(weight):
                    _multiply(x, weight[start:stop])
                    _add_weighted_powers(x, weight[start:stop], count, start, term_sums)
                _add_powers(x, count, start, term_sums)
            for k in range(len(pairs)):  # entry 0 of x is the weight, so entry t is tile[t - 1]
                left, right = tile[pairs[k, 0] - 1, : stop - start], tile[pairs[k, 1] - 1]
                sums[_SUMS_PER_TERM * len(terms) + k] += _dot(left, right, count, start)


_USUAL_PAIRS = [(1, 3), (1, 4), (3, 4)]


@summing_helper
def _usual_sums(
    y: Array, p: Array, constants: Array, w: Array | None, start: int, out: Array
) -> None:
    """a to d are the four terms, a2 is Σa², and ac is Σac. `out` is as in `_sum_products`."""
    a1 = a2 = a3 = b1 = b2 = b3 = c1 = c2 = c3 = d1 = d2 = d3 = ac = ad = cd = 0.0
    wa = wwa = waa = wb = wwb = wbb = wc = wwc = wcc = wd = wwd = wdd = 0.0
    for i in range(len(y)):
        a, b, c, d = usual_terms(y[i], p[i], constants)
        if w is not None:
            v = w[np.uint64(start + i)]
            a, b, c, d = a * v, b * v, c * v, d * v
            wa, wwa, waa = wa + v * a, wwa + v * v * a, waa + a * a * v
            wb, wwb, wbb = wb + v * b, wwb + v * v * b, wbb + b * b * v
            wc, wwc, wcc = wc + v * c, wwc + v * v * c, wcc + c * c * v
            wd, wwd, wdd = wd + v * d, wwd + v * v * d, wdd + d * d * v
        a1, a2, a3 = a1 + a, a2 + a * a, a3 + a * a * a
        b1, b2, b3 = b1 + b, b2 + b * b, b3 + b * b * b
        c1, c2, c3 = c1 + c, c2 + c * c, c3 + c * c * c
        d1, d2, d3 = d1 + d, d2 + d * d, d3 + d * d * d
        ac, ad, cd = ac + a * c, ad + a * d, cd + c * d
    out[0], out[1], out[2], out[3], out[4], out[5] = a1, a2, a3, wa, wwa, waa
    out[6], out[7], out[8], out[9], out[10], out[11] = b1, b2, b3, wb, wwb, wbb
    out[12], out[13], out[14], out[15], out[16], out[17] = c1, c2, c3, wc, wwc, wcc
    out[18], out[19], out[20], out[21], out[22], out[23] = d1, d2, d3, wd, wwd, wdd
    out[24], out[25], out[26] = ac, ad, cd


@kernel
def _sum_usual_products(
    y: Array, p: Array, constants: Array, weight: Array | None, bounds: Array, groups: Array,
    out: Out,
) -> None:  # fmt: skip
    """`_sum_products` for the default metrics, fused so that it runs at the speed of memory."""
    for block in range(len(groups)):
        rows = slice(bounds[block], bounds[block + 1])
        _usual_sums(y[rows], p[rows], constants[groups[block]], weight, bounds[block], out[block])


def sum_products(
    columns: TermColumns, offsets: Array, weight: Array | None, count: Array | None,
    pairs: list[Product],
) -> dict[Product, Array]:  # fmt: skip
    """By group: each term's products with itself and the weight up to degree 3, and `pairs`."""
    terms = len(columns.terms)
    pair_table = np.array(pairs, np.int64).reshape(-1, 2)
    usual = columns.terms.tolist() == USUAL_TERMS and pairs == _USUAL_PAIRS

    def task(*blocks: Array) -> None:
        if usual and count is None:
            y, p, _, constants = columns
            _sum_usual_products(y, p, constants, weight, *blocks)
        else:
            tile = aligned((terms, TILE_ROWS))
            _sum_products(*columns, _or_empty(weight), _or_empty(count), pair_table, tile, *blocks)

    sums = Blocks(offsets).reduce(task, _SUMS_PER_TERM * terms + len(pairs)).T
    by_product = dict(zip(pairs, sums[_SUMS_PER_TERM * terms :], strict=True))
    # Without weights, Σwx and Σw²x are Σx, and Σwx² is Σx².
    slots = np.array([0, 1, 2, 0, 0, 1] if weight is None else range(_SUMS_PER_TERM))
    for t in range(1, terms + 1):
        products = [(t,), (t, t), (t, t, t), (0, t), (0, 0, t), (0, t, t)]
        by_product.update(zip(products, sums[_SUMS_PER_TERM * (t - 1) + slots], strict=True))
    return by_product


@kernel
def _term_totals(
    y: Array, p: Array, terms: Array, constants: Array, weight: Array, units: Array,
    offsets: Array, tile: Out, out: Out,
) -> None:  # fmt: skip
    for group in range(len(offsets) - 1):
        for start in range(offsets[group], offsets[group + 1], TILE_ROWS):
            stop = min(start + TILE_ROWS, offsets[group + 1])
            for t in range(len(terms)):
                x = tile[0, : stop - start] if len(units) else out[t, start:stop]
                fill_term(terms[t], y[start:stop], p[start:stop], constants[group, t], x)
                if len(weight):
                    _multiply(x, weight[start:stop])
                if len(units):
                    totals, unit = out[t], units[start:stop]
                    for i in range(len(x)):
                        totals[unit[i]] += x[i]


def term_totals(
    columns: TermColumns, offsets: Array, weight: Array | None, units: Array | None, out: Array
) -> None:
    """Fill `out`, terms by units, with weighted terms. No `units` means one per row."""

    def add(rows: slice, table: Array) -> None:
        offsets_in_rows = offsets.clip(rows.start, rows.stop)
        optional = _or_empty(weight), _or_empty(units, np.uint32)
        _term_totals(*columns, *optional, offsets_in_rows, aligned((1, TILE_ROWS)), table)

    if units is None:
        over_rows(lambda rows: add(rows, out), len(columns.truth))
    else:
        out[:] = summed_over_rows(add, len(units), out.shape)


class Combination(NamedTuple):
    """The dot product of each row's x with its group's `factors`, groups by entries of x."""

    columns: TermColumns
    factors: Array


@helper
def _combine(of: Combination, group: int, rows: slice, tile: Array, total: Array) -> None:
    """Before the weight."""
    (y, p, terms, constants), factors = of.columns, of.factors[group]
    weight_factor = factors[0]
    for i in range(len(total)):
        total[i] = weight_factor
    for t in range(len(terms)):
        fill_term(terms[t], y[rows], p[rows], constants[group, t], tile)
        factor = factors[t + 1]
        for i in range(len(total)):
            total[i] += factor * tile[i]


@kernel
def _combine_terms(
    combination: Combination, weight: Array, tile: Out, out: Out, bounds: Array,
    groups: Array,
) -> None:  # fmt: skip
    for block in range(len(groups)):
        for start in range(bounds[block], bounds[block + 1], TILE_ROWS):
            rows = slice(start, min(start + TILE_ROWS, bounds[block + 1]))
            _combine(combination, groups[block], rows, tile, out[rows])
            if len(weight):
                _multiply(out[rows], weight[rows])


def combined_terms(
    columns: TermColumns, offsets: Array, weight: Array | None, factors: Array
) -> Array:
    """Each row's `Combination`."""
    combination, out = Combination(columns, factors), empty(len(columns.truth))

    def task(*blocks: Array) -> None:
        _combine_terms(combination, _or_empty(weight), aligned((TILE_ROWS,)), out, *blocks)

    Blocks(offsets).run(task)
    return out


@kernel
def _sum_gap_powers(
    model: Combination, baseline: Combination, weight: Array, count: Array,
    tiles: Out, bounds: Array, groups: Array, out: Out,
) -> None:  # fmt: skip
    for block in range(len(groups)):
        for start in range(bounds[block], bounds[block + 1], TILE_ROWS):
            size = min(TILE_ROWS, bounds[block + 1] - start)
            rows, gap, of_baseline = slice(start, start + size), tiles[1, :size], tiles[2, :size]
            _combine(model, groups[block], rows, tiles[0], gap)
            _combine(baseline, groups[block], rows, tiles[0], of_baseline)
            for i in range(size):
                gap[i] -= of_baseline[i]
            if len(weight):
                _multiply(gap, weight[rows])
            _add_powers(gap, count, start, out[block])


def gap_power_sums(
    model: Combination, baseline: Combination, offsets: Array, weight: Array | None,
    count: Array | None,
) -> Array:  # fmt: skip
    """As `power_sums`, for one combination less another. Neither is written out."""

    def task(*blocks: Array) -> None:
        tiles = aligned((3, TILE_ROWS))
        _sum_gap_powers(model, baseline, _or_empty(weight), _or_empty(count), tiles, *blocks)

    return Blocks(offsets).reduce(task, 3).T


@kernel
def _power_sums(x: Array, count: Array, bounds: Array, _: Array, out: Out) -> None:
    for block in range(len(out)):
        start, stop = bounds[block], bounds[block + 1]
        _add_powers(x[start:stop], count, start, out[block])


def power_sums(values: Array, offsets: Array, count: Array | None) -> Array:
    """The sums of the first three powers of `values`: powers by segments."""
    return Blocks(offsets).reduce(partial(_power_sums, values, _or_empty(count)), 3).T


@kernel
def _largest_errors(y: Array, p: Array, bounds: Array, _: Array, out: Out) -> None:
    for block in range(len(out)):
        largest = np.int64(0)  # compared as bits, which vectorises and puts NaN on top
        for i in range(np.uint64(bounds[block]), np.uint64(bounds[block + 1])):
            largest = max(largest, np.float64(abs(np.float64(p[i]) - y[i])).view(np.int64))
        out[block, 0] = np.int64(largest).view(np.float64)


def largest_error(y: Array, p: Array, offsets: Array) -> Array:
    return Blocks(offsets).reduce(partial(_largest_errors, y, p), 1, how=np.maximum)[:, 0]
