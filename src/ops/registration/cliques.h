/* Poses from matches of which nearly all are wrong. Right matches keep the lengths and angles
 * between them, so they are a clique in the graph of matches that are compatible. */
#ifndef CLIQUES_H
#define CLIQUES_H

#include "core/simd/variants.h"
#include "rows.h"

enum { MOST_POSES = 16 };

struct matches {
    struct rows source, target, source_normals, target_normals; /* The normals have length 1. */
    double cell;                                                /* about the error of a right one */

    struct motion poses[MOST_POSES]; /* These are the result, with the most inliers first. */
    int64_t pose_count;
};

typedef int clique_kernel(o3l_call *call, struct matches *matches);
clique_kernel VARIANTS_OF(find_clique_poses, f64);

#endif
