"""What differs between systems. But for the tests named `built`, this is the quick part that
.ci/emulated-tests runs under QEMU and Wine, so those need no compiler."""

import doctest
import multiprocessing
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from support import (
    ALL_OPS,
    QEMU,
    ROOT,
    TESTS,
    assert_same,
    compile_c,
    interrupt,
    needs_linux,
    run_python,
)
from support.sweep import sweep
from support.toolchain import ANSWER, command, write

import open3dlike
from open3dlike import LibraryError, ops
from open3dlike._build import flags

POINTS = np.random.default_rng(0).random((20_000, 3), np.float32)
SUFFIX = Path(ops.__file__).suffix


@pytest.mark.parametrize("op", ALL_OPS, ids=lambda op: op.__name__)
def test_every_op_gives_the_answer_of_its_example(op):
    example = doctest.DocTestParser().get_doctest(op.schema.example, {}, op.__name__, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
    assert sweep(op, range(4)).total() == 4


def test_threads_give_the_exact_neighbours(threads):
    threads(4)
    distances = ((POINTS[::500, None] - POINTS) ** 2).sum(axis=2)
    found = open3dlike.Index(POINTS).knn(POINTS, 5).indices[::500]
    np.testing.assert_array_equal(found, np.argsort(distances, axis=1, kind="stable")[:, :5])


@pytest.mark.parametrize("code", "bBhHiIlLqQ")
def test_every_c_integer_type_keeps_its_values(code):
    """`long` has 32 bits on Windows, where it is NumPy 1.26's default."""
    values = np.array([3, 100, 7, 9], code)
    dense = ops.ragged_to_dense(values, np.array([0, 1, 4], code), 2, values[0])
    assert dense.tolist() == [[3, 3], [100, 7]]


def test_a_path_with_spaces_and_other_letters(tmp_path):
    path = tmp_path / "Zoë's 点云" / f"mes ops{SUFFIX}"
    path.parent.mkdir()
    with pytest.raises(LibraryError, match="cannot be loaded"):
        open3dlike.load_library(path.parent)
    copy = open3dlike.load_library(shutil.copy(ops.__file__, path))
    assert_same(
        copy.knn_search(POINTS[:9], POINTS[:9], 2), ops.knn_search(POINTS[:9], POINTS[:9], 2)
    )


def test_a_damaged_library_is_refused(tmp_path):
    path = tmp_path / f"half{SUFFIX}"
    path.write_bytes(Path(ops.__file__).read_bytes()[:300])
    with pytest.raises(LibraryError, match="cannot be loaded"):
        open3dlike.load_library(path)


def test_ctrl_c_stops_a_call():
    shell = POINTS - 0.5
    shell /= np.linalg.norm(shell, axis=1, keepdims=True)
    near_the_centre = np.random.default_rng(1).normal(0, 1e-6, (3_000_000, 3)).astype(np.float32)
    interrupt(lambda: ops.knn_search(shell, near_the_centre, 1))


def test_a_call_from_another_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(ops.knn_search(POINTS, POINTS, 4)))
    thread.start()
    thread.join()
    assert_same(results[0], ops.knn_search(POINTS, POINTS, 4))


def test_a_spawned_worker_and_a_clean_exit():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        got = pool.apply(ops.knn_search, (POINTS, POINTS, 2))
    assert_same(got, ops.knn_search(POINTS, POINTS, 2))
    code = """
        import numpy as np, open3dlike
        points = np.random.default_rng(0).random((9000, 3))
        print(len(open3dlike.Index(points).knn(points, 2).indices))
    """
    assert run_python(code, OPEN3DLIKE_NUM_THREADS="3").stdout.split() == ["9000"]


def test_a_result_beyond_the_memory_is_refused():
    with pytest.raises(MemoryError):
        ops.ragged_to_dense([1.0], [0, 1], 2**42, 0.0)


def test_msvc_is_refused_with_what_to_use(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cl.exe")
    with pytest.raises(LibraryError, match=r"MSVC cannot compile .* ziglang"):
        open3dlike.build_library(write(tmp_path / "a.c", ""))


def test_a_windows_command_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(flags.sys, "platform", "win32")
    words = flags.split_command(r'"C:\Program Files\clang.exe" -IC:\new')
    monkeypatch.undo()
    assert words == [r"C:\Program Files\clang.exe", r"-IC:\new"]


def test_a_built_library_is_replaced_while_it_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(tmp_path / "my caché"))
    source, output = tmp_path / "Zoë's ops" / "answer.c", tmp_path / f"answer{SUFFIX}"
    first = open3dlike.build_library(write(source, ANSWER % "#define ANSWER 1"))
    assert open3dlike.build_library(source) is first
    assert command("build", source, "-o", output) == 0
    loaded = open3dlike.load_library(output)
    second = open3dlike.build_library(write(source, ANSWER % "#define ANSWER 2"))
    assert command("build", source, "-o", output) == 0
    assert (first.answer(), loaded.answer(), second.answer()) == (1, 1, 2)
    code = "import open3dlike, sys; print(open3dlike.load_library(sys.argv[1]).answer())"
    assert run_python(code, output).stdout.split() == ["2"]


@needs_linux
def test_macos_built_for_made_up_chips_counts_all_but_efficiency_cores(tmp_path):
    for header in "pthread/qos.h", "sys/sysctl.h":
        write(tmp_path / header, "")
    folders = f"-I{tmp_path}", f"-I{ROOT / 'src/runtime'}"
    program = compile_c(tmp_path / "cores", TESTS / "native/mac_cores.c", *folders)
    for levels, count in [
        (["Performance", "8", "Efficiency", "2"], 8),
        (["Super", "4", "Efficiency", "6"], 4),
        (["Super", "6", "Performance", "12"], 18),
        (["", "8", "", "2"], 8),
        ([], 99),  # All that are online.
    ]:
        assert int(subprocess.check_output([*QEMU, program, *levels])) == count
