/* A cloud that registration can ask for nearest points and normals, whatever holds it: an array
 * with a tree in scratch memory, an Index or a VoxelMap. */
#ifndef SURFACE_H
#define SURFACE_H

#include "core/neighbors/search.h"
#include "kept_normals.h"
#include "rows.h"

enum { MOST_QUERIES = 512, NORMAL_NEIGHBORS = 20 };

/* For a value of each query, by axis. A spare cache line keeps the columns out of each other's
 * cache sets. */
enum { COLUMN_ROOM = MOST_QUERIES + 8 };

static inline void set_column(double columns[3][COLUMN_ROOM], int64_t place, struct xyz value)
{
    columns[0][place] = value.x, columns[1][place] = value.y, columns[2][place] = value.z;
}

struct voxel_map;

struct surface {
    struct rows points;
    int64_t count; /* of the finite ones */
    int dims;      /* With 2, it is a curve in the plane z = 0, and its normals lie in that. */

    const void *forest;          /* in the dtype of the points, */
    const struct voxel_map *map; /* or else this */
    const int32_t *order;        /* Of an array, the finite rows, with close ones together. */

    struct rows normals; /* The caller may set them. If they have no values, `kept` serves. */
    struct kept_normals kept;
    int64_t normal_neighbors;
};

/* The shape of the nearest points around a place. */
struct patch {
    struct xyz normal; /* NaN if they have none. */
    double thickness;  /* The variance along the normal, over the least at right angles to it. */
    double width;      /* The least variance at right angles, over the greatest. 1 on a curve. */
    double radius;     /* The distance to the furthest of them. */
};

struct surface_use {
    /* About how many normals read_normals will have to find, and from how many neighbours. */
    int64_t normal_count, normal_neighbors;
    /* Builds the finer tree that finding all normals needs, even if none are. */
    bool in_blocks;
};

#define ONLY_SEARCHED ((struct surface_use){0})

int surface_of_array(o3l_call *call, struct surface *surface, const o3l_array *points,
                     struct surface_use use);
int surface_of_index(o3l_call *call, struct surface *surface, struct index *index);
void surface_of_map(struct surface *surface, const struct voxel_map *map);

/* The rest may run in tasks, on a surface that has points, for up to MOST_QUERIES at a time. They
 * are fastest if close queries follow each other. */

/* `rows` holds for each query a point that is near it or NO_ROW, and gets the nearest within the
 * radius or NO_ROW. `leeways` may be NULL. Otherwise a query whose leeway is above 0 may keep its
 * row, and any other may get one: how far it can move before its result could change. */
int find_closest(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                 int64_t count, double radius, int32_t *rows, double *leeways);

/* k rows for each query, nearest first. k is at most NORMAL_NEIGHBORS, and the surface's count. */
int find_nearest_rows(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                      int64_t count, int64_t k, int32_t *rows);

int find_patches(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                 int64_t count, int64_t k, struct patch *patches);

int read_normals(o3l_call *call, const struct surface *surface, const int32_t *rows, int64_t count,
                 double normals[3][COLUMN_ROOM]);

#endif
