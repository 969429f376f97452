"""Boiling one batch of rows down to a state."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastevals._arrow import numbers_array, numbers_in
from fastevals._errors import InputError, NoRows
from fastevals._types import Array
from fastevals.binding.binding import bind
from fastevals.binding.inputs import CLASSES, SCORES
from fastevals.columns.column import Column
from fastevals.columns.encoding import Encoded, ranked_together
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.keywords import Columns
from fastevals.columns.periods import (
    clock_times,
    period_starts,
    ranks_in_time,
    times_of,
    units_into_period,
)
from fastevals.columns.slots import TARGETS
from fastevals.design.dependence import ONLY_POISSON
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.frame import Frame
from fastevals.evidence.grouping import NUMBER, Codes
from fastevals.inference.plan import Wanted, plan
from fastevals.metrics._catalogue import NAMED
from fastevals.runtime.pool import run, thread_count
from fastevals.states.components import SummaryName, components_of, summary_type
from fastevals.states.distributions import NO_TIMES, Distribution, Distributions
from fastevals.states.facts import StoredFacts, planned_before_rows
from fastevals.states.item_keys import ItemKeys
from fastevals.states.segments import Segments
from fastevals.states.settings import PERIOD, NeedsRows, Settings
from fastevals.states.state import Contents, State, require_room
from fastevals.states.table import ROW_BUCKETS, Summaries, Table, within_budget
from fastevals.summaries.base import Statistic
from fastevals.summaries.composites import Composite
from fastevals.summaries.item_scores import OneClass
from fastevals.summaries.merging import Mergeable, Retention
from fastevals.summaries.moments.merged import MergedMoments
from fastevals.summaries.rankings.one_vs_rest import EachClass

_FINGERPRINTED_ROWS, _FINGERPRINTED_COLUMNS = 4096, 8
_PIECES_AT_ONCE = 1 << 22


def require_servable(settings: Settings) -> None:
    """Refuse, before any rows, whatever the settings alone show to be wrong."""
    if settings.takes_values and not settings.slots:
        return
    if not settings.has_targets and not settings.every:
        raise InputError(
            "y_true is needed: the name of the column of targets. Only a state with time and every "
            "can do without, to show how the predictions shift."
        )
    problem, wanted = planned_before_rows(settings)
    types = {summary_type(part) for asked in wanted for part in components_of(asked, problem)}
    options, pooled = settings.bootstrap, MergedMoments in types or settings.retention.weighted
    if options and options.scheme == "multinomial" and pooled and not settings.clustered:
        raise NeedsRows(ONLY_POISSON)


class Batch(NamedTuple):
    """Bound rows by group, with the metrics that each of a state's summaries must serve.

    It `pairs` its summaries if a variance spans several: two models', or a function's parts.
    """

    dataset: Dataset
    frame: Frame
    task: str
    sharing: dict[SummaryName, list[Wanted]]
    clusters: list[Column]
    pairs: bool


@dataclass(frozen=True)
class WithMatrices:
    """Named `columns`, and `matrices` that take the place of their keywords' names."""

    columns: dict[str, Any]
    matrices: Columns


def bound_batch(data: Any, settings: Settings) -> Batch:
    """Raises NoRows if no row with a target is left."""
    if isinstance(data, WithMatrices):
        data = bind(data.columns, settings.keywords | data.matrices)
    dataset = Dataset(data, settings.keywords, partial=True, pools=not settings.every)
    dataset = dataset.serving(settings.metrics, [list(settings.under("by").values())])
    if not settings.has_targets:
        raise NoRows("The rows have no targets.", dataset.dropped)
    if settings.under("by"):
        dataset.expect_groups()
    whole, groups = dataset.grouped(), _group_columns(dataset, settings)
    return batch_of(dataset, whole.grouped(groups) if groups else whole, settings)


