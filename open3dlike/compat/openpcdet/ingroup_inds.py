"""Every model imports this, but only DSVT calls it."""

from open3dlike.compat._left_out import left_out

forward = left_out("ingroup_inds_cuda.forward")
