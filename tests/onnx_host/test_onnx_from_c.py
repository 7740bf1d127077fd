"""Against ONNX Runtime's own header and library, in the folder that ONNXRUNTIME_ROOT names:

micromamba create -p FOLDER -c conda-forge 'onnxruntime-cpp=*=*cpu'
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, TESTS, compile_c

import open3dlike
from open3dlike.onnx import library_path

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


@pytest.mark.skipif(os.name != "posix", reason="its commands are for a POSIX shell")
def test_the_example_serves_a_stored_model_without_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = TESTS / "released/stored/0.3.0"
    for each in ROOT / "examples/serve_onnx.c", stored / "net.onnx":
        shutil.copy(each, ".")
    [commands] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/onnx.md").read_text("utf-8"), re.S)
    script = 'python() { command "$PYTHON" "$@"; }\n' + commands
    settings = {"PYTHON": sys.executable, "PYTHONPATH": str(Path(open3dlike.__file__).parents[1])}
    assert (
        len(subprocess.check_output(["sh", "-ec", script], env=os.environ | settings).split()) == 2
    )

    Path("shipped").mkdir()
    library, _ = (
        shutil.copy(each, "shipped") for each in (library_path(), open3dlike.ops.__file__)
    )

    def serve(rows):
        lines = "".join(" ".join(map(str, row)) + "\n" for row in rows)
        command = ["./serve_onnx", f"./{library}", "net.onnx"]
        return subprocess.run(command, input=lines, text=True, capture_output=True, env={})

    with np.load(stored / "net.npz") as arrays:
        done = serve([*a, *b] for a, b in zip(arrays["indices"], arrays["features"], strict=True))
        assert done.returncode == 0, done.stderr
        np.testing.assert_allclose(
            np.loadtxt(done.stdout.splitlines()), arrays["scores"], atol=1e-4
        )
    assert (serve([]).returncode, serve([]).stdout) == (0, "")
    assert "grid_pairs: indices" in serve([[7, 0, 0, 0, 1, 1, 1, 1]]).stderr
