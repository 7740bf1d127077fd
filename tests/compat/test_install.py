"""install() and `open3dlike run`."""

import textwrap

import pytest
from support import TESTS, run_python
from support.stand_ins import needs, run_installed
from support.toolchain import write

from open3dlike.compat import install

COMMAND = "import sys, open3dlike.cli; sys.exit(open3dlike.cli.main())"


def test_it_is_lazy_and_leaves_open3d_and_installed_packages_alone(tmp_path):
    write(tmp_path / "pointops.py", "real = True")
    (tmp_path / "pytorch3d").mkdir()  # A folder without code is no package.
    code = """
        import importlib.util, sys
        sys.path.insert(0, sys.argv[1])
        import open3dlike.compat
        for _ in range(2):
            open3dlike.compat.install(cuda_on_cpu=True)
        for name in "pytorch3d", "pointnet2_ops":
            assert "compat" in importlib.util.find_spec(name).origin
        assert "compat" not in getattr(importlib.util.find_spec("open3d"), "origin", "")
        import pointops, pytorch3d
        assert pointops.real and pytorch3d.__version__ == "0.7.9"
        assert importlib.util.find_spec("pytorch3d.renderer") is None
        assert "torch" not in sys.modules
        open3dlike.compat.install("pointops")
    """
    errors = run_python(code, tmp_path, check=False).stderr
    assert "RuntimeError: install: the real pointops has been imported already" in errors


def test_a_named_package_replaces_the_real_one(tmp_path):
    write(tmp_path / "pytorch3d/__init__.py", "raise SystemExit('the real one')")
    code = f"""
        import importlib.util, sys
        sys.path.insert(0, {str(tmp_path)!r})
        import pytorch3d
        assert pytorch3d is sys.modules["open3dlike.compat.pytorch3d"]
        assert importlib.util.find_spec("pointnet2_ops") is None
    """
    run_installed(code, "pytorch3d")


def test_an_unknown_name():
    with pytest.raises(ValueError, match=r"unknown package 'torch-cluster'.* torch_cluster,"):
        install("torch-cluster")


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


@needs("torch")
def test_submodules_pickles_and_pytorch_geometric_imported_first():
    code = """
        import importlib.util, pickle, torch
        if importlib.util.find_spec("torch_geometric"):
            import torch_geometric
        import open3dlike.compat
        open3dlike.compat.install("pyg_lib", "pointnet2_ops", "pytorch3d")
        if importlib.util.find_spec("torch_geometric"):
            assert torch_geometric.nn.knn_graph(torch.rand(5, 3), 2).shape == (2, 10)
            assert not torch_geometric.typing.WITH_PYG_LIB

        import pytorch3d.ops.ball_query, pytorch3d.loss.chamfer
        assert callable(pytorch3d.ops.ball_query)
        from pointnet2_ops.pointnet2_modules import PointnetSAModule
        stored = pickle.dumps(PointnetSAModule([1, 2], 3, 0.5, 4))
        assert b"open3dlike" not in stored and b"pointnet2_ops.pointnet2_utils" in stored
        assert type(pickle.loads(stored)) is PointnetSAModule
    """
    run_python(code)


@needs("torch", "torch_geometric")
def test_a_program_for_pytorch_geometric():
    names = ["--with", "pyg_lib", "--with", "torch_scatter"]
    done = run_python(COMMAND, "run", *names, TESTS / "compat/pyg_program.py")
    assert done.stdout.split() == ["done"]
