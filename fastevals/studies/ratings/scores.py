"""The battles' scores, which are their residuals times their rows of the regression, by unit.

A unit holds few of the models, so scores are sparse, and only their products are written out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastevals._arrow import numbers_array, numbers_in
from fastevals._lazy import lazy
from fastevals._types import Array
from fastevals.columns.arrays import as_arrow
from fastevals.columns.column import columns_of
from fastevals.design.batches import run_batches
from fastevals.design.dependence import bessel
from fastevals.design.design import Design, pooled_design
from fastevals.design.sampler import Sampler
from fastevals.evidence.clustering import Coarsening, clusters_of
from fastevals.inference.options import Request
from fastevals.kernels.battles import PairSums, summed_products
from fastevals.kernels.resampling.draws import Draws, weights_of
from fastevals.states.segments import concatenated_keys, ranks_of
from fastevals.studies.ratings.battles import Arena, Battles, matrix_of
from fastevals.studies.ratings.fit import Fit, by_model, residuals

# In passes, clusters are joined once their scores have so many entries.
MOST_ENTRIES = 4_000_000
_LEAST_UNITS_A_GROUP = 1024


class Sparse(NamedTuple):
    """Units by the regression's columns. A model's `weights` are those of its battles."""

    scores: Any
    weights: Any

    @classmethod
    def of(cls, coefficients: Array, battles: Battles) -> "Sparse":
        matrix, mass = battles.matrix, battles.mass
        residual = residuals(matrix, battles.share, coefficients)[0]
        return cls(_scaled(matrix, mass * residual), abs(_scaled(matrix, mass)))

    def totalled(self, unit: Array) -> "Sparse":
        """By each row's `unit`. Every number from 0 occurs."""
        from scipy.sparse import csc_array

        members = csc_array((np.ones(len(unit)), unit, np.arange(len(unit) + 1))).tocsr()
        return Sparse(members @ self.scores, members @ self.weights)


def _scaled(matrix: Any, by_row: Array) -> Any:
    scaled = matrix.copy()
    scaled.data *= by_row.repeat(np.diff(matrix.indptr))
    return scaled


