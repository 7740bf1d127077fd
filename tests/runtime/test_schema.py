"""The declaration language: what it can say, and how it reports a mistake."""

import inspect
import math
import random
import re

import numpy as np
import pytest

from open3dlike import LibraryError, OpError
from open3dlike.schema import Bound, Gradient, GradientInput

CONV_ARRAYS = """Tensor filters, Tensor out_positions, Tensor? out_importance, Tensor extents,
    Tensor offset, Tensor inp_positions, Tensor inp_features, Tensor inp_neighbors_index,
    Tensor? inp_neighbors_importance_sum, Tensor inp_neighbors_row_splits, Tensor neighbors_index,
    Tensor? neighbors_importance, Tensor neighbors_row_splits"""
CONV_OPTIONS = """bool align_corners=False, str coordinate_mapping="ball_to_cube_radial",
    bool normalize=False, str interpolation="linear", int max_temp_mem_MB=64,
    bool allow_tf32=False"""
CONV_CONTRACT = """
    T: f32 | f64
    filters: T[D, H, W, Cin, Cout]
    out_positions: T[M, 3]
    out_importance: T[M] | absent
    extents: T[1, 1] | [1, 3] | [N, 1] | [N, 3] setting
    offset: T[3] setting
    inp_positions: T[N, 3]
    inp_features: T[N, Cin]
    inp_neighbors_index: i32 | i64 [E]
    inp_neighbors_importance_sum: T[N] | absent
    inp_neighbors_row_splits: splits[N] of E
    neighbors_index: i32 | i64 [E] in [0, N)
    neighbors_importance: T[E] | absent
    neighbors_row_splits: splits[M] of E
    coordinate_mapping: "ball_to_cube_radial" | "ball_to_cube_volume_preserving" | "identity"
    interpolation: "linear" | "linear_border" | "nearest_neighbor"
    require D * H * W > 0
    require E == 0 or given(neighbors_importance) or not given(inp_neighbors_importance_sum)
    require not (E > 0 and normalize and given(neighbors_importance)
                 and not given(inp_neighbors_importance_sum))
    -> out: T[M, Cout]
    gradient filters: backprop_filter(out_features_gradient=grad(out))
    gradient inp_features: backprop_input(out_features_gradient=grad(out))
"""
CONV = [
    (f"continuous_conv_transpose({CONV_ARRAYS}, {CONV_OPTIONS}) -> Tensor", CONV_CONTRACT),
    f"backprop_filter({CONV_ARRAYS}, Tensor out_features_gradient, {CONV_OPTIONS}) -> Tensor",
    f"backprop_input({CONV_ARRAYS}, Tensor out_features_gradient, {CONV_OPTIONS}) -> Tensor",
]

TRILINEAR = [
    (
        """trilinear_devoxelize_forward(int r, bool is_training, Tensor coords, Tensor features)
            -> (Tensor outs, Tensor inds, Tensor wgts)""",
        """T: f32 | f64
        r: >= 1
        coords: T[B, 3, N] in [0, r - 1]
        features: T[B, C, r, r, r]
        require r * r * r < 2147483648
        -> outs: T[B, C, N]
        -> inds: i32[B, 8, N] if is_training else [1] in [0, r*r*r)
        -> wgts: T[B, 8, N] if is_training else [1]
        gradient features: backward(grad_y=grad(outs), indices=inds, weights=wgts)
        list_result""",
    ),
    "backward(Tensor grad_y, Tensor indices, Tensor weights, int r) -> Tensor",
]

