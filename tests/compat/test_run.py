"""`open3dlike run` runs a program as Python does."""

import subprocess
import sys
import textwrap

import pytest
from support import run_python
from support.stand_ins import COMMAND
from support.toolchain import write

SCRIPT = """
    import multiprocessing, sys
    import pytorch3d

    def report():
        print(pytorch3d.__version__)

    if __name__ == "__main__":
        import sibling
        for method in multiprocessing.get_all_start_methods():
            worker = multiprocessing.get_context(method).Process(target=report)
            worker.start()
            worker.join()
            assert worker.exitcode == 0
        print(sys.argv[1:])
        sys.exit(7)
"""


@pytest.mark.parametrize("program", [["train.py"], ["-m", "train"]])
def test_run_reaches_workers_and_passes_on_arguments_and_status(program, tmp_path, monkeypatch):
    write(tmp_path / "train.py", textwrap.dedent(SCRIPT))
    write(tmp_path / "sibling.py", "")
    monkeypatch.chdir(tmp_path)
    own = ["--with", "x", "-m", "--", "-h"]
    done = run_python(COMMAND, "run", "--with", "pytorch3d", *program, *own, check=False)
    assert done.returncode == 7, done.stderr
    *versions, arguments = done.stdout.splitlines()
    assert set(versions) == {"0.7.9"} and arguments == str(own)


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "expected a script"), (["no.py"], "no such file"), (["--with", "x", "a"], "spconv")],
)
def test_run_refuses(words, message):
    done = run_python(COMMAND, "run", *words, check=False)
    assert done.returncode == 2 and message in done.stderr


LATE = """
    import atexit, concurrent.futures, multiprocessing, pickle, sys, threading

    class Result:
        pass

    def job():
        return Result()

    def report(who):
        print(who, type(pickle.loads(pickle.dumps(Result()))).__name__, flush=True)

    def after_the_last_line():
        threading.main_thread().join()
        report("thread")

    if __name__ == "__main__":
        print(sys.argv, sys.path[0], __file__, __package__, __spec__ and __spec__.name, flush=True)
        atexit.register(report, "atexit")
        threading.Thread(target=after_the_last_line).start()
        pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        for _ in range(4):
            pool.submit(job).add_done_callback(lambda done: print(type(done.result()) is Result))
"""


@pytest.mark.parametrize("program", [["tools/train.py"], ["-m", "tools.train"]])
def test_the_main_module_outlives_its_last_line(program, tmp_path, monkeypatch):
    write(tmp_path / "tools/train.py", textwrap.dedent(LATE))
    monkeypatch.chdir(tmp_path)
    plain = subprocess.run([sys.executable, *program], capture_output=True, text=True, check=True)
    assert plain.stdout.splitlines()[1:] == ["True"] * 4 + ["thread Result", "atexit Result"]
    assert run_python(COMMAND, "run", *program).stdout == plain.stdout


def test_a_folder(tmp_path):
    write(tmp_path / "__main__.py", "import sibling; print(__name__)")
    write(tmp_path / "sibling.py", "")
    assert run_python(COMMAND, "run", tmp_path).stdout == "__main__\n"
