"""State that merges exactly, and its file. Private, but for `Accumulator`."""
