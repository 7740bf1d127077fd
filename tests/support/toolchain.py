"""What the tests of builds, overlays and generators share."""

import pytest

from open3dlike.cli import main
from support import ROOT, TESTS, compile_library

EXAMPLES = ROOT / "examples"
OVERLAY = EXAMPLES / "every_type.yaml"
AWKWARD_TEXT = 'a\'b""" \\n */ ??/ | `é` \u2028\x01\n{{ 1 }}\\'


def awkward_library(built):
    path = built / "awkward.so"
    return path if path.exists() else compile_library(path, TESTS / "native/awkward.c")


def command(*words):
    return main([str(word) for word in words])


def gen(*words):
    pytest.importorskip("jinja2")
    pytest.importorskip("yaml")
    return command("gen", *words)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


#: A library of one op, `answer()`. Fill in the lines that define the macro ANSWER.
ANSWER = """
#include <open3dlike/op.h>
%s
static int run(o3l_call *call)
{
    return o3l_emit(call, 0, &(o3l_value){.kind = O3L_KIND_INT, .integer = ANSWER});
}
static const o3l_op op = {.signature = "answer() -> int", .run = run};
O3L_LIBRARY(&op)
"""
