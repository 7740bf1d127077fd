"""YAML with every scalar left as text.

YAML's own guesses would make version 1.10 into 1.1, a name `no` into False, and 010 into 8. The key
or the argument that a value belongs to says what type it has.
"""

import re
from typing import Any

import yaml

from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.files import read_bytes

_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"duplicate key {key.value!r}"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _tag, _pattern in ("tag:yaml.org,2002:null", "(~|null|Null|NULL|None|)$"), (_MERGE, "<<$"):
    _Loader.add_implicit_resolver(_tag, re.compile(_pattern), None)


def read_yaml(path: str) -> Any:
    try:
        return yaml.load(read_bytes(path), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise LibraryError(f"{path}: {line}{problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise LibraryError(f"{path}: is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