def batch_of(dataset: Dataset, frame: Frame, settings: Settings) -> Batch:
    """The keys of the `frame` are the `by` columns of the settings."""
    task, wanted = plan(dataset.problem, settings.metrics)
    sharing: dict[SummaryName, list[Wanted]] = {}
    of_classes = task == "classification" and dataset.problem.has_one_target
    read = [part for asked in wanted for part in asked.plain_parts]
    for asked in [*read, *(_for_confusion(dataset) if of_classes else [])]:
        if asked.reads == SCORES and asked.model in dataset.models.scores:
            dataset.models.scores[asked.model].require_exact_as_float()
        for component in components_of(asked, dataset.problem):
            sharing.setdefault(SummaryName.of(component), []).append(component)
        if isinstance(asked.metric.statistic, EachClass):
            dataset.require_inputs(asked.model, asked.reads)
            dataset.models.probabilities[asked.model].by_class()
    clusters = list(dataset.binding.under("cluster").values())
    has_parts = any(
        isinstance(asked.metric.statistic, Composite) or asked.operands for asked in wanted
    )
    pairs = len(dataset.problem.models) > 1 or has_parts
    return Batch(dataset, frame, task, sharing, clusters, pairs)


def state_of(data: Any, earlier: State, salt: str, is_keyed: bool) -> State:
    """Without a key, `salt` is only the batch's place, so its rows also seed its random draws."""
    try:
        batch = bound_batch(data, earlier.settings)
        # Buckets of rows pair the summaries, and Poisson weights make replicates.
        draws_at_random = not batch.clusters and (batch.pairs or earlier.settings.bootstrap)
        if is_keyed or not draws_at_random:
            state = summarised(batch, earlier, salt)
        else:
            draw = _seed_of(f"{salt} {_fingerprint(batch.dataset)}") % 2**64
            state = replace(summarised(batch, earlier, str(draw)), draws=frozenset([draw]))
    except NoRows as nothing:
        state = State(earlier.settings, dropped=nothing.dropped)
    if earlier.settings.every:
        state = state.merge(state_of_predictions(data, earlier.settings))
    rows = data.columns if isinstance(data, WithMatrices) else data
    items = ItemKeys.of_rows(rows, earlier.settings)
    return state.merge(State(earlier.settings, items=items)) if items else state


