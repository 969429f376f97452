"""Every family of scenarios: a module with a title as its docstring, and a list SCENARIOS."""

from importlib import import_module

FAMILIES = {
    name: import_module(f"benchmarks.scenarios.{name}")
    for name in [
        "unequal",
        "crossed",
        "serial",
        "calendar_units",
        "many_looks",
        "order_statistics",
        "few_rows",
        "small_samples",
        "tails",
        "shapes",
        "money",
        "formulas",
        "proxies",
        "picking",
    ]
}
