"""Markdown tables, printed a row at a time."""


def table(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def judged(text, reached):
    return text if reached else f"**{text} (missed)**"
