"""`open3dlike gen cpp`: the classes compile, run, and agree with Python."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import QEMU, ROOT, TESTS, assert_same
from support.toolchain import AWKWARD_TEXT, EXAMPLES, OVERLAY, awkward_library, command, gen, write

import open3dlike
from open3dlike import load_library, ops

DTYPES = {0x12000: "i4", 0x14000: "i8", 0x12002: "f4", 0x14002: "f8", 0x10806: "?"}


@pytest.fixture
def compile_cpp(capsys, tmp_path):
    compiler = os.environ.get("CXX", "c++").split()
    if not shutil.which(compiler[0]):
        pytest.skip("needs a C++ compiler")
    assert command("flags") == 0
    flags = shlex.split(capsys.readouterr().out)

    def run(*arguments):
        strict = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{tmp_path}"]
        words = [*compiler, *strict, *map(str, arguments), *flags, "-o", str(tmp_path / "program")]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    return run


def output_of(*words):
    return subprocess.check_output([*QEMU, *words], text=True, timeout=60).splitlines()


def test_cpp_agrees_with_python(compile_cpp, tmp_path, built, every_type_path, every_type):
    libraries = {
        "ours": [],
        "plain": [every_type_path, "--name", "plain"],
        "overlaid": [every_type_path, "--name", "overlaid", "--overlay", OVERLAY],
        "awkward": [awkward_library(built)],
    }
    for name, words in libraries.items():
        assert gen("cpp", *words, "-o", tmp_path / name) == 0
    # One translation unit parses the standard headers once.
    files = [TESTS / "native/cpp_caller.cpp", *(tmp_path / name / "ops.cpp" for name in libraries)]
    done = compile_cpp(write(tmp_path / "all.cpp", "".join(f'#include "{f}"\n' for f in files)))
    assert done.returncode == 0, done.stderr

    def array(dtype, content, shape):
        return np.frombuffer(bytes(content), DTYPES[dtype]).reshape(shape)

    lines = output_of(tmp_path / "program", every_type_path, awkward_library(built))
    got = iter([eval(line, {"array": array}) for line in lines])
    assert re.match(r"every_type\.so is beside neither .* load_library", next(got)[1])

    points = (np.arange(600) ** 2 % 101).reshape(200, 3).astype(np.float32)
    queries = np.array([[1.0, 2, 3], [50, 60, 70]])
    options = {"metric": "L1", "index_dtype": np.int64, "return_distances": True}
    assert_same(next(got), ops.knn_search(points, queries, 8, **options))
    batched = ops.knn_search(points, queries, 2, [0, 50, 200], [0, 1, 2])
    assert_same(next(got), [batched[0], ops.fixed_radius_search(points, queries, 30.0)[0]])

    defaults = every_type.echo()
    assert next(got) == (*defaults[:8], [0x14000])
    assert next(got) == (
        -7,
        -0.0015,
        False,
        defaults[3],
        0x11001,
        [],
        [1, 0],
        ["a", "é"],
        [0x14000],
    )
    parts, lengths = next(got)
    assert_same(parts, every_type.split(np.int32([1, 2, 3]), [1, 2]))
    assert lengths == [2, None, 3]
    assert_same(next(got), [7.0, every_type.zeros((2, 3))])
    overlaid = load_library(every_type_path, overlay=OVERLAY)
    assert_same(next(got), [*overlaid.denoise([-3, 0.25, 2], return_mask=True), None])

    assert next(got) == (AWKWARD_TEXT, 5)
    assert next(got) == (1, 2, 3, 4, 5, -np.inf, -(2**63))
    with pytest.raises(ValueError) as caught:
        ops.knn_search(points, points, 0)
    assert list(got) == [
        (2, str(caught.value)),
        (3, "Tensor: the type asked for is not its dtype"),
        (2, "Tensor: cannot reshape 4 values to 5"),
        (3, "look_up: table must be Handle, got None"),
    ]


def test_the_compiler_points_out_old_and_hidden_names(compile_cpp, tmp_path, every_type_path):
    assert gen("cpp", every_type_path, "--overlay", OVERLAY, "-o", tmp_path) == 0
    code = """#include "ops.h"
        demo::Zeros zeros;
        demo::Shrinkage old({1.0}, demo::Threshold::Lambda(2));
        demo::internal::CheckCloud *hidden;
    """
    errors = compile_cpp(
        "-fsyntax-only", "-Wno-unused-command-line-argument", write(tmp_path / "old.cpp", code)
    ).stderr
    for text in (
        "Use numpy.zeros.",
        "Shrinkage is now called Threshold.",
        "Use Limit.",
        "old.cpp:4:",
    ):
        assert text in errors


def test_two_ops_cannot_share_a_class(declare, tmp_path, capsys):
    assert gen("cpp", declare("a_b() -> ()", "aB() -> ()").__file__, "-o", tmp_path) == 1
    assert "would both be the C++ class AB" in capsys.readouterr().err


def test_the_example(compile_cpp, tmp_path):
    assert gen("cpp", "--only", "knn_search,reduce_subarrays_sum", "-o", tmp_path) == 0
    done = compile_cpp(EXAMPLES / "call_from_cpp.cpp", tmp_path / "ops.cpp")
    assert done.returncode == 0, done.stderr
    assert output_of(tmp_path / "program") == ["2", "2", "3"]


@pytest.mark.skipif(bool(QEMU), reason="its commands build and run for the host")
@pytest.mark.skipif(os.name != "posix", reason="its commands are for a POSIX shell")
def test_the_walk_through_in_the_manual(tmp_path):
    pytest.importorskip("jinja2")
    page = (ROOT / "docs/writing-ops.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(c|cpp|python|sh)\n(.*?)```", page, re.S)[:4])
    for language, name in ("c", "scale.c"), ("cpp", "main.cpp"), ("python", "first.py"):
        write(tmp_path / name, blocks[language])
    python = shlex.quote(sys.executable)
    script = f'open3dlike() {{ {python} -m open3dlike "$@"; }}\n{python} first.py\n{blocks["sh"]}'
    settings = {
        "OPEN3DLIKE_CACHE": "cache",
        "PYTHONPATH": str(Path(open3dlike.__file__).parents[1]),
    }
    output = subprocess.check_output(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | settings, text=True
    )
    assert (
        output.startswith("[10. 20.]\n") and "The factor." in output and output.endswith("\n20\n")
    )
    assert "by: _Float = 2.0" in (tmp_path / "ops.pyi").read_text()
