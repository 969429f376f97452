"""Anything in, checked buffers out. Private, but for `Predictions`."""
