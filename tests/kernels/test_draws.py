"""The generator behind the bootstrap and subsampling. Seeds are fixed, so no test is flaky."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import stats

from fastevals.kernels.resampling import sized_draws
from fastevals.kernels.resampling.draws import (
    NO_IDS,
    SPOKES,
    WINDOW,
    Draws,
    keys_by_size,
    poisson_draws,
    poisson_wheels,
    replicate_keys,
    weights_of,
    wheel_of_bytes,
)
from fastevals.kernels.resampling.sized_draws import draw_counted, draw_subsets
from fastevals.kernels.resampling.sums import resampled_sums, resampled_unit_sums
from tests.checks import assert_close


def poisson(units, replicates, seed=0):
    draws = poisson_draws(replicate_keys(seed, replicates + -replicates % 16))
    return weights_of(draws, np.arange(units, dtype=np.uint32))[:, :replicates].astype(float)


def assert_fits(values, distribution, top):
    observed = np.bincount(np.minimum(values.astype(int).ravel(), top), minlength=top + 1)
    chances = np.append(distribution.pmf(np.arange(top)), distribution.sf(top - 1))
    assert stats.chisquare(observed, chances * observed.sum()).pvalue > 1e-3


def assert_uncorrelated(columns):
    """Every pair's z-score together must look standard normal, tails included."""
    z = np.corrcoef(columns.T)[np.triu_indices(columns.shape[1], 1)] * np.sqrt(len(columns))
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert np.abs(z).max() < 5


def test_weights_are_poisson():
    weights = poisson(20_000, 256)
    assert_fits(weights, stats.poisson(1), 6)
    for lane in range(2):  # neighbours on the wheel
        assert_fits(weights[:, lane::2], stats.poisson(1), 6)


def test_replicates_units_and_seeds_are_uncorrelated():
    assert_uncorrelated(poisson(20_000, 200))
    assert_uncorrelated(poisson(200, 20_000).T)
    assert_uncorrelated(np.hstack([poisson(20_000, 40, seed) for seed in range(5)]))


def test_no_structure_across_units_and_replicates():
    weights = poisson(2000, 2000) - 1
    for step in (1, 2):
        square = (
            weights[1:, step:] * weights[:-1, step:] * weights[1:, :-step] * weights[:-1, :-step]
        )
        assert abs(square.mean()) * np.sqrt(square.size) < 5
    assert weights.sum(axis=0).var() / 2000 == pytest.approx(1, abs=0.1)


def test_two_units_stay_uncorrelated_over_millions_of_replicates():
    assert_uncorrelated(poisson(12, 2_000_000).T)


def test_two_replicates_stay_uncorrelated_over_the_whole_wheel():
    """A wheel in random order would reach 0.01."""
    for wheel in (wheel_of_bytes(), *poisson_wheels(128)[[1, 2, 30, 128]]):
        spectrum = np.fft.rfft(stats.zscore(wheel[:SPOKES].astype(float)))
        correlations = np.fft.irfft(np.abs(spectrum) ** 2)[1:WINDOW] / SPOKES
        assert np.abs(correlations).max() < 0.002


def test_no_weight_that_starts_a_sized_draw_overflows_its_tiles_total():
    assert int(poisson_wheels(128, 1 / 128).max()) * sized_draws._TILE_UNITS < 256


@pytest.mark.parametrize(("first", "lanes"), [(0, 256), (288, 32)])
def test_sums_of_long_groups_are_those_under_their_weights(first, lanes):
    offsets, rng = np.array([0, 3, 270_000]), np.random.default_rng(0)
    values, units = rng.normal(size=(3, 270_000)), np.arange(270_000, dtype=np.uint32)
    values[0, 5] = 1e100  # which must leave no trace where its weight is 0
    draws = poisson_draws(replicate_keys(0, first + lanes)[first:])
    sums = resampled_unit_sums(lambda block: values[:, block].copy(), 3, offsets, draws)
    assert_close(sums, resampled_sums(values, units, offsets, draws), 1e-12, atol=1e-9)


@pytest.mark.parametrize("replace", [True, False])
def test_a_sized_draw_does_not_depend_on_its_batch(replace):
    sizes = np.random.default_rng(0).integers(1, 14, (2, 74)).repeat(7, 1)[:, :512] * [[1], [150]]
    keys, offsets = keys_by_size(0, sizes), np.array([0, 13, 2000])
    part = draw_sizes(keys[272:288], offsets, sizes[:, 272:288].copy(), replace)
    assert np.array_equal(part, draw_sizes(keys, offsets, sizes, replace)[:, 272:288])


def test_a_weight_depends_only_on_seed_replicate_and_unit():
    units = np.random.default_rng(0).permutation(100).astype(np.uint32)
    later = weights_of(poisson_draws(replicate_keys(0, 64)[16:]), units)
    assert np.array_equal(later, poisson(100, 64)[units, 16:])


