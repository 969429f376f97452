"""Giving types to the columns of a text file, by what each column is for.

Arrow's inference would merge the labels 01 and 1, turn a class called NA into null, and fail when
integers become decimals late in a file. So text files are read as text, and typed here.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastevals._errors import InputError
from fastevals._types import Array
from fastevals.columns.arrays import as_arrow, as_values, is_string
from fastevals.columns.column import Column
from fastevals.columns.slots import NUMBER_OR_LABEL_KEYWORDS, NUMERIC_KEYWORDS, Slot

Text: TypeAlias = pa.Array | pa.ChunkedArray

# Text that is only trimmed. In `pa.string()`, 1.0 is also the label 1.
_AS_WRITTEN = pa.large_string()
# More distinct numbers than this are a measure, whose zeros at the end are only padding.
_MOST_VERSIONS = 12
# In batches, whether outcomes are mostly fractions is judged by this many distinct values of each.
_MOST_OUTCOMES = 100_000
_MISSING_WORDS = ("na", "n/a", "nan", "null", "none", "#n/a")
_NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_BOOLEAN = r"(?i)^(true|false)$"
# Perhaps with a unit or marks for thousands. A second point anywhere else makes a code: 2.7.11.1.
_FRACTION = r"^[-+]?(\d*\.\d*[1-9][^.]*|\d*,\d*[1-9]\d*|\d{1,3}(\.\d{3}){2,}(,\d+)?)$"
_VERSION = r"^\d+\.\d*[1-9]0+$"
_IDENTIFIER = r"^[-+]?(0\d+|\d{19,})$"  # a number would lose the leading zero, or digits
_TOO_LONG_FOR_FLOAT = r"\d{16}"
# A point or comma before three digits may set off thousands. Anywhere else it is a decimal mark.
_MAYBE_THOUSANDS = {mark: rf"^\s*[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$" for mark in ".,"}
_SURELY_DECIMAL = {
    mark: rf"^\s*[-+]?(\d*[{mark}](\d{{1,2}}\s*$|\d{{4}}|\d+[eE])|(0?|\d{{4,}})[{mark}]\d)"
    for mark in ".,"
}


def typed_by_use(columns: dict[Slot, Column]) -> dict[Slot, Column]:
    """Those that are text. JSON's lists come with a type."""
    texts = {slot: column for slot, column in columns.items() if is_string(column.values)}
    return {slot: as_type(texts[slot], kind) for slot, kind in _types_by_use(texts).items()}


def types_of_batches(batches: Iterable[pa.Table], names: dict[Slot, str]) -> dict[str, pa.DataType]:
    """Those of the whole columns. One of several uses is an outcome, or else a number."""
    # Keys have no limit, since any two of them might become the same number.
    limits = dict.fromkeys(NUMERIC_KEYWORDS, 0)
    limits |= dict.fromkeys(NUMBER_OR_LABEL_KEYWORDS, _MOST_OUTCOMES)
    samples = dict.fromkeys(names, pa.chunked_array([], pa.string()))
    for batch in batches:
        for slot, name in names.items():
            samples[slot] = _extended(samples[slot], batch[name], limits.get(slot.keyword))
    columns = {slot: Column(f"The column {names[slot]!r}", samples[slot]) for slot in names}
    return {names[slot]: kind for slot, kind in reversed(_types_by_use(columns).items())}


