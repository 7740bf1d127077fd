"""What a call keeps for its derivatives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """One value of a record: the field that holds it, and its name in the declaration."""

    field: str
    name: str


@dataclass(slots=True)
class Layout:
    """An array's shape and dtype, in its framework's terms."""

    shape: Any
    dtype: Any


@dataclass(slots=True)
class Record:
    """Each field goes by declared names, and may lack what no derivative reads."""

    arguments: dict[str, Any]
    results: dict[str, Any]
    sizes: dict[str, Any]
    #: Of the arguments that have a gradient and were given as arrays.
    argument_layouts: dict[str, Layout]
    #: Of the results that gradients come in by.
    result_layouts: dict[str, Layout]
    #: Those that come in, by result.
    gradients: dict[str, Any] = field(default_factory=dict)
    #: For a host that pads: how much of each padded size holds data.
    filled: dict[str, Any] = field(default_factory=dict)

    def values(self) -> Iterator[tuple[Slot, Any]]:
        """All that may be arrays."""
        for name in "arguments", "results", "gradients", "filled":
            for key, value in getattr(self, name).items():
                yield Slot(name, key), value

    def replace(self, changes: Mapping[Slot, Any]) -> "Record":
        copy = Record(
            dict(self.arguments),
            dict(self.results),
            self.sizes,
            self.argument_layouts,
            self.result_layouts,
            dict(self.gradients),
            dict(self.filled),
        )
        for slot, value in changes.items():
            getattr(copy, slot.field)[slot.name] = value
        return copy
