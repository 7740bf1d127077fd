"""`open3dlike gen`: stubs, Python, Markdown and users' templates."""

import doctest
import importlib
import inspect
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import jedi
import numpy as np
import pytest
from support import ROOT, assert_same, run_python
from support.toolchain import AWKWARD_TEXT, OVERLAY, awkward_library, gen, write

import open3dlike

TARGETS = ["pyi", "python", "cpp", "markdown"]


@pytest.fixture(scope="module")
def packages(built, every_type_path):
    """A folder with a package for each target and library."""
    sources = {"ours": [], "plain": [every_type_path], "awkward": [awkward_library(built)]}
    sources["overlaid"] = [every_type_path, "--overlay", OVERLAY]
    for target in "pyi", "python":
        for name, source in sources.items():
            folder = write(built / f"packages/{target}_{name}/__init__.py", "").parent
            assert gen(target, *source, "-o", folder) == 0
    return built / "packages"


@pytest.fixture
def generated(packages, monkeypatch):
    monkeypatch.syspath_prepend(packages)
    return lambda name: importlib.import_module(f"python_{name}.ops")


CALLS = """
from typing import Any, Self, assert_type
import numpy as np
from numpy.typing import NDArray
import open3dlike
from open3dlike import ops, return_types
from pyi_awkward import ops as awkward
from pyi_overlaid import ops as mine
from python_overlaid import ops as written

class Tensor:
    @classmethod
    def __torch_function__(cls) -> None: ...
    def __dlpack_device__(self) -> tuple[int, int]: return 1, 0

points = np.zeros((5, 3))
found = ops.knn_search(points, [[0, 0, 0]], np.int64(2), metric="L1", index_dtype=np.int64)
assert_type(found.neighbors_index, NDArray[Any])
kept: return_types.knn_search = found
assert_type(ops.knn_search(Tensor(), Tensor(), 2).neighbors_index, Tensor)
assert_type(ops.knn_search.native(points, points, 2).neighbors_index, NDArray[Any])
assert_type(ops.knn_search.schema.name, str)
ops.knn_search.unregister(ops.knn_search.register(points=Tensor)(print))
op: open3dlike.Op = ops.knn_search
assert_type(mine.denoise([1], "soft").mask, NDArray[Any] | None)
assert_type(mine.look_up(mine.make_table([1]), 0), float)
assert_type(written.split([1], [1]), list[NDArray[Any]])
mine.shrinkage(x=[1], lambda_=2)
mine._internal.check_cloud(points)
assert_type(awkward.class_(1, 2, 3, return_types=4).float, float)
ops.knn_search(points, points)  # wrong
ops.knn_search(points, points, 2.5)  # wrong
ops.knn_search(points, None, 2)  # wrong
ops.knn_search(points, points, 2, metric="L3")  # wrong
ops.knn_search(points, points, 2, metrik="L1")  # wrong
ops.knn_search.native(points)  # wrong
ops.knn_serch  # wrong
found.neighbours_index  # wrong
mine.threshold([1], 0.5)  # wrong
mine.threshold([1], "soft", 1, [1])  # wrong
mine.check_cloud  # wrong
mine.echo  # wrong
written.threshold([1], mode="firm")  # wrong
"""


def test_mypy_accepts_right_calls_and_rejects_wrong_ones(packages):
    pytest.importorskip("mypy")
    write(packages / "calls.py", CALLS)
    assert gen("python", "--only", "knn_search", "-o", packages) == 0  # Outside any package.
    environment = {**os.environ, "PYTHONPATH": str(Path(open3dlike.__file__).parents[1])}
    environment.pop("LD_PRELOAD", None)  # A sanitizer has nothing to find in mypy.
    arguments = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={os.devnull}", "."]
    done = subprocess.run(arguments, cwd=packages, env=environment, capture_output=True, text=True)
    lines = enumerate(CALLS.splitlines(), 1)
    wanted = {f"calls.py:{number}" for number, line in lines if line.endswith("# wrong")}
    assert set(re.findall(r"^(\S+): error", done.stdout, re.M)) == wanted, done.stdout + done.stderr


def test_jedi_completes_from_the_shipped_stubs(tmp_path):
    project = jedi.Project(tmp_path, added_sys_path=[Path(open3dlike.__file__).parents[1]])

    def completions(code):
        script = jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())
        return [each.name for each in script.complete()]

    start = "from open3dlike import ops\nops."
    assert "knn_search" in completions(start + "knn")
    assert "metric=" in completions(start + "knn_search(met")
    assert "neighbors_index" in completions(start + "knn_search([], [], 2).nei")


