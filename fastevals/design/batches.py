"""Running a sampler's replicates in batches, on all threads."""

from collections.abc import Callable
from typing import TypeVar

from fastevals._errors import InputError
from fastevals.design.sampler import Sampler
from fastevals.kernels.resampling.draws import Draws
from fastevals.runtime.intrinsics import WIDTH
from fastevals.runtime.pool import run
from fastevals.runtime.progress import reporting_to, start_job

MOST_KEPT_VALUES = 100_000_000
_FEWER = 'Use fewer replicates, groups or metrics in a call, or interval="analytic".'
_BATCH_BYTES = 160 * 2**20
# Subsamples gain too little from wider batches to be worth more, unless to fill a vector.
_TABLE_BYTES = 80 * 2**20
_VECTOR_LANES = 64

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
    if not sampler.replace and sampler.design.units.count is None:  # a table of bits
        lanes = min(lanes, max(_lanes_within(_TABLE_BYTES, sampler.bytes_per_lane), _VECTOR_LANES))
    advance = start_job("Resampling", sampler.replicates)

    def task(first: int) -> Result:
        span = slice(first, min(first + lanes, sampler.replicates))
        with reporting_to(None):
            result = batch(span, sampler.draws(first, _round_up(span.stop - first, WIDTH)))
        advance(span.stop - first)
        return result

    return run(task, range(0, sampler.replicates, lanes))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _lanes(replicates: int, items: int, bytes_per_lane: int) -> int:
    """Replicates to a batch: enough to fill vectors and hide Python, few enough to fit in cache.

    It does not depend on the number of threads, and so neither does any result.
    """
    wanted = min(max((1 << 20) // items, 256), 4096, _round_up(replicates // 2 + 1, _VECTOR_LANES))
    return min(wanted // _VECTOR_LANES * _VECTOR_LANES, _lanes_within(_BATCH_BYTES, bytes_per_lane))


def _lanes_within(room: int, bytes_per_lane: int) -> int:
    lanes = room // max(bytes_per_lane, 1)
    step = _VECTOR_LANES if lanes >= _VECTOR_LANES else WIDTH
    return max(lanes // step * step, step)
