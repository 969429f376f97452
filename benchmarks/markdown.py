"""Tables as the manual shows them."""


def table_lines(headers, rows):
    return [f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows]]


def print_table(title, headers, rows):
    print(f"\n### {title}\n", *table_lines(headers, rows), sep="\n", flush=True)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
