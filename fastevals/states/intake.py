"""Boiling one batch of rows down to a state."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals.binding.binding import NoRows, bind, bind_predictions
from fastevals.binding.inputs import CLASSES, SCORES
from fastevals.binding.problem import Problem
from fastevals.columns.column import Column
from fastevals.columns.hashing import stable_hashes
from fastevals.columns.keywords import Columns
from fastevals.columns.periods import clock_times, period_starts, times_of, units_into_period
from fastevals.columns.slots import NO_BATCHES_OF
from fastevals.design.independent import ONLY_POISSON
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.frame import Frame
from fastevals.inference.plan import Wanted, plan
from fastevals.metrics._catalogue import NAMED
from fastevals.runtime.pool import run, thread_count
from fastevals.states.by_unit import ByUnit, Summaries
from fastevals.states.dealing import Dealt, at_random, by_cluster
from fastevals.states.distributions import NO_TIMES, Distribution, Distributions
from fastevals.states.roles import Kept, Role, kept_forms
from fastevals.states.seen import TARGETS, Seen
from fastevals.states.segments import Segments
from fastevals.states.settings import PERIOD, NeedsRows, Settings
from fastevals.states.state import Contents, State
from fastevals.summaries.base import Statistic
from fastevals.summaries.merging import Mergeable, Retention
from fastevals.summaries.moments.merged import MergedMoments
from fastevals.summaries.rankings.one_vs_rest import EachClass

_FINGERPRINTED_ROWS, _FINGERPRINTED_COLUMNS = 4096, 8


def require_servable(settings: Settings) -> None:
    """Refuse, before any rows, whatever the settings alone show to be wrong."""
    if settings.takes_values and not settings.slots:
        return
    if not settings.has_targets and not settings.every:
        raise InputError(
            "y_true is needed: the name of the column of targets. Only a state with time and every "
            "can do without, to show how the predictions shift."
        )
    problem = Problem(settings.slots, settings.keywords, Seen.assumed(settings), partial=True)
    if not settings.has_targets:
        return
    if any(metric.of_all_labels for metric in settings.metrics or []):
        raise NeedsRows(NO_BATCHES_OF.format("Several labels or outputs"))
    wanted = plan(problem, settings.metrics).wanted
    types = {kept.summary_type for each in wanted for kept in kept_forms(each, problem)}
    options, pooled = settings.bootstrap, MergedMoments in types or settings.retention.weighted
    if options and options.scheme == "multinomial" and pooled and not settings.clustered:
        raise NeedsRows(ONLY_POISSON)


class Batch(NamedTuple):
    """Bound rows by group, with the metrics that each of a state's summaries must serve."""

    dataset: Dataset
    frame: Frame
    task: str
    sharing: dict[Role, list[Kept]]


@dataclass(frozen=True)
class WithMatrices:
    """Named `columns`, and `matrices` that take the place of their keywords' names."""

    columns: dict[str, Any]
    matrices: Columns


def bound_batch(data: Any, settings: Settings) -> Batch:
    """Raises NoRows if no row with a target is left."""
    if isinstance(data, WithMatrices):
        data = bind(data.columns, settings.keywords | data.matrices)
    dataset = Dataset(data, settings.keywords, partial=True)
    if not settings.has_targets:
        raise NoRows("The rows have no targets.", dataset.dropped)
    task, wanted = plan(dataset.problem, settings.metrics)
    sharing: dict[Role, list[Kept]] = {}
    for each in [*wanted, *(_for_confusion(dataset) if task == "classification" else [])]:
        if each.reads == SCORES and each.model in dataset.models.scores:
            dataset.models.scores[each.model].require_exact_as_float()
        for kept in kept_forms(each, dataset.problem):
            sharing.setdefault(kept.role, []).append(kept)
        if isinstance(each.metric.statistic, EachClass):
            dataset.require_inputs(each.model, each.reads)
            dataset.models.probabilities[each.model].by_class()
    return Batch(dataset, _by_group(dataset, settings), task, sharing)


def state_of(data: Any, earlier: State, salt: str, is_keyed: bool) -> State:
    """Without a key, `salt` is only the batch's place, so its rows also seed its random draws."""
    try:
        batch = bound_batch(data, earlier.settings)
        if is_keyed or not _draws_at_random(earlier.settings):
            state = summarised(batch, earlier, salt)
        else:
            draw = _seed_of(f"{salt} {_fingerprint(batch.dataset)}") % 2**64
            state = replace(summarised(batch, earlier, str(draw)), draws=frozenset([draw]))
    except NoRows as nothing:
        state = State(earlier.settings, dropped=nothing.dropped)
    return (
        state.merge(state_of_predictions(data, earlier.settings)) if state.settings.every else state
    )


def _draws_at_random(settings: Settings) -> bool:
    """Buckets of rows pair the models, and Poisson weights make replicates."""
    return not settings.clustered and (len(settings.models) > 1 or bool(settings.bootstrap))


