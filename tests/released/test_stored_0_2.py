"""What users stored with version 0.2.0 opens whole."""

import pickle

import numpy as np
import pytest
from support import assert_same

import open3dlike
from open3dlike import Index, ops
from released.record import POINTS, SPLITS
from released.record_0_2 import (
    RADIUS,
    STORED,
    WITH_NAN,
    TaggedIndex,
    models_and_calls,
    sparse_tensor,
    stand_in,
)


@pytest.fixture(scope="module")
def objects():
    return pickle.loads((STORED / "objects.pickle").read_bytes())


@pytest.fixture(scope="module")
def stored():
    return pytest.importorskip("torch").load(STORED / "models.pt", weights_only=False)


def test_pickled_ops_and_results(objects):
    assert len(objects["ops"]) == 53 and objects["result_types"]
    for name, op in objects["ops"].items():
        assert op is getattr(ops, name)
    for name, result_type in objects["result_types"].items():
        assert result_type is getattr(open3dlike.return_types, name)
    assert type(objects["sample"]) is open3dlike.return_types.voxel_sample
    assert_same(objects["sample"], ops.voxel_sample(POINTS, 2.0))
    assert objects["overlaid_op"](terms=[1, 2, 4], row_splits=[0, 2, 3]).tolist() == [3, 4]
    assert objects["overlaid_result"].found.tolist() == [0, 1, 2]


def test_an_index_and_its_results(objects):
    nearest = objects["index"].knn(POINTS, 2)
    within = objects["index"].radius(POINTS, RADIUS, sort=True, return_distances=True)
    for name, found in ("nearest", nearest), ("within", within):
        assert type(objects[name]) is type(found)
        assert_same(objects[name], found)


def test_an_index_keeps_its_nan_policy(objects):
    found = objects["omitting_index"].knn(WITH_NAN, 2)
    assert_same(found, Index(WITH_NAN, nan_policy="omit").knn(WITH_NAN, 2))
    assert found.indices[5].tolist() == [-1, -1]


def test_a_subclass_of_index_keeps_its_attributes_and_slots(objects):
    index = objects["tagged_index"]
    assert (type(index), index.tag, index.scan) == (TaggedIndex, "front", 7)
    found = index.knn(POINTS, 3, row_splits=SPLITS)
    assert_same(found, Index(POINTS, SPLITS).knn(POINTS, 3, row_splits=SPLITS))


def test_checkpoints_and_pickled_models(stored):
    import torch

    made = models_and_calls()
    assert made.keys() == stored["models"].keys()
    for name, (fresh, arguments) in made.items():
        fresh.eval().load_state_dict(stored["states"][name])
        for model in fresh, stored["models"][name]:
            assert repr(model) == repr(fresh)
            torch.testing.assert_close(
                model(*arguments), stored["outputs"][name], rtol=1e-4, atol=1e-4
            )


def test_a_sparse_tensor_with_its_pairs(stored):
    import torch

    tensor, layer = stored["sparse_tensor"], stored["models"]["unet2d"][0]
    fresh = layer(sparse_tensor(2))
    torch.testing.assert_close(tensor.dense(), fresh.dense())
    again = stand_in("spconv.pytorch").SubMConv2d(2, 2, 3, indice_key="fine")
    torch.testing.assert_close(again(tensor).features, again(fresh).features)


def test_voxel_generators(objects, stored):
    import torch

    torch.testing.assert_close(stored["voxelizer"](torch.tensor(POINTS)), stored["voxels"])
    found = objects["voxelizer"].point_to_voxel(stand_in("cumm.tensorview").from_numpy(POINTS))
    assert_same([each.numpy() for each in found], [each.numpy() for each in stored["voxels"]])


def test_a_ragged_tensor_and_an_op_for_tensors(stored):
    import torch

    np.testing.assert_array_equal(stored["ragged"][1], POINTS[10:])
    points = torch.tensor(POINTS)
    assert_same(stored["op"](points, points, 2)[0].numpy(), ops.knn_search(POINTS, POINTS, 2)[0])
