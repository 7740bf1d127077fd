import sys
import threading

import pytest
from support import TESTS, compile_library

from open3dlike import load_library, ops, progress


class Enough(Exception):
    pass


def stop_at_once(*report):
    raise Enough(*report)


@pytest.mark.parametrize("count", [1, 3])
def test_any_library_reports_and_an_exception_stops_the_op(probes, threads, count):
    threads(count)
    with pytest.raises(Enough) as caught, progress(stop_at_once):
        probes.endless()
    assert caught.value.args == ("endless", 1, 4)


def test_another_thread_reports_to_its_own_block(probes):
    caught = []

    def run():
        with pytest.raises(Enough), progress(lambda *_: stop_at_once(caught.append("inner"))):
            probes.endless()

    with progress(lambda *_: caught.append("outer")):
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    assert caught == ["inner"]


@pytest.fixture(scope="module")
def slow(built):
    return load_library(compile_library(built / "slow.so", TESTS / "native/slow.c"))


def test_a_long_op_is_reported_to_its_end_and_only_inside_the_block(slow, threads):
    threads(1)
    reports = []
    with progress(lambda *report: reports.append(report)):
        ops.reduce_subarrays_sum([1], [0, 1])
        assert not reports
        slow.crawl()
    *during, last = reports
    assert last == ("crawl", 100, 100)
    assert during and all(0 <= done < total for _, done, total in during)
    slow.crawl()
    assert len(reports) == len(during) + 1


def test_the_bar(slow, threads, capsys, monkeypatch):
    threads(1)
    monkeypatch.setattr(pytest.importorskip("tqdm").tqdm, "monitor_interval", 0)
    with progress():
        slow.crawl()
    assert "crawl: 100%" in capsys.readouterr().err


def test_bad_use(monkeypatch):
    with pytest.raises(TypeError, match="report must be a function"), progress(5):
        pass
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="tqdm"), progress():
        pass
