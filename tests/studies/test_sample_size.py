import numpy as np
import pytest

import fastevals as fe
from benchmarks.populations import draw


@pytest.mark.parametrize("setting", ["balanced", "weighted", "clustered"])
@pytest.mark.parametrize(
    ("kind", "metric"), [("numbers", "mse"), ("scores", "roc_auc"), ("binary", "f1")]
)
def test_a_test_set_of_that_size_has_that_margin(kind, metric, setting):
    rng = np.random.default_rng(0)
    pilot = draw(kind, setting, 1, 40_000, rng)
    (needed,) = (
        fe.sample_size(**pilot, metrics=metric, margin=0.005, relative=True).to_arrow().to_pylist()
    )
    assert needed["clusters"] == (needed["rows"] / 20 if setting == "clustered" else None)
    found = fe.evaluate(**draw(kind, setting, 1, needed["rows"] // 20 * 20, rng), metrics=metric)[
        metric
    ]
    assert (found.upper - found.lower) / 2 == pytest.approx(0.005 * found.value, rel=0.06)


def test_rows_without_spread_give_no_size():
    (needed,) = (
        fe.sample_size(y_true=[0, 1], y_pred=[0, 1], metrics="accuracy", margin=0.1)
        .to_arrow()
        .to_pylist()
    )
    assert needed["rows"] is None
    assert "no size" in needed["note"]


@pytest.mark.parametrize(
    ("options", "message"), [({"margin": 0}, "margin"), ({"margin": 1, "metrics": "sse"}, "grows")]
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(fe.InputError, match=message):
        fe.sample_size(y_true=[1.0, 2, 4], y_pred=[2.0, 2, 2], **options)
