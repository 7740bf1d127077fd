"""From PyTorch to ONNX Runtime."""

import pytest
from support import ALL_OPS, ROOT, assert_same, compile_library
from support.onnx_support import (
    answered_calls,
    arrays_in,
    as_onnx,
    call,
    ignore_exporter_warnings,
    results_of,
    run,
    session_of,
    with_arrays,
)

import open3dlike
from open3dlike import ops
from open3dlike.onnx import export, translation_table

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
ml3d = pytest.importorskip("open3dlike.torch")
flop_counter = pytest.importorskip("torch.utils.flop_counter")
pytestmark = ignore_exporter_warnings
COMMON_DTYPES = {"float32", "float64", "int32", "int64", "bool"}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *tensors):
        return self.function(*tensors)


def a_call(op):
    """With results that are not all empty, if there is such a one among the first."""
    chosen = None
    for number, (values, results) in enumerate(answered_calls(op)):
        if {each.dtype.name for each in arrays_in(values + results)} <= COMMON_DTYPES:
            chosen = values, results
            if number > 20 or all(each.size for each in arrays_in(results[:1])):
                break
    return chosen


def test_every_op_with_an_operator_exports_as_one_node():
    calls = {op: a_call(op) for op in ALL_OPS if ml3d.wrap(op).operator is not None}
    assert {getattr(ops, name) for name in ops.__all__} <= calls.keys()

    def call_all(*tensors):
        rest, results = iter(tensors), []
        for op, (values, _) in calls.items():
            results += results_of(op, call(op, with_arrays(values, rest)))
        return results

    arrays = [each for values, _ in calls.values() for each in arrays_in(values)]
    tensors = tuple(map(torch.from_numpy, arrays))
    program = export(Function(call_all), tensors, None, dynamic_shapes=((None,) * len(tensors),))
    nodes = [node.op_type for node in program.model.graph if node.domain == "open3dlike"]
    assert nodes == [op.__name__ for op in calls]
    onnx.checker.check_model(program.model_proto)
    found = iter(run(session_of(program.model_proto.SerializeToString()), *arrays))
    for _, results in calls.values():
        assert_same([next(found) for _ in results], results)


def test_every_other_op_is_refused_with_the_reason(every_type):
    every_op = [*ALL_OPS, *(getattr(every_type, name) for name in every_type.__all__)]
    refused = []
    for op in every_op:
        values, _ = next(answered_calls(op))
        if ml3d.wrap(op).operator is None and arrays_in(values):
            tensors = tuple(torch.from_numpy(each) for each in arrays_in(values))
            model = Function(
                lambda *given, op=op, values=values: call(op, with_arrays(values, given))
            )
            with pytest.raises(
                NotImplementedError, match=rf"^{op.__name__}: cannot be .* since it"
            ):
                torch.export.export(model, tensors)
            refused.append(op.__name__)
    assert {"index_knn", "split", "shrinkage", "make_table", "check_cloud"} <= set(refused)
    model = Function(lambda points: open3dlike.Index(points).knn(points, 1))
    with pytest.raises(NotImplementedError, match=r"^Index: .* its result index is a Handle"):
        export(model, torch.rand(5, 3), None)


def test_any_cloud_with_int32_indices_exact_floats_and_sizes_as_arguments(tmp_path):
    radius = 0.1 + 0.2  # float32 does not hold it.

    def function(points, queries):
        near = ops.fixed_radius_search(points, queries, radius).neighbors_index
        counts = ops.scatter_reduce(torch.ones_like(near), near, points.shape[0]).values
        marked = points.index_put((near, torch.zeros_like(near)), points.new_ones(()))
        inverses = [1 / (each - each + 2**-27) for each in (points, points.float())]
        return points[near], points[near, near % 3], counts, marked, *inverses

    model, points = Function(function), torch.rand(30, 3, dtype=torch.float64)
    export(model, (points, points), tmp_path / "model.onnx")
    assert [each.name for each in tmp_path.iterdir()] == ["model.onnx"]
    stored = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(stored, full_check=True)
    assert b"libopen3dlike" not in stored.SerializeToString()
    session = session_of(tmp_path / "model.onnx")
    on_both_sides = torch.tensor(
        [[radius - 1e-12, 0, 0], [radius + 1e-12, 0, 0]], dtype=torch.float64
    )
    for args in [(points[:count], points[:9]) for count in (0, 1, 20)] + [
        (on_both_sides, 0 * points[:1])
    ]:
        assert_same(run(session, *args), [each.numpy() for each in model(*args)])
    with pytest.raises(
        open3dlike.OpError, match=r"^fixed_radius_search: queries has invalid shape"
    ):
        export(model, (points, points[0]), None)


def test_another_library_under_an_overlay_and_one_built_against_0_2(tmp_path, released_library):
    path = compile_library(tmp_path / "scale.so", ROOT / "examples/scale.c")
    changes = {"name": "times", "arguments": {"by": {"name": "factor", "default": 0.1}}}
    overlaid = open3dlike.load_library(path, overlay={"ops": {"scale": changes}})
    model = Function(lambda x: released_library.keep(overlaid.times(x), 3, "minus"))
    x = torch.tensor([1.0, -2, -3], dtype=torch.float64)
    exported = as_onnx(model, (x,), [overlaid.times, released_library])
    torch.testing.assert_close(exported(x.repeat(2)), model(x.repeat(2)), rtol=0, atol=0)
    with pytest.raises(Exception, match="pass it in `libraries`"):
        export(model, (x,), None)


def test_the_table_serves_pytorchs_own_exporter_and_direct_calls_of_operators():
    table = translation_table()
    model = Function(
        lambda points, count: torch.ops.open3dlike.padded_furthest_points(points, count)
    )
    args = torch.rand(9, 3), torch.tensor(4)
    program = torch.onnx.export(model, args, dynamo=True, custom_translation_table=table)
    found = run(session_of(program.model_proto.SerializeToString()), *args)
    assert_same(found, [model(*args).numpy()])


def test_numbers_stay_pythons_outside_a_graph():
    points = torch.rand(40, 3)
    with flop_counter.FlopCounterMode(display=False):
        assert type(ops.icp(points, points, 1.0).converged) is bool
