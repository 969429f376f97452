"""Every shape keeps the catalogue's laws, and works with every verb or is refused with a reason."""

import numpy as np
import pandas as pd
import pytest

import fastevals as fe
from tests.checks import assert_close, nonempty
from tests.samples import assert_alike, assert_same, numbers
from tests.shapes.cases import SHAPES, UNITS

each_shape = pytest.mark.parametrize("name", SHAPES)
DESIGNS = [{}, {"sample_weight": "weight"}, {"count": "count"}, {"cluster": "cluster"}]
each_design = pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "".join(design))


def ask(verb, name, table=None, **options):
    shape = SHAPES[name]
    options = {"metrics": shape.metrics} | shape.columns | options
    return verb(shape.table if table is None else table, **options)


def smooth(name):
    return [metric for metric in SHAPES[name].metrics if not metric.startswith(("median", "quant"))]


@each_shape
@each_design
def test_row_order_does_not_matter(name, design):
    shuffled = SHAPES[name].table.sample(frac=1, random_state=0)
    assert_same(ask(fe.evaluate, name, shuffled, **design), ask(fe.evaluate, name, **design))


@each_shape
@each_design
def test_each_group_equals_that_group_alone(name, design):
    table, grouped = SHAPES[name].table, numbers(ask(fe.evaluate, name, by="site", **design))
    alone = [numbers(ask(fe.evaluate, name, table[table["site"] == k], **design)) for k in (0, 1)]
    assert_close(grouped, np.vstack(alone), 1e-9, 1e-12)


@each_shape
def test_a_count_equals_repeated_units(name):
    table = SHAPES[name].table
    copies = [
        table[table["count"] > k].assign(unit=lambda t, k=k: t["unit"] + k * UNITS)
        for k in range(3)
    ]
    assert_alike(ask(fe.evaluate, name, count="count"), ask(fe.evaluate, name, pd.concat(copies)))


@each_shape
def test_errors_match_numerical_influence_values(name):
    table, options = SHAPES[name].table, {"sample_weight": "weight", "metrics": smooth(name)}

    def values(cluster, factor):
        weight = table["weight"] * np.where(table["cluster"] == cluster, factor, 1)
        report = ask(fe.evaluate, name, table.assign(weight=weight), interval=None, **options)
        return numbers(report, ["value"])[:, 0]

    effects = np.array([(values(k, 1 + 1e-6) - values(k, 1 - 1e-6)) / 2e-6 for k in range(12)])
    errors = numbers(ask(fe.evaluate, name, cluster="cluster", **options), ["std_error"])[:, 0]
    assert_close(errors, np.sqrt((effects**2).sum(axis=0) * 12 / 11), 1e-6)
    gaps = np.subtract(*np.hsplit(effects, 2)[::-1])
    paired = numbers(ask(fe.compare, name, cluster="cluster", **options), ["std_error"])[:, 0]
    assert_close(paired, np.sqrt((gaps**2).sum(axis=0) * 12 / 11), 1e-6)


@pytest.mark.slow
@each_shape
@each_design
@pytest.mark.parametrize("verb", [fe.evaluate, fe.compare])
def test_the_bootstrap_agrees_with_the_closed_form(name, design, verb):
    options = {"metrics": smooth(name), **design}
    closed, drawn = (
        ask(verb, name, interval=i, **options) for i in ("analytic", fe.Bootstrap(800))
    )
    assert_alike(drawn, closed, ["value"])
    assert_alike(drawn, closed, ["std_error"], rtol=0.25)


@each_shape
def test_a_period_equals_its_rows_alone(name):
    table = SHAPES[name].table
    periods = ask(fe.drift, name, time="day", every="day")
    alone = [numbers(ask(fe.evaluate, name, rows)) for _, rows in table.groupby("day")]
    assert_close(numbers(periods), np.vstack(alone), 1e-9, 1e-12)
    if name == "queries":
        with pytest.raises(fe.InputError, match="which queries do not have"):
            _ = periods.shift
    else:
        assert set(periods.shift.to_arrow()["model"].to_pylist()) >= {"a", "b"}


