"""Ops pass for functions: binding, signatures, docs and pickles."""

import collections
import copy
import doctest
import inspect
import multiprocessing
import pickle
import pydoc
import re
import time
import weakref

import jedi
import numpy as np
import pytest
from support import assert_same, needs_fork, run_python

import open3dlike
from open3dlike import OpError, ops, return_types

POINTS = np.random.default_rng(0).random((20, 3))


def test_the_signature_of_knn_search():
    parameters = inspect.signature(ops.knn_search).parameters
    empty = inspect.Parameter.empty
    assert [(name, each.default) for name, each in parameters.items()] == [
        ("points", empty),
        ("queries", empty),
        ("k", empty),
        ("points_row_splits", None),
        ("queries_row_splits", None),
        ("index_dtype", np.int32),
        ("metric", "L2"),
        ("ignore_query_point", False),
        ("return_distances", False),
    ]
    assert ops.knn_search.__annotations__["return"] is return_types.knn_search


def test_arguments_go_by_position_or_by_name():
    wanted = ops.knn_search(POINTS, POINTS, 2, None, None, "int64", "L1")
    built_name = "".join(["met", "ric"])
    options = {"k": 2, "index_dtype": "int64", built_name: "L1"}
    assert_same(ops.knn_search(queries=POINTS, points=POINTS, **options), wanted)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "is missing the required argument 'x'"),
        ((1, 2, 3, 4), {}, "takes at most 3 positional arguments, got 4"),
        ((1,), {"x": 1}, "got multiple values for argument 'x'"),
        ((1,), {"lambda": 1}, "got an unexpected keyword argument 'lambda'"),
    ],
)
def test_binding_errors(every_type, args, kwargs, message):
    with pytest.raises(TypeError, match=rf"shrinkage\(\) {message}"):
        every_type.shrinkage(*args, **kwargs)


def test_python_keywords_get_an_underscore(declare):
    library = declare("import(int lambda, int from=2) -> (int class, int rest)", echoed=2)
    assert list(inspect.signature(library.import_).parameters) == ["lambda_", "from_"]
    assert library.import_(lambda_=1)._asdict() == {"class_": 1, "rest": 2}
    assert "lambda_ : int" in library.import_.__doc__


def test_results_are_named_tuples():
    found = ops.knn_search(POINTS, POINTS, 2)
    assert type(found) is return_types.knn_search is ops.return_types.knn_search
    assert found._fields == ("neighbors_index", "neighbors_row_splits", "neighbors_distance")
    assert found._replace(neighbors_index=None)[0] is None
    assert "knn_search" in dir(return_types)
    assert not hasattr(return_types, "reduce_subarrays_sum")


def test_the_modules_can_be_imported():
    from open3dlike.ops import knn_search
    from open3dlike.return_types import knn_search as result_type

    assert (knn_search, result_type) == (ops.knn_search, return_types.knn_search)


def test_an_op_is_a_routine():
    op = ops.knn_search
    assert (op.__name__, op.__qualname__, op.__module__) == ("knn_search",) * 2 + (
        "open3dlike.ops",
    )
    assert inspect.isroutine(op) and isinstance(op, open3dlike.Op)
    assert weakref.ref(op)() is copy.deepcopy(op) is type("Holder", (), {"op": op})().op is op
    assert str(op.schema).startswith("open3dlike::knn_search(Tensor points, Tensor queries, int k")
    assert re.search(r"knn_search\(\s*points: ", pydoc.render_doc(op, renderer=pydoc.plaintext))
    assert "Find the k nearest" in pydoc.render_doc(ops, renderer=pydoc.plaintext)
    completions = jedi.Interpreter("op(poi", [{"op": op}]).complete()
    assert "points=" in [each.name for each in completions]


