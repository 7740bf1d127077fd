#include "positions.h"

#include "core/simd/simd.h"

enum { TERMS_PER_BLOCK = 1 << 10, POINTS_AHEAD = 48, POLL_MASK = (1 << 20) - 1 };

typedef real point_vec __attribute__((vector_size(4 * REAL_BYTES)));
typedef double sum_vec __attribute__((vector_size(4 * sizeof(double))));

/* Sums offsets from the first member, in doubles: exact for equal points, and accurate however far
 * the voxel is from the origin. */
int VARIANT(mean_positions)(o3l_call *call, void *voxel_points, int64_t begin, int64_t end)
{
    const struct voxel_points *cloud = voxel_points;
    const struct segments voxels = cloud->grouping->voxels;
    const real *points = cloud->points;
    real *means = cloud->results;
    int64_t last_place = voxels.splits[end] - 1, last_point = point_count_of(cloud->grouping) - 1;
    /* Offsets in a vast cell could add up to infinity. */
    const double scale = REAL_BYTES == 8 && cloud->grid->size[0] > 0x1p990 ? 0x1p-32 : 1;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t start = voxels.splits[voxel], stop = voxels.splits[voxel + 1];
        const real *p = points + 3 * (int64_t)voxels.members[start];
        if (stop - start == 1) {
            memcpy(means + 3 * voxel, p, 3 * sizeof(real));
            continue;
        }
        sum_vec first = __builtin_convertvector((point_vec){p[0], p[1], p[2], 0}, sum_vec);
        sum_vec total = {0};
        for (int64_t place = start + 1; place < stop;) {
            sum_vec sum = {0};
            for (int64_t last = smaller(place + TERMS_PER_BLOCK, stop); place < last; place++) {
                __builtin_prefetch(
                    points +
                    3 * (int64_t)voxels.members[smaller(place + POINTS_AHEAD, last_place)]);
                int64_t member = voxels.members[place];
                p = points + 3 * member;
                point_vec point; /* The fourth lane is never used. */
                if (member < last_point)
                    memcpy(&point, p, sizeof point);
                else
                    point = (point_vec){p[0], p[1], p[2], 0};
                sum += ((sum_vec){point[0], point[1], point[2], point[3]} - first) * scale;
            }
            total += sum;
            if (place < stop && (place & POLL_MASK) < TERMS_PER_BLOCK && o3l_poll(call))
                return O3L_FAILED;
        }
        point_vec mean =
            __builtin_convertvector(first + total / ((double)(stop - start) * scale), point_vec);
        memcpy(means + 3 * voxel, &mean, 3 * sizeof(real));
    }
    return O3L_OK;
}

ALWAYS_INLINE void center_of(const struct voxel_points *cloud, int64_t voxel, int64_t dims,
                             real *center)
{
    for (int axis = 0; axis < dims; axis++) {
        real size = (real)cloud->grid->size[axis];
        center[axis] =
            (real)cell_at(cloud->grouping, cloud->grouping->first[voxel], axis) * size + size / 2;
    }
}

int VARIANT(cell_centers)(o3l_call *call, void *voxel_points, int64_t begin, int64_t end)
{
    (void)call;
    const struct voxel_points *cloud = voxel_points;
    for (int64_t voxel = begin; voxel < end; voxel++)
        center_of(cloud, voxel, 3, (real *)cloud->results + 3 * voxel);
    return O3L_OK;
}

ALWAYS_INLINE int find_nearest(o3l_call *call, const struct voxel_points *cloud, int64_t begin,
                               int64_t end, int64_t dims)
{
    const struct segments voxels = cloud->grouping->voxels;
    const bool floats = cloud->grid->dtype == O3L_F32;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t start = voxels.splits[voxel], stop = voxels.splits[voxel + 1];
        int32_t nearest = voxels.members[start];
        if (stop - start > 1) {
            real center[MAX_DIMS], least = INFINITY;
            center_of(cloud, voxel, dims, center);
            for (int64_t place = start; place < stop; place++) {
                int32_t member = voxels.members[place];
                real distance = 0;
                for (int64_t axis = 0, at = member * dims; axis < dims; axis++, at++) {
                    real offset = (floats ? ((const float *)cloud->points)[at]
                                          : ((const real *)cloud->points)[at]) -
                                  center[axis];
                    distance += offset * offset;
                }
                nearest ^= (nearest ^ member) & -(int32_t)(distance < least);
                least = distance < least ? distance : least;
                if (o3l_poll_step(call, place))
                    return O3L_FAILED;
            }
        }
        ((int32_t *)cloud->results)[voxel] = nearest;
    }
    return O3L_OK;
}

int VARIANT(nearest_members)(o3l_call *call, void *voxel_points, int64_t begin, int64_t end)
{
    const struct voxel_points *cloud = voxel_points;
    return cloud->grid->dims == 3 ? find_nearest(call, cloud, begin, end, 3)
                                  : find_nearest(call, cloud, begin, end, cloud->grid->dims);
}
