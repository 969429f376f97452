"""Metrics of scores and probabilities."""

from fastevals.columns.pairs import Kind
from fastevals.kernels.terms import Term
from fastevals.metrics._metric import LOSS, SHARE, Definition, Shape
from fastevals.summaries.moments import OfMeans
from fastevals.summaries.rank_statistics import Area, AveragePrecision, WidestGap
from fastevals.summaries.sums import Feature

ONE_CLASS = "the targets are all one class"

SCORES = [
    Definition(
        "roc_auc",
        "The chance that a positive outscores a negative, ties counting half",
        Kind.SCORES,
        Area(),
        direction="higher",
        bounds=SHARE,
        shape=Shape.DELONG,
        undefined=ONE_CLASS,
        source="DeLong, DeLong and Clarke-Pearson (1988)",
    ),
    Definition(
        "average_precision",
        "The mean over positives of the precision at their score",
        Kind.SCORES,
        AveragePrecision(),
        direction="higher",
        bounds=SHARE,
        shape=Shape.DELTA,
        undefined="no row is positive",
    ),
    Definition(
        "log_loss",
        "The mean of −ln(probability of the true class), clipped at 2.2e-16",
        Kind.PROBABILITIES,
        OfMeans((Feature(Term.LOG_LOSS),)),
        direction="lower",
        bounds=LOSS,
        shape=Shape.HALL,
    ),
    Definition(
        "brier",
        "The mean of (probability − outcome)²",
        Kind.PROBABILITIES,
        OfMeans((Feature(Term.SQUARED_ERROR),)),
        direction="lower",
        bounds=SHARE,
        shape=Shape.HALL,
        source="Brier (1950)",
    ),
    Definition(
        "ks",
        "The largest gap between TPR and FPR, either way round",
        Kind.SCORES,
        WidestGap(),
        direction="higher",
        bounds=SHARE,
        shape=Shape.DEBIASED,
        undefined=ONE_CLASS,
    ),
]
