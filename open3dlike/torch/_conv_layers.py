"""The convolution layers: each searches for its pairs, and then calls a convolution op."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from open3dlike import OpError
from open3dlike.torch import ops
from open3dlike.torch._search_layers import FixedRadiusSearch, RadiusSearch
from open3dlike.torch._tensors import wrong_device
from open3dlike.torch.classes import RaggedTensor

Initializer = Callable[[Tensor], object]
Activation = Callable[[Tensor], Tensor]

# A little over half a kernel, so that rounding loses no pair on the kernel's faces.
_REACH = 0.51
_NUMBERS = (int, float, np.number)


def small_uniform_(parameter: Tensor) -> None:
    """The default initialiser of kernels. Pickled models name it."""
    torch.nn.init.uniform_(parameter, -0.05, 0.05)


small_uniform_.__module__ = "open3dlike.torch.layers"


class _Convolution(torch.nn.Module):
    in_channels: int
    filters: int
    kernel_size: Sequence[int]
    activation: Activation | None
    use_bias: bool
    kernel_initializer: Initializer
    bias_initializer: Initializer
    normalize: bool
    offset: Tensor

    def __init__(self, arguments: dict[str, Any], is_sparse: bool) -> None:
        """`arguments` are the constructor's. Each becomes an attribute, as in Open3D."""
        super().__init__()
        for name, value in arguments.items():
            if name not in ("self", "__class__", "offset", "dtype"):
                setattr(self, name, value)
        sides = list(self.kernel_size) if hasattr(self.kernel_size, "__len__") else []
        if len(sides) != 3 or min(sides) < 1 or (is_sparse and min(sides) != max(sides)):
            wanted = "three equal positive ints" if is_sparse else "three positive ints"
            raise self._error(f"kernel_size must be {wanted}, got {self.kernel_size!r}")
        offset = arguments["offset"]
        if offset is None:
            offset = [-0.5 if is_sparse and sides[0] % 2 == 0 else 0] * 3
        offset = torch.as_tensor(offset, dtype=arguments["dtype"] or torch.float32)
        if offset.shape != (3,):
            raise self._error(f"offset has invalid shape {list(offset.shape)}; expected [3]")
        self.register_buffer("offset", offset.detach().clone())

    def _error(self, problem: str) -> OpError:
        return OpError(f"{type(self).__name__}: {problem}")

    def _make_weights(self, dtype: torch.dtype | None) -> None:
        """Comes last in a constructor, so that one seed gives the weights that Open3D would."""
        self.kernel = torch.nn.Parameter(
            torch.empty(*self.kernel_size, self.in_channels, self.filters, dtype=dtype)
        )
        with torch.no_grad():
            self.kernel_initializer(self.kernel)
            if self.use_bias:
                self.bias = torch.nn.Parameter(torch.empty(self.filters, dtype=dtype))
                self.bias_initializer(self.bias)

    def _result_dtype(self, inp_features: Any, computed: torch.dtype) -> torch.dtype:
        if not (isinstance(inp_features, Tensor) and inp_features.is_floating_point()):
            return computed
        if inp_features.dtype is not torch.float64 and torch.is_autocast_enabled("cpu"):
            return torch.get_autocast_dtype("cpu")
        dtype: torch.dtype = inp_features.dtype
        return dtype

    def _finish(self, features: Tensor, inp_features: Any) -> Tensor:
        """The ops compute in float32 or float64, whichever their widest argument needs."""
        dtype = self._result_dtype(inp_features, features.dtype)
        if self.use_bias:
            features += self.bias  # The op made it, and keeps no copy for its gradient.
        if self.activation is not None:  # Its own weights are likely to have the kernel's dtype.
            features = self.activation(features.to(torch.promote_types(dtype, self.kernel.dtype)))
        return features.to(dtype)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.filters}, kernel_size={list(self.kernel_size)}"


