"""The laws of every summary that merges."""

import numpy as np
import pytest

from fastevals.design.design import pooled_design
from fastevals.evidence.dataset import Dataset
from fastevals.evidence.grouping import Codes
from fastevals.metrics._lookup import definitions_of
from fastevals.summaries.merging import LEFT_OUT, Destination, Part, Retention
from tests.checks import assert_close
from tests.samples import columns

CASES = {
    "mcc": "classes",
    "average_precision": "scores",
    "r2": "numbers",
    "max_error": "numbers",
    "ece(10)": "scores",
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_batches_merge_with_the_empty_summary_and_are_stored_whole(name, weighted):
    statistic, rows = definitions_of(name)[0].statistic, columns(CASES[name])
    size = len(rows["y_true"])
    frame = Dataset(None, rows | ({"sample_weight": 1.0 + np.arange(size) % 3} if weighted else {}))
    frame, retention = frame.grouped(), Retention(10**6, weighted, by_unit=False)
    inputs = frame.inputs("model", statistic.reads)
    empty, parts = statistic.mergeable.empty([statistic], retention), []
    for batch in np.array_split(np.arange(size), 3):
        design = frame.design.take(batch, np.array([0, len(batch)]))
        summary = empty.of_batch(statistic.items_of(inputs.take(batch), design), [statistic], 0)
        parts.append(Part(summary, np.zeros(1, int)))

    destination = Destination(pooled_design(np.array([float(size)]), weighted, 1.0))
    merged = empty.merge([Part(empty, np.zeros(0, int)), *parts], destination)
    stored = merged.stored()
    flat = stored._replace(arrays={key: array.ravel() for key, array in stored.arrays.items()})
    restored = empty.restored(flat, destination.design, retention)
    direct = statistic.summarise(statistic.items_of(inputs, frame.design), [statistic])
    for summary in (merged, restored):
        assert_close(summary.value(statistic), direct.value(statistic), rtol=1e-12)
        if influence := direct.influence(statistic):
            variance = summary.influence(statistic).spread().variance
            assert_close(variance, influence.spread().variance, rtol=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_a_merge_regroups_segments_and_leaves_some_out(name):
    statistic, rows = definitions_of(name)[0].statistic, columns(CASES[name])
    segment, places = np.arange(len(rows["y_true"])) % 4, np.array([1, LEFT_OUT, 0, 1])

    def items_in(groups):
        frame = Dataset(None, rows).grouped().in_groups(Codes.of_numbers(groups, 4))
        return statistic.items_of(frame.inputs("model", statistic.reads), frame.design)

    empty = statistic.mergeable.empty([statistic], Retention(10**6, False, by_unit=False))
    part, items = (
        Part(empty.of_batch(items_in(segment), [statistic], 0), places),
        items_in(places[segment]),
    )
    merged = empty.merge([part], Destination(items.design.of_groups()))
    assert_close(merged.value(statistic), statistic.summarise(items, [statistic]).value(statistic))
