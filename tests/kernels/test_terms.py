import numpy as np
import pytest

from fastevals.kernels.means.deviances import log_errors, unit_deviances
from fastevals.kernels.means.moments import TermColumns, row_vectors
from fastevals.kernels.means.scattering import Layout
from fastevals.kernels.means.terms import EPSILON, Term
from tests.checks import assert_close


def test_the_logarithm_is_within_two_ulp():
    rng = np.random.default_rng(0)
    p = np.concatenate(
        [rng.random(50_000), 2 ** -rng.uniform(0, 52, 50_000), 1 - 2 ** -rng.uniform(1, 52, 9999)]
    )
    hits, rows = np.ones(len(p), np.uint8), Layout.of_offsets(np.array([0, len(p)]))
    columns = TermColumns(hits, p, np.array([Term.LOG_LOSS]), np.zeros((1, 1, 3)), rows)
    _, losses = row_vectors(columns, None, slice(0, len(p)))
    np.testing.assert_array_max_ulp(losses, -np.log(p.clip(EPSILON, 1 - EPSILON)), 2)


@pytest.mark.parametrize("power", [-1.5, 1.0, 1.3, 1.5, 2.0, 3.0])
def test_deviances_match_long_doubles(power):
    y, p = np.exp(np.random.default_rng(0).uniform(-40, 40, (2, 5000))).astype(np.longdouble)
    if power in (1, 2):
        halves = y * np.log(y / p) - y + p if power == 1 else y / p - 1 - np.log(y / p)
    else:
        halves = y ** (2 - power) / (1 - power) / (2 - power) - y * p ** (1 - power) / (1 - power)
        halves += p ** (2 - power) / (2 - power)
    assert_close(
        unit_deviances(y.astype(float), p.astype(float), power), 2 * halves.astype(float), 1e-7
    )


@pytest.mark.parametrize("scale", [1e-14, 1e-3, 1, 1e12])
def test_errors_of_logarithms_keep_their_digits(scale):
    y, p = np.random.default_rng(0).random((2, 5000)) * scale
    expected = np.log1p(p.astype(np.longdouble)) - np.log1p(y.astype(np.longdouble))
    assert_close(log_errors(y, p), expected.astype(float), 1e-11)
