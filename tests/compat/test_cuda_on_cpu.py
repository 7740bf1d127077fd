"""The patch changes PyTorch for good, so each check runs in a process of its own."""

import pytest
from support import run_python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="it does nothing on a GPU")

PROGRAM = """
import copy, io, pickle, threading, zipfile
import numpy as np
import open3dlike.compat
open3dlike.compat.install(cuda_on_cpu=True)
import torch

early = torch.ones(1) * 2
assert early.cpu() is early  # No GPU has been named yet.

def make_everywhere(made):
    x = torch.ones(2).pin_memory().cuda()
    assert x.cuda() is x and x.cuda(0, non_blocking=True) is x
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
for place in None, "cuda", torch.device("cuda:0"), "cpu", lambda storage, _: storage.cuda():
    assert torch.load(io.BytesIO(from_gpu.getvalue()), place)["w"].tolist() == [0, 1, 2]

# A move between devices copies, and one within a device does not.
def shares(a, b):
    return a.data_ptr() == b.data_ptr()

model = torch.nn.Linear(2, 2).cuda()
array, gpu, host = np.ones(2, "f4"), model.weight.device, torch.device("cpu")
for data in torch.ones(2), torch.from_numpy(array), torch.ones(2) * 2:
    for to_gpu in [
        torch.Tensor.cuda,
        lambda x: x.to(0),
        lambda x: x.to(device=gpu),
        lambda x: x.to(model.bias),
        lambda x: x.type_as(model.bias),
        lambda x: x.type("torch.cuda.FloatTensor"),
        lambda x: x.type(torch.cuda.FloatTensor),
        lambda x: torch.as_tensor(x, device="cuda"),
    ]:
        there = to_gpu(data)
        assert not shares(there, data) and shares(to_gpu(there[:1]), there)
for there in torch.as_tensor(array, device="cuda"), torch.cuda.FloatTensor(array):
    assert isinstance(there, torch.cuda.FloatTensor) and not shares(there, torch.from_numpy(array))
for there in model.state_dict()["bias"], copy.deepcopy(model).bias, model(torch.ones(2).cuda()):
    for to_host in [
        torch.Tensor.cpu,
        lambda x: x.to("cpu"),
        lambda x: x.to(host),
        lambda x: x.type(torch.FloatTensor),
    ]:
        here = to_host(there)
        assert not shares(here, there) and shares(to_host(here), here)
    assert there.to(there.device) is there and there.device == host
for leaf in [
    torch.ones(2, device="cuda"),
    torch.ones(2).cuda() * 2,
    torch.zeros_like(model.bias),
    torch.nn.Linear(1, 1).to(gpu).bias,
]:
    assert leaf.requires_grad_().cuda() is leaf and leaf.to(gpu) is leaf
leaf = torch.ones(2, requires_grad=True)
leaf.cuda().mul_(3).sum().backward()
assert leaf.tolist() == [1, 1] and leaf.grad.tolist() == [3, 3]
assert torch.eye(2).to_sparse().cuda().cpu().is_sparse

lazy = torch.nn.LazyLinear(2).to("cuda").cuda().to(torch.float64)
assert lazy(torch.ones(3).double()).shape == (2,) and not shares(lazy.bias.cpu(), lazy.bias)
with torch.cuda.device(0), torch.cuda.device(gpu), torch.cuda.device_of(leaf):
    assert torch.empty(2, pin_memory=True).is_cpu
torch.cuda.empty_cache()
torch.cuda.reset_peak_memory_stats()
assert torch.cuda.max_memory_allocated(0) == 0 and len(torch.cuda.mem_get_info()) == 2
torch.cuda.manual_seed(3)
state, drawn = torch.cuda.get_rng_state_all(), torch.rand(2, device="cuda")
torch.cuda.set_rng_state_all(state)
torch.cuda.set_rng_state(torch.zeros(16, dtype=torch.uint8))  # as a real GPU saves it
assert torch.rand(2, device="cuda").equal(drawn) and torch.cuda.initial_seed() == 3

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

torch.set_default_tensor_type("torch.cuda.DoubleTensor")
leaf = torch.ones(1, requires_grad=True)
assert leaf.dtype == torch.float64 and leaf.cuda() is leaf and not shares(leaf.cpu(), leaf)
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
