"""A gradient that no contract gives is refused, on every route and for any kind of argument."""

import pytest

from open3dlike import Index, load_library, ops

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
pytestmark = pytest.mark.filterwarnings("ignore")

POINTS = torch.rand(12, 3, generator=torch.Generator().manual_seed(0))
MESSAGE = r"eigen_features: \w+ has no gradient for points; .* points\.detach\(\)"


def spread(points):
    return ml3d.ops.eigen_features(points, 5).eigenvalues.sum() + points.sum()


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize(
    "route",
    [
        lambda x: spread(x).backward(),
        lambda x: torch.ops.open3dlike.eigen_features(x, 5)[1].mul_(2).sum().backward(),
        lambda x: compiled(spread)(x).backward(),
        lambda x: torch.func.grad(spread)(x),
        lambda x: torch.func.vmap(torch.func.grad(spread))(x[None]),
        lambda x: torch.func.vmap(spread)(x[None]).sum().backward(),
        lambda x: torch.func.jvp(spread, (x,), (x,)),
    ],
)
def test_on_every_route(route):
    with pytest.raises(NotImplementedError, match=MESSAGE):
        route(POINTS.clone().requires_grad_())


@pytest.mark.parametrize("wrap", [lambda function: function, compiled])
def test_a_result_that_is_not_used_does_no_harm(wrap):
    def function(points):
        return 2 * points, ml3d.ops.eigen_features(points, 5).normals

    points = POINTS.clone().requires_grad_()
    wrap(function)(points)[0].sum().backward()
    assert (points.grad == 2).all()


def test_only_the_gradient_that_is_asked_for_matters(declare):
    contract = "gradient x: copy(x=grad(y), other=grad(y))"
    copy = declare(("copy(Tensor x, Tensor other) -> Tensor y", contract), echoed=1).copy
    x, other = (torch.tensor([-0.0, 1], requires_grad=True) for _ in range(2))
    y = copy(x, other)
    assert y.signbit().tolist() == [True, False]
    assert torch.autograd.grad(y.sum(), x, retain_graph=True)[0].tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="y has no gradient for other"):
        y.sum().backward()


def test_a_result_that_no_clause_reads(declare):
    pair = declare(
        ("pair(Tensor x, Tensor w) -> (Tensor y, Tensor z)", "gradient x: back(g=grad(y))"),
        "back(Tensor g) -> Tensor",
        echoed=2,
    ).pair
    with pytest.raises(NotImplementedError, match="z has no gradient for x"):
        pair(torch.ones(2, requires_grad=True), torch.ones(2)).z.sum().backward()


def test_a_constant_clause_says_that_there_is_nothing_to_refuse(declare):
    contract = "gradient x: back(g=grad(y)); constant z in x; constant y in w"
    library = declare(
        ("pair(Tensor x, Tensor w) -> (Tensor y, Tensor z)", contract),
        "back(Tensor g) -> Tensor",
        echoed=2,
    )
    renames = {"arguments": {"x": {"name": "a"}}, "results": {"z": {"name": "b"}}}
    pair = load_library(library.__file__, overlay={"ops": {"pair": renames}}).pair
    assert pair.schema.constants == (("y", "w"), ("b", "a"))
    leaf, plain = torch.ones(2, requires_grad=True), torch.ones(2)
    assert [each.requires_grad for each in pair(leaf, plain)] == [True, False]
    assert [each.requires_grad for each in pair(plain, leaf)] == [False, True]


def test_numbers_lists_and_handles(every_type):
    leaf = torch.tensor([3.0, 0.5], dtype=torch.float64, requires_grad=True)
    cloud = POINTS.clone().requires_grad_()
    index_points = vars(ops)["_internal"].index_points
    for name, result in [
        ("lambda", lambda: every_type.shrinkage(leaf.detach(), leaf[1]).y),
        ("x", lambda: every_type.split(leaf, [1, 1])[1]),
        ("index", lambda: index_points(Index(cloud)._handle).points),
    ]:
        with pytest.raises(NotImplementedError, match=f"no gradient for {name};"):
            result().sum().backward()
    with pytest.raises(NotImplementedError, match="no gradient for lambda;"):
        torch.func.grad(lambda by: every_type.shrinkage(leaf.detach(), by).y.sum())(leaf[1])
