"""Against ONNX Runtime's own header and library, in the folder that ONNXRUNTIME_ROOT names:

micromamba create -p FOLDER -c conda-forge 'onnxruntime-cpp=*=*cpu'
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT, TESTS, compile_c

FOLDER = os.environ.get("ONNXRUNTIME_ROOT")
pytestmark = pytest.mark.skipif(not FOLDER, reason="needs ONNXRUNTIME_ROOT")
HEADER = ROOT / "src/onnx/ort_api.h"
#: These take an enum or a struct that our header declares for itself.
WITH_OWN_TYPES = {"CreateStatus", "CustomOpDomain_Add", "GetTensorElementType"}


@pytest.fixture(scope="module")
def include():
    return "-isystem", next(Path(FOLDER, "include").rglob("onnxruntime_c_api.h")).parent


def compile_checks(folder, header, include):
    lines = []
    for ours, theirs in (
        ("ort_api", "OrtApi"),
        ("ort_api_base", "OrtApiBase"),
        ("ort_op", "OrtCustomOp"),
    ):
        body = re.search(rf"struct {ours} {{(.*?)^}}", header, re.S | re.M)[1]
        for name in re.findall(r"\(\*(\w+)\)\(", body):
            lines.append(f"SAME_PLACE({ours}, {theirs}, {name});")
            if ours == "ort_api" and name not in WITH_OWN_TYPES:
                lines.append(f"SAME_TYPE({name});")
    assert len(lines) > 50
    (folder / "checks.inc").write_text("\n".join(lines))
    (folder / "ort_api.h").write_text(header)
    compile_c(folder / "layout.o", "-c", TESTS / "native/ort_layout.c", f"-I{folder}", *include)


def test_our_declarations_are_those_of_the_real_header(tmp_path, include):
    compile_checks(tmp_path, HEADER.read_text(), include)
    with pytest.raises(subprocess.CalledProcessError):
        compile_checks(tmp_path, HEADER.read_text().replace("(102, 229)", "(102, 228)"), include)
