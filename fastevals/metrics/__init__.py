"""Metrics that take a parameter or a function. All others go by name, such as "roc_auc"."""

from typing import TYPE_CHECKING

from fastevals._lazy import on_first_use

__all__ = [
    "Metric",
    "cost",
    "ece",
    "fbeta",
    "formula",
    "from_counts",
    "from_function",
    "hit_rate",
    "judged",
    "lift",
    "map",
    "mean_of",
    "mrr",
    "ndcg",
    "partial_auc",
    "pass_all",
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

_HOMES = (
    dict.fromkeys(__all__, "_parametric")
    | dict.fromkeys(["Metric"], "_metric")
    | dict.fromkeys(["formula"], "_formula")
    | dict.fromkeys(["cost", "profit"], "_money")
    | dict.fromkeys(["pass_all", "pass_at", "quantile"], "_outcomes")
    | dict.fromkeys(["hit_rate", "map", "mrr", "ndcg", "precision_at", "recall_at"], "_queries")
    | dict.fromkeys(["judged"], "_queries")
    | dict.fromkeys(["from_counts", "from_function", "mean_of", "ratio_of"], "_user")
)

if TYPE_CHECKING:
    from fastevals.metrics._formula import formula
    from fastevals.metrics._metric import Metric
    from fastevals.metrics._money import cost, profit
    from fastevals.metrics._outcomes import pass_all, pass_at, quantile
    from fastevals.metrics._parametric import (
        ece,
        fbeta,
        lift,
        partial_auc,
        pinball,
        precision_top,
        recall_at_fpr,
        recall_top,
        top_k_accuracy,
        tweedie_deviance,
    )
    from fastevals.metrics._queries import hit_rate, judged, map, mrr, ndcg, precision_at, recall_at
    from fastevals.metrics._user import from_counts, from_function, mean_of, ratio_of
else:
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)
