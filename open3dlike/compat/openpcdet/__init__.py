"""Stand-ins for the compiled modules of OpenPCDet 0.6. This file must not import PyTorch."""

#: Each member of the real package `pcdet` that its build would make, and our module for it.
MODULES = {
    f"pcdet.{member}": f"{__name__}.{ours}"
    for member, ours in {
        "version": "version",
        "ops.bev_pool.bev_pool_ext": "bev_pool",
        "ops.ingroup_inds.ingroup_inds_cuda": "ingroup_inds",
        "ops.iou3d_nms.iou3d_nms_cuda": "iou3d_nms",
        "ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": "pointnet2_batch",
        "ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": "pointnet2_stack",
        "ops.roiaware_pool3d.roiaware_pool3d_cuda": "roiaware_pool3d",
        "ops.roipoint_pool3d.roipoint_pool3d_cuda": "roipoint_pool3d",
    }.items()
}
