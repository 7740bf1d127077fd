"""The library of custom ops, on models of one node. Nothing here needs PyTorch."""

import ctypes
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ALL_OPS, assert_same, run_python
from support.onnx_support import (
    answered_calls,
    arrays_in,
    ir,
    one_node,
    onnxruntime,
    run,
    serialized,
    session_of,
)

import open3dlike
from open3dlike import ops
from open3dlike.onnx import library_path, session_options

POINTS = np.random.default_rng(0).random((40, 3))


def check_op(op, libraries=()):
    """Returns whether the op ran. If not, it was refused with the reason."""
    schema = op.schema
    if not schema.returns:
        return False  # A node has outputs.
    takes_handle = any(each.kind == "Handle" for each in schema.arguments)
    gives_others = any(
        each.is_list or each.kind in ("Handle", "str", "ScalarType") for each in schema.returns
    )
    calls = list(itertools.islice(answered_calls(op), 4))
    assert calls
    if takes_handle or gives_others:
        values = [0 if isinstance(each, open3dlike.Handle) else each for each in calls[0][0]]
        model = one_node(op, values, ["float32"] * len(schema.returns))
        with pytest.raises(
            Exception, match=r"cannot be an attribute|neither a tensor nor a number"
        ):
            session_of(serialized(model), libraries)
        return False
    for values, results in calls:
        wanted = [np.asarray(0 if each is None else each) for each in results]
        model = one_node(op, values, [each.dtype for each in wanted])
        session = session_of(serialized(model), libraries)
        if any(each is None for each in results):
            with pytest.raises(Exception, match=f"{schema.name}: gave None for"):
                run(session, *arrays_in(values))
        else:
            assert_same(run(session, *arrays_in(values)), wanted)
    return True


@pytest.mark.parametrize("op", ALL_OPS, ids=lambda op: op.__name__)
def test_every_op_gives_numpys_result_or_is_refused(op):
    assert check_op(op) or op.schema.internal


def test_every_type_of_argument(every_type):
    ran = [name for name in every_type.__all__ if check_op(getattr(every_type, name), [every_type])]
    assert ran == ["shrinkage", "zeros"]


def test_lists_nones_and_numbers(declare):
    signature = "f(int a, float b, bool c, Tensor?[] d, float[] e, str?[] f) -> (int, float, bool)"
    library = declare((signature, "d: f64[N]; f: 'x' | 'y'; require e[1] > 0.1"), echoed=3)

    def result(*values):
        model = one_node(library.f, values, ["int64", "float64", "bool"])
        return run(session_of(serialized(model), [library]), *arrays_in(values))

    a, b = np.zeros(2), np.zeros(3)
    just_above = np.nextafter(0.1, 1)
    assert result(-(2**62), 0.1, True, [a, None, a], [0, just_above], [None, "y"]) == [
        -(2**62),
        0.1,
        True,
    ]
    assert result(np.array(3), np.array(2), np.array(False), [], [0, np.array(0.5)], []) == [
        3,
        2,
        0,
    ]
    for values, message in [
        ((0, 0.0, True, [a, None, b], [0, 1], []), r"d\[2\] has invalid shape"),
        ((0, 0.0, True, [], [0, 0.1], []), "requires e"),
        ((0, 0.0, True, [], [0, 1], ["x", "z"]), r"f\[1\] must be one of"),
        ((np.array(0.5), 0.0, True, [], [0, 1], []), "a must be one number"),
        ((np.arange(2), 0.0, True, [], [0, 1], []), "a must be one number"),
    ]:
        with pytest.raises(Exception, match=message):
            result(*values)


def test_a_library_that_was_built_against_0_2(released_library):
    x = np.array([1.0, -2, 3])
    model = serialized(one_node(released_library.keep, [x, 0.1, "plus"], ["float64"]))
    session = session_of(model, [released_library.__file__, released_library, ops])
    assert_same(run(session, x), [np.array([0.1, 3 * 0.1])])
    with pytest.raises(Exception, match="keep: x has none"):
        run(session, -abs(x))
    with pytest.raises(Exception, match=r"old\.keep.* is not a registered"):
        session_of(model)


def nearest_model():
    values = [
        POINTS,
        POINTS,
        2,
        *(each.default for each in ops.nearest_neighbors.schema.arguments[3:]),
    ]
    return one_node(ops.nearest_neighbors, values, ["int64", "float64"])


