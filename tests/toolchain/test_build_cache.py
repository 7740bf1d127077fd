"""build_library never gives stale code, and compiles only what has changed."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from support import compile_c, run_python
from support.toolchain import ANSWER, write

from open3dlike import build_library
from open3dlike._build import cache

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs sh, ar or symbolic links")


@pytest.fixture(autouse=True)
def compiled(tmp_path, monkeypatch):
    """An empty cache, and the names of the sources that have been compiled."""
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    names, compile_object = [], cache.compile_object

    def record(command, source, target):
        names.append(source.name)
        return compile_object(command, source, target)

    monkeypatch.setattr(cache, "compile_object", record)
    return names


def header(path, value, name="ANSWER"):
    return write(Path(path), f"#define {name} {value}\n")


def answer(lines, *flags):
    return build_library(write(Path("a.c"), ANSWER % lines), flags=flags).answer()


def test_only_what_has_changed_is_compiled(compiled):
    folder = Path("a b#$é;'")
    sources = [
        write(folder / "my ops.c", ANSWER % '#include "value.h"'),
        write(folder / "other.c", "int other;"),
    ]
    libraries = []
    for value in 1, 2, 1:
        header(folder / "value.h", value)
        libraries.append(build_library(*sources))
    assert [each.answer() for each in libraries] == [1, 2, 1]
    assert libraries[2] is libraries[0]
    assert sorted(compiled) == ["my ops.c", "my ops.c", "other.c"]


def test_a_system_header():
    for value in 1, 2:
        header("system/k.h", value)
        assert answer("#include <k.h>", "-isystem", "system") == value


@pytest.mark.skipif("WINEPREFIX" in os.environ, reason="its compiler runs outside Wine")
def test_cpath(monkeypatch):
    for value in 1, 2:
        monkeypatch.setenv("CPATH", str(header(f"{value}/k.h", value).parent))
        assert answer("#include <k.h>") == value


def test_a_response_file():
    for value in 1, 2:
        write(Path("flags"), f"-DANSWER={value}")
        assert answer("", "@flags") == value


def test_a_header_that_newly_shadows_another():
    for value, folder in (1, "second"), (2, "first"):
        header(f"{folder}/k.h", value)
        assert answer("#include <k.h>", "-Ifirst", "-Isecond") == value


def test_headers_of_one_name_that_swap_contents():
    lines = (
        '#include "a/k.h"\nenum { A = K };\n#undef K\n#include "b/k.h"\n#define ANSWER A * 10 + K'
    )
    for a, b in (1, 2), (2, 1):
        header("a/k.h", a, "K")
        header("b/k.h", b, "K")
        assert answer(lines) == a * 10 + b


@posix_only
def test_a_static_library():
    for value in 1, 2:
        source = write(Path("k.c"), f"int k(void) {{ return {value}; }}")
        subprocess.run(["ar", "rcs", "libk.a", compile_c("k.o", "-c", "-fPIC", source)], check=True)
        assert answer("int k(void);\n#define ANSWER k()", "-L.", "-lk") == value


@posix_only
def test_the_compiler_behind_a_launcher(monkeypatch):
    """The two compilers preprocess alike, and differ in the code that they make."""
    real = os.environ.get("CC", "cc")
    launcher = write(Path("launcher").absolute(), 'exec sh ./compiler "$@"')
    monkeypatch.setenv("CC", f"sh {shlex.quote(str(launcher))}")
    for option, size in ("-fshort-enums", 1), ("-fno-short-enums", 4):
        write(Path("compiler"), f'exec {real} {option} "$@"')
        assert answer("enum e { E };\n#define ANSWER sizeof(enum e)") == size


@posix_only
def test_a_source_under_a_symbolic_link():
    write(Path("real/src/a.c"), ANSWER % '#include "../k.h"')
    Path("link").symlink_to("real/src")
    for value in 1, 2:
        header("real/k.h", value)
        assert build_library("link/a.c").answer() == value


def test_a_file_saved_during_the_build_is_not_cached_as_the_old_one(monkeypatch):
    compile_object = cache.compile_object

    def edit_and_compile(*arguments):
        header("k.h", 2)
        return compile_object(*arguments)

    header("k.h", 1)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "compile_object", edit_and_compile)
        assert answer('#include "k.h"') == 2
    header("k.h", 1)
    assert answer('#include "k.h"') == 1


def test_truncated_files_heal():
    source = write(Path("a.c"), ANSWER % "#define ANSWER 5")
    cache.build_cached([source])
    files = list(Path("cache").glob("*/*"))
    assert len(files) == 2
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    assert build_library(source).answer() == 5


def test_fast_math_leaves_the_process_its_denormals():
    write(Path("flags"), "-ffast-math")
    write(Path("a.c"), ANSWER % "#define ANSWER 5")
    run_python("""
        import open3dlike
        tiny = float("1e-310")
        for flag in "-ffast-math", "-Ofast", "@flags":
            assert open3dlike.build_library("a.c", flags=[flag]).answer() == 5
            assert (tiny / 2).hex() != "0x0.0p+0", flag
    """)
