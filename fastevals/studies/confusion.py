"""Which classes get mixed up?"""

from collections.abc import Sequence
from typing import Any, Literal, Unpack, get_args

import numpy as np
import pyarrow as pa

from fastevals._arrow import taken, text_array
from fastevals._errors import require_choice
from fastevals._types import Array
from fastevals.binding.classes import label_array
from fastevals.columns.keywords import Columns
from fastevals.evidence.base import Groups
from fastevals.inference.plan import plan
from fastevals.results.call import recorded
from fastevals.results.confusion import CellPlaces, Confusion
from fastevals.studies._running import running
from fastevals.studies._subject import open_evidence
from fastevals.studies._tidy import context_of, with_keys
from fastevals.summaries.counts.cells import FN, FP, TP
from fastevals.summaries.counts.summary import Counts
from fastevals.summaries.recentred import resolutions

Normalize = Literal["true", "pred", "all", "row", "column", "total"]
_ALIASES = {"row": "true", "column": "pred", "total": "all"}
_RESERVED = ("true", "predicted", "count", "share", "label", "tp", "fp", "fn", "tn")


@recorded
def confusion(
    data: Any = None,
    *,
    normalize: Normalize | None = None,
    by: Any = None,
    threads: int | None = None,
    **columns: Unpack[Columns],
) -> Confusion:
    """How often each true class is predicted as each class. Weights count at the scale given.

    Args:
        normalize: Divide by each "true" class ("row"), each "pred" class ("column"), or "all" rows
            ("total").
        data, by, threads, columns: As for `evaluate`.

    >>> import fastevals as fe
    >>> fe.confusion(y_true=[0, 0, 1, 1], y_score=[0.2, 0.6, 0.7, 0.9], normalize="true").matrix
    array([[0.5, 0.5],
           [0. , 1. ]])
    """
    if normalize is not None:
        require_choice("normalize", normalize, get_args(Normalize))
    over = normalize and _ALIASES.get(normalize, normalize)
    with running(threads):
        evidence, accuracy, _ = open_evidence(data, columns, "accuracy", by)
        evidence.problem.require_one_target("confusion")
        planned, groups = plan(evidence.problem, accuracy), evidence.grouped(by)
        models = {m.model: resolutions(m.summary)[0] for m in groups.measures(planned.wanted)}
        labels = {model: counts.classes.labels for model, counts in models.items()}
        table, cells = _table(groups, labels, [_cells(counts, over) for counts in models.values()])
        per_class, _ = _table(groups, labels, list(map(_per_class, models.values())))
        layout = CellPlaces(labels, cells["true"], cells["predicted"], over)
        return Confusion(table, context_of(evidence, groups, planned, table), layout, per_class)


def _amounts(counts: Counts, mass: Array) -> Array:
    """Whole numbers of rows, or weights at the scale given."""
    design = counts.design
    return mass.astype(np.int64) if design.weight is None else mass * design.weight_scale


def _cells(counts: Counts, over: str | None) -> dict[str, Array]:
    matrix = counts.confusion
    group, true, predicted = matrix.cells.group, matrix.cells.true, matrix.cells.predicted
    mass, table = matrix.mass[:, 0], matrix.table[..., 0]  # the rows are the only replicate
    columns = {"group": group, "true": true, "predicted": predicted}
    columns["count"] = _amounts(counts, mass)
    if over == "true":
        columns["share"] = mass / (table[TP] + table[FN])[group, true]
    elif over == "pred":
        columns["share"] = mass / (table[TP] + table[FP])[group, predicted]
    elif over == "all":
        columns["share"] = mass / matrix.total[group, 0]
    return columns


def _per_class(counts: Counts) -> dict[str, Array]:
    codes = counts.classes.real
    table = counts.confusion.table[..., 0][:, :, codes]  # (tp, fp, fn, tn) by groups by classes
    group, place = np.indices(table.shape[1:]).reshape(2, -1)
    tp, fp, fn, tn = _amounts(counts, table).reshape(4, -1)
    return {"group": group, "label": codes[place], "tp": tp, "fp": fp, "fn": fn, "tn": tn}


def _table(
    groups: Groups, labels: dict[str, Sequence[Any]], of_models: list[dict[str, Array]]
) -> tuple[pa.Table, dict[str, Array]]:
    """The models' columns in order of group: as a table with names, and as they were coded."""
    model = np.repeat(np.arange(len(labels)), [len(columns["group"]) for columns in of_models])
    codes = {name: np.concatenate([part[name] for part in of_models]) for name in of_models[0]}
    order = np.argsort(codes["group"], kind="stable")
    model, codes = model[order], {name: values[order] for name, values in codes.items()}
    all_labels = label_array([label for classes in labels.values() for label in classes])
    first_label = np.cumsum([0, *map(len, labels.values())])[model]
    columns = {"model": taken(text_array(list(labels)), model), **codes}
    for name in codes.keys() & {"true", "predicted", "label"}:
        columns[name] = taken(all_labels, first_label + codes[name])
    return with_keys(groups.keys, columns.pop("group"), columns, _RESERVED), codes
