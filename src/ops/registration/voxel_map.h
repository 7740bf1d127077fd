/* The state behind VoxelMap: one point for each voxel, in a tree that grows without rebuilding.
 *
 * A block is a cube of 4 x 4 x 4 parts, with a bit for each part that holds a point. The parts of a
 * leaf are voxels, and those of any other block are blocks. So a voxel's three numbers, read as
 * digits in base 4, are its path from the root. The root is the least block that holds all. */
#ifndef VOXEL_MAP_H
#define VOXEL_MAP_H

#include "core/simd/variants.h"
#include "kept_normals.h"
#include "rows.h"

/* Voxels are numbered up to 2^53 either way, so 28 digits hold them. */
enum { MAP_LEVELS = 28, OCTET = 8 };

/* Added to a voxel's numbers. Its digits are 1 and 2, so a map around the origin lies near no face
 * of a large block, and has a low root. */
#define VOXEL_BIAS UINT64_C(0x66666666666666)

struct voxel {
    uint64_t at[3];
};

/* Eight points of a leaf, and their rows in the map. A place without one has a NaN x. */
struct octet {
    double x[OCTET], y[OCTET], z[OCTET], rows[OCTET];
};

/* From malloc, and followed by its children in the order of their bits, or by a leaf's octets. */
struct map_block {
    uint64_t taken; /* Part (x, y, z) has bit x + 4 y + 16 z. */
    int64_t count;  /* of those bits */
};

struct voxel_map {
    double voxel_size;
    int dims;        /* 0 until points come */
    o3l_dtype dtype; /* the widest that came */

    struct map_block *root;
    int root_level;           /* Leaves are on level 0. */
    struct voxel root_corner; /* its least voxel */

    int64_t count, capacity;
    struct xyz *points; /* in the order in which they came */
    struct kept_normals kept;

    _Atomic int32_t readers; /* or -1 while it is being changed */
};

static inline struct map_block **children_of(const struct map_block *block)
{
    return (struct map_block **)(block + 1);
}

static inline struct octet *octets_of(const struct map_block *leaf)
{
    return (struct octet *)(leaf + 1);
}

static inline struct map_block **child_at(const struct map_block *block, int part)
{
    return children_of(block) + __builtin_popcountll(block->taken & ((UINT64_C(1) << part) - 1));
}

/* Which part of a block on that level holds the voxel. */
static inline int part_of(struct voxel voxel, int level)
{
    int shift = 2 * level;
    return (int)((voxel.at[0] >> shift & 3) | (voxel.at[1] >> shift & 3) << 2 |
                 (voxel.at[2] >> shift & 3) << 4);
}

/* The lowest level on which one block holds both. */
static inline int common_level(struct voxel a, struct voxel b)
{
    uint64_t differing = (a.at[0] ^ b.at[0]) | (a.at[1] ^ b.at[1]) | (a.at[2] ^ b.at[2]);
    return (63 - __builtin_clzll(differing | 1)) / 2;
}

void map_destroy(void *map);

/* Any use of a map stands between one of the first two and, if that succeeded, map_leave. They
 * never wait, but fail if another call is in the way. */
int map_enter_to_read(o3l_call *call, struct voxel_map *map);
int map_enter_to_change(o3l_call *call, struct voxel_map *map);
void map_leave(struct voxel_map *map);

/* Fails unless the argument with that name has as many axes as the map's points. */
int map_check_dims(o3l_call *call, const struct voxel_map *map, const char *name,
                   const o3l_array *points);

/* If one of these fails, the map is as it was. */
int map_insert(o3l_call *call, struct voxel_map *map, const o3l_array *points);
int map_remove_beyond(o3l_call *call, struct voxel_map *map, struct xyz center, double radius);

/* As find_closest and find_nearest_rows of surface.h, for a map with points, but with any count
 * and any k up to the map's count. */
typedef int map_closest_kernel(o3l_call *call, const struct voxel_map *map,
                               const struct xyz *queries, int64_t count, double radius,
                               int32_t *rows, double *leeways);
map_closest_kernel VARIANTS_OF(closest_in_map, f64);
typedef int map_nearest_kernel(o3l_call *call, const struct voxel_map *map,
                               const struct xyz *queries, int64_t count, int64_t k, int32_t *rows);
map_nearest_kernel VARIANTS_OF(nearest_rows_in_map, f64);

#endif
