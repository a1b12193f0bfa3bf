"""Markdown tables, printed a row at a time."""


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def with_goal(ratio, least):
    return f"{ratio:.1f}" if ratio >= least else f"{ratio:.1f}, missed {least}"
