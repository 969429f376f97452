"""Several writers of one state file."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastevals as fe

load = fe.Accumulator.load


def state(*values):
    total = fe.Accumulator()
    for value in values:
        add(total, value)
    return total


def add(total, value, key=None):
    total.update(outcome=np.array([float(value)]), key=key)
    return total


def summed(total):
    """The values are powers of two, so their sum tells which were counted, and how often."""
    report = fe.evaluate(total)["mean"]
    return round(report.value * report.n)


@pytest.fixture
def path(tmp_path):
    state(2).save(tmp_path / "total.arrow")
    return tmp_path / "total.arrow"


@pytest.mark.parametrize("keys", [(None, None), ("a", "b"), ("a", None)])
def test_two_that_loaded_one_total_both_count(keys, path):
    first, second = add(load(path), 4, keys[0]), add(load(path), 8, keys[1])
    first.save(path)
    add(second, 16).save(path)
    assert summed(path) == summed(second) == 30
    add(first, 32).save(path)
    assert summed(path) == 62


def test_merges_count_whichever_side_the_total_is_on(path):
    state(4).save(other := path.with_name("other.arrow"))
    merges = [load([other, path]), state(8).merge(load(path)), load(path).merge(state(16))]
    for merged in merges:
        merged.save(path)
    assert summed(path) == 30


def test_a_link_and_a_backup_lead_back_to_the_total(path):
    (link := path.with_name("link.arrow")).symlink_to(path)
    slow = add(load(link), 4)
    slow.save(path.with_name("backup.arrow"))
    add(load(path), 8).save(path)
    slow.save(path)
    assert summed(path) == 14


def test_checkpoints_keep_what_was_merged_in_between(tmp_path):
    running = state(2)
    running.save(path := tmp_path / "running.arrow")
    load(path).merge(state(4)).save(path)
    for _ in range(30):
        add(running, 8, key=str(running.rows))
    running.save(path)
    assert summed(path) == 6 + 30 * 8


def test_rows_that_the_file_has_gained_from_us_count_once(path):
    total, day = load(path), state(4)
    total.merge(day).save(path)
    total.merge(day, state(8)).save(path)
    assert summed(path) == 14


def test_copies_that_went_apart_on_shared_rows_are_refused(path):
    first = add(load(path), 4)
    second = add(copy.copy(first), 8)
    add(first, 16).save(path)
    with pytest.raises(fe.InputError, match="share a batch"):
        second.save(path)
    assert summed(path) == 22


def test_a_new_or_reset_state_starts_the_file_again(path):
    total = load(path)
    total.reset()
    add(total, 4).save(path)
    assert summed(path) == 4


def test_a_writer_does_not_undo_a_restart(path):
    writer, backup = add(load(path), 4), load(path)
    writer.save(path)
    state(8).save(theirs := path.with_name("theirs.arrow"))
    theirs.replace(path)  # as another process would
    with pytest.raises(fe.InputError, match="started again"):
        add(writer, 16).save(path)
    assert summed(path) == 8
    backup.save(path)
    assert summed(path) == 2


def test_states_that_never_loaded_a_file_replace_each_other(path):
    first = state(4)
    first.save(path)
    state(8).save(path)
    add(first, 16).save(path)
    assert summed(path) == 20


@pytest.mark.skipif(os.name == "nt", reason="takes no lock")
def test_writers_at_once(path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda power: add(load(path), 2**power).save(path), range(2, 14)))
    assert summed(path) == 2**14 - 2


def test_a_file_that_is_no_state_is_spared(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("y,p\n1,0.5\n")
    with pytest.raises(fe.InputError, match="not a state file"):
        state(2).save(rows)
    assert rows.read_text() == "y,p\n1,0.5\n"
