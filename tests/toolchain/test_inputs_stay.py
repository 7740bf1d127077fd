"""No command writes over a file that it reads, however the output is spelled."""

import os
import shutil
from pathlib import Path

import pytest
from support.toolchain import ANSWER, EXAMPLES, command, gen, write

from open3dlike._build.flags import HOST


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(tmp_path / "cache"))
    write(Path("a.h"), "#define ANSWER 1\n")
    write(Path("a.c"), ANSWER % '#include "a.h"')


@pytest.fixture
def check_refused(capsys):
    def check(victim, *words, run=command):
        before = Path(victim).read_bytes()
        assert run(*words) == 1
        assert "would overwrite the input" in capsys.readouterr().err
        assert Path(victim).read_bytes() == before

    return check


def test_any_spelling(check_refused):
    os.link("a.c", "hard.json")
    spellings = ["a.c", "./a.c", Path("a.c").absolute(), "new/../a.c", "hard.json"]
    if os.name == "posix":
        os.symlink("a.c", "soft.json")
        os.symlink(".", "here")
        spellings += ["soft.json", "here/a.c"]
    for output in spellings:
        check_refused("a.c", "describe", "a.c", "-o", output)


def test_all_that_describe_reads(check_refused, every_type_path):
    pytest.importorskip("yaml")
    check_refused("a.h", "describe", "a.c", "-o", "a.h")
    library, overlay = (
        shutil.copy(each, ".") for each in (every_type_path, EXAMPLES / "every_type.yaml")
    )
    check_refused(library, "describe", library, "-o", library)
    check_refused(overlay, "describe", library, "--overlay", overlay, "-o", overlay)
    write(Path("ops.pyi"), "def f(x: int) -> None: ...")
    write(Path("return_types.pyi"), "")
    check_refused("return_types.pyi", "describe", "ops.pyi", "-o", "return_types.pyi")
    for _ in range(2):  # An earlier output is no input.
        assert command("describe", "a.c", "-o", "a.json") == 0
    check_refused("a.json", "describe", "a.json", "--format", "pbtxt", "-o", "a.json")


def test_all_that_build_reads(check_refused, every_type_path):
    check_refused("a.c", "build", "a.c", "-o", "a.c")
    library = shutil.copy(every_type_path, f"libother{HOST.suffix}")
    for flags in f"./{library}", "-L. -lother", "-L . -l other":
        check_refused(library, "build", "a.c", f"--flags={flags}", "-o", library)


def test_all_that_gen_reads(check_refused):
    write(Path("a.c.j2"), "text")
    check_refused("a.c", "--template", "a.c.j2", "a.c", run=gen)
    write(Path("notes.j2"), "{% include 'notes' %} and more")
    check_refused(write(Path("notes"), "mine"), "--template", "notes.j2", "a.c", run=gen)
    assert gen("markdown", "a.c") == 0
    check_refused("ops.md", "markdown", "a.c", "--header", "ops.md", run=gen)
