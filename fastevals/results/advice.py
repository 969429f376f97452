"""The sentences that go with a chosen threshold or a needed sample size."""

from fastevals.results.rounding import percent

BINNED_THRESHOLDS = (
    "Only the edges of bins were tried. The value is exact there, but a threshold inside a bin "
    "may do better, and there is no bound on how much."
)


def threshold_meaning(level: float, bootstrapped: bool) -> str:
    if not bootstrapped:
        return (
            "The value is optimistic, since these rows chose the threshold. "
            "Without interval=None, it is corrected."
        )
    return (
        f"The threshold chosen in {percent(level)} of resamples lies between threshold_lower "
        "and threshold_upper. corrected_value is what to expect on new rows."
    )


def constraint_meaning(confidence: float | None) -> str:
    if confidence is None:
        return "The constraints hold on these rows. For new ones, ask for a confidence of 0.95."
    return f"Each constraint holds for its metric's one-sided {percent(confidence)} Wilson bound."


def threshold_note(units: int, failures: int, replicates: int) -> str:
    if units < 2:
        return "one row or cluster gives no interval"
    if failures:
        return f"no threshold qualified in {failures:,} of {replicates:,} replicates"
    return ""


def sample_size_meaning(level: float, power: float | None) -> str:
    """`power` is None where the size is for an interval rather than a test."""
    if power is None:
        return f"rows gives a {percent(level)} interval of about ± margin, on data like these."
    return (
        f"rows detects a difference of margin {percent(power)} of the time, "
        f"in one test at the {percent(level)} level."
    )
