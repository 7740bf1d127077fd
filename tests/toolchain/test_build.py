"""From C source to a module: build_library, the notebook cell, and a package for pip."""

import doctest
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python
from support.toolchain import ANSWER, EXAMPLES, command, write

from open3dlike import LibraryError, build_library, load_library
from open3dlike._build.flags import HOST


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def test_one_step_gives_a_documented_and_checked_op():
    library = build_library(EXAMPLES / "scale.c")
    assert doctest.testmod(library) == (0, 1)
    with pytest.raises(ValueError, match="x must be finite"):
        library.scale([np.nan])


def test_flags_and_several_sources(tmp_path):
    sources = write(tmp_path / "a.c", ANSWER % "int other(void);"), tmp_path / "b.c"
    write(sources[1], "int other(void) { return 40; }")
    for more in 1, 2:
        flags = [f"-DANSWER=other() + {more}", "-lm"]
        assert build_library(*sources, flags=flags).answer() == 40 + more


def test_builds_at_the_same_time_agree(tmp_path):
    source = write(tmp_path / "a.c", ANSWER % "#define ANSWER 7")
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(build_library, [source] * 3))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANSWER % "", r"(?s)bad\.c: does not compile:.*bad\.c:6:.*ANSWER"),
        (ANSWER % "#define ANSWER undeclared()", "(?s)does not compile.*undeclared"),
        (ANSWER % "int lost(void);\n#define ANSWER lost()", "(?s)does not link.*lost"),
        ((ANSWER % "#define ANSWER 1").replace("-> int", "-> long"), "expected a type"),
        ("int number;", "exports no o3l_get_library"),
    ],
)
def test_failures_carry_their_cause(tmp_path, text, message):
    with pytest.raises(LibraryError, match=message):
        build_library(write(tmp_path / "bad.c", text))


def test_the_compilers_warnings_are_passed_on(tmp_path):
    with pytest.warns(RuntimeWarning, match="idle") as caught:
        build_library(write(tmp_path / "a.c", ANSWER % "static int idle;\n#define ANSWER 1"))
    assert caught[0].filename == __file__


def test_what_cannot_be_built(tmp_path, monkeypatch):
    scale = EXAMPLES / "scale.c"
    with pytest.raises(LibraryError, match=r"missing\.c: cannot be read"):
        build_library("missing.c")
    with pytest.raises(LibraryError, match="expected a C file"):
        build_library("ops.so")
    with pytest.raises(TypeError, match="flags must be a list"):
        build_library(scale, flags="-O2 -g")
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(write(tmp_path / "file", "")))
    with pytest.raises(LibraryError, match="set OPEN3DLIKE_CACHE"):
        build_library(scale)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(LibraryError, match="found no C compiler 'no-such-compiler'"):
        build_library(scale)


def test_the_build_command(tmp_path, capsys):
    source = write(tmp_path / "src/a.c", ANSWER % "")
    assert command("build", source, "--flags=-DANSWER=3") == 0
    loaded = load_library(built := f"a{HOST.suffix}")
    assert command("build", source, "--flags=-DANSWER=4") == 0
    assert loaded.answer() == 3
    assert load_library(shutil.copy(built, "b.so")).answer() == 4
    assert command("build", source, "--flags=-DANSWER=4", "-o", source) == 1
    assert "would overwrite the input" in capsys.readouterr().err
    assert command("build", source, "--flags=-DANSWER=4", "-o", write(tmp_path / "b.c", "b")) == 1
    assert "is not a compiled library" in capsys.readouterr().err


def test_a_notebook_cell_that_is_edited_and_run_again(tmp_path):
    pytest.importorskip("IPython")
    write(tmp_path / "value.h", "#define ANSWER 3")
    code = """
        import sys
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in sys.argv[1:]:
            shell.run_cell(cell)
    """
    cells = ["%load_ext open3dlike"]
    for number in 1, 2, 1:
        cells += ["%%c_ops" + ANSWER % f"#define ANSWER {number}", "print(answer())"]
    cells += ["%%c_ops mine" + ANSWER % '#include "value.h"', "print(mine.answer(), answer())"]
    cells += [
        "%%c_ops --flags=-DANSWER=4" + ANSWER % "",
        "print(answer())",
        "%%c_ops" + ANSWER % "",
    ]
    output = run_python(code, *cells, IPYTHONDIR=str(tmp_path / "ipython")).stdout
    assert output.splitlines()[:5] == ["1", "2", "1", "3 1", "4"]
    assert "cell.c:6:" in output


def test_the_example_package_installs_and_has_a_kernel_for_each_cpu(tmp_path):
    pytest.importorskip("setuptools")
    pytest.importorskip("pip")
    project = shutil.copytree(EXAMPLES / "op_package", tmp_path / "project")
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir", "--quiet"]
    pip = "import sys, runpy; runpy.run_module('pip', run_name='__main__')"
    run_python(pip, "install", *options, "--target", tmp_path / "site", project)
    assert {"cloudops_ops.so", "ops.pyi", "py.typed"} <= {*os.listdir(tmp_path / "site/cloudops")}
    code = """
        import pickle, sys
        import numpy as np
        sys.path.insert(0, "site")
        from cloudops import ops
        assert pickle.loads(pickle.dumps(ops.clip)) is ops.clip
        for size in *range(35), 200_001:
            for dtype in np.float32, np.float64:
                x = np.random.default_rng(size).normal(size=size).astype(dtype)
                np.testing.assert_array_equal(ops.clip(x, 0.5), x.clip(-0.5, 0.5), strict=True)
    """
    for level in "baseline", "avx2", "avx512":
        run_python(code, OPEN3DLIKE_SIMD=level)
