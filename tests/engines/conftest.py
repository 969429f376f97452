"""The real engines, listening on loopback only, behind one interface.

Functions that run on workers are closures, which are pickled whole: workers cannot import tests.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals.dask
import fastevals.spark
from fastevals.passes.dask_source import DaskSource
from fastevals.passes.spark_source import SparkSource

LOOPBACK = "127.0.0.1"


def written(table, files, folder):
    paths, rows = (
        [str(folder / f"{number}.parquet") for number in range(files)],
        len(table) // files,
    )
    for number, path in enumerate(paths):
        pq.write_table(table.slice(number * rows, rows), path)
    return paths


class Dask:
    adapter = fastevals.dask

    source = DaskSource

    def frame(self, table, partitions):
        import dask.dataframe as dd

        # Dask would turn a column of objects, as booleans with nulls are, into text.
        rows = table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
        return dd.from_pandas(rows, npartitions=partitions)

    def read(self, table, partitions, folder):
        import dask.dataframe as dd

        return dd.read_parquet(written(table, partitions, folder))

    def with_random(self, frame, name):
        def drawn(partition):
            return partition.assign(**{name: np.random.default_rng().random(len(partition))})

        return frame.map_partitions(drawn, meta=frame._meta)

    def where(self, frame, condition):
        return frame.query(condition)

    def failing_once(self, frame, marker, fail):
        def read(partition, partition_info):
            if partition_info["number"] == 1 and not marker.exists():
                marker.touch()
                fail()
            return partition

        return frame.map_partitions(read, meta=frame._meta)

    def accumulate(self, frame, **settings):
        import dask

        with dask.annotate(retries=1):
            return fastevals.dask.accumulate(frame, **settings)


class Spark:
    adapter = fastevals.spark
    source = SparkSource

    def __init__(self, session):
        self.session = session

    def frame(self, table, partitions):
        from pyspark.sql.pandas.types import from_arrow_schema

        rows = [tuple(row.values()) for row in table.to_pylist()]
        slices = self.session.sparkContext.parallelize(rows, partitions)
        return self.session.createDataFrame(slices, from_arrow_schema(table.schema))

    def read(self, table, partitions, folder):
        return self.session.read.parquet(*written(table, partitions, folder))

    def with_random(self, frame, name):
        from pyspark.sql.functions import expr

        # Spark's own rand() draws its seed once, and then repeats itself.
        return frame.withColumn(name, expr("double(reflect('java.lang.Math', 'random'))"))

    def where(self, frame, condition):
        return frame.where(condition)

    def failing_once(self, frame, marker, fail):
        def read(batches):
            from pyspark import TaskContext

            yield from batches  # the failure comes after rows were handed on
            if TaskContext.get().partitionId() == 1 and not marker.exists():
                marker.touch()
                fail()

        return frame.mapInArrow(read, frame.schema)

    def accumulate(self, frame, **settings):
        return fastevals.spark.accumulate(frame, **settings)


@pytest.fixture(scope="package")
def dask_engine(tmp_path_factory):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP, by default on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster),
    ):
        yield Dask()


def why_spark_cannot_run():
    if importlib.util.find_spec("pyspark") is None:
        return 'Spark needs pyspark: pip install -e ".[spark]"'
    home = os.environ.get("JAVA_HOME")
    if shutil.which("java", path=Path(home, "bin") if home else None) is None:
        return "Spark needs Java 17, in JAVA_HOME or else on the PATH"
    return None


@pytest.fixture(scope="package")
def spark_engine(tmp_path_factory):
    if reason := why_spark_cannot_run():
        if os.environ.get("FASTEVALS_REQUIRE_SPARK") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.host": LOOPBACK,
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "500",  # several in each partition
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        # Two cores, and two attempts at each task.
        with SparkSession.builder.master("local[2,2]").config(map=options).getOrCreate() as session:
            yield Spark(session)


@pytest.fixture(params=["dask", "spark"])
def engine(request):
    return request.getfixturevalue(f"{request.param}_engine")