def test_generated_python_acts_as_the_loaded_library(generated, every_type_path):
    written = generated("overlaid")
    loaded = open3dlike.load_library(every_type_path, overlay=OVERLAY)
    assert written.__all__ == loaded.__all__
    for name in loaded.__all__:
        pair = getattr(written, name), getattr(loaded, name)
        assert inspect.getdoc(pair[0]) == inspect.getdoc(pair[1])
        assert list(inspect.signature(pair[0]).parameters) == list(pair[1].keywords)
    result = written.denoise([-3, 0.25], "soft", return_mask=True)
    assert_same(result, loaded.denoise([-3, 0.25], "soft", return_mask=True))
    assert type(pickle.loads(pickle.dumps(result))) is written.return_types.threshold
    with pytest.raises(open3dlike.OpError, match=r"^threshold: limit must be"):
        written.threshold([1], limit=-1)
    assert written._internal.check_cloud([[0, 0, 0]]) is None

    def warnings_of(library):
        with pytest.warns(DeprecationWarning) as caught:
            library.zeros(), library.shrinkage(x=[1]), library.threshold([1], lambda_=1)
        return [(str(each.message), each.filename) for each in caught]

    assert warnings_of(written) == warnings_of(loaded)


def test_generated_python_has_the_declared_defaults(generated, every_type):
    assert generated("plain").echo() == every_type.echo()
    assert doctest.testmod(generated("plain")) == doctest.testmod(every_type)
    points = np.random.default_rng(0).random((9, 3))
    wanted = open3dlike.ops.knn_search(points, points, 2)
    assert_same(generated("ours").knn_search(points, points, 2), wanted)


def test_awkward_names_and_texts_in_python(generated, built):
    written, loaded = generated("awkward"), open3dlike.load_library(awkward_library(built))
    assert written.quote() == AWKWARD_TEXT
    for name in loaded.__all__:
        assert inspect.getdoc(getattr(written, name)) == inspect.getdoc(getattr(loaded, name))
    assert written.class_(1, 2, 3, 4) == (1, 2, 3, 4, 1, -np.inf, -(2**63))
    assert written.list(5) == [5, True] and written._internal.Any(late=3) == (1, 2, 3)


def test_generated_python_outside_a_package_under_a_header(every_type_path, tmp_path, capsys):
    header = write(tmp_path / "top.txt", '# © Me {{ x }}\n"""Mine."""\n')
    assert gen("python", "--header", header, every_type_path, "-o", tmp_path) == 0
    assert (tmp_path / "return_types.py").read_text("utf-8").startswith("# © Me {{ x }}\n")
    code = "import sys; sys.path[:0] = sys.argv[1:]; import ops; print(ops.__doc__, ops.echo()[2])"
    assert run_python(code, tmp_path).stdout == "Mine. True\n"
    assert gen("python", "--header", write(header, "All rights reserved."), "-o", tmp_path) == 1
    assert "top.txt: line 1: not Python" in capsys.readouterr().err


def test_markdown_keeps_text_as_text(built, tmp_path):
    markdown_it = pytest.importorskip("markdown_it")
    assert gen("markdown", awkward_library(built), "-o", tmp_path) == 0
    page = markdown_it.MarkdownIt().enable("table").render((tmp_path / "ops.md").read_text("utf-8"))
    for text in [
        "# &lt;script&gt;alert(1)&lt;/script&gt; *bold* [a](b) &amp;amp; ```\n",
        "1. A line that ends in \\</p>",
        "Ends */ a comment, &quot;&quot;&quot; a docstring, and has é \\N{x} {{ 1 }}.",
        "<td>A | in a cell ??/</td>",
        "<td>Ends in \\</td>",
        "print('```')\n```\n\n</code></pre>",
    ]:
        assert text in page
    assert "Any" not in page


def test_markdown_shows_the_overlay(every_type_path, tmp_path):
    assert gen("markdown", every_type_path, "--overlay", OVERLAY, "-o", tmp_path) == 0
    page = (tmp_path / "ops.md").read_text("utf-8")
    assert 'threshold(values, mode="hard", limit=0.5, *, weights=None, return_mask=False)' in page
    assert "| 1.2 | Added `weights`. Removed `scale`. |" in page and "**Deprecated:** zeros" in page
    assert "echo" not in page and "check_cloud" not in page


