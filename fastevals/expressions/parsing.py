"""Reading a formula, such as "sum(edits) / sum(words)" or "recall[site=a] / recall[site=b]"."""

import re
from typing import Any, NamedTuple, NoReturn

from fastevals._errors import InputError
from fastevals._rules import picks_in
from fastevals.expressions.expression import AVERAGE, NUMBER, TERM, Expression, Scope, Step

MOST_CHARACTERS, MOST_NESTING, MOST_TERMS = 5000, 32, 100
_SHOWN_AROUND = 40

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w)")
_WORD = re.compile(r"[\w@][\w.@]*")
_QUOTED = re.compile(r"""(['"`])(.+?)\1""")
_QUOTED_OR_BRACKET = re.compile(r"""(['"]).*?\1|[()]""")
_PICKS = re.compile(r"\[([^][]*)\]")
_OF_ONE, _OF_SEVERAL = ("exp", "log", "sqrt", "abs"), ("min", "max")

Picks = tuple[tuple[str, str], ...]
"""Columns, each with the value that a row must have, as that was written."""


class Sum(NamedTuple):
    """Of `arithmetic` whose terms are columns, on the rows that the `picks` choose."""

    arithmetic: Expression
    picks: Picks
    text: str


class Term(NamedTuple):
    """A metric as it was spelled, or a sum, which has any picks within it."""

    what: str | Sum
    picks: Picks
    scope: Scope

    @property
    def columns(self) -> tuple[str, ...]:
        """Those by whose groups it is measured."""
        return tuple(dict.fromkeys([*self.scope, *(column for column, _ in self.picks)]))


