"""Dispatch by argument type: other array types can take an op, or any function, over.

    @ops.knn_search.register(points=MyCloud, queries=MyCloud | np.ndarray)
    def knn_of_clouds(points, queries, k, *args, **kwargs): ...

A target is chosen when all its types match and at least one of the arguments that they name is of a
dispatchable type. This module builds the checkers; calls run them in C. See docs/dispatch.md.
"""

import abc
import enum
import functools
import inspect
import os
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

import numpy as np

from open3dlike import _open3dlike
from open3dlike._open3dlike import Overridable, Target, advance_epoch

if typing.TYPE_CHECKING:
    from open3dlike._open3dlike import _Dispatcher

__all__ = [
    "InstanceChecker",
    "ListChecker",
    "MatchType",
    "Overridable",
    "SignatureChecker",
    "UnionChecker",
    "dispatchable",
    "overridable",
]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Class = TypeVar("_Class", bound=type)

_INSTANCE, _LIST, _UNION, _SIGNATURE = range(4)
_PLAIN = frozenset({np.ndarray, bool, int, float, complex, str, bytes, types.NoneType}).union(
    np.sctypeDict.values()
)
# A guess at a list's length: it only has to put lists after single values.
_ITEMS_IN_A_LIST = 10

# Readers take no lock: this tuple, like an op's targets, is only ever replaced.
_marked: tuple[weakref.ref[type], ...] = ()
_writing = threading.RLock()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_writing.acquire, after_in_parent=_writing.release, after_in_child=_writing.release
    )


class MatchType(enum.IntEnum):
    """The outcome of a check. Only NO_MATCH is false."""

    NO_MATCH = 0
    MATCH = 1
    MATCH_DISPATCHABLE = 2


class _Checker(_open3dlike.Checker):
    __slots__ = ()

    def check(self, value: object) -> MatchType:
        """Whether the value matches, and if so whether it is or holds a dispatchable one."""
        return MatchType(self._match(value))

    @property
    def cost(self) -> int:
        """The rough work of a check, counted in instance checks."""
        return sum(part.cost for part in self._parts)

    def _classes(self) -> Iterator[type]:
        for part in self._parts:
            yield from part._classes()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._parts))})"


class InstanceChecker(_Checker):
    """Matches a value whose type is a subclass of one of the classes."""

    __slots__ = ()

    def __new__(cls, *classes: type) -> Self:
        if not classes:
            raise TypeError("InstanceChecker needs at least one class")
        for each in classes:
            _admit_class(each)
        return super().__new__(cls, _INSTANCE, classes)

    @property
    def cost(self) -> int:
        """One: after the first time, a check is one look-up for any number of classes."""
        return 1

    def _classes(self) -> Iterator[type]:
        return iter(self._parts)

    def __repr__(self) -> str:
        return f"InstanceChecker({', '.join(each.__name__ for each in self._parts)})"


class ListChecker(_Checker):
    """Matches a list or tuple whose items all match `item`, a checker or a type."""

    __slots__ = ()

    def __new__(cls, item: Any) -> Self:
        return super().__new__(cls, _LIST, (_checker_for(item),))

    @property
    def cost(self) -> int:
        """That of ten items."""
        return _ITEMS_IN_A_LIST * super().cost


class UnionChecker(_Checker):
    """Gives the best match of its options, which are checkers or types."""

    __slots__ = ()

    def __new__(cls, *options: Any) -> Self:
        if not options:
            raise TypeError("UnionChecker needs at least one option")
        checkers = sorted(map(_checker_for, options), key=lambda each: each.cost)
        return super().__new__(cls, _UNION, tuple(checkers))


class SignatureChecker(_Checker):
    """A checker or a type for each of some arguments, by name. The cheapest is tried first."""

    __slots__ = ("_names",)
    _names: tuple[str, ...]

    def __new__(cls, /, **checkers: Any) -> Self:
        made = {name: _checker_for(each) for name, each in checkers.items()}
        names = tuple(sorted(made, key=lambda name: made[name].cost))
        self = super().__new__(cls, _SIGNATURE, tuple(made[name] for name in names))
        self._names = names
        return self

    def check(self, value: object) -> MatchType:
        """Check a mapping from names to arguments. A missing argument does not match."""
        if not isinstance(value, Mapping):
            raise TypeError(f"expected a mapping from names to values, got {type(value).__name__}")
        if not all(name in value for name in self._names):
            return MatchType.NO_MATCH
        return super().check(tuple(value[name] for name in self._names))

    def __repr__(self) -> str:
        parts = (f"{name}={part!r}" for name, part in zip(self._names, self._parts, strict=True))
        return f"SignatureChecker({', '.join(parts)})"


def dispatchable(cls: _Class) -> _Class:
    """Mark a class and its subclasses as a reason to choose a target. Also a decorator.

    Raises
    ------
    TypeError
        For ndarray, the scalar and string types, None's type, and their bases.
    """
    _admit_class(cls)
    if _covers_plain_values(cls):
        raise TypeError(f"{cls.__name__} covers plain arrays or scalars, so cannot be dispatchable")
    global _marked
    with _writing:
        if not any(each() is cls for each in _marked):
            _marked = (*(each for each in _marked if each() is not None), weakref.ref(cls))
            advance_epoch(None)
    return cls


