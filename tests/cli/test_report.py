import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastevals as fe
from tests.checks import nonempty

LATE = "--y-true late --y-score p_logistic --y-score p_boosted --missing drop"


class Page(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], {}
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.setdefault(self.tags[-1] if self.tags else "", []).append(data.strip())

    def under(self, tag):
        return list(filter(None, self.texts.get(tag, [])))

    @property
    def pictures(self):
        images = (a.partition(",")[2] for a in self.addresses if a.startswith("data:image"))
        return [ElementTree.fromstring(base64.b64decode(image)) for image in images]


def test_the_page_holds_the_verbs_numbers_and_needs_no_network(command):
    status, out, _ = command(f"report FLIGHTS {LATE} --cluster date --by origin --time date")
    page = Page()
    assert (status, out) == (0, "")
    assert page.under("h2")[0] == "p_boosted is better than p_logistic on roc_auc."
    assert page.under("b") == [
        *("Metrics", "Comparison", "Curves", "Calibration", "Confusion", "Worst slices"),
        *("By origin", "Drift", "Shift", "What was evaluated"),
    ]
    assert page.tags.count("details") == page.tags.count("summary") == 10
    rows = fe.Predictions(
        fe.datasets.flights(),
        y_true="late",
        y_score=["p_logistic", "p_boosted"],
        cluster="date",
        missing="drop",
    )
    for result in (
        fe.evaluate(rows),
        fe.compare(rows),
        fe.evaluate(rows, metrics="roc_auc", by="origin"),
        fe.drift(rows, time="date", every="month", metrics="roc_auc"),
    ):
        assert all(
            interval in " ".join(page.under("td")) for interval in nonempty(intervals(result))
        )
    assert len(page.pictures) == 7
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert not re.search(r"url\(|@import", "".join(page.under("style")))


def intervals(result):
    brackets = re.findall(r"\[\S+, \S+\]", str(result))
    assert brackets
    return brackets


@pytest.mark.parametrize(
    ("flags", "sections"),
    [
        ("--y-true delay --y-pred delay_linear --missing drop", ["Metrics", "Errors"]),
        (
            "--y-true status --y-pred status_boosted --every 5000",
            ["Metrics", "Confusion", "Drift", "Shift"],
        ),
        ("--y-true status --y-pred status_boosted --metric accuracy", ["Metrics", "Confusion"]),
        ("--y-score p_boosted --time date --missing drop", ["Shift"]),
    ],
)
def test_the_sections_follow_the_columns(command, flags, sections):
    assert command(f"report FLIGHTS {flags}")[0] == 0
    assert Page().under("b")[:-1] == sections


def test_what_is_left_out_is_named_on_the_page_and_explained_to_the_programmer(command):
    _, _, err = command("report FLIGHTS --y-true late --y-score delay_linear --missing drop")
    assert "Confusion" not in Page().under("b")
    assert "Left out of this page: Confusion." in Page().under("p")
    (reason,) = re.findall("Confusion is left out: (.*threshold.*)", err)
    assert reason not in " ".join(Page().under("p"))


@pytest.mark.parametrize(
    ("limit", "status", "result"), [(0.6, 0, "Met"), (0.8, 1, "Not met"), (0.69, 3, "Not proven")]
)
def test_a_gate_gives_its_status_and_the_page_is_written(command, limit, status, result):
    line = "report FLIGHTS --y-true late --y-score p_boosted --missing drop"
    found, out, err = command(line, "--require", f"roc_auc>={limit}")
    assert (found, out, Page().under("b")[0]) == (status, "", result)
    assert f"{result}. roc_auc must be at least {limit}: p_boosted has 0.687" in err


@pytest.mark.parametrize(("rule", "status"), [("mean > 0.1", 2), ("mean > 0.9", 1)])
def test_only_a_failed_gate_outranks_a_page_that_cannot_be_written(command, rule, status):
    Path("taken").touch()
    line = "report FLIGHTS --outcome late --missing drop -o taken/page.html --require"
    assert command(line, rule)[0] == status


def test_logs_are_named_as_the_origin(command):
    logs = Path(__file__).parents[1] / "logs" / "trec"
    files = str(logs / "new.run"), "--qrels", str(logs / "qrels.txt")
    assert command("report --from trec", *files)[0] == 0
    assert Page().under("p")[-1].startswith("From new.run,")


def test_without_matplotlib_there_are_tables_and_a_warning(command, monkeypatch):
    monkeypatch.setattr("fastevals.studies.report.verb.find_spec", lambda _: None)
    status, _, err = command(f"report FLIGHTS {LATE}")
    assert (status, Page().pictures, Page().tags.count("table")) == (0, [], 3)
    assert "fastevals: warning: The report has no pictures" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by orgin", "Did you mean 'origin'"),
        ("--time carrier", "not an ISO date"),
        ("--baseline p_bosted", "Did you mean 'p_boosted'"),
        ("--metric roc_au", "Did you mean 'roc_auc'"),
        ("--require roc_auc", "Cannot read the rule"),
        ("--require roc_au>0.5", "Did you mean 'roc_auc'"),
        ("-o report.pdf", "'.html'"),
    ],
)
def test_bad_input_writes_no_page(command, flags, message):
    status, _, err = command(f"report FLIGHTS {LATE} {flags}")
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in err


def test_names_stay_text_in_the_page_and_its_pictures(command):
    script, model, labels = "<script>x</script>", '"><b>m', ["$a_$", "<i>", "&lt;"] * 9
    pq.write_table(pa.table({"y": labels, model: labels[::-1], script: labels}), "rows.parquet")
    line = "report rows.parquet --y-true y --y-pred"
    assert command(line, model, "--by", script, "--title", script)[0] == 0
    page = Page()
    assert not {"script", "i"} & set(page.tags)
    assert page.tags.count("b") == page.tags.count("summary")
    assert page.under("h2")[0].startswith(model)
    assert page.under("h1") == [script]
    assert set(labels) <= set(page.under("td"))
    assert set(labels) <= set(page.pictures[0].itertext())


@pytest.mark.parametrize(
    ("by", "groups"), [(None, ["Worst slices", "By site"]), ([], [])], ids=["own", "pooled"]
)
def test_a_state_shows_its_groups_unless_they_are_pooled(by, groups, monkeypatch):
    monkeypatch.setattr("fastevals.studies.report.sections.Sections._pictures", lambda *_: [])
    state = fe.Accumulator(outcome="right", direction="higher", by="site")
    state.update({"right": [0, 1, 1] * 40, "site": ["a", "b"] * 60})
    sections = fe.report(state, by=by)._sections
    assert [section.heading for section in sections] == ["Metrics", *groups, "What was evaluated"]
    assert sections[0].tables[0].rows == fe.evaluate(state, by=[])._view(1).condensed().rows
