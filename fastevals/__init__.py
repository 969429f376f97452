"""How good is this model, and how sure are we?

The public interface is the names in `__all__`, here and in the modules `metrics`, `datasets`,
`sklearn`, `dask` and `spark`. Every other module is private. Each name is imported when it is
first used, so that a job loads only what it calls.
"""

from typing import TYPE_CHECKING

from fastevals._lazy import on_first_use
from fastevals._version import __version__ as __version__

_HOMES = {
    "Accumulator": "states.accumulator",
    "Agreement": "results.comparison",
    "Bootstrap": "inference.options",
    "BootstrapSplit": "studies.procedures.splits",
    "Calibration": "results.calibration",
    "Comparison": "results.comparison",
    "Confusion": "results.confusion",
    "CrossValidation": "studies.procedures.cross_validate",
    "Crossed": "columns.keywords",
    "Disparities": "results.slices",
    "Drift": "results.drift",
    "Estimate": "results.estimate",
    "Evaluation": "results.result",
    "Gate": "results.gate",
    "InputError": "_errors",
    "Leaderboard": "results.leaderboard",
    "Page": "results.page",
    "Predictions": "studies.predictions",
    "Record": "results.result",
    "Report": "results.report",
    "Result": "results.result",
    "RunComparison": "studies.procedures._contest",
    "Serial": "columns.keywords",
    "Shift": "results.drift",
    "Slices": "results.slices",
    "Subsamples": "results.subsample",
    "Sweep": "studies.sweep.verb",
    "calibration": "studies.calibration",
    "compare": "studies.compare",
    "compare_runs": "studies.procedures.compare_runs",
    "confusion": "studies.confusion",
    "cross_validate": "studies.procedures.cross_validate",
    "drift": "studies.drift.verb",
    "evaluate": "studies.evaluate",
    "leaderboard": "studies.leaderboard",
    "ratings": "studies.ratings.verb",
    "report": "studies.report.verb",
    "sample_size": "studies.sample_size",
    "slices": "studies.slices.verb",
    "subsample": "studies.subsample",
    "sweep": "studies.sweep.verb",
}

if TYPE_CHECKING:
    from fastevals import datasets as datasets
    from fastevals import metrics as metrics
    from fastevals._errors import InputError as InputError
    from fastevals.columns.keywords import Crossed as Crossed
    from fastevals.columns.keywords import Serial as Serial
    from fastevals.inference.options import Bootstrap as Bootstrap
    from fastevals.results.calibration import Calibration as Calibration
    from fastevals.results.comparison import Agreement as Agreement
    from fastevals.results.comparison import Comparison as Comparison
    from fastevals.results.confusion import Confusion as Confusion
    from fastevals.results.drift import Drift as Drift
    from fastevals.results.drift import Shift as Shift
    from fastevals.results.estimate import Estimate as Estimate
    from fastevals.results.gate import Gate as Gate
    from fastevals.results.leaderboard import Leaderboard as Leaderboard
    from fastevals.results.page import Page as Page
    from fastevals.results.report import Report as Report
    from fastevals.results.result import Evaluation as Evaluation
    from fastevals.results.result import Record as Record
    from fastevals.results.result import Result as Result
    from fastevals.results.slices import Disparities as Disparities
    from fastevals.results.slices import Slices as Slices
    from fastevals.results.subsample import Subsamples as Subsamples
    from fastevals.states.accumulator import Accumulator as Accumulator
    from fastevals.studies.calibration import calibration as calibration
    from fastevals.studies.compare import compare as compare
    from fastevals.studies.confusion import confusion as confusion
    from fastevals.studies.drift.verb import drift as drift
    from fastevals.studies.evaluate import evaluate as evaluate
    from fastevals.studies.leaderboard import leaderboard as leaderboard
    from fastevals.studies.predictions import Predictions as Predictions
    from fastevals.studies.procedures._contest import RunComparison as RunComparison
    from fastevals.studies.procedures.compare_runs import compare_runs as compare_runs
    from fastevals.studies.procedures.cross_validate import CrossValidation as CrossValidation
    from fastevals.studies.procedures.cross_validate import cross_validate as cross_validate
    from fastevals.studies.procedures.splits import BootstrapSplit as BootstrapSplit
    from fastevals.studies.ratings.verb import ratings as ratings
    from fastevals.studies.report.verb import report as report
    from fastevals.studies.sample_size import sample_size as sample_size
    from fastevals.studies.slices.verb import slices as slices
    from fastevals.studies.subsample import subsample as subsample
    from fastevals.studies.sweep.verb import Sweep as Sweep
    from fastevals.studies.sweep.verb import sweep as sweep
else:
    __all__ = sorted([*_HOMES, "datasets", "metrics"])
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)
