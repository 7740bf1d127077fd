"""A real call of any op of ours, for the tests that find the ops themselves."""

import doctest
import inspect
from unittest import mock

from open3dlike import ops
from support import workload


def _recorded_calls(op, run):
    calls = []

    def record(*args, **options):
        calls.append(inspect.signature(op).bind(*args, **options).arguments)
        return op(*args, **options)

    with mock.patch.object(ops._internal if op.schema.internal else ops, op.__name__, record):
        run()
    return calls


def example_arguments(op):
    """By keyword, those of the last call in the op's example, or else in the workload."""

    def run_example():
        scope = {}
        for line in doctest.DocTestParser().get_examples(op.schema.example):
            exec(line.source, scope)

    return (_recorded_calls(op, run_example) or _recorded_calls(op, workload.digest))[-1]
