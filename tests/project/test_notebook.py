"""The example notebook still runs."""

import ast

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