INDEX_QUERY = """T: f32 | f64; index: T[N, D, B]; queries: T[Q, D] | [D] setting finite
    row_splits: splits[B] of Q; internal
"""
INDEX = [
    (
        "index_build(Tensor points, Tensor? row_splits=None) -> Handle(Index) index",
        """T: f32 | f64; points: T[N, D] finite; row_splits: splits[B] of N; require D >= 1
        -> index: T[N, D, B]; internal""",
    ),
    (
        """index_knn(Handle(Index) index, Tensor queries, int k, *, float max_distance=inf,
            Tensor? row_splits=None) -> (Tensor indices, Tensor distances)""",
        INDEX_QUERY
        + """k: >= 1; max_distance: T >= 0
        -> indices: i64[Q, k] in [-1, N); -> distances: T[Q, k]""",
    ),
    (
        """index_radius(Handle(Index) index, Tensor queries, Tensor radius, *,
            int? max_neighbors=None, bool sort=False, bool return_distances=False,
            Tensor? row_splits=None) -> (Tensor indices, Tensor row_splits, Tensor distances)""",
        INDEX_QUERY
        + """radius: T[] | [Q] setting >= 0; max_neighbors: >= 0
        -> indices: i64[*E] in [0, N); -> row_splits: splits[Q] of E
        -> distances: T[E] if return_distances else [0]""",
    ),
    (
        "index_count(Handle(Index) index, Tensor queries, Tensor radius, *, "
        "Tensor? row_splits=None) -> Tensor",
        INDEX_QUERY + "radius: T[] | [Q] setting >= 0; -> out: i64[Q]",
    ),
]


def assert_passes_validation(op, *args, **kwargs):
    """These ops return nothing, which the runtime notices only after it has run them."""
    with pytest.raises(RuntimeError, match="the op gave 0 values"):
        op(*args, **kwargs)


def test_continuous_conv_transpose(declare):
    op = declare(*CONV).continuous_conv_transpose
    extents = op.schema.arguments[3]
    assert (extents.role, extents.shapes) == ("setting", ("[1, 1]", "[1, 3]", "[N, 1]", "[N, 3]"))
    assert op.schema.gradients[0] == Gradient(
        argument="filters",
        op="backprop_filter",
        inputs=(GradientInput(parameter="out_features_gradient", source="gradient", name="out"),),
    )
    good = {
        "filters": np.ones((2, 2, 2, 5, 6), "f4"),
        "out_positions": np.ones((2, 3), "f4"),
        "out_importance": np.zeros(0, "i1"),
        "extents": np.ones((4, 1)),
        "offset": [0, 0, 0],
        "inp_positions": np.ones((4, 3), "f4"),
        "inp_features": np.ones((4, 5), "f4"),
        "inp_neighbors_index": [0, 1, 1],
        "inp_neighbors_importance_sum": None,
        "inp_neighbors_row_splits": [0, 1, 2, 2, 3],
        "neighbors_index": [0, 1, 3],
        "neighbors_importance": [1, 2, 3],
        "neighbors_row_splits": [0, 1, 3],
    }
    assert_passes_validation(op, **good)
    for change, message in [
        ({"extents": np.ones((2, 3))}, r"extents has invalid shape .* or \[N, 3\], where N = 4"),
        ({"inp_features": np.ones((4, 6))}, r"Cin = 5 \(from filters\)"),
        ({"neighbors_index": [0, 1, 4]}, r"neighbors_index must be in \[0, N\), got 4 at \[2\]"),
        ({"filters": np.ones((2, 0, 2, 5, 6))}, r"requires D \* H \* W > 0, where D = 2"),
        ({"normalize": True}, "requires not"),
        ({"neighbors_importance": [], "inp_neighbors_importance_sum": [1] * 4}, "requires E == 0"),
    ]:
        with pytest.raises(OpError, match=message):
            op(**good | change)


def test_trilinear_devoxelize_forward(declare):
    op = declare(*TRILINEAR).trilinear_devoxelize_forward
    inds = op.schema.returns[1]
    assert op.schema.list_result
    assert (inds.shapes, inds.condition) == (("[B, 8, N]", "[1]"), "is_training")
    assert inds.high == Bound(value="r*r*r", included=False)
    assert [each.source for each in op.schema.gradients[0].inputs] == [
        "gradient",
        "result",
        "result",
    ]
    grid, coords = np.ones((1, 2, 3, 3, 3)), np.full((1, 3, 5), 2.0)
    assert_passes_validation(op, 3, True, coords, grid)
    with pytest.raises(OpError, match=r"coords must be in \[0, r - 1\], got 2.5 .* where r = 3"):
        op(3, True, coords + 0.5, grid)
    with pytest.raises(OpError, match=r"features has invalid shape .* r = 4"):
        op(4, True, coords, grid)
    with pytest.raises(OpError, match=r"requires r \* r \* r <"):
        op(1291, True, coords, np.ones((1, 0, 1291, 1291, 1291)))


