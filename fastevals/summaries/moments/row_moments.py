from fastevals.summaries.moments.summary import RowMoments, mean_values

__all__ = ["RowMoments", "mean_values"]
