"""Confusion counts, and the class metrics that are read off them."""
