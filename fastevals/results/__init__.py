"""Tidy tables, and how they print and export. Knows nothing of the engine."""
