from fastevals.summaries.counts.confusion import jackknife_bias, rows_by_entry

__all__ = ["jackknife_bias", "rows_by_entry"]
