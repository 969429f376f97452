"""Ratings from battles."""
