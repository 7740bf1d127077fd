"""Arguments, results and choices by name: a disagreement stops the build or the load."""

import ctypes
import shutil
import subprocess

import pytest
from support import ROOT, compile_library

import open3dlike
from open3dlike import LibraryError, ops

DECLARATION = (
    "f(Tensor x, str mode='3d', str default='a-b') -> (Tensor y, Tensor z)",
    "mode: '3d' | 'bev'; default: 'a-b' | 'b'",
)
NAMES, MODES, DEFAULTS = "(x, mode, default_)(y, z)", "IOU_3D, IOU_BEV", "A_B, B, UNUSED"


def test_names_that_agree_load(declare):
    assert declare(DECLARATION, names=(NAMES, MODES, DEFAULTS)).f.schema.name == "f"
    assert declare("g() -> ()", names=("(_)(_)",)).g() is None


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (("(mode, x, default_)(y, z)", MODES, DEFAULTS), "argument 1 is x in the signature, but m"),
        (("(x, mode)(y, z)", MODES, DEFAULTS), "argument 3 is default .*, but missing in O3L_N"),
        (("(x, mode, default_, k)(y, z)", MODES, DEFAULTS), "argument 4 is missing .*, but k"),
        (("(x, mode, default_)(z, y)", MODES, DEFAULTS), "result 1 is y in the signature, but z"),
        ((NAMES, "IOU_BEV, IOU_3D", DEFAULTS), "choice 1 of mode is '3d' .*, but IOU_BEV"),
        ((NAMES, "IOU_3D", DEFAULTS), "choice 2 of mode is 'bev' .*, but missing"),
        ((NAMES, "IOU_13D, IOU_BEV", DEFAULTS), "choice 1 of mode"),
        ((NAMES, "X = 1 + IOU_3D, IOU_BEV", DEFAULTS), "choice 1 of mode"),
        ((NAMES, MODES, "B, A_B"), "choice 1 of default"),
        ((NAMES, DEFAULTS, MODES), "choice 1 of mode"),
        ((NAMES, MODES), "no O3L_CHOICES for default"),
        ((None, MODES), ".choices needs .names"),
    ],
)
def test_names_that_disagree_do_not_load(declare, names, complaint):
    with pytest.raises(LibraryError, match=complaint):
        declare(DECLARATION, names=names)


def test_choices_without_an_argument_do_not_load(declare):
    with pytest.raises(LibraryError, match="no argument has the choices IOU_3D"):
        declare("f(str mode) -> ()", names=("(mode)(_)", MODES))


def changed_example(tmp_path, old, new):
    source = (ROOT / "examples/scale.c").read_text()
    assert old in source
    (tmp_path / "scale.c").write_text(source.replace(old, new))
    return compile_library(tmp_path / "scale.so", tmp_path / "scale.c", "-Wno-error")


@pytest.mark.parametrize(("old", "new"), [(".names = scale_names,", ""), ("(y));", "(z));")])
def test_a_wrong_or_unchecked_name_stops_the_build(tmp_path, old, new):
    with pytest.raises(subprocess.CalledProcessError):
        changed_example(tmp_path, old, new)


def test_the_macros_reach_the_loader(tmp_path):
    with pytest.raises(LibraryError, match="argument 1 is x in the signature, but by in O3L_NAMES"):
        open3dlike.load_library(changed_example(tmp_path, "(x, by)", "(by, x)"))


def test_plain_c_needs_no_extension_of_gcc(tmp_path):
    """Clang in MSVC's mode, which has no __GNUC__. It lacks the system's headers."""
    if not shutil.which("clang"):
        pytest.skip("needs Clang")
    (tmp_path / "stdio.h").write_text("int vsnprintf(char *, size_t, const char *, va_list);")
    (tmp_path / "string.h").write_text(
        "void *memcpy(void *, const void *, size_t), *memset(void *, int, size_t);"
    )
    mode = ["--target=x86_64-pc-windows-msvc", "-std=c11", "-ffreestanding", "-pedantic-errors"]
    folders = ["-isystem", tmp_path, f"-I{open3dlike.get_include()}"]
    command = ["clang", *mode, *folders, ROOT / "examples/scale.c", "-o", "-"]
    assert b"__attribute__" not in subprocess.check_output([*command, "-E"])
    assert b"/EXPORT:o3l_get_library" in subprocess.check_output([*command, "-S"])


class OpEntry(ctypes.Structure):
    _fields_ = [
        ("signature", ctypes.c_char_p),
        ("others", ctypes.c_void_p * 3),
        ("names", ctypes.c_char_p),
    ]


class Table(ctypes.Structure):
    _fields_ = [
        ("abi_version", ctypes.c_int32),
        ("op_count", ctypes.c_int32),
        ("ops", ctypes.POINTER(ctypes.POINTER(OpEntry))),
    ]


def test_every_op_of_ours_is_named_and_has_a_family():
    get_library = ctypes.CDLL(ops.box_iou._path).o3l_get_library
    get_library.restype = ctypes.POINTER(Table)
    table = get_library().contents
    entries = [op.contents for op in table.ops[: table.op_count]]
    assert [each.signature for each in entries if not each.names] == []
    assert all(op.schema.family for op in ops._ops)
    assert (ops.box_iou.schema.family, ops.voxelize.schema.family) == ("boxes", "voxel")
