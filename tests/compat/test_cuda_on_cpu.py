"""The patch changes PyTorch for good, so each check runs in a process of its own."""

import pytest
from support import run_python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="it does nothing on a GPU")

PROGRAM = """
import io, pickle, threading, zipfile
import open3dlike.compat
open3dlike.compat.install(cuda_on_cpu=True)
import torch

def make_everywhere(made):
    x = torch.ones(2)
    assert x.cuda() is x and x.cuda(0, non_blocking=True) is x and x.pin_memory() is x
    for device in "cuda", "cuda:1", 0, torch.device("cuda", 0), torch.cuda.current_device():
        assert x.to(device) is x and x.to(device=device) is x
        assert x.to(device, torch.float64).dtype == torch.float64
        made += [
            torch.zeros(2, device=device),
            torch.tensor([1], device=device),
            torch.as_tensor([1], device=device),
            torch.arange(2, device=device),
            torch.randint(3, (2,), device=device),
            torch.rand_like(x, device=device),
            x.new_full((2,), 1, device=device),
            torch.nn.Linear(1, 1, device=device).weight,
            torch.nn.BatchNorm1d(1).to(device).cuda().running_mean,
        ]
    with torch.device("cuda"):
        made.append(torch.empty(1))

made = []
make_everywhere(made)
thread = threading.Thread(target=make_everywhere, args=[made])
thread.start()
thread.join()
assert len(made) == 92 and all(each.is_cpu and not each.is_cuda for each in made)
assert torch.cuda.FloatTensor(torch.Size((2, 3))).shape == (2, 3)
assert torch.cuda.IntTensor(4, 1).zero_().dtype == torch.int32
assert not torch.cuda.is_available()
torch.cuda.synchronize()

saved, from_gpu = io.BytesIO(), io.BytesIO()
torch.save({"w": torch.arange(3.0)}, saved)
with zipfile.ZipFile(saved) as old, zipfile.ZipFile(from_gpu, "w") as new:
    for name in old.namelist():
        new.writestr(name, old.read(name).replace(b"X\\3\\0\\0\\0cpu", b"X\\6\\0\\0\\0cuda:0"))
assert b"cuda:0" in from_gpu.getvalue()
for place in None, "cuda", torch.device("cuda:0"), "cpu":
    assert torch.load(io.BytesIO(from_gpu.getvalue()), place)["w"].tolist() == [0, 1, 2]

# What does not name a GPU is as it was.
assert torch.ones(1).to("meta").is_meta
assert torch.ones(1).to(torch.ones(1).int()).dtype == torch.int32
with torch.device("meta"):
    assert torch.zeros(1).is_meta
assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros

@torch.jit.script
def scripted(x):
    return torch.zeros_like(x) + torch.ones(2).to(x.device) + torch.tensor([1.0])

assert scripted(torch.ones(2)).tolist() == [2, 2]

# An optimiser imports the compiler, which has tables of PyTorch's functions.
layer = torch.nn.Linear(1, 1).cuda()
layer(torch.ones(1)).backward()
torch.optim.Adam(layer.parameters()).step()

def on_gpu(x):
    return x.cuda() + torch.ones(2, device="cuda").to("cuda") + x.new_ones(2)

assert torch.compile(on_gpu, backend="eager")(torch.ones(2)).tolist() == [3, 3]
"""


def test_a_program_for_a_gpu(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    run_python("import runpy, sys; runpy.run_path(sys.argv[1])", tmp_path / "program.py")


def test_it_is_off_unless_asked_for_and_where_there_is_a_gpu():
    code = """
        import torch, open3dlike.compat
        before = torch.Tensor.cuda, torch.zeros
        open3dlike.compat.install()
        assert (torch.Tensor.cuda, torch.zeros) == before
        torch.cuda.is_available = lambda: True
        open3dlike.compat.install(cuda_on_cpu=True)
        assert (torch.Tensor.cuda, torch.zeros) == before
    """
    run_python(code)