def typed_batch(batch: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    for name in (name for name in columns if name in types):
        typed = as_type(Column(f"The column {name!r}", columns[name]), types[name])
        columns[name] = as_arrow(typed.values)
    return pa.table(columns)


def _types_by_use(columns: dict[Slot, Column]) -> dict[Slot, pa.DataType]:
    outcomes = {
        slot: columns[slot].values for slot in columns if slot.keyword in NUMBER_OR_LABEL_KEYWORDS
    }
    numbers = {slot: columns[slot].values for slot in columns if slot.keyword in NUMERIC_KEYWORDS}
    types = dict(zip(outcomes, _outcome_types(list(outcomes.values())), strict=True))
    types |= {slot: _number_type(text) for slot, text in numbers.items()}
    _require_clear_marks([columns[slot] for slot in types if types[slot] != pa.string()])
    for slot in (slot for slot in columns if slot not in types):
        type_of = {"model": _model_type, "by": group_type}.get(slot.keyword, _key_type)
        types[slot] = type_of(columns[slot].values)
    return types


def as_type(column: Column, kind: pa.DataType) -> Column:
    """Some or all of a column's rows, in the type that was chosen for them all."""
    if kind == _AS_WRITTEN:
        return replace(column, values=_trimmed(column.values).cast(kind))
    if kind == pa.string():
        return replace(column, values=_as_labels(column.values))
    has_point_zero = kind == pa.int64() and may_contain(column.values, ".")
    text = _castable(_as_labels(column.values) if has_point_zero else column.values)
    try:
        return replace(column, values=as_values(text.cast(kind), column.name))
    except pa.ArrowInvalid:
        column.refuse(
            ~pc.match_substring_regex(text, _NUMBER).fill_null(True).to_numpy(),
            "text that is not a number",
            "Write numbers like 1234.5, without units or a separator for thousands, and leave "
            "missing ones empty.",
        )


def _outcome_types(texts: list[Text]) -> list[pa.DataType]:
    """Targets and predictions become numbers together, or none of them does.

    Among numbers NA is a missing value, and among other text it is a label. Columns of mostly
    fractions are numbers whatever else is in them, so that a stray word is reported.
    """
    distinct = list(map(_distinct, texts))
    fractions = sum(_count_matches(text, _FRACTION) for text in distinct)
    mostly_fractions = 2 * fractions > sum(map(len, distinct))
    are_numbers = all(map(_all_numeric, map(_with_ones_and_zeros, distinct)))
    if not mostly_fractions and not are_numbers:
        return [pa.string()] * len(texts)
    if not fractions and any(_count_matches(text, _TOO_LONG_FOR_FLOAT) for text in distinct):
        distinct = list(map(_as_labels, distinct))  # or one 1.0 would make floats of them all
    return list(map(_number_type, distinct))


def _key_type(text: Text) -> pa.DataType:
    """Groups and clusters become numbers, unless that would merge two of them."""
    labels = _as_labels(pc.unique(text)).drop_null()
    if not len(distinct := _distinct(labels)) and len(labels):
        return pa.string()  # NA or none is missing only among numbers
    if not _all_numeric(distinct) or _count_matches(distinct, _MAYBE_THOUSANDS[","]):
        return pa.string()
    numbers = _castable(distinct).cast(_number_type(distinct))
    return numbers.type if len(np.unique(numbers)) == len(distinct) else pa.string()


def group_type(text: Text) -> pa.DataType:
    """As any key, but the release 2.10 is not the number 2.1."""
    distinct = _distinct(text)
    are_versions = len(distinct) <= _MOST_VERSIONS and _count_matches(distinct, _VERSION)
    return pa.string() if are_versions else _key_type(text)


def _model_type(text: Text) -> pa.DataType:
    """Names become numbers, which sort as such, only if they would still print as written."""
    names = pc.unique(_trimmed(pc.unique(text))).drop_null()
    if (kind := _key_type(names)) == pa.string():
        return _AS_WRITTEN
    numbers = as_arrow(as_type(Column("model", pa.chunked_array([names])), kind).values)
    return kind if list(map(str, numbers.to_pylist())) == names.to_pylist() else _AS_WRITTEN


def _number_type(text: Text) -> pa.DataType:
    """The first that holds every value. Stray text is left for `as_type`, which knows its row."""
    words = _distinct(text) if _may_have_booleans(text) else []
    if len(words) and _count_matches(words, _BOOLEAN) == len(words):
        return pa.bool_()
    are_whole = all(pc.all(_is_whole(part), min_count=0).as_py() for part in (text[:100], text))
    return pa.int64() if are_whole else pa.float64()


def _is_whole(text: Text) -> Text:
    """Which values surely fit in 64 bits. To try a cast would be slow in each row that fails."""
    digits = pc.ascii_ltrim(_castable(text), "-")
    return pc.and_(pc.ascii_is_decimal(digits), pc.less(pc.binary_length(digits), 19))


def _require_clear_marks(columns: list[Column]) -> None:
    """Refuse 1,234 unless other numbers show that the comma is the decimal mark.

    Those in its column decide, or else those in all columns. Among decimal commas, refuse 1.234.
    """
    if not any(may_contain(column.values, ",") for column in columns):
        return
    marks_by_column = [
        {mark for mark in ".," if _count_matches(column.values, _SURELY_DECIMAL[mark])}
        for column in columns
    ]
    for column, column_marks in zip(columns, marks_by_column, strict=True):
        decimal_marks = column_marks or set().union(*marks_by_column)
        is_unclear = {".": "," in decimal_marks, ",": decimal_marks != {","}}
        for mark in (mark for mark in ".," if is_unclear[mark]):
            ambiguous = pc.match_substring_regex(column.values, _MAYBE_THOUSANDS[mark])
            if (row := pc.index(ambiguous, True).as_py()) >= 0:
                value = column.values[row].as_py().strip()
                raise InputError(
                    f"{column.name} has {value!r}, which is ambiguous: it may mean "
                    f"{value.replace(mark, '')} or {value.replace(mark, '.')}. Save the numbers "
                    "with a decimal point, and without a separator for thousands."
                )


def _extended(sample: Text, more: Text, limit: int | None) -> Text:
    """The distinct values of both or, past the first `limit`, only those that decide the type."""
    values = pa.chunked_array([*sample.chunks, *more.chunks], pa.string())
    if limit is None or len(sample) < limit:
        values = pa.chunked_array([pc.unique(values)])
    if limit is None or len(values) <= limit:
        return values
    return pa.chunked_array([values[:limit].combine_chunks(), _deciding_values(values[limit:])])


def _deciding_values(text: Text) -> pa.Array:
    """A few of the values, which pass and fail the same tests of type as all of them do."""
    patterns = [_NUMBER, _BOOLEAN, _FRACTION, _IDENTIFIER, _TOO_LONG_FOR_FLOAT]
    for mark in ".,":
        if may_contain(text, mark):
            patterns += [_MAYBE_THOUSANDS[mark], _SURELY_DECIMAL[mark]]
    trimmed = _trimmed(text, _MISSING_WORDS)
    matches = [pc.match_substring_regex(trimmed, pattern) for pattern in patterns]
    matches += [_is_whole(text), _is_whole(_as_labels(text))]
    rows = {pc.index(matched, answer).as_py() for matched in matches for answer in (True, False)}
    return text.take(pa.array(sorted(rows - {-1}), pa.int64())).combine_chunks()  # -1 is no row


def _as_labels(text: Text) -> Text:
    """Trimmed, and with 1.0 as 1, which is the same label."""
    if not may_contain(text, "."):
        return _trimmed(text)
    return pc.replace_substring_regex(_trimmed(text), r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1")


def _trimmed(text: Text, null_words: tuple[str, ...] = ()) -> Text:
    """With null for what is blank, or one of the `null_words` in any letter case."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(["", *null_words])), None, text)


def _castable(text: Text) -> Text:
    """Numbers spelled as Arrow's cast wants them: with a decimal point and no plus sign."""
    if _is_plain(text):
        return text
    text = _with_ones_and_zeros(pc.ascii_ltrim(_trimmed(text, _MISSING_WORDS), "+"))
    return pc.replace_substring(text, ",", ".") if may_contain(text, ",") else text


def _is_plain(text: Text) -> bool:
    """Whether every cell has nothing but digits, points and minus signs, as most do."""
    is_filled = bool(pc.min(pc.binary_length(text)).as_py())
    return is_filled and all(
        not len(b) or (b.min() >= ord("-") and b.max() <= ord("9")) for b in _bytes(text)
    )


def _with_ones_and_zeros(text: Text) -> Text:
    """In the place of true and false."""
    if not _may_have_booleans(text):
        return text
    places = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
    return pc.coalesce(places.cast(text.type), text)


def _may_have_booleans(text: Text) -> bool:
    return any(may_contain(text, letter) for letter in "rRsS")


def _distinct(text: Text) -> pa.Array:
    return pc.unique(_trimmed(pc.unique(text), _MISSING_WORDS)).drop_null()


def _all_numeric(text: Text) -> bool:
    numbers = _count_matches(text, _NUMBER) - _count_matches(text, _IDENTIFIER)
    return numbers == len(text) or _count_matches(text, _BOOLEAN) == len(text)


def may_contain(text: Text, character: str) -> bool:
    """A glance at the bytes, without which typing is up to 5x slower. It may see beyond a slice."""
    return any(ord(character) in buffer for buffer in _bytes(text))


def _bytes(text: Text) -> list[Array]:
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    return [np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in chunks]


def _count_matches(text: Text, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern), min_count=0).as_py())