class ContinuousConv(_Convolution):
    """A convolution of scattered points with a filter that is interpolated between its cells.

    The result is `activation(ops.continuous_conv(...) + dense term + bias)`. After a call that
    searched, `nns` holds the neighbours.

    Parameters
    ----------
    in_channels, filters
        The numbers of input and output channels.
    kernel_size
        The filter's cells along z, y and x.
    kernel_initializer, bias_initializer, dense_kernel_initializer
        Each is called once with its parameter, and fills it in place.
    align_corners, coordinate_mapping, interpolation, normalize, offset
        As for `ops.continuous_conv`.
    radius_search_ignore_query_points
        Leave out inputs that have the output's position.
    radius_search_metric
        "L1", "L2", or with a single extent also "Linf".
    window_function
        Gives the importance of each pair from its distance over the radius, squared for "L2".
        It may be a module with weights of its own, which are then trained too.
    use_dense_layer_for_center
        Add a linear map of each point's own features. Outputs and inputs must be as many.
    dtype
        That of the weights. The result has the features' dtype, or autocast's.
    """

    align_corners: bool
    coordinate_mapping: str
    interpolation: str
    radius_search_metric: str
    window_function: Activation | None
    use_dense_layer_for_center: bool

    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: Activation | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = small_uniform_,
        bias_initializer: Initializer = torch.nn.init.zeros_,
        align_corners: bool = True,
        coordinate_mapping: str = "ball_to_cube_radial",
        interpolation: str = "linear",
        normalize: bool = True,
        radius_search_ignore_query_points: bool = False,
        radius_search_metric: str = "L2",
        offset: Tensor | None = None,
        window_function: Activation | None = None,
        use_dense_layer_for_center: bool = False,
        dense_kernel_initializer: Initializer = torch.nn.init.xavier_uniform_,
        allow_tf32: bool = False,
        *,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(locals(), is_sparse=False)
        windowed = window_function is not None
        search = radius_search_metric, radius_search_ignore_query_points, windowed
        self.fixed_radius_search = FixedRadiusSearch(*search)
        self.radius_search = RadiusSearch(*search, normalize_distances=windowed)
        if use_dense_layer_for_center:
            self.dense = torch.nn.Linear(in_channels, filters, bias=False, dtype=dtype)
            with torch.no_grad():
                dense_kernel_initializer(self.dense.weight)
        self._make_weights(dtype)

    def forward(
        self,
        inp_features: Tensor,
        inp_positions: Tensor,
        out_positions: Tensor,
        extents: float | Tensor,
        inp_importance: Tensor | None = None,
        fixed_radius_search_hash_table: Any = None,
        user_neighbors_index: Tensor | None = None,
        user_neighbors_row_splits: Tensor | None = None,
        user_neighbors_importance: Tensor | None = None,
    ) -> Tensor:
        """Give the features at `out_positions`.

        `extents` is the filter's diameter: one number, or one for each output. With both
        `user_neighbors_index` and `user_neighbors_row_splits`, nothing is searched, and `extents`
        may also have any shape that the op takes.
        """
        widths = extents
        if not isinstance(widths, Tensor):
            widths = torch.as_tensor(extents, dtype=torch.float64, device="cpu")
        if user_neighbors_index is not None and user_neighbors_row_splits is not None:
            index, row_splits = user_neighbors_index, user_neighbors_row_splits
            importance = user_neighbors_importance
        else:
            reach = extents if isinstance(extents, _NUMBERS) else widths
            importance = self._search(inp_positions, out_positions, reach)
            index, row_splits, _ = self.nns
        features: Tensor = ops.continuous_conv(
            self.kernel,
            out_positions,
            widths.reshape(-1, 1) if widths.dim() < 2 else widths,
            self.offset,
            inp_positions,
            inp_features,
            inp_importance,
            index,
            importance,
            row_splits,
            align_corners=self.align_corners,
            coordinate_mapping=self.coordinate_mapping,
            normalize=self.normalize,
            interpolation=self.interpolation,
        )
        if self.use_dense_layer_for_center:
            if inp_features.shape[0] != features.shape[0]:
                raise self._error(
                    "use_dense_layer_for_center needs as many outputs as inputs, "
                    f"got {features.shape[0]} and {inp_features.shape[0]}"
                )
            features = features + self.dense(inp_features.to(self.dense.weight.dtype))
        return self._finish(features, inp_features)

    def _search(self, inp_positions: Tensor, out_positions: Tensor, extents: Any) -> Tensor | None:
        """Sets `nns`, and gives the importance of each pair."""
        radii = extents / 2
        if isinstance(radii, Tensor) and radii.dim() > 1:
            raise self._error(
                f"extents has invalid shape {list(radii.shape)}; a search needs at most one axis"
            )
        if isinstance(radii, Tensor) and radii.numel() != 1:
            found = self.radius_search(inp_positions, out_positions, radii)
            distances = found.neighbors_distance
        else:
            radius = radii.reshape(()) if isinstance(radii, Tensor) else radii
            reach = radius.detach() if isinstance(radius, Tensor) else radius
            found = self.fixed_radius_search(inp_positions, out_positions, reach)
            scale = radius * radius if self.radius_search_metric == "L2" else radius
            distances = found.neighbors_distance / scale
        # Without its graph, which could be neither copied nor pickled with the layer.
        self.nns = type(found)(*found[:2], found.neighbors_distance.detach())
        return None if self.window_function is None else self.window_function(distances)


