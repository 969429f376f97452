"""The data that the benchmarks share, generated once."""

import os
from functools import cache
from statistics import NormalDist

import numpy as np
from scipy.special import expit, softmax

# A shrunken run shows that the cases work. Its times mean nothing.
MILLION = 1_000_000 // int(os.environ.get("BENCHMARK_SHRINK", 1))


@cache
def scores(rows=MILLION, prevalence=0.3, seed=0):
    """Targets and distinct float64 scores with an AUC of 0.8."""
    y = np.random.default_rng(0).random(rows) < prevalence
    shift = 2**0.5 * NormalDist().inv_cdf(0.8)
    return y, np.random.default_rng(seed + 1).normal(size=rows) + shift * y


@cache
def chances(rows=MILLION, seed=0):
    y, score = scores(rows, seed=seed)
    return y, expit(score)


@cache
def classes(rows, count=10):
    """int64 labels, 80% of them predicted right."""
    rng = np.random.default_rng(0)
    true = rng.integers(0, count, rows)
    wrong = (true + rng.integers(1, count, rows)) % count
    return true, np.where(rng.random(rows) < 0.8, true, wrong)


@cache
def numbers(rows):
    rng = np.random.default_rng(0)
    true = rng.normal(size=rows)
    return true, true + rng.normal(scale=0.5, size=rows)


@cache
def codes(rows, count):
    return np.random.default_rng(7).integers(0, count, rows)


@cache
def weights(rows):
    return np.random.default_rng(3).random(rows) + 0.5


@cache
def class_probabilities(rows, count):
    """float32, and mostly sure of the true class."""
    rng = np.random.default_rng(0)
    true, logits = rng.integers(0, count, rows), rng.standard_normal((rows, count), "f4") * 2
    logits[np.arange(rows), true] += rng.normal(9, 3, rows)
    return true, softmax(logits, axis=1)


@cache
def ranking_run(queries=MILLION // 100, rows=100):
    """About a tenth of the rows are relevant, with grades from 1 to 3."""
    rng, size = np.random.default_rng(0), queries * rows
    is_relevant = rng.random(size) < rng.beta(2, 20, queries).repeat(rows)
    grade = is_relevant * rng.choice([1, 2, 3], size, p=[0.6, 0.3, 0.1])
    score = 0.7 * grade + rng.normal(size=size) + rng.normal(size=queries).repeat(rows)
    return {"query": np.arange(queries).repeat(rows), "grade": grade, "score": score}


@cache
def tags(rows=MILLION // 10, labels=200):
    """Boolean targets with 1% to 10% of the rows in each label, and float32 scores."""
    rng = np.random.default_rng(0)
    y = rng.random((rows, labels), np.float32) < rng.uniform(0.01, 0.1, labels)
    return y, rng.standard_normal(y.shape, np.float32) + np.float32(2.5) * y
