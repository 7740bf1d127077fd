"""Other types take ops and functions over."""

import abc
import gc
import inspect
import pickle
import sys
import threading
import typing
import weakref

import numpy as np
import pytest
from support import assert_same, run_python

from open3dlike import dispatch, ops
from open3dlike.dispatch import (
    InstanceChecker,
    ListChecker,
    MatchType,
    SignatureChecker,
    UnionChecker,
)

NO_MATCH, MATCH, DISPATCHABLE = MatchType
POINTS = np.random.default_rng(0).random((20, 3))


@dispatch.dispatchable
class Cloud:
    def __array__(self, dtype=None, copy=None):
        return POINTS


class Dense(Cloud):
    pass


class Unmarked:
    pass


CLOUD = Cloud()


@pytest.fixture
def knn():
    yield ops.knn_search
    ops.knn_search._targets = ()


@dispatch.overridable
def blend(a, /, b=1, *rest, weight=None, **options):
    """Mix two things."""
    return "native"


@pytest.fixture(autouse=True)
def forget_targets():
    yield
    blend._targets = ()


def echo(*args, **kwargs):
    return args, kwargs


@pytest.mark.parametrize(
    ("checker", "value", "wanted"),
    [
        (InstanceChecker(int, str), "a", MATCH),
        (InstanceChecker(int, str), 1.5, NO_MATCH),
        (InstanceChecker(Cloud), Dense(), DISPATCHABLE),
        (InstanceChecker(Dense), CLOUD, NO_MATCH),
        (InstanceChecker(Unmarked), Unmarked(), MATCH),
        (InstanceChecker(object), CLOUD, DISPATCHABLE),
        (ListChecker(Cloud), [], MATCH),
        (ListChecker(Cloud), (CLOUD, Dense()), DISPATCHABLE),
        (ListChecker(Cloud), [CLOUD, 1], NO_MATCH),
        (ListChecker(Cloud), CLOUD, NO_MATCH),
        (ListChecker(str), "ab", NO_MATCH),
        (ListChecker(Cloud | int), [1, 2], MATCH),
        (ListChecker(Cloud | int), [1, CLOUD, 2], DISPATCHABLE),
        (ListChecker(list[Cloud | None] | int), [1, [], [None, CLOUD]], DISPATCHABLE),
        (ListChecker(list[Cloud | None] | int), [[CLOUD], [[CLOUD]]], NO_MATCH),
        (UnionChecker(list, list[Cloud]), [CLOUD], DISPATCHABLE),
        (UnionChecker(list, list[Cloud]), [1], MATCH),
        (UnionChecker(None, typing.Optional[int]), 1.0, NO_MATCH),  # noqa: UP045
        (SignatureChecker(a=list[Cloud], b=int), {"a": [CLOUD], "b": 1, "c": 2}, DISPATCHABLE),
        (SignatureChecker(a=list[Cloud], b=int), {"a": [], "b": 1}, MATCH),
        (SignatureChecker(a=list[Cloud], b=int), {"a": [CLOUD], "b": ""}, NO_MATCH),
        (SignatureChecker(a=list[Cloud], b=int), {"a": [CLOUD]}, NO_MATCH),
    ],
)
def test_checkers(checker, value, wanted):
    assert checker.check(value) is checker.check(value) is wanted


def test_the_cheapest_checker_goes_first():
    signature = SignatureChecker(a=list[list[int]], b=list[int] | Cloud | None, c=int)
    assert repr(signature) == (
        "SignatureChecker(c=InstanceChecker(int), "
        "b=UnionChecker(InstanceChecker(Cloud, NoneType), ListChecker(InstanceChecker(int))), "
        "a=ListChecker(ListChecker(InstanceChecker(int))))"
    )
    assert signature.cost == 1 + 11 + 100


def test_a_type_is_examined_once():
    asked = []

    class Counting(type):
        def __subclasscheck__(cls, other):
            asked.append(other)
            return other is Unmarked

    checker = InstanceChecker(Counting("Odd", (), {}))
    asked.clear()
    assert {checker.check(Unmarked()) for _ in range(100)} == {MATCH}
    assert asked == [Unmarked]


