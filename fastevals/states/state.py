"""All that an accumulator knows, as a value that never changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastevals._arrow import numbers_array
from fastevals._errors import InputError, listing
from fastevals._lazy import lazy
from fastevals.binding.codings import require_no_padding, require_one_spelling
from fastevals.binding.problem import Problem
from fastevals.binding.weights import MOST_COUNTED_ROWS
from fastevals.columns.slots import TARGETS
from fastevals.inference.plan import plan
from fastevals.states.components import SummaryName
from fastevals.states.distributions import Distributions
from fastevals.states.facts import StoredFacts
from fastevals.states.item_keys import ItemKeys
from fastevals.states.segments import Segments, ranks_of
from fastevals.states.settings import Settings
from fastevals.states.table import Summaries, Table
from fastevals.summaries.moments.merged import MergedMoments


@dataclass(frozen=True, eq=False)
class Contents:
    """What is known of one or more rows.

    `by_group` gives every value, as if there were no clusters, and `by_unit` the variances for
    which that will not do. `by_calendar` has the finer units of the periods, if any rows lie past
    their period's first.
    """

    task: str
    facts: StoredFacts
    by_group: Table
    by_unit: Table | None = None
    by_calendar: Table | None = None

    @property
    def tables(self) -> dict[str, Table]:
        """By their names in a file."""
        named = {"groups": self.by_group, "units": self.by_unit, "calendar": self.by_calendar}
        return {name: table for name, table in named.items() if table}

    @property
    def by_period(self) -> Table:
        """Each period as its own first unit. No more is known of rows that kept no finer ones."""
        groups = self.by_group.segments
        keys = [*groups.keys, numbers_array(np.zeros(len(groups), np.int64))]
        return replace(self.by_group, segments=Segments(keys, groups.rows))

    def shuffled(self, settings: Settings, seed: list[int]) -> "Contents":
        """With its replicates and its buckets of rows renumbered, for a merge to sort."""
        generator, by_unit = np.random.default_rng(seed), self.by_unit
        order = generator.permutation(settings.retention.replicates)
        summaries: dict[SummaryName, Any] = {
            name: summary.with_replicates(order) if isinstance(summary, MergedMoments) else summary
            for name, summary in self.by_group.summaries.items()
        }
        if by_unit and (settings.numbers_entries or not settings.clustered):
            *keys, buckets = by_unit.segments.keys
            buckets = numbers_array(generator.permutation(by_unit.buckets)).take(buckets)
            by_unit = replace(by_unit, segments=Segments([*keys, buckets], by_unit.segments.rows))
        return replace(self, by_group=replace(self.by_group, summaries=summaries), by_unit=by_unit)

    def after(self, rows: int, settings: Settings) -> "Contents":
        """With entries that are none of those behind so many earlier `rows`."""
        assert self.by_unit
        if self.by_unit.buckets:
            return self.shuffled(settings, seed=[rows])
        # Every entry here has a row, so its rank stays below the rows of whatever comes next.
        *keys, entries = self.by_unit.segments.keys
        entries = numbers_array(rows + ranks_of([entries], len(entries))[0])
        segments = Segments([*keys, entries], self.by_unit.segments.rows)
        return replace(self, by_unit=replace(self.by_unit, segments=segments))

    @classmethod
    def merge(cls, parts: Sequence["Contents"], settings: Settings) -> "Contents":
        """Even one part is put in order, with its keys made distinct."""
        first = parts[0]
        if any(part.task != first.task for part in parts):
            raise InputError(
                "y_pred holds floats in some rows and not in others, so that the task is both "
                "regression and classification. Give the Accumulator a task."
            )
        facts = StoredFacts.union([part.facts for part in parts])
        if facts.labels() != first.facts.labels():
            _require_one_problem(facts, settings)
        by_group = Table.of_groups([part.by_group for part in parts], settings)
        if by_group.segments.rows.sum() >= MOST_COUNTED_ROWS:
            raise InputError("The counts add up to over 2**53 rows. Pass weights as sample_weight.")
        if len(parts) > 1:  # one file opens whatever the limits were when it was written
            require_room(by_group.segments, by_group.summaries, settings)
        by_unit = by_calendar = None
        if len(units := [part.by_unit for part in parts if part.by_unit]) == len(parts):
            by_unit = Table.of_units(units, by_group.summaries, settings)
        if any(part.by_calendar for part in parts):
            days = [part.by_calendar or part.by_period for part in parts]
            by_calendar = Table.of_units(days, by_group.summaries, settings)
        return cls(first.task, facts, by_group, by_unit, by_calendar)


def _require_one_problem(facts: StoredFacts, settings: Settings) -> None:
    """Labels can pass batch by batch and not together, as -1, 0 and 1 do beside scores."""
    problem = Problem(settings.slots, settings.keywords, facts, partial=True)
    for wanted in plan(problem, settings.metrics).wanted:
        for part in wanted.plain_parts:
            problem.classes_in(part.model, part.reads)


def require_room(groups: Segments, summaries: Summaries, settings: Settings) -> None:
    """Refuse more groups than these summaries can hold, or than a verb could report from them."""
    for limit in filter(None, (summary.limit for summary in summaries.values())):
        count = len(groups)
        if count > limit.groups and limit.pools_periods:
            count = int(ranks_of(groups.keys[: len(settings.groups)], count)[0].max()) + 1
        if count > limit.groups:
            raise InputError(f"{count:,} groups {limit.refusal}")


@dataclass(frozen=True, eq=False)
class State:
    """`keys` are users' names for the updates counted, and `ids` random ones for the others.

    `draws` tell apart the random draws of updates without a key, which follow from their rows.
    """

    settings: Settings
    contents: Contents | None = None
    dropped: int = 0
    keys: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    distributions: Distributions | None = None  # if it keeps periods
    draws: frozenset[int] = frozenset()
    items: ItemKeys | None = None  # if several rows make one

    def merge(self, *others: "State") -> "State":
        states, settings = [self, *others], self.settings
        examples = (state.contents.facts.example_label for state in states if state.contents)
        example = next(examples, 0)
        for incoming in dict.fromkeys(state.settings for state in others):
            if incoming is not self.settings:
                settings = settings.joined(incoming, example)
        (keys, ids), items = _distinct_updates(states), None
        if met := [state.items for state in states if state.items]:
            items = ItemKeys.merge(met, settings)
            states = [state._if_it_has(items.models) for state in states]
        filled, draws = _drawn_apart(states)
        if len(filled) > 1:
            filled = [Contents.merge(filled, settings)]
        by_period = [state.distributions for state in states if state.distributions]
        if len(by_period) > 1:
            by_period = [Distributions.merge(by_period, settings)]
        contents, distributions = next(iter(filled), None), next(iter(by_period), None)
        dropped = sum(state.dropped for state in states)
        return State(settings, contents, dropped, keys, ids, distributions, draws, items)

    def _if_it_has(self, models: frozenset[str]) -> "State":
        """Rows of a long table that lack a model altogether have no item that every model has."""
        contents, distributions = self.contents, self.distributions
        if contents and (lacking := models.difference(contents.facts.models)):
            if self.settings.options["missing"] != "drop":
                raise InputError(
                    f"The model {min(lacking)!r} has no row for {self.rows:,} or more of the "
                    "items or queries, in a batch that has none of its rows. Add the rows, or keep "
                    'only what every model has with missing="drop".'
                )
            dropped = self.dropped + contents.facts.gathered_rows
            return replace(self, contents=None, distributions=None, dropped=dropped)
        if distributions and not contents and models - {s.name for s in distributions.by_slot}:
            return replace(self, distributions=None)
        return self

    @lazy
    def rows(self) -> int:
        if self.distributions and not self.settings.has_targets:
            return int(self.distributions.of_all_rows.rows.sum())
        return int(self.contents.by_group.segments.rows.sum()) if self.contents else 0

    @lazy
    def _key_tables(self) -> dict[Any, Segments]:
        tables = self.contents.tables if self.contents else {}
        by_slot = self.distributions.by_slot if self.distributions else {}
        of_tables = {name: table.segments for name, table in tables.items()}
        return of_tables | {slot: distribution.cells for slot, distribution in by_slot.items()}

    @lazy
    def size(self) -> int:
        """About how many numbers it holds."""
        tables = self.contents.tables.values() if self.contents else ()
        of_summaries = sum(summary.size for table in tables for summary in table.summaries.values())
        of_summaries += len(self.items.hashes) if self.items else 0
        return of_summaries + sum(len(t) * (len(t.keys) + 1) for t in self._key_tables.values())

    @lazy
    def room(self) -> float:
        """So many more rows are within the limits, even if each starts a group or a unit."""
        contents, settings = self.contents, self.settings
        spare = [MOST_COUNTED_ROWS - 1.0 - self.rows]
        if contents and settings.under("by"):
            groups, summaries = len(contents.by_group.segments), contents.by_group.summaries
            spare += [s.limit.groups - groups for s in summaries.values() if s.limit]
        if contents and contents.by_unit and settings.clustering:
            spare.append(settings.most_units - len(contents.by_unit.segments))
        return min(spare)

    def is_like(self, added: "State") -> bool:
        """Whether that state brings no new kind of thing, so that only limits can part the two."""
        if added.settings is not self.settings or added.ids or added.draws:
            return False
        if added.items and not (self.items and added.items.models == self.items.models):
            return False
        for name, segments in added._key_tables.items():
            if name not in self._key_tables or segments.types != self._key_tables[name].types:
                return False
        if not added.contents or not self.contents:
            return not added.contents
        labels = StoredFacts.union([self.contents.facts, added.contents.facts]).labels()
        return added.contents.task == self.contents.task and labels == self.contents.facts.labels()

    def require_plain_classes(self) -> None:
        """Refuse now what every verb would, since `labels` and `ignore` cannot be given later."""
        settings, contents = self.settings, self.contents
        if not contents or contents.task != "classification" or contents.facts.outputs:
            return
        has_columns = contents.facts.class_axis or any(s.label is not None for s in settings.slots)
        if settings.options["labels"] is None and not has_columns:
            labels = contents.facts.labels()
            require_no_padding(contents.facts.name(TARGETS), labels[TARGETS])
            require_one_spelling(sorted(set().union(*labels.values())))


def _drawn_apart(states: list[State]) -> tuple[list[Contents], frozenset[int]]:
    """Two jobs with equal rows drew alike, and would pass for one set of units.

    So would the entries of any two batches of tensors, since each numbers its own from 0.
    """
    filled: list[Contents] = []
    draws: set[int] = set()
    rows_before = 0
    for state in states:
        if contents := state.contents:
            is_bucketed = contents.by_unit and contents.by_unit.buckets
            if state.settings.numbers_entries and (rows_before or not is_bucketed):
                contents = contents.after(rows_before, state.settings)
            elif not draws.isdisjoint(state.draws):
                contents = contents.shuffled(state.settings, seed=[rows_before, state.rows])
            filled.append(contents)
            draws |= state.draws
            rows_before += state.rows
    return filled, frozenset(draws)


def _distinct_updates(states: list[State]) -> tuple[frozenset[str], frozenset[str]]:
    keys: set[str] = set()
    ids: set[str] = set()
    for state in states:
        require_no_key(state.keys & keys)
        if not ids.isdisjoint(state.ids):
            raise InputError(
                "These states share a batch, which would count twice: they are the same state, or "
                "one was made from the other. Merge only states of different rows."
            )
        keys |= state.keys
        ids |= state.ids
    return frozenset(keys), frozenset(ids)


def require_no_key(repeated: frozenset[str]) -> None:
    if repeated:
        raise InputError(
            f"The key {listing(sorted(repeated))} was already counted, and would count twice. "
            "Leave that batch out, or give a different batch a key of its own."
        )
