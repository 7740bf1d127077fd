"""What the code that is importing something at this moment wants.

The import system gives a finder only the name of one module. The rest is read from the call stack.
"""

import dis
import sys
from collections.abc import Iterator
from types import FrameType


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_importlib(frame: FrameType) -> bool:
    return _module_of(frame).partition(".")[0] == "importlib"


def _frames() -> Iterator[FrameType]:
    """From the innermost on, without our own."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if not _module_of(frame).startswith("open3dlike.compat."):
            yield frame
        frame = frame.f_back


def _instructions_so_far(frame: FrameType) -> list[dis.Instruction]:
    """The last is the one that is running."""
    return [
        each
        for each in dis.get_instructions(frame.f_code)
        if each.offset <= frame.f_lasti and each.opname != "EXTENDED_ARG"
    ]


def _is_at_import(frame: FrameType) -> bool:
    return _instructions_so_far(frame)[-1].opname in ("IMPORT_NAME", "IMPORT_FROM")


def _is_in_try(frame: FrameType) -> bool:
    """A `with` has a handler too, which counts only if it may be `contextlib.suppress`."""
    code = dis.Bytecode(frame.f_code)
    opnames = {each.offset: each.opname for each in code}
    offset = frame.f_lasti
    # Entries ascend, and a handler lies after what it covers, so this goes from inner to outer.
    for entry in code.exception_entries:  # type: ignore[attr-defined]
        if entry.start <= offset < entry.end:
            offset = entry.target
            is_with = opnames.get(offset + 2) == "WITH_EXCEPT_START"
            may_catch = not is_with or "suppress" in frame.f_code.co_names
            if opnames[offset] == "PUSH_EXC_INFO" and may_catch:
                return True
    return False


def has_fallback() -> bool:
    """Whether this import, or that of a module which led to it, stands in a `try`."""
    called_importlib = False
    for frame in _frames():
        if _is_importlib(frame):
            called_importlib = True
            continue
        if not called_importlib and not _is_at_import(frame):
            break
        if _is_in_try(frame):
            return True
        called_importlib = False
    return False


def is_only_probed_by(module: str) -> bool:
    """Whether that module is looking for a package without an import statement."""
    frame = next((each for each in _frames() if not _is_importlib(each)), None)
    return frame is not None and _module_of(frame) == module and not _is_at_import(frame)


def wanted_modules() -> set[str]:
    """The whole names that the import asks for: `a.b` for `from a import b`, while `a` loads."""
    names = set()
    for frame in _frames():
        if _is_importlib(frame):
            names.add(str(frame.f_locals.get("name")))
            continue
        *earlier, running = _instructions_so_far(frame)
        if running.opname == "IMPORT_NAME":
            names.update(f"{running.argval}.{member}" for member in earlier[-1].argval or ())
        break
    return names
