"""Pooling under a kernel, and over whole batch items."""

from open3dlike.compat._arguments import assert_that
from open3dlike.compat.MinkowskiEngine import _sites
from open3dlike.compat.MinkowskiEngine._convolution import KernelLayer, MinkowskiModuleBase, Where
from open3dlike.compat.MinkowskiEngine._kernel import KernelGenerator, Size
from open3dlike.compat.MinkowskiEngine._sparse_tensor import SparseTensor, on_key
from open3dlike.compat.MinkowskiEngine._tensor import Rows


class MinkowskiPoolingBase(KernelLayer):
    _reduce: str

    def __init__(
        self,
        kernel_size: Size = -1,
        stride: Size = 1,
        dilation: Size = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
        *,
        expand_coordinates: bool = False,
    ) -> None:
        super().__init__(
            kernel_size, stride, dilation, kernel_generator, expand_coordinates, dimension
        )

    def forward(self, input: SparseTensor, coordinates: Where = None) -> SparseTensor:
        self._check_input(input)
        if not input.F.is_floating_point():
            raise RuntimeError(f"{type(self).__name__} takes floats, got {input.dtype}")
        key, pairs = self._pairs(input, coordinates, pools=True)
        return on_key(input, key, _sites.reduce_pairs(input.F, pairs, self._reduce))


class MinkowskiMaxPooling(MinkowskiPoolingBase):
    """The maximum of the inputs under the kernel, which may be negative."""

    _reduce = "max"


class MinkowskiAvgPooling(MinkowskiPoolingBase):
    """The mean of the inputs that are present under the kernel."""

    _reduce = "mean"


class MinkowskiSumPooling(MinkowskiPoolingBase):
    """The sum of the inputs under the kernel."""

    _reduce = "sum"


class MinkowskiPoolingTranspose(MinkowskiPoolingBase):
    """Each fine site gets the sum of the coarse ones that reach it."""

    _reduce, is_transpose = "sum", True


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """The mean of each batch item, on a map of stride 0 with the items ascending."""

    _reduce = "mean"

    def __init__(self, mode: object = None) -> None:
        super().__init__()

    def forward(self, input: Rows) -> SparseTensor:
        assert_that(
            isinstance(input, Rows), f"{type(self).__name__} takes a SparseTensor or a field"
        )
        manager = input.coordinate_manager
        key, rows = manager._origin(input._items())
        return on_key(
            input, key, _sites.reduce_rows(input.F, rows, manager.size(key), self._reduce)
        )


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    """The mean of each batch item."""


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    """The sum of each batch item."""

    _reduce = "sum"


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    """The maximum of each batch item."""

    _reduce = "max"
