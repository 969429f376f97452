"""Text files as people save them give the clean file's result."""

import bz2
import csv
import gzip
import io
import json
import sys
import threading
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import feather

import fastevals as fe
from fastevals.reading.files import Files
from fastevals.studies import _subject
from tests.samples import assert_same

HEADER = ["id", "late", "score", "delay", "guess", "town", "kind", "seen"]
ROWS = [
    [
        k,
        k % 3 == 0,
        (k * 37 % 100 + 0.5) / 101,
        k * 0.75,
        float(k % 7),
        ["Zürich", "São Paulo"][k % 2],
        ["NA", "01", "1"][k % 3],
        ["NA", "01", "1"][k % 5 % 3],
    ]
    for k in range(40)
]
TABLE = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
CALLS = [
    {"y_true": "late", "y_score": "score", "by": "town"},
    {"y_true": "delay", "y_pred": "guess", "sample_weight": "score"},
    {"y_true": "kind", "y_pred": "seen"},
]


def lines(separator=",", cell=str, header=HEADER):
    return [separator.join(header), *(separator.join(map(cell, row)) for row in ROWS)]


def text(*arguments, end="\n", **options):
    return end.join(lines(*arguments, **options)) + end


def decimal_comma(value):
    return str(value).replace(".", ",")


def with_lines(*extra):
    clean = lines()
    return "\n".join([*extra, *clean[:9], *extra, *clean[9:], *extra])


def json_lines(end="\n", **extra):
    rows = (
        dict(zip(HEADER, row, strict=True)) | {key: pair[k % 2] for key, pair in extra.items()}
        for k, row in enumerate(ROWS)
    )
    return end.join(json.dumps(row, ensure_ascii=False) for row in rows)


def as_r_writes(separator, first_names=()):
    def cell(value):
        return f'"{value}"' if isinstance(value, str) else str(value).upper()

    rows = [[*first_names, *HEADER], *([str(k + 1), *row] for k, row in enumerate(ROWS))]
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


RECORDS = [dict(zip(HEADER, row, strict=True)) | {"note": ['}, "\\', {"a": []}]} for row in ROWS]
FORMS = {
    "write.csv.csv": as_r_writes(",", [""]),
    "write.table.txt": as_r_writes(" "),
    "write.table.csv": as_r_writes(","),
    "write.table.tsv": as_r_writes("\t"),
    "write.table without quotes.tsv": as_r_writes("\t").replace('"', ""),
    "array.json": json.dumps(RECORDS),
    "indented array.json.gz": gzip.compress(json.dumps(RECORDS, indent=2).encode()),
    "other fields are not finite.jsonl": json_lines(note=(float("nan"), -float("inf"))),
    "clean.csv": text(),
    "semicolons.csv": text(";"),
    "tabs.tsv": text("\t"),
    "tabs.csv": text("\t"),
    "bars.txt": text("|"),
    "decimal commas.csv": text(";", decimal_comma),
    "quoted decimal commas.csv": text(",", lambda value: f'"{decimal_comma(value)}"'),
    "byte-order mark.csv": "\ufeff" + text(),
    "windows.csv": text(end="\r\n"),
    "old mac.csv": text(end="\r"),
    "no last line end.csv": text().rstrip(),
    "blank rows.csv": with_lines("", "   "),
    "separator-only rows.csv": with_lines(",,,,,,,", ",,", " , , , , , , , ", '"","",,,,,,'),
    "title.csv": 'Scores für "late" flights; score, by town\nlate,,,\n\n' + text(),
    "separator hint.csv": "sep=;\r\n" + text(";", end="\r\n"),
    "spaces.csv": text(" , "),
    "spaces and quotes.csv": text(", ", '"{}"'.format, [f'"{name}"' for name in HEADER]),
    "capitals.CSV": text(header=[name.upper() for name in HEADER]),
    "TRUE and False.csv": text().replace("True", "TRUE"),
    "trailing separators.csv": text(end=",\n"),
    "only rows end in a separator.csv": text(end=",\n").replace(",\n", "\n", 1),
    "only the header ends in a separator.csv": text(";").replace("\n", ";\n", 1),
    "half an emoji.jsonl": json_lines(note=("a", "HALF")).replace("HALF", "\\ud83d"),
    "two lines in a name.csv": text(header=['"row\nid"', *HEADER[1:]]),
    "joined.csv": "\n".join([*lines()[:9], lines()[0], *lines()[9:]]),
    "rows.csv.gz": gzip.compress(text().encode()),
    "rows.tsv.bz2": bz2.compress(text("\t").encode()),
    "rows.jsonl": json_lines(),
    "windows.ndjson": "\ufeff" + json_lines("\r\n\r\n"),
    "other fields vary.jsonl": json_lines(note=(1, {"a": "b"})),
    "rows.jsonl.gz": gzip.compress(json_lines().encode()),
    "all at once.csv.gz": gzip.compress(
        ("\ufeffExport;;\r\n;;\r\n" + text(" ; ", decimal_comma, end="\r\n") + ";;;;;;;").encode()
    ),
}


