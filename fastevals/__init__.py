"""How good is this model, and how sure are we?

The public interface is the names in `__all__`, here and in `fastevals.metrics` and
`fastevals.datasets`. Every other module is private.
"""

from fastevals import datasets, metrics
from fastevals._errors import InputError
from fastevals.columns.predictions import Predictions
from fastevals.inference.options import Bootstrap
from fastevals.results.estimate import Estimate
from fastevals.results.report import Report
from fastevals.studies.confusion import confusion
from fastevals.studies.evaluate import evaluate
from fastevals.studies.sample_size import sample_size
from fastevals.studies.subsample import subsample

__version__ = "0.1.0"

__all__ = [
    "Bootstrap",
    "Estimate",
    "InputError",
    "Predictions",
    "Report",
    "confusion",
    "datasets",
    "evaluate",
    "metrics",
    "sample_size",
    "subsample",
]
