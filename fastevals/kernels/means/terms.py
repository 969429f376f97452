"""The per-row terms whose means make up the regression and probability metrics."""

from enum import IntEnum
from typing import Any

import numpy as np

from fastevals._types import Array
from fastevals.kernels.means.scattering import MIXED
from fastevals.runtime.jit import Out, helper, kernel

EPSILON = float(np.finfo(np.float64).eps)


class Term(IntEnum):
    """With y the target, p the prediction, and a and b the term's two constants."""

    SQUARED_ERROR = 0
    ABSOLUTE_ERROR = 1
    TRUTH = 2  # y - a
    SQUARED_TRUTH = 3
    PREDICTION = 4  # p - b
    SQUARED_PREDICTION = 5
    PRODUCT = 6  # (y - a)(p - b)
    ERROR = 7  # p - y
    RESIDUAL = 8  # p - y - a
    SQUARED_RESIDUAL = 9
    RELATIVE_ERROR = 10  # to |y| or, if that is less, to a; NaN where both are 0
    PINBALL = 11  # at the quantile a
    LOG_LOSS = 12
    PLAIN_TRUTH = 13  # y, whose a is always 0
    PLAIN_PREDICTION = 14


# A term's constants: its parameter or the centre of its column, the predictions' centre, and the
# pivot that is taken off its values.
FIRST_CENTRE, PREDICTION_CENTRE, PIVOT = range(3)
# These are centred before they are multiplied, and need no pivot after.
ON_PREDICTION = (Term.PREDICTION, Term.SQUARED_PREDICTION)
ON_ERROR = (Term.RESIDUAL, Term.SQUARED_RESIDUAL)
CENTRED = (Term.TRUTH, Term.SQUARED_TRUTH, Term.PRODUCT, *ON_PREDICTION, *ON_ERROR)
_SQUARES = (Term.SQUARED_TRUTH, Term.SQUARED_PREDICTION, Term.SQUARED_RESIDUAL)

_SQRT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_LOG_2 = float(np.log(2))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@helper
def logarithm(x: float) -> Any:
    """The logarithm of a positive normal number, within 2 ulp. Unlike libm's, it vectorises.

    x is 2^exponent times a fraction f in [√½, √2), and log f = 2 atanh((f − 1) / (f + 1)).
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    fraction = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (fraction - 1) / (fraction + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(exponent) * _LOG_2 + ratio * series


# Those of the default regression metrics.
USUAL_TERMS = [Term.SQUARED_ERROR, Term.ABSOLUTE_ERROR, Term.TRUTH, Term.SQUARED_TRUTH]


@helper
def usual_terms(y: Any, p: Any, constants: Array) -> tuple[Any, Any, Any, Any]:
    """One row's USUAL_TERMS, each less its pivot. `constants` is terms by (a, b, pivot)."""
    error, truth = np.float64(p) - np.float64(y), y - constants[2, FIRST_CENTRE]
    square, size = error * error - constants[0, PIVOT], abs(error) - constants[1, PIVOT]
    return square, size, truth, truth * truth


@helper
def _fill_uncentred(term: int, y: Array, p: Array, a: float, centre: float, out: Array) -> None:
    """Before any product. Each term has a separate loop, so that each vectorises."""
    double = np.float64
    if term == Term.ERROR or term == Term.RESIDUAL or term == Term.SQUARED_RESIDUAL:
        for i in range(len(y)):
            out[i] = double(p[i]) - double(y[i]) - centre
    elif term == Term.SQUARED_ERROR:
        for i in range(len(y)):
            error = double(p[i]) - double(y[i])
            out[i] = error * error - centre
    elif term == Term.ABSOLUTE_ERROR:
        for i in range(len(y)):
            out[i] = abs(double(p[i]) - double(y[i])) - centre
    elif term == Term.RELATIVE_ERROR:
        for i in range(len(y)):
            size = max(abs(double(y[i])), a)
            out[i] = abs(double(p[i]) - double(y[i])) / size - centre if size else np.nan
    elif term == Term.PINBALL:
        for i in range(len(y)):
            error = double(p[i]) - double(y[i])
            out[i] = error * (1 - a if error > 0 else -a) - centre
    elif term == Term.LOG_LOSS:
        for i in range(len(y)):
            chance = double(p[i]) if y[i] else 1 - double(p[i])
            out[i] = -logarithm(min(max(chance, EPSILON), 1 - EPSILON)) - centre
    elif term in ON_PREDICTION or term == Term.PLAIN_PREDICTION:
        for i in range(len(y)):
            out[i] = p[i] - centre
    else:
        for i in range(len(y)):
            out[i] = y[i] - centre


@helper
def _median(values: Array) -> float:
    """Of an odd few, where NaN is the greatest."""
    for value in values:
        below = up_to = 0
        for other in values:
            below, up_to = below + (other < value), up_to + (other <= value)
        if below <= len(values) // 2 < up_to:
            return float(value)
    return np.nan


@kernel
def find_centres(
    terms: Array, y: Array, p: Array, of_predictions: bool, with_pivots: bool, values: Out,
    constants: Out,
) -> None:  # fmt: skip
    """From groups by a few of their rows. `values` is scratch for those of one."""
    for group in range(len(y)):
        prediction = _median(p[group]) if of_predictions else 0.0
        for t in range(len(terms)):
            term, which, of_term = terms[t], PIVOT, constants[group, t]
            if term in CENTRED:
                term = Term.ERROR.value if term in ON_ERROR else Term.PLAIN_TRUTH.value
                which = FIRST_CENTRE
            if with_pivots or which != PIVOT:
                _fill_uncentred(term, y[group], p[group], of_term[FIRST_CENTRE], 0.0, values)
                of_term[which] = _median(values)
            of_term[PREDICTION_CENTRE] = prediction


@helper
def fill_term(
    term: int, y: Array, p: Array, constants: Array, group: int, codes: Array, out: Array
) -> None:
    """Write the centred term of rows of one `group` or, if that is MIXED, of those in `codes`.

    `constants` is groups by (a, b, pivot).
    """
    which = PREDICTION_CENTRE if term in ON_PREDICTION else FIRST_CENTRE
    which = which if term in CENTRED else PIVOT
    centre = 0.0 if group == MIXED else constants[group, which]
    _fill_uncentred(term, y, p, constants[0, FIRST_CENTRE], centre, out)
    if group == MIXED:
        for i in range(len(y)):
            out[i] -= constants[codes[i], which]
    if term in _SQUARES:
        for i in range(len(y)):
            out[i] *= out[i]
    elif term == Term.PRODUCT and group == MIXED:
        for i in range(len(y)):
            out[i] *= p[i] - constants[codes[i], PREDICTION_CENTRE]
    elif term == Term.PRODUCT:
        centre = constants[group, PREDICTION_CENTRE]
        for i in range(len(y)):
            out[i] *= p[i] - centre
