/* The points of a three-dimensional tree within the limits of a group of queries. They come in the
 * order of the tree, whatever the group. */
#ifndef WITHIN_H
#define WITHIN_H

#include "near_blocks.h"

/* It serves one group after another. */
struct within {
    o3l_call *call;
    int64_t work;
    struct shared_list shared; /* The caller starts each leaf of queries. */
    struct group group;        /* The caller loads it. */
    bool is_done;              /* with that group */

    /* The next blocks near it. One that all its queries take whole has its size negated. */
    lane_int begins[LIST_ROOM], sizes[LIST_ROOM];
    int next, count;
    bool is_shared, has_more;
};

void VARIANT(start_within)(struct within *within, o3l_call *call, const struct forest *forest,
                           const struct node *root, enum metric metric, bool drop_coincident);

/* Which points of some blocks each query takes: a byte for each block, and in it a bit for each
 * point, the first lowest. */
enum { HIT_BLOCKS = sizeof(lane_uint), MOST_HITS = LIST_ROOM / HIT_BLOCKS };
struct hits {
    int32_t begins[HIT_BLOCKS];
    lane_uint bits[GROUP_SIZE];
};

/* Sets the count of each query. It may stop once all have `enough`. If `hits` is given, it gets
 * what was found, and `hit_count` their number, or -1 if they are more than MOST_HITS. */
int VARIANT(count_in_group)(struct within *within, int64_t enough, int64_t counts[GROUP_SIZE],
                            struct hits *hits, int *hit_count);

/* Points in columns: x, y, z and the indices. NaN fills the last vector. */
struct gathered {
    real *columns;
    int64_t stride, count;
};

enum { GATHER_SLACK = BLOCK_POINTS + 2 * MOST_LANES }; /* The stride exceeds `most` by this. */

/* Instead of counting, call this once, and then gather_points until the group is done. */
void VARIANT(start_gathering)(struct within *within);

/* Replaces the gathered points by the next that are near the group's box, about `most` at most. */
int VARIANT(gather_points)(struct within *within, struct gathered *gathered, int64_t most);

/* Copies the indices of those that one query takes, and their distances unless that is NULL. It may
 * spoil a vector after them. */
ALWAYS_INLINE int64_t select_gathered(const struct group *group, int member,
                                      struct gathered gathered, bool drop_coincident,
                                      lane_int *indices, real *distances, enum metric metric)
{
    const struct vec3 *queries = &group->queries[member / LANES];
    int lane = member % LANES;
    struct vec3 query = {splat(queries->x[lane]), splat(queries->y[lane]), splat(queries->z[lane])};
    vec limit = splat(group->limits[member / LANES][lane]);
    int64_t found = 0, stride = gathered.stride;
    for (const real *x = gathered.columns, *end = x + gathered.count; x < end; x += LANES) {
        struct vec3 points = {load(x), load(x + stride), load(x + 2 * stride)};
        vec measured = distance(metric, query, points);
        lane_set near = lanes_at_most(measured, limit);
        if (drop_coincident)
            near &= ~lanes_of(coincide(query, points));
        store_packed(indices + found, load(x + DIMS * stride), near);
        if (distances)
            store_packed(distances + found, measured, near);
        found += lane_count(near);
    }
    return found;
}

#endif