@pytest.fixture(params=["whole", "in batches"], autouse=True)
def _reading(request, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr(_subject, "MOST_ROWS_READ_WHOLE", -1)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_tables_result(saved, name):
    for call in CALLS:
        assert_same(fe.evaluate(saved(FORMS[name], name), **call), fe.evaluate(TABLE, **call))


@pytest.mark.parametrize("name", ["decimal commas.csv", "rows.jsonl"])
def test_standard_input(monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS[name].encode())))
    assert_same(fe.evaluate("-", **CALLS[0]), fe.evaluate(TABLE, **CALLS[0]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["title.csv", "rows.jsonl"])
def test_other_encodings_must_be_named(saved, name, encoding):
    path = saved(FORMS[name].encode(encoding), name)
    assert_same(fe.evaluate(path, **CALLS[0], encoding=encoding), fe.evaluate(TABLE, **CALLS[0]))
    with pytest.raises(fe.InputError, match=r"not utf-8 text.*--encoding"):
        fe.evaluate(path, **CALLS[0])


@pytest.mark.parametrize(
    ("name", "start", "row"), [("a.csv", "y\n", "%s\n"), ("a.jsonl", "", '{"y": "%s"}\n')]
)
def test_a_late_decoding_error_names_the_option(saved, name, start, row):
    path = saved((start + row % ("a" * 99) * 12_000 + row % "é").encode("cp1252"), name)
    with pytest.raises(fe.InputError, match="encoding="):
        fe.evaluate(path, y_true="y", y_pred="y")


@pytest.mark.parametrize("encoding", ["klingon", "hex", 7])
def test_unknown_encodings(saved, encoding):
    with pytest.raises(fe.InputError, match="is not known"):
        fe.evaluate(saved(text()), **CALLS[0], encoding=encoding)


def test_a_row_with_only_other_columns_is_missing_and_not_blank(saved):
    path = saved(text() + "99,,,,,,,\n,,,,,,,\n")
    assert fe.evaluate(path, **CALLS[2], missing="drop").dropped == 1


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        ("1,234;1,000", "'1,234'.*1234 or 1.234"),
        ("1,234;0.5", "'1,234'"),
        ("1.234;0,5", "'1.234'"),
        ("1,234;2\n1.5;2\n0,5;2", "'1,234'"),
        ("1.234,5;0,5", "not a number.*thousands"),
        ("1,234;0,234", 1),
        ("1,234;1,234\n2,5;0,5", 1),
        ("1.234;0.234", 1),
        ("1,5E-1;1,15", 1),
    ],
)
def test_a_mark_before_three_digits_needs_other_numbers_to_explain_it(saved, rows, outcome):
    path, call = saved(f"y;p\n{rows}\n"), {"y_true": "y", "y_pred": "p", "metrics": "mae"}
    if isinstance(outcome, str):
        with pytest.raises(fe.InputError, match=outcome):
            fe.evaluate(path, **call)
    else:
        assert fe.evaluate(path, **call)["mae"].value == pytest.approx(outcome)


