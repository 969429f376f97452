"""The public handle on a state."""

import os
import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Literal, Unpack

import numpy as np

from fastevals._errors import InputError, listing
from fastevals.binding.binding import MOST_ROWS
from fastevals.binding.shape import together_by
from fastevals.columns.keywords import Columns, ValueKeywords, names_columns
from fastevals.columns.slots import Slot
from fastevals.evidence.base import Accumulated
from fastevals.inference.options import Interval
from fastevals.metrics._lookup import Metrics, are_of_sums_alone, definitions_of
from fastevals.reading.batches import batches_of
from fastevals.reading.paths import paths_of
from fastevals.runtime.progress import reporting_to
from fastevals.states.buffer import Buffer, columns_in_memory, copies_if_small, may_wait
from fastevals.states.file import from_bytes, to_bytes
from fastevals.states.intake import require_servable, state_of
from fastevals.states.lineage import Lineage, loaded, saved
from fastevals.states.pile import Pile
from fastevals.states.settings import Settings, clustering_of, require_grouped, settings_of
from fastevals.states.state import State
from fastevals.states.values import (
    as_batch,
    require_servable_by_some_values,
    settings_for,
    values_by_slot,
)

MOST_SCORES = 1_000_000


class Accumulator(Accumulated):
    """A small state that takes rows a batch at a time, and merges exactly with others.

    Every verb that takes predictions takes it in their place, except `subsample`.

    Args:
        metrics: Those that the state must be able to give. By default, the usual ones.
        by: The names of one or more columns, whose groups are kept apart.
        time, every: The name of a column of dates, and the periods to keep apart for `drift`.
            With these, `y_true` may be left out, and the state then serves only `.shift`.
        interval: The results' default. A `Bootstrap` of mean losses must be given here.
        max_scores: The most cells of scores for each model, shared among the groups.
            Past it, scores are binned, and results say so with a bound on their error.
        **columns: The keywords of `Predictions`, with columns given by name. Without any
            name, `update` takes the values.

    >>> import fastevals as fe
    >>> total = fe.Accumulator(y_true="y", y_score="p")
    >>> total.update({"y": [0, 0, 1] * 50, "p": [0.1, 0.2, 0.3] * 50}, key="monday")
    >>> total.update({"y": [0, 1, 1] * 50, "p": [0.4, 0.8, 0.9] * 50}, key="tuesday")
    >>> total.save("week.arrow")
    >>> fe.evaluate(fe.Accumulator.load("week.arrow"))["roc_auc"]
    0.889 [0.848, 0.920]
    >>> epoch = fe.Accumulator(metrics=["roc_auc"])
    >>> epoch.update(y_true=[0, 1, 1], y_score=[0.2, 0.9, 0.4])
    >>> epoch.rows
    3
    >>> epoch.reset()
    """

    __module__ = "fastevals"
    _text_options: Columns
    _buffer: Buffer | None

    def __init__(
        self,
        *,
        metrics: Metrics = None,
        by: Any = None,
        time: str | None = None,
        every: Literal["hour", "day", "week", "month", "year"] | None = None,
        interval: Interval = "analytic",
        max_scores: int = MOST_SCORES,
        **columns: Unpack[Columns],
    ) -> None:
        is_of_sums = are_of_sums_alone(columns, definitions_of(metrics))
        takes_values = not names_columns({**columns, "by": by}) and time is None and not is_of_sums
        settings = settings_of(
            columns, metrics, by, interval, max_scores, takes_values, time, every
        )
        (require_servable_by_some_values if takes_values else require_servable)(settings)
        if not takes_values:
            require_grouped(settings)
        self._lock = threading.Lock()
        self._text_options = {"encoding": columns.get("encoding"), "escape": columns.get("escape")}
        self._start_from(State(settings), [])

    @classmethod
    def _holding(cls, state: State, lineages: Sequence[Lineage] = ()) -> "Accumulator":
        accumulator = cls.__new__(cls)
        accumulator._lock, accumulator._text_options = threading.Lock(), {}
        accumulator._start_from(state, lineages)
        return accumulator

    def _start_from(self, state: State, lineages: Sequence[Lineage]) -> None:
        self._pile, self._lineages, self._buffer = Pile(state), list(lineages), None
        self._places, self._has_own_id = count(), False

    @property
    def _settings(self) -> Settings:
        return self._pile.first.settings

    @property
    def _state(self) -> State:
        with self._lock:
            return self._merged()

    def _shared(self) -> tuple[State, list[Lineage]]:
        """For a copy or a merge, from which later rows will tell this accumulator apart."""
        with self._lock:
            state, self._has_own_id = self._merged(), False
            return state, self._lineages

    def _merged(self) -> State:
        """Of all the rows, those that were waiting too. The caller holds the lock."""
        self._flush()
        if self._pile.later:
            with np.errstate(all="ignore"):
                self._pile = Pile(self._pile.merged())
        return self._pile.first

    def _flush(self) -> None:
        """The caller holds the lock."""
        state, buffer = self._pile.first, self._buffer
        if buffer and buffer.rows:
            data = buffer.columns(state.settings.slots)
            with np.errstate(all="ignore"), reporting_to(None):
                self._count(state_of(data, state, self._next_place(state), False))
            self._buffer = buffer.emptied()

    def _next_place(self, so_far: State) -> str:
        """A salt that no other update of this state has, and that every run gives alike."""
        return f"{sum(so_far.draws)}/{next(self._places)}"

    def _count(self, added: State) -> None:
        """The caller holds the lock."""
        # Only a save must tell copies that went on apart. Otherwise one id serves them all.
        is_marked = self._has_own_id if self._lineages else bool(self._pile.first.ids)
        if not added.keys and not is_marked:
            added = replace(added, ids=frozenset([uuid.uuid4().hex]))
        elif self._pile.first.draws:
            # Any state that has these rows has the earlier ones too, whose id and draws mark all.
            added = replace(added, draws=frozenset())
        self._pile = self._pile.accepting(added)
        self._lineages = [lineage.adding(added) for lineage in self._lineages]
        self._has_own_id |= bool(added.ids)

    def update(
        self,
        batch: Any = None,
        *,
        key: Any = None,
        encoding: str | None = None,
        escape: str | None = None,
        **values: Unpack[ValueKeywords],
    ) -> None:
        """Count a batch of rows: all of them or, after an error, none.

        An item or a query must have all its rows, from every model, in one update.

        Args:
            batch: A frame, a dict of columns, a reader or files, if the Accumulator has column
                names.
            key: A name for the batch. One that was already counted is refused, here and in a merge.
            encoding, escape: Those of these text files. A saved or merged state does not keep the
                ones that it was made with.
            **values: In place of `batch`, arrays under the keywords of `Predictions` and `by`. They
                may be reused at once. Every update has the keywords and models of the first.
        """
        settings = self._settings
        columns = _columns_of(batch, values, settings)
        if values:
            settings = _clustered_by(values.get("cluster"), settings)
        # A key seeds its own rows' random draws, so they are not summarised with others.
        can_wait = key is None and may_wait(settings, columns)
        if copies := copies_if_small(columns) if can_wait else None:
            with self._lock:
                if self._buffer and self._buffer.take(copies):
                    return
        if values:
            settings = settings_for(columns, settings)
        key = None if key is None else str(key)
        added = State(settings, keys=frozenset([] if key is None else [key]))
        self._pile.require_new(added.keys)
        with np.errstate(all="ignore"), reporting_to(None):
            keywords = settings.keywords | {
                "encoding": encoding or self._text_options.get("encoding"),
                "escape": escape or self._text_options.get("escape"),
            }
            batch = as_batch(values, columns, settings) if values else batch
            whole = {"rows": MOST_ROWS} if together_by(keywords) else {}  # so that no item is cut
            with batches_of(batch, keywords, settings.under("by") or None, **whole) as batches:
                added = self._summary_of(batches, added, key)
            with self._lock:
                self._flush()
                self._count(added)
                # With copies of its columns, batches like this one may wait.
                self._buffer = (
                    Buffer.like(copies, self._pile) if copies and added.contents else None
                )

    def _summary_of(self, batches: Iterable[Any], added: State, key: str | None) -> State:
        with self._lock:
            self._flush()
            so_far = self._pile.first
        continues = so_far.contents and so_far.settings.slots == added.settings.slots
        salt, pile = self._next_place(so_far) if key is None else key, Pile(added)
        for number, batch in enumerate(batches):
            earlier = so_far if continues and not pile.first.contents else pile.first
            pile = pile.accepting(state_of(batch, earlier, f"{salt}/{number}", key is not None))
        return pile.merged()

    def reset(self) -> None:
        """Forget the rows and their keys, and keep what the Accumulator was made with."""
        with self._lock:
            self._start_from(State(self._settings.before_values()), [])

    def merge(self, *others: "Accumulator") -> "Accumulator":
        """A new accumulator of the rows of this one and the `others`, which have its settings.

        >>> import fastevals as fe
        >>> first, second = fe.Accumulator(), fe.Accumulator()
        >>> first.update(outcome=[0, 1])
        >>> second.update(outcome=[1, 1, 1])
        >>> first.merge(second).rows
        5
        """
        for other in others:
            if not isinstance(other, Accumulator):
                raise InputError(
                    f"merge takes accumulators, not {type(other).__name__}. "
                    "Use Accumulator.load for a state file, and update for rows."
                )
        with np.errstate(all="ignore"):
            parts = [accumulator._shared() for accumulator in (self, *others)]
            merged = State.merge(*(state for state, _ in parts))
            merged.require_plain_classes()
            return self._holding(merged, Lineage.of_merge(parts))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state file. Whatever happens, `path` holds the old file or the new, whole.

        Rows that other writers have added to it since it was loaded or saved here are kept, and
        this accumulator gains them too. A file that is not a state is never replaced.
        """
        with self._lock, np.errstate(all="ignore"):
            state, self._lineages = saved(self._merged(), self._lineages, path)
            self._buffer = self._buffer if state is self._pile.first else None
            self._pile, self._has_own_id = Pile(state), False

    @classmethod
    def load(cls, path: Any) -> "Accumulator":
        """Read the state file at `path`, or merge those of a glob, a folder or a list."""
        if not (paths := paths_of(path)):
            raise InputError(f"load takes the path of a state file, not {type(path).__name__}.")
        with np.errstate(all="ignore"):
            return cls._holding(*loaded(paths))

    @property
    def keys(self) -> frozenset[str]:
        """The keys of the batches counted so far."""
        return frozenset().union(*(state.keys for state in self._pile.states))

    @property
    def models(self) -> list[str]:
        """The models' names."""
        contents = self._pile.first.contents
        return list((contents and contents.facts.models) or self._settings.models)

    @property
    def rows(self) -> int:
        """The number of rows counted so far."""
        with self._lock:
            in_buffer = self._buffer.rows if self._buffer else 0
            return self._pile.first.rows + self._pile.rows + in_buffer

    @property
    def dropped(self) -> int:
        """The number of rows left out as missing or ignored."""
        return sum(state.dropped for state in self._pile.states)

    def __repr__(self) -> str:
        counted = f"{self.rows:,} rows, {self.dropped:,} dropped"
        return f"<Accumulator of {listing(self.models) or 'no model yet'}: {counted}>"

    def __deepcopy__(self, _: Any = None) -> "Accumulator":
        return self.merge()

    __copy__ = __deepcopy__

    def __getstate__(self) -> bytes:
        return to_bytes(self._state)

    def __setstate__(self, data: bytes) -> None:
        self.__dict__ = self._holding(from_bytes(data, "The pickled state")).__dict__


def _columns_of(batch: Any, values: Mapping[str, Any], settings: Settings) -> dict[Slot, Any]:
    """An update's columns as the user gave them, if they are in memory."""
    columns = values_by_slot(values, settings) if values else columns_in_memory(batch, settings)
    if settings.takes_values and (batch is not None or not values):
        raise InputError(
            "This Accumulator has no column names, so update takes only values, as in "
            "update(y_true=y, y_score=p). For frames and files, give the Accumulator the names "
            "of y_true and of y_pred, y_score or y_proba, or a formula of sums."
        )
    return columns


def _clustered_by(cluster: Any, settings: Settings) -> Settings:
    """The first update of values settles how the clusters are related."""
    if (clustering := clustering_of(cluster)) == settings.clustering:
        return settings
    if not settings.slots:
        return replace(settings, clustering=clustering)
    raise InputError(
        f"Only some updates have cluster=fe.{clustering or settings.clustering}. Give every "
        "update the same keywords, or call reset() to start again."
    )
