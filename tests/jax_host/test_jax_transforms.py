"""Derivatives, loops and maps. PyTorch's tests compare the gradient ops with finite differences."""

import re

import numpy as np
import pytest
from support import ROOT

import open3dlike
from open3dlike import ops

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402

from open3dlike.jax import ops as jops  # noqa: E402
from open3dlike.jax import wrap  # noqa: E402

RNG = np.random.default_rng(0)
POINTS, QUERIES = (jnp.asarray(RNG.random((count, 3)), jnp.float32) for count in (12, 5))
INDEX, SPLITS = jnp.array([2, 0, 2, 2, 0, 1, 0, 2, 2, 0, 1, 1]), jnp.array([0, 5, 12])


def assert_close(got, wanted):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), got, wanted)


def differences(points):
    return points[None] - QUERIES[:, None]


def nearest(points):
    return jnp.sort(jnp.sqrt(jnp.square(differences(points)).sum(-1)))[:, :2]


def within(points):
    squares = jnp.square(differences(points)).sum(-1)
    return jnp.where(squares <= 0.25, squares, 0).sum(1)


def sums_within(points):
    _, splits, squares = jops.fixed_radius_search(
        points, QUERIES, 0.5, return_distances=True, size=60
    )
    return jops.segment_reduce(squares, splits).values


def voxel_maxima(points):
    cells = jnp.floor(POINTS / 0.5)
    same = (cells[:, None] == cells[None]).all(-1)
    maxima = jnp.where(same[..., None], points[None], -jnp.inf).max(1)
    return (jnp.sin(maxima) / same.sum(1, keepdims=True)).sum(0)


def interpolated(points):
    return (points[:, :1].T[:, INDEX.reshape(4, 3)] * points[:4]).sum(-1)


#: Ours, and the same in plain JAX.
PAIRS = {
    "distances": (lambda x: jops.nearest_neighbors(x, QUERIES, 2).distances, nearest),
    "padded distances": (sums_within, within),
    "reduces": (
        lambda x: jops.scatter_reduce(x, INDEX, 3, "max").values,
        lambda x: jax.ops.segment_max(x, INDEX, 3),
    ),
    "padded reduces": (
        lambda x: jnp.sin(jops.voxel_pooling(POINTS, x, 0.5, "average", "max", size=12)[1]).sum(0),
        voxel_maxima,
    ),
    "linear in two": (
        lambda x: ops.three_interpolate(x[None, :, :1].mT, INDEX.reshape(1, 4, 3), x[None, :4])[0],
        interpolated,
    ),
}


def derivatives(function, x):
    def loss(x):
        return jnp.sin(function(x)).sum()

    def step(x, _):
        return x * (1 + 0.001 * loss(x)), loss(x)

    along, batch = jnp.cos(3 * x), jnp.stack([x, x[::-1]])
    return {
        "grad": jax.value_and_grad(loss)(x),
        "jvp": jax.jvp(function, [x], [along]),
        "forward over reverse": jax.jvp(jax.grad(loss), [x], [along]),
        "reverse over reverse": jax.grad(lambda x: jnp.vdot(jax.grad(loss)(x), along))(x),
        "reverse over forward": jax.grad(lambda x: jax.jvp(loss, [x], [along])[1])(x),
        "forward over forward": jax.jvp(lambda x: jax.jvp(loss, [x], [along])[1], [x], [along]),
        "vmap of grad": jax.vmap(jax.grad(loss))(batch),
        "grad of vmap": jax.grad(lambda x: jax.vmap(loss, 1)(x).sum())(batch.swapaxes(0, 1)),
        "remat in scan": jax.grad(lambda x: jax.lax.scan(jax.remat(step), x, length=2)[1].sum())(x),
    }


@pytest.mark.parametrize("name", PAIRS)
def test_derivatives_equal_those_of_plain_jax(name):
    ours, plain = (jax.jit(derivatives, static_argnums=0)(each, POINTS) for each in PAIRS[name])
    assert_close(ours, plain)


