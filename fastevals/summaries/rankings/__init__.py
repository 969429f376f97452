"""Scores in order, and the metrics that are read off their curve."""
