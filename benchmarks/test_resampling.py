"""The bootstrap and subsampling. A peer's mean replicate must be near our value."""

from functools import partial

import numpy as np
import pytest
import scors
from foostrap import foostrap

import fastevals as fe
from benchmarks import by_hand, data
from benchmarks.data import MILLION
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.ratios
Drawing = partial(Peer, tolerance=10 / MILLION**0.5)


def _some(name, call, prepare, replicates):
    """A peer that draws only some of the 1,000 replicates."""
    return Drawing(name, partial(call, replicates=replicates), prepare, replicates / 1000)


def _presorted(y, score):
    order = np.argsort(score)[::-1]
    return y[order].view(np.uint8), score[order]


def _scors_replicates(y, score, replicates):
    rng, rows, total = np.random.default_rng(0), len(y), 0
    for _ in range(replicates):
        weights = np.bincount(rng.integers(0, rows, rows), minlength=rows).astype(float)
        total += scors.roc_auc(y, score, weights=weights, order=scors.Order.DESCENDING)
    return {"roc_auc": total / replicates}


def _foostrap_replicates(losses, replicates):
    result = foostrap(losses, boot_samples=replicates, ci_method="percentile", random_state=0)
    return {"mse": np.mean(result.boot_samples)}


def _tied_replicates(y, score):
    return by_hand.auc_replicates_by_cell(*by_hand.cells(y, score), 1000)


SCORS = _some("presorted scors", _scors_replicates, _presorted, 5)


def _auc_replicates(measure, case, y, score, scheme="auto"):
    interval = fe.Bootstrap(1000, method="percentile", scheme=scheme)
    ours = partial(fe.evaluate, y_true=y, y_score=score, metrics="roc_auc", interval=interval)
    measure(f"1,000 AUC replicates, {case}", ours, y, score, rows=MILLION, replicates=1000)


@against(_some("presorted NumPy", by_hand.auc_replicates_by_weight, by_hand.placements, 10), SCORS)
def test_auc(measure):
    _auc_replicates(measure, "1M rows", *data.scores())


@against(_some("presorted NumPy", by_hand.auc_replicates_by_row, by_hand.placements, 5), SCORS)
def test_multinomial_auc(measure):
    _auc_replicates(measure, "multinomial", *data.scores(), "multinomial")


@against(_some("NumPy by cells", by_hand.auc_replicates_by_cell, by_hand.cells, 20), SCORS)
def test_rare_auc(measure):
    _auc_replicates(measure, "1% positives", *data.scores(MILLION, 0.01))


@against(Drawing("NumPy by cells", _tied_replicates), SCORS)
def test_tied_auc(measure):
    y, chance = data.chances()
    _auc_replicates(measure, "100 distinct scores", y, np.floor(100 * chance))


@against(
    _some("NumPy in blocks", by_hand.mse_replicates, by_hand.squared_errors, 10),
    _some("foostrap", _foostrap_replicates, by_hand.squared_errors, 100),
)
def test_mse(measure):
    true, predicted = data.numbers(MILLION)
    interval = fe.Bootstrap(1000, method="percentile")
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, metrics="mse", interval=interval)
    measure("1,000 MSE replicates, 1M rows", ours, true, predicted, rows=MILLION, replicates=1000)


@against(Drawing("NumPy by cells", by_hand.f1_replicates))
@pytest.mark.parametrize("classes", [2, 10])
def test_f1(measure, classes):
    true, predicted = data.classes(MILLION, classes)
    options = {"metrics": "f1_macro", "interval": fe.Bootstrap(10_000)}
    ours = partial(fe.evaluate, y_true=true, y_pred=predicted, **options)
    case = f"10,000 macro F1 replicates, 1M rows of {classes} classes"
    measure(case, ours, true, predicted, classes, rows=MILLION, replicates=10_000)


@against(
    Drawing("NumPy by masks", by_hand.subsamples_by_mask, by_hand.squared_errors, 0.01),
    Drawing("Generator.choice", by_hand.subsamples_by_choice, by_hand.squared_errors, 0.01),
)
def test_subsampled_mse(measure):
    true, predicted = data.numbers(MILLION)
    measure(
        "Subsampled MSE, 20 sizes x 100 repeats, 1M rows",
        partial(fe.subsample, y_true=true, y_pred=predicted, metrics="mse"),
        true,
        predicted,
        rows=MILLION,
        replicates=2000,
        read=lambda table: np.mean(table["value"].to_numpy()),
    )
