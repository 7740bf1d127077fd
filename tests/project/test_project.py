"""The docs tell the truth."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, compile_library, run_python

import open3dlike

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


@pytest.mark.parametrize(
    "page",
    # The reference repeats the docstrings, whose examples run in their own modules.
    [page for page in PAGES if page.name != "reference.md"],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run(page):
    text = page.read_text("utf-8")
    for package in set(re.findall(r"^>>> (?:import|from) (\w+)", text, re.M)) & {
        "torch",
        "hypothesis",
    }:
        pytest.importorskip(package)
    if "compat.install(" in "".join(re.findall(r"^>>> .*", text, re.M)):  # It lasts for a process.
        failures = "doctest.testfile(sys.argv[1], False, encoding='utf-8').failed"
        assert run_python(f"import doctest, sys; print({failures})", page).stdout == "0\n"
    else:
        assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
    for link, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (link or page)).read_text("utf-8"), re.M)
        assert anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]


def test_the_readme_lists_every_page():
    menu = (ROOT / "README.md").read_text("utf-8").partition("## Docs")[2]
    listed = [ROOT / link for link in ["README.md", *re.findall(r"\]\((\S+\.md)\)", menu)]]
    assert sorted(listed) == sorted(PAGES)


def test_the_headline_figures_are_those_of_the_benchmark():
    summary = runpy.run_path(ROOT / "benchmarks/summary.py")
    for page, text in summary["summarised_pages"]().items():
        assert page.read_text("utf-8") == text, "Run benchmarks/summary.py."


def test_the_listings_are_from_the_example_files():
    page = (ROOT / "docs/writing-ops.md").read_text("utf-8")
    first, *others = re.findall(r"```c\n(.*?)```", page, re.S)
    assert first in (ROOT / "examples/scale.c").read_text()
    assert others and all(each in (ROOT / "examples/normalize.c").read_text() for each in others)


def test_the_example_with_a_gradient(tmp_path):
    torch = pytest.importorskip("torch")
    library = compile_library(tmp_path / "normalize.so", ROOT / "examples/normalize.c", "-lm")
    normalize = open3dlike.load_library(library).normalize
    x = torch.tensor([[3.0, 0, 4], [1, -2, 2]])
    torch.testing.assert_close(normalize(x), torch.nn.functional.normalize(x))
    assert torch.autograd.gradcheck(normalize, x.double().requires_grad_())
    with pytest.raises(open3dlike.OpError, match=r"normalize: x\[1\] has no direction"):
        normalize([[1, 0, 0], [0, 0, 0]])


def test_a_checkout_with_nothing_built_uses_the_installed_binaries(tmp_path, monkeypatch):
    shutil.copytree(
        ROOT / "open3dlike",
        tmp_path / "open3dlike",
        ignore=shutil.ignore_patterns("*.so", "*.dylib", "*.dll", "*.pyd"),
    )
    monkeypatch.setenv("PYTHONPATH", str(Path(open3dlike.get_library_dir()).parent), os.pathsep)
    code = "import open3dlike as o; print(o.__file__, o.ops.reduce_subarrays_sum([1, 2], [0, 2]))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output == f"{tmp_path / 'open3dlike/__init__.py'} [3]\n"


def test_the_example_of_the_readme(tmp_path, monkeypatch):
    pytest.importorskip("laspy")
    monkeypatch.chdir(tmp_path)
    open3dlike.write("survey.laz", open3dlike.simulate_sweep())
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(example, {})
    trees = open3dlike.read("trees.laz")
    assert trees["height"].min() > 2 and trees["tree"].max() > 0
