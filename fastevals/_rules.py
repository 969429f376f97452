"""Rules such as "precision >= 0.8"."""

import re
from typing import Any, NamedTuple

from fastevals._errors import InputError

_MOST_CHARACTERS = 100_000
_LIMIT = re.compile(
    r"(>=|<=|>|<)\s*([-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?)$"
)


class Rule(NamedTuple):
    metric: str
    operator: str
    limit: float

    def __str__(self) -> str:
        return f"{self.metric} {self.operator} {self.limit:.12g}"

    def holds(self, value: Any) -> Any:
        """False for NaN. A value that equals the limit but for rounding counts as equal."""
        margin = (value - self.limit) * (1 if self.operator[0] == ">" else -1)
        rounding = 1e-12 * abs(self.limit)
        return margin >= -rounding if self.operator.endswith("=") else margin > rounding


def parse_rule(text: Any) -> Rule:
    usable = isinstance(text, str) and len(text) <= _MOST_CHARACTERS
    match = _LIMIT.search(text.strip()) if usable else None
    if not match or not (metric := text.strip()[: match.start()].strip()):
        raise InputError(
            f"Cannot read the rule {text!r:.80}. Write a metric, one of >=, >, <= and <, and a "
            'number, like "precision >= 0.8".'
        )
    return Rule(metric, match[1], float(match[2]))
