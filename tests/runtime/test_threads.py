"""The pool, the GIL, fork, Ctrl-C, and the settings."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support import interrupt, needs_fork, run_python, workload

import open3dlike
import open3dlike.threadpoolctl
from open3dlike import OpError, ops

LEVELS = ["baseline", "avx2", "avx512"]


def test_any_number_of_threads_gives_the_same_bits(threads):
    digests = set()
    for count in 1, 2, 7:
        threads(count)
        digests.add(workload.digest())
    assert len(digests) == 1


def test_every_level_gives_the_same_integers():
    code = """
        import open3dlike
        from support import workload
        print(open3dlike.simd_level(), workload.digest(True))
    """
    outputs = [run_python(code, OPEN3DLIKE_SIMD=cap).stdout.split() for cap in LEVELS]
    best = LEVELS.index(outputs[-1][0])
    assert [level for level, _ in outputs] == [LEVELS[min(i, best)] for i in range(3)]
    assert {digest for _, digest in outputs} == {workload.digest(True)}


def test_workers_have_numbers_and_nested_loops_stay_on_them(probes, threads):
    threads(5)
    workers = probes.meet(5)
    assert sorted(workers[:, 0]) == [0, 1, 2, 3, 4]
    assert (workers == workers[:, :1]).all()


def test_an_op_can_have_its_own_number_of_threads(probes, threads):
    threads(1)
    assert sorted(probes.meet.with_threads(3).named("meeting")(3)[:, 0]) == [0, 1, 2]
    assert open3dlike.get_num_threads() == 1
    with pytest.raises(ValueError, match="at least 1"):
        probes.meet.with_threads(0)


def test_several_python_threads_call_at_once(threads):
    threads(3)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(workload.digest, [False] * 4)) == {workload.digest()}


def test_the_gil_is_released(probes):
    flag = np.zeros(2, np.int32)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(probes.handshake, flag)
        while not flag[0]:
            pass
        flag[1] = 1
        assert answer.result() == 1


def test_inputs_that_change_during_a_call_do_no_harm():
    rng = np.random.default_rng(0)
    points, radii, splits = rng.random((4000, 3)), np.full(4000, 0.05), np.array([0, 1000, 4000])
    stop, finished = threading.Event(), 0

    def meddle():
        while not stop.is_set():
            for split, radius, coordinate in (2**40, 0.3, np.nan), (1000, 0.05, 0.5):
                splits[1], radii[::2], points[::7] = split, radius, coordinate
                stop.wait(1e-4)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(meddle)
        try:
            while finished < 60:
                try:
                    found = ops.radius_search(points, points, radii, splits, splits)
                    assert len(found.neighbors_index) == found.neighbors_row_splits[-1]
                    finished += 1
                    ops.knn_search(points, points, 9, splits, splits, ignore_query_point=True)
                    ops.reduce_subarrays_sum(radii, splits)
                except OpError:
                    pass
        finally:
            stop.set()


def test_an_index_that_changes_during_a_call_does_no_harm():
    index = np.random.default_rng(0).integers(0, 500, 300_000)
    splits, values = np.arange(0, len(index) + 1, 100), np.ones(len(index))
    stop, finished = threading.Event(), 0

    def meddle():
        while not stop.is_set():
            for key, split in (499, 2**40), (-(2**40), -5), (0, 1000), (499, 1000):
                index[::3], splits[10] = key, split
                stop.wait(1e-4)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(meddle)
        try:
            while finished < 30:
                with contextlib.suppress(OpError):
                    found = ops.invert_neighbors_list(500, index, splits, values)
                    assert len(found.neighbors_index) == len(index)
                    finished += 1
                with contextlib.suppress(OpError):
                    # A row whose index leaves the range after the check is dropped.
                    total = ops.scatter_reduce(values, index, 500).values.sum()
                    assert len(index) * 2 // 3 <= total <= len(index)
        finally:
            stop.set()


@needs_fork
def test_a_forked_child_has_a_working_pool(probes_path):
    code = """
        import os, sys, threading, open3dlike
        from support import workload
        probes = open3dlike.load_library(sys.argv[1])
        before = workload.digest()
        busy = threading.Thread(target=workload.digest)
        busy.start()
        for _ in range(3):
            if os.fork() == 0:
                os._exit(workload.digest() != before or len(set(probes.meet(3)[:, 0])) != 3)
            print(os.wait()[1])
    """
    assert run_python(code, probes_path, OPEN3DLIKE_NUM_THREADS="3").stdout.split() == ["0"] * 3


def test_exit_with_a_daemon_thread_inside_an_op(probes_path):
    code = """
        import sys, threading, time, open3dlike
        threading.Thread(target=open3dlike.load_library(sys.argv[1]).endless, daemon=True).start()
        time.sleep(0.1)
    """
    assert run_python(code, probes_path, OPEN3DLIKE_NUM_THREADS="3").stderr == ""


@pytest.mark.parametrize(("count", "in_helper"), [(1, False), (3, False), (3, True)])
def test_ctrl_c_stops_an_endless_op(probes, threads, count, in_helper):
    threads(count)
    interrupt(lambda: probes.endless(in_helper))
    assert len(set(probes.meet(count)[:, 0])) == count


def test_ctrl_c_stops_searches_that_would_take_an_hour():
    shell = np.random.default_rng(0).normal(size=(500_000, 3))
    shell /= np.linalg.norm(shell, axis=1, keepdims=True)
    centre = np.random.default_rng(1).normal(0, 1e-9, (500_000, 3))  # No two are identical.
    interrupt(lambda: ops.knn_search(shell, centre, 8))
    interrupt(lambda: ops.knn_search(shell, centre[:50000], 129))
    interrupt(lambda: ops.fixed_radius_search(shell, centre, 0.99999))


def test_the_thread_count(threads):
    threads(3)
    for count in 0, 1025:
        with pytest.raises(OpError, match="from 1 to 1024"):
            threads(count)
    assert open3dlike.get_num_threads() == 3
    code = "import open3dlike; print(open3dlike.get_num_threads())"
    assert run_python(code, OPEN3DLIKE_NUM_THREADS="5").stdout == "5\n"
    if hasattr(os, "sched_setaffinity"):
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        assert run_python(pin + code, OPEN3DLIKE_NUM_THREADS="").stdout == "1\n"


@pytest.mark.parametrize(("name", "value"), [("NUM_THREADS", "2x"), ("SIMD", "sse9")])
def test_a_bad_setting_stops_the_import(name, value):
    done = run_python("import open3dlike", check=False, **{f"OPEN3DLIKE_{name}": value})
    assert f"OPEN3DLIKE_{name} must be" in done.stderr and repr(value) in done.stderr


def test_threadpoolctl_sees_and_limits_the_pool(threads):
    threads(4)
    [info] = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "open3dlike"]
    assert info["num_threads"] == 4
    with threadpoolctl.threadpool_limits(1):
        assert open3dlike.get_num_threads() == 1
    assert open3dlike.get_num_threads() == 4