def test_a_title_above_one_column_is_not_split_into_names(saved):
    assert fe.evaluate(saved("The loss by row\nloss\n1\n4\n"), outcome="loss")["mean"].value == 2.5


def test_commas_in_labels_and_groups_stay(saved):
    path = saved("y;g\n1,2;1,000\n1,2,3;2,000\nx;2,000\n")
    cells = fe.confusion(path, y_true="y", y_pred="y", by="g").to_arrow()
    assert set(cells["g"].to_pylist()) == {"1,000", "2,000"}
    assert set(cells["true"].to_pylist()) == {"1,2", "1,2,3", "x"}


def test_ambiguous_dates_are_refused(saved):
    with pytest.raises(fe.InputError, match=r"03/04/2013.*year-month-day"):
        fe.drift(saved("y,day\n1,03/04/2013\n"), y_true="y", y_pred="y", time="day", every="day")


def test_the_exact_name_wins_and_two_near_ones_are_refused(saved):
    path = saved("y,Y,pp,PP\n1,0,1,0\n")
    assert fe.evaluate(path, y_true="Y", y_pred="PP", metrics="accuracy")["accuracy"].value == 1
    with pytest.raises(fe.InputError, match="two columns called 'Pp'"):
        fe.evaluate(path, y_true="y", y_pred="Pp")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("title.csv", {"y_true": "late", "y_score": "scroe", "by": "town", "cluster": "id"}),
        ("separator hint.csv", {"y_true": "scroe", "y_pred": "gess"}),
        ("rows.jsonl", {"y_true": "late", "y_score": "scroe"}),
    ],
)
def test_a_misspelt_column_gets_the_nearest_name(saved, name, call):
    with pytest.raises(fe.InputError, match="Did you mean 'score'"):
        fe.evaluate(saved(FORMS[name], name), **call)


def test_json_keeps_times_long_integers_and_late_decimals(saved, monkeypatch):
    monkeypatch.setattr("fastevals.reading.json_rows._BLOCK_BYTES", 50)
    rows = [(2, 2**64 - 1), (2, 2**64 - 2), (2.5, 2**64 - 2)]
    path = saved(
        "\n".join(json.dumps({"y": y, "g": g, "t": "2013-01-01"}) for y, g in rows), "a.jsonl"
    )
    report = fe.evaluate(path, y_true="y", y_pred="y", by=["g", "t"], metrics="mae")
    assert [(int(row.g), row.t, row.n) for row in report] == [
        (2**64 - 2, "2013-01-01", 2),
        (2**64 - 1, "2013-01-01", 1),
    ]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('{"y": 1}\n{"y": [1]}\n', "a.jsonl", "'y' holds objects, or lists"),
        ('{"y": 1}\n[1]\n', "a.jsonl", "not a JSON object"),
        ('```\n{"y": 1}\n```', "a.jsonl", "Markdown fence"),
        ('{"y": 1}\n{"y": ', "a.jsonl", "Cannot read .*cut short"),
        ('[{"y": 1}, {"y": 0}', "a.json", "closing bracket"),
        ('{\n "y": [1, 0]\n}', "a.json", "array of rows"),
        ('{"y": {"0": 1}}', "a.json", "orient='records'"),
        ("y,p\n1,0,5\n2,0,2\n", "a.csv", "'1,0,5' has 3 cells, and the header 2"),
        ('"y";"p"\n"1";0;\n"2";0;\n', "a.csv", "has 3 cells"),
        ("y;p\n1;0;1\n1;0;1\n", "a.csv", "has 3 cells"),
        ("y\n1.234.567\n2.345.678\n", "a.csv", "not a number"),
        (
            gzip.compress(b"y\n" + b"1\n0\n" * 99, mtime=0)[:-12],
            "a.csv.gz",
            "Cannot read .*cut short",
        ),
    ],
)
def test_bad_text_names_the_cause(saved, content, name, message):
    with pytest.raises(fe.InputError, match=message):
        fe.evaluate(saved(content, name), y_true="y", y_pred="y")


