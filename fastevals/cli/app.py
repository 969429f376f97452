"""The program that the commands register with."""

from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, Parameter

from fastevals import __version__

app = App(
    name="fastevals",
    help="How good is this model, and how sure are we?",
    help_epilogue="Any command takes --config FILE, which reads its flags from TOML.",
    version=__version__,
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
)

# The module that defines each command.
MODULES = {
    **dict.fromkeys(("evaluate", "confusion", "subsample", "sample-size", "demo"), "evaluation"),
    **dict.fromkeys(("compare", "leaderboard", "slices", "drift"), "comparisons"),
    **dict.fromkeys(("sweep", "calibration"), "thresholds"),
    **dict.fromkeys(("accumulate", "merge", "warmup"), "batch"),
    "compare-runs": "runs",
    "report": "report",
}


def register_commands(arguments: Sequence[str]) -> None:
    """The one that is run or, for the help and for a misspelt name, all of them."""
    named = MODULES.get(arguments[0]) if arguments else None
    for module in [named] if named else MODULES.values():
        import_module(f"fastevals.cli.{module}")
