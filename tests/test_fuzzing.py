"""Whatever we parse ourselves gives a result or an InputError, and nothing else."""

import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastevals as fe

pytestmark = pytest.mark.filterwarnings("ignore:The (classes|groups)")
many = settings(max_examples=300)

ROWS = {"y_true": [0, 1, 1, 0, 1], "y_score": [0.1, 0.9, 0.4, 0.5, 0.7]}
REPORT = fe.evaluate(**ROWS, metrics=["roc_auc", "cost(fp=1, fn=4)"])
NUMBERS = ["0", "1", "-1", ".5", "1e308", "1e999", "1e-320", "nan", "inf", "9" * 400, "1j", "٣"]


def soup(*pieces, most=12):
    """Text made mostly of these pieces, which reaches deeper than random characters."""
    return st.lists(st.sampled_from(pieces) | st.characters(), max_size=most).map("".join)


def values():
    atoms = st.sampled_from([*NUMBERS, "None", "True", "'a'", "b'a'", "...", "x", "{}", "()"])
    nested = st.recursive(
        atoms, lambda own: st.lists(own, max_size=3).map(", ".join).map("[{}]".format)
    )
    return nested | st.builds("{{{}: {}}}".format, nested, nested)


@many
@given(
    st.builds(
        "{} {} {}".format,
        st.sampled_from(["roc_auc", "cost", "cost(fp=1, fn=4)", "precision", ""]),
        soup(">=", "<", "=", most=2),
        st.sampled_from(NUMBERS),
    )
    | soup("roc_auc", ">=", "<", " ", "(", ")", *NUMBERS)
)
def test_rules(rule):
    with suppress(fe.InputError):
        assert REPORT.check(rule).verdict in ("pass", "fail", "inconclusive")
    with suppress(fe.InputError):
        assert 0 <= fe.sweep(**ROWS).best("accuracy", subject_to=rule).value <= 1


@many
@given(
    st.builds(
        "{}({})".format,
        st.sampled_from(["fbeta", "cost", "profit", "partial_auc", "top_k_accuracy", "pinball"]),
        st.lists(
            st.builds(
                "{}{}".format, st.sampled_from(["", "", "", "fp=", "fn=", "labels=", "*"]), values()
            ),
            max_size=3,
        ).map(", ".join),
    )
    | soup("fbeta", "cost(", "(", ")", "=", ",", "[" * 500, "-" * 5000, *NUMBERS)
)
def test_metric_spellings(spelling):
    for rows in (ROWS, {"y_true": [1.0, 2, 4], "y_pred": [2.0, 2, 3]}):
        with suppress(fe.InputError):
            assert str(fe.evaluate(**rows, metrics=spelling))


CELLS = ["y", "p", "Y ", "1", "0", "0,5", "1.5", "1,234", "NA", "", " ", '"', "true", *NUMBERS]
DELIMITED = st.builds(
    lambda separator, end, title, header, rows: end.join(
        [title, separator.join(header), *map(separator.join, rows)]
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    soup("\ufeff", "\n", "\0", ",", "{", "[", *CELLS, most=4),
    st.permutations(["y", "p", "other"]),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=3), max_size=4),
)
JSON_LINES = st.lists(
    st.dictionaries(
        st.sampled_from(["y", "p", "Y", "\ud800"]),
        st.none() | st.booleans() | st.integers() | st.floats() | soup("a", most=2) | st.just([]),
    ).map(json.dumps),
    max_size=4,
).map("\n".join)


@many
@given(
    (DELIMITED | JSON_LINES | soup("\n", ";", '{"y":', *CELLS, most=30)).map(
        lambda text: text.encode(errors="surrogatepass")
    )
    | st.binary(),
    st.sampled_from([None, None, None, "cp1252", "utf-16"]),
    st.booleans(),
)
def test_text_files(tmp_path_factory, content, encoding, zipped):
    path = tmp_path_factory.getbasetemp() / f"fuzzed.csv{'.gz' * zipped}"
    path.write_bytes(gzip.compress(content) if zipped else content)
    names = {"y_true": "y", "y_pred": "p", "encoding": encoding}
    with suppress(fe.InputError):
        assert str(fe.evaluate(path, **names))
    with suppress(fe.InputError):
        total = fe.Accumulator(**names)
        total.update(path)
        assert str(fe.evaluate(total))
