"""Made the files in stored/, with open3dlike 0.1.0 (commit 2c3eb04). They are never made again.

The tests share its inputs, and its description of the interface.
"""

import importlib
import inspect
import json
import pickle
from pathlib import Path

import numpy as np

import open3dlike
from open3dlike import ops
from open3dlike.cli import main

STORED = Path(__file__).parent / "stored"
POINTS = np.float32([[x % 4, x // 4 % 3, x * x % 5] for x in range(24)]) + np.float32(0.5)
SPLITS = [0, 10, 24]
MODULES = ["", ".contrib", ".dispatch", ".schema", ".threadpoolctl", ".codegen.packaging"]
MODULES += [".dask", ".testing", ".torch", ".torch.ops", ".torch.layers", ".torch.classes"]


def parameters_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, int(each.kind), each.default is each.empty] for each in parameters]


def interface(module):
    """The parameters of each public name, and of the methods of our classes."""
    found = {}
    for name in getattr(module, "__all__", None) or vars(module):
        value = getattr(module, name)
        is_ours = getattr(value, "__module__", "").startswith("open3dlike")
        if name[0] == "_" or not (is_ours or hasattr(module, "__all__")):
            continue
        found[name] = parameters_of(value)
        for owner in value.__mro__ if inspect.isclass(value) else []:
            for method in vars(owner) if owner.__module__.startswith("open3dlike") else []:
                if method[0] != "_":
                    found[f"{name}.{method}"] = parameters_of(getattr(value, method))
    return found


def layers_and_calls(layers=None):
    """Each layer, newly made, with the arguments of a call."""
    import torch

    layers = layers or importlib.import_module("open3dlike.torch.layers")
    points = torch.tensor(POINTS)
    features = points.sin()
    convolved = features, points, points
    return [
        (
            layers.ContinuousConv(3, 2, [2, 3, 2], use_dense_layer_for_center=True),
            (*convolved, 3.3),
        ),
        (layers.SparseConv(3, 2, [3, 3, 3], normalize=True), (*convolved, 1.0)),
        (layers.SparseConvTranspose(3, 2, [3, 3, 3]), (*convolved, 1.0)),
        (layers.KNNSearch(return_distances=True), (points, points, 2)),
        (layers.FixedRadiusSearch(metric="L1"), (points, points, 0.5)),
        (layers.RadiusSearch(), (points, points, torch.full([24], 0.5))),
        (layers.VoxelPooling("average", "max"), (points, features, 2.0)),
    ]


def record():
    import torch

    assert open3dlike.__version__ == "0.1.0"
    overlaid = open3dlike.load_library(ops.__file__, overlay=STORED / "overlay.yaml")
    found = ops.knn_search(POINTS, POINTS, 2, return_distances=True)
    objects = {
        "ops": {name: getattr(ops, name) for name in ops.__all__},
        "result": found,
        "result_type": type(found),
        "overlaid_op": overlaid.row_sums,
        "overlaid_result": overlaid.nearest(POINTS[:3], POINTS),
        "index": open3dlike.Index(POINTS.astype(float)),
        "batched_index": open3dlike.Index(POINTS, SPLITS),
        "nearest": open3dlike.Index(POINTS).knn(POINTS, 2),
        "within": open3dlike.Index(POINTS).radius(POINTS, 0.5),
    }
    (STORED / "objects.pickle").write_bytes(pickle.dumps(objects, 4))
    main(["describe", "-o", str(STORED / "catalogue.json")])
    names = {each: interface(importlib.import_module("open3dlike" + each)) for each in MODULES}
    (STORED / "interface.json").write_text(json.dumps(names) + "\n")

    torch.manual_seed(0)
    made = layers_and_calls()
    with torch.no_grad():
        for layer, _ in made:
            for parameter in layer.parameters():
                parameter.normal_()
        outputs = [layer(*arguments) for layer, arguments in made]
    models = [layer for layer, _ in made]
    states = [layer.state_dict() for layer in models]
    torch.save({"models": models, "states": states, "outputs": outputs}, STORED / "layers.pt")


if __name__ == "__main__":
    record()