def test_any_number_of_points_and_of_callers():
    session = session_of(serialized(nearest_model()))

    def check(count):
        points = POINTS[:count]
        assert_same(run(session, points, POINTS), ops.nearest_neighbors(points, POINTS, 2))
        assert_same(run(session, POINTS, points), ops.nearest_neighbors(POINTS, points, 2))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(40)))
    with pytest.raises(Exception, match="nearest_neighbors: queries has invalid shape"):
        run(session, POINTS, POINTS[:, :2])


def test_an_argument_that_a_model_does_not_name_has_its_default():
    model = nearest_model()
    model.graph[0].attributes.add(
        ir.AttrString("open3dlike.arguments", "queries=input points=input k=attribute")
    )
    found = run(session_of(serialized(model)), POINTS[:3], POINTS)
    assert_same(found, ops.nearest_neighbors(POINTS, POINTS[:3], 2))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("open3dlike.format", 2, "has format 2, and this release reads only 1"),
        ("open3dlike.arguments", "points=input queries=input later=none", "has no argument later"),
        ("open3dlike.arguments", "points=input", "has 2 inputs, but names 1"),
        ("open3dlike.arguments", "points=input queries=input k=input", "has 2 inputs, but names 3"),
        ("open3dlike.arguments", "points=input queries=input", "missing required argument 'k'"),
        ("open3dlike.arguments", "points=list points.0=input queries=input", "must be Tensor"),
        ("open3dlike.arguments", "points.0=input", "outside a list"),
        ("open3dlike.arguments", "points=list points.0=list", "cannot come from 'list'"),
        ("open3dlike.arguments", "points", "points cannot come from ''"),
        ("open3dlike.arguments", "points=attribute", "points cannot be an attribute"),
        ("open3dlike.results", "indices indices", "names it twice"),
        ("open3dlike.results", "indices", "has 2 outputs, but names 1"),
        ("open3dlike.results", "distances indices", "declares another dtype"),
        ("k", "two", "[Aa]ttribute"),
        ("max_distance", ir.tensor(np.zeros(2), name="t"), "must be a tensor of one float"),
    ],
)
def test_a_damaged_node_is_refused(name, value, message):
    model = nearest_model()
    model.graph[0].attributes.add(ir.convenience.convert_attribute(name, value))
    with pytest.raises(Exception, match=message):
        run(session_of(serialized(model)), POINTS, POINTS)


def test_text_is_no_input():
    model = nearest_model()
    model.graph.inputs[0].dtype = ir.DataType.STRING
    with pytest.raises(Exception, match="points must be a tensor of numbers"):
        run(session_of(serialized(model)), np.array([["a"]], object), POINTS)


def test_options(every_type, tmp_path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    assert session_options(options) is options
    assert ctypes.CDLL(library_path()).o3l_get_num_threads() == 3
    with pytest.raises(ValueError, match="through session_options already"):
        session_options(options)
    session_options()
    assert ctypes.CDLL(library_path()).o3l_get_num_threads() == open3dlike.get_num_threads()
    with pytest.raises(TypeError, match="libraries must be a list"):
        session_options(libraries=every_type)
    with pytest.raises(TypeError, match="must hold op libraries"):
        session_options(libraries=[np])
    twin = shutil.copy(every_type.__file__, tmp_path)
    with pytest.raises(Exception, match=r"an earlier library also has the op demo\.shrinkage"):
        session_options(libraries=[every_type, twin])


def test_the_pool_outlives_its_sessions_and_needs_no_pytorch(tmp_path):
    (tmp_path / "model.onnx").write_bytes(serialized(nearest_model()))
    code = """
        import gc, sys, numpy as np, onnxruntime, open3dlike.onnx
        points = np.random.default_rng(0).random((20_000, 3))
        for _ in range(3):
            options = open3dlike.onnx.session_options()
            session = onnxruntime.InferenceSession(sys.argv[1], options)
            print(len(session.run(None, {"in0": points, "in1": points})[0]))
            del options, session
            gc.collect()
            if sys.platform == "linux":
                assert "libopen3dlike_onnx" in open("/proc/self/maps").read()
        assert not {"torch", "onnx"} & sys.modules.keys()
    """
    done = run_python(code, tmp_path / "model.onnx", OPEN3DLIKE_NUM_THREADS="4")
    assert done.stdout.split() == ["20000"] * 3
