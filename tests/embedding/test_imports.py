"""A job loads what it runs, and little else."""

import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from fastevals.metrics._catalogue import CATALOGUE
from fastevals.metrics._lookup import USUAL, definition_of
from tests.embedding import hosts

OTHER_WORK = {
    "pandas",
    "matplotlib",
    "pyarrow.dataset",
    "rich.console",
    "fastevals.states",
    "fastevals.passes.passes",
    "fastevals.reading.text",
    "fastevals.results.plots.estimates",
    "fastevals.studies.compare",
    "fastevals.binding.queries",
    "fastevals.inference.bootstrap",
    "fastevals.metrics._catalogue",
    "fastevals.summaries.rankings.tallied",
}
NOT_FOR_AN_AUC = {
    "pyarrow.compute",
    "scipy",
    "fastevals.binding.outputs",
    "fastevals.design.clusters",
    "fastevals.summaries.counts.summary",
    "fastevals.summaries.moments.summary",
}


def test_a_job_loads_only_what_it_needs(tmp_path):
    file = tmp_path / "rows.parquet"
    pq.write_table(pa.table(hosts.columns(500)), file)
    keywords = {"y_true": "yes", "y_score": "score"}
    for options in ({}, {"by": "class"}, {"y_score": None, "y_true": "amount", "y_pred": "guess"}):
        fe.evaluate(file, **keywords | options)  # so that the child has nothing to compile
    program = f"""
        import contextlib, io, json, sys

        def note(stage):
            print(json.dumps([stage, list(sys.modules)]))

        import fastevals as fe
        note("import")
        file, keywords = {str(file)!r}, {keywords!r}
        report = fe.evaluate(file, metrics="roc_auc", **keywords)
        repr(report), report["roc_auc"].value, report.to_dict(), report.format("sd")
        from fastevals.cli import main
        with contextlib.redirect_stdout(io.StringIO()):
            flags = "--y-true yes --y-score score --metric roc_auc".split()
            assert main(["evaluate", file, *flags]) == 0
        note("auc")
        fe.evaluate(file, y_true="amount", y_pred="guess").get("mse")
        report = fe.evaluate(file, by="class", **keywords)
        repr(report.check("roc_auc > 0.5")), report.get("brier", group=1), report._repr_html_()
        for suffix in ("csv", "json", "md", "parquet", "arrow"):
            report.write({str(tmp_path / "report.")!r} + suffix)
        note("defaults")
    """
    lines = hosts.finish(hosts.start(program)).splitlines()
    loaded = {stage: set(modules) for stage, modules in map(json.loads, lines)}
    ours = {name for name in loaded["import"] if name.startswith(("fastevals.", "numpy"))}
    assert ours == {"fastevals._lazy", "fastevals._version"}
    assert "fastevals.summaries.rankings.summary" in loaded["auc"]
    assert loaded["auc"] & (OTHER_WORK | NOT_FOR_AN_AUC) == set()
    assert loaded["defaults"] & OTHER_WORK == set()


@pytest.mark.parametrize("package", [fe, fe.metrics])
def test_every_public_name_is_listed_and_found(package):
    assert [name for name in dir(package) if name[0] != "_"] == sorted(package.__all__)
    for name in set(package.__all__) - {"datasets", "metrics"}:
        thing = getattr(package, name)
        assert thing.__name__ == name
        assert pickle.loads(pickle.dumps(thing)) is thing
    with pytest.raises(AttributeError, match="no attribute 'evalute'"):
        package.evalute  # noqa: B018


def test_a_usual_metric_is_the_one_in_the_catalogue():
    names = [name for task in USUAL.values() for family in task.values() for name in family]
    for name in [*names, "mean"]:
        assert definition_of(name) is CATALOGUE[name]