class _SparseConvolution(_Convolution):
    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: Activation | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = small_uniform_,
        bias_initializer: Initializer = torch.nn.init.zeros_,
        normalize: bool = False,
        offset: Tensor | None = None,
        allow_tf32: bool = False,
        *,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(locals(), is_sparse=True)
        self.fixed_radius_search = FixedRadiusSearch(metric="Linf")
        self._make_weights(dtype)

    def _pair(self, points: Any, centres: Any, voxel_size: float | Tensor) -> tuple[Any, Tensor]:
        """The points under the kernel at each centre, and the kernel's cell for each pair."""
        side = int(self.kernel_size[0])
        if isinstance(voxel_size, Tensor) and voxel_size.dim() == 0:
            voxel_size = voxel_size.detach()
        elif not isinstance(voxel_size, _NUMBERS):
            raise self._error(f"voxel_size must be a number or a 0-d tensor, got {voxel_size!r}")
        if not is_compiling() and not 0 < voxel_size < math.inf:
            raise self._error(f"voxel_size must be positive and finite, got {float(voxel_size)}")
        point_splits, centre_splits = _splits_of(points), _splits_of(centres)
        points, centres = _values_of(points).detach(), _values_of(centres).detach()
        dtype = torch.promote_types(_real_dtype(points), _real_dtype(centres))
        points, centres, offset = points.to(dtype), centres.to(dtype), self.offset.to(dtype)

        found = self.fixed_radius_search(
            points,
            centres - offset * voxel_size,
            _REACH * side * voxel_size,
            point_splits,
            centre_splits,
        )
        index, row_splits, _ = found
        steps = points.index_select(0, index)
        steps -= centres.repeat_interleave(row_splits.diff(), dim=0, output_size=index.shape[0])
        cells = steps.div_(voxel_size).add_(offset + side / 2).floor_().clamp_(0, side - 1)
        x, y, z = cells.unbind(1)
        flat = x.add(y, alpha=side).add_(z, alpha=side * side)
        return found, flat.to(torch.uint8 if side**3 <= 256 else torch.int32)

    def _check_inputs(self, features: Any, inp_positions: Any, out_positions: Any) -> None:
        ragged = [
            isinstance(each, RaggedTensor) for each in (features, inp_positions, out_positions)
        ]
        if any(ragged) and not all(ragged):
            raise self._error(
                "inp_features, inp_positions and out_positions must all be RaggedTensors, or none"
            )
        for name, each in ("inp_positions", inp_positions), ("out_positions", out_positions):
            positions = _values_of(each)
            if not isinstance(positions, Tensor):
                raise TypeError(f"{name} must be a tensor, got {type(positions).__name__}")
            if positions.dim() != 2 or positions.shape[1] != 3:
                raise self._error(
                    f"{name} has invalid shape {list(positions.shape)}; expected [N, 3]"
                )
            if positions.device.type != "cpu":
                raise self._error(f"{name} cannot be read: {wrong_device(positions)}")
        shape, count = _values_of(features).shape, _values_of(inp_positions).shape[0]
        if len(shape) != 2 or shape[0] != count:
            raise self._error(
                f"inp_features has invalid shape {list(shape)}; expected [{count}, C]"
            )
        if (
            all(ragged)
            and not is_compiling()
            and not features.row_splits.equal(inp_positions.row_splits)
        ):
            raise self._error("inp_features and inp_positions have different row_splits")

    def _finish_like(self, features: Tensor, inp_features: Any, out_positions: Any) -> Any:
        features = self._finish(features, _values_of(inp_features))
        if not isinstance(out_positions, RaggedTensor):
            return features
        return RaggedTensor.from_row_splits(
            features, out_positions.row_splits, validate=False, copy=False
        )


