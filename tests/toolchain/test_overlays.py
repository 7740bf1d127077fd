"""Overlays on a loaded library."""

import doctest
import inspect
import pickle
import pydoc
import re

import numpy as np
import pytest
from support import assert_same, run_python
from support.toolchain import AWKWARD_TEXT, OVERLAY, write

import open3dlike
from open3dlike import LibraryError, OpError, load_library, ops

pytest.importorskip("yaml")


@pytest.fixture
def overlaid(every_type_path):
    return load_library(every_type_path, overlay=OVERLAY)


@pytest.fixture
def load(every_type_path, tmp_path):
    def with_overlays(*texts):
        files = [
            write(tmp_path / f"{name}.yaml", text) for name, text in zip("abc", texts, strict=False)
        ]
        return load_library(every_type_path, overlay=files)

    return with_overlays


def test_names_order_and_defaults(overlaid, every_type):
    signature = inspect.signature(overlaid.threshold).parameters
    assert list(signature) == ["values", "mode", "limit", "weights", "return_mask"]
    x = [-3, 0.25, 0.75]
    assert_same(overlaid.threshold(x).kept, every_type.shrinkage(x, 0.5, "hard").y)
    assert_same(overlaid.denoise(x, "soft", 2).kept, every_type.shrinkage(x, 2).y)
    assert type(overlaid.denoise(x)) is overlaid.return_types.threshold
    with pytest.raises(OpError, match=r"^threshold: limit must be"):
        overlaid.threshold(x, limit=-1)
    assert every_type.shrinkage.schema.arguments[1].default == 1


def test_visibility(overlaid):
    assert overlaid.__all__ == ["denoise", "look_up", "make_table", "split", "threshold", "zeros"]
    for name in "echo", "lengths":
        assert not hasattr(overlaid, name) and not hasattr(overlaid._internal, name)
    assert overlaid._internal.check_cloud([[0, 0, 0]]) is None


def test_warnings_point_at_the_caller(overlaid):
    with pytest.warns(DeprecationWarning) as caught:
        assert overlaid.zeros(2).shape == (2, 2)
        assert overlaid.shrinkage(x=[1, 3], lambda_=2).kept.tolist() == [0, 3]
    assert [str(each.message) for each in caught] == [
        "zeros is deprecated and will be removed in version 3. Use numpy.zeros.",
        "shrinkage is now called threshold.",
        "shrinkage: argument 'x' is now called 'values'.",
        "shrinkage: argument 'lambda_' is now called 'limit'.",
    ]
    assert {each.filename for each in caught} == {__file__}
    with pytest.raises(TypeError, match="got both 'limit' and its legacy name 'lambda_'"):
        overlaid.threshold([1], limit=1, lambda_=2)


@pytest.mark.filterwarnings("ignore:zeros is deprecated")
def test_docs(overlaid):
    assert not doctest.testmod(overlaid).failed
    page = pydoc.render_doc(overlaid, renderer=pydoc.plaintext)
    for text in "What to threshold. Formerly `x`.", "Version 2.10: Fixed", "Use numpy.zeros.":
        assert text in page
    assert [each.version for each in overlaid.threshold.schema.history] == ["1.2", "2.0", "2.10"]
    assert overlaid.split.schema.example


def test_renaming_reaches_the_docs_and_leaves_words_alone(declare):
    doc = "The k best points. See `points`, `g` and n_max, e.g. `k + 1`.\n@example\n>>> f(1, 2, 3)"
    library = declare(("f(int points, int k, int n_max) -> ()", None, doc), "g() -> ()")
    names = {"points": {"name": "cloud"}, "k": {"name": "count"}, "n_max": {"name": "most"}}
    overlay = {"ops": {"f": {"arguments": names}, "g": {"name": "h"}}}
    schema = load_library(library.__file__, overlay=overlay).f.schema
    assert schema.doc == "The count best points. See `cloud`, `h` and most, e.g. `count + 1`."
    assert schema.example == ""


def test_renaming_reaches_the_contract(declare):
    contract = "data: f64[index] data; m: 'm' | 'index'; require index > 1 or m == 'm'"
    library = declare(("f(Tensor data, int index, str m) -> Tensor data", contract), echoed=1)
    swapped = {"data": {"name": "m"}, "index": {"name": "data"}, "m": {"name": "index"}}
    overlay = {"ops": {"f": {"arguments": swapped, "order": ["m", "index"]}}}
    f = load_library(library.__file__, overlay=overlay).f
    assert_same(f("m", 1, [5]), np.array([5.0]))
    with pytest.raises(OpError, match="data > 1 or index == 'm'"):
        f(index="index", data=1, m=[5])


