from open3dlike.compat.open3d._missing import missing_from
from open3dlike.contrib import iou_3d_cpu, iou_bev_cpu, subsample, subsample_batch

__all__ = ["iou_3d_cpu", "iou_bev_cpu", "subsample", "subsample_batch"]
__getattr__ = missing_from(__name__)