def _values_of(rows: Tensor | RaggedTensor) -> Tensor:
    return rows.values if isinstance(rows, RaggedTensor) else rows


def _splits_of(rows: Tensor | RaggedTensor) -> Tensor | None:
    return rows.row_splits if isinstance(rows, RaggedTensor) else None


def _real_dtype(positions: Tensor) -> torch.dtype:
    """As the ops take coordinates."""
    if not positions.is_floating_point():
        return torch.float64
    return torch.promote_types(positions.dtype, torch.float32)


class SparseConv(_SparseConvolution):
    """A convolution of points on a voxel grid, equal to `conv3d` where the grid is full.

    With k the kernel's side, input j falls at `t = (inp_positions[j] - out_positions[i]) /
    voxel_size + offset` for output i. If `|t| <= 0.51 k` on all axes, the pair uses the cell
    `floor(t + k / 2)`, clamped to the kernel. After a call, `nns` holds the pairs.

    Parameters
    ----------
    in_channels, filters
        The numbers of input and output channels.
    kernel_size
        `[k, k, k]`.
    kernel_initializer, bias_initializer
        Each is called once with its parameter, and fills it in place.
    normalize
        Divide each output by its number of pairs.
    offset
        x, y, z in voxels. The default is 0 for odd k, and -0.5 for even k.
    dtype
        That of the weights. The result has the features' dtype, or autocast's.
    """

    def forward(
        self,
        inp_features: Tensor | RaggedTensor,
        inp_positions: Tensor | RaggedTensor,
        out_positions: Tensor | RaggedTensor,
        voxel_size: float | Tensor,
        inp_importance: Tensor | None = None,
        fixed_radius_search_hash_table: Any = None,
    ) -> Any:
        """Give the features at `out_positions`. RaggedTensors are a batch, and give one."""
        self._check_inputs(inp_features, inp_positions, out_positions)
        self.nns, cells = self._pair(inp_positions, out_positions, voxel_size)
        features = ops.sparse_conv(
            self.kernel,
            _values_of(inp_features),
            inp_importance,
            self.nns.neighbors_index,
            cells,
            None,
            self.nns.neighbors_row_splits,
            normalize=self.normalize,
        )
        return self._finish_like(features, inp_features, out_positions)


class SparseConvTranspose(_SparseConvolution):
    """The transpose of `SparseConv`, with the same parameters.

    Here `t = (out_positions[i] - inp_positions[j]) / voxel_size + offset`, and `normalize` divides
    each input by its number of pairs. After a call, `nns_inp` holds the outputs of each input.
    """

    def forward(
        self,
        inp_features: Tensor | RaggedTensor,
        inp_positions: Tensor | RaggedTensor,
        out_positions: Tensor | RaggedTensor,
        voxel_size: float | Tensor,
        out_importance: Tensor | None = None,
        fixed_radius_search_hash_table: Any = None,
    ) -> Any:
        """Give the features at `out_positions`. RaggedTensors are a batch, and give one."""
        self._check_inputs(inp_features, inp_positions, out_positions)
        self.nns_inp, cells = self._pair(out_positions, inp_positions, voxel_size)
        inp_index, inp_row_splits, _ = self.nns_inp
        index, row_splits, cells = ops.invert_neighbors_list(
            _values_of(out_positions).shape[0], inp_index, inp_row_splits, cells
        )
        features = ops.sparse_conv_transpose(
            self.kernel,
            out_importance,
            _values_of(inp_features),
            inp_index,
            None,
            inp_row_splits,
            index,
            cells,
            None,
            row_splits,
            normalize=self.normalize,
        )
        return self._finish_like(features, inp_features, out_positions)
