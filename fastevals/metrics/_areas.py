"""The areas under the ROC curve and under that of precision and recall."""

from fastevals._estimates import Method
from fastevals.metrics._metric import Score
from fastevals.summaries.rankings.rank_statistics import Area, AveragePrecision

ONE_CLASS = "the targets are all one class"
NO_POSITIVES = "no row is positive"

METRICS = [
    Score(
        "roc_auc",
        "The chance that a positive outscores a negative, ties counting half",
        Area(),
        method=Method.DELONG,
        undefined=ONE_CLASS,
        source="DeLong, DeLong and Clarke-Pearson (1988)",
    ),
    Score(
        "average_precision",
        "The mean over positives of the precision at their score",
        AveragePrecision(),
        undefined=NO_POSITIVES,
    ),
]
