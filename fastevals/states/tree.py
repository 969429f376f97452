"""Merging any number of states, with few of them in memory."""

from collections.abc import Iterable

from fastevals.states.state import State

_BRANCHES = 10


def merged_as_tree(states: Iterable[State]) -> State:
    """At most `_BRANCHES` states wait at each level, and a cell is copied once for each level."""
    levels: list[list[State]] = []  # each state is the merge of _BRANCHES of the level before
    for state in states:
        for level in levels:
            level.append(state)
            if len(level) < _BRANCHES:
                break
            state = State.merge(*level)
            level.clear()
        else:
            levels.append([state])
    return State.merge(*(state for level in reversed(levels) for state in level))