def renaming_everything():
    def renamed(parameters):
        return {each.name: {"name": f"my_{each.name}"} for each in parameters}

    def entry(schema):
        order = [each.name for each in schema.arguments if not each.has_default][::-1]
        order = [
            name
            for name in order
            if not any(a.name == name and a.keyword_only for a in schema.arguments)
        ]
        parts = {"arguments": renamed(schema.arguments), "results": renamed(schema.returns)}
        return {"name": f"my_{schema.name}", "order": order, **parts}

    return {"ops": {op.schema.name: entry(op.schema) for op in ops._ops}}


def test_all_our_ops_can_be_renamed_and_reordered():
    mine = load_library(ops.__file__, overlay=renaming_everything())
    assert mine.__all__ == [f"my_{name}" for name in ops.__all__]
    points = np.random.default_rng(0).random((5000, 3))[::2]
    found = mine.my_knn_search(3, points[:900], points, my_index_dtype="int64")
    assert_same(found, ops.knn_search(points, points[:900], 3, index_dtype="int64"))
    assert type(pickle.loads(pickle.dumps(found))) is mine.return_types.my_knn_search


def test_gradients_follow_the_names_even_from_a_skipped_op():
    torch = pytest.importorskip("torch")
    skipped = {"ops": {"three_interpolate_grad": {"visibility": "skipped"}}}
    mine = load_library(ops.__file__, overlay=[renaming_everything(), skipped])
    assert not hasattr(mine, "my_three_interpolate_grad")
    features = torch.rand(1, 2, 4, dtype=torch.float64, requires_grad=True)
    index, weights = torch.tensor([[[0, 1, 3]]]), torch.tensor([[[0.5, 0.25, 0.125]]])
    mine.my_three_interpolate(weights, index, features).sum().backward()
    assert features.grad.tolist() == [[[0.5, 0.25, 0, 0.125]] * 2]


def test_handles_and_dispatch(overlaid, every_type):
    assert overlaid.look_up(every_type.make_table([5, 7]), 1) == 7

    class Mine:
        pass

    target = overlaid.threshold.register(values=Mine)(lambda values: "mine")
    assert overlaid.threshold(values=Mine()) == "mine"
    overlaid.threshold.unregister(target)


def test_later_overlays_win_key_by_key(every_type_path, tmp_path):
    later = """
        version: 3.0
        ops:
          shrinkage:
            aliases: clean
            arguments: {lambda: {default: 2}}
            history: [{version: 1.10, note: Between.}]
          lengths: {deprecated: null}
    """
    both = load_library(every_type_path, overlay=[OVERLAY, write(tmp_path / "b.yaml", later)])
    assert both.__all__ == ["clean", "lengths", "look_up", "make_table", "split", "threshold"]
    assert both.clean([1.5, 3]).kept.tolist() == [0, 3]
    assert [each.version for each in both.clean.schema.history] == ["1.2", "1.10", "2.0", "2.10"]


def test_defaults_take_the_type_of_their_argument(load):
    library = load("""
        default_visibility: skipped
        ops:
          echo:
            visibility: visible
            arguments:
              count: {default: 010, name: no}
              ratio: {default: 1e-3}
              flag: {default: off}
              text: {default: 1.10}
              dtype: {default: uint8}
              reals: {default: [1, -.inf]}
              words: {default: [yes, "None"]}
    """)
    assert library.__all__ == ["echo"]
    wanted = (10, 0.001, False, "1.10", np.uint8, [1, -np.inf], [], ["yes", "None"])
    assert library.echo()[:8] == wanted and library.echo(no=None)[0] is None


