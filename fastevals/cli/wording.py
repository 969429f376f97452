"""The library's errors and warnings, with flags in place of its keywords."""

import re

from fastevals.columns.keywords import OR_DENSE

_PHRASES = {
    f" {OR_DENSE}": "",
    "fe.Serial": "--serial",
    "fe.Crossed": "--crossed",
    "fe.compare": "fastevals compare",
    "fe.sample_size": "fastevals sample-size",
    "the Accumulator": "fastevals accumulate",
    "a Predictions": "a file",
    "with ignore=": "with --ignore=",
    "replace=True": "--replace",
    '"higher" or "lower"': '"higher" or lower',
}
_WITH_A_VALUE = (
    "baseline|cluster|direction|encoding|every|filter|interval|missing|outcome|positive|"
    "scheme|task|test|threshold|time"
)
_ALONE = "y_true|y_pred|y_score|y_proba|y_logits|sample_weight|all_pairs|min_rows|max_scores"
# The user's own words stay as they are: quoted values, parts of paths, and a formula's terms.
_KEYWORD = re.compile(
    rf"""(?<!\w)'[^']*'|(?<!\S)(?:
        (?P<named>{_WITH_A_VALUE})=(?:"(?P<choice>\w+)")?
        |(?P<alone>{_ALONE})
    )(?=[.,:;]?(?:\s|$))""",
    re.VERBOSE,
)


def with_flags(message: str) -> str:
    first, newline, quoted = message.partition("\n")
    for phrase, here in _PHRASES.items():
        first = first.replace(phrase, here)
    return _KEYWORD.sub(_flag, first) + newline + quoted


def _flag(found: re.Match[str]) -> str:
    if not (keyword := found["named"] or found["alone"]):
        return found[0]
    return f"--{keyword.replace('_', '-')} {found['choice'] or ''}".rstrip()
