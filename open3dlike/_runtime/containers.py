"""Arrays that NumPy alone would misread or cannot hold. src/python/convert calls these."""

import importlib
from typing import Any

import numpy as np

_ARRAY_PROTOCOLS = "__array_interface__", "__array_struct__"
#: Where other packages' clouds have their points. NumPy would take minutes to refuse some of them.
_POINTS_OF = {
    ("laspy", "LasData"): "las.xyz",
    ("laspy", "LasReader"): "reader.read().xyz",
    ("laspy", "PackedPointRecord"): "np.column_stack([points.x, points.y, points.z])",
    ("open3d", "PointCloud"): "np.asarray(cloud.points)",
    ("open3d", "MeshBase"): "np.asarray(mesh.vertices)",
    ("open3d.t", "PointCloud"): "cloud.point.positions.numpy()",
    ("open3d.t", "TriangleMesh"): "mesh.vertex.positions.numpy()",
    ("plyfile", "PlyData"): "np.column_stack([ply['vertex'][axis] for axis in 'xyz'])",
    ("pypcd4", "PointCloud"): "cloud.numpy(('x', 'y', 'z'))",
}


def advice_for_cloud(value: Any) -> str | None:
    """What to write instead, if the value is another package's cloud."""
    for kind in type(value).__mro__:
        module = str(kind.__module__)  # ctypes makes classes that have None.
        package = module.partition(".")[0] + (".t" if ".t." in module else "")
        if points := _POINTS_OF.get((package, kind.__name__)):
            return (
                f"it is {package}'s {type(value).__name__}; "
                f"pass {points}, or open the file with open3dlike.read(path)"
            )
    return None


def unwrap(value: Any) -> Any:
    """The value as an array or a list in which masks and missing entries can still be seen."""
    if hasattr(type(value), "__dask_graph__"):
        value = value.compute()
    if hasattr(type(value), "isna") and hasattr(type(value), "to_numpy"):
        return _from_pandas(value)
    if hasattr(type(value), "__array__"):
        # A tensor inside a list has no mask, and may have no NumPy form.
        return value if hasattr(value, "__torch_function__") else np.asanyarray(value)
    if advice := advice_for_cloud(value):
        raise TypeError(advice)
    return list(value) if _is_sequence_of_items(value) else value


def _is_sequence_of_items(value: Any) -> bool:
    """Whether NumPy would read the value item by item."""
    kind = type(value)
    if not (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")) or hasattr(kind, "keys"):
        return False
    if isinstance(value, str) or any(hasattr(value, name) for name in _ARRAY_PROTOCOLS):
        return False
    try:
        memoryview(value).release()
    except TypeError:
        return True
    return False


def _from_pandas(frame: Any) -> Any:
    """Nullable and Arrow-backed columns would become objects, or have NaN for what is missing."""
    dtypes = list(frame.dtypes) if frame.ndim == 2 else [frame.dtype]
    plain = [getattr(each, "numpy_dtype", each) for each in dtypes]
    nullable = [not isinstance(each, np.dtype) for each in dtypes]
    if not any(nullable) or not all(getattr(each, "kind", "O") in "biuf" for each in plain):
        return np.asanyarray(frame)
    if not all(isinstance(each, np.dtype) for each in plain):
        return np.asanyarray(frame)
    missing = np.asarray(frame.isna()) & nullable
    if missing.any():
        return np.ma.masked_array(np.zeros(frame.shape), missing)
    return frame.to_numpy(dtype=np.result_type(*plain))


def advice_for_dtype(name: str, dtype: np.dtype[Any]) -> str:
    """What to write instead of a structured array, as the end of a message."""
    if not dtype.names:
        return ""
    coordinates = [field for field in dtype.names if field.lower() in ("x", "y", "z")]
    columns = ", ".join(f"{name}[{field!r}]" for field in coordinates or dtype.names[:3])
    return f"; pass the fields of a structured array as columns: np.column_stack([{columns}])"


def bfloat16_dtype(op_name: str) -> Any:
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ModuleNotFoundError:
        raise TypeError(
            f"{op_name}: a result is bfloat16, which NumPy lacks; pass tensors or install ml_dtypes"
        ) from None
