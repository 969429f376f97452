"""The only Numba in the package: arrays in, arrays out, on our own thread pool. Private."""
