"""Follows tutorials word for word, and compares what they print with what they show."""

import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_python
from support.stand_ins import needs

import open3dlike


def read(name):
    return (ROOT / "docs/tutorials" / name).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.S | re.M)


@needs("laspy", "lazrs", "pyproj", "plotly", "dask", "pyarrow")
def test_the_survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = read("survey.md")
    assert run_python("\n".join(blocks(page, "python"))).stdout == "".join(blocks(page, "text"))
    las = pytest.importorskip("laspy").read("classed.laz")
    assert las.header.parse_crs().to_epsg() == 32633
    assert np.mean((las.classification == 2) == (las.height < 1)) > 0.999
    x, y = np.meshgrid(np.arange(1200) + 0.5, np.arange(120)[::-1] + 0.5)
    hills = 400 + 3 * np.sin(x / 40) * np.cos(y / 50)
    assert np.abs(np.loadtxt("terrain.asc", skiprows=5) - hills).max() < 0.3


@needs("plotly")
def test_the_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = read("sweep.md")
    assert run_python("\n".join(blocks(page, "python"))).stdout == "".join(blocks(page, "text"))
    assert "scatter3d" in Path("sweep.html").read_text("utf-8")


@needs("torch", "onnxscript", "onnxruntime")
def test_the_page_on_onnx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = read("../onnx.md")
    assert run_python("\n".join(blocks(page, "python"))).stdout == "".join(blocks(page, "text"))


@needs("IPython", "hypothesis", "jinja2", "setuptools", "torch", "jax", "onnxscript", "onnxruntime")
# Looking for the module pip would break a later import of setuptools in this process.
@pytest.mark.skipif(not list(distributions(name="pip")), reason="needs pip")
@pytest.mark.skipif(os.name != "posix", reason="its commands are for a POSIX shell")
def test_your_own_op(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(tmp_path / "cache"))
    page = read("own-op.md")
    notebook = """
        import sys
        from IPython.core.interactiveshell import InteractiveShell
        for cell in sys.argv[1:]:
            InteractiveShell.instance().run_cell(cell)
    """
    cells = blocks(page, "ipython")
    printed = run_python(notebook, *cells, IPYTHONDIR=str(tmp_path / "ipython")).stdout

    Path("project/planes").mkdir(parents=True)
    Path("project/planes.c").write_text(cells[1].removeprefix("%%c_ops\n"))
    for name, text in re.findall(r"^`(project/\S+)`:\n\n```\w+\n(.*?)^```", page, re.S | re.M):
        Path(name).write_text(text)
    # The commands are this Python's, and pip installs into a folder of the test.
    commands = """
        python() { command "$PYTHON" "$@"; }
        open3dlike() { python -m open3dlike "$@"; }
        pip() { python -m pip "$@"; }
    """
    path = os.pathsep.join([str(Path(open3dlike.__file__).parents[1]), str(tmp_path / "site")])
    settings = {
        "PYTHON": sys.executable,
        "PYTHONPATH": path,
        "PIP_TARGET": "site",
        "PIP_NO_INDEX": "1",
    }
    script = ["sh", "-ec", commands + blocks(page, "sh")[-1]]
    printed += subprocess.check_output(script, env=os.environ | settings, text=True)
    assert printed == "".join(blocks(page, "text"))
    assert {"ops.pyi", "py.typed"} <= set(os.listdir("site/planes"))
