"""A column of vectors on Dask and Spark."""

import numpy as np
import pyarrow as pa
import pytest

import fastevals as fe

pytestmark = pytest.mark.slow

ROWS = [[0.75, 0.25, 0.0], [0.0, 1.0, 0.0], [0.25, 0.25, 0.5], [0.5, 0.0, 0.5]]
CLASSES = [0.0, 1.0, 2.0, 2.0]
COLUMNS = {"y_true": "y", "y_proba": "v", "labels": [0, 1, 2], "metrics": "log_loss"}


def assert_log_loss(engine, frame):
    expected = pytest.approx(-np.log([0.75, 1, 0.5, 0.5]).mean())
    assert engine.adapter.evaluate(frame, **COLUMNS)["log_loss"].value == expected
    assert fe.evaluate(engine.accumulate(frame, **COLUMNS))["log_loss"].value == expected


def test_lists_on_dask(dask_engine, tmp_path):
    assert_log_loss(dask_engine, dask_engine.read(pa.table({"y": CLASSES, "v": ROWS}), 2, tmp_path))


def test_vectors_of_spark_ml(spark_engine, tmp_path):
    from pyspark.ml.linalg import Vectors

    vectors = [*map(Vectors.dense, ROWS[:3]), Vectors.sparse(3, {0: 0.5, 2: 0.5})]
    frame = spark_engine.session.createDataFrame(zip(CLASSES, vectors, strict=True), ["y", "v"])
    assert_log_loss(spark_engine, frame)
    frame.write.parquet(folder := str(tmp_path / "scored"))
    for local in (folder, frame.toPandas()):
        assert fe.evaluate(local, **COLUMNS)["log_loss"].value == pytest.approx(0.418494108)