def test_labels_that_differ_only_in_case_must_be_listed(saved):
    path, call = saved("y,p\ncat,Cat\ndog,dog\n"), {"y_true": "y", "y_pred": "p"}
    assert fe.evaluate(path, **call, labels=["cat", "Cat", "dog"])["accuracy"].value == 0.5
    with pytest.raises(fe.InputError, match="'Cat', 'cat' differ only in letter case"):
        fe.evaluate(path, **call)


def test_tables_of_runs_find_their_optional_columns_in_any_case(saved):
    rows = "a;1;0,71\na;2;0,74\na;3;0,70\nb;1;0,75\nb;2;0,77\nb;3;0,76\n"
    path = saved(f"Läufe\nModel;FOLD;Accuracy\n{rows}".encode("cp1252"))
    table = {"model": [*"aaabbb"], "fold": [1, 2, 3] * 2}
    table["accuracy"] = [0.71, 0.74, 0.70, 0.75, 0.77, 0.76]
    assert_same(
        fe.compare_runs(path, metrics="accuracy", encoding="cp1252"),
        fe.compare_runs(table, metrics="accuracy"),
    )


@pytest.fixture(params=[150, 2**20])
def _any_blocks(request, monkeypatch):
    monkeypatch.setattr("fastevals.reading.delimited._BLOCK_BYTES", request.param)
    monkeypatch.setattr("fastevals.reading.json_rows._BLOCK_BYTES", request.param)


def counts(path, **options):
    cells = fe.confusion(path, y_true="y", y_pred="p", **options).to_arrow().to_pylist()
    return {(cell["true"], cell["predicted"]): cell["count"] for cell in cells if cell["count"]}


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("second", ["plain", '"again', 'five inches"', '"a, b"'])
@pytest.mark.parametrize("layout", ["{},{},{}\n", "{2}\t{0}\t{1}\r\n", "{0};{2};{1}\n"])
@pytest.mark.parametrize("label", ["1", "cat"])
def test_a_stray_quote_swallows_no_rows(saved, layout, second, label):
    notes = ["fine", '"so good', *["bad"] * 9, second, "fine"]
    rows = [("y", "p", "note"), *((label, label, note) for note in notes)]
    with pytest.raises(fe.InputError, match=r"quote in the line .*so good|so good.*stray quote"):
        counts(saved("".join(layout.format(*row) for row in rows)))


def test_stray_quotes_swallow_no_rows_of_labels_that_are_nowhere_else(saved):
    with pytest.raises(fe.InputError, match="quote"):
        counts(saved('y,p,note\na,a,"so\n' + "b,c,bad\n" * 9 + 'b,c,5"\n'))


@pytest.mark.parametrize("block", [1, 7, 2**20])
@pytest.mark.parametrize("later", ['c,d,"x', 'c,d,"one, two"', "c,d,x"])
def test_a_stray_quote_among_cells_of_several_lines_swallows_no_row(
    saved, monkeypatch, block, later
):
    monkeypatch.setattr("fastevals.reading.delimited.HEAD_BYTES", block)
    start = "y,p,note\n" + 'a,a,"two ""fine""\nlines"\n' * 3
    assert counts(saved(start)) == {("a", "a"): 3}
    with pytest.raises(fe.InputError, match="quote"):
        counts(saved(f'{start}a,b,"so\n{later}'))