def _fingerprint(dataset: Dataset) -> str:
    """Some rows are enough, since a merge deals with states that drew alike."""
    size = dataset.grouped().design.size
    rows = np.arange(0, size, 1 + size // _FINGERPRINTED_ROWS)
    columns = dataset.binding.telling_columns(every_label=False)[:_FINGERPRINTED_COLUMNS]
    hashes = stable_hashes([column.at(rows) for column in columns])
    return f"{size} {hashlib.sha256(hashes.tobytes()).hexdigest()}"


def _seed_of(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest())


def state_of_predictions(data: Any, settings: Settings) -> State:
    """It has only their distributions, over the rows with a target and those without."""
    try:
        binding = bind(data, settings.keywords, keeps_targets=False)
        dataset = Dataset(binding, settings.keywords, partial=True)
    except NoRows:
        return State(settings)
    keys, times = list(_group_columns(dataset, settings).values()), _times(dataset, settings)
    distributions = Distributions.of_predictions(dataset, keys, times_of(times), settings)
    return State(settings, distributions=distributions)


def summarised(batch: Batch, earlier: State, salt: str, by_unit: bool = True) -> State:
    """`salt` is unlike that of any other batch, and makes its random draws its own."""
    dataset, task, settings = batch.dataset, batch.task, earlier.settings
    seed = _seed_of(f"{settings.bootstrap and settings.bootstrap.seed} {salt}")
    templates = _templates(batch, settings.retention)
    if earlier.contents:
        templates |= earlier.contents.by_group.summaries
    groups = Segments(list(batch.frame.keys.values()), batch.frame.design.rows_per_group)
    require_room(groups, templates, settings)  # before their memory is spent
    by_group = _table(batch, batch.frame, groups, templates, seed)
    require_room(groups, by_group.summaries, settings)  # now that their classes are known
    dataset.require_present()
    contents = Contents(
        task,
        StoredFacts.in_rows(dataset.models, task, settings),
        by_group,
        _by_unit(batch, earlier, by_group.summaries, seed) if by_unit else None,
        _by_calendar(batch, earlier, by_group.summaries) if by_unit else None,
    )
    distributions = None
    if settings.every and task == "classification" and dataset.problem.has_one_target:
        keys = list(_group_columns(dataset, settings).values())
        classes = {TARGETS: Distribution.of_column(dataset.models.facts.truth, keys, dataset)}
        distributions = Distributions(task, classes, NO_TIMES)
    return State(settings, contents, dataset.dropped, distributions=distributions)


def _templates(batch: Batch, retention: Retention) -> Summaries:
    """The batch's summaries, empty. A model's classes, or its labels, share its room."""
    problem, templates = batch.dataset.problem, {}
    retention = retention._replace(weighted=batch.frame.design.weighted)
    for name, sharing in batch.sharing.items():
        statistics = [component.metric.statistic for component in sharing]
        shares = 1 if name.label is None else len(problem.outputs)
        if isinstance(statistics[0].reduce, OneClass):
            shares = len(problem.classes)
        allowed = retention._replace(most_scores=retention.most_scores // shares)
        templates[name] = summary_type(sharing[0]).empty(statistics, allowed)
    return templates


def _table(
    batch: Batch, frame: Frame, segments: Segments, templates: Summaries, seed: int = 0
) -> Table:
    """The `frame` has a group for each of the `segments`."""

    def summarise(name: SummaryName) -> Mergeable[Statistic]:
        statistics = [component.metric.statistic for component in batch.sharing[name]]
        return templates[name].of_batch(frame.items(batch.sharing[name][0]), statistics, seed)

    # Binned scores are counted on one thread, so summaries go side by side if that fills the cores.
    names, design = list(batch.sharing), frame.design
    summaries = run(summarise, names, in_parallel=len(names) >= thread_count())
    by_name = dict(zip(names, summaries, strict=True))
    return Table(segments, by_name, design.weighted, design.weight_scale)


def _of_units(
    batch: Batch,
    earlier: State,
    by_group: Summaries,
    rows: Frame,
    columns: list[Encoded],
    buckets: int = 0,
) -> Table:
    """The first of the `columns` has the rows' groups, and the others their units or `buckets`."""
    settings, so_far = earlier.settings, earlier.contents and earlier.contents.by_unit
    segment, (its_group, *unit_keys) = ranked_together(columns)
    keys = [*(key.take(its_group) for key in batch.frame.keys.values()), *unit_keys]
    segments = Segments(keys, np.bincount(segment, rows.design.count).astype(float))
    most_buckets = so_far.buckets if so_far and (buckets or batch.clusters) else 0
    segments, places, fitting = within_budget(segments, buckets, most_buckets, by_group, settings)
    groups = np.empty(len(segments), np.int64)
    groups[places] = numbers_in(its_group)
    templates = {
        name: by_group[name].ready_for_units(empty, groups, fitting > 0)
        for name, empty in _templates(batch, settings.unit_retention).items()
    }
    segment = segment if fitting == buckets else places.astype(np.uint32)[segment]
    by_segment = rows.in_groups(Codes(segment, {NUMBER: numbers_array(np.arange(len(groups)))}))
    return replace(_table(batch, by_segment, segments, templates), buckets=fitting)


def _numbered(codes: Any, size: int) -> Encoded:
    return Encoded(codes, np.arange(size), np.arange(size))


def _as_given(frame: Frame, units: Sequence[Column] = ()) -> tuple[Frame, list[Encoded]]:
    """Its rows before they were grouped, which spares gathering, and their groups and units."""
    rows, design = frame.ungrouped or frame, frame.design.unsorted or frame.design
    group = design.group_of_row if design.groups > 1 else np.zeros(design.size, np.uint8)
    of_units = [column.at(rows.design.origins).encoded for column in units]
    return rows, [_numbered(group, design.groups), *of_units]


def _by_calendar(batch: Batch, earlier: State, by_group: Summaries) -> Table | None:
    if not (settings := earlier.settings).every or not settings.calendar_unit:
        return None
    units = units_into_period(clock_times(_times(batch.dataset, settings)), settings.every)
    if not units.any():
        return None
    return _of_units(batch, earlier, by_group, *_as_given(batch.frame, [Column("time", units)]))


def _by_unit(batch: Batch, earlier: State, by_group: Summaries, seed: int) -> Table | None:
    summarise = partial(_of_units, batch, earlier, by_group)
    if earlier.settings.clustering == "Serial":
        ranks_in_time(*batch.clusters)  # refuses what has no order in time
    if batch.clusters:
        return summarise(*_as_given(batch.frame, batch.clusters))
    if not batch.pairs:
        return None
    blocks = (summarise(*block, ROW_BUCKETS) for block in _in_random_buckets(batch.frame, seed))
    return reduce(lambda a, b: Table.of_units([a, b], by_group, earlier.settings), blocks)


def _in_random_buckets(frame: Frame, seed: int) -> Iterator[tuple[Frame, list[Encoded]]]:
    """Each row in a bucket of its own drawing, and so each of the rows that a count stands for."""
    (frame, (group,)), generator = _as_given(frame), np.random.default_rng(seed)
    if frame.design.count is None:
        buckets = generator.integers(ROW_BUCKETS, size=frame.design.size, dtype=np.uint32)
        yield frame, [group, _numbered(buckets, ROW_BUCKETS)]
        return
    counts = frame.design.count.astype(np.int64)
    block_of_row = np.minimum(counts, ROW_BUCKETS).cumsum() // _PIECES_AT_ONCE
    for block in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(block_of_row)) + 1):
        rows, buckets, count = _pieces(block, counts, generator)
        pieces = frame.take(rows, np.array([0, len(rows)]))
        pieces = replace(pieces, design=replace(pieces.design, count=count))
        yield pieces, [group._replace(codes=group.codes[rows]), _numbered(buckets, ROW_BUCKETS)]


