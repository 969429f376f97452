"""Moved."""

from fastevals.summaries.calibration import CalibrationError, GapsInBins

__all__ = ["CalibrationError", "GapsInBins"]
