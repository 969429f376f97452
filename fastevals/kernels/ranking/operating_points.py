"""Moved."""

from fastevals.kernels.ranking.curve import interpolate, operating_points

__all__ = ["interpolate", "operating_points"]
