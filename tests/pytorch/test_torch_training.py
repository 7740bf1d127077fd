"""The training example learns, and the manual's code runs."""

import re

import pytest
from support import ROOT, run_python
from support.torch_support import run_script

pytest.importorskip("torch")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_loss_falls(method):
    script = ROOT / "examples/train_torch.py"
    output = run_script(script, "--start-method", method, OMP_NUM_THREADS="1").stdout
    for network in "sparse", "continuous":
        first, _, last = map(float, re.findall(rf"{network}, epoch \d: loss (\S+)", output))
        assert last < first / 2, output


@pytest.mark.filterwarnings("ignore")
def test_the_manual_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/torch.md").read_text("utf-8"), re.S)
    scope = {}
    exec("\n".join(blocks), scope)
    assert scope["conv"].kernel.grad.any() and scope["means"].shape == (1000, 3)


def test_the_tutorial_word_for_word(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/tutorials/existing-model.md").read_text("utf-8")
    for name, text in re.findall(r"^`(\w+\.py)`:\n\n```python\n(.*?)^```", page, re.S | re.M):
        (tmp_path / name).write_text(text)
    _, train, predict = map(str.split, re.findall(r"^```sh\n(.*?)^```", page, re.S | re.M))
    losses, shapes = re.findall(r"^```text\n(.*?)^```", page, re.S | re.M)
    assert (train[0], predict[0]) == ("open3dlike", "python")
    printed = run_python(
        "import runpy; runpy.run_module('open3dlike', None, '__main__')", *train[1:]
    )
    got, shown = (re.findall(r"loss (\S+)", text) for text in (printed.stdout, losses))
    assert list(map(float, got)) == pytest.approx(list(map(float, shown)), abs=0.05)
    code = "import runpy, sys; sys.path.insert(0, '.'); runpy.run_path(sys.argv[1])"
    assert run_python(code, predict[1]).stdout == shapes
