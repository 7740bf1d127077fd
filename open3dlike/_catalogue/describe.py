"""One catalogue from several sources."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from open3dlike._catalogue.format import RESULT, Entry, check_indices, from_schema, read_catalogue
from open3dlike._catalogue.scan_c import scan_c
from open3dlike._catalogue.scan_stub import scan_stub
from open3dlike._library import load_library
from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.cases import snake_case
from open3dlike._runtime.modules import Overlays

_LIBRARY, _C, _STUB, _CATALOGUE = range(4)  # Heaviest first.
_WEIGHTS = {".c": _C, ".h": _C, ".pyi": _STUB, ".py": _STUB, ".json": _CATALOGUE}


def _weight(path: str) -> int:
    return _WEIGHTS.get(Path(path).suffix.lower(), _LIBRARY)


def _read(path: str, overlay: Overlays, files_read: set[str]) -> list[Entry]:
    if _weight(path) == _C:
        return [from_schema(schema) for schema in scan_c(path, files_read)]
    if _weight(path) != _LIBRARY:
        return scan_stub(path, files_read) if _weight(path) == _STUB else read_catalogue(path)
    if path.endswith(".pbtxt"):
        raise LibraryError(f"{path}: pbtxt leaves too much out to be read back: use the JSON")
    return [from_schema(op.schema) for op in load_library(path, overlay=overlay)._ops]


def _namesake(entry: Entry, among: Sequence[Entry], rivals: Sequence[Entry]) -> Entry | None:
    """Spelled the same, or else the same but for case, unless one of `rivals` is spelled so."""
    exact = [each for each in among if each["name"] == entry["name"]]
    if exact:
        return exact[0]
    spoken_for = {each["name"] for each in rivals}
    wanted = snake_case(entry["name"])
    alike = (e for e in among if e["name"] not in spoken_for and snake_case(e["name"]) == wanted)
    return next(alike, None)


@dataclass
class Description:
    ops: list[Entry] = field(default_factory=list)
    disagreements: list[str] = field(default_factory=list)
    files_read: set[str] = field(default_factory=set)
    _origins: dict[str, list[str]] = field(default_factory=dict)

    def add(self, ops: list[Entry], path: str) -> None:
        for op in ops:
            kept = _namesake(op, self.ops, ops)
            if kept is None:
                self.ops.append(op)
                self._origins[op["name"]] = [path]
            else:
                self._merge(kept, op, path)
                self._origins[kept["name"]].append(path)

    def _merge(self, kept: Entry, other: Entry, path: str) -> None:
        first = self._origins[kept["name"]][0]

        def compare(heavy: Entry, light: Entry, label: str) -> None:
            for key, value in light.items():
                if key in heavy and key not in ("name", "arguments") and heavy[key] != value:
                    ours, theirs = (json.dumps(v, ensure_ascii=False) for v in (heavy[key], value))
                    report(f"{label}{key} is {ours} in {first}, but {theirs} in {path}")
            if "default" in light and heavy["optional"] and heavy["type"] == light["type"]:
                heavy.setdefault("default", light["default"])

        def report(problem: str) -> None:
            self.disagreements.append(f"{kept['name']}: {problem}")

        compare(kept, other, "")
        # A stub gives a plain list of results as one result.
        for is_result in (
            [False] if kept.get("list_result") and _weight(path) == _STUB else [False, True]
        ):
            heavy = [each for each in kept["arguments"] if (each["type"] == RESULT) == is_result]
            light = [each for each in other["arguments"] if (each["type"] == RESULT) == is_result]
            unmatched = list(heavy)
            for entry in light:
                place = entry["type"], entry["index"]
                in_place = next((e for e in heavy if (e["type"], e["index"]) == place), None)
                match = _namesake(entry, heavy, light) if entry["name"] else None
                if not match and in_place and not (entry["name"] and in_place["name"]):
                    match = in_place
                    match["name"] = match["name"] or entry["name"]
                if match:
                    compare(match, entry, f"{match['name']}: ")
                    unmatched = [each for each in unmatched if each is not match]
                    continue
                outcome = f"its place is taken by {in_place['name']}" if in_place else "it is added"
                report(f"{entry['name'] or 'a result'} is in {path}, but not in {first}; {outcome}")
                kept["arguments"] += [entry] * (not in_place)
            for entry in unmatched:
                report(f"{entry['name'] or 'a result'} is in {first}, but not in {path}")

    def finish(self) -> None:
        self.ops.sort(key=lambda op: op["name"])
        for op in self.ops:
            op["arguments"].sort(key=lambda each: each["type"] == RESULT)
            results = [each for each in op["arguments"] if each["type"] == RESULT]
            for each in results:
                each["name"] = each["name"] or f"out{each['index'] if len(results) > 1 else ''}"
            check_indices(op, " + ".join(self._origins[op["name"]]))


def describe(sources: Sequence[str], overlay: Overlays = None) -> Description:
    if overlay and all(_weight(path) != _LIBRARY for path in sources):
        raise LibraryError("an overlay applies to built libraries, and no source is one")
    description = Description(files_read=set(sources))
    for path in sorted(sources, key=_weight):
        description.add(_read(path, overlay, description.files_read), path)
    if not description.ops and any(_weight(path) in (_C, _STUB) for path in sources):
        raise LibraryError(f"{', '.join(sources)}: found no ops")
    description.finish()
    return description
