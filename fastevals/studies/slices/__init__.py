"""Named parts of the rows, each set against the rest."""
