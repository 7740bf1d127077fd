"""Markdown tables, printed a row at a time."""

import traceback

failures = []


def table(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def judged(text, reached):
    return text if reached else f"**{text} (missed)**"


def each_row(jobs, measure):
    """A job that fails must not cost the rest of a long run."""
    for job in jobs:
        try:
            row(job.name, *measure(job))
        except ModuleNotFoundError as error:
            row(job.name, f"needs {error.name}")
        except Exception:
            traceback.print_exc()
            failures.append(job.name)
            row(job.name, "**FAILED**")
