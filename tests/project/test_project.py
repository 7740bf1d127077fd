"""The docs tell the truth, and the parts keep to their rules."""

import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import open3dlike

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed
    for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
    for link, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (link or page)).read_text("utf-8"), re.M)
        assert anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]


def test_the_listing_is_the_example_file():
    [listing] = re.findall(
        r"```c\n(.*?)```", (ROOT / "docs/writing-ops.md").read_text("utf-8"), re.S
    )
    assert listing in (ROOT / "examples/scale.c").read_text()


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]")]


def test_the_parts_stay_apart():
    for path in sources("src/runtime", "src/ops", "open3dlike/include"):
        assert not re.search(r"#include .(Python\.h|numpy/)", path.read_text()), path
    for path in sources("src/ops"):
        assert not re.search("#include .*(runtime|python)", path.read_text()), path
    any_op = re.compile(rf"\b({'|'.join(open3dlike.ops.__all__)})\b")
    for path in sources("src/runtime", "src/python"):
        assert not any_op.search(path.read_text()), path


def test_a_checkout_with_nothing_built_uses_the_installed_binaries(tmp_path, monkeypatch):
    shutil.copytree(
        ROOT / "open3dlike", tmp_path / "open3dlike", ignore=shutil.ignore_patterns("*.so")
    )
    monkeypatch.setenv("PYTHONPATH", str(Path(open3dlike.get_library_dir()).parent))
    code = "import open3dlike as o; print(o.__file__, o.ops.reduce_subarrays_sum([1, 2], [0, 2]))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output == f"{tmp_path}/open3dlike/__init__.py [3]\n"


def test_the_system_is_called_in_one_place():
    system = re.compile(r"#include <(pthread|dlfcn|unistd|sched|signal|sys/\w+)\.h>")
    callers = {path.name for path in sources("src") if system.search(path.read_text())}
    assert callers == {"platform.c", "platform.h"}


def test_the_op_library_has_no_private_door():
    def symbols(which):
        library = Path(open3dlike.get_library_dir(), "libopen3dlike_ops.so")
        listing = subprocess.check_output(["nm", "-D", which, "--format=posix", library], text=True)
        return [line.split()[0] for line in listing.splitlines()]

    assert [name for name in symbols("--defined-only") if name[0] != "_"] == ["o3l_get_library"]
    assert not [name for name in symbols("--undefined-only") if name.startswith(("o3l", "Py"))]


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[\w-]+\.md)\) \|", PAGES[0].read_text("utf-8"))
    assert sorted(listed) == sorted(f"docs/{page.name}" for page in PAGES[1:])
