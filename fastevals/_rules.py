"""Rules such as "precision >= 0.8"."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from fastevals._errors import InputError

_MOST_CHARACTERS = 100_000
# The operator and the limit that end a rule. Bounded repeats keep a search linear in time.
_COMPARISON = re.compile(
    r"(>=|<=|>|<)\s*([-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?)$"
)


_CONTRAST = re.compile(r"(change|gap)\((?!change\(|gap\()(.*)\)", re.DOTALL)
_PICKS = re.compile(r"\[[^][=,]{1,200}=")
_PICK = re.compile(r",([^][=,]{1,200})=")


class Rule(NamedTuple):
    metric: str
    operator: str
    limit: float

    def __str__(self) -> str:
        return f"{self.metric} {self.operator} {self.limit:.12g}"

    def holds(self, value: Any) -> Any:
        """False for NaN. A value that equals the limit but for rounding counts as equal."""
        margin = value - self.limit if self.operator in (">", ">=") else self.limit - value
        rounding = 1e-12 * abs(self.limit)
        return margin >= -rounding if self.operator in (">=", "<=") else margin > rounding


def parse_rule(text: Any) -> Rule:
    rule = text.strip() if isinstance(text, str) and len(text) <= _MOST_CHARACTERS else ""
    comparison = _COMPARISON.search(rule)
    if not comparison or not (metric := rule[: comparison.start()].strip()):
        raise InputError(
            f"Cannot read the rule {text!r:.80}. Write a metric, one of >=, >, <= and <, and a "
            'number, like "precision >= 0.8".'
        )
    operator, limit = comparison.groups()
    return Rule(metric, operator, float(limit))


class Subject(NamedTuple):
    """What a rule is about, as in `change(brier)[model=new]`. `picks` has values as text."""

    metric: str
    contrast: str | None
    picks: dict[str, str]


def parse_subject(text: str, is_metric: Callable[[str], bool]) -> Subject:
    """A metric's own name may hold brackets, so it is first taken as it stands."""
    if is_metric(text):
        return Subject(text, None, {})
    if wrapped := _CONTRAST.fullmatch(text):
        return parse_subject(wrapped[2].strip(), is_metric)._replace(contrast=wrapped[1])
    if not (picking := _PICKS.search(text)) or not text.endswith("]"):
        return Subject(text, None, {})
    subject = parse_subject(text[: picking.start()].strip(), is_metric)
    picks = picks_in(text[picking.start() + 1 : -1])
    if not picks or not subject.picks.keys().isdisjoint(picks):
        raise InputError(f"{text!r:.80} picks by one column twice. Write a rule for each value.")
    return subject._replace(picks=subject.picks | picks)


def picks_in(text: str) -> dict[str, str] | None:
    """From "model=new, site=north". None if it is not of that form, or has a column twice."""
    before, *parts = _PICK.split("," + text)
    names, values = (map(str.strip, half) for half in (parts[::2], parts[1::2]))
    picks = dict(zip(names, values, strict=True))
    return None if before or 2 * len(picks) < len(parts) else picks


def is_spelled(value: Any, text: str) -> bool:
    """Whether a pick's `text` is the value as a table prints it, or as JSON or ISO 8601 has it."""
    spellings = [str(value), *[json.dumps(value, default=str)] * isinstance(value, bool | None)]
    spellings += [value.isoformat()] if hasattr(value, "isoformat") else []
    spellings += [f"{value:.0f}"] if isinstance(value, float) and value.is_integer() else []
    printed = "(null)" if value is None else str(value)
    return text in (printed, *spellings) or (text[:1] in "'\"" and text[1:-1] == printed)
