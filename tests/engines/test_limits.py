"""The limits hold for a file that is read in batches, though no one batch passes them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.passes import file_source
from fastevals.studies import _subject

pytestmark = pytest.mark.slow

ROW = np.arange(4000)
SCORES = {"y_true": "y", "y_score": "p"}
CLASSES = {"y_true": "y", "y_pred": "p", "task": "classification"}
NUMBERS = {"y_true": "y", "y_pred": "p", "task": "regression"}
BINARY = {"y": ROW % 2, "p": ROW / len(ROW)}


@pytest.fixture
def streamed(monkeypatch, tmp_path):
    """Calls a verb on the columns as a long file of four batches."""

    def call(verb, columns, **keywords):
        pq.write_table(table := pa.table(columns), tmp_path / "rows.parquet")
        monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", 0)
        monkeypatch.setattr(file_source, "_ROWS_PER_BATCH", len(table) // 4)
        return verb(tmp_path / "rows.parquet", **keywords)

    return call


def ending_in(value, dtype):
    return np.append(ROW[:-1].astype(dtype), dtype(value))


@pytest.mark.parametrize(
    ("columns", "keywords", "message"),
    [
        pytest.param(
            BINARY | {"n": np.full(len(ROW), 2**53 // 3000)},
            SCORES | {"count": "n"},
            r"2\*\*53",
            id="counts",
        ),
        pytest.param(
            BINARY | {"p": ending_in(2**63, np.uint64)},
            SCORES | {"metrics": "roc_auc"},
            r"past 2\*\*63 in \S*rows.parquet, first \d+ at row 3,999 ",
            id="integer scores",
        ),
        pytest.param(
            BINARY | {"p": ending_in(2**53 + 1, np.int64)},
            SCORES | {"metrics": "roc_auc"},
            r"past 2\*\*53.* in \S*rows.parquet, first \d+ at row 3,999 ",
            id="integer scores in batches",
        ),
        pytest.param(
            {"y": ROW, "p": ending_in(2**53 + 1, np.int64)},
            NUMBERS,
            r"past 2\*\*53.* in \S*rows.parquet, first \d+ at row 3,999 ",
            id="integers in regression",
        ),
        pytest.param(
            {"y": ROW // 2, "p": ROW // 2, "g": ROW // 2},
            CLASSES | {"by": "g", "metrics": "accuracy"},
            "2,000,000 for groups times classes",
            id="groups times classes",
        ),
        pytest.param(
            BINARY | {"g": ROW // 2},
            SCORES | {"by": "g", "metrics": "accuracy", "interval": fe.Bootstrap(100_000)},
            "limit is 100,000,000",
            id="replicates of counts",
        ),
        pytest.param(
            BINARY | {"g": ROW // 2},
            SCORES | {"by": "g", "metrics": "roc_auc", "interval": fe.Bootstrap(100_000)},
            "limit is 100,000,000",
            id="replicates of a ranking",
        ),
        pytest.param(
            BINARY | {"g": ROW // 2},
            SCORES | {"by": "g", "metrics": "brier", "interval": fe.Bootstrap(200_000)},
            "limit of 100,000,000",
            id="replicates of a mean",
        ),
    ],
)
def test_a_limit_of_evaluate(streamed, columns, keywords, message):
    with pytest.raises(fe.InputError, match=message):
        streamed(fe.evaluate, columns, **keywords)


def test_too_many_classes(streamed):
    labels = np.arange(2_000_008) // 2
    with pytest.raises(fe.InputError, match="limit is 1,000,000 classes"):
        streamed(fe.evaluate, {"y": labels, "p": labels}, metrics="accuracy", **CLASSES)


def test_too_many_classes_to_compare_one_by_one(streamed):
    columns = {"y": ROW // 2, "a": ROW // 2, "b": ROW // 3}
    with pytest.raises(fe.InputError, match="1,000"):
        streamed(fe.compare, columns, metrics="f1", **CLASSES | {"y_pred": ["a", "b"]})
