"""Metrics that take a parameter or a function. All others go by name, such as "roc_auc"."""

from fastevals.metrics._metric import Metric
from fastevals.metrics._parametric import cost, fbeta, partial_auc, pinball, profit, top_k_accuracy
from fastevals.metrics._user import from_counts, from_function, mean_of

__all__ = [
    "Metric",
    "cost",
    "fbeta",
    "from_counts",
    "from_function",
    "mean_of",
    "partial_auc",
    "pinball",
    "profit",
    "top_k_accuracy",
]