@pytest.mark.parametrize("note_at", [0, 1, 2])
@pytest.mark.parametrize("padding", ["", " "])
def test_stray_quotes_that_pair_by_chance_swallow_no_row(saved, note_at, padding):
    def line(y, p, note):
        cells = [y, padding + p]
        return ",".join([*cells[:note_at], note, *cells[note_at:]]) + "\n"

    prose = '"well,\nno"' if padding else '"well, yes,\nno, thank, you"'
    start = line("y", "p", "note") + line("a", "a", prose) * 9
    assert counts(saved(start)) == {("a", "a"): 9}
    for opening in ('"so', '"so, so'):
        with pytest.raises(fe.InputError, match="quote in the line"):
            counts(saved(start + line("b", "c", opening) + line("d", "e", '5"')))


def test_a_file_that_ends_inside_a_quote_is_refused(saved):
    with pytest.raises(fe.InputError, match=r"quote in the line .*cut sh"):
        counts(saved('y,p\na,a\na,"cut sh'))


def test_a_stray_quote_in_the_header_swallows_no_rows(saved):
    with pytest.raises(fe.InputError, match="quote"):
        counts(saved('y,p,"note\n1,1,a\n0,1,b"\n1,1,c\n'))


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize(
    "notes",
    [
        ['"two\nlines"', '"well,\nyes, you, there\n\nand, so, on"', '"say ""hi""\r\nnow"'],
        ['5" nail', '"Good" she said', 'a "" b'],
        [r'"C:\dir\"', r'"a \""b\"", c"', "plain"],
    ],
)
def test_quotes_that_swallow_no_rows_are_read(saved, notes):
    path = saved("y,p,note\n" + "".join(f"a,b,x\nb,b,{note}\n" for note in notes))
    assert counts(path) == {("a", "b"): 3, ("b", "b"): 3}


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize(
    ("cell", "label"),
    [
        (r'"5\", wide"', '5", wide'),
        (r'"a \"b\""', 'a "b"'),
        (r'"one \""', 'one "'),
        (r'"C:\\dir \"x\" y"', r'C:\dir "x" y'),
    ],
)
def test_sparks_escapes_must_be_named(saved, cell, label):
    path = saved("y,p\n" + f"a,{cell}\nC:\\dir,a\na,a\n" * 9)
    expected = {("a", label): 9, ("C:\\dir", "a"): 9, ("a", "a"): 9}
    assert counts(path, escape="\\") == expected
    with pytest.raises(fe.InputError, match="escape="):
        counts(path)


@pytest.mark.parametrize("escape", ['"', "\\"])
@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text('a,;"\\', max_size=5).map("<{}>".format), min_size=1, max_size=8))
def test_any_labels_come_back_as_a_writer_escaped_them(saved, escape, labels):
    style = {"doublequote": False, "escapechar": escape} if escape == "\\" else {}
    written = io.StringIO()
    csv.writer(written, quoting=csv.QUOTE_ALL, **style).writerows(
        [("y", "p"), *((label, label) for label in labels)]
    )
    expected = Counter((label, label) for label in labels)
    assert counts(saved(written.getvalue()), escape=escape) == expected


