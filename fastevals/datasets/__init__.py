"""Real predictions to try the library on."""

from pathlib import Path

import pyarrow as pa

__all__ = ["flights"]


def flights() -> pa.Table:
    """Models' predictions for one in twenty flights from New York, April to December 2013.

    The models were trained on January to March. Every day is represented; flights on one day
    share their weather, so use `cluster="date"`. `late` and `delay` are null for cancelled and
    diverted flights.

    Columns:
        date, month, carrier, origin, tailnum: for clusters, groups and drift.
        late; p_logistic, p_boosted, p_forest: a binary target and its probabilities.
        status; status_logistic, status_boosted; p_status_*: three classes.
        delay; delay_linear, delay_boosted, delay_knn1: arrival delay in minutes.

    The flights are from nycflights13 (CC0): data of the US Bureau of Transportation Statistics,
    packaged by Hadley Wickham.

    >>> import fastevals as fe
    >>> len(fe.datasets.flights()["date"].unique())
    275
    """
    import pyarrow.parquet as pq

    return pq.ParquetFile(Path(__file__).with_name("flights.parquet")).read()
