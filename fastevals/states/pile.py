"""Merging states as they come, in time that grows only as their number does."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from fastevals.states.state import State, require_no_key

# In numbers held. A state's objects and its part in a merge cost as much as the second.
_LEAST_SIZE_TO_MERGE, _SIZE_OF_AN_EMPTY_STATE = 1 << 21, 1 << 12


@dataclass(frozen=True)
class Pile:
    """A state, and `later` ones that wait until they outweigh it, so that it is seldom copied.

    `size` and `rows` are the totals of those that wait.
    """

    first: State
    later: tuple[State, ...] = ()
    size: int = 0
    rows: int = 0

    @classmethod
    def of(cls, states: Iterable[State]) -> "Pile":
        remaining = iter(states)
        return reduce(cls.adding, remaining, cls(next(remaining)))

    @property
    def states(self) -> tuple[State, ...]:
        return self.first, *self.later

    def merged(self) -> State:
        return self.first.merge(*self.later) if self.later else self.first

    def adding(self, state: State) -> "Pile":
        """What a merge would refuse may be refused only later."""
        size = self.size + state.size + _SIZE_OF_AN_EMPTY_STATE
        if size > max(self.first.size, _LEAST_SIZE_TO_MERGE):
            return Pile(self.first.merge(*self.later, state))
        return Pile(self.first, (*self.later, state), size, self.rows + state.rows)

    def accepting(self, state: State) -> "Pile":
        """What a merge would refuse is refused now: only a state that is sure to merge waits."""
        self.require_new(state.keys)
        if self.first.is_like(state) and state.rows <= self.room:
            for earlier in self.states if state.items else ():
                if earlier.items and state.items:
                    earlier.items.require_apart(state.items, state.settings)
            return self.adding(state)
        (merged := self.first.merge(*self.later, state)).require_plain_classes()
        return Pile(merged)

    @property
    def room(self) -> float:
        """So many more rows are sure to be within the limits."""
        return self.first.room - self.rows

    def require_new(self, keys: frozenset[str]) -> None:
        if keys and not all(keys.isdisjoint(state.keys) for state in self.states):
            require_no_key(keys & frozenset().union(*(state.keys for state in self.states)))
