"""Tables in Markdown."""


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    print("\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines), end="\n\n", flush=True)


def cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 20 else f"{value:.1f}" if abs(value) >= 2 else f"{value:.2f}"


def verdict(target, met):
    return f"{target}, {'met' if met else '**missed**'}"
