"""MinkowskiEngine 0.5.4: sparse tensors on coordinate maps, and their layers."""

# ruff: noqa: F401
from open3dlike.compat._left_out import left_out as _left_out
from open3dlike.compat.MinkowskiEngine import MinkowskiFunctional, _pointwise, modules, utils
from open3dlike.compat.MinkowskiEngine._convolution import (
    MinkowskiConvolution,
    MinkowskiConvolutionBase,
    MinkowskiConvolutionTranspose,
    MinkowskiGenerativeConvolutionTranspose,
    MinkowskiModuleBase,
)
from open3dlike.compat.MinkowskiEngine._kernel import (
    KernelGenerator,
    RegionType,
    convert_to_int_list,
    convert_to_int_tensor,
)
from open3dlike.compat.MinkowskiEngine._layers import (
    MinkowskiBroadcast,
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastConcatenation,
    MinkowskiBroadcastMultiplication,
    MinkowskiInstanceNorm,
    MinkowskiInterpolation,
    MinkowskiNetwork,
    MinkowskiPruning,
    MinkowskiUnion,
)
from open3dlike.compat.MinkowskiEngine._manager import (
    CoordinateManager,
    CoordinateMapKey,
    MinkowskiAlgorithm,
    SparseTensorOperationMode,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from open3dlike.compat.MinkowskiEngine._pointwise import (
    MinkowskiBatchNorm,
    MinkowskiLinear,
    MinkowskiNonlinearityBase,
    MinkowskiSinusoidal,
    MinkowskiSyncBatchNorm,
)
from open3dlike.compat.MinkowskiEngine._sparse_tensor import SparseTensor, TensorField
from open3dlike.compat.MinkowskiEngine._tensor import SparseTensorQuantizationMode
from open3dlike.compat.MinkowskiEngine.MinkowskiOps import (
    MinkowskiStackCat,
    MinkowskiStackMean,
    MinkowskiStackSum,
    MinkowskiStackVar,
    MinkowskiToDenseTensor,
    MinkowskiToFeature,
    MinkowskiToSparseTensor,
    cat,
    dense_coordinates,
    mean,
    sum,
    to_sparse,
    to_sparse_all,
    var,
)
from open3dlike.compat.MinkowskiEngine.MinkowskiPooling import (
    MinkowskiAvgPooling,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalSumPooling,
    MinkowskiMaxPooling,
    MinkowskiPoolingTranspose,
    MinkowskiSumPooling,
)

__version__ = "0.5.4"

globals().update(_pointwise.ACTIVATIONS)
MinkowskiConvolutionFunction = _left_out("MinkowskiEngine.MinkowskiConvolutionFunction")
convert_region_type = _left_out("MinkowskiEngine.convert_region_type")


def is_cuda_available() -> bool:
    """All work is done on the CPU, though tensors may be on any device."""
    return False


# Pickled models then name the package, so its private modules stay free to move.
for _value in list(globals().values()):
    if isinstance(_value, type):
        _value.__module__ = __name__
