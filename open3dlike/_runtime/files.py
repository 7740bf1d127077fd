"""Reading and guarding users' files, and the errors that name them."""

import difflib
import importlib
import os
from collections.abc import Iterable
from pathlib import Path

from open3dlike._open3dlike import LibraryError


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise LibraryError(f"{path}: cannot be read: {error.strerror}") from None


def read_text(path: str | os.PathLike[str], errors: str = "strict") -> str:
    try:
        text = Path(path).read_text("utf-8-sig", errors)
    except OSError as error:
        raise LibraryError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise LibraryError(f"{path}: is not UTF-8 text (byte {error.start})") from None
    if "\0" in text:
        raise LibraryError(f"{path}: is not UTF-8 text (it has zero bytes)")
    return text


def refuse_to_overwrite(
    output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None]
) -> None:
    """Raises FileExistsError if `output` is one of the inputs, by any link or spelling.

    An input that is None or names no file is passed over.
    """
    # A folder that is missing from "new/../a.c" may be made before the file is written.
    target = os.path.realpath(output)
    if not os.path.isfile(target):
        return
    for each in inputs:
        if each and os.path.isfile(each) and os.path.samefile(each, target):
            raise FileExistsError(f"{output}: would overwrite the input {each}")


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := difflib.get_close_matches(str(name), names, 1):
        return f"unknown {what} {name!r}; did you mean {close[0]!r}?"
    listed = ", ".join(names if len(names) <= 20 else [*names[:20], "..."])
    return f"unknown {what} {name!r}; " + (
        f"expected one of {listed}" if names else "there are none"
    )


def require_extra(module: str, purpose: str) -> None:
    try:
        importlib.import_module(module)
    except ModuleNotFoundError:
        raise LibraryError(f"{purpose} needs `pip install 'open3dlike[codegen]'`") from None
