"""Masks and logits as tensors."""

from functools import partial

import numpy as np
import pytest

import fastevals as fe
from benchmarks.sides import Peer, against

pytestmark = pytest.mark.ratios
CLASSES, VOID, VOCABULARY = 21, 255, 32_000


def _mean_iou(y, predicted):
    kept = y != VOID
    pairs = y[kept].astype(np.int64) * CLASSES + predicted[kept]
    counts = np.bincount(pairs, minlength=CLASSES**2).reshape(CLASSES, CLASSES)
    hits = counts.diagonal()
    return {"jaccard_macro": np.mean(hits / (counts.sum(0) + counts.sum(1) - hits))}


@against(Peer("np.bincount after a mask", _mean_iou))
@pytest.mark.parametrize("side", [1, 32], ids=["noise", "regions"])
def test_mean_iou(measure, side):
    rng, shape = np.random.default_rng(0), (50, 512 // side, 512 // side)
    y, wrong = rng.integers(CLASSES, size=(2, *shape), dtype=np.uint8)
    predicted = np.where(rng.random(shape) < 0.8, y, wrong)
    y[rng.random(shape) < 0.05] = VOID
    y, predicted = (mask.repeat(side, 1).repeat(side, 2) for mask in (y, predicted))
    given = {"y_true": y, "y_pred": predicted, "ignore": VOID, "metrics": "jaccard_macro"}
    case = f"Mean IoU, 50 masks of 512 x 512 bytes, in squares of {side}"
    measure(case, partial(fe.evaluate, dense=True, **given), y, predicted, rows=y.size)


def _evaluated(values, options):
    return fe.evaluate(**values, **options).to_arrow()


@against(Peer("Our evaluate", _evaluated, tolerance=None))
@pytest.mark.parametrize("form", ["a tensor", "a matrix"])
def test_update_with_logits(measure, form):
    rng, shape = np.random.default_rng(0), (4, 128) if form == "a tensor" else (512,)
    logits = rng.standard_normal((*shape, VOCABULARY), np.float32)
    values = {"y_true": rng.integers(VOCABULARY, size=shape), "y_logits": logits}
    options = {"dense": True} if form == "a tensor" else {"labels": range(VOCABULARY)}
    options["metrics"] = ["perplexity", "accuracy"]
    ours = partial(fe.Accumulator(**options).update, **values)
    measure(f"An update with 512 x 32,000 logits, as {form}", ours, values, options, rows=512)
