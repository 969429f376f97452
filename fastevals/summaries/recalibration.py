"""Moved."""

from fastevals.summaries.calibration import CalibrationSlope

__all__ = ["CalibrationSlope"]