def test_a_file_that_is_said_to_double_its_quotes_is_taken_at_its_word(saved):
    path = saved('y,p,prompt\na,a,"like:\na,a,x\nb,a,y"\n"\\""",a,x\n')
    assert counts(path, escape='"') == {("a", "a"): 1, ('\\"', "a"): 1}
    with pytest.raises(fe.InputError, match="escape='\"'"):
        counts(path)
    with pytest.raises(fe.InputError, match="escape"):
        counts(path, escape="/")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"y","p"\n"a","a"\nNA,"a"\nNA,NA\n', {("a", "a"): 1}),
        ('y,p\n"a","a"\nNA,"a"\n', {("a", "a"): 1}),
        ('"y","p"\n"NA","a"\nNA,"a"\n', {("NA", "a"): 1}),
        ('y,p\n"NA",a\nNA,a\na,a\n', {("NA", "a"): 1, ("a", "a"): 1}),
        ('y,p\nNA,a\n"b, c",a\n', {("NA", "a"): 1, ("b, c", "a"): 1}),
        ('"y","p"\nNA,EU\nEU,EU\n', {("NA", "EU"): 1, ("EU", "EU"): 1}),
        (
            "y,p\n2.7.11.1,2.7.11.10\n1.1,2.7.1\n",
            {("2.7.11.1", "2.7.11.10"): 1, ("1.1", "2.7.1"): 1},
        ),
    ],
)
def test_what_is_a_label_and_what_is_missing(saved, content, expected):
    assert counts(saved(content), missing="drop") == expected


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("as_array", [False, True])
def test_json_may_hold_nan_and_infinity(saved, as_array):
    labels = ["NaN", '" Infinity \\', float("nan")]
    rows = [{"y": y, "p": "a", "s": -float("inf"), "t": 1.5} for y in labels]
    path = saved(json.dumps(rows) if as_array else "\n".join(map(json.dumps, rows)), "a.json")
    assert counts(path, missing="drop") == {("NaN", "a"): 1, ('" Infinity \\', "a"): 1}
    with pytest.raises(fe.InputError, match="infinit"):
        fe.evaluate(path, y_true="t", y_pred="s", metrics="mae")


def test_our_own_json_is_read(tmp_path):
    report = fe.evaluate(TABLE, **CALLS[1], by="town", metrics="mae")
    report.write(path := tmp_path / "report.json")
    gap = fe.evaluate(path, y_true="value", y_pred="lower", metrics="mae")["mae"].value
    assert gap == pytest.approx(sum(row.value - row.lower for row in report) / 2)


@pytest.mark.parametrize("separator", [",", " "])
def test_the_header_of_savetxt_is_read(tmp_path, separator):
    path, header = tmp_path / "a.txt", f"y{separator}p"
    np.savetxt(path, [[1, 0.5], [2, 4]], delimiter=separator, header=header)
    assert fe.evaluate(path, y_true="y", y_pred="p", metrics="mae")["mae"].value == 1.25


@pytest.mark.parametrize("names", [["3.10", "3.11"], ["1.0", "1.10"], ["8", "none"], ["9", "10"]])
def test_models_keep_their_names_and_numbers_their_order(saved, names):
    path = saved("m,i,x\n" + "".join(f"{m},{i},{k}\n" for k, m in enumerate(names) for i in "ab"))
    report = fe.evaluate(path, outcome="x", model="m", item="i", metrics="mean")
    assert [(row.model, row.value) for row in report] == [(names[0], 0), (names[1], 1)]


@pytest.mark.parametrize(
    ("written", "named"),
    [(["2.10", "2.9"], ["2.10", "2.9"]), (["NA"], ["NA"]), (["0.5", "NA"], [0.5, None])],
)
def test_groups_keep_their_names(saved, written, named):
    path = saved("g,x\n" + "".join(f"{name},{k}\n" for k, name in enumerate(written)))
    report = fe.evaluate(path, outcome="x", by="g", metrics="mean")
    assert [(row.g, row.value) for row in report] == [(name, k) for k, name in enumerate(named)]


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_column_may_change_from_booleans_to_numbers(saved, name):
    values = [True] * 30 + [0] * 30 + [False, 0.5, "NaN", "2.5", None]
    rows = [json.dumps({"k": 1, "x": x}) if name == "a.jsonl" else f"1,{x}" for x in values]
    path = saved("k,x\n" * (name == "a.csv") + "\n".join(rows), name)
    report = fe.evaluate(path, outcome="x", missing="drop", metrics="mean")
    assert (report["mean"].value, report.dropped) == (pytest.approx(33 / 63), 2)


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("other", [0, float("inf")])
def test_json_lists_are_vectors(saved, other):
    rows = [{"y": k % 3, "p": [0.5, 0.25, 0.25] if k else [1, 0, 0], "z": other} for k in range(9)]
    path = saved("\n".join(map(json.dumps, rows)), "a.jsonl")
    report = fe.evaluate(path, y_true="y", y_proba="p", labels=[0, 1, 2], metrics="log_loss")
    assert report["log_loss"].value == pytest.approx((2 * np.log(2) + 6 * np.log(4)) / 9)


