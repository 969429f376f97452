"""Bradley and Terry's strengths by Newton's method, and the reasons why there may be none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.kernels.battles import PairSums, pair_sums, solved, summed_products
from fastevals.kernels.coding.codes import joined
from fastevals.studies.ratings.battles import Arena, Battles, matrix_of

_MOST_STEPS = 60
# In logits. Newton's method squares its error, so a step this short leaves only rounding.
_LAST_STEP = 1e-7
# A control must keep this share of its square once the other columns are taken out of it.
_LEAST_OWN_SHARE = 1e-8
_ROUNDING = 1e-9


class _Slopes(NamedTuple):
    """By group: minus the log likelihood, and the likelihood's gradient and curvature."""

    loss: Array
    gradient: Array
    curvature: Array

    def plus(self, later: "_Slopes") -> "_Slopes":
        return _Slopes(*map(add, self, later))


@dataclass(frozen=True)
class Fit:
    """`coefficients` are groups by the models' strengths and then the controls' slopes, in logits.

    `entered` is groups by models, and marks those that have a battle.
    """

    coefficients: Array
    curvature: Array
    entered: Array

    def response(self, scores: Array) -> Array:
        """How the coefficients move for these scores. Both are groups by coefficients by any."""
        return self.solved(scores)[0]

    def solved(self, scores: Array) -> tuple[Array, Array]:
        """With the share of its curvature that each control has to itself.

        Only differences of strength count. So the best known model stays where it is, as do those
        without a battle, and the others' moves are then centred.
        """
        (groups, models), matrices = self.entered.shape, self.curvature.copy()
        diagonal = np.einsum("gii->gi", matrices)
        diagonal[np.arange(groups), diagonal[:, :models].argmax(axis=1)] *= 2
        diagonal[:, :models] += ~self.entered
        moves, pivots = solved(matrices, scores)
        entered, strengths = self.entered[..., None], moves[:, :models]
        strengths -= entered * strengths.sum(1, keepdims=True) / entered.sum(1, keepdims=True)
        return moves, (pivots / diagonal)[:, models:]


def residuals(matrix: Any, share: Array, coefficients: Array) -> tuple[Array, Array, Array]:
    """The left model's share less its chance, that chance, and the right model's."""
    odds = np.exp((matrix @ coefficients.ravel()).clip(-700, 700))
    of_right = 1 / (1 + odds)
    of_left = odds * of_right  # 1 less the other would lose a long shot's digits
    return share * of_right - (1 - share) * of_left, of_left, of_right


def _slopes(matrix: Any, group: Array, share: Array, mass: Array, coefficients: Array) -> _Slopes:
    residual, of_left, of_right = residuals(matrix, share, coefficients)
    losses = -mass * (share * np.log(of_left) + (1 - share) * np.log(of_right))
    return _Slopes(
        np.bincount(group, losses, len(coefficients)),
        ((mass * residual) @ matrix).reshape(coefficients.shape),
        summed_products(matrix, mass * of_left * of_right, coefficients.shape[1]),
    )


def _slopes_of_batch(coefficients: Array, battles: Battles) -> _Slopes:
    group = battles.rows.group_of_row
    return _slopes(battles.matrix, group, battles.share, battles.mass, coefficients)


def table_of_pairs(arena: Arena) -> PairSums:
    groups, models = arena.shape

    def of_batch(battles: Battles) -> Array:
        group = battles.rows.group_of_row if groups > 1 else None
        pair, pairs = joined((group, groups), (battles.left, models), (battles.right, models))
        return pair_sums(pair, pairs, battles.share, battles.weight, battles.design.count)

    return PairSums(*arena.fold(of_batch, add, "Counting wins").reshape(-1, groups, models, models))


def by_model(by_pair: Array) -> Array:
    """Totals over both sides."""
    return np.asarray(by_pair.sum(axis=-1) + by_pair.sum(axis=-2))


def fitted(arena: Arena, pairs: PairSums) -> Fit:
    """The table of pairs is enough, unless there are controls. Then each step takes a pass."""
    entered = by_model(pairs.battles) > 0
    _require_finite_strengths(arena, pairs, entered)
    # The sides do not matter here, so every two models make one row.
    mass, wins = pairs.w + pairs.w.swapaxes(1, 2), pairs.wy + (pairs.w - pairs.wy).swapaxes(1, 2)
    matrix = matrix_of(arena.shape, *(met := np.nonzero(np.triu(mass))))
    of_pairs = partial(_slopes, matrix, met[0], wins[met] / mass[met], mass[met])
    fit = _newton(arena, of_pairs, np.zeros(arena.shape), entered)
    if not arena.controls:
        return fit

    def of_battles(coefficients: Array) -> _Slopes:
        return arena.fold(partial(_slopes_of_batch, coefficients), _Slopes.plus, "Fitting")

    _require_varied_controls(arena)
    start = np.pad(fit.coefficients, [(0, 0), (0, len(arena.controls))])
    return _newton(arena, of_battles, start, entered)


