#include "cliques.h"

O3L_NAMES(poses_from_matches, (source, target, source_normals, target_normals, cell), (poses));

static int poses_from_matches(o3l_call *call)
{
    const struct poses_from_matches_args args = poses_from_matches_args(call);
    struct matches matches = {.source = rows_of(args.source->array),
                              .target = rows_of(args.target->array),
                              .source_normals = rows_of(args.source_normals->array),
                              .target_normals = rows_of(args.target_normals->array),
                              .cell = args.cell->real};
    if (PICK_F64_VARIANT(find_clique_poses, call)(call, &matches) != O3L_OK)
        return O3L_FAILED;
    o3l_array *poses = o3l_output(call, O3L_RESULT(poses_from_matches, poses), O3L_F64, 3,
                                  (int64_t[]){matches.pose_count, 4, 4});
    if (!poses)
        return O3L_FAILED;
    for (int64_t i = 0; i < matches.pose_count; i++)
        write_motion(&matches.poses[i], 3, (double *)poses->data + 16 * i);
    return O3L_OK;
}

const o3l_op poses_from_matches_op = {
    .signature = "open3dlike::poses_from_matches(Tensor source, Tensor target, "
                 "Tensor source_normals, Tensor target_normals, float cell) -> Tensor poses",
    .contract = "T: f32 | f64\n"
                "source: T[N, 3] finite\n"
                "target: T[N, 3] finite\n"
                "source_normals: T[N, 3]\n"
                "target_normals: T[N, 3]\n"
                "cell: finite > 0\n"
                "require N <= 8192\n"
                "-> poses: f64[*K, 4, 4]\n"
                "bound K <= 16\n"
                "internal\n",
    .doc = "Find the poses that groups of matches agree on, where nearly all matches are wrong.\n"
           "@param source A point for each match.\n"
           "@param target The point that each was matched to.\n"
           "@param source_normals Of length 1, facing either way.\n"
           "@param target_normals The same.\n"
           "@param cell About the error of a right match.\n"
           "@return poses Up to 16 different ones, with the most matches first.\n"
           "@example\n"
           ">>> import numpy as np\n"
           ">>> from open3dlike import ops\n"
           ">>> points = np.eye(3)\n"
           ">>> poses = ops._internal.poses_from_matches(points, points + 2, points, points, 0.1)\n"
           ">>> poses[:, :3, 3].round(6)\n"
           "array([[2., 2., 2.]])\n",
    .run = poses_from_matches,
    .names = poses_from_matches_names,
};