@dataclass(eq=False)
class Scores:
    """`products` are Σ s sᵀ over the units of the `design`, by group.

    `powers` is (Σ1, Σw, Σw², Σw³) by groups by models, over the units that a model is in.
    `replicates` gives the sums of the scores in a bootstrap, as the columns by replicates.
    """

    design: Design
    products: Array
    powers: Array
    replicates: Callable[[Sampler], Array]
    by_unit: Sparse | None = None  # unless the rows are the units

    @classmethod
    def of_units(cls, design: Design, by_row: Sparse, models: int) -> "Scores":
        scores, weights = by_unit = by_row.totalled(design.units.of_row)
        (units, columns), groups = scores.shape, design.groups
        powers = [np.bincount(weights.indices, weights.data**k, columns) for k in range(4)]
        products = summed_products(scores, np.ones(units), columns // groups)
        of_models = np.reshape(powers, (4, groups, -1))[..., :models]
        return cls(design, products, of_models, partial(_drawn, scores), by_unit)


def scores_of(arena: Arena, pairs: PairSums, fit: Fit) -> Scores:
    if arena.clustering is None:
        return _of_rows(arena, pairs, fit.coefficients)
    if battles := arena.whole:
        design, by_row = battles.design, Sparse.of(fit.coefficients, battles)
    else:
        of_batch = partial(_Cells.of, fit.coefficients, arena.clustering)
        cells = arena.fold(of_batch, _Cells.joined, "Totalling")
        design, by_row = cells.design, cells.totals
    return Scores.of_units(design, by_row, len(arena.models))


def _of_rows(arena: Arena, pairs: PairSums, coefficients: Array) -> Scores:
    width, request = coefficients.shape[1], arena.request

    def of_rows(battles: Battles) -> Array:
        """The factor of each one's score."""
        residual = residuals(battles.matrix, battles.share, coefficients)[0]
        return residual if battles.weight is None else residual * battles.weight

    def products_of(battles: Battles) -> Array:
        return summed_products(battles.matrix, of_rows(battles) ** 2 * battles.count, width)

    def drawn(battles: Battles) -> Array:
        sampler = _sampler_of_batch(request, battles)
        return _drawn(_scaled(battles.matrix, of_rows(battles)), sampler)

    def replicates(sampler: Sampler) -> Array:
        if battles := arena.whole:
            return _drawn(_scaled(battles.matrix, of_rows(battles)), sampler)
        return arena.fold(drawn, add, "Resampling")

    if arena.controls:
        products = arena.fold(products_of, add, "Totalling")
    else:
        matrix = matrix_of(arena.shape, *(met := np.nonzero(pairs.w)))
        chance = residuals(matrix, pairs.w[met], coefficients)[1]
        squares = pairs.wwyy[met] - chance * (2 * pairs.wwy[met] - chance * pairs.ww[met])
        products = summed_products(matrix, np.maximum(squares, 0), width)
    rows = pairs.battles.sum(axis=(1, 2))
    powers = by_model(np.array([pairs.battles, pairs.w, pairs.ww, pairs.www]))
    design = pooled_design(rows, True, 1.0)
    return Scores(design, products * bessel(rows)[:, None, None], powers, replicates)


def _sampler_of_batch(request: Request, battles: Battles) -> Sampler:
    """Poisson weights, which no other batch's rows share."""
    options, (partition, rows_before) = request.bootstrap, battles.rows.dataset.place
    seed = options.seed + (partition << 128) + (rows_before << 64)
    return Sampler(battles.design, options.replicates, seed, poisson=True)


def _drawn(scores: Any, sampler: Sampler) -> Array:
    units = np.arange(scores.shape[0], dtype=np.uint32)

    def batch(span: slice, draws: Draws) -> Array:
        return np.asarray(scores.T @ weights_of(draws, units))[:, : span.stop - span.start]

    return np.hstack(run_batches(batch, sampler, len(units), 9 * len(units)))


@dataclass(eq=False)
class _Cells:
    """Totals in passes. A cell is a cluster's battles in one group, and `keys` start with that."""

    keys: list[pa.Array]
    totals: Sparse
    clustering: Any
    coarsening: Coarsening | None = None

    @classmethod
    def of(cls, coefficients: Array, clustering: Any, battles: Battles) -> "_Cells":
        origins = battles.design.origins
        units = (as_arrow(column.at(origins).values) for column in battles.rows.units)
        keys = [numbers_array(battles.rows.group_of_row), *units]
        return cls(keys, Sparse.of(coefficients, battles), clustering)._merged()

    def joined(self, later: "_Cells") -> "_Cells":
        from scipy.sparse import vstack

        coarsenings = filter(None, (self.coarsening, later.coarsening))
        coarsest = max(coarsenings, key=lambda coarsening: coarsening.exponent, default=None)
        first, second = self._as_coarse(coarsest), later._as_coarse(coarsest)
        by_key = zip(first.keys, second.keys, strict=True)
        keys = [concatenated_keys(list(both), "cluster") for both in by_key]
        totals = Sparse(
            *(vstack(both, "csr") for both in zip(first.totals, second.totals, strict=True))
        )
        cells = replace(first, keys=keys, totals=totals)._merged()
        while cells._is_too_large:
            finer, units = cells.coarsening, columns_of(cells.keys[1:])
            coarser = finer.halved() if finer else Coarsening.of(units, self.clustering)
            cells = cells._as_coarse(coarser)._merged()
        return cells

    @lazy
    def _sizes(self) -> Array:
        """Each group's number of cells."""
        return np.bincount(numbers_in(self.keys[0]))

    @property
    def _is_too_large(self) -> bool:
        has_many = self._sizes.sum() > _LEAST_UNITS_A_GROUP * len(self._sizes)
        return bool(has_many and self.totals.weights.nnz > MOST_ENTRIES)

    def _merged(self) -> "_Cells":
        cell, keys = ranks_of(self.keys, len(self.keys[0]))
        return replace(self, keys=keys, totals=self.totals.totalled(cell))

    def _as_coarse(self, coarsening: Coarsening | None) -> "_Cells":
        if not coarsening or coarsening == self.coarsening:
            return self
        units = coarsening.keys(columns_of(self.keys[1:]), self.coarsening)
        keys = [self.keys[0], *(as_arrow(column.values) for column in units)]
        return replace(self, keys=keys, coarsening=coarsening)

    @property
    def design(self) -> Design:
        units, coarsening = columns_of(self.keys[1:]), self.coarsening
        clusters = coarsening.clusters(units) if coarsening else clusters_of(units, self.clustering)
        return Design(np.append(0, self._sizes.cumsum()), dependence=clusters)
