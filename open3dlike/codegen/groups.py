"""The headings under which a reference lists a library's ops."""

from collections.abc import Sequence

from open3dlike.schema import Schema

_FROM_OPEN3D = {
    "ball_query",
    "build_spatial_hash_table",
    "continuous_conv",
    "continuous_conv_transpose",
    "fixed_radius_search",
    "furthest_point_sampling",
    "invert_neighbors_list",
    "knn_search",
    "nms",
    "radius_search",
    "ragged_to_dense",
    "reduce_subarrays_sum",
    "roi_pool",
    "sparse_conv",
    "sparse_conv_transpose",
    "three_interpolate",
    "three_nn",
    "trilinear_devoxelize_forward",
    "voxel_pooling",
    "voxelize",
}


def group_ops(ops: Sequence[Schema], is_ours: bool) -> dict[str, list[Schema]]:
    """Gradients come last, since a framework calls them and users seldom do."""
    gradients = {each.op for op in ops for each in op.gradients if each.op != op.name}
    groups: dict[str, list[Schema]] = {
        "Ops": [],
        "Ops with Open3D's interface": [],
        "Gradients": [],
    }
    for op in ops:
        if op.name in gradients:
            groups["Gradients"].append(op)
        elif is_ours and op.declared_name in _FROM_OPEN3D:
            groups["Ops with Open3D's interface"].append(op)
        else:
            groups["Ops"].append(op)
    return {heading: members for heading, members in groups.items() if members}
