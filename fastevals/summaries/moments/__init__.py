"""Sums of products of per-row terms, and the metrics that are formulas of means."""
