"""The example notebook and the recipe for reading files still run."""

import ast
import re

import numpy as np
import pytest
from support import ROOT


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_the_notebook_gives_its_stored_counts():
    pytest.importorskip("plotly")
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples/scan_to_labels.ipynb", 4)

    def counts():
        return ast.literal_eval(notebook.cells[-1].outputs[0].data["text/plain"])

    stored = counts()
    nbclient.execute(notebook)
    assert counts() == pytest.approx(stored, rel=0.05)
    assert counts()["of them the road"] > 0.95 and counts()["of the road found"] > 0.99
    assert counts()["driven"] == pytest.approx(0.7, abs=0.02)


def test_the_recipe_for_reading_files(tmp_path, monkeypatch):
    laspy, plyfile = pytest.importorskip("laspy"), pytest.importorskip("plyfile")
    monkeypatch.chdir(tmp_path)
    points = np.array([[636000.25, 849000.5, 400], [636001, 849002, 403]])
    las = laspy.create(point_format=3)
    las.x, las.y, las.z = points.T
    las.write("survey.las")
    vertices = np.rec.fromarrays(points.T, names="x,y,z")
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")]).write("room.ply")
    np.pad(points, [(0, 0), (0, 1)]).astype("<f4").tofile("000000.bin")

    page, names = (ROOT / "docs/large-clouds.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(import laspy.*?)```", page, re.S)[1], names)
    for name in "from_las", "from_ply", "from_kitti":
        np.testing.assert_array_equal(names[name], points)
