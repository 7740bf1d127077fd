"""Any ordinary form of an array or a scalar gives the result of a clean one."""

import array
import ctypes
import fractions
import weakref

import numpy as np
import pandas as pd
import pytest
from support import assert_same

from open3dlike import OpError, ops

SCAN = np.random.default_rng(0).random((50, 4), np.float32)
CLEAN = SCAN[:, :3].copy()


class OnlyDLPack:
    def __init__(self, source):
        self.source, self.asked = source, []

    def __dlpack__(self, **options):
        self.asked.append(options)
        return self.source.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.source.__dlpack__()


class OnlyArray:
    def __init__(self, source):
        self.source = source

    def __array__(self, dtype=None, copy=None):
        return self.source


def read_only(clean):
    clean = clean.copy()
    clean.flags.writeable = False
    return clean


def unaligned(clean):
    return np.frombuffer(b"x" + clean.tobytes(), clean.dtype, offset=1).reshape(clean.shape)


def in_packed_records(clean):
    records = np.zeros(len(clean), [("label", "u1"), ("xyz", "f4", 3)])
    records["xyz"] = clean
    return records["xyz"]


FORMS = {
    "columns": lambda _: SCAN[:, :3],
    "fortran": np.asfortranarray,
    "reversed": lambda clean: clean[::-1, ::-1].copy()[::-1, ::-1],
    "read_only": read_only,
    "unaligned": unaligned,
    "packed_records": in_packed_records,
    "big_endian": lambda clean: clean.astype(">f4"),
    "list_of_rows": list,
    "data_frame": pd.DataFrame,
    "buffer": memoryview,
    "ctypes": np.ctypeslib.as_ctypes,
    "nothing_masked": lambda clean: np.ma.array(clean, mask=False),
    "__array__": OnlyArray,
    "dlpack": OnlyDLPack,
    "dlpack_strided": lambda _: OnlyDLPack(SCAN[:, :3]),
    "old_dlpack": OldDLPack,
}


def search(points):
    return ops.knn_search(points, points, 4, return_distances=True)


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_an_array(form):
    got = search(FORMS[form](CLEAN))
    assert_same(got, search(CLEAN))
    for result in got:
        assert type(result) is np.ndarray
        assert result.flags.owndata and result.flags.writeable and result.flags.c_contiguous
    assert_same(SCAN[:, :3], CLEAN)


def test_more_forms(tmp_path):
    np.save(tmp_path / "scan.npy", SCAN)
    assert_same(search(np.load(tmp_path / "scan.npy", mmap_mode="r")[:, :3]), search(CLEAN))
    assert_same(search(CLEAN.tolist()), search(CLEAN.astype("f8")))
    assert_same(search(np.broadcast_to(CLEAN[0], (9, 3))), search(np.tile(CLEAN[0], (9, 1))))
    assert ops.reduce_subarrays_sum(array.array("f", [1, 2, 3]), range(1, 4)).tolist() == [2, 3]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
def test_random_views(declare, dtype):
    copy = declare("f(Tensor x) -> Tensor", echoed=1).f
    rng = np.random.default_rng(1)
    for shape in [(), (0, 3), (5,), (1, 7, 1), (4, 3, 5, 2), (300, 700), (3, 140000)] * 3:
        whole = rng.integers(0, 200, shape).astype(dtype)
        steps = [slice(None, None, rng.choice([1, 1, -1, 2])) for _ in shape]
        view = whole[(*steps, ...)].transpose(rng.permutation(len(shape)))
        assert_same(copy(view), view)


def test_arrays_that_are_right_are_not_copied(probes):
    frozen = read_only(CLEAN)
    for source in CLEAN, CLEAN[7:], frozen, np.arange(3, dtype=np.longlong), SCAN[3:4, :3]:
        for form in np.asarray, memoryview, OnlyArray:
            assert probes.address(form(source)) == source.ctypes.data
    assert probes.address(OnlyDLPack(CLEAN)) == CLEAN.ctypes.data


def test_masked_entries_are_refused():
    masked = np.ma.masked_greater(CLEAN, 0.9)
    for form in masked, list(masked), OnlyArray(masked):
        with pytest.raises(OpError, match="points has masked entries"):
            search(form)
    with pytest.raises(OpError, match="k has masked entries"):
        ops.knn_search(CLEAN, CLEAN, np.ma.array(3, mask=True))


@pytest.mark.parametrize(
    ("points", "error", "message"),
    [
        (None, TypeError, "points must be an array, got None"),
        ("scan.npy", TypeError, "points must be an array, got str"),
        ({"x": 1}, TypeError, "points must be an array, got dict"),
        ([[1, 2, 3], [4]], OpError, "points cannot be read as an array: .*inhomogeneous"),
        ([["a", "b", "c"]], OpError, "points has the unusable dtype <U1"),
        ([[1, None, 3]], OpError, "points has the unusable dtype object"),
        (np.zeros((1, 3), "M8[s]"), OpError, "points has the unusable dtype datetime64"),
        (np.broadcast_to(np.float32(0), (2**30, 2**30)), OpError, "invalid shape"),
        (OnlyDLPack(CLEAN.astype(">f4")), OpError, "points cannot be read as a DLPack array"),
    ],
)
def test_what_is_no_array(points, error, message):
    with pytest.raises(error, match=message):
        search(points)


