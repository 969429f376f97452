import gc
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

pytest.register_assert_rewrite("tests.checks", "tests.samples")

# Numba keeps millions of objects alive, and each collection would visit them all.
gc.set_threshold(200_000)

os.environ.setdefault("MPLBACKEND", "agg")
