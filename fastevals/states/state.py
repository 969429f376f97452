"""All that an accumulator knows, as a value that never changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastevals._errors import InputError, listing
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.design.design import pooled_design
from fastevals.states.by_unit import ROW_BUCKETS, ByUnit, Summaries
from fastevals.states.distributions import Distributions
from fastevals.states.roles import Role
from fastevals.states.seen import Seen
from fastevals.states.segments import Segments
from fastevals.states.settings import Settings
from fastevals.summaries.merging import Destination, Part
from fastevals.summaries.moments.merged import MergedMoments


@dataclass(frozen=True, eq=False)
class Contents:
    """What is known of one or more rows. Their weights were divided by `weight_scale`.

    `segments` are the groups, and `summaries` give every value, as if there were no clusters.
    `by_calendar` has the finer units of the periods, if any rows lie past their period's first.
    """

    task: str
    seen: Seen
    segments: Segments
    weight_scale: float
    summaries: Summaries
    by_unit: ByUnit | None = None
    by_calendar: ByUnit | None = None

    @property
    def by_period(self) -> ByUnit:
        """Each period as its own first unit. No more is known of rows that kept no finer ones."""
        keys = [*self.segments.keys, pa.array(np.zeros(len(self.segments), np.int64))]
        return ByUnit(Segments(keys, self.segments.rows), self.summaries, False, self.weight_scale)

    def shuffled(self, settings: Settings, seed: list[int]) -> "Contents":
        """With its replicates and its buckets of rows renumbered, for a merge to sort."""
        generator, by_unit = np.random.default_rng(seed), self.by_unit
        order = generator.permutation(settings.retention.replicates)
        summaries: dict[Role, Any] = {
            role: replace(each, replicates={p: s[:, order] for p, s in each.replicates.items()})
            if isinstance(each, MergedMoments)
            else each
            for role, each in self.summaries.items()
        }
        if by_unit and not settings.clustered:
            *keys, buckets = by_unit.segments.keys
            buckets = pa.array(generator.permutation(ROW_BUCKETS)).take(buckets)
            by_unit = replace(by_unit, segments=Segments([*keys, buckets], by_unit.segments.rows))
        return replace(self, summaries=summaries, by_unit=by_unit)

    @classmethod
    def merge(cls, each: Sequence["Contents"], settings: Settings) -> "Contents":
        first = each[0]
        if len(each) == 1:
            return first
        if any(contents.task != first.task for contents in each):
            raise InputError(
                "y_pred holds floats in some rows and not in others, so that the task is both "
                "regression and classification. Give the Accumulator a task."
            )
        seen = Seen.union([contents.seen for contents in each])
        names = list(settings.under("by").values())
        segments, places = Segments.union([contents.segments for contents in each], names)
        if segments.rows.sum() >= MOST_COUNTED_ROWS:
            raise InputError("The counts add up to over 2**53 rows. Pass weights as sample_weight.")
        scale = max(contents.weight_scale for contents in each)
        destination = Destination(pooled_design(segments.rows, settings.retention.weighted, scale))
        summaries = {}
        for role, summary in first.summaries.items():
            # A summary that some rows could not fill, as log loss outside [0, 1], is of no use.
            if all(role in contents.summaries for contents in each):
                parts = [
                    Part(contents.summaries[role], its_places, contents.weight_scale / scale)
                    for contents, its_places in zip(each, places, strict=True)
                ]
                summaries[role] = summary.merge(parts, destination)
        units = [contents.by_unit for contents in each if contents.by_unit]
        by_unit = ByUnit.merge(units, summaries, settings) if len(units) == len(each) else None
        by_calendar = None
        if any(contents.by_calendar for contents in each):
            days = [contents.by_calendar or contents.by_period for contents in each]
            by_calendar = ByUnit.merge(days, summaries, settings)
        return cls(first.task, seen, segments, scale, summaries, by_unit, by_calendar)


@dataclass(frozen=True, eq=False)
class State:
    """`keys` are users' names for the updates counted, and `ids` random ones for the others.

    `draws` tell apart the random draws of updates without a key, which follow from their rows.
    """

    settings: Settings
    contents: Contents | None = None
    dropped: int = 0
    keys: frozenset[str] = field(default_factory=frozenset)
    ids: frozenset[str] = field(default_factory=frozenset)
    distributions: Distributions | None = None  # if it keeps periods
    draws: frozenset[int] = field(default_factory=frozenset)

    def merge(self, *others: "State") -> "State":
        states, settings = [self, *others], self.settings
        filled, draws = _drawn_apart(states)
        example: Any = filled[0].seen.example_label if filled else 0
        for state in others:
            if state.settings is not self.settings:
                settings = settings.joined(state.settings, example)
        keys, ids = _distinct_updates(states)
        contents = Contents.merge(filled, settings) if filled else None
        spreads = [state.distributions for state in states if state.distributions]
        if len(spreads) > 1:
            spreads = [Distributions.merge(spreads, settings)]
        dropped = sum(state.dropped for state in states)
        return State(settings, contents, dropped, keys, ids, next(iter(spreads), None), draws)

    @property
    def rows(self) -> int:
        if self.distributions and not self.settings.has_targets:
            return int(self.distributions.of_all_rows.rows.sum())
        return int(self.contents.segments.rows.sum()) if self.contents else 0

    def of_models(self, models: list[str]) -> "State":
        """For reading alone, since the other models' summaries are still there."""
        slots = {s: name for s, name in self.settings.slots.items() if s.is_of_none_but(models)}
        if distributions := self.distributions:
            kept = {
                s: each for s, each in distributions.by_slot.items() if s.is_of_none_but(models)
            }
            distributions = replace(distributions, by_slot=kept)
        return replace(
            self, settings=replace(self.settings, slots=slots), distributions=distributions
        )

    def require_new(self, key: str) -> None:
        _require_no_key(self.keys & {key})


def _drawn_apart(states: list[State]) -> tuple[list[Contents], frozenset[int]]:
    """Two jobs with equal rows drew alike, and would pass for one set of units."""
    filled: list[Contents] = []
    draws: set[int] = set()
    rows_before = 0
    for state in states:
        if contents := state.contents:
            if not draws.isdisjoint(state.draws):
                contents = contents.shuffled(state.settings, seed=[rows_before, state.rows])
            filled.append(contents)
            draws |= state.draws
            rows_before += state.rows
    return filled, frozenset(draws)


def _distinct_updates(states: list[State]) -> tuple[frozenset[str], frozenset[str]]:
    keys: set[str] = set()
    ids: set[str] = set()
    for state in states:
        _require_no_key(state.keys & keys)
        if not ids.isdisjoint(state.ids):
            raise InputError(
                "These states share a batch, which would count twice: they are the same state, or "
                "one was made from the other. Merge only states of different rows."
            )
        keys |= state.keys
        ids |= state.ids
    return frozenset(keys), frozenset(ids)


def _require_no_key(repeated: frozenset[str]) -> None:
    if repeated:
        raise InputError(
            f"The key {listing(sorted(repeated))} was already counted, and would count twice. "
            "Leave that batch out, or give a different batch a key of its own."
        )
