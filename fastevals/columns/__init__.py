"""Anything in, checked buffers out. Private."""
