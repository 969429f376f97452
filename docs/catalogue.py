"""Rewrites the tables in reference/metrics.md from the metrics' definitions."""

import re
from pathlib import Path

from fastevals.binding import inputs
from fastevals.binding.outcomes import Outcomes
from fastevals.binding.queries import Queries
from fastevals.metrics._catalogue import EXAMPLES, NAMED
from fastevals.metrics._classes import PER_CLASS
from fastevals.metrics._lookup import USUAL, defaults_of, definition_of, definitions_named

PAGE = Path(__file__).parent / "reference" / "metrics.md"
DEFAULTS = [metric for task in USUAL for metric in defaults_of(task)]
DEFAULTS += definitions_named(Outcomes.default_metrics + Queries.default_metrics)
METRICS = NAMED | {
    text: definition_of(text)
    for name, text in EXAMPLES.items()
    if "fbeta_" not in name and name not in ("mrr", "map")
}
del METRICS["ndcg"]
SECTIONS = {
    "Classes": [inputs.CLASSES],
    "Scores and probabilities": [inputs.SCORES, inputs.PROBABILITIES, inputs.CLASS_PROBABILITIES],
    "Numbers": [inputs.NUMBERS],
    "Outcomes": [inputs.OUTCOMES, inputs.SAMPLED_PASSES],
    "Queries": [inputs.RANKED_LISTS],
}
INTERVALS = {
    "DELONG": "DeLong",
    "DELTA": "delta",
    "DEBIASED": "debiased influence",
    "NONE": "none",
}


def row(name, metric):
    cells = [
        f"**`{name}`**" if metric.name in {each.name for each in DEFAULTS} else f"`{name}`",
        metric.about + (", per class" if metric in PER_CLASS and not metric.special_cases else ""),
        metric.direction or "as you say",
        " to ".join(f"{end:.2g}".replace("inf", "∞").replace("-", "−") for end in metric.bounds),
        INTERVALS.get(metric.method.name, metric.method.name.title()),
        metric.source,
    ]
    return f"| {' | '.join(cells)} |"


def page():
    lines = []
    for title, kinds in SECTIONS.items():
        lines += [
            f"\n## {title}\n",
            "| Name | Definition | Best | Range | Interval | Due to |",
            "| --- " * 6 + "|",
        ]
        lines += [
            row(name, metric) for name, metric in METRICS.items() if metric.statistic.reads in kinds
        ]
    generated = r"(?s)(?<=catalogue\.py -->\n).*(?=<!-- end)"
    return re.sub(generated, lambda _: "\n".join(lines) + "\n\n", PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
