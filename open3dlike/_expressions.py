"""For torch/_sizes.py."""

from open3dlike.contract import evaluate as _evaluate
from open3dlike.contract import names_in as _names_in


def split_shape(shape):
    axes = shape.strip().removeprefix("[").removesuffix("]").split(",")
    return [axis.strip() for axis in axes if axis.strip()]


def evaluate(text, names):
    return None if text == "_" else _evaluate(text, names)


def names_in(text):
    return ["_"] if text == "_" else _names_in(text)