def test_a_copy_too_large_is_a_memory_error():
    with pytest.raises(MemoryError, match="reduce_subarrays_sum"):
        ops.reduce_subarrays_sum(np.broadcast_to(1.0, 2**50), [0, 1])


def test_dlpack_asks_for_a_version_and_lets_go():
    source = CLEAN.copy()
    alive, wrapper = weakref.ref(source), OnlyDLPack(source)
    search(wrapper)
    with pytest.raises(OpError):
        ops.knn_search(wrapper, wrapper, 0)
    assert wrapper.asked[0] == {"max_version": (1, 0)}
    del source, wrapper
    assert alive() is None


class HandMadeDLPack:
    """A versioned capsule over six doubles, with a deleter that counts."""

    class Managed(ctypes.Structure):
        _fields_ = [
            *[(name, ctypes.c_uint32) for name in ("major", "minor")],
            *[(name, ctypes.c_void_p) for name in ("context", "deleter", "flags", "data")],
            *[(name, ctypes.c_int32) for name in ("device", "device_id", "rank", "dtype")],
            *[(name, ctypes.c_void_p) for name in ("shape", "strides", "byte_offset")],
        ]

    def __init__(self, **changes):
        self.deleted = []
        self.deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.deleted.append)
        self.values, self.layout = np.arange(6.0), np.array([2, -2], np.int64)
        fields = {
            "major": 1,
            "deleter": ctypes.cast(self.deleter, ctypes.c_void_p),
            "data": self.values.ctypes.data,
            "byte_offset": 40,
            "device": 1,
            "rank": 1,
            "dtype": 0x14002,
            "shape": self.layout.ctypes.data,
            "strides": self.layout.ctypes.data + 8,
        }
        self.managed = self.Managed(**fields | changes)

    def __dlpack__(self, max_version):
        types = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
        new = ctypes.PYFUNCTYPE(*types)(("PyCapsule_New", ctypes.pythonapi))
        return new(ctypes.addressof(self.managed), b"dltensor_versioned", None)


def test_dlpack_offsets_strides_and_deleter():
    source = HandMadeDLPack()
    assert ops.reduce_subarrays_sum(source, [0, 1, 2]).tolist() == [5, 3]
    assert len(source.deleted) == 1
    for changes, message in [
        ({"device": 2}, "values must be on the CPU"),
        ({"major": 2}, "values has DLPack version 2"),
        ({"dtype": 0x10807}, "got an unsupported dtype"),
        ({"rank": 33}, "33 axes, and the limit is 32"),
    ]:
        source = HandMadeDLPack(**changes)
        with pytest.raises(OpError, match=message):
            ops.reduce_subarrays_sum(source, [0, 1])
        assert len(source.deleted) == 1


@pytest.mark.parametrize(
    ("name", "forms", "value"),
    [
        ("count", [np.uint8(3), np.array(3), np.array(3, ">i2")], 3),
        ("ratio", [2, np.float32(2), np.array(2.0), np.int8(2), fractions.Fraction(2)], 2.0),
        ("flag", [0, np.False_, np.array(False)], False),
        ("text", [np.str_("é"), np.array("é")], "é"),
        ("dtype", ["int32", "i4", np.int32, np.dtype(">i4"), np.array("int32")], np.dtype("i4")),
        ("reals", [(1, 2), np.array([1, 2]), range(1, 3)], [1.0, 2.0]),
    ],
)
def test_forms_of_a_scalar(every_type, name, forms, value):
    place = [each.name for each in every_type.echo.schema.arguments].index(name)
    for form in forms:
        got = every_type.echo(**{name: form})[place]
        assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "values", "error"),
    [
        ("count", [1.0, "1", True, [1], np.array([1]), np.array(1.0)], TypeError),
        ("count", [2**63, -(2**63) - 1], OpError),
        ("ratio", [None, "1", np.str_("1"), 1j, np.complex64(1), True, np.ones(1)], TypeError),
        ("ratio", [10**400], OpError),
        ("flag", [None, 2, "no", 1.0], TypeError),
        ("text", [None, b"x", 1], TypeError),
        ("text", ["a\0b", "\ud800"], OpError),
        ("dtype", [1.5], TypeError),
        ("dtype", ["int33", object, "U3"], OpError),
        ("reals", [1.0, "12", None, [None]], TypeError),
    ],
)
def test_wrong_scalars(every_type, name, values, error):
    for value in values:
        with pytest.raises(error, match=f"^echo: {name}"):
            every_type.echo(**{name: value})
