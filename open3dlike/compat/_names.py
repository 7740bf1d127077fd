"""Which module of ours stands in for which original. To add a package, add a line here."""

_HOME = "open3dlike.compat."
_WHOLE = [
    "MinkowskiEngine",
    "cumm",
    "flash_attn",
    "open3d",
    "pointnet2_ops",
    "pointops",
    "pyg_lib",
    "pytorch3d",
    "spconv",
    "torch_cluster",
    "torch_scatter",
]
_VENDORED = [
    "chamfer",
    "chamfer_3D",
    "frnn",
    "knn_cuda",
    "pointnet2_batch_cuda",
    "pointops_cuda",
    "torch_batch_svd",
]
# What the build of a program's own package would add to it.
_MEMBERS = {
    "cpp_wrappers.cpp_neighbors.radius_neighbors": "vendored.radius_neighbors",
    "cpp_wrappers.cpp_subsampling.grid_subsampling": "vendored.grid_subsampling",
    "pcdet.ops.bev_pool.bev_pool_ext": "openpcdet.bev_pool",
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": "openpcdet.ingroup_inds",
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": "openpcdet.iou3d_nms",
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": "openpcdet.pointnet2_batch",
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": "openpcdet.pointnet2_stack",
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": "openpcdet.roiaware_pool3d",
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": "openpcdet.roipoint_pool3d",
    "pcdet.version": "openpcdet.version",
    "pointnet2._ext": "pointnet2_ops._ext",
}

#: Each original module, and ours. The submodules of a package keep their names.
MODULES = {
    **{name: _HOME + name for name in _WHOLE},
    **{name: f"{_HOME}vendored.{name}" for name in _VENDORED},
    **{name: _HOME + ours for name, ours in _MEMBERS.items()},
}

#: Modules that programs import but seldom call. All that is in them raises when it is called.
LEFT_OUT = {
    *("cubic_feature_sampling", "emd", "emd_cuda", "gridding", "gridding_distance"),
    "pointops._C",
    "pointops2",
    "pointops2_cuda",
    *(f"pytorch3d.{name}" for name in ("_C", "common", "datasets", "implicitron", "io")),
    *(f"pytorch3d.{name}" for name in ("renderer", "structures", "transforms", "utils", "vis")),
    *(f"spconv.{name}" for name in ("algo", "core_cc", "cppconstants", "debug_utils", "tools")),
    *(f"spconv.pytorch.{name}" for name in ("cppcore", "hash", "quantization", "spatial")),
    *(f"torch_cluster.{name}" for name in ("graclus", "rw", "sampler")),
}

#: Real modules in which only the classes of ours replace their namesakes.
PATCHED = {name: _HOME + name for name in ("scipy.spatial", "sklearn.cluster", "sklearn.neighbors")}

#: What `install` takes.
NAMES = tuple(sorted({name.partition(".")[0] for name in (*MODULES, *LEFT_OUT, *PATCHED)}))

#: These hold so little of the original that they would break programs which only look for it.
ONLY_BY_NAME = {"flash_attn", "open3d", "scipy", "sklearn"}

#: The stand-in for spconv exchanges cumm's tensors with its callers.
COMPANIONS = {"spconv": ["cumm"]}

#: A program may import members of these and have no such package. It then gets an empty one.
EMPTY_IF_ABSENT = {"cpp_wrappers", "pointnet2"}