def _fingerprint(dataset: Dataset) -> str:
    """Some rows are enough, since a merge deals with states that drew alike."""
    size = dataset.grouped().design.size
    rows = np.arange(0, size, 1 + size // _FINGERPRINTED_ROWS)
    columns = list(dataset.binding.lone_columns.values())[:_FINGERPRINTED_COLUMNS]
    hashes = stable_hashes([column.at(rows) for column in columns])
    return f"{size} {hashlib.sha256(hashes.tobytes()).hexdigest()}"


def _seed_of(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest())


def state_of_predictions(data: Any, settings: Settings) -> State:
    """It has only their distributions, over the rows with a target and those without."""
    try:
        dataset = Dataset(
            bind_predictions(data, settings.keywords), settings.keywords, partial=True
        )
    except NoRows:
        return State(settings)
    keys, times = list(_group_columns(dataset, settings).values()), _times(dataset, settings)
    distributions = Distributions.of_predictions(dataset, keys, times_of(times), settings)
    return State(settings, distributions=distributions)


def summarised(batch: Batch, earlier: State, salt: str, by_unit: bool = True) -> State:
    """`salt` is unlike that of any other batch, and makes its random draws its own."""
    (dataset, frame, task, _), settings = batch, earlier.settings
    seed = _seed_of(f"{settings.bootstrap and settings.bootstrap.seed} {salt}")
    templates = _templates(batch, settings.retention)
    if earlier.contents:
        templates |= earlier.contents.summaries
    summaries = _summaries(batch, frame, templates, seed)
    dataset.require_present()
    contents = Contents(
        task,
        Seen.in_rows(dataset.models, task, settings),
        Segments(list(frame.keys.values()), frame.design.rows_per_group),
        frame.design.weight_scale,
        summaries,
        _by_unit(batch, earlier, summaries, seed) if by_unit else None,
        _by_calendar(batch, settings, summaries) if by_unit else None,
    )
    if not settings.every or task != "classification":
        return State(settings, contents, dataset.dropped)
    keys = list(_group_columns(dataset, settings).values())
    classes = {TARGETS: Distribution.of_column(dataset.models.truth, keys, dataset)}
    return State(
        settings, contents, dataset.dropped, distributions=Distributions(task, classes, NO_TIMES)
    )


def _templates(batch: Batch, retention: Retention) -> Summaries:
    """An empty summary for each role."""

    def empty(sharing: list[Kept]) -> Mergeable[Statistic]:
        # A model's classes share its allowance.
        shares = 1 if sharing[0].label is None else len(batch.dataset.problem.classes)
        allowed = retention._replace(most_scores=retention.most_scores // shares)
        return sharing[0].summary_type.empty(_statistics(sharing), allowed)

    return {role: empty(sharing) for role, sharing in batch.sharing.items()}


def _statistics(sharing: list[Kept]) -> list[Statistic]:
    return [kept.wanted.metric.statistic for kept in sharing]


def _summaries(batch: Batch, frame: Frame, templates: Summaries, seed: int) -> Summaries:
    def summarise(role: Role) -> Mergeable[Statistic]:
        statistics = _statistics(batch.sharing[role])
        items = frame.items(batch.sharing[role][0].wanted)
        return templates[role].of_batch(items, statistics, seed)

    # Binned scores are counted on one thread, so summaries go side by side if that fills the cores.
    roles = list(batch.sharing)
    summaries = run(summarise, roles, in_parallel=len(roles) >= thread_count())
    return dict(zip(roles, summaries, strict=True))


def _of_units(batch: Batch, settings: Settings, by_group: Summaries, dealt: Dealt) -> ByUnit:
    templates = {
        role: by_group[role].fitted_for_units([empty], dealt.bucketed)[0]
        for role, empty in _templates(batch, settings.unit_retention).items()
    }
    summaries = _summaries(batch, dealt.frame, templates, seed=0)  # units keep no replicates
    return ByUnit(dealt.segments, summaries, dealt.bucketed, dealt.frame.design.weight_scale)


def _by_calendar(batch: Batch, settings: Settings, by_group: Summaries) -> ByUnit | None:
    if not settings.every or not settings.calendar_unit:
        return None
    units = units_into_period(clock_times(_times(batch.dataset, settings)), settings.every)
    if not units.any():
        return None
    dealt = by_cluster(batch.frame, [Column("time", units)], bucketed=False)
    return _of_units(batch, settings, by_group, dealt)


def _by_unit(batch: Batch, earlier: State, by_group: Summaries, seed: int) -> ByUnit | None:
    settings, earlier_units = earlier.settings, earlier.contents and earlier.contents.by_unit
    summarise = partial(_of_units, batch, settings, by_group)
    if clusters := list(batch.dataset.binding.under("cluster").values()):
        bucketed = bool(earlier_units and earlier_units.bucketed)
        return summarise(by_cluster(batch.frame, clusters, bucketed))
    if len(batch.dataset.problem.models) == 1:
        return None
    blocks = map(summarise, at_random(batch.frame, seed))
    return reduce(lambda a, b: ByUnit.merge([a, b], by_group, settings), blocks)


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


def _by_group(dataset: Dataset, settings: Settings) -> Frame:
    whole, groups = dataset.grouped(), _group_columns(dataset, settings)
    return whole.grouped(groups) if groups else whole


def _for_confusion(dataset: Dataset) -> list[Wanted]:
    """The counts at the threshold cost little, and stay exact when the scores are binned."""
    wanted = []
    for model in dataset.problem.models:
        with suppress(InputError):
            dataset.require_inputs(model, CLASSES)
            wanted.append(Wanted(model, NAMED["accuracy"], CLASSES))
    return wanted
