"""TREC runs joined to their grades, as the rows of queries that give trec_eval's numbers."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastevals._arrow import numbers_array, numbers_in, table_of, taken, text_array
from fastevals._errors import InputError, listing, require_between, warn
from fastevals._types import Array
from fastevals.columns.keywords import named_columns
from fastevals.reading.formats import uncompressed
from fastevals.reading.logs.trec_lines import QRELS, RUN, read_lines
from fastevals.reading.paths import Location, locate, paths_of
from fastevals.reading.sources import RELEVANT
from fastevals.runtime.pool import run

_BLOCK_ROWS = 2**13
_NOWHERE = numbers_array(np.array([-1], np.int32))[0]


class Judgments(NamedTuple):
    """Each line's query, its pair of query and document, and its grade.

    Queries and documents are coded by their places among the distinct ones.
    """

    file: Location
    queries: pa.Array
    documents: pa.Array
    query: Array
    pairs: pa.Array
    grades: Array


def read(paths: list[str], keywords: dict[str, Any]) -> tuple[pa.Table, dict[str, Any]]:
    encoding, least = keywords.get("encoding"), keywords.pop("relevant_from", None)
    judged = _judgments(keywords.pop("qrels", None), encoding)
    files = [file for file in locate(paths) if file.identity() != judged.file.identity()]
    if not files:
        raise InputError(f"{judged.file.name} is the only file. Name a run too.")
    tags, runs = zip(*(_graded(file, judged, encoding) for file in files), strict=True)
    query, grade, score = map(np.concatenate, zip(*runs, strict=True))
    model = np.arange(len(runs), dtype=np.int32).repeat([len(rows[0]) for rows in runs])
    table = table_of({"grade": grade, "score": score})
    for name, codes, names in [
        ("model", model, text_array(_models(tags, files))),
        ("query", query, judged.queries),
    ]:
        column = pa.DictionaryArray.from_arrays(
            numbers_array(codes), names, ordered=name == "model"
        )
        table = table.append_column(name, column)
    if least is not None:
        name = f"grade >= {require_between('relevant_from', least, 0, math.inf):g}"
        table = table.append_column(name, numbers_array(grade >= least))
        further = named_columns("columns", keywords.get("columns"), "columns", has_data=True)
        keywords["columns"] = further | {RELEVANT: name}
    # A row with no grade then keeps its place, and no query is dropped, since each has some grade.
    binding = {"y_true": "grade", "y_score": "score", "query": "query", "model": "model"}
    return table, binding | {"missing": "drop"}


def _judgments(qrels: Any, encoding: str | None) -> Judgments:
    if len(files := locate(paths_of(qrels))) != 1:
        raise InputError("TREC runs need qrels, the path of the one file that has their grades.")
    lines = read_lines(files[0], QRELS, encoding)
    queries, documents = lines["query"].unique(), lines["document"].unique()
    query = _places(lines["query"], queries)
    _require_distinct(files[0], queries, query, lines["document"])
    pairs = numbers_array(_pairs(query, _places(lines["document"], documents)))
    return Judgments(
        files[0], queries, documents, query, pairs, np.maximum(numbers_in(lines["grade"]), 0)
    )


def _graded(
    file: Location, judged: Judgments, encoding: str | None
) -> tuple[str, tuple[Array, Array, Array]]:
    """A run's tag, and the query, grade and score of each row. NaN stands for no grade."""
    lines = read_lines(file, RUN, encoding)
    if len(tags := lines["tag"].unique().to_pylist()) > 1:
        raise InputError(
            f"{file.name} has several tags: {listing(tags)}. It may be cut short. Otherwise put "
            "each run in a file of its own."
        )
    lines = _of_judged_queries(file, lines, judged)
    query, documents = numbers_in(lines["query"]), lines["document"]
    _require_distinct(file, judged.queries, query, documents)
    line = _places(numbers_array(_pairs(query, _places(documents, judged.documents))), judged.pairs)
    if not (is_judged := line >= 0).any():
        warn(f"No document of {file.name} has a grade. Check that the qrels spell them alike.")
    # What a run lacks counts against it if it is relevant. A query with nothing relevant keeps all
    # its grades, so that it is there even if the run lacks it.
    has_relevant = np.bincount(judged.query, judged.grades)[judged.query] > 0
    is_lacking = (judged.grades > 0) | ~has_relevant
    is_lacking[line[is_judged]] = False
    grade = np.where(is_judged, judged.grades[line], np.nan)
    score = _untied(query, numbers_in(lines["score"]), documents)
    query = np.append(query, judged.query[is_lacking])
    grade = np.append(grade, judged.grades[is_lacking])
    score = np.append(score, np.full(np.count_nonzero(is_lacking), -np.inf))
    together = np.argsort(query, kind="stable")
    return tags[0], (query[together], grade[together], score[together])


