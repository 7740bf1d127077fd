"""Pooling over the sites under a kernel, and over whole batch items."""

from torch import Tensor

from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat.spconv.core import ConvAlgo
from open3dlike.compat.spconv.pytorch._pairs import KernelLayer, Size
from open3dlike.compat.spconv.pytorch.core import Pairs, SparseConvTensor, as_size
from open3dlike.compat.spconv.pytorch.functional import _reduce_inputs
from open3dlike.compat.spconv.pytorch.modules import SparseModule


@on_cpu
def _maximum(features: Tensor, pairs: Pairs) -> Tensor:
    highest: Tensor = ops.max_pool(features, pairs.inputs, pairs.row_splits)
    return highest.to(features.dtype)


class _Pool(KernelLayer):
    ndim: int
    subm = False

    def __init__(
        self,
        kernel_size: Size,
        stride: Size = None,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(
            self.ndim,
            kernel_size,
            stride,
            padding,
            dilation,
            indice_key,
            algo,
            record_voxel_count,
            name,
        )

    def _pool(self, features: Tensor, pairs: Pairs) -> Tensor:
        raise NotImplementedError

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        if input.find_indice_pair(self.indice_key):
            raise ValueError(
                f"{type(self).__name__}: indice_key {self.indice_key!r} is already taken"
            )
        entry = self._find_pairs(input)
        return self._output(input, self._pool(input.features, entry.pairs), entry)


class SparseMaxPool(_Pool):
    """The maximum of 0 and the inputs under the kernel."""

    def _pool(self, features: Tensor, pairs: Pairs) -> Tensor:
        return _maximum(features, pairs)


class SparseAvgPool(_Pool):
    """The mean of the inputs that are present under the kernel."""

    def _pool(self, features: Tensor, pairs: Pairs) -> Tensor:
        return _reduce_inputs(features, pairs, "mean")


def _reduce_items(caller: str, x: SparseConvTensor, reduce: str) -> Tensor:
    batch_size = as_size(x.batch_size)
    items = x._columns_within(caller, [batch_size])[:, 0]
    reduced = ops.scatter_reduce(x.features.cpu(), items.cpu().long(), batch_size, reduce)
    values: Tensor = reduced.values
    return values.to(x.features)


class SparseGlobalMaxPool(SparseModule):
    """The maximum of each batch item, as a plain `[B, C]`. An item without sites gives 0."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return _reduce_items("SparseGlobalMaxPool", input, "max")


class SparseGlobalAvgPool(SparseModule):
    """The mean of each batch item, as a plain `[B, C]`. An item without sites gives 0."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return _reduce_items("SparseGlobalAvgPool", input, "mean")


class SparseMaxPool1d(SparseMaxPool):
    """Max pooling in 1-D."""

    ndim = 1


class SparseMaxPool2d(SparseMaxPool):
    """Max pooling in 2-D."""

    ndim = 2


class SparseMaxPool3d(SparseMaxPool):
    """Max pooling in 3-D."""

    ndim = 3


class SparseMaxPool4d(SparseMaxPool):
    """Max pooling in 4-D."""

    ndim = 4


class SparseAvgPool1d(SparseAvgPool):
    """Average pooling in 1-D."""

    ndim = 1


class SparseAvgPool2d(SparseAvgPool):
    """Average pooling in 2-D."""

    ndim = 2


class SparseAvgPool3d(SparseAvgPool):
    """Average pooling in 3-D."""

    ndim = 3
