"""Exact results from data that is too large for memory, but can be read again. Private."""