def _of_judged_queries(file: Location, lines: pa.Table, judged: Judgments) -> pa.Table:
    """With each query as its place among those."""
    places = pc.index_in(lines["query"], judged.queries)
    if places.null_count:
        unknown = lines["query"].filter(places.is_null()).unique().to_pylist()
        fault = f"{judged.file.name} lacks {len(unknown):,} of the queries of {file.name}"
        if places.null_count == len(lines):
            raise InputError(
                f"{fault}, which is all: {listing(unknown, 3)}. Its own are such as "
                f"{judged.queries[0].as_py()!r}. Give the qrels of these queries, spelled alike."
            )
        warn(f"{fault}, which are left out: {listing(unknown)}.")
    lines = lines.set_column(0, "query", places)
    lines = lines.drop_null() if places.null_count else lines
    sizes = np.bincount(numbers_in(lines["query"]), minlength=len(judged.queries))
    if len(absent := np.flatnonzero(sizes == 0)):
        warn(
            f"{file.name} lacks {len(absent):,} of the {len(sizes):,} judged queries, which score "
            f"0: {listing(taken(judged.queries, absent).to_pylist())}. It may be cut short."
        )
    return lines


def _require_distinct(file: Location, queries: pa.Array, query: Array, documents: Any) -> None:
    """A few queries at a time, since a table of all the documents would miss the cache."""
    rows, documents = np.argsort(query, kind="stable"), documents.combine_chunks()
    cuts = np.unique(np.searchsorted(query[rows], query[rows[_BLOCK_ROWS::_BLOCK_ROWS]]))

    def check(block: Array) -> None:
        coded = taken(documents, block).dictionary_encode()
        pairs = np.sort(_pairs(query[block], numbers_in(coded.indices)))
        if len(repeated := pairs[1:][pairs[1:] == pairs[:-1]]):
            its_query, document = divmod(int(repeated[0]), 2**32)
            raise InputError(
                f"{file.name} has the document {coded.dictionary[document].as_py()!r} twice for "
                f"the query {queries[its_query].as_py()!r}. Keep one line for each."
            )

    run(check, np.split(rows, cuts))


def _pairs(query: Array, document: Array) -> Array:
    return np.asarray(query.astype(np.int64) << 32 | document)


def _places(values: Any, among: pa.Array) -> Array:
    """-1 for a value that is not there."""
    return numbers_in(pc.index_in(values, among).fill_null(_NOWHERE))


def _untied(query: Array, scores: Array, documents: Any) -> Array:
    """Scores in trec_eval's order: by its float32, and then by the document's name, last first."""
    with np.errstate(over="ignore"):
        keys = table_of({"query": query, "score": scores.astype(np.float32), "name": documents})
    order = pc.sort_indices(
        keys, [("query", "ascending"), ("score", "descending"), ("name", "descending")]
    )
    untied = np.empty(len(scores))
    untied[numbers_in(order)] = np.arange(len(scores), 0, -1)
    return untied


def _models(tags: tuple[str, ...], files: list[Location]) -> list[str]:
    """Runs that share a tag, as a toolkit's all do, go by their files' names."""
    names = list(tags)
    for others in ([uncompressed(file).stem for file in files], [file.name for file in files]):
        uses = Counter(names)
        names = [own if uses[own] == 1 else other for own, other in zip(names, others, strict=True)]
    return names
