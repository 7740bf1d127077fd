"""spconv's tensor, keys, containers, checkpoints and errors."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest
from support import TESTS
from support.sparse_tensors import at_sites, random_tensor, spconv, torch
from support.stand_ins import run_installed, stand_in

nn = torch.nn


def tensor(indices, shape=(4, 5), batch_size=2, features=None):
    features = torch.arange(1.0, len(indices) + 1)[:, None] if features is None else features
    return spconv.SparseConvTensor(features, torch.tensor(indices).int(), shape, batch_size)


def test_dense_and_back():
    x = random_tensor(3)
    first, last = x.dense(), x.dense(channels_first=False)
    assert first.is_contiguous() and last.is_contiguous() and first.equal(last.movedim(-1, 1))
    assert at_sites(first, x.indices).equal(x.features)
    assert first.count_nonzero() == x.features.numel()
    assert torch.autograd.grad(first, x.features, first)[0].equal(x.features)
    back = spconv.SparseConvTensor.from_dense(last)
    assert back.indices.equal(x.indices.unique(dim=0)) and back.dense().equal(first)
    assert (back.spatial_shape, back.spatial_size, back.batch_size) == ([9, 7, 6], 378, 2)


def test_copies_of_a_site():
    x = tensor([[0, 1, 1], [0, 1, 2], [0, 1, 1], [0, 1, 2]])
    assert x.dense()[0, 0, 1].tolist() == [0, 3, 4, 0, 0]
    strided, submanifold = (
        spconv.SparseConv2d(1, 1, 1, 2, 1, bias=False),
        spconv.SubMConv2d(1, 1, (1, 3), bias=False),
    )
    strided.weight.data[:], submanifold.weight.data[0, 0, :, 0] = 1, torch.tensor([100, 10, 1])
    assert strided(x).features.tolist() == [[4]]
    assert submanifold(x).features[:, 0].tolist() == [12, 420, 32, 40]


def test_fields_and_arithmetic():
    x = tensor([[0, 1, 1], [1, 2, 2]], np.array([4, 5]))
    assert x.spatial_shape == [4, 5] and type(x.spatial_shape[0]) is int
    for y in x.replace_feature(torch.ones(7, 2)), x.shadow_copy():
        assert y is not x and y.indices is x.indices and y.indice_dict is x.indice_dict
    y = torch.ones(2, 1) + x + x.minus() + torch.ones(2, 1)
    y += x
    assert y.features.tolist() == [[3], [4]] and x.features.tolist() == [[1], [2]]
    chosen = spconv.SubMConv2d(1, 1, 3, indice_key="a")(x).select_by_index(torch.tensor([1]))
    assert chosen.indices.tolist() == [[1, 2, 2]] and not chosen.indice_dict


def test_keys_travel_and_are_reused():
    x = random_tensor(2, dtype=torch.float32)
    fine = spconv.SubMConv2d(3, 3, 3, indice_key="fine")(x)
    coarse = spconv.SparseMaxPool2d(2, indice_key="down")(fine)
    assert (list(x.indice_dict), list(fine.indice_dict)) == ([], ["fine"])
    entry = coarse.find_indice_pair("down")
    assert entry.indices is x.indices and entry.out_indices is coarse.indices
    assert (entry.spatial_shape, entry.out_spatial_shape, entry.stride) == ([9, 7], [4, 3], [2, 2])
    inverse = spconv.SparseInverseConv2d(3, 3, 2, "down")
    back = inverse(coarse)
    dropped = back.features[(x.indices[:, 1] == 8) | (x.indices[:, 2] == 6)]
    assert len(dropped) and (dropped == inverse.bias).all()
    again = spconv.SubMConv2d(3, 3, 3, indice_key="fine")(back)
    assert again.find_indice_pair("fine") is fine.find_indice_pair("fine")
    assert again.find_indice_pair("other") is again.find_indice_pair(None) is None


def keyed(shape=(4, 5)):
    x = spconv.SubMConv2d(1, 1, 3, indice_key="subm")(tensor([[0, 1, 1], [1, 2, 2]]))
    x = spconv.SparseConv2d(1, 1, 3, 1, 1, indice_key="down")(x)
    x.spatial_shape = shape
    return x


def subm(x, size=3, key=None, **options):
    return spconv.SubMConv2d(1, 1, size, indice_key=key, **options)(x)


ONE = [[0, 1, 1]]
ERRORS = [
    (
        AssertionError,
        "indices must be int32",
        lambda: spconv.SparseConvTensor(torch.ones(1, 1), torch.tensor(ONE), [4, 5], 1),
    ),
    (AssertionError, r"indices must be \[N, 2\]", lambda: tensor(ONE, [4])),
    (AssertionError, "features must be", lambda: tensor(ONE, features=torch.ones(1))),
    (AssertionError, "batch_size", lambda: tensor(ONE, batch_size=0)),
    (ValueError, "replace_feature", lambda: setattr(tensor(ONE), "features", None)),
    (AssertionError, "groups", lambda: spconv.SubMConv2d(2, 2, 3, groups=2)),
    (AssertionError, "kernel_size must be an int or 2", lambda: spconv.SubMConv2d(1, 1, [3] * 3)),
    (AssertionError, "stride must be at least 1", lambda: spconv.SparseConv2d(1, 1, 3, 0)),
    (AssertionError, "padding must be 0", lambda: spconv.SparseConv2d(1, 1, 1, padding=1)),
    (AssertionError, "takes 2 channels", lambda: spconv.SubMConv2d(2, 1, 3)(tensor(ONE))),
    (AssertionError, "takes 3 axes", lambda: spconv.SubMConv3d(1, 1, 3)(tensor(ONE))),
    (AssertionError, "takes a SparseConvTensor", lambda: subm(torch.ones(1))),
    (RuntimeError, "must be odd", lambda: subm(tensor(ONE), 2)),
    (ValueError, "empty output shape", lambda: spconv.SparseConv2d(1, 1, 5)(tensor(ONE))),
    (TypeError, "must be floats", lambda: subm(tensor(ONE, features=torch.tensor([[1]])))),
    (ValueError, "features has 2 rows", lambda: subm(tensor(ONE, features=torch.ones(2, 1)))),
    (ValueError, r"^SubMConv2d: indices\[0, 2\] is -1", lambda: subm(tensor([[0, 0, -1]]))),
    (ValueError, r"indices\[0, 1\] is -1, but spatial_shape", lambda: tensor([[0, -1, 0]]).dense()),
    (ValueError, "is 2, but batch_size", lambda: spconv.SparseGlobalMaxPool()(tensor([[2, 0, 0]]))),
    (ValueError, "for kernel_size", lambda: subm(keyed(), 5, "subm")),
    (ValueError, "for dilation", lambda: subm(keyed(), 3, "subm", dilation=2)),
    (ValueError, "for rows 2, got 18", lambda: subm(keyed(), 3, "subm")),
    (ValueError, "for spatial_shape", lambda: subm(keyed([9, 9]), 3, "subm")),
    (AssertionError, "not submanifold", lambda: subm(keyed(), 3, "down")),
    (AssertionError, "taken", lambda: spconv.SparseConv2d(1, 1, 3, indice_key="down")(keyed())),
    (ValueError, "taken", lambda: spconv.SparseMaxPool2d(2, indice_key="subm")(keyed())),
    (AssertionError, "an earlier", lambda: spconv.SparseInverseConv2d(1, 1, 3, "subm")(keyed())),
    (AssertionError, "an earlier", lambda: spconv.SparseInverseConv2d(1, 1, 3, "none")(keyed())),
    (ValueError, "for kernel_size", lambda: spconv.SparseInverseConv2d(1, 1, 2, "down")(keyed())),
    (
        ValueError,
        "for spatial_shape",
        lambda: spconv.SparseInverseConv2d(1, 1, 3, "down")(keyed([9, 9])),
    ),
    (
        AssertionError,
        "same shape and indices",
        lambda: spconv.AddTable()([tensor(ONE), tensor([[0, 0, 0]])]),
    ),
    (
        AssertionError,
        "same spatial_shape",
        lambda: spconv.functional.sparse_add(tensor(ONE), tensor(ONE, [3, 3])),
    ),
    (KeyError, "already has", lambda: spconv.SparseSequential(a=nn.ReLU()).add(nn.ReLU(), "a")),
]


@pytest.mark.parametrize(("error", "message", "call"), ERRORS)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_sequential():
    x, first = tensor([[0, 1, 1], [1, 2, 2]]), nn.Hardtanh(0, 1.5)
    model = spconv.SparseSequential(first, spconv.Identity(), relu=spconv.SparseReLU())
    model.add(spconv.ToDense())
    model.add(nn.Flatten(0), "flat")
    assert list(model._modules) == ["0", "1", "relu", "3", "flat"]
    assert (len(model), model[0], model[-5]) == (5, first, first)
    assert model(x).sum() == 2.5 and model(x).shape == (40,)
    assert spconv.SparseSequential(OrderedDict(a=first)).a is first
    marks = map(spconv.modules.is_spconv_module, [*model, spconv.SparseBatchNorm(1)])
    assert list(marks) == [False, False, True, True, False, True]
    norm = spconv.SparseBatchNorm(1)
    assert norm(x).features.equal(norm(x.features))


def test_tables_and_sparse_add():
    a, b = tensor([[1, 0, 0], [0, 1, 1]]), tensor([[0, 1, 1], [0, 0, 3], [1, 1, 1]])
    both = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    assert spconv.SparseSequential(both, spconv.JoinTable())(a).features.tolist() == [
        [1, 1],
        [2, 2],
    ]
    assert spconv.AddTable()([a, a, a]).features.tolist() == [[3], [6]]
    total = spconv.functional.sparse_add(a, b)
    assert len(total.indices) == 4 and total.dense().equal(a.dense() + b.dense())


def test_checkpoints():
    torch.manual_seed(0)
    layer = spconv.SparseConv2d(2, 5, (3, 4), record_voxel_count=True, algo=spconv.ConvAlgo(1))
    torch.manual_seed(0)
    wanted = [torch.empty(size).uniform_(-(24**-0.5), 24**-0.5) for size in [(5, 3, 4, 2), 5]]
    torch.testing.assert_close([layer.weight, layer.bias], wanted)
    x = random_tensor(2, channels=2, dtype=torch.float32)
    out = layer(x)
    assert list(layer.state_dict()) == ["weight", "bias", "max_num_voxels_during_training"]
    assert layer.max_num_voxels_during_training.tolist() == [len(out.indices)]
    for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert other.eval()(x).features.equal(out.features)
    assert not isinstance(spconv.SparseConvTranspose2d(1, 1, 3), spconv.SparseConv2d)


@pytest.mark.parametrize(
    ("layout", "order"), [("RSCK", (1, 2, 3, 0)), ("RSKC", (1, 2, 0, 3)), ("KRSC", (0, 1, 2, 3))]
)
def test_old_weight_layouts(monkeypatch, layout, order):
    monkeypatch.setattr(stand_in("spconv.constants"), "SAVED_WEIGHT_LAYOUT", layout)
    model, weight = (
        spconv.SparseSequential(spconv.SparseConv2d(2, 5, (3, 4), bias=False)),
        torch.rand(5, 3, 4, 2),
    )
    model.load_state_dict({"0.weight": weight.permute(order)})
    assert model[0].weight.equal(weight)


@pytest.mark.parametrize(
    ("layout", "shape"), [("RSCK", (1, 1, 1, 2, 3)), ("RSKC", (1, 1, 1, 3, 2))]
)
@pytest.mark.parametrize("kind", ["SubMConv3d", "SparseConv3d", "SparseConvTranspose3d"])
def test_an_old_layer_of_one_cell_keeps_its_memory(monkeypatch, layout, shape, kind):
    monkeypatch.setattr(stand_in("spconv.constants"), "SAVED_WEIGHT_LAYOUT", layout)
    x = tensor([[0, 0, 0, 0]], (2, 2, 2), features=torch.tensor([[1.0, 0]]))
    layer = getattr(spconv, kind)(2, 3, 1, bias=False)
    layer.load_state_dict({"weight": torch.arange(1.0, 7).view(shape)})
    assert layer(x).features.tolist() == [[1, 2, 3]]


def test_sites_beyond_the_shape_give_the_originals_results():
    x = tensor([[0, i, 1] for i in range(4)], (3, 3), features=10 ** torch.arange(4.0)[:, None])
    for layer, wanted in [
        (spconv.SubMConv2d(1, 1, 3, bias=False), [11, 111, 110, 1000]),
        (spconv.SparseConv2d(1, 1, 3, 2, 1, bias=False), [11, 11, 1110, 1110]),
        (spconv.SparseConv2d(1, 1, 2, 2, bias=False), [11]),
    ]:
        nn.init.ones_(layer.weight)
        assert layer(x).features[:, 0].tolist() == wanted
    assert spconv.functional.sparse_add(x, x).features.equal(2 * x.features)
    flat = tensor([[0, 0, 0], [0, 1, 0]], (1, 0), features=torch.ones(2, 1))
    assert spconv.SubMConv2d(1, 1, 3)(flat).features.shape == (2, 1)


@pytest.mark.parametrize("size", [1, 3])
def test_an_added_input_and_a_fused_activation(size):
    x, layer = random_tensor(2), spconv.SubMConv2d(3, 3, size).double()
    total = layer(x).features + x.features
    torch.testing.assert_close(layer(x, x).features, total)
    layer.act_type, layer.act_alpha = stand_in("cumm.tensorview").gemm.Activation.LeakyReLU, 0.1
    fused = pickle.loads(pickle.dumps(layer))(x, add_input=x)
    torch.testing.assert_close(fused.features, nn.functional.leaky_relu(total, 0.1))
    with pytest.raises(ValueError, match=r"add_input\.features must have shape"):
        layer(x, x.select_by_index(torch.arange(2)))


def test_pairs_made_under_inference_mode_serve_training():
    x = random_tensor(2)
    first = spconv.SparseSequential(
        spconv.SparseConv2d(3, 3, 2, 2, indice_key="down"),
        spconv.SubMConv2d(3, 3, 3, indice_key="same"),
    ).double()
    second = spconv.SparseSequential(
        spconv.SubMConv2d(3, 3, 3, indice_key="same"),
        spconv.SparseInverseConv2d(3, 3, 2, "down"),
    ).double()
    gradients = []
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            frozen = first(x)
        out = second(frozen.replace_feature(frozen.features.clone()))
        gradients.append(torch.autograd.grad(out.features.sum(), second[0].weight))
    torch.testing.assert_close(*gradients)


def test_names_for_sparse_modules():
    model = nn.ModuleDict({"a": spconv.SparseSequential(b=spconv.RemoveGrid())})
    spconv.assign_name_for_sparse_modules(model)
    assert model["a"][0]._sparse_unique_name == "a.b"
    x = model["a"](random_tensor(2))
    assert x.grid is None and spconv.SparseIdentity()(x).features is x.features


def test_a_whole_model_that_the_original_pickled():
    code = f"""
        import copy, torch, spconv.pytorch as spconv
        saved = torch.load({str(TESTS / "golden/spconv_model.pt")!r}, weights_only=False)
        x = spconv.SparseConvTensor(saved["features"], saved["indices"], [4, 4, 4], 2)
        model = copy.deepcopy(saved["model"])
        model.load_state_dict(saved["model"].state_dict())
        torch.testing.assert_close(model(x), saved["output"])
    """
    run_installed(code, "spconv")


def test_what_callers_import():
    code = """
        import sys, spconv, spconv.utils, cumm.tensorview
        assert float(spconv.__version__[2:]) >= 2.2 and "torch" not in sys.modules
        assert not hasattr(spconv.utils, "VoxelGenerator")
        spconv.constants.SPCONV_USE_DIRECT_TABLE = False
        from spconv.pytorch import SparseModule, SubMConv4d, conv
        from spconv.pytorch.utils import PointToVoxel
        from flash_attn import flash_attn_varlen_qkvpacked_func
        SparseModule._load_from_state_dict = lambda self, *rest: print(type(self).__module__)
        assert issubclass(SubMConv4d, conv.SparseConvolution)
        SubMConv4d(1, 1, 3).load_state_dict({})
    """
    assert run_installed(code, "spconv", "flash_attn").stdout.strip() == "spconv.pytorch.conv"