def _pieces(rows: Array, counts: Array, generator: np.random.Generator) -> tuple[Array, ...]:
    """Their rows, buckets and counts. A small count is written out, and a large one shared."""
    small, large = rows[counts[rows] <= ROW_BUCKETS], rows[counts[rows] > ROW_BUCKETS]
    single = small.repeat(counts[small])
    shares = generator.multinomial(counts[large], np.full(ROW_BUCKETS, 1 / ROW_BUCKETS))
    row, bucket = np.nonzero(shares)
    return (
        np.append(single, large[row]),
        np.append(generator.integers(ROW_BUCKETS, size=len(single)), bucket),
        np.append(np.ones(len(single)), shares[row, bucket]),
    )


def _group_columns(dataset: Dataset, settings: Settings) -> dict[str, Column]:
    by = settings.under("by")
    columns = dataset.binding.further("by", {name: by[name] for name in settings.groups} or None)
    if settings.every:
        columns[PERIOD] = period_starts(_times(dataset, settings), settings.every)
    return columns


def _times(dataset: Dataset, settings: Settings) -> Column:
    (times,) = dataset.binding.further("time", settings.under("by")[PERIOD]).values()
    times.require_present()
    return times


def _for_confusion(dataset: Dataset) -> list[Wanted]:
    """The counts at the threshold cost little, and stay exact when the scores are binned."""
    wanted = []
    for model in dataset.problem.models:
        with suppress(InputError):
            dataset.require_inputs(model, CLASSES)
            wanted.append(Wanted(model, NAMED["accuracy"], CLASSES))
    return wanted
