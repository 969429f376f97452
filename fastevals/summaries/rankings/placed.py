"""Moved."""

from fastevals.summaries.rankings.summary import PlacedRanking, RunRanking, ranking_of

__all__ = ["PlacedRanking", "RunRanking", "ranking_of"]
