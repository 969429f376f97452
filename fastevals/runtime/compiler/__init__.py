"""The only code that imports Numba. A process whose kernels are all cached never gets here."""