def test_the_ops_behind_an_index(declare):
    library = declare(*INDEX)
    assert library.__all__ == []
    knn, radius = library._internal.index_knn.schema, library._internal.index_radius.schema
    index, queries, _, max_distance, _ = knn.arguments
    assert (index.kind, index.handle_tag, index.dtype_from) == ("Handle", "Index", "T")
    assert (queries.role, queries.shapes) == ("setting", ("[Q, D]", "[D]"))
    assert (max_distance.default, max_distance.keyword_only) == (math.inf, True)
    assert radius.arguments[2].shapes == ("[]", "[Q]")
    assert (radius.returns[1].name, radius.returns[1].total) == ("row_splits", "E")
    assert_passes_validation(library._internal.index_build, np.ones((5, 2)))


@pytest.mark.parametrize(
    ("declared", "default"),
    [
        ("int x=-9223372036854775808", -(2**63)),
        ("float x=1", 1.0),
        ("float x=.1", 0.1),
        ("float x=-1.5E+300", -1.5e300),
        ("float x=-inf", -math.inf),
        ("bool x=True", True),
        ("str x=''", ""),
        (r'''str x="a, b) -> 'c' \"\\\n\t\101\x42 */ é"''', "a, b) -> 'c' \"\\\n\tAB */ é"),
        ("str? x=None", None),
        ("int[] x=[]", ()),
        ("int[3] x=2", (2, 2, 2)),
        ("int?[] x=[1, None]", (1, None)),
        ("str[]? x=['a', \"]\"]", ("a", "]")),
        ("ScalarType x=long", np.int64),
        ("ScalarType x=f16", np.float16),
        ("Tensor x=0.5", 0.5),
        ("Tensor x=3", 3),
    ],
)
def test_defaults(declare, declared, default):
    op = declare(f"ns::f({declared}) -> {declared.split()[0]}", echoed=1).f
    shown = inspect.signature(op).parameters["x"].default
    assert (shown, type(shown)) == (default, type(default))
    assert op() == op(default) == (list(default) if isinstance(default, tuple) else default)


