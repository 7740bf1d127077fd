"""Every op on tensors. The calls come from the ops' own examples, so a new op is covered too."""

import doctest
import inspect
import pickle

import numpy as np
import pytest
from support import assert_same

from open3dlike import ops
from open3dlike._bridge.plan import plan_of

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
# PyTorch's compiler warns about its own use of PyTorch.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore::FutureWarning",
    "ignore:The .grad attribute",  # PyTorch's own, in opcheck
)

# Those two have results that are floats.
TRACEABLE = [name for name in ops.__all__ if name not in ("icp", "pose_confidence")]
DIFFERENTIABLE = [name for name in ops.__all__ if getattr(ops, name).schema.gradients]


def example_call(name, floats=np.float64):
    """The arguments with which the op's example last calls it, by name and with ndarrays."""
    op, calls = getattr(ops, name), []

    class Recorder:
        def __getattr__(self, other):
            return record if other == name else getattr(ops, other)

    def record(*args, **kwargs):
        calls.append(inspect.signature(op).bind(*args, **kwargs))
        return op(*args, **kwargs)

    scope = {}
    for line in doctest.DocTestParser().get_examples(op.schema.example):
        exec(line.source, scope)
        scope["ops"] = Recorder()
    calls[-1].apply_defaults()
    given = calls[-1].arguments
    for (key, value), declared in zip(given.items(), op.schema.arguments, strict=True):
        if declared.kind == "Tensor" and value is not None:
            is_real = "float32" in declared.dtypes or np.asarray(value).dtype.kind == "f"
            given[key] = np.array(value, floats if is_real else None)
        elif declared.kind == "ScalarType":
            given[key] = getattr(torch, np.dtype(value).name)
    if "return_distances" in given:
        given["return_distances"] = True
    if "is_training" in given:  # Without it there is no backward pass.
        given["is_training"] = True
    return given


def as_tensors(given, requiring_grad=()):
    return {
        key: torch.tensor(value, requires_grad=key in requiring_grad)
        if isinstance(value, np.ndarray)
        else value
        for key, value in given.items()
    }


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def with_gradient(name):
    return [each.argument for each in getattr(ops, name).schema.gradients]


def assert_tensors_of(got, wanted):
    assert type(got) is (torch.Tensor if isinstance(wanted, np.ndarray) else type(wanted))
    for part, array in zip(listed(got), listed(wanted), strict=True):
        assert_same(part.detach().numpy() if isinstance(array, np.ndarray) else part, array)


@pytest.mark.parametrize("name", ops.__all__)
def test_tensors_give_what_arrays_do(name):
    given = example_call(name, np.float32)
    wanted, function = getattr(ops, name)(**given), getattr(ml3d.ops, name)
    for call in getattr(ops, name), function:
        assert_tensors_of(call(**as_tensors(given)), wanted)
        assert_tensors_of(call(**as_tensors(given, with_gradient(name))), wanted)
    assert list(inspect.signature(function).parameters) == list(given)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", TRACEABLE)
def test_opcheck(name):
    operator = getattr(torch.ops.open3dlike, name).default
    assert operator is getattr(ml3d.ops, name).operator
    given = as_tensors(example_call(name, np.float32), with_gradient(name))
    for each in getattr(ops, name).schema.arguments:
        if each.list_length:  # Here one number does not fill a list.
            given[each.name] = np.broadcast_to(given[each.name], each.list_length).tolist()
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    # This one differentiates the sum of all results, and begins with the dtype of the first.
    starts_with_floats = listed(operator(*given.values()))[0].is_floating_point()
    refused = {each for names in plan_of(getattr(ops, name)).missing.values() for each in names}
    if not with_gradient(name) or (starts_with_floats and refused.isdisjoint(with_gradient(name))):
        checks.append("test_aot_dispatch_dynamic")
    torch.library.opcheck(operator, tuple(given.values()), test_utils=checks)


@pytest.mark.parametrize("name", TRACEABLE)
def test_compiles_as_one_graph(name):
    given = example_call(name)
    # PyTorch before 2.9 needs telling that sizes may depend on data.
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(getattr(ml3d.ops, name), fullgraph=True, backend="eager")
        assert_tensors_of(compiled(**as_tensors(given)), getattr(ops, name)(**given))


def test_the_ops_that_open3d_differentiates_have_gradients():
    convolutions = [
        f"{kind}_conv{way}" for kind in ("sparse", "continuous") for way in ("", "_transpose")
    ]
    others = ["voxel_pooling", "three_interpolate", "trilinear_devoxelize_forward"]
    assert {*convolutions, *others} <= set(DIFFERENTIABLE)


def gradcheck(name, given):
    names, rng = with_gradient(name), np.random.default_rng(0)
    results = {
        place
        for gradient in getattr(ops, name).schema.gradients
        for source in gradient.inputs
        for place, result in enumerate(getattr(ops, name).schema.returns)
        if (source.source, source.name) == ("gradient", result.name)
    }
    names = [key for key in names if given[key] is not None]
    given = as_tensors(given | {key: rng.uniform(0.1, 1, given[key].shape) for key in names}, names)

    def function(*values):
        outputs = listed(getattr(ml3d.ops, name)(**given | dict(zip(names, values, strict=True))))
        assert {place for place, each in enumerate(outputs) if each.requires_grad} == results
        return [outputs[place].nan_to_num(posinf=0) for place in results]  # Short rows end in inf.

    assert torch.autograd.gradcheck(function, [given[key] for key in names])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck(name):
    gradcheck(name, example_call(name))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if "conv" in name])
def test_gradcheck_of_convolutions_with_importances(name, normalize):
    rng = np.random.default_rng(1)
    inputs, outputs = rng.random((7, 3)), rng.random((5, 3))
    index, splits, _ = ops.fixed_radius_search(inputs, outputs, 0.6)
    importance = rng.random(len(index))
    inp_index, inp_splits, inp_importance = ops.invert_neighbors_list(7, index, splits, importance)
    everything = {
        "filters": np.zeros((2, 2, 3, 2, 3)),
        "inp_features": np.zeros((7, 2)),
        "inp_positions": inputs,
        "out_positions": outputs,
        "extents": np.array([[1.2]]),
        "offset": np.array([0.1, 0, -0.2]),
        "inp_importance": rng.random(7),
        "out_importance": rng.random(5),
        "neighbors_index": index,
        "neighbors_row_splits": splits,
        "neighbors_importance": importance,
        "neighbors_kernel_index": rng.integers(0, 12, len(index)),
        "inp_neighbors_index": inp_index,
        "inp_neighbors_row_splits": inp_splits,
        "inp_neighbors_importance_sum": ops.reduce_subarrays_sum(inp_importance, inp_splits),
        "normalize": normalize,
    }
    taken = inspect.signature(getattr(ops, name)).parameters
    gradcheck(name, {key: value for key, value in everything.items() if key in taken})


@pytest.mark.parametrize("feature_fn", ["average", "max", "nearest_neighbor"])
def test_gradcheck_of_each_pooling(feature_fn):
    positions = np.random.default_rng(0).random((12, 3))
    given = {"positions": positions, "features": np.zeros((12, 2)), "voxel_size": 0.5}
    gradcheck("voxel_pooling", given | {"feature_fn": feature_fn})
