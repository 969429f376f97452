"""How good is this model, and how sure are we?

The public interface is the names in `__all__`, here and in the modules `metrics`, `datasets`,
`sklearn`, `dask` and `spark`. Every other module is private. Each name is imported when it is
first used, so that a job loads only what it calls.
"""

from typing import TYPE_CHECKING

from fastevals._lazy import on_first_use
from fastevals._version import __version__ as __version__

__all__ = [
    "Accumulator",
    "Bootstrap",
    "BootstrapSplit",
    "Crossed",
    "Estimate",
    "InputError",
    "Predictions",
    "Report",
    "Serial",
    "calibration",
    "compare",
    "compare_runs",
    "confusion",
    "cross_validate",
    "datasets",
    "drift",
    "evaluate",
    "leaderboard",
    "metrics",
    "report",
    "sample_size",
    "slices",
    "subsample",
    "sweep",
]

_HOMES = {
    "Accumulator": "states.accumulator",
    "Bootstrap": "inference.options",
    "BootstrapSplit": "studies.procedures.splits",
    "Crossed": "columns.clusterings",
    "Estimate": "results.estimate",
    "InputError": "_errors",
    "Predictions": "studies.predictions",
    "Report": "results.report",
    "Serial": "columns.clusterings",
    "calibration": "studies.calibration",
    "compare": "studies.compare",
    "compare_runs": "studies.procedures.compare_runs",
    "confusion": "studies.confusion",
    "cross_validate": "studies.procedures.cross_validate",
    "drift": "studies.drift.verb",
    "evaluate": "studies.evaluate",
    "leaderboard": "studies.leaderboard",
    "report": "studies.report",
    "sample_size": "studies.sample_size",
    "slices": "studies.slices.verb",
    "subsample": "studies.subsample",
    "sweep": "studies.sweep.verb",
}

if TYPE_CHECKING:
    from fastevals import datasets, metrics
    from fastevals._errors import InputError
    from fastevals.columns.clusterings import Crossed, Serial
    from fastevals.inference.options import Bootstrap
    from fastevals.results.estimate import Estimate
    from fastevals.results.report import Report
    from fastevals.states.accumulator import Accumulator
    from fastevals.studies.calibration import calibration
    from fastevals.studies.compare import compare
    from fastevals.studies.confusion import confusion
    from fastevals.studies.drift.verb import drift
    from fastevals.studies.evaluate import evaluate
    from fastevals.studies.leaderboard import leaderboard
    from fastevals.studies.predictions import Predictions
    from fastevals.studies.procedures.compare_runs import compare_runs
    from fastevals.studies.procedures.cross_validate import cross_validate
    from fastevals.studies.procedures.splits import BootstrapSplit
    from fastevals.studies.report import report
    from fastevals.studies.sample_size import sample_size
    from fastevals.studies.slices.verb import slices
    from fastevals.studies.subsample import subsample
    from fastevals.studies.sweep.verb import sweep
else:
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)