def test_texts_stay_text(every_type_path):
    entry = {"doc": "One.\n@param two", "arguments": {"text": {"default": AWKWARD_TEXT}}}
    echo = load_library(every_type_path, overlay={"ops": {"echo": entry}}).echo
    assert echo()[3] == AWKWARD_TEXT and echo.schema.doc == "One.\n@param two"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(overlaid, every_type_path, tmp_path, encoding):
    (tmp_path / "a.yaml").write_text(OVERLAY.read_text(), encoding, newline="\r\n")
    assert load_library(every_type_path, overlay=tmp_path / "a.yaml") is overlaid


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("op: {}", "op: unknown key 'op'; did you mean 'ops'?"),
        ("- a", "expected a mapping of version, "),
        ("format_version: 2", "format_version: needs a newer open3dlike"),
        ("version: v1", "version: expected a version"),
        ("ops: {zeros: {}, zeros: {}}", "line 1: duplicate key 'zeros'"),
        ("ops:\n\tzeros:", "line 2: "),
        ("ops: !!python/name:os.getcwd ''", "line 1: could not determine a constructor"),
        ("ops: {zeroes: }", "ops.zeroes: unknown op 'zeroes'; did you mean 'zeros'?"),
        ("ops: {zeros: {alias: a}}", "ops.zeros.alias: unknown key 'alias'; did you mean"),
        ("ops: {zeros: {visibility: hide}}", "ops.zeros.visibility: unknown visibility"),
        ("ops: {zeros: {name: a b}}", "ops.zeros.name: expected a name"),
        ("ops: {zeros: {name: split}}", "ops.zeros.name: 'split' clashes with op 'split'"),
        ("ops: {zeros: {aliases: [return_types]}}", "ops.zeros.aliases: 'return_types' clashes"),
        ("ops: {zeros: {aliases: [in, in_]}}", "ops.zeros.aliases: 'in_' clashes"),
        ("ops: {zeros: {deprecated: {version: 2}}}", "ops.zeros.deprecated.version: needs the"),
        ("ops: {zeros: {results: {y: }}}", "ops.zeros.results.y: unknown result 'y'"),
        ("ops: {zeros: {order: [shape]}}", "ops.zeros.order: unknown argument 'shape'"),
        ("ops: {zeros: {history: [{note: a}]}}", "ops.zeros.history.0: needs a version"),
        ("ops: {zeros: {history: [{version: 1, added: a}]}}", "ops.zeros.history.0.added: unknown"),
        ("ops: {shrinkage: {order: [mode]}}", "ops.shrinkage.order: 'x' has no default"),
        (
            "ops: {shrinkage: {order: [weights, x]}}",
            "ops.shrinkage.order: 'weights' is keyword-only",
        ),
    ],
)
def test_errors_name_the_file_and_the_key(load, text, message):
    with pytest.raises(LibraryError, match=re.escape(f"b.yaml: {message}")):
        load("ops: {zeros: {doc: Fine.}}", text, "ops: {split: {doc: Fine.}}")


@pytest.mark.parametrize(
    ("op", "argument", "entry", "message"),
    [
        ("shrinkage", "x", "name: mode", "name: 'mode' clashes with argument 'mode'"),
        ("shrinkage", "x", "name: N", "name: 'N' clashes with a size"),
        ("shrinkage", "x", "legacy_names: x", "legacy_names: 'x' clashes"),
        ("shrinkage", "x", "default: 1", "default: '1' breaks the rule `f64[N]`"),
        ("shrinkage", "mode", "default: firm", "default: expected 'soft' or 'hard', got 'firm'"),
        ("shrinkage", "lambda", "default: -1", "default: '-1' breaks the rule `finite >= 0`"),
        ("shrinkage", "lambda", "default: '0,5'", "default: expected a number"),
        ("shrinkage", "lambda", "default: ", "default: expected a default of type float"),
        ("zeros", "size", "default: [1]", "default: expected 2 items, got 1"),
        ("zeros", "size", "default: 1.5", "default: expected an integer"),
        ("zeros", "dtype", "default: text", "default: expected 'bool' or"),
    ],
)
def test_errors_in_arguments(load, op, argument, entry, message):
    wanted = re.escape(f"a.yaml: ops.{op}.arguments.{argument}.{message}")
    with pytest.raises(LibraryError, match=wanted):
        load(f"ops: {{{op}: {{arguments: {{{argument}: {{{entry}}}}}}}}}")


def test_pickles_need_neither_the_file_nor_yaml(overlaid, tmp_path):
    things = overlaid.threshold, overlaid.shrinkage, overlaid.split, overlaid._internal.check_cloud
    assert all(pickle.loads(pickle.dumps(thing)) is thing for thing in things)
    (tmp_path / "kept").write_bytes(pickle.dumps((overlaid.denoise, overlaid.denoise([3]))))
    code = """
        import pickle, sys
        sys.modules["yaml"] = None
        op, result = pickle.loads(open(sys.argv[1], "rb").read())
        print(type(result) is type(op([1])), result)
    """
    assert (
        run_python(code, tmp_path / "kept").stdout
        == "True threshold(kept=array([3.]), mask=None)\n"
    )


def test_stored_pickles_still_open():
    """These bytes are in users' files. Never change them."""
    stored = (
        b"copen3dlike._library\nrestore_overlaid_op\n(NV"
        b'{"format_version": 1, "ops": {"reduce_subarrays_sum": {"name": "sums", '
        b'"order": ["row_splits"]}}}\nVsums\ntR.'
    )
    sums = pickle.loads(stored)
    assert isinstance(sums, open3dlike.Op) and sums([0, 2], [1, 2]).tolist() == [3]
    with pytest.raises(LibraryError, match="needs a newer open3dlike"):
        pickle.loads(stored.replace(b": 1,", b": 2,"))
