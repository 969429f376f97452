"""Metrics that take a parameter or a function. All others go by name, such as "roc_auc"."""

from typing import TYPE_CHECKING

from fastevals._lazy import on_first_use

__all__ = [
    "Metric",
    "cost",
    "ece",
    "fbeta",
    "from_counts",
    "from_function",
    "hit_rate",
    "lift",
    "map",
    "mean_of",
    "mrr",
    "ndcg",
    "partial_auc",
    "pass_at",
    "pinball",
    "precision_at",
    "precision_top",
    "profit",
    "quantile",
    "ratio_of",
    "recall_at",
    "recall_at_fpr",
    "recall_top",
    "top_k_accuracy",
    "tweedie_deviance",
]

_HOMES = {
    "Metric": "_metric",
    "cost": "_parametric",
    "ece": "_parametric",
    "fbeta": "_parametric",
    "from_counts": "_user",
    "from_function": "_user",
    "hit_rate": "_queries",
    "lift": "_parametric",
    "map": "_queries",
    "mean_of": "_user",
    "mrr": "_queries",
    "ndcg": "_queries",
    "partial_auc": "_parametric",
    "pass_at": "_outcomes",
    "pinball": "_parametric",
    "precision_at": "_queries",
    "precision_top": "_parametric",
    "profit": "_parametric",
    "quantile": "_outcomes",
    "ratio_of": "_user",
    "recall_at": "_queries",
    "recall_at_fpr": "_parametric",
    "recall_top": "_parametric",
    "top_k_accuracy": "_parametric",
    "tweedie_deviance": "_parametric",
}

if TYPE_CHECKING:
    from fastevals.metrics._metric import Metric
    from fastevals.metrics._outcomes import pass_at, quantile
    from fastevals.metrics._parametric import (
        cost,
        ece,
        fbeta,
        lift,
        partial_auc,
        pinball,
        precision_top,
        profit,
        recall_at_fpr,
        recall_top,
        top_k_accuracy,
        tweedie_deviance,
    )
    from fastevals.metrics._queries import hit_rate, map, mrr, ndcg, precision_at, recall_at
    from fastevals.metrics._user import from_counts, from_function, mean_of, ratio_of
else:
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)
