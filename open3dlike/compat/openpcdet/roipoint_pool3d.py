"""`roipoint_pool3d_cuda`: a fixed number of points from each box."""

import torch
from torch import Tensor

from open3dlike.compat._torch import ops
from open3dlike.compat.openpcdet._calling import MARGIN, check_shape, fill, writes


@writes("pooled", "empty")
def forward(points: Tensor, boxes: Tensor, features: Tensor, pooled: Tensor, empty: Tensor) -> None:
    check_shape("features", features, *points.shape[:2], None)
    check_shape("pooled", pooled, *boxes.shape[:2], None, 3 + features.shape[2])
    items, box_count, samples, width = pooled.shape
    indices, splits = ops.points_in_rois(points, boxes, MARGIN, samples)
    counts = splits.diff().view(items, box_count, 1)
    fill("empty", empty, counts[..., 0] == 0)
    if not len(indices):
        return
    places = splits[:-1].view_as(counts) + torch.arange(samples) % counts.clamp(min=1)
    origins = torch.arange(items)[:, None, None] * points.shape[1]
    rows = indices[places.clamp(max=len(indices) - 1)] + origins
    table = torch.cat([points, features], 2).view(-1, width).to(pooled.dtype)
    torch.index_select(table, 0, rows.view(-1), out=pooled.view(-1, width))
    pooled[counts[..., 0] == 0] = 0
