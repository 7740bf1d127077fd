"""Loading anyone's library, the services that it gets, and calling from C."""

import doctest
import os
import shutil
import subprocess

import numpy as np
import pytest
from support import QEMU, ROOT, TESTS, assert_same, compile_c, compile_library

import open3dlike
from open3dlike import LibraryError, OpError, load_library


def test_the_examples_in_the_example_libraries_run(every_type, built):
    scale = load_library(compile_library(built / "scale.so", ROOT / "examples/scale.c"))
    for library in every_type, scale:
        failed, attempted = doctest.testmod(library)
        assert attempted and not failed
    values = np.random.default_rng(0).random((500, 400))
    assert_same(scale.scale(values.T, 3), values.T * 3)


def test_every_type_in_and_out(every_type):
    assert every_type.echo() == (
        None,
        -0.0015,
        True,
        'it\'s "quoted"\n',
        None,
        [0.5, 1],
        [],
        None,
        ["i8"],
    )
    given = (-7, 2.5, False, "é", np.dtype("u2"), [], [True], [], [np.dtype("?"), np.dtype("c8")])
    assert every_type.echo(*given) == given
    assert every_type.echo()._fields[:2] == ("out0", "out1")
    got = every_type.shrinkage([-3, 2], 1, "hard", weights=[1, 2], return_mask=True)
    assert_same(got, [np.array([-3.0, 0]), np.array([True, False])])
    assert_same(every_type.zeros(2), np.zeros((2, 2), "f4"))
    assert every_type.split([1], []) == []
    assert every_type.check_cloud(np.ones((2, 5))) is None


def test_errors_name_the_item_of_a_list(every_type):
    with pytest.raises(OpError, match=r"lengths\[1\] must be in \[0, N\], got 3"):
        every_type.split([1, 2], [1, 3])
    with pytest.raises(OpError, match=r"^split: lengths must sum to at most 2$"):
        every_type.split([1, 2], [2, 1])
    with pytest.raises(OpError, match=r"arrays\[2\] has invalid shape \[1, 3\].* \.\.\. = \[2\]"):
        every_type.lengths([np.ones((4, 2)), None, np.ones((1, 3))])
    with pytest.raises(OpError, match="size must have 2 items, got 3"):
        every_type.zeros([1, 2, 3])
    with pytest.raises(TypeError, match="arrays must be a list"):
        every_type.lengths(np.ones((2, 2)))


def test_handles_carry_their_sizes_and_tags(every_type, probes):
    table = every_type.make_table([5, 7])
    assert isinstance(table, open3dlike.Handle) and repr(table) == "<Handle(Table)>"
    with pytest.raises(OpError, match=r"place must be in \[0, N\), got 2, where N = 2"):
        every_type.look_up(table, 2)
    with pytest.raises(TypeError, match=r"got Handle\(Table\) of another library"):
        every_type.look_up(probes.token(), 0)
    with pytest.raises(TypeError, match=r"other must be Handle\(Other\), got Handle\(Table\)$"):
        probes.count_tokens(probes.token())
    with pytest.raises(TypeError, match="table must be a Handle, got int"):
        every_type.look_up(5, 0)


def test_a_handle_is_destroyed_once(probes):
    before = probes.count_tokens()
    token = probes.token()
    with pytest.raises(OpError, match="as asked"):
        probes.token(fail=True)
    assert probes.count_tokens() == before + 1
    del token
    assert probes.count_tokens() == before


def test_scratch_is_a_stack(probes):
    assert probes.scratch() == 0


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("silent", RuntimeError, "failed with status 1 and no message"),
        ("nothing", RuntimeError, "gave 0 values for out"),
        ("twice", RuntimeError, "gave 2 values for out"),
        ("kind", RuntimeError, "gave int for out, which it declares as Tensor"),
        ("place", RuntimeError, "made result 1, but declares 1"),
        ("dtype", RuntimeError, r"gave int8\[2\] for out, but its contract says f32\[2\]"),
        ("shape", RuntimeError, r"gave float32\[3\] for out"),
        ("negative", RuntimeError, "invalid dtype or shape"),
        ("grow", RuntimeError, "only shrink"),
        ("in_task", RuntimeError, "inside a task"),
        ("task_fails", TypeError, "piece 77"),
        ("huge", MemoryError, "cannot allocate out"),
        ("scratch", MemoryError, "cannot allocate working memory"),
    ],
)
def test_an_op_that_misbehaves_is_caught(probes, how, error, message):
    with pytest.raises(error, match=f"^misbehave: .*{message}") as caught:
        probes.misbehave(how)
    assert caught.type is error
    assert_same(probes.misbehave("well"), np.zeros(2, "f4"))


def test_files_that_are_no_op_libraries(tmp_path, every_type_path):
    (tmp_path / "text.so").write_text("hello\n" * 99)
    (tmp_path / "cut.so").write_bytes(every_type_path.read_bytes()[:5000])
    (tmp_path / "plain.c").write_text("int answer = 42;\n")
    compile_library(tmp_path / "plain.so", tmp_path / "plain.c")
    for name, message in [
        ("missing.so", "(No such file|not (be )?found)"),
        ("", "not a file"),
        ("text.so", "cannot be loaded"),
        ("cut.so", "(truncated|not a whole|beyond end of file)"),
        ("plain.so", "not an op library: it exports no o3l_get_library"),
    ]:
        with pytest.raises(LibraryError, match=f"{name}: .*{message}"):
            load_library(tmp_path / name)


