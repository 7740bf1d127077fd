"""Arrays inside other containers: masks, data frames, and interrupts while one is probed."""

import collections

import numpy as np
import pytest
from support import assert_same, run_python

from open3dlike import Index, OpError, ops

CLEAN = np.random.default_rng(0).integers(0, 50, (20, 3)).astype(np.float64)
MASKED = np.ma.masked_greater(CLEAN, 40)


def search(points):
    return ops.knn_search(points, CLEAN, 2, return_distances=True)


class Rows:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, place):
        return self.rows[place]


def through_dask(array):
    return pytest.importorskip("dask.array").from_array(array, chunks=7)


@pytest.mark.parametrize(
    "form",
    [
        collections.deque,
        collections.UserList,
        Rows,
        lambda array: [collections.deque(row) for row in array],
        through_dask,
        lambda array: list(through_dask(array)),
    ],
)
@pytest.mark.filterwarnings("ignore:Warning. converting a masked element")
def test_no_container_drops_a_mask(form):
    assert_same(search(form(np.ma.array(CLEAN, mask=False))), search(CLEAN))
    for call in search, Index:
        with pytest.raises(OpError, match="points has masked entries"):
            call(form(MASKED))


def test_a_list_of_numbers_keeps_its_mask(every_type):
    for form in np.ma.array, list, through_dask:
        with pytest.raises(OpError, match=r"reals.* has masked entries"):
            every_type.echo(reals=form(np.ma.array([1.0, 2], mask=[False, True])))


@pytest.mark.parametrize(
    "dtypes",
    [
        ["Float64"] * 3,
        ["Int64", "Float32", "float64"],
        ["UInt8"] * 3,
        ["double[pyarrow]", "int32[pyarrow]", "Float64"],
    ],
)
def test_nullable_data_frames(dtypes):
    pandas = pytest.importorskip("pandas")
    if "pyarrow" in dtypes[0]:
        pytest.importorskip("pyarrow")
    frame = pandas.DataFrame(CLEAN).astype(dict(enumerate(dtypes)))
    assert_same(search(frame), search(CLEAN))
    assert ops.reduce_subarrays_sum(frame[0], [0, 20]) == CLEAN[:, 0].sum()
    frame.iloc[3, 0] = pandas.NA
    with pytest.raises(OpError, match="points has masked entries"):
        search(frame)
    with pytest.raises(OpError, match="values has masked entries"):
        ops.reduce_subarrays_sum(frame[0], [0, 20])


def test_a_nullable_frame_keeps_float32_and_text_is_refused():
    frame = pytest.importorskip("pandas").DataFrame(CLEAN)
    assert Index(frame.astype("Float32")).knn(CLEAN.astype("f4"), 1).distances.dtype == np.float32
    with pytest.raises(OpError, match="points has the unusable dtype"):
        search(frame.astype({0: "string"}))


def test_the_message_for_a_structured_array_can_be_run():
    points = np.rec.fromarrays([CLEAN[:, 0] + 1, *CLEAN.T], names="time,X,Y,Z")
    with pytest.raises(OpError, match="structured array") as caught:
        search(points)
    assert_same(eval(str(caught.value).rpartition(": ")[2], {"np": np, "points": points}), CLEAN)


def test_bfloat16_in_numpy(declare):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    library = declare(
        ("keep(Tensor x) -> Tensor", "x: bf16[N]; -> out: bf16[N]"),
        "widen(Tensor x) -> Tensor",
        echoed=1,
    )
    values = np.array([1e30, 2, -0.5], bfloat16)
    assert_same(library.keep(values[::-1]), values[::-1])
    assert_same(library.widen(values), values.astype(np.float32))


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["__dlpack__", "__array__"])
def test_an_interrupt_while_an_argument_is_probed_is_kept(name):
    kind = type("Probed", (), {"__dlpack__": None, name: property(interrupt)})
    with pytest.raises(KeyboardInterrupt):
        search(kind())


def test_an_interrupt_while_asking_for_the_data_loader_is_kept():
    run_python(
        """
        import sys, types
        import numpy as np, open3dlike, pytest

        def interrupt():
            raise KeyboardInterrupt

        asks = open3dlike.get_num_threads() > 1
        module = sys.modules["torch.utils.data"] = types.ModuleType("torch.utils.data")
        module.get_worker_info = interrupt
        for call in open3dlike.get_num_threads, lambda: open3dlike.Index(np.zeros((999, 3))):
            if asks:
                pytest.raises(KeyboardInterrupt, call)
        """,
        OPEN3DLIKE_NUM_THREADS="",
        OMP_NUM_THREADS="",
    )
