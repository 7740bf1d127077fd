"""What an overlay makes of each op of a library."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from open3dlike._overlay import declarations
from open3dlike._overlay.format import Key, Overlay, version_order
from open3dlike._runtime.files import unknown
from open3dlike._runtime.modules import python_name
from open3dlike.schema import Checkpoint, Deprecation, Gradient, Parameter, Schema


def _refuse_clashes(overlay: Overlay, claims: Iterable[tuple[str, str, Key]]) -> None:
    """Each claim is a name, what it would name, and the key that asks for it, if any does."""
    owners: dict[str, str] = {}
    for name, owner, key in sorted(claims, key=lambda claim: bool(claim[2])):
        if python_name(name) in owners:
            raise overlay.error(key, f"'{name}' clashes with {owners[python_name(name)]}")
        source = f" ({overlay.origins[key]}: {'.'.join(key)})" if key else ""
        owners[python_name(name)] = owner + source


def _claims(
    declared: str, entry: dict[str, Any], what: str, key: Key
) -> list[tuple[str, str, Key]]:
    owner = f"{what} '{declared}'"
    claims = [(entry["name"], owner, (*key, "name")) if "name" in entry else (declared, owner, ())]
    for field in "aliases", "legacy_names":
        claims += [(name, f"a name of {owner}", (*key, field)) for name in entry.get(field, [])]
    return claims


class Reshaped:
    """One op. Its `arguments` and `returns` have new names and defaults, but the old rules."""

    def __init__(self, declared: Schema, overlay: Overlay) -> None:
        self.declared, self.overlay = declared, overlay
        self.key = ("ops", declared.name)
        self.entry: dict[str, Any] = overlay.settings.get("ops", {}).get(declared.name, {})
        self.name: str = self.entry.get("name", declared.name)
        self.deprecation = self._deprecation()
        self.visibility = self._visibility()
        self.arguments = self._ordered(self._renamed(declared.arguments, "argument"))
        self.returns = self._renamed(declared.returns, "result")
        self.argument_names = {each.declared_name: each.name for each in self.arguments}
        self.result_names = {each.declared_name: each.name for each in self.returns}
        self.history = self._history()
        self.is_called_as_declared = (self.name, self.arguments, self.returns) == (
            declared.name,
            declared.arguments,
            declared.returns,
        )

    def _error(self, *key_and_problem: str) -> Exception:
        return self.overlay.error((*self.key, *key_and_problem[:-1]), key_and_problem[-1])

    def _deprecation(self) -> Deprecation | None:
        if "deprecated" not in self.entry:
            return None
        version, advice = map(self.entry["deprecated"].get, ["version", "message"])
        if version and "version" not in self.overlay.settings:
            problem = "needs the library's present `version` at the top of an overlay"
            raise self._error("deprecated", "version", problem)
        when = f" and will be removed in version {version}" if version else ""
        message = f"{python_name(self.name)} is deprecated{when}. {advice or ''}".strip()
        return Deprecation(version=version, message=message)

    def _visibility(self) -> str:
        last = self.deprecation and self.deprecation.version
        if last and version_order(self.overlay.settings["version"]) >= version_order(last):
            return "skipped"
        usual = self.overlay.settings.get("default_visibility", "visible")
        usual = "hidden" if self.declared.internal and usual == "visible" else usual
        return str(self.entry.get("visibility", usual))

    def _renamed(self, declared: Sequence[Parameter], what: str) -> tuple[Parameter, ...]:
        section, names = f"{what}s", [each.name for each in declared]
        entries = self.entry.get(section, {})
        for name in entries:
            if name not in names:
                raise self._error(section, name, unknown(what, name, names))
        claims = [
            claim
            for name in names
            for claim in _claims(name, entries.get(name, {}), what, (*self.key, section, name))
        ]
        _refuse_clashes(self.overlay, claims)
        return tuple(self._parameter(each, entries.get(each.name, {})) for each in declared)

    def _parameter(self, declared: Parameter, entry: dict[str, Any]) -> Parameter:
        renamed = replace(declared, name=entry.get("name", declared.name))
        if "default" not in entry:
            return renamed
        try:
            default = declarations.read_default(entry["default"], declared)
        except ValueError as error:
            raise self._error("arguments", declared.name, "default", str(error)) from None
        return replace(renamed, has_default=True, default=default)

    def _ordered(self, arguments: Sequence[Parameter]) -> tuple[Parameter, ...]:
        rest = {each.declared_name: each for each in arguments}
        first = []
        for name in self.entry.get("order", []):
            if name not in rest:
                problem = unknown("argument", name, (each.name for each in self.declared.arguments))
                raise self._error("order", f"{problem} (names here are the declared ones)")
            first.append(rest.pop(name))
        for before, after in pairwise(first):
            if before.keyword_only and not after.keyword_only:
                raise self._error(
                    "order", f"'{before.declared_name}' is keyword-only, so goes last"
                )
        ordered = sorted([*first, *rest.values()], key=lambda each: each.keyword_only)
        for before, after in pairwise(ordered):
            if before.has_default and not after.has_default and not after.keyword_only:
                key = ["order"] if first else ["arguments", before.declared_name, "default"]
                problem = f"'{after.declared_name}' has no default, but follows one that has"
                raise self._error(*key, f"{problem}: '{before.declared_name}'")
        return tuple(ordered)

    def _history(self) -> tuple[Checkpoint, ...]:
        names = self.result_names | self.argument_names
        history = []
        for place, entry in enumerate(self.entry.get("history", [])):
            if "version" not in entry or len(entry) < 2:
                raise self._error("history", str(place), "needs a version, and what it changed")
            for field in "added", "changed":
                for name in entry.get(field, []):
                    if name not in names and not self._was_removed(name):
                        problem = unknown("argument or result", name, names)
                        raise self._error("history", str(place), field, problem)
            history.append(
                Checkpoint(
                    version=entry["version"],
                    added=tuple(names.get(name, name) for name in entry.get("added", [])),
                    changed=tuple(names.get(name, name) for name in entry.get("changed", [])),
                    removed=tuple(entry.get("removed", [])),
                    fixed=entry.get("fixed", ""),
                    note=entry.get("note", ""),
                )
            )
        return tuple(sorted(history, key=lambda each: version_order(each.version)))

    def _was_removed(self, name: str) -> bool:
        return any(name in entry.get("removed", []) for entry in self.entry["history"])

    def signature(self) -> str:
        if self.is_called_as_declared:
            return self.declared.signature
        name = "::".join(filter(None, [self.declared.namespace, self.name]))
        return declarations.write_signature(name, self.arguments, self.returns)

    def contract(self, ops: dict[str, "Reshaped"]) -> str:
        taken = {*self.declared.type_variables, *self.declared.sizes}
        lines = [
            declarations.write_clause(clause, self.argument_names, self.result_names)
            for clause in self.declared.clauses
            if clause.keyword not in ("internal", "gradient")
        ]
        for old, new in self.argument_names.items():
            if new in taken and new not in self.argument_names:
                problem = f"'{new}' clashes with a size or type variable of the contract"
                raise self._error("arguments", old, "name", problem)
        clauses: list[list[Gradient]] = []
        for each in self.declared.gradients:
            if each.result == 0:
                clauses.append([])
            clauses[-1].append(each)
        for clause in clauses:
            arguments = ", ".join(self.argument_names[each.argument] for each in clause)
            lines.append(f"gradient {arguments}: {self._gradient(clause[0], ops[clause[0].op])}")
        return "\n".join(lines + ["internal"] * (self.visibility != "visible"))

    def _gradient(self, gradient: Gradient, op: "Reshaped") -> str:
        """Names every input, since those that went by their namesakes may have lost them."""
        names = self.result_names | self.argument_names
        sources = dict(names)
        for each in gradient.inputs:
            if each.source == "gradient":
                sources[each.parameter] = f"grad({self.result_names[each.name]})"
            elif each.source == "choice":
                sources[each.parameter] = repr(each.name)
            else:
                sources[each.parameter] = names.get(each.name, each.name)
        for argument in op.arguments:
            name = argument.declared_name
            before = op.declared.arguments[argument.declared_place].default
            if name not in sources and (
                argument.default != before or argument.name in names.values()
            ):
                problem = f"would change the gradient of '{self.declared.name}'"
                raise op._error("arguments", name, problem)
        by_value = {each.name for each in gradient.inputs if each.source == "result"}
        by_value |= op.argument_names.keys() - {each.parameter for each in gradient.inputs}
        for old in sorted(by_value & self.result_names.keys() - self.argument_names.keys()):
            # In the clause, the argument would hide the result.
            if (new := self.result_names[old]) in self.argument_names.values():
                raise self._error("results", old, "name", f"'{new}' clashes with an argument")
        inputs = [
            f"{new}={sources[old]}" for old, new in op.argument_names.items() if old in sources
        ]
        return f"{op.name}({', '.join(inputs)})"

    def amend(self, parsed: Schema, ops: dict[str, "Reshaped"]) -> Schema:
        """Adds the docs, which never pass through the parser, and all that it does not know."""
        names = {old: op.name for old, op in ops.items()} | self.result_names | self.argument_names
        names = {old: python_name(new) for old, new in names.items() if old != new}

        def doc(entry: dict[str, Any], declared: str) -> str:
            return str(entry.get("doc", declarations.rename_in_prose(declared, names)))

        def parameter(section: str, new: Parameter, old: Parameter) -> Parameter:
            entry = self.entry.get(section, {}).get(old.declared_name, {})
            return replace(
                new,
                doc=doc(entry, old.doc),
                declared_name=old.declared_name,
                declared_place=old.declared_place,
                legacy_names=tuple(entry.get("legacy_names", ())),
            )

        example = self.declared.example
        used = [ops[word] for word in re.findall(r"\w+", example) if word in ops]
        still_runs = all(op.is_called_as_declared and op.visibility == "visible" for op in used)
        return replace(
            parsed,
            doc=doc(self.entry, self.declared.doc),
            see_also=tuple(
                ops[name].name if name in ops else name
                for name in self.declared.see_also
                if name not in ops or ops[name].visibility == "visible"
            ),
            example=self.entry.get("example", example if still_runs else ""),
            arguments=tuple(
                parameter("arguments", *pair)
                for pair in zip(parsed.arguments, self.arguments, strict=True)
            ),
            returns=tuple(
                parameter("results", *pair)
                for pair in zip(parsed.returns, self.returns, strict=True)
            ),
            declared_name=self.declared.name,
            aliases=tuple(self.entry.get("aliases", ())),
            legacy_names=tuple(self.entry.get("legacy_names", ())),
            deprecation=self.deprecation,
            history=self.history,
        )


def reshape(schemas: Sequence[Schema], overlay: Overlay) -> dict[str, Reshaped]:
    """Every op, under its declared name."""
    names = {schema.name for schema in schemas}
    for name in overlay.settings.get("ops", {}):
        if name not in names:
            raise overlay.error(("ops", name), unknown("op", name, names))
    ops = {schema.name: Reshaped(schema, overlay) for schema in schemas}
    claims: list[tuple[str, str, Key]] = [("return_types", "the module of named tuples", ())]
    for op in needed(ops):
        claims += _claims(op.declared.name, op.entry, "op", op.key)
    _refuse_clashes(overlay, claims)
    return ops


def needed(ops: dict[str, Reshaped]) -> list[Reshaped]:
    """Those that are not skipped, and those that give their gradients."""
    names = [name for name, op in ops.items() if op.visibility != "skipped"]
    for name in names:  # The list grows.
        names += {each.op for each in ops[name].declared.gradients if each.op not in names}
    return [ops[name] for name in sorted(names)]
