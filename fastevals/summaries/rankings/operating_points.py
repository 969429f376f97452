"""Moved."""

from fastevals.summaries.rankings.quantiles import AtCut

__all__ = ["AtCut"]