def test_the_cache_notices_later_changes():
    class Base:
        pass

    class Other:
        pass

    class Late(Other):
        pass

    abstract = abc.ABCMeta("Abstract", (), {})
    by_base, by_abstract, value = InstanceChecker(Base), InstanceChecker(abstract), Late()
    assert by_base.check(value) is by_abstract.check(value) is NO_MATCH
    abstract.register(Late)
    assert by_abstract.check(value) is MATCH
    assert by_base.check(value) is NO_MATCH
    Late.__bases__ = (Base,)
    assert by_base.check(value) is MATCH
    dispatch.dispatchable(Base)
    assert by_base.check(value) is by_abstract.check(value) is DISPATCHABLE


def test_the_cache_keeps_no_class_and_is_not_fooled_by_a_reused_address():
    checker, classes = InstanceChecker(Cloud), []
    for number in range(300):
        cls = type("Passing", (Cloud,) * (number % 2), {})
        assert checker.check(cls()) is (DISPATCHABLE if number % 2 else NO_MATCH)
        if number == 0:
            dispatch.dispatchable(cls)
        classes.append(weakref.ref(cls))
        del cls
        if number % 100 == 99:
            gc.collect()
    assert not any(each() for each in classes)


def test_a_target_gets_the_arguments_as_they_were_passed(knn):
    assert knn.register(points=Cloud, queries=Cloud | np.ndarray)(echo) is echo
    assert knn(CLOUD, POINTS, 3) == ((CLOUD, POINTS, 3), {})
    built_name = "".join(["poi", "nts"])
    assert knn(k=3, queries=CLOUD, **{built_name: CLOUD})[1]["k"] == 3
    wanted = knn(POINTS, POINTS, 3)
    for call in knn(POINTS, CLOUD, 3), knn(CLOUD, POINTS.tolist(), 3), knn.native(CLOUD, CLOUD, 3):
        assert_same(call, wanted)
    knn.unregister(echo)
    assert_same(knn(CLOUD, CLOUD, 3), wanted)
    with pytest.raises(ValueError, match=r"echo .* is not a target of knn_search"):
        knn.unregister(echo)


def test_types_come_from_annotations_and_defaults_count(knn):
    @knn.register
    def bare(points: "Cloud", queries, k: int, *args, points_row_splits: None = None) -> str:
        return "bare"

    @knn.register()
    def called(points, queries: list[Cloud], *args: int, **kwargs: int):
        return "called"

    assert knn(CLOUD, POINTS, 1) == "bare"
    assert knn(POINTS, (CLOUD,), 1) == "called"
    assert_same(knn(CLOUD, POINTS, 1, [0, 20]), knn(POINTS, POINTS, 1))


def test_something_must_be_dispatchable():
    blend.register(a=list[Cloud] | np.ndarray | int | str | None | np.float32, b=object)(echo)
    for plain in [], POINTS, 1, "a", None, np.float32(1):
        assert blend(plain, Unmarked(), weight=CLOUD) == "native"
    assert blend([CLOUD]) == (([CLOUD],), {})
    assert blend(1, CLOUD) == ((1, CLOUD), {})


def test_register_marks_the_classes_that_it_names():
    new, view = type("New", (), {}), POINTS.view(type("Units", (np.ndarray,), {}))
    blend.register(a=list[new] | type(view))(echo)
    assert blend([new()]) != "native" != blend(view)
    assert blend(POINTS) == "native"


def test_not_implemented_falls_back_to_the_native_op(knn):
    knn.register(points=Cloud)(lambda *args: NotImplemented)
    assert_same(knn(CLOUD, POINTS, 2), knn(POINTS, POINTS, 2))


