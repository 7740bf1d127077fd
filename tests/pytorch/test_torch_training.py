"""The training example learns, and the manual's code runs."""

import re

import pytest
from support import ROOT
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