def test_output_is_tidy_and_the_same_in_any_process(every_type_path, tmp_path):
    arguments = [every_type_path, "--overlay", OVERLAY, "-o", tmp_path]
    assert [gen(target, *arguments) for target in TARGETS] == [0] * 4
    for path in tmp_path.iterdir():
        text = path.read_text("utf-8")
        assert not re.search(r"[ \t]\n|\n{4}|\n\n\Z|[^\n]\Z", text), path.name
    code = f"""
        import sys
        from open3dlike.cli import main
        assert not any(main(["gen", target, *sys.argv[1:], "--check"]) for target in {TARGETS})
    """
    run_python(code, *arguments, PYTHONHASHSEED="7")


def test_check_and_only(every_type_path, tmp_path, capsys):
    arguments = ["markdown", every_type_path, "-o", tmp_path]
    assert gen(*arguments, "--check") == 1 and not list(tmp_path.iterdir())
    assert gen(*arguments, "--only", "split,zeros", "--only", "echo") == 0
    assert re.findall("## `(.*)`", (tmp_path / "ops.md").read_text()) == ["echo", "split", "zeros"]
    assert gen(*arguments, "--check") == 1
    assert gen(*arguments, "--only", "splat") == 1
    errors = capsys.readouterr().err
    assert "is missing" in errors and "is stale" in errors and "did you mean 'split'" in errors


def test_a_file_that_we_did_not_generate_stays(tmp_path, capsys):
    mine = write(tmp_path / "ops.py", "precious = True\n")
    assert gen("python", "-o", tmp_path) == 1
    assert "was not generated" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "precious = True\n"


def test_a_users_template(every_type_path, tmp_path):
    write(
        tmp_path / "part.j2", "{{ library.name }} {{ library.version }} {{ hidden_ops[0].name }}\n"
    )
    template = """{% include "part.j2" %}
{% set rust = {"Tensor": "Array", "float": "f64", "str": "String", "bool": "bool",
               "optional": "Option<{}>"} %}
{% for op in ops if op.legacy_names %}
{{ op.name | pascal_case }} {{ op.declared_name }} {{ op.history[-1].version }}
{% for each in op.arguments if each is not required %}
{{ each.name | camel_case }}: {{ each | map_type(rust) }} {{ each.legacy_names | list }}
{% endfor %}
{% endfor %}
{{ ops | select("deprecated") | map(attribute="name") | map("constant_case") | join }}
"""
    write(tmp_path / "ops.rs.j2", template)
    options = ["--overlay", OVERLAY, "-o", tmp_path]
    assert gen("--template", tmp_path / "ops.rs.j2", every_type_path, *options) == 0
    assert (tmp_path / "ops.rs").read_text().splitlines() == [
        "demo 2.10 check_cloud",
        "Threshold shrinkage 2.10",
        "mode: String []",
        "limit: f64 ['lambda']",
        "weights: Option<Array> []",
        "returnMask: bool []",
        "ZEROS",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n{{ opps }}", "line 2: 'opps' is undefined"),
        ("{{ ops[0].nmae | python_literal }}", "line 1: 'open3dlike.schema.Schema object' has no"),
        ("\n\n{% for %}", "line 3: Expected an expression"),
        ("{{ 1 | shout }}", "line 1: No filter named 'shout'"),
        ("{% include 'lost.j2' %}", "line 1: no such template: lost.j2"),
        ("{{ 1 / 0 }}", "line 1: ZeroDivisionError"),
        ("{{ ops[0].arguments[0] | map_type({}) }}", "line 1: map_type has no entry for 'Tensor'"),
    ],
)
def test_errors_in_templates(every_type_path, tmp_path, capsys, text, message):
    template = write(tmp_path / "bad.j2", text)
    assert gen("--template", template, every_type_path, "-o", tmp_path) == 1
    assert f"bad.j2: {message}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes a TARGET"),
        (["pyy"], "unknown target 'pyy'; did you mean 'pyi'?"),
        (["pyi", "--template", "a.j2"], "but not both"),
        (["--template", "lost.j2"], "lost.j2: cannot be read"),
        (["--template", __file__], "with .j2 added"),
    ],
)
def test_bad_command_lines(tmp_path, capsys, words, message):
    assert gen(*words, "-o", tmp_path) == 1
    assert message in capsys.readouterr().err


def test_the_manual_on_templates(tmp_path):
    page = (ROOT / "docs/templates.md").read_text("utf-8")
    template = write(tmp_path / "ops.rs.j2", re.search(r"```jinja\n(.*?)```", page, re.S)[1])
    assert gen("--template", template, "-o", tmp_path) == 0
    assert "pub struct KnnSearch {\n    pub points: &Array,\n" in (tmp_path / "ops.rs").read_text()

    from open3dlike.codegen.generate import FILTERS, TESTS

    assert {*FILTERS, *TESTS} <= set(re.findall(r"`(\w+)", page))
