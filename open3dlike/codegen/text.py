"""Text for comments and Markdown."""

import re


def printable(text: str) -> str:
    """With Python's escapes for control characters, but for line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def summary(doc: str) -> str:
    return " ".join(doc.split("\n\n")[0].split())


def _backquotes(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def markdown_code(text: str) -> str:
    quotes, space = _backquotes(text, 1), " " * ("`" in text)
    return f"{quotes}{space}{printable(text)}{space}{quotes}"


def markdown_block(text: str, language: str = "") -> str:
    fence = _backquotes(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def markdown(text: str) -> str:
    """Keeps code in backquotes, and paragraphs. Nothing else has a meaning."""
    code = r"(?<!`)(?P<quotes>`+)[^`\n]+(?P=quotes)(?!`)"
    marks = r"[\\`*\[\]~$]|<(?=\S)(?!= )|&(?=[#\w])|(?<![^\W_])_|_(?![^\W_])|^[#>+=|-]|(?<=\])\("
    numbered = r"^(?P<number>[0-9]+)(?=[.)]( |$))"

    def escaped(found: re.Match[str]) -> str:
        return (
            found[0] if found["quotes"] else found[0] + "\\" if found["number"] else "\\" + found[0]
        )

    lines = "\n".join(line.strip() for line in printable(text).split("\n"))
    return re.sub(f"{code}|{marks}|{numbered}", escaped, lines, flags=re.M)


def table_cell(formatted: str) -> str:
    return re.sub(r"^\\\\\|", r"\\|", formatted.replace("\n", " ").replace("|", r"\|"))
