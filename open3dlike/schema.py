"""An op's parsed declaration, as `op.schema` gives it. docs/writing-ops.md has the language.

Shapes and expressions are text here; `open3dlike.contract` gives their trees and their values.
Names are as declared, or as an overlay has them. In Python, a keyword gets an underscore after it.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["Tensor", "int", "float", "bool", "str", "ScalarType", "Handle"]


@dataclass(frozen=True, kw_only=True)
class Bound:
    """One end of a range."""

    value: str  #: A number, or an expression in sizes.
    included: bool


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """An argument or a result. For a list, the rule holds for each item."""

    name: str
    type: str  #: As in the signature, such as "Tensor?[]".
    kind: Kind
    handle_tag: str | None
    optional: bool
    is_list: bool
    optional_items: bool
    list_length: int  #: 0 for any.
    keyword_only: bool
    has_default: bool
    default: Any  #: A tuple for a list; NumPy's name for a dtype.
    doc: str

    rule: str  #: Its clause in the contract. The fields below are the parts of that.
    dtypes: tuple[str, ...]  #: NumPy's names; empty for any.
    dtype_from: str | None  #: A type variable, or a ScalarType argument.
    role: Literal["data", "setting", "index"] | None
    shapes: tuple[str, ...]  #: Alternatives; empty for any.
    condition: str | None  #: The first shape applies if this holds, else the second.
    may_be_absent: bool  #: Shape [0] means None.
    finite: bool
    low: Bound | None
    high: Bound | None
    splits: Literal["of", "within"] | None
    total: str | None  #: The length that the splits divide, or else what the values sum to.
    unless: str | None  #: When the contents are not looked at.
    choices: tuple[str, ...]

    declared_name: str  #: In the compiled library, whatever an overlay says.
    declared_place: int  #: Likewise.
    legacy_names: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class GradientInput:
    """What one argument of a gradient op is given, from the forward call."""

    parameter: str
    source: Literal["argument", "result", "size", "gradient", "choice"]
    name: str  #: For a choice, its text.


@dataclass(frozen=True, kw_only=True)
class Gradient:
    """The op that gives an argument's gradient. Arguments not in `inputs` go by name."""

    argument: str
    op: str
    inputs: tuple[GradientInput, ...]
    result: int = 0  #: Which of the op's results it is.


@dataclass(frozen=True, kw_only=True)
class Promotion:
    """An argument that is given in one of `dtypes` becomes `to`, before its rule applies."""

    argument: str
    dtypes: tuple[str, ...]
    to: str
    condition: str | None


@dataclass(frozen=True, kw_only=True)
class SizeBound:
    """A size that only the run decides is at most `limit`, if `condition` holds or is None."""

    size: str
    limit: str
    condition: str | None


@dataclass(frozen=True, kw_only=True)
class Clause:
    """One clause of the contract. Its parts, joined, are its text."""

    keyword: str  #: Such as "require"; empty for a rule or a type variable.
    parts: tuple[tuple[Literal["text", "argument", "result"], str], ...]


@dataclass(frozen=True, kw_only=True)
class Deprecation:
    version: str | None  #: The first version without the op.
    message: str  #: The whole warning.


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """What one version did to an op. `str()` says it in words."""

    version: str
    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[str, ...]
    fixed: str
    note: str

    def __str__(self) -> str:
        lists = {"Added": self.added, "Removed": self.removed, "Changed": self.changed}
        parts = [f"{verb} `{'`, `'.join(names)}`." for verb, names in lists.items() if names]
        return " ".join(filter(None, [*parts, self.fixed and f"Fixed: {self.fixed}", self.note]))


@dataclass(frozen=True, kw_only=True)
class Schema:
    """All that is declared of an op. `str()` gives its signature."""

    name: str
    namespace: str
    signature: str
    contract: str
    doc: str
    example: str
    arguments: tuple[Parameter, ...]
    returns: tuple[Parameter, ...]
    type_variables: dict[str, tuple[str, ...]]
    requirements: tuple[str, ...]
    gradients: tuple[Gradient, ...]
    internal: bool
    linear_time: bool
    list_result: bool
    family: str = ""  #: Its heading in lists of ops.
    see_also: tuple[str, ...] = ()
    linear: tuple[str, ...] = ()  #: The results are linear in each of these arguments.
    reduces: tuple[str, ...] = ()  #: Likewise piecewise, and no element reaches two of a result.
    constants: tuple[tuple[str, str], ...] = ()  #: Results, and arguments that do not move them.
    promotions: tuple[Promotion, ...] = ()
    bounds: tuple[SizeBound, ...] = ()
    sizes: tuple[str, ...] = ()  #: The names of the contract's sizes.
    clauses: tuple[Clause, ...] = field(default=(), repr=False)

    declared_name: str  #: In the compiled library. An overlay gives the fields below.
    aliases: tuple[str, ...] = ()
    legacy_names: tuple[str, ...] = ()
    deprecation: Deprecation | None = None
    history: tuple[Checkpoint, ...] = ()  #: Oldest first.

    def __str__(self) -> str:
        return " ".join(line.strip() for line in self.signature.strip().splitlines())

    def __hash__(self) -> int:
        return hash((self.signature, self.contract))


def _from_json(text: str) -> Schema:
    def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()
        }

    def parameter(place: int, fields: dict[str, Any]) -> Parameter:
        bounds: dict[str, Any] = {
            side: Bound(**fields[side]) for side in ("low", "high") if fields[side]
        }
        return Parameter(**fields | bounds, declared_name=fields["name"], declared_place=place)

    def gradient(fields: dict[str, Any]) -> Gradient:
        inputs = tuple(GradientInput(**each) for each in fields.pop("inputs"))
        return Gradient(inputs=inputs, **fields)

    fields = json.loads(text, object_hook=with_tuples)
    for key in "arguments", "returns":
        fields[key] = tuple(parameter(*each) for each in enumerate(fields[key]))
    fields["gradients"] = tuple(map(gradient, fields["gradients"]))
    fields["constants"] = tuple(map(tuple, fields["constants"]))
    fields["promotions"] = tuple(Promotion(**each) for each in fields["promotions"])
    fields["bounds"] = tuple(SizeBound(**each) for each in fields["bounds"])
    fields["clauses"] = tuple(
        Clause(keyword=each["keyword"], parts=tuple(map(tuple, each["parts"])))
        for each in fields["clauses"]
    )
    fields["see_also"] = tuple(fields["see_also"].replace(",", " ").split())
    return Schema(**fields, declared_name=fields["name"])
