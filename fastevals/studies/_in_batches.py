from typing import Any

from fastevals.states.accumulator import MOST_SCORES as MOST_SCORES
from fastevals.states.settings import Settings
from fastevals.studies import _without_rows


def batch_settings(columns: Any, metrics: Any, by: Any, request: Any) -> Settings:
    return _without_rows.batch_settings(columns, metrics, by, request.interval)