def test_the_docstring_comes_from_the_declaration(every_type):
    assert inspect.getdoc(every_type.shrinkage) == inspect.cleandoc("""
        Set small values to zero.

        Parameters
        ----------
        x : array_like of float64, shape (N,)
        lambda_ : float, default 1.0
            The threshold. Must be finite and >= 0.
        mode : {'soft', 'hard'}, default 'soft'
            'soft' also pulls the other values toward zero.
        weights : array_like of float64, shape (N,) or (0,), or None, default None
            Scales the threshold of each value. Must be >= 0.
        return_mask : bool, default False

        Returns
        -------
        y : ndarray of float64, shape (N,)
        mask : ndarray of bool, shape (N,), or None

        Examples
        --------
        >>> shrinkage([-3, 0.5, 2], lambda_=1)
        shrinkage(y=array([-2.,  0.,  1.]), mask=None)""")


@pytest.mark.parametrize("name", ops.__all__)
def test_each_op_is_documented_with_an_example_that_runs(name):
    op = getattr(ops, name)
    assert all(each.doc for each in op.schema.arguments + op.schema.returns)
    [example] = doctest.DocTestFinder().find(op, globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_errors_are_of_both_kinds_and_pickle():
    assert issubclass(OpError, ValueError) and issubclass(OpError, RuntimeError)
    assert type(pickle.loads(pickle.dumps(OpError("x")))) is OpError


def test_pickles(every_type):
    for thing in ops.knn_search, return_types.knn_search, every_type.shrinkage:
        assert pickle.loads(pickle.dumps(thing)) is thing
    for result in ops.knn_search(POINTS, POINTS, 2), every_type.shrinkage([3], return_mask=True):
        restored = pickle.loads(pickle.dumps(result))
        assert type(restored) is type(result)
        assert_same(restored, result)


def test_stored_pickles_still_open(every_type, every_type_path):
    """These bytes are in users' files. Never change them."""
    assert pickle.loads(b"copen3dlike.ops\nknn_search\n.") is ops.knn_search
    stored = b"\x80\x02copen3dlike.return_types\nknn_search\nK\x01K\x02K\x03\x87\x81."
    assert pickle.loads(stored) == return_types.knn_search(1, 2, 3)
    path = str(every_type_path).replace("\\", "\\u005c").encode()
    op = b"copen3dlike._library\nrestore_op\n(V%s\nVshrinkage\ntR" % path
    assert pickle.loads(op + b".") is every_type.shrinkage
    result = pickle.loads(b"copen3dlike._library\nrestore_result\n(%s(I1\nNttR." % op)
    assert result._asdict() == {"y": 1, "mask": None}


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_ops_and_results_cross_to_workers(every_type, method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        for op, args in (ops.knn_search, (POINTS, POINTS, 3)), (every_type.shrinkage, ([1, 5],)):
            got, wanted = pool.apply(op, args), op(*args)
            assert type(got) is type(wanted)
            assert_same(got[0], wanted[0])


def test_import_brings_in_little():
    added = run_python("""
        import sys, numpy
        before = set(sys.modules)
        import open3dlike
        print(*set(sys.modules) - before)
    """).stdout.split()
    ours = {"", "._library", "._open3dlike", ".ops", ".return_types"}
    ours |= {"._runtime", "._runtime.hooks", "._runtime.modules"}
    # NumPy 1.26 loads an alias of its core for extensions that were built on NumPy 2.
    added = [name for name in added if not name.startswith("numpy._core")]
    assert set(added) <= {f"open3dlike{name}" for name in ours}


def test_an_op_under_its_callers_name():
    Pair = collections.namedtuple("Pair", ["rows", "lengths"])
    search = ops.nearest_neighbors.named("Finder.find", Pair)
    found = search([[0], [3]], [[2]], 1)
    assert type(found) is Pair and found.rows.tolist() == [[1]]
    assert search.original is ops.nearest_neighbors and search.schema is search.original.schema
    for arguments, message in [
        (([[0]], [[0]], 0), r"^Finder\.find: k must be >= 1"),
        (([[0]], None, 1), r"^Finder\.find: queries must be an array"),
        (([[0]],), r"^Finder\.find\(\) is missing"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            search(*arguments)
    with pytest.raises(TypeError, match="must be a named tuple"):
        ops.nearest_neighbors.named("find", time.struct_time)
