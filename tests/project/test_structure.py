"""The rules of docs/architecture.md, checked on the source."""

import ast
import functools
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import open3dlike

SRC, PACKAGE = ROOT / "src", ROOT / "open3dlike"
PUBLIC = PACKAGE / "include"
MAY_INCLUDE = {"python": ["python", "runtime"], "runtime": ["runtime"], "ops": ["ops"]}
MAY_INCLUDE |= {"onnx": ["onnx", "runtime"], "xla": ["xla"]}


def sources(*folders):
    return sorted(path for folder in folders for path in folder.rglob("*.[ch]"))


@functools.cache
def code_of(path):
    """Without comments and the contents of strings."""
    pieces = r"""/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    return re.sub(pieces, " ", path.read_text("utf-8"), flags=re.S)


@functools.cache
def includes_of(path):
    found = []
    for name in re.findall(r'^ *# *include "(.*?)"', path.read_text("utf-8"), re.M):
        roots = [path.parent, *(SRC / part for part in MAY_INCLUDE[part_of(path)])]
        headers = [(root / name).resolve() for root in roots if (root / name).is_file()]
        assert headers, f"{path} includes {name}, which is not in its part"
        found.append(headers[0])
    return found


def part_of(path):
    return path.relative_to(SRC).parts[0]


def find_circle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [str(node).removeprefix(str(ROOT)) for node in error.args[1][::-1]]
    return None


@functools.cache
def visible_from(path):
    return {path}.union(*map(visible_from, includes_of(path)))


def call_graph(paths):
    """For each file, the others whose functions its own functions and tables name."""
    homes = {}
    for path in paths:
        # clang-format puts a function's opening brace, and no other, at the start of a line.
        for head in re.findall(r"^(\w[^;{}#]*)\n\{", code_of(path), re.M):
            head = re.sub(r"VARIANT\((\w+)\)|__attribute__\(\(.*?\)\) ", r"\1", head)
            if path.suffix == ".h" or not re.search(r"\b(static|ALWAYS_INLINE)\b", head):
                homes.setdefault(re.findall(r"(\w+)\(", head)[0], set()).add(path)
    graph = {}
    for path in paths:
        bodies = " ".join(re.findall(r"^\{.*?^\}|= \{.*?\};$", code_of(path), re.M | re.S))
        named = set(re.findall(r"(?<![\w.>])(\w+(?=\()|\w+_\w+)", bodies))
        named |= set(re.findall(r"VARIANT\((\w+)", bodies))
        declared = " ".join(map(code_of, visible_from(path) - {path}))
        declared = set(re.findall(r"(\w+)(?:\(|\);|\)\(|, f\d\d\))", declared))
        graph[path] = {
            home
            for name in named & declared & homes.keys()
            if path not in homes[name]
            for home in homes[name]
            if home.suffix == ".c" or home in visible_from(path)
        }
    return graph


def test_the_search_for_circles_finds_one(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "SRC", tmp_path)
    folder = tmp_path / "ops"
    folder.mkdir()
    (folder / "both.h").write_text("int even(int n);\nint odd(int n);\n")
    for name, other in ("even", "odd"), ("odd", "even"):
        body = f"int {name}(int n)\n{{\n    return {other}(n - 1);\n}}\n"
        (folder / f"{name}.c").write_text(f'#include "both.h"\n{body}')
    assert len(find_circle(call_graph(sources(folder)))) == 3


@pytest.mark.parametrize("part", MAY_INCLUDE)
def test_no_circle_of_includes_or_calls(part):
    paths = sources(SRC / part)
    assert not find_circle({path: includes_of(path) for path in paths})
    assert not find_circle(call_graph(paths))


@functools.cache
def python_imports():
    """For each module, ours that it imports, at its top or in a function, when it runs."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }

    def imported(node):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names:
                member = f"{node.module}.{alias.name}"
                yield member if member in paths else node.module
        is_typing = isinstance(node, ast.If) and re.fullmatch(
            r"[\w.]*TYPE_CHECKING", ast.unparse(node.test)
        )
        for child in node.orelse if is_typing else ast.iter_child_nodes(node):
            yield from imported(child)

    return {
        name: set(imported(ast.parse(path.read_bytes()))) & paths.keys() - {name}
        for name, path in paths.items()
    }


def test_no_circle_of_imports():
    assert not find_circle(python_imports())


def test_only_the_command_line_imports_the_stand_ins():
    inside = "open3dlike.compat"
    outside = {
        name
        for name, imported in python_imports().items()
        if not name.startswith(inside) and any(each.startswith(inside) for each in imported)
    }
    assert outside <= {"open3dlike.cli"}


def test_the_bridge_knows_no_framework():
    for path in (PACKAGE / "_bridge").glob("*.py"):
        assert not re.search(r"(import|from) (open3dlike\.)?(torch|jax|onnx)", path.read_text()), (
            path
        )


def test_only_the_extension_includes_python():
    for path in sources(SRC / "runtime", SRC / "ops", SRC / "onnx", SRC / "xla", PUBLIC):
        assert not re.search(r"#include .(Python\.h|numpy/)", path.read_text("utf-8")), path


def test_the_host_knows_no_op_by_name():
    any_op = re.compile(rf"\b({'|'.join(open3dlike.ops.__all__)})\b")
    for path in sources(SRC / "runtime", SRC / "python", SRC / "onnx", SRC / "xla"):
        assert not any_op.search(path.read_text("utf-8")), path


def test_a_family_includes_only_the_core_and_itself():
    for path in sources(SRC / "ops"):
        assert "<open3dlike/runtime" not in path.read_text("utf-8"), path
        if path.parent != SRC / "ops":
            family = path.relative_to(SRC).parts[1]
            for header in includes_of(path):
                assert header.relative_to(SRC).parts[:2] in [("ops", family), ("ops", "core")], path


def test_no_op_reads_an_argument_by_number():
    for path in sources(SRC / "ops", ROOT / "examples"):
        assert not re.search(r"call->args\b", code_of(path)), path


def test_the_core_reads_no_argument():
    for path in sources(SRC / "ops/core"):
        assert not re.search(r"O3L_NAMES|_args\(call\)", code_of(path)), path


def test_kernels_ask_for_capabilities():
    instruction_set = r"VEC_BYTES *[=<>!]=? *\d|__(AVX|SSE|ARM|x86|aarch)|\b_mm\d*_|cpu_level"
    for path in sources(SRC / "ops"):
        assert not re.search(instruction_set, code_of(path)), path


def test_the_system_is_called_in_one_place():
    system = re.compile(r"#include <(pthread|dlfcn|unistd|sched|signal|windows|sys/\w+)\.h>")
    callers = {path.parent for path in sources(SRC) if system.search(path.read_text("utf-8"))}
    assert callers == {SRC / "runtime/platform"}


@pytest.mark.skipif(sys.platform != "linux", reason="Reads an ELF file.")
def test_the_op_library_has_no_private_door():
    def symbols(which):
        library = Path(open3dlike.ops.__file__)
        listing = subprocess.check_output(["nm", "-D", which, "--format=posix", library], text=True)
        return [line.split()[0] for line in listing.splitlines()]

    assert [name for name in symbols("--defined-only") if name[0] != "_"] == ["o3l_get_library"]
    assert not [name for name in symbols("--undefined-only") if name.startswith(("o3l", "Py"))]
