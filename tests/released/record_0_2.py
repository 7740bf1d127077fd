"""Made the files in stored/0.2.0, with that version (commit 1de6e34). They are never made again.

The tests share its inputs. Run it in tests/ as `python -m released.record_0_2`.
"""

import importlib
import json
import pickle

import numpy as np

import open3dlike
from open3dlike import ops
from open3dlike.cli import main
from released import record
from released.record import MODULES, POINTS, SPLITS, interface, layers_and_calls

STORED = record.STORED / "0.2.0"
WITH_NAN = np.where(np.arange(24)[:, None] == 5, np.float32("nan"), POINTS)
RADIUS = 1.5


class TaggedIndex(open3dlike.Index):
    """A user's subclass, with a slot beside its attributes."""

    __slots__ = ("tag",)


def stand_in(name):
    return importlib.import_module(f"open3dlike.compat.{name}")


def sparse_tensor(ndim):
    import torch

    cells = [[row % 2, *(row * (axis + 2) // 3 % 5 for axis in range(ndim))] for row in range(24)]
    indices = torch.tensor(cells, dtype=torch.int32).unique(dim=0)
    features = torch.tensor(POINTS[: len(indices)]).sin()
    return stand_in("spconv.pytorch").SparseConvTensor(features, indices, [5] * ndim, 2)


def sparse_models():
    """Every module of spconv, with the arguments of a call."""
    spconv = stand_in("spconv.pytorch")
    made = {}
    for ndim in range(1, 5):

        def layer(kind, *arguments, ndim=ndim, **keywords):
            return getattr(spconv, f"{kind}{ndim}d")(*arguments, **keywords)

        unet = spconv.SparseSequential(
            layer("SubMConv", 3, 2, 3, indice_key="fine"),
            spconv.SparseBatchNorm(2),
            layer("SparseConv", 2, 2, 2, 2, 1, indice_key="down", record_voxel_count=True),
            layer("SparseInverseConv", 2, 2, 2, "down", bias=False),
            layer("SubMConv", 2, 3, 1),
            layer("SparseMaxPool", 2),
            layer("SparseConvTranspose", 3, 2, 2, 2),
            spconv.SparseReLU(),
            spconv.Identity(),
            spconv.ToDense(),
        )
        made[f"unet{ndim}d"] = unet, (sparse_tensor(ndim),)
        if ndim < 4:
            pools = layer("SparseAvgPool", 2), spconv.SparseGlobalAvgPool()
            made[f"pools{ndim}d"] = spconv.SparseSequential(*pools), (sparse_tensor(ndim),)
    for table in spconv.JoinTable, spconv.AddTable:
        branches = spconv.ConcatTable().add(spconv.SubMConv2d(3, 3, 3)).add(spconv.Identity())
        model = spconv.SparseSequential(branches, table(), spconv.SparseGlobalMaxPool())
        made[table.__name__] = model, (sparse_tensor(2),)
    return made


def models_and_calls():
    """Each layer and each module of a stand-in, newly made, with the arguments of a call."""
    import torch

    modules = stand_in("pointnet2_ops.pointnet2_modules")
    xyz = torch.tensor(POINTS).view(2, 12, 3)
    features = xyz.cos().mT.contiguous()
    made = sparse_models()
    made["one_scale"] = modules.PointnetSAModule([3, 2], 4, 2.5, 3), (xyz, features)
    made["all_points"] = modules.PointnetSAModule([3, 2]), (xyz, features)
    scales = modules.PointnetSAModuleMSG(4, [1.5, 2.5], [2, 3], [[3, 2], [3, 1]])
    made["two_scales"] = scales, (xyz, features)
    made["propagation"] = modules.PointnetFPModule([6, 2]), (xyz + 0.2, xyz, features, features)
    for layer, arguments in layers_and_calls():
        made[type(layer).__name__] = layer, arguments
    for layer, arguments in layers_and_calls(stand_in("open3d.ml.torch.layers")):
        made[f"open3d.{type(layer).__name__}"] = layer, arguments
    return made


def record_objects():
    tagged = TaggedIndex(POINTS, SPLITS)
    tagged.tag, tagged.scan = "front", 7
    overlaid = open3dlike.load_library(ops.__file__, overlay=record.STORED / "overlay.yaml")
    index = open3dlike.Index(POINTS)
    objects = {
        "ops": {name: getattr(ops, name) for name in ops.__all__},
        "result_types": {
            name: getattr(open3dlike.return_types, name)
            for name in ops.__all__
            if hasattr(open3dlike.return_types, name)
        },
        "sample": ops.voxel_sample(POINTS, 2.0),
        "overlaid_op": overlaid.row_sums,
        "overlaid_result": overlaid.nearest(POINTS[:3], POINTS),
        "index": index,
        "omitting_index": open3dlike.Index(WITH_NAN, nan_policy="omit"),
        "tagged_index": tagged,
        "nearest": index.knn(POINTS, 2),
        "within": index.radius(POINTS, RADIUS, sort=True, return_distances=True),
        "voxelizer": stand_in("spconv.utils").Point2VoxelCPU3d([2] * 3, [0] * 3 + [6] * 3, 3, 9, 2),
    }
    (STORED / "objects.pickle").write_bytes(pickle.dumps(objects, 4))


def record_models():
    import torch

    from open3dlike.torch import classes
    from open3dlike.torch import ops as torch_ops

    torch.manual_seed(0)
    stored = {"models": {}, "states": {}, "outputs": {}}
    with torch.no_grad():
        for name, (model, arguments) in models_and_calls().items():
            for parameter in model.eval().parameters():
                parameter.normal_()
            stored["models"][name], stored["states"][name] = model, model.state_dict()
            stored["outputs"][name] = model(*arguments)
        # With the pairs that it carries.
        stored["sparse_tensor"] = stored["models"]["unet2d"][0](sparse_tensor(2))
    generator = stand_in("spconv.pytorch.utils").PointToVoxel([2] * 3, [0] * 3 + [6] * 3, 3, 9, 2)
    stored["voxelizer"], stored["voxels"] = generator, generator(torch.tensor(POINTS))
    stored["ragged"] = classes.RaggedTensor.from_row_splits(POINTS, SPLITS)
    stored["op"] = torch_ops.knn_search
    torch.save(stored, STORED / "models.pt")


def record_all():
    assert open3dlike.__version__ == "0.2.0"
    STORED.mkdir()
    record_objects()
    record_models()
    main(["describe", "-o", str(STORED / "catalogue.json")])
    modules = [*MODULES, ".compat"]
    names = {each: interface(importlib.import_module("open3dlike" + each)) for each in modules}
    (STORED / "interface.json").write_text(json.dumps(names) + "\n")


if __name__ == "__main__":
    importlib.import_module("released.record_0_2").record_all()  # Pickles must not name __main__.
