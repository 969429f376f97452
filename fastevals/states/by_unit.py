from fastevals.states.table import Table as ByUnit  # noqa: F401  (until drift has moved)
