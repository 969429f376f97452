from fastevals.kernels.ranking.score_tallies import Tally, merge_tallies

__all__ = ["Tally", "merge_tallies"]
