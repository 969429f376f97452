"""The areas under the ROC curve and under that of precision and recall."""

from fastevals._estimates import Method
from fastevals.metrics._metric import SHARE, Definition
from fastevals.summaries.rankings.rank_statistics import Area, AveragePrecision

ONE_CLASS = "the targets are all one class"

METRICS = [
    Definition(
        "roc_auc",
        "The chance that a positive outscores a negative, ties counting half",
        Area(),
        direction="higher",
        bounds=SHARE,
        method=Method.DELONG,
        undefined=ONE_CLASS,
        source="DeLong, DeLong and Clarke-Pearson (1988)",
    ),
    Definition(
        "average_precision",
        "The mean over positives of the precision at their score",
        AveragePrecision(),
        direction="higher",
        bounds=SHARE,
        method=Method.DELTA,
        undefined="no row is positive",
    ),
]
