"""Moving sums of products to other centres, so that sums from different rows can be added."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fastevals._types import Array
from fastevals.kernels.coding.codes import sum_by
from fastevals.kernels.means.moments import Product
from fastevals.kernels.means.terms import Term
from fastevals.summaries.moments.sums import Feature

_LINEAR_IN = {
    Term.SQUARED_TRUTH: Term.TRUTH,
    Term.SQUARED_PREDICTION: Term.PREDICTION,
    Term.SQUARED_RESIDUAL: Term.RESIDUAL,
}

Substitution = list[dict[int, Array | float]]
"""Each entry of the new x, as coefficients of the entries of the old. x is 1, then the features."""
_ONE = 0


def common_centres(constants: Array, weights: Array, target: Array) -> Array:
    """By target, the weighted mean of its sources' constants. Equal ones keep their exact value.

    `constants` is sources by features by (a, b, pivot), as `fill_term` takes them.
    """
    anchor = np.empty((int(target.max()) + 1, *constants.shape[1:]))
    anchor[target] = constants  # any one source of each target
    shares = weights / np.bincount(target, weights)[target]
    gaps = anchor[target]
    np.subtract(constants, gaps, out=gaps)
    gaps *= shares[:, None, None]
    anchor += sum_by(target, gaps.reshape(len(gaps), -1), len(anchor)).reshape(anchor.shape)
    return anchor


def _exact_substitution(features: Sequence[Feature], old: Array, new: Array) -> Substitution:
    entry = {feature.term: 1 + index for index, feature in enumerate(features)}
    substitution: Substitution = [{_ONE: 1.0}]
    for index, (term, _) in enumerate(features):
        a, b, pivot_gap = (old[:, index] - new[:, index]).T[:, :, None]
        gap = b if term in (Term.PREDICTION, Term.SQUARED_PREDICTION) else a
        if term in _LINEAR_IN:  # (y + gap)² = y² + 2 gap y + gap²
            added = {entry[_LINEAR_IN[term]]: 2 * gap, _ONE: gap * gap}
        elif term is Term.PRODUCT:  # (y + a)(p + b) = yp + by + ap + ab
            added = {entry[Term.TRUTH]: b, entry[Term.PREDICTION]: a, _ONE: a * b}
        else:
            added = {_ONE: gap if term in _LINEAR_IN.values() else pivot_gap}
        substitution.append({1 + index: 1.0, **added})
    return substitution


def _expanded(sums: dict[Product, Array], product: Product, substitution: Substitution) -> Array:
    """The sum of a product of new entries, multiplied out into sums of products of old ones."""
    terms = []
    for choice in itertools.product(*(substitution[entry].items() for entry in product)):
        entries = tuple(sorted(entry for entry, _ in choice))
        terms.append(math.prod(coefficient for _, coefficient in choice) * sums[entries])
    return np.asarray(sum(terms))


def recentred(
    sums: dict[Product, Array], features: Sequence[Feature], old: Array, new: Array
) -> dict[Product, Array]:
    """`sums`, each sources by lanes, as if their terms had had the `new` constants.

    That is exact but for the cubes of squared terms, whose cross products are not kept. Those only
    follow the change in their mean, which is enough for the test for heavy tails that reads them.
    """
    substitution = _exact_substitution(features, old, new)
    moved = {p: _expanded(sums, p, substitution) for p in sums if len(p) < 3}
    cubes = [product for product in sums if len(product) == 3]
    for entry, coefficients in enumerate(substitution):
        if cubes and coefficients.keys() - {entry, _ONE}:
            mean_change = (moved[entry,] - sums[entry,]) / sums[_ONE,]
            substitution[entry] = {entry: 1.0, _ONE: mean_change}
    return moved | {cube: _expanded(sums, cube, substitution) for cube in cubes}
