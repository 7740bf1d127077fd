"""install() and `open3dlike run`."""

import pytest
from support import TESTS, run_python
from support.stand_ins import COMMAND, needs, run_installed
from support.toolchain import write

from open3dlike.compat import install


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
        assert importlib.util.find_spec("pytorch3d.no_such_module") is None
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


def test_a_namespace_package_with_contents_wins_and_flash_attn_needs_its_name(tmp_path):
    write(tmp_path / "pointops/functions/pointops.py", "real = True")
    write(tmp_path / "chamfer/setup.py", "")
    write(tmp_path / "chamfer/chamfer.cu", "")
    code = f"""
        import sys
        from importlib.util import find_spec
        sys.path.insert(0, {str(tmp_path)!r})
        from pointops.functions.pointops import real
        assert "compat" in find_spec("chamfer").origin
        assert "compat" not in (getattr(find_spec("flash_attn"), "origin", None) or "")
        c.install("flash_attn")
        assert "compat" in find_spec("flash_attn").origin
    """
    run_installed(code)


def test_what_is_left_out_imports_unless_the_program_has_a_fallback(tmp_path):
    write(tmp_path / "wrapper.py", "import emd_cuda")
    code = f"""
        import contextlib, importlib, sys, warnings
        sys.path.insert(0, {str(tmp_path)!r})
        absent = []
        try:
            from pytorch3d.transforms import so3_exp_map
        except ImportError:
            absent.append(1)
        try:
            with warnings.catch_warnings():
                import wrapper
        except ImportError:
            absent.append(2)
            import gridding
        try:
            importlib.import_module("emd")
        except ImportError:
            absent.append(3)
        assert absent == [1, 2, 3]
        with warnings.catch_warnings():
            import emd, wrapper, pytorch3d.renderer.mesh.shader
            from pytorch3d.structures import Meshes
        assert not isinstance(1, Meshes)
        c.install("pytorch3d")
        try:
            from pytorch3d.transforms import so3_exp_map
        finally:
            pass
        for function in emd.forward, so3_exp_map, Meshes, pytorch3d.renderer.mesh.shader.Shader:
            try:
                function(1)
            except NotImplementedError as error:
                print(str(error).split()[0])
    """
    assert run_installed(code).stdout.split() == [
        "emd.forward",
        "pytorch3d.transforms.so3_exp_map",
        "pytorch3d.structures.Meshes",
        "pytorch3d.renderer.mesh.shader.Shader",
    ]


@pytest.mark.parametrize("has_folders", [False, True])
def test_members_of_a_programs_own_folders(has_folders, tmp_path):
    if has_folders:
        write(tmp_path / "cpp_wrappers/cpp_subsampling/grid_subsampling/grid_subsampling.cpp", "")
        write(tmp_path / "cpp_wrappers/own.py", "")
    write(tmp_path / "later/pointnet2.py", "real = True")
    code = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import cpp_wrappers.cpp_subsampling.grid_subsampling as subsampling
        from cpp_wrappers.cpp_neighbors import radius_neighbors
        assert subsampling.subsample and radius_neighbors.batch_query and "torch" not in sys.modules
        if {has_folders}:
            import cpp_wrappers.own
        try:
            import pointnet2
        except ImportError:
            sys.path.append(sys.path[0] + "/later")
            import pointnet2
        assert pointnet2.real
    """
    run_installed(code)


@needs("torch")
def test_threads_import_at_once_and_every_name_is_found():
    code = """
        import concurrent.futures, importlib, pickle, threading
        from open3dlike.compat._names import MODULES
        barrier = threading.Barrier(4)

        def use(_):
            barrier.wait()
            import torch_cluster, torch_cluster.knn
            from spconv.pytorch import SubMConv3d
            from pointnet2 import _ext
            return callable(torch_cluster.knn) and callable(_ext.three_nn)

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert all(pool.map(use, range(4)))
        for name, ours in MODULES.items():
            if ".vendored." in ours:
                assert importlib.import_module(name).__spec__.name == ours
        import knn_cuda, pointnet2_ops._ext, spconv.pytorch.hash
        from pytorch3d.loss.point_mesh_distance import point_face_distance
        from pytorch3d.ops import knn_points, box3d_overlap
        assert b"open3dlike" not in pickle.dumps(knn_cuda.KNN(3))
    """
    run_installed(code)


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
            assert torch_geometric.typing.WITH_PYG_LIB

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
    strict = "error:'torch-cluster' is no longer necessary"
    program = TESTS / "compat/pyg_program.py"
    done = run_python(COMMAND, "run", *names, program, PYTHONWARNINGS=strict)
    assert done.stdout.split() == ["done"]
