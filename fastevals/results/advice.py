from fastevals.results.wording import (
    BINNED_THRESHOLDS,
    constraint_meaning,
    sample_size_meaning,
    threshold_meaning,
    threshold_note,
)

__all__ = [
    "BINNED_THRESHOLDS",
    "constraint_meaning",
    "sample_size_meaning",
    "threshold_meaning",
    "threshold_note",
]
