"""What changed between two catalogues, and whether it breaks callers."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from open3dlike._catalogue.format import RESULT, Entry
from open3dlike.contract import names_in, parse, parse_shape, rename

_EXPRESSIONS = ("dtype_from", "condition", "total", "unless")


class Change(NamedTuple):
    breaks: bool
    text: str


def _shown(value: Any) -> str:
    return "nothing" if value in (None, []) else json.dumps(value, ensure_ascii=False)


def _went(breaks: bool, what: str, old: Any, new: Any) -> Change:
    return Change(breaks, f"{what} went from {_shown(old)} to {_shown(new)}")


def _names(entry: Entry) -> list[str]:
    return [entry["name"], *entry.get("aliases", []), *entry.get("legacy_names", [])]


def _covers(wide: list[Any], narrow: list[Any]) -> bool:
    """An empty list allows anything."""
    return not wide or (bool(narrow) and set(narrow) <= set(wide))


def _looser(loose: Entry | None, tight: Entry | None, sign: int) -> bool:
    if loose is None or tight is None:
        return loose is None
    if loose["value"][0] == tight["value"][0] == "number":
        gap = sign * (tight["value"][1] - loose["value"][1])
    elif loose["value"] == tight["value"]:
        gap = 0
    else:
        return False
    return gap > 0 or (not gap < 0 and loose["included"] >= tight["included"])


def _tree(text: str, names: dict[str, str]) -> Any:
    """A shape or an expression with new names, whatever its spacing and brackets."""
    try:
        if not text.startswith("["):
            return rename(text, names)
        return tuple(
            axis._replace(
                length=axis.length and rename(axis.length, names),
                size=axis.size and names.get(axis.size, axis.size),
            )
            for axis in parse_shape(text)
        )
    except ValueError:  # A later release wrote it, so only the text can be compared.
        return ("text", text)


def _names_of(text: str) -> list[str]:
    try:
        if not text.startswith("["):
            return names_in(parse(text))
        return [
            name
            for axis in parse_shape(text)
            for name in (names_in(axis.length) if axis.length else [axis.size or "_"])
        ]
    except ValueError:
        return []


def _expressions(rule: Entry) -> dict[Any, str]:
    return {key: rule[key] for key in _EXPRESSIONS if key in rule} | dict(
        enumerate(rule.get("shapes", []))
    )


def _new_spellings(pairs: list[tuple[Entry, Entry]]) -> dict[str, str]:
    """Callers never see the names of sizes and type variables, so renaming one is no change."""
    names = {old["name"]: new["name"] for old, new in reversed(pairs)}
    for old, new in pairs:
        texts = _expressions(new.get("rule", {}))
        for key, text in _expressions(old.get("rule", {})).items():
            before, after = _names_of(text), _names_of(texts.get(key, ""))
            for was, now in zip(before, after, strict=False):
                is_size = len(before) == len(after) and was[0].isupper() and now[0].isupper()
                if is_size and now not in names.values():
                    names.setdefault(was, now)
    return names


def _parsed(rule: Entry, names: dict[str, str]) -> Entry:
    parsed = rule | {key: _tree(rule[key], names) for key in _EXPRESSIONS if key in rule}
    for key in rule.keys() & {"low", "high"}:
        parsed[key] = rule[key] | {"value": _tree(rule[key]["value"], names)}
    if "shapes" in rule:
        parsed["shapes"] = [_tree(each, names) for each in rule["shapes"]]
    return parsed


def _rule_changes(
    old_rule: Entry, new_rule: Entry, names: dict[str, str], is_result: bool
) -> Iterator[Change]:
    """An argument may allow more than it did, and a result less."""
    old, new = _parsed(old_rule, names), _parsed(new_rule, {})
    wide, narrow = (old, new) if is_result else (new, old)
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) == new.get(key):
            continue
        if key in ("dtypes", "shapes"):
            safe = _covers(wide.get(key, []), narrow.get(key, []))
            if is_result and key == "dtypes" and "dtype_from" in old:
                safe = True  # They follow an argument's, which has its own line.
        elif key in ("low", "high"):
            safe = _looser(wide.get(key), narrow.get(key), 1 if key == "low" else -1)
        elif key in ("may_be_absent", "unless"):
            safe = key not in narrow
        elif key == "splits":
            safe = wide.get(key) != "of" and key in narrow
        else:
            safe = key not in wide and key in ("finite", "total")
        yield _went(not safe, key, old_rule.get(key), new_rule.get(key))


def _parameter_changes(old: Entry, new: Entry, names: dict[str, str]) -> Iterator[Change]:
    is_result = old["type"] == RESULT
    wide, narrow = (old, new) if is_result else (new, old)
    for key in ("kind" if "kind" in old and "kind" in new else "type"), "is_array":
        if old[key] != new[key]:
            yield _went(True, key, old[key], new[key])
    if not is_result and old["optional"] != new["optional"]:
        yield Change(old["optional"], "lost its default" if old["optional"] else "got a default")
    if "default" in old and "default" in new and old["default"] != new["default"]:
        before, after = (json.dumps(each["default"], ensure_ascii=False) for each in (old, new))
        yield Change(True, f"default went from {before} to {after}")
    for key in "nullable", "nullable_items", "keyword_only", "choices":
        if key in old and key in new and old[key] != new[key]:
            if key == "choices":
                breaks = not _covers(wide[key], narrow[key])
            else:
                breaks = new[key] if key == "keyword_only" else narrow[key]
            yield _went(breaks, key, old[key], new[key])
    if "rule" in old and "rule" in new:
        yield from _rule_changes(old["rule"], new["rule"], names, is_result)


def _op_changes(old: Entry, new: Entry) -> Iterator[Change]:
    old_arguments, new_arguments, old_results, new_results = (
        [each for each in op["arguments"] if (each["type"] == RESULT) == is_result]
        for is_result in (False, True)
        for op in (old, new)
    )
    pairs = []
    for place, before in enumerate(old_arguments):
        after = next((each for each in new_arguments if before["name"] in _names(each)), None)
        if after is None:
            yield Change(True, f"argument {before['name']} is gone")
            continue
        pairs.append((before, after))
        if after["name"] != before["name"]:
            yield Change(
                False, f"argument {before['name']} is now a legacy name of {after['name']}"
            )
        for name in sorted(set(_names(before)) - set(_names(after))):
            yield Change(True, f"argument {name} is gone")
        if not before.get("keyword_only") and (moved := new_arguments.index(after)) != place:
            yield Change(True, f"argument {before['name']} moved from place {place} to {moved}")
    for after in new_arguments:
        if all(after is not each for _, each in pairs):
            required = " and required" * (not after["optional"])
            yield Change(not after["optional"], f"argument {after['name']} is new{required}")
    before_names, after_names = ([e["name"] for e in each] for each in (old_results, new_results))
    if before_names != after_names:
        # One result alone has a name too: in C++.
        yield _went(True, "results", before_names, after_names)
    else:
        pairs += zip(old_results, new_results, strict=True)
    names = _new_spellings(pairs)
    for before, after in pairs:
        label = f"{'result' if before['type'] == RESULT else 'argument'} {before['name']}"
        for change in _parameter_changes(before, after, names):
            yield Change(change.breaks, f"{label}: {change.text}")
    if "list_result" in old and "list_result" in new and old["list_result"] != new["list_result"]:
        yield _went(True, "list_result", old["list_result"], new["list_result"])
    for key, what in ("requirements", "requirement"), ("gradients", "gradient of"):
        if key in old and key in new:
            was = {_tree(text, names): text for text in old[key]}
            now = {_tree(text, {}): text for text in new[key]}
            for text in sorted(now[tree] for tree in now.keys() - was.keys()):
                yield Change(key == "requirements", f"{what} {text} is new")
            for text in sorted(was[tree] for tree in was.keys() - now.keys()):
                yield Change(key == "gradients", f"{what} {text} is gone")


def compare(old_ops: list[Entry], new_ops: list[Entry]) -> Iterator[Change]:
    """Internal ops have no callers to break, and are passed over."""
    before, after = (
        {name: op for op in ops if not op.get("internal") for name in _names(op)}
        for ops in (old_ops, new_ops)
    )
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old is None or new is None:
            yield Change(new is None, f"{name}: is {'gone' if new is None else 'new'}")
        elif name == old["name"] or after.get(old["name"]) is not new:
            if name == old["name"] != new["name"]:
                yield Change(False, f"{name}: is now another name of {new['name']}")
            for change in _op_changes(old, new):
                yield Change(change.breaks, f"{name}: {change.text}")
