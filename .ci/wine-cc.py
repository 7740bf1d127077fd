"""A C compiler for Python under Wine, in which Zig does not run: Linux's MinGW-w64 gcc."""

import ctypes
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

DRIVES = f"{os.environ['WINEPREFIX']}/dosdevices"


def for_linux(word: str) -> str:
    if word.startswith("-D"):
        return word
    word = word.replace("\\", "/")
    return re.sub(
        r"^(-[A-Za-z]+?|@|)([A-Za-z]):/", lambda m: f"{m[1]}{DRIVES}/{m[2].lower()}:/", word
    )


with tempfile.TemporaryDirectory() as folder:
    output, errors = Path(folder, "output"), Path(folder, "errors")
    here, to_output, to_errors, *words = (
        shlex.quote(for_linux(str(each))) for each in [Path.cwd(), output, errors, *sys.argv[1:]]
    )
    script = f"cd {here} && x86_64-w64-mingw32-gcc {' '.join(words)} >{to_output} 2>{to_errors}"
    command = (ctypes.c_char_p * 4)(b"/bin/sh", b"-c", script.encode(), None)
    status = getattr(ctypes.WinDLL("ntdll"), "__wine_unix_spawnvp")(command, True)
    sys.stdout.buffer.write(output.read_bytes())
    sys.stderr.buffer.write(errors.read_bytes())
sys.exit(status)
