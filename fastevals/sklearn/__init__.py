"""scikit-learn's metric functions, under their own names and signatures, on our kernels.

Change `from sklearn.metrics import ...` to `from fastevals.sklearn import ...`. scikit-learn itself
is not needed, except by `scorer`, which hands any of our metrics to its searches.
"""

from typing import TYPE_CHECKING

from fastevals._lazy import on_first_use
from fastevals.sklearn._classes import (
    accuracy_score,
    balanced_accuracy_score,
    classification_report,
    cohen_kappa_score,
    confusion_matrix,
    f1_score,
    fbeta_score,
    matthews_corrcoef,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)
from fastevals.sklearn._regression import (
    explained_variance_score,
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_gamma_deviance,
    mean_pinball_loss,
    mean_poisson_deviance,
    mean_squared_error,
    mean_squared_log_error,
    mean_tweedie_deviance,
    median_absolute_error,
    r2_score,
    root_mean_squared_error,
    root_mean_squared_log_error,
)
from fastevals.sklearn._scores import (
    average_precision_score,
    brier_score_loss,
    dcg_score,
    log_loss,
    ndcg_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
    top_k_accuracy_score,
)

__all__ = [
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "dcg_score",
    "explained_variance_score",
    "f1_score",
    "fbeta_score",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_gamma_deviance",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "ndcg_score",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "scorer",
    "top_k_accuracy_score",
]

if TYPE_CHECKING:
    from fastevals.sklearn._scorer import scorer
else:  # it loads the engine, which the functions do without
    __getattr__, __dir__ = on_first_use(globals(), {"scorer": "_scorer"})
