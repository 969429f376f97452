"""Periods of time, set against a reference."""