def overridable(function: Callable[_P, _R]) -> "Overridable[_P, _R]":
    """Give a function the `register`, `unregister` and `native` of an op."""
    if not callable(function):
        raise TypeError(f"overridable needs a function, got {type(function).__name__}")
    made = Overridable(function)
    functools.update_wrapper(made, function)
    return made


def _admit_class(cls: object) -> None:
    if not isinstance(cls, type):
        raise TypeError(f"expected a class, got {cls!r}")
    issubclass(object, cls)  # Raises for a protocol that no class can be checked against.
    if isinstance(cls, abc.ABCMeta):  # It can gain subclasses at any time.
        advance_epoch(abc.get_cache_token)


def _covers_plain_values(cls: type) -> bool:
    return any(issubclass(plain, cls) for plain in _PLAIN)


def _checker_for(hint: Any) -> _Checker:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, InstanceChecker | ListChecker | UnionChecker):
        return hint
    if hint is None or hint is Any:
        return InstanceChecker(object if hint is Any else types.NoneType)
    if origin is list and len(members) == 1:
        return ListChecker(members[0])
    if origin in (typing.Union, types.UnionType):
        options = [_checker_for(member) for member in members]
        others = [each for each in options if not isinstance(each, InstanceChecker)]
        classes = [cls for each in options if each not in others for cls in each._classes()]
        merged = [InstanceChecker(*classes)] if classes else []
        return UnionChecker(*merged, *others) if others else merged[0]
    if isinstance(hint, type):
        return InstanceChecker(hint)
    raise TypeError(f"a type must be a class, list[X] or a union of these, got {hint!r}")


def _name_of(function: object) -> str:
    name = getattr(function, "__qualname__", None)
    code = getattr(function, "__code__", None)
    # Targets are often all called `_`.
    place = f" ({code.co_filename}:{code.co_firstlineno})" if code else ""
    return f"{name}{place}" if name else repr(function)


def _annotated_types(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return {
        each.name: each.annotation
        for each in parameters
        if each.annotation is not each.empty
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _sources(owner: Any) -> dict[str, tuple[Any, ...]]:
    """For each argument: its position or -1, its keyword or None, and its default if it has one."""
    return {
        name: (
            -1 if each.kind == each.KEYWORD_ONLY else position,
            None if each.kind == each.POSITIONAL_ONLY else sys.intern(name),
            *([] if each.default is each.empty else [each.default]),
        )
        for position, (name, each) in enumerate(inspect.signature(owner).parameters.items())
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _signature_for(owner: "_Dispatcher", hints: dict[str, Any]) -> SignatureChecker:
    known, checkers = _sources(owner), {}
    for name, hint in hints.items():
        if name not in known:
            raise TypeError(
                f"{_name_of(owner)} has no argument '{name}' to dispatch on; "
                f"it has {', '.join(known) or 'none'}"
            )
        try:
            checkers[name] = _checker_for(hint)
        except TypeError as error:
            raise TypeError(f"{_name_of(owner)}: {name}: {error}") from None
    return SignatureChecker(**checkers)


# The extension calls the rest.


def _register(owner: "_Dispatcher", function: Any, hints: dict[str, Any]) -> Any:
    given = _signature_for(owner, hints) if hints else None

    def add(function: Any) -> Any:
        if not callable(function):
            raise TypeError(f"a target must be callable, got {type(function).__name__}")
        signature = given or _signature_for(owner, _annotated_types(function))
        if not signature._names:
            raise TypeError(f"register needs types, or annotations on {_name_of(function)}")
        sources = _sources(owner)
        target = Target(function, signature, tuple(sources[name] for name in signature._names))
        for cls in signature._classes():
            if not _covers_plain_values(cls):
                dispatchable(cls)
        with _writing:
            owner._targets += (target,)
        return function

    return add if function is None else add(function)


def _unregister(owner: "_Dispatcher", function: object) -> None:
    with _writing:
        kept = tuple(each for each in owner._targets if each.function != function)
        if len(kept) == len(owner._targets):
            raise ValueError(f"{_name_of(function)} is not a target of {_name_of(owner)}")
        owner._targets = kept


def _classify(cls: type, wanted: type | tuple[type, ...]) -> MatchType:
    if not issubclass(cls, wanted):
        return MatchType.NO_MATCH
    marked = tuple(each for reference in _marked if (each := reference()) is not None)
    if cls not in _PLAIN and issubclass(cls, marked):
        return MatchType.MATCH_DISPATCHABLE
    return MatchType.MATCH


def _raise_ambiguity(owner: "_Dispatcher", first: object, second: object) -> NoReturn:
    raise TypeError(
        f"{_name_of(owner)}: the arguments match two targets, "
        f"{_name_of(first)} and {_name_of(second)}"
    )
