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