def draws_of(keys, offsets, sizes, replace):
    table = np.full(
        (offsets[-1] if replace else -(-offsets[-1] // 8), sizes.shape[1]), 85, np.uint8
    )
    (sized_draws.draw_sizes if replace else draw_subsets)(keys, offsets, sizes, table)
    return Draws(keys, NO_IDS, table, packed=not replace)


def draw_sizes(keys, offsets, sizes, replace):
    table = draws_of(keys, offsets, sizes, replace).table
    return table if replace else np.unpackbits(table, 0, offsets[-1], "little")


def sized(units, size, replace, lanes):
    return draw_sizes(
        replicate_keys(1, lanes), np.array([0, units]), np.full((1, lanes), size), replace
    )


@pytest.mark.parametrize(("units", "size"), [(5, 5), (40, 40), (3000, 3000), (3000, 700)])
def test_draws_with_replacement_are_multinomial(units, size):
    table = sized(units, size, True, 4000)
    assert (table.sum(axis=0) == size).all()
    assert_fits(table, stats.binom(size, 1 / units), 4)
    assert stats.chisquare(table.sum(axis=1)).pvalue > 1e-3
    first_half = table[: units // 2].sum(axis=0)
    assert first_half.var() == pytest.approx(stats.binom(size, units // 2 / units).var(), rel=0.1)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_every_subset_is_equally_likely(size):
    table = sized(6, size, False, 20_000)
    subsets = np.unique(2 ** np.arange(6) @ table, return_counts=True)
    assert subsets[0].tolist() == sorted(sum(2**u for u in c) for c in combinations(range(6), size))
    assert stats.chisquare(subsets[1]).pvalue > 1e-3


@pytest.mark.parametrize("size", [5000, 40_000, 90_000])
def test_long_subsamples_are_uniform_and_independent(size):
    table = sized(100_000, size, False, 100)
    assert table.max() == 1
    assert (table.sum(axis=0) == size).all()
    assert_uncorrelated(table.astype(float))
    per_stretch = table.reshape(100, -1).sum(axis=1)
    assert stats.chisquare(per_stretch, ddof=0).statistic / (1 - size / 100_000) < stats.chi2(
        99
    ).ppf(0.999)


@pytest.mark.parametrize("replace", [True, False])
def test_draws_of_different_sizes_are_uncorrelated(replace):
    sizes = np.array([[9000, 9001, 18_000, 9000, 16_384]]).repeat(30, axis=1)
    table = draw_sizes(keys_by_size(0, sizes), np.array([0, 30_000]), sizes, replace)
    assert_uncorrelated(table.astype(float))


@pytest.mark.parametrize("replace", [True, False])
def test_each_segment_gets_its_own_size(replace):
    offsets, sizes = (
        np.array([0, 1, 4, 70_004]),
        np.array([[1] * 4, [0, 1, 2, 3], [70_000, 1, 9, 35_000]]),
    )
    table = draw_sizes(keys_by_size(0, sizes), offsets, sizes, replace)
    assert np.array_equal(np.add.reduceat(table, offsets[:-1], dtype=int), sizes)


@pytest.mark.parametrize("replace", [True, False])
def test_counted_units_draw_like_their_rows(replace):
    counts, sizes = np.array([3.0, 1, 6, 2, 8, 7]), np.repeat([[9], [4]], 20_000, axis=1)
    keys, stretches = replicate_keys(0, 20_000), np.array([0, 7, 20_000])
    table = draw_counted(keys, stretches, counts, np.array([0, 5, 6]), sizes, replace)
    assert (table[:5].sum(axis=0) == 9).all()
    assert (table[5] == 4).all()
    assert_fits(table[2], stats.binom(9, 6 / 20) if replace else stats.hypergeom(20, 6, 9), 5)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("replace", [True, False])
def test_sums_under_a_table_are_its_matrix_products(rows, replace):
    offsets = np.array([0, 1, 4, 37, 40_000])
    sizes = np.repeat(np.diff(offsets)[:, None] // 2 + 1, 272, axis=1)
    keys, values = replicate_keys(0, 272), np.random.default_rng(0).normal(size=(rows, 40_000))
    table = draw_sizes(keys, offsets, sizes, replace)
    draws, units = draws_of(keys, offsets, sizes, replace), np.arange(40_000, dtype=np.uint32)
    assert np.array_equal(weights_of(draws, units), table)
    expected = [values[:, low:high] @ table[low:high] for low, high in pairwise(offsets)]
    for sums in (
        resampled_sums(values, units, offsets, draws),
        resampled_unit_sums(lambda block: values[:, block].copy(), rows, offsets, draws),
    ):
        assert_close(sums, np.stack(expected, axis=1), atol=1e-10)
