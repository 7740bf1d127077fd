"""Every model imports this, but only BEVFusion calls it."""

from open3dlike.compat._left_out import left_out

bev_pool_forward = left_out("bev_pool_ext.bev_pool_forward")
bev_pool_backward = left_out("bev_pool_ext.bev_pool_backward")
