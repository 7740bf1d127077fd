"""Stand-ins for other point-cloud packages, so that programs written for those run unchanged.

Call `install()` before the program's own imports, or start it with `open3dlike run`.
docs/switching.md says what each stand-in supplies.
"""

import importlib as _importlib
import sys as _sys

from open3dlike.compat import _finder, _workers

__all__ = ["install"]


def install(*names: str, cuda_on_cpu: bool = False) -> None:
    """Make the stand-ins importable under the names of the packages that they replace.

    Nothing, not even PyTorch, is imported until a stand-in is. Processes that `multiprocessing`
    starts afterwards, such as a `DataLoader`'s workers, get the same stand-ins. A second call adds
    to the first.

    Parameters
    ----------
    *names : str
        The packages to supply, even if the real ones are installed, such as "spconv" or
        "torch_cluster". `open3dlike run --help` lists them all. By default, each that is not
        installed, except "flash_attn" and "open3d". "scipy" and "sklearn" act only when named: they
        put our k-d trees, neighbour searches and DBSCAN into the real packages, imported or not.
    cuda_on_cpu : bool
        Also make `.cuda()` and the like leave tensors on the CPU, for programs that assume a GPU.

    Raises
    ------
    ValueError
        For an unknown name.
    RuntimeError
        If a real package that would be replaced whole has been imported already.
    """
    _finder.FINDER.add(names, cuda_on_cpu)
    _workers.repeat_in_workers(install, names, cuda_on_cpu)
    # PyTorch Geometric looks for pyg_lib once. The stand-in tells it of what it has missed.
    if "torch_geometric.typing" in _sys.modules and _finder.FINDER.find_stand_in("pyg_lib"):
        _importlib.import_module("pyg_lib")
