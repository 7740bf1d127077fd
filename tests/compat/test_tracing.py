"""The stand-ins under torch.compile, torch.export and ONNX, with any number of points."""

import pytest

torch = pytest.importorskip("torch", minversion="2.13")
models = pytest.importorskip("support.traced_models")
from open3dlike.onnx._export import free_lengths  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::UserWarning", "ignore::DeprecationWarning"
)
NETWORKS = [models.UNet, models.Backbone, models.PointNet2, models.FlatPointNet2, models.DGCNN]
NETWORKS += [models.MinkUNet]


def compiled(model, _):
    torch._dynamo.reset()
    return torch.compile(model, fullgraph=True, dynamic=True, backend="eager")


def exported(model, args):
    return torch.export.export(model, args, dynamic_shapes=free_lengths(model, args, {})).module()


def in_onnx(model, args):
    return pytest.importorskip("support.onnx_support").as_onnx(model, args)


def broken_voxels(features, indices):
    yield (features, indices - 1), "indices"
    yield (features[:-1], indices), None
    yield (torch.cat([features, features]), indices), None


def broken_flat_clouds(pos, batch):
    yield (pos, batch.flip(0)), "batch must be sorted"
    yield (pos, batch - 1), "batch must not be negative"


def broken_points(features, coordinates):
    yield (features, coordinates * torch.inf), "coordinates"
    yield (torch.cat([features, features]), coordinates), None


BREAKERS = {
    models.points: broken_points,
    models.voxels: broken_voxels,
    models.flat_cloud: broken_flat_clouds,
}


@pytest.mark.parametrize(
    ("kind", "trace"),
    [(kind, trace) for kind in NETWORKS for trace in (compiled, exported)]
    + [(models.FromPoints, compiled)]
    + [(kind, in_onnx) for kind in models.MODELS],
    ids=lambda each: each.__name__,
)
def test_traced_on_one_cloud_and_run_on_others(kind, trace):
    model, inputs = models.made(kind), models.MODELS[kind]
    traced = trace(model, inputs(50))
    # torch.compile would trace again for a length of 0 or 1.
    for count in [50, 83] if trace is compiled else [83, 1, 0]:
        wanted = model(*inputs(count))
        torch.testing.assert_close(traced(*inputs(count)), wanted, rtol=1e-4, atol=1e-4)
        assert count < 50 or not isinstance(wanted, torch.Tensor) or wanted.std() > 0.01
    for args, message in BREAKERS.get(inputs, lambda *_: ())(*inputs(50)):
        if message or trace is not compiled:
            with pytest.raises(Exception, match=message):
                traced(*args)


class Checked(torch.nn.Module):
    def forward(self, features, indices, columns, groups):
        dense = models.spconv.SparseConvTensor(features, indices, [4], 1).dense()
        gathered = models.pointnet2.pointnet2_utils.gather_operation(dense, columns)
        return gathered, models.scatter.scatter_add(features, groups, 0, dim_size=2)


@pytest.mark.parametrize("trace", [compiled, exported, in_onnx])
def test_a_traced_call_that_breaks_a_check_still_fails(trace):
    indices = torch.tensor([[0, 0], [0, 3], [0, 0]], dtype=torch.int32)
    valid = torch.rand(3, 2), indices, torch.tensor([[0, 3]]), torch.tensor([0, 1, 1])
    traced = trace(Checked().eval(), valid)
    torch.testing.assert_close(traced(*valid), Checked()(*valid))
    for place, shift, message in [
        (1, torch.tensor([0, 1], dtype=torch.int32), "dense: indices must be within"),
        (2, -1, "idx is out of range"),
        (3, -1, "index is out of range"),
    ]:
        with pytest.raises(Exception, match=message):
            traced(*valid[:place], valid[place] + shift, *valid[place + 1 :])


def test_a_compiled_training_step():
    torch._dynamo.reset()
    eager, other = (models.made(models.UNet).train().requires_grad_() for _ in range(2))
    for model in eager, torch.compile(other, fullgraph=True, dynamic=True, backend="aot_eager"):
        model(*models.voxels(60)).square().mean().backward()
    torch.testing.assert_close(other.state_dict(), eager.state_dict())
    gradients = [[each.grad for each in model.parameters()] for model in (other, eager)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
