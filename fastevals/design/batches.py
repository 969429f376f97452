"""Running a sampler's replicates in batches, on all threads."""

from collections.abc import Callable
from typing import TypeVar

from fastevals._errors import InputError
from fastevals.design.sampler import Sampler
from fastevals.kernels.resampling.draws import WINDOW, Draws
from fastevals.runtime.intrinsics import WIDTH
from fastevals.runtime.pool import run
from fastevals.runtime.progress import reporting_to, start_job

MOST_KEPT_VALUES = 100_000_000
_FEWER = 'Use fewer replicates, groups or metrics in a call, or interval="analytic".'
_BATCH_BYTES = 160 * 2**20

Result = TypeVar("Result")


def require_room(
    results: int, replicates: int, what: str = "replicates", fix: str = _FEWER,
    most: int = MOST_KEPT_VALUES,
) -> None:  # fmt: skip
    if results * replicates > most:
        raise InputError(
            f"{replicates:,} {what} of {results:,} results (groups x models x metrics x classes) "
            f"make {results * replicates:,} numbers, and the limit is {most:,}. {fix}"
        )


def run_batches(
    batch: Callable[[slice, Draws], Result], sampler: Sampler, items: int, bytes_per_lane: int
) -> list[Result]:
    """Call `batch` with each range of replicates and its draws, which may run past the range."""
    lanes = _lanes(sampler.replicates, items, sampler.bytes_per_lane + bytes_per_lane)
    advance = start_job("Resampling", sampler.replicates)

    def task(first: int) -> Result:
        span = slice(first, min(first + lanes, sampler.replicates))
        with reporting_to(None):
            result = batch(span, sampler.draws(first, -(-(span.stop - first) // WIDTH) * WIDTH))
        advance(span.stop - first)
        return result

    return run(task, range(0, sampler.replicates, lanes))


def _lanes(replicates: int, items: int, bytes_per_lane: int) -> int:
    """Replicates to a batch: enough to fill vectors and hide Python, few enough to fit in cache.

    It does not depend on the number of threads, and so neither does any result. As a power of two,
    it lets no batch straddle two windows.
    """
    wanted = min(max((1 << 20) // items, WINDOW), 4096, max(replicates * 3 // 4, 4 * WIDTH))
    fitting = max(_BATCH_BYTES // max(bytes_per_lane, 1), WIDTH)
    return 1 << int(min(wanted, fitting)).bit_length() - 1