def _newton(
    arena: Arena, slopes_at: Callable[[Array], _Slopes], start: Array, entered: Array
) -> Fit:
    coefficients, slopes, models = start, slopes_at(start), entered.shape[1]
    # A control's slope counts by the logits that it adds to a usual battle.
    diagonal, logits = np.einsum("gii->gi", slopes.curvature), np.ones(start.shape)
    logits[:, models:] = np.sqrt(diagonal[:, models:] / diagonal[:, :models].sum(1, keepdims=True))
    stride, unsettled = np.ones((len(start), 1)), np.ones(len(start), bool)
    for number in range(_MOST_STEPS):
        moves, own_shares = Fit(coefficients, slopes.curvature, entered).solved(
            slopes.gradient[..., None]
        )
        if (tangled := ~(own_shares > _LEAST_OWN_SHARE)).any():
            if not number:
                _refuse_control(arena, tangled, "follows from the models and the other controls")
            unsettled = tangled.sum(axis=1) > 0
            break
        step = moves[..., 0]
        unsettled = ~(np.abs(step * logits).max(axis=1) < _LAST_STEP)
        if not unsettled.any():
            return Fit(coefficients + step, slopes.curvature, entered)
        # A step that overshoots is not taken, and the next is half as long.
        tried = slopes_at(coefficients + stride * step)
        gained = tried.loss <= slopes.loss * (1 + _ROUNDING)
        coefficients = np.where(gained[:, None], coefficients + stride * step, coefficients)
        for kept, new in zip(slopes, tried, strict=True):
            kept[gained] = new[gained]
        stride = np.where(gained[:, None], 1, stride / 2)
    cause = "The weights are too unequal. Trim them."
    if start.shape[1] > models:
        cause = "The controls tell for certain who wins some battles. Leave out the one that does."
    raise InputError(f"No finite ratings fit best{arena.place(int(unsettled.argmax()))}. {cause}")


def _refuse_control(arena: Arena, faulty: Array, fault: str) -> None:
    """`faulty` is groups by controls."""
    group, control = np.argwhere(faulty)[0]
    raise InputError(
        f"The control {arena.controls[control]!r} {fault}{arena.place(group)}, so its effect "
        "cannot be told apart. Leave it out. A control should vary between two models' battles, "
        "as the left answer's length less the right one's does."
    )


def _require_varied_controls(arena: Arena) -> None:
    shape = arena.shape[0], len(arena.controls)

    def extremes(battles: Battles) -> Array:
        """The greatest value, and minus the least."""
        found, starts = np.full((2, *shape), -np.inf), battles.design.offsets[:-1]
        signed = np.array([battles.controls, np.negative(battles.controls)])
        found[:, battles.rows.groups] = np.maximum.reduceat(signed, starts, axis=2).swapaxes(1, 2)
        return found

    outer: Callable[[Array, Array], Array] = np.maximum
    greatest, minus_least = arena.fold(extremes, outer, "Checking the controls")
    if (constant := greatest == -minus_least).any():
        _refuse_control(arena, constant, "is constant")
    if (extreme := np.abs(np.log10(np.maximum(greatest, minus_least))) > 100).any():
        name = arena.controls[np.argwhere(extreme)[0, 1]]
        raise InputError(f"The control {name!r} is too large or too small to square. Rescale it.")


def _require_finite_strengths(arena: Arena, pairs: PairSums, entered: Array) -> None:
    """They exist if a chain of wins or ties leads from each model to each other (Ford, 1957)."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    scored = (pairs.wy > 0) | (pairs.wy < pairs.w).swapaxes(1, 2)
    (group, winner, loser), models = np.nonzero(scored), entered.shape[1]
    ends = group * models + winner, group * models + loser
    links = coo_array((np.ones(len(group)), ends), shape=(entered.size, entered.size)).tocsr()
    for connection in ("weak", "strong"):
        camps = connected_components(links, connection=connection)[1].reshape(entered.shape)
        first = np.take_along_axis(camps, entered.argmax(axis=1)[:, None], axis=1)
        if (split := (entered & (camps != first)).any(axis=1)).any():
            at = int(split.argmax())
            _refuse_camps(arena, at, np.where(entered[at], camps[at], -1), scored[at])


def _refuse_camps(arena: Arena, group: int, camps: Array, scored: Array) -> None:
    """Name the smallest camp that never wins against the others, or never loses to them."""
    allied = camps[:, None] == camps
    across = scored & ~allied
    wins, loses = ((allied & across.any(axis=axis)).any(axis=1) for axis in (1, 0))
    model = np.where((camps >= 0) & ~(wins & loses), allied.sum(axis=1), np.inf).argmin()
    names, place = arena.named(allied[model]), arena.place(group)
    if not wins[model] and not loses[model]:
        raise InputError(
            f"No chain of battles links {names} to the other models{place}, so they have no "
            "common scale. Add battles between them, or rate them apart."
        )
    raise InputError(
        f"{names} {'won' if wins[model] else 'lost'} every battle against the other models{place}, "
        "so no finite rating fits. Add battles until one goes the other way or is a tie, or leave "
        "those battles out."
    )