def parsed(text: str) -> tuple[Expression, dict[Term, int]]:
    """With the place in the text of each term."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"A formula of {len(text):,} characters is past the limit of {MOST_CHARACTERS:,}. "
            "Work out a part of it in a column."
        )
    expression = (parser := _Parser(text)).expression()
    if parser.next_character:
        parser.refuse("an operator, such as + or /, is needed")
    if not expression.terms:
        refuse_at(text, 0, "it needs a metric or a sum, such as recall or sum(words)")
    return expression, parser.places


def refuse_at(text: str, place: int, problem: str) -> NoReturn:
    start = max(place - _SHOWN_AROUND, 0)
    shown = re.sub(r"\s", " ", text[start : place + _SHOWN_AROUND])
    raise InputError(
        f"Cannot read the formula at character {place + 1}: {problem.rstrip('.')}.\n"
        f"    {shown}\n    {' ' * (place - start)}^"
    )


class _Parser:
    """By recursive descent. Each method adds its steps, and returns the place of the last."""

    def __init__(self, text: str, start: int = 0, depth: int = 0) -> None:
        self._text, self._place, self._depth = text, start, depth
        self._steps: list[Step] = []
        self.places: dict[Any, int] = {}

    def expression(self) -> Expression:
        self._addition()
        return Expression(tuple(self._steps), tuple(self.places))

    @property
    def next_character(self) -> str:
        while self._text[self._place : self._place + 1].isspace():
            self._place += 1
        return self._text[self._place : self._place + 1]

    def refuse(self, problem: str, place: int | None = None) -> NoReturn:
        refuse_at(self._text, self._place if place is None else place, problem)

    def _took(self, *symbols: str) -> str | None:
        if self.next_character:
            for symbol in symbols:
                if self._text.startswith(symbol, self._place):
                    self._place += len(symbol)
                    return symbol
        return None

    def _matched(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._place) if self.next_character else None:
            self._place = match.end()
        return match

    def _expect(self, symbol: str, hint: str = "") -> None:
        if not self._took(symbol):
            self.refuse(f"{symbol!r} is needed{hint}")

    def _step(self, operation: str, *arguments: int, detail: Any = None) -> int:
        self._steps.append(Step(operation, arguments, detail))
        return len(self._steps) - 1

    def _addition(self) -> int:
        left = self._product()
        while sign := self._took("+", "-"):
            left = self._step(sign, left, self._product())
        return left

    def _product(self) -> int:
        left = self._signed()
        while sign := self._took("*", "/"):
            left = self._step(sign, left, self._signed())
        return left

    def _signed(self) -> int:
        """A power binds more tightly than a sign on its left, as in Python."""
        if (depth := self._depth) >= MOST_NESTING:
            self.refuse(f"it is nested past the limit of {MOST_NESTING} levels")
        self._depth += 1
        if sign := self._took("+", "-"):
            step = self._step(sign, self._step(NUMBER, detail=0.0), self._signed())
        else:
            step = self._atom()
            step = self._step("**", step, self._signed()) if self._took("**") else step
        self._depth = depth
        if self.next_character == "^":
            self.refuse("a power is written **")
        return step

    def _atom(self) -> int:
        if number := self._matched(_NUMBER):
            return self._step(NUMBER, detail=float(number[0]))
        if self._took("("):
            return self._closed(self._addition())
        start = self._place
        if (word := self._matched(_WORD)) and word[0] in _OF_ONE + _OF_SEVERAL and self._took("("):
            return self._function(word[0])
        self._place = start
        return self._named()

    def _closed(self, step: int) -> int:
        self._expect(")")
        if self.next_character == "[":
            self.refuse("only a metric or a sum can pick rows. Write the pick after each of those")
        return step

    def _function(self, name: str) -> int:
        step = self._addition()
        if name in _OF_ONE:
            return self._closed(self._step(name, step))
        self._expect(",", f", since {name} takes two or more values")
        step = self._step(name, step, self._addition())
        while self._took(","):
            step = self._step(name, step, self._addition())
        return self._closed(step)

    def _term(self, term: Any, start: int) -> int:
        self.places.setdefault(term, start)
        if len(self.places) > MOST_TERMS:
            self.refuse(f"it has more than the limit of {MOST_TERMS} terms", start)
        return self._step(TERM, detail=list(self.places).index(term))

    def _column(self) -> str:
        if quoted := self._matched(_QUOTED):
            return quoted[2]
        if not (word := self._matched(_WORD)):
            self.refuse("a column is needed, in quotes if its name has spaces or signs")
        return word[0]

    def _named(self) -> int:
        start = self._place
        if not (word := self._matched(_WORD)):
            self.refuse("a metric, a sum or a number is needed")
        if word[0] == "average":
            return self._average(start)
        if word[0] == "sum":
            self._expect("(", ", as in sum(words)")
            inside = _Arithmetic(self._text, self._place, self._depth)
            arithmetic, self._place = inside.expression(), inside._place
            self._expect(")")
            picks = self._picks()
            text = " ".join(self._text[start : self._place].split())
            return self._term(Term(Sum(arithmetic, picks, text), (), ()), start)
        if self.next_character == "(":
            self._skip_brackets()
        spelling = self._text[start : self._place].strip()
        return self._term(Term(spelling, self._picks(), ()), start)

    def _skip_brackets(self) -> None:
        depth = 0
        for mark in _QUOTED_OR_BRACKET.finditer(self._text, self._place):
            if not (depth := depth + (mark[0] == "(") - (mark[0] == ")")):
                self._place = mark.end()
                return
        self.refuse("this bracket is never closed")

    def _picks(self) -> Picks:
        if self.next_character != "[":
            return ()
        start, written = self._place, self._matched(_PICKS)
        if not written or not (picks := picks_in(written[1])):
            self.refuse("rows are picked as in recall[site=north], by each column once", start)
        return tuple(sorted(picks.items()))

    def _average(self, start: int) -> int:
        """Its column comes after what lies within it, which is then taken into its scope."""
        self._expect("(", ", as in average(mean, over=task)")
        inside = _Parser(self._text, self._place, self._depth)
        averaged, self._place = inside.expression(), inside._place
        for symbol in (",", "over", "="):
            self._expect(symbol, ", as in average(mean, over=task)")
        column, first = self._column(), len(self._steps)
        if not averaged.terms or any(column in term.columns for term in averaged.terms):
            self.refuse(f"an average needs a metric or a sum that is not yet by {column!r}", start)
        for operation, arguments, detail in averaged.steps:
            if operation == TERM:
                term = averaged.terms[detail]
                self._term(term._replace(scope=(column, *term.scope)), inside.places[term])
            else:
                detail = (column, *detail) if operation == AVERAGE else detail
                self._step(operation, *(first + step for step in arguments), detail=detail)
        return self._closed(self._step(AVERAGE, len(self._steps) - 1, detail=(column,)))


class _Arithmetic(_Parser):
    """Within a sum, a name is a column."""

    def _named(self) -> int:
        start, column = self._place, self._column()
        if self.next_character == "(":
            functions = ", ".join(_OF_ONE + _OF_SEVERAL)
            self.refuse(f"within a sum, only {functions} apply to columns", start)
        return self._term(column, start)