def test_a_late_fraction_in_lists_of_integers_is_not_cut_off(saved):
    path = saved('{"y": 0, "p": [1, 0]}\n' * 1000 + '{"y": 0, "p": [0.5, 0.5]}', "a.jsonl")
    with pytest.raises(fe.InputError, match="not all of one type"):
        fe.evaluate(path, y_true="y", y_score="p")


def test_a_json_key_is_found_after_long_rows(saved):
    path = saved((json.dumps({"log": "x" * 400_000}) + "\n") * 3 + '{"x": 3}', "a.jsonl")
    assert fe.evaluate(path, outcome="x", missing="drop", metrics="mean")["mean"].value == 3


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "parquet", "feather"])
def test_nested_fields_and_the_files_place_are_columns(tmp_path, suffix):
    for place, model in enumerate(["v1.5", "v2"]):
        docs = [{"kind": {"name": "a"}, "x": -1}, {"kind": {"name": "b"}, "x": -1}, None]
        rows = [{"doc": doc, "doc.x": 10 * place + k} for k, doc in enumerate(docs)]
        (path := tmp_path / f"run{place}" / f"{model}.{suffix}").parent.mkdir()
        if suffix.startswith("jsonl"):
            with pa.output_stream(path) as file:
                file.write("\n".join(map(json.dumps, rows)).encode())
        else:
            write = pq.write_table if suffix == "parquet" else feather.write_feather
            write(pa.Table.from_pylist(rows), path)
    by = ["@folder", "@file", "doc.kind.name"]
    table = fe.evaluate(tmp_path, outcome="doc.x", by=by, metrics="mean").to_arrow()
    assert [tuple(row.values()) for row in table.select([*by, "value"]).to_pylist()] == [
        (f"run{place}", model, kind, 10 * place + k)
        for place, model in enumerate(["v1.5", "v2"])
        for k, kind in enumerate(["a", "b", None])
    ]


def test_files_may_encode_their_text_differently(tmp_path):
    names = pa.array(["a", "b"])
    forms = [names, names.dictionary_encode(), pa.array(["a", "b"], pa.string_view())]
    for k, form in enumerate([*forms, pa.DictionaryArray.from_arrays([0, 1], forms[2])]):
        feather.write_feather(pa.table({"g": form, "x": [k, 2 * k]}), tmp_path / f"{k}.feather")
    report = fe.evaluate(tmp_path, outcome="x", by="g", metrics="mean")
    assert {row.g: row.value for row in report} == {"a": 1.5, "b": 3}


@pytest.mark.parametrize("threads", [1, 2])
def test_one_thread_holds_arrow_to_one(tmp_path, monkeypatch, threads):
    losses, calls = np.random.default_rng(0).random(200_000), set()
    pq.write_table(pa.table({"x": losses}), path := tmp_path / "a.parquet")
    for name in ("read", "iter_batches"):

        def spy(*arguments, method=getattr(pq.ParquetFile, name), **options):  # noqa: B008
            calls.add((options["use_threads"], threading.current_thread().name))
            return method(*arguments, **options)

        monkeypatch.setattr(pq.ParquetFile, name, spy)
    report = fe.evaluate(path, outcome="x", metrics="mean", threads=threads)
    assert report["mean"].value == pytest.approx(losses.mean())
    assert (calls == {(False, threading.current_thread().name)}) == (threads == 1)


def test_pythons_infinity_is_infinite_alone_and_in_a_list(tmp_path):
    rows = [{"x": float("-inf"), "v": [0.5, float("inf")]}, {"x": 0.5, "v": None}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    read = Files([str(path)], [], None).read(["x", "v"]).to_pydict()
    assert read == {"x": ["-inf", "0.5"], "v": [[0.5, float("inf")], None]}