def test_a_hessian_outside_jit():
    ours, plain = (jax.hessian(lambda x, f=f: f(x).sum())(POINTS) for f in PAIRS["distances"])
    assert_close(ours, plain)


def test_grad_outside_jit_needs_no_size():
    def mean(points):
        return ops.fixed_radius_search(points, QUERIES, 0.5, return_distances=True)[2].mean()

    count = len(ops.fixed_radius_search(POINTS, QUERIES, 0.5).neighbors_index)
    assert_close(
        jax.value_and_grad(mean)(POINTS),
        jax.value_and_grad(lambda x: within(x).sum() / count)(POINTS),
    )


def test_calls_outside_jit_compile_once(caplog):
    def calls(points):
        function = PAIRS["padded distances"][0]
        jax.grad(lambda x: function(x).sum())(points)
        jax.vmap(function)(points[None])

    calls(POINTS)
    other = POINTS * 0.5
    with jax.log_compiles():
        calls(other)
        assert "Compiling" not in caplog.text
        calls(other[1:])
        assert "Compiling" in caplog.text


@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize("wrapper", [jax.jit, jax.vmap, lambda function: function])
def test_a_missing_gradient_raises(transform, wrapper):
    def spread(points):
        return jops.eigen_features(points, 5).eigenvalues.sum()

    message = r"has no gradient for points; .* jax\.lax\.stop_gradient\(points\)"
    with pytest.raises(NotImplementedError, match=message):
        wrapper(transform(spread))(POINTS[None] if wrapper is jax.vmap else POINTS)


def test_what_is_not_differentiated_needs_no_gradient():
    def loss(points):
        rows = jops.furthest_points(points, 3, size=3).indices
        normals = jops.eigen_features(jax.lax.stop_gradient(points), 5).normals
        return (points[rows] * normals[rows]).sum()

    assert np.count_nonzero(np.asarray(jax.grad(loss)(POINTS)).any(1)) == 3


def test_a_traced_number_has_no_silent_gradient(declare):
    contract = "x: f32[N]; -> y: f32[N]; gradient x: scale(x=grad(y))"
    scale = wrap(declare(("scale(Tensor x, float by) -> Tensor y", contract), echoed=1).scale)
    assert jax.jit(jax.grad(lambda x, by: scale(x, by).sum()))(POINTS[0], 2.0).tolist() == [1] * 3
    with pytest.raises(NotImplementedError, match="y has no gradient for by"):
        jax.grad(lambda by: scale(POINTS[0], by).sum())(2.0)


def test_a_derivative_that_the_contract_lacks_raises():
    def overlap(boxes):
        return jops.box_iou(boxes, jnp.array([[0.5, 0.2, 0, 2, 2, 2, 0.3]])).sum()

    boxes = jnp.array([[0.0, 0, 0.1, 2, 2, 2, 0]])
    assert jax.grad(overlap)(boxes)[0, 0] > 0
    with pytest.raises(NotImplementedError, match="no forward-mode derivative by boxes_a"):
        jax.jacfwd(overlap)(boxes)
    with pytest.raises(NotImplementedError, match="no second derivative by boxes_a"):
        jax.jacrev(jax.grad(overlap))(boxes)


def test_the_manual_runs():
    scope = {}
    page = (ROOT / "docs/jax.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), scope)
    np.testing.assert_allclose([*scope["centre"], scope["radius"]], [1, -0.5, 0.25, 2], atol=0.02)
    assert 0 < jnp.abs(scope["smoothed"] - scope["scan"]).max() < 0.2


def test_an_index_is_refused_with_advice():
    with pytest.raises(NotImplementedError, match=r"Index\.knn: .* nearest_neighbors"):
        jax.jit(lambda x: open3dlike.Index(np.asarray(POINTS)).knn(x, 1))(QUERIES)