@pytest.mark.parametrize("version", [1, 3])
def test_another_abi_is_refused_with_advice(declare, version):
    with pytest.raises(LibraryError, match=f"built for op ABI version {version}, .* rebuild it"):
        declare("f() -> ()", abi_version=version)


@pytest.mark.parametrize(
    ("declarations", "message"),
    [
        (["a::f() -> ()", "g() -> ()", "b::f() -> ()"], "duplicate op name 'f'"),
        (["f(int in, int in_) -> ()"], "op 'f': duplicate name 'in_'"),
        (["return_types() -> ()"], "duplicate name 'return_types'"),
    ],
)
def test_duplicate_names(declare, declarations, message):
    with pytest.raises(LibraryError, match=message):
        declare(*declarations)


def test_a_file_is_one_module_until_it_changes(tmp_path, every_type_path, probes_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shutil.copy(every_type_path, tmp_path / "my ops é.so")
    assert load_library(path) is load_library("my ops é.so")
    os.replace(path, "old")  # Windows lets a loaded file be moved, but not replaced.
    shutil.copy(probes_path, path)
    with pytest.raises(LibraryError, match="has changed since this process loaded it"):
        load_library(path)


def test_a_thousand_ops(declare):
    library = declare(*[f"op{i}(int x={i}, int y=0) -> (int, int)" for i in range(1000)], echoed=2)
    assert len(library.__all__) == 1000
    assert library.op737() == (737, 0)


def test_the_abi_has_not_moved(tmp_path):
    assert compile_c(tmp_path / "layout.o", "-c", TESTS / "native/abi_layout.c").exists()


def test_the_header_leaves_its_users_warnings_alone(tmp_path):
    source = tmp_path / "short.c"
    source.write_text("#include <open3dlike/op.h>\nstruct pair { int a, b; } pair = {1};\n")
    compile_c(tmp_path / "short.o", "-c", source, "-Wno-missing-field-initializers")
    with pytest.raises(subprocess.CalledProcessError):
        compile_c(tmp_path / "short.o", "-c", source)


def run_c_program(source, folder, *arguments):
    binaries = open3dlike.get_library_dir()
    linking = [f"-L{binaries}", f"-Wl,-rpath,{binaries}", "-lopen3dlike_runtime"]
    program = compile_c(folder / "program", source, *linking)
    found = os.environ | {"PATH": os.pathsep.join([binaries, os.environ["PATH"]])}  # for Windows
    command = [*QEMU, program, *arguments]
    return subprocess.check_output(command, text=True, timeout=60, env=found).splitlines()


def test_ops_run_without_python(tmp_path, probes_path):
    # On Windows, main does not get UTF-8, and the installed path may need it.
    ours = shutil.copy(open3dlike.ops.knn_search._path, tmp_path)
    assert run_c_program(ROOT / "examples/call_from_c.c", tmp_path, ours) == ["0 1", "1 0", "2 1"]
    assert run_c_program(TESTS / "native/c_caller.c", tmp_path, probes_path) == [
        '8 ops; address: {"name":"address"',
        "2 values",
        "3 misbehave: how must be str, got int",
        "3 misbehave: missing required argument 'how'",
        "2 address: x must be on the CPU, got device type 0",
        "3 there is no such op",
        "progress 1 of 4",
        "5 endless: cancelled",
    ]


def test_what_a_host_needs_without_python(tmp_path):
    library = compile_library(tmp_path / "for_hosts.so", TESTS / "native/for_hosts.c")
    assert run_c_program(TESTS / "native/c_host.c", tmp_path, library) == [
        "x:1 k:2 weights:1?= splits:1?= -> doubled:1 kept:1 rows:1 spare:1",
        "k is argument 1, kept is result 1, and z is -1",
        # Into the caller's buffers.
        "asked for 0, final; asked for 1, may be cut; asked for 2, final; asked for 3, final; ",
        "doubled 2 4 6 in place; kept 1 of 3 in place; rows elsewhere",
        # Bound: plain lengths; symbols; an unknown k and weights that may be absent; a mismatch.
        "f32[5 (N + 1), 2, 3] i64[-1 (E)] i64[2 (B + 1)] f32[0 (0)] | N=4 K=6 B=1 E=-1<=8",
        "f32[-1 (N + 1), -3, 3] i64[-1 (E)] i64[2 (B + 1)] f32[0 (0)] | N=-2-1 K=-1 B=1 E=-1",
        "f64[5 (N + 1), 2, 3] i64[-1 (E)] i64[2 (B + 1)] f64[-1] | N=4 K=6 B=1 E=-1",
        "f64[8 (N + 1), -3, 3] i64[-1 (E)] i64[2 (B + 1)] f64[7 (N)] | N=7 K=-1 B=1 E=-1<=14",
        "2 pick: weights has invalid shape [7]; expected [N] or [0], where N = 4 (from x)",
        "2 pick: k must be >= 1, got 0",
    ]
