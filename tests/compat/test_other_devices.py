"""Stand-ins copy tensors from another device. A subclass plays the part of a GPU's tensor."""

import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
shared = stand_in("_torch")
pytestmark = pytest.mark.filterwarnings("ignore:open3dlike computes on the CPU")


class Elsewhere(torch.Tensor):
    """An op refuses it, as it does any tensor that is not on the CPU."""

    is_cpu = False
    __torch_function__ = torch._C._disabled_torch_function_impl

    def to(self, device):
        return self.as_subclass(torch.Tensor).clone()


def elsewhere(tensor):
    return tensor.as_subclass(Elsewhere)


def test_results_gradients_and_out_come_back_with_one_warning():
    @shared.on_cpu
    def add_sums(values, splits, out=None):
        sums, arg = shared.ops.segment_reduce(values, splits[0])
        return sums if out is None else out.add_(sums), arg

    values, splits = torch.arange(3.0, requires_grad=True), [elsewhere(torch.tensor([0, 1, 3]))]
    with pytest.raises(ValueError, match="ops run on the CPU"):
        add_sums.__wrapped__(values, splits)
    shared._warn_once.cache_clear()
    with pytest.warns(UserWarning, match="computes on the CPU") as caught:
        assert add_sums(values, splits)[0].tolist() == [0, 3]
        out = elsewhere(torch.ones(2))
        assert add_sums(elsewhere(values), splits, out=out)[0] is out
    assert len(caught) == 1 and out.tolist() == [1, 4]
    out.backward(torch.tensor([5.0, 7]))
    assert values.grad.tolist() == [5, 7, 7]


def test_a_layer_of_open3d():
    layer = stand_in("open3d.ml.torch.layers").SparseConv(1, 2, [3, 3, 3])
    features, points = torch.ones(3, 1), torch.eye(3)
    wanted = layer(features, points, points, 1.0)
    got = layer(elsewhere(features), elsewhere(points), out_positions=points, voxel_size=1.0)
    torch.testing.assert_close(got, wanted)
    gradients = (torch.autograd.grad(each.sum(), layer.kernel) for each in (got, wanted))
    torch.testing.assert_close(*gradients)


def test_a_tensor_that_is_given_twice_is_copied_once():
    x = elsewhere(torch.ones(2))
    assert shared.on_cpu(lambda a, b: a is b[0] and a is not x)(x, [x])