def test_two_matching_targets_are_an_error(knn):
    knn.register(points=Cloud)(echo)
    knn.register(queries=Cloud)(echo)
    assert knn(CLOUD, CLOUD, 1)[0][2] == 1

    @knn.register(points=Dense)
    def rival(*args):
        return "rival"

    with pytest.raises(TypeError, match=r"knn_search: .* two targets, echo \(.*\.py:\d+\).*rival"):
        knn(Dense(), POINTS, 1)
    knn.unregister(echo)
    assert knn(Dense(), CLOUD, 1) == "rival"


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda op: op.register(pionts=Cloud), "knn_search has no argument 'pionts'"),
        (lambda op: op.register(points=dict[str, Cloud]), "points: a type must be a class, list"),
        (lambda op: op.register(points=CLOUD), "points: a type must be"),
        (lambda op: op.register(points=Cloud)(3), "a target must be callable"),
        (lambda op: op.register(echo), "needs types, or annotations on echo"),
        (lambda op: blend.register(rest=Cloud), "has no argument 'rest'"),
        (lambda op: dispatch.dispatchable(CLOUD), "expected a class"),
        (lambda op: dispatch.dispatchable(np.ndarray), "ndarray covers plain arrays"),
        (lambda op: dispatch.dispatchable(object), "object covers plain arrays"),
        (lambda op: dispatch.overridable(1), "needs a function"),
        (lambda op: InstanceChecker(), "at least one class"),
        (lambda op: UnionChecker(), "at least one option"),
        (lambda op: SignatureChecker(a=int).check([1]), "expected a mapping"),
    ],
)
def test_mistakes_fail_early(knn, attempt, message):
    with pytest.raises(TypeError, match=message):
        attempt(knn)
    assert not knn._targets


def test_an_overridable_function_is_still_a_function():
    assert (blend.__name__, blend.__doc__) == ("blend", "Mix two things.")
    assert list(inspect.signature(blend).parameters) == ["a", "b", "rest", "weight", "options"]
    assert pickle.loads(pickle.dumps(blend)) is blend
    blend.register(a=Cloud)(echo)
    blend.register(weight=Dense)(echo)
    assert blend(1, a=CLOUD) == blend(1, 2, Dense(), Dense()) == blend.native(CLOUD) == "native"
    assert blend(1, weight=Dense()) != "native"


def test_an_overridable_method_and_a_dispatchable_default():
    class Model:
        @dispatch.overridable
        def fit(self, data=CLOUD):
            return self

    model = Model()
    Model.fit.register(data=Cloud)(echo)
    assert model.fit(1) is model
    assert model.fit() == ((model,), {})
    function = dispatch.overridable(lambda data=CLOUD: "native")
    function.register(data=Cloud)(echo)
    assert function() == ((), {})


def test_a_target_may_raise_recurse_or_unregister_itself():
    blend.register(a=Cloud)(blend)
    with pytest.raises(RecursionError):
        blend(CLOUD)
    blend.unregister(blend)

    @blend.register(a=Cloud)
    def once(a):
        blend.unregister(once)
        raise KeyError(a)

    with pytest.raises(KeyError):
        blend(CLOUD)
    assert blend(CLOUD) == "native"


def test_a_list_may_shrink_while_it_is_checked():
    items = []

    class Clearing(type):
        def __subclasscheck__(cls, other):
            items.clear()
            return True

    checker = ListChecker(Clearing("Any", (), {}))
    items.extend(Unmarked() for _ in range(100))
    assert checker.check(items) is MATCH


def test_nothing_leaks():
    function = dispatch.overridable(lambda a: None)
    function.register(a=list[Cloud])(lambda a, function=function: NotImplemented)
    value = Cloud()
    before = sys.getrefcount(value), sys.getrefcount(function._targets)
    for _ in range(100):
        function([value])
    assert (sys.getrefcount(value), sys.getrefcount(function._targets)) == before
    alive = weakref.ref(function)
    del function
    gc.collect()
    assert alive() is None


def test_threads_register_and_call_at_once():
    wrong = []

    def work():
        for _ in range(60):
            cls = type("Mine", (), {})
            target = blend.register(a=cls)(lambda a: type(a))
            seen = blend(cls())
            blend.unregister(target)
            wrong.append((seen, blend(cls())) != (cls, "native"))

    interval, threads = sys.getswitchinterval(), [threading.Thread(target=work) for _ in range(4)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert wrong == [False] * 240 and not blend._targets


def test_register_needs_no_import_of_dispatch():
    run_python("""
        from open3dlike import ops
        ops.knn_search.register(points=dict)(lambda *args: 7)
        assert ops.knn_search({}, 0, 0) == 7
    """)
