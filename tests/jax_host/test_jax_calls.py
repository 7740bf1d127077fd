"""Sizes, padding, dtypes, errors and exported programs."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, TESTS, assert_same, compile_c, run_python

from open3dlike import OpError, load_library, ops

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402

from open3dlike.jax import ops as jops  # noqa: E402
from open3dlike.jax import wrap  # noqa: E402

CLOUD = np.random.default_rng(0).random((30, 3), np.float32)
POINTS = jnp.asarray(CLOUD)
BEYOND = 2**31 - 1


def fails(message):
    return pytest.raises(jax.errors.JaxRuntimeError, match=message)


def traced(function, *arguments):
    return jax.block_until_ready(jax.jit(function)(*arguments))


def test_our_structs_are_xlas(tmp_path):
    folders = [f"-I{ROOT / 'src/xla'}", "-isystem", jax.ffi.include_dir()]
    assert compile_c(tmp_path / "layout.o", "-c", *folders, TESTS / "native/xla_layout.c").exists()


def test_compiled_code_holds_no_python():
    text = (
        jax.jit(jax.grad(lambda x: ops.nearest_neighbors(x, x + 1, 1)[1].sum()))
        .lower(POINTS)
        .as_text()
    )
    assert text.count("custom_call @open3dlike") == 2 and "callback" not in text


def test_padding_is_inert():
    line = jnp.array([[0.0, 0, 0], [1, 0, 0], [5, 0, 0]])
    found = traced(
        lambda x: jops.fixed_radius_search(x, x[:2], 1, return_distances=True, sort=True, size=6),
        line,
    )
    assert type(found) is ops.return_types.fixed_radius_search
    assert [each.tolist() for each in found] == [
        [0, 1, 1, 0, BEYOND, BEYOND],
        [0, 2, 4],
        [0, 1, 0, 1, 0, 0],
    ]
    edges = traced(lambda x: jops.neighbor_graph(x, radius=1, size=3), line)
    assert edges.tolist() == [[1, 0, BEYOND], [0, 1, BEYOND]]
    assert traced(lambda x: jops.dbscan(x, 1), line).sizes.tolist() == [2, 1, 0]
    voxels = traced(
        lambda x: jops.voxelize(x, None, [2, 2, 2], [0, 0, 0], [9, 9, 9], size={"M": 4}), line
    )
    assert voxels.voxel_point_row_splits.tolist() == [0, 2, 3, 3, 3]


def pipeline(library, points, **size):
    index, splits, squares = library.fixed_radius_search(
        points, points[:9], 0.3, return_distances=True, **size
    )
    inverse = library.invert_neighbors_list(30, index, splits, squares)
    kept = library.voxel_sample(points, 0.5, **size)
    return (
        library.segment_reduce(squares, splits, "mean").values,
        library.scatter_reduce(squares, index, 30, "max").values,
        library.segment_reduce(inverse.neighbors_attributes, inverse.neighbors_row_splits).values,
        library.nearest_neighbors(
            points[kept.indices], points, 2, row_splits=kept.row_splits
        ).distances,
    )


def test_a_padded_result_is_valid_input():
    wanted = pipeline(ops, CLOUD)
    assert_same(traced(lambda x: pipeline(jops, x, size=100), POINTS), wanted)
    assert_same(pipeline(jops, POINTS, size=100), wanted)
    assert_same(pipeline(jops, POINTS), wanted)


def test_a_padded_sparse_network():
    def network(library, coords, features):
        splits = None
        for _ in range(2):
            found = library.sparse_conv_neighbors(coords, 2, 2, 0, False, splits)
            coords, splits, index, cells, rows = found
            features = library.sparse_conv(
                np.ones((8, 3, 3), "f"), features, None, index, cells, None, rows
            )
        return features

    coords = np.unique((CLOUD * 9).astype(np.int32), axis=0)
    wanted = network(ops, coords, CLOUD[: len(coords)])
    got = traced(lambda *given: network(jops, *given), coords, CLOUD[: len(coords)])
    assert_same(got[: len(wanted)], wanted)
    assert len(got) > len(wanted) and not got[len(wanted) :].any()


def test_sizes():
    count = len(ops.fixed_radius_search(CLOUD, CLOUD, 0.3).neighbors_index)

    def search(size):
        return traced(lambda x: jops.fixed_radius_search(x, x, 0.3, size=size), POINTS)

    assert len(search(count).neighbors_index) == count
    with fails(
        f"size is too small: neighbors_index needs E = {count}, and has room for {count - 1}"
    ):
        search(count - 1)
    with pytest.raises(TypeError, match=r"length E of neighbors_index, .* needs `size`"):
        search(None)
    for size, message in (-1, "size must be in"), (1.5, "size must be an int"), ({"M": 1}, "'M'"):
        with pytest.raises((OpError, TypeError), match=message):
            search(size)
    assert traced(lambda x: ops.knn_search(x, x[:4], 3), POINTS).neighbors_index.shape == (12,)


def test_errors_name_the_argument():
    with fails(r"nearest_neighbors: queries must be finite .* at \[0, 0\]"):
        traced(lambda x: jops.nearest_neighbors(x, x / 0, 1), POINTS)
    with pytest.raises(OpError, match="queries has invalid shape"):
        traced(lambda x: jops.nearest_neighbors(x, x[:, :2], 1), POINTS)
    with pytest.raises(NotImplementedError, match=r"\[Q, k\], depends on a traced number"):
        traced(jops.nearest_neighbors, POINTS, POINTS, 1)
    with pytest.raises(TypeError, match="radius must be one float"):
        traced(jops.dbscan, POINTS, POINTS[0])
    # Splits that are not JAX's cannot be padded, so they must cover all values.
    with fails("row_splits must end at V"):
        traced(lambda x: jops.segment_reduce(x, [0, 2]), POINTS)


def test_numbers_are_exact_or_traced():
    edge = jnp.array([[0.1], [0.2]])
    assert_same(traced(jops.dbscan, POINTS, 0.2).labels, ops.dbscan(CLOUD, 0.2).labels.astype("i4"))
    # As a float32, this size would put the points in other voxels.
    size = np.nextafter(float(edge[0, 0]), 1)
    wanted = ops.voxel_sample(np.asarray(edge), size).coords
    assert traced(lambda x: jops.voxel_sample(x, size).coords, edge).tolist() == wanted.tolist()


def test_subnormal_numbers_are_kept():
    tiny = jnp.asarray(np.full(2, 1e-40, np.float32))
    assert_same(traced(lambda x: jops.segment_reduce(x, [0, 2])[0], tiny), np.asarray(tiny)[:1] * 2)


@pytest.mark.parametrize("run", [traced, lambda function, *given: function(*given)])
def test_nothing_is_narrowed_in_silence(run):
    with pytest.raises(OpError, match=r"points is float64, .* jax_enable_x64"):
        run(lambda x: jops.nearest_neighbors(CLOUD.astype(float), x, 1), POINTS)
    with pytest.raises(
        (OpError, jax.errors.JaxRuntimeError), match="coords has values that do not fit"
    ):
        run(lambda x: jops.voxel_sample(x * 1e6, 1e-6), POINTS)
    with pytest.warns(UserWarning, match="icp: JAX gets transform and information rounded"):
        found = run(lambda x: jops.icp(x, x, 0.1, method="point"), POINTS)
    assert [(each.shape, each.dtype.name) for each in found[1:5]] == [
        ((), name) for name in ("float32", "float32", "int32", "bool")
    ]
    assert found.fitness == 1


def test_a_library_of_0_2_0(released_library):
    keep = wrap(released_library.keep)
    with jax.enable_x64():
        x = jnp.array([1.0, -2, 3])
        assert keep(x, 2).tolist() == [2, 6]
        assert traced(lambda x: keep(x, sign="minus", size=2), x).tolist() == [-2, 0]
        assert jax.vmap(lambda by: keep(x, by, size=2))(x).tolist() == [[1, 3], [4, 0], [3, 9]]
        with fails("keep: x has none"):
            traced(lambda x: keep(0 * x, size=3), x)
        with pytest.raises(NotImplementedError, match="y has no gradient for x"):
            jax.grad(lambda x: keep(x).sum())(x)


def test_lists_unnamed_lengths_and_an_own_size(declare):
    signature = "first(Tensor x, Tensor?[] others, int[2] size, str text='é') -> Tensor y"
    first = wrap(declare((signature, "T: any | bf16; x: T[_]; -> y: T[_]"), echoed=1).first)
    x = jnp.ones(2, jnp.bfloat16)
    got = traced(lambda x, n: first(x, [x, None, [0.1]], [n, 3], size_=3), x, 1)
    assert (got.tolist(), got.dtype) == ([1, 1, 0], x.dtype)


def test_an_overlaid_op():
    library = load_library(
        ops.__file__, overlay={"ops": {"knn_search": {"order": ["queries", "points"]}}}
    )
    got = traced(lambda x: wrap(library.knn_search)(x[:2], x, 3), POINTS)
    assert_same(got.neighbors_index, ops.knn_search(CLOUD, CLOUD[:2], 3).neighbors_index)


def test_functions_pickle():
    assert pickle.loads(pickle.dumps(jops.dbscan)) is jops.dbscan


def test_another_backend_is_refused_plainly():
    with pytest.raises(NotImplementedError, match=r"only on the CPU, .* compiled for cuda"):
        jax.jit(lambda x: jops.dbscan(x, 1)).trace(POINTS).lower(lowering_platforms=("cuda",))


def exported_sums():
    def sums(points):
        found = jops.knn_search(points, points[:1] + 1, 2, return_distances=True)
        return jops.segment_reduce(found.neighbors_distance, found.neighbors_row_splits)

    shape = jax.export.symbolic_shape("n, 3", constraints=["n >= 2"])
    return jax.export.export(jax.jit(sums))(jax.ShapeDtypeStruct(shape, np.float32))


def test_an_exported_program_runs_in_another_process(tmp_path):
    pytest.importorskip("flatbuffers")
    Path(tmp_path, "sums").write_bytes(exported_sums().serialize(vjp_order=1))
    code = """
        import sys, jax, open3dlike.jax
        assert not jax._src.xla_bridge._backends, "importing must start no backend"
        open3dlike.jax.register()
        sums = jax.export.deserialize(open(sys.argv[1], "rb").read()).call
        points = jax.numpy.array([[0.0, 0, 0], [1, 1, 3], [9, 9, 9]])
        value, gradient = jax.value_and_grad(lambda x: sums(x).values[0])(points)
        assert (value, gradient.tolist()) == (7, [[0, 0, -4], [0, 0, 4], [0, 0, 0]])
    """
    run_python(code, tmp_path / "sums")


def test_shards_on_several_cpu_devices():
    code = """
        import jax, numpy as np
        from jax.sharding import Mesh, PartitionSpec as P
        from open3dlike.jax import ops
        def loss(x):
            return (ops.nearest_neighbors(x[0], x[0, :2] + 1, 1).distances * x[0, :2]).sum()[None]
        clouds = np.random.default_rng(0).random((2, 9, 3), np.float32)
        mesh = Mesh(jax.devices(), "x")
        sharded = jax.shard_map(loss, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
        mapped = jax.vmap(lambda x: loss(x[None]))
        got, wanted = (jax.jit(jax.grad(lambda x: f(x).sum()))(clouds) for f in (sharded, mapped))
        np.testing.assert_allclose(got, wanted, rtol=1e-6)
    """
    run_python(code, JAX_NUM_CPU_DEVICES="2")