@pytest.mark.slow
@each_shape
def test_the_whole_is_its_own_subsample_and_tells_a_sample_size(name):
    options = {"metrics": smooth(name)}
    whole = ask(fe.subsample, name, fractions=[1], repeats=1, **options)
    assert_alike(whole, ask(fe.evaluate, name, **options), ["value", "std_error"])
    for row in nonempty(ask(fe.sample_size, name, margin=0.01, **options).to_arrow().to_pylist()):
        assert row["rows"] > UNITS


@each_shape
@pytest.mark.parametrize("verb", [fe.sweep, fe.confusion, fe.calibration])
def test_verbs_of_one_target_work_or_say_why_not(name, verb):
    table, columns, _ = SHAPES[name]
    if name in ("long", "logits"):
        assert len(verb(table, positive=1, **columns))
    else:
        with pytest.raises(fe.InputError, match="needs one target and one prediction a row"):
            verb(table, **columns)


@each_shape
@each_design
def test_a_state_gives_what_the_rows_do(name, design, tmp_path):
    table, columns, _ = SHAPES[name]
    total = fe.Accumulator(metrics=smooth(name), **columns, **design)
    for _, rows in table.groupby(table["unit"] // 30):
        total.update(rows)
    total.save(tmp_path / "state")
    expected = ask(fe.evaluate, name, metrics=smooth(name), **design)
    if name in ("labels", "outputs") and "cluster" not in design:  # from random buckets of rows
        assert_alike(fe.evaluate(tmp_path / "state"), expected, ["value"])
        assert_alike(fe.evaluate(tmp_path / "state"), expected, ["std_error"], rtol=0.2)
    else:
        assert_same(fe.evaluate(tmp_path / "state"), expected)
    assert_alike(
        fe.compare(total), ask(fe.compare, name, metrics=smooth(name), **design), ["value"]
    )


@each_shape
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_what_the_frame_does(name, suffix, tmp_path):
    getattr(SHAPES[name].table, f"to_{suffix}")(path := tmp_path / f"rows.{suffix}", index=False)
    assert_same(ask(fe.evaluate, name, path, by="site"), ask(fe.evaluate, name, by="site"))


@each_shape
def test_drift_on_a_long_file_gives_what_the_frame_does(name, tmp_path, monkeypatch):
    SHAPES[name].table.to_parquet(path := tmp_path / "rows.parquet")
    options = {"time": "day", "every": "day", "metrics": smooth(name)}
    expected = ask(fe.drift, name, **options)
    monkeypatch.setattr("fastevals.studies._subject.MOST_ROWS_READ_WHOLE", 10)
    periods = ask(fe.drift, name, path, **options)
    assert_alike(periods, expected, ["value", "lower", "change"], rtol=1e-6)
    if name != "queries":
        assert_alike(periods.shift, expected.shift, ["value"])


@each_shape
def test_a_long_file_gives_what_the_frame_does(name, tmp_path, monkeypatch):
    SHAPES[name].table.to_parquet(path := tmp_path / "rows.parquet")
    expected = [ask(verb, name, metrics=smooth(name)) for verb in (fe.evaluate, fe.compare)]
    monkeypatch.setattr("fastevals.studies._subject.MOST_ROWS_READ_WHOLE", 10)
    for verb, of_rows in zip((fe.evaluate, fe.compare), expected, strict=True):
        assert_alike(ask(verb, name, path, metrics=smooth(name)), of_rows, rtol=1e-6)


@each_shape
def test_any_number_of_threads_gives_the_same_bits(name):
    one, two = (numbers(ask(fe.evaluate, name, threads=threads)) for threads in (1, 2))
    assert_close(one, two, rtol=0)