@pytest.mark.parametrize(
    ("returns", "names"),
    [
        ("()", []),
        ("Tensor", ["out"]),
        ("(Tensor)", ["out"]),
        ("Tensor[] ys", ["ys"]),
        ("(Tensor, int)", ["out0", "out1"]),
        ("(Tensor x, str?)", ["x", "out1"]),
    ],
)
def test_returns(declare, returns, names):
    assert [each.name for each in declare(f"f(Tensor x) -> {returns}").f.schema.returns] == names


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("f(^Tensr x) -> ()", "a type: Tensor, int"),
        ("f(Tensor^) -> ()", "an argument name"),
        ("f(Tensor x ^int y) -> ()", "',' or ')'"),
        ("f(Tensor x, ^) -> ()", "a type"),
        ("f(Tensor x)^", "'->'"),
        ("f() -> Tensor x ^y", "the end of the signature"),
        ("f(Tensor^(a!) x) -> ()", "a plain Tensor: ops never change"),
        ("f(int x, int ^x) -> ()", "a new name, but 'x' is a duplicate"),
        ("f(int x=1, int y^) -> ()", "a default"),
        ("f(int x=^1.5) -> ()", "an integer"),
        ("f(int x=^9223372036854775808) -> ()", "an integer that fits 64 bits"),
        ("f(int x=^None) -> ()", "a value: None needs an optional type"),
        ("f(bool x=^1) -> ()", "True or False"),
        ("f(float x=^nan) -> ()", "a number"),
        ("f(str x=^'abc) -> ()", "a closing quote"),
        ("f(str x='a^\\q') -> ()", "an escape"),
        ("f(int[2] x=^[1]) -> ()", "2 items"),
        ("f(ScalarType x=^float8) -> ()", "a dtype"),
        ("f(Handle ^x) -> ()", "'('"),
        ("f(*^) -> ()", "','"),
        ("f^.overload() -> ()", "'('"),
    ],
)
def test_a_malformed_signature(declare, marked, wanted):
    place = f"op 'f': signature, line 1, column {marked.index('^') + 1}: expected {wanted}"
    with pytest.raises(LibraryError, match=re.escape(place)):
        declare(marked.replace("^", ""))


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("^y: f32[3]", "an argument, or a type variable"),
        ("-> ^y: f32", "the name of a result"),
        ("x: ^T[3]", "a dtype, a type variable declared above"),
        ("x: f32[N, 3 ^4]", "',' or ']'"),
        ("x: f32[N] ^shiny", "the end of the clause"),
        ("x: f32; ^x: f64", "only one clause for 'x'"),
        ("x: f32[2 * ^N]", "'N' to be an axis of an argument"),
        ("x: f32[^N]; -> out: f32[*N]", "no '*' on 'N'"),
        ("x: f32[^mode]", "'=='"),
        ("x: f32[^x]", "a size, or an int, float, bool or str argument"),
        ("x: f32 ^index", "only integer dtypes for an index"),
        ("x: f32 ^sum 3", "only integer dtypes under a sum"),
        ("x: i32 sum 3 ^sum 4", "only one sum"),
        ("x: any ^finite", "only integer dtypes, f32 or f64 under a limit"),
        ("x: f32[3] | ^absent", "a shape: only a 'Tensor?'"),
        ("x: splits[R] ^in 3", "'of' or 'within'"),
        ("k: >= ^0.5", "an integer"),
        ("k: > 0 > ^1", "only one bound"),
        ("k: ^f32", "a limit"),
        ("mode: 'a'; require mode == ^'b'", "one of the choices"),
        ("require given(^k)", "an optional argument"),
        ("gradient ^k: g(y=x)", "a Tensor argument"),
        ("gradient x: g(y=grad(^x))", "the name of a result"),
    ],
)
def test_a_malformed_contract(declare, marked, wanted):
    column = marked.index("^") + 1 + 4 * (wanted == "'=='")
    place = f"op 'f': contract, line 2, column {column}: expected {wanted}"
    with pytest.raises(LibraryError, match=re.escape(place)):
        declare(("f(Tensor x, int k, str mode) -> Tensor", "\n" + marked.replace("^", "")))


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("(int x) -> ()", r"op '\(int x\) -> \(\)': .* expected the op's name"),
        (("f(int x) -> ()", None, "Hi.\n@param y No."), "doc, line 2, column 8: expected the name"),
        (("f(int x) -> ()", None, "Hi.\n@parm x"), "expected @param, @return, @see or @example"),
        (("f(Tensor x) -> Tensor", "gradient x: g(y=x)"), "'g', which is not in the library"),
        (("f(Tensor x) -> Tensor", "gradient x: f(y=x)"), "which has no argument y"),
        (f"f({', '.join(f'int a{i}' for i in range(65))}) -> ()", "at most 64 arguments"),
        (f"f() -> ({', '.join(['int'] * 33)})", "at most 32 results"),
        (("f() -> ()", "require " + "(" * 5000), "at most 32 nested brackets"),
        (("f() -> ()", "require 1" + " + 1" * 5000), "at most 256 terms"),
        (("f() -> ()", "require " + "0 < (" * 30 + "1" + ") < 2" * 30), "at most 256 terms"),
        (("f() -> ()", " " * 70000), "at most 65536 bytes"),
        (("f(Tensor x) -> ()", f"x: f32[{', '.join('1' * 33)}]"), "at most 32 axes"),
    ],
)
def test_other_faults_and_limits(declare, declaration, message):
    with pytest.raises(LibraryError, match=message):
        declare(declaration)


def test_mangled_declarations_load_or_are_refused(declare):
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        parts = [re.findall(r"\w+|.|\n", part) for part in rng.choice([*INDEX, TRILINEAR[0]])]
        tokens = rng.choice(parts)
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(tokens))
            tokens[place : place + rng.randint(0, 2)] = rng.choices(tokens, k=rng.randint(0, 2))
        try:
            library = declare(tuple(map("".join, parts)), TRILINEAR[1])
        except LibraryError as error:
            assert re.search("expected|gradient", str(error))
            outcomes.add("refused")
        else:
            everything = [*vars(library).values(), *vars(library._internal).values()]
            assert all("Parameters" in op.__doc__ for op in everything if hasattr(op, "schema"))
            outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}
