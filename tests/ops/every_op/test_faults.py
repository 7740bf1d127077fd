"""Failed allocations, cancellations and hostile neighbours leave the process sound."""

import contextlib
import gc
import sysconfig
from functools import partial
from random import Random

import numpy as np
import pytest
from support import (
    ALL_OPS,
    SANITIZED,
    bytes_in_malloc,
    needs_fork,
    needs_memory_cap,
    run_python,
    workload,
)
from support.polls import load_saboteur

import open3dlike
from open3dlike import OpError, ops
from open3dlike.testing._check import _same
from open3dlike.testing._draw import draw_call

NO_MEMORY = 4


@pytest.fixture(scope="module")
def saboteur():
    return load_saboteur()


def fail_everywhere(saboteur, call, spared_visits):
    """Fails the call at each of its sites in turn, and counts the faults."""
    wanted, faults = call(), 0
    for spared in spared_visits:
        saboteur.doom(-1, 0)
        call()
        for site in range(saboteur.sites_seen()):
            saboteur.doom(site, spared)
            try:
                result = call()
            except (MemoryError, RuntimeError) as error:
                assert "sabotaged" in str(error)
                assert isinstance(error, MemoryError) == (saboteur.injected() == NO_MEMORY)
                faults += 1
            else:
                assert not saboteur.injected() and _same(result, wanted)
            finally:
                saboteur.doom(-1, 0)
    assert _same(call(), wanted)
    return faults


@pytest.mark.faults
@pytest.mark.parametrize("name", [op.__name__ for op in ALL_OPS])
def test_each_allocation_and_check_of_small_calls(saboteur, name, record_property):
    calls = []
    for seed in range(1000):
        call = draw_call(saboteur.op(name), Random(seed), 100)
        with contextlib.suppress(OpError, MemoryError):
            if call:
                call()
                calls.append(call)
        if len(calls) == 8:
            break
    heap = []
    for _ in range(3):
        faults = sum(fail_everywhere(saboteur, call, [0, 1]) for call in calls)
        heap.append(bytes_in_malloc())
    assert faults >= len(calls) == 8
    assert heap[2] - heap[1] < 20_000
    record_property("faults", faults)


@pytest.mark.faults
@pytest.mark.parametrize("family", workload.FAMILIES, ids=lambda family: family.__name__)
def test_each_allocation_and_check_of_threaded_calls(
    saboteur, family, threads, monkeypatch, record_property
):
    threads(3)
    faults = []

    def sabotaged(op, *args, **options):
        # A handle is good only in the library that made it.
        if not any(isinstance(each, open3dlike.Handle) for each in args):
            call = partial(saboteur.op(op.__name__), *args, **options)
            faults.append(fail_everywhere(saboteur, call, [0, 2]))
        return op(*args, **options)

    for op in ALL_OPS:
        home = ops._internal if op.schema.internal else ops
        monkeypatch.setattr(home, op.__name__, partial(sabotaged, op))
    list(family.results(np.float32))
    assert faults and all(faults)
    record_property("faults", sum(faults))


@pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="its PyList_New crashes on a failure"
)
def test_each_allocation_of_python_objects(every_type):
    testcapi = pytest.importorskip("_testcapi")
    points = np.arange(12.0).reshape(4, 3)
    calls = [
        lambda: ops.knn_search(points[::2], points, 2, [0, 2], [0, 4], metric="L1"),
        lambda: every_type.split(points[:, 0], [1, 3]),
        lambda: every_type.look_up(every_type.make_table(points[:, 0]), 1),
    ]
    for call in calls:
        wanted, faults = call(), 0
        gc.collect()
        for doomed in range(60):
            result = None
            try:
                testcapi.set_nomemory(doomed, doomed + 1)
                result = call()
            except MemoryError:
                faults += 1
            finally:
                testcapi.remove_mem_hooks()
            assert result is None or _same(result, wanted)
        assert faults


@needs_memory_cap
def test_under_a_memory_cap():
    code = """
        import resource, numpy as np
        from open3dlike import ops
        points = np.random.default_rng(0).random((3_000_000, 3), np.float32)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (30 << 20),) * 2)
        for call in (
            lambda: ops.fixed_radius_search(points[:50_000], points[:50_000], 2),  # the result
            lambda: ops.knn_search(points, points[:999], 1),  # working memory
            lambda: ops.knn_search(points[::-1], points[:1], 1),  # a copy of an argument
        ):
            try:
                call()
            except MemoryError as error:
                print(str(error).split(":")[0])
        print(ops.knn_search(points[:50_000], points[:50_000], 1)[0].sum())
    """
    said = run_python(code, OPEN3DLIKE_NUM_THREADS="3").stdout.split()
    assert said == ["fixed_radius_search", "knn_search", "knn_search", str(sum(range(50_000)))]


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's allocator bears no busy fork")
@needs_fork
def test_eight_callers_while_others_resize_the_pool_and_fork():
    code = """
        import itertools, os, threading, numpy as np, open3dlike
        from concurrent.futures import ThreadPoolExecutor
        from open3dlike import ops
        points = np.random.default_rng(0).random((6000, 3), np.float32)
        def work():
            index, splits, _ = ops.knn_search(points, points, 4)
            return ops.reduce_subarrays_sum(index, splits).tobytes()
        wanted, stop = work(), threading.Event()
        def resize():
            for count in itertools.cycle([1, 5, 2, 9]):
                open3dlike.set_num_threads(count)
                if stop.wait(0.001):
                    return
        def fork():
            if (child := os.fork()) == 0:
                os._exit(work() != wanted)
            return os.waitpid(child, 0)[1]
        def call_on():
            results = {work()}
            while not stop.is_set():
                results.add(work())
            return results
        with ThreadPoolExecutor(9) as pool:
            callers = [pool.submit(call_on) for _ in range(8)]
            resizer = pool.submit(resize)
            statuses = [fork() for _ in range(10)]
            stop.set()
        print(resizer.result(), set(statuses), all(each.result() == {wanted} for each in callers))
    """
    assert run_python(code).stdout == "None {0} True\n"
