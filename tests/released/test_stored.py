"""What users stored with 0.1.0 opens whole, and what they wrote for any release still binds."""

import enum
import importlib
import json
import pickle

import pytest
from support import assert_same

import open3dlike
from open3dlike import ops
from open3dlike.cli import main
from released.record import POINTS, SPLITS, STORED, layers_and_calls, parameters_of


@pytest.fixture(scope="module")
def objects():
    return pickle.loads((STORED / "objects.pickle").read_bytes())


def test_pickled_ops_and_results(objects):
    assert len(objects["ops"]) > 30
    for name, op in objects["ops"].items():
        assert op is getattr(ops, name)
    assert type(objects["result"]) is objects["result_type"] is open3dlike.return_types.knn_search
    assert_same(objects["result"], ops.knn_search(POINTS, POINTS, 2, return_distances=True))
    assert objects["overlaid_op"](terms=[1, 2, 4], row_splits=[0, 2, 3]).tolist() == [3, 4]
    assert objects["overlaid_result"].found.tolist() == [0, 1, 2]


def test_pickled_indexes(objects):
    fresh = open3dlike.Index(POINTS.astype(float))
    assert_same(objects["index"].knn(POINTS, 3), fresh.knn(POINTS, 3))
    batch = {"row_splits": SPLITS}
    fresh = open3dlike.Index(POINTS, SPLITS)
    assert_same(objects["batched_index"].knn(POINTS, 3, **batch), fresh.knn(POINTS, 3, **batch))
    fresh = open3dlike.Index(POINTS)
    for stored, found in [("nearest", fresh.knn(POINTS, 2)), ("within", fresh.radius(POINTS, 0.5))]:
        assert type(objects[stored]) is type(found)
        assert_same(objects[stored], found)


def test_an_overlay():
    pytest.importorskip("yaml")
    overlaid = open3dlike.load_library(ops.__file__, overlay=STORED / "overlay.yaml")
    assert overlaid.totals([1, 2], [0, 2]).tolist() == [3]
    assert overlaid.nearest(POINTS[5:7], POINTS).found.tolist() == [5, 6]
    assert not {"roi_pool", "three_nn"} & set(overlaid.__all__)


#: What `diff` flags, though no old call is refused and no right result changes.
CORRECTIONS = [
    # The second shape holds only with the new outputs_first.
    *(
        f'sparse_conv{kind}: argument filters: condition went from nothing to "not outputs_first"'
        for kind in ("", "_backprop_filter", "_backprop_input")
    ),
    'sparse_conv_backprop_filter: result out: condition went from nothing to "not outputs_first"',
    'sparse_conv_backprop_filter: result out: shapes went from ["[First, ...Rest, Cin, Cout]"] to '
    '["[First, ...Rest, Cin, Cout]", "[Cout, First, ...Rest, Cin]"]',
    # Features may now have any number of axes, or be None.
    'voxel_pooling: argument features: shapes went from ["[N, C]"] to ["[N, ...]"]',
    'voxel_pooling: result pooled_features: condition went from nothing to "given(features)"',
    'voxel_pooling: result pooled_features: shapes went from ["[M, C]"] to ["[M, ...]", "[M, 0]"]',
    'voxel_pooling_grad: argument features: shapes went from ["[N, C]"] to ["[N, ...]"]',
    'voxel_pooling_grad: argument pooled_features_gradient: shapes went from ["[M, C]"] to '
    '["[M, ...]"]',
    'voxel_pooling_grad: result out: shapes went from ["[N, C]"] to ["[N, ...]"]',
    # The size is no longer rounded to float32, which put points into other cells.
    'voxel_sample: argument voxel_size: dtype_from went from "T" to nothing',
    # -1 occurs only with the new nan_policy="omit".
    'voxel_sample: result inverse: low went from {"value": "0", "included": true} to '
    '{"value": "-1", "included": true}',
]


def test_no_op_breaks_its_callers(capsys):
    main(["diff", str(STORED / "catalogue.json")])
    lines = capsys.readouterr().out.splitlines()
    flagged = {each.removeprefix("BREAKS ") for each in lines if "BREAKS" in each}
    assert flagged == set(CORRECTIONS)


@pytest.mark.parametrize("folder", [STORED, STORED / "0.2.0"], ids=["0.1.0", "0.2.0"])
def test_a_catalogue_opens(folder, tmp_path):
    catalogue, again = folder / "catalogue.json", tmp_path / "again.json"
    assert main(["describe", str(catalogue), "-o", str(again)]) == 0
    assert json.loads(again.read_text("utf-8"))["ops"] == json.loads(catalogue.read_bytes())["ops"]


INTERFACES = [
    pytest.param(suffix, names, id=f"{release}{suffix}")
    for release, folder in (("0.1.0", STORED), ("0.2.0", STORED / "0.2.0"))
    for suffix, names in json.loads((folder / "interface.json").read_text()).items()
]


@pytest.mark.parametrize(("suffix", "names"), INTERFACES)
def test_every_name_keeps_its_parameters(suffix, names):
    needs = {"torch": "torch", "dask": "dask", "testing": "hypothesis", "codegen": "setuptools"}
    pytest.importorskip(needs.get(suffix[1:].partition(".")[0], "threadpoolctl"))
    module = importlib.import_module("open3dlike" + suffix)
    for path, old in names.items():
        value = module
        for name in path.split("."):
            value = getattr(value, name)
        if old is None or isinstance(value, enum.EnumType):  # An enum has Python's parameters.
            continue
        new = parameters_of(value)
        positional = [name for name, kind, _ in old if kind < 2]
        assert [name for name, kind, _ in new if kind < 2][: len(positional)] == positional, path
        assert {name for name, kind, _ in old if kind in (1, 3)} <= {each[0] for each in new}, path
        required = [
            {name for name, kind, is_required in each if is_required and kind in (0, 1, 3)}
            for each in (old, new)
        ]
        assert required[1] <= required[0], path


def test_checkpoints_and_pickled_layers():
    torch = pytest.importorskip("torch")
    stored = torch.load(STORED / "layers.pt", weights_only=False)
    columns = layers_and_calls(), stored["models"], stored["states"], stored["outputs"]
    for (fresh, arguments), pickled, state, output in zip(*columns, strict=True):
        fresh.load_state_dict(state)
        torch.testing.assert_close(fresh(*arguments), output)
        torch.testing.assert_close(pickled(*arguments), output)
