/* One query at a time: straight down to the least block that holds its whole ball, and from there
 * through the parts in reach, nearest first. Ties go to the lower row. */
#include <float.h>
#include <stdlib.h>

#include "core/integers.h"
#include "core/simd/arithmetic.h"
#include "voxel_map.h"

#if REAL_BYTES == 8

enum { PARTS = 64, MOST_TO_RANK = 192 };

struct candidate {
    double distance, row;
};

/* All distances are squared. */
struct probe {
    o3l_call *call;
    const struct voxel_map *map;
    int64_t k, work;
    bool has_failed;

    struct xyz query;
    double in_voxels[3], slack; /* The query, and how far rounding may have moved it or a point. */
    double limit;

    /* The candidates. With k = 1, the one is at `limit`. */
    int64_t count;
    double *distances, *rows, closest_row;
    struct candidate *sorted;
};

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return a->row < b->row ? -1 : a->row > b->row;
}

/* Puts each candidate at its rank, and tells whether the ranks were all different. */
ALWAYS_INLINE bool sort_by_ranks(struct probe *probe, bool breaks_ties)
{
    const double *distances = probe->distances, *rows = probe->rows;
    int64_t count = probe->count, total = 0;
    store(probe->distances + count, splat(NAN));
    for (int64_t first = 0; first < count; first += LANES) {
        vec own = load(distances + first), own_rows = load(rows + first);
        ivec ranks = {0};
        for (int64_t i = 0; i < count; i++)
            ranks -= breaks_ties
                         ? (distances[i] < own) | ((distances[i] == own) & (rows[i] < own_rows))
                         : distances[i] < own;
        for (int64_t lane = 0; lane < smaller(count - first, LANES); lane++) {
            probe->sorted[ranks[lane]] = (struct candidate){own[lane], own_rows[lane]};
            total += ranks[lane];
        }
    }
    return 2 * total == count * (count - 1);
}

/* Keeps the k nearest of k or more, in order. */
static void select_nearest(struct probe *probe)
{
    if (probe->count > MOST_TO_RANK) {
        for (int64_t i = 0; i < probe->count; i++)
            probe->sorted[i] = (struct candidate){probe->distances[i], probe->rows[i]};
        qsort(probe->sorted, (size_t)probe->count, sizeof *probe->sorted, compare_candidates);
    } else if (!sort_by_ranks(probe, false)) {
        sort_by_ranks(probe, true);
    }
    for (int64_t i = 0; i < probe->k; i++) {
        probe->distances[i] = probe->sorted[i].distance;
        probe->rows[i] = probe->sorted[i].row;
    }
    probe->count = probe->k;
    probe->limit = probe->distances[probe->k - 1];
}

ALWAYS_INLINE vec distances_to(const struct octet *octet, int first, struct xyz query)
{
    vec x = load(octet->x + first) - query.x, y = load(octet->y + first) - query.y;
    vec z = load(octet->z + first) - query.z;
    return x * x + y * y + z * z;
}

ALWAYS_INLINE void scan_for_closest(struct probe *probe, const struct map_block *leaf)
{
    const struct octet *octets = octets_of(leaf);
    vec best = splat(INFINITY), rows = best;
    for (int64_t i = 0; i < pieces_of(leaf->count, OCTET); i++)
        UNROLLED_FOR (int first = 0; first < OCTET; first += LANES) {
            /* Rows ascend in a leaf, so the first of equals stays. */
            vec distances = distances_to(octets + i, first, probe->query);
            rows = choose(distances < best, load(octets[i].rows + first), rows);
            best = minimum(distances, best);
        }
    double least = lowest(best), row = lowest(choose(best == least, rows, splat(INFINITY)));
    bool is_better =
        (least < probe->limit) | ((least == probe->limit) & (row < probe->closest_row));
    probe->closest_row = is_better ? row : probe->closest_row;
    probe->limit = least < probe->limit ? least : probe->limit;
}

ALWAYS_INLINE void scan_for_many(struct probe *probe, const struct map_block *leaf)
{
    const struct octet *octets = octets_of(leaf);
    const struct xyz query = probe->query;
    const vec limit = splat(probe->limit);
    double *kept_distances = probe->distances, *kept_rows = probe->rows;
    int64_t count = probe->count;
    for (int64_t i = 0, end = pieces_of(leaf->count, OCTET); i < end; i++)
        UNROLLED_FOR (int first = 0; first < OCTET; first += LANES) {
            vec distances = distances_to(octets + i, first, query);
            lane_set near = lanes_at_most(distances, limit);
            store_packed(kept_distances + count, distances, near);
            store_packed(kept_rows + count, load(octets[i].rows + first), near);
            count += lane_count(near);
        }
    probe->count = count;
    if (count >= 3 * probe->k || (count >= probe->k && probe->limit == INFINITY))
        select_nearest(probe);
}

/* A lower bound on the distance to each quarter of a block along one axis. Returns the bits of the
 * parts whose quarter is in reach. */
ALWAYS_INLINE uint64_t measure_quarters(const struct probe *probe, int axis, uint64_t corner,
                                        int level, double gaps[4])
{
    static const uint64_t first_quarters[] = {0x1111111111111111, 0x000f000f000f000f, 0xffff};
    double side = (double)(INT64_C(1) << 2 * level);
    double offset = probe->in_voxels[axis] - (double)(int64_t)(corner - VOXEL_BIAS);
    double half = side / 2 * (1 + 0x1p-48) + probe->slack;
    uint64_t parts = 0;
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        double gap = fabs(offset - (i + 0.5) * side) * (1 - 0x1p-48) - half;
        gap = (gap > 0 ? gap : 0) * probe->map->voxel_size;
        gaps[i] = gap * gap;
        parts |= (first_quarters[axis] << (i << 2 * axis)) & -(uint64_t)(gaps[i] <= probe->limit);
    }
    return parts;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAP_LEVELS. */
static void visit(struct probe *probe, const struct map_block *block, int level,
                  struct voxel corner)
{
    if (!level) {
        if (probe->k == 1)
            scan_for_closest(probe, block);
        else
            scan_for_many(probe, block);
        probe->has_failed |= o3l_poll_after(probe->call, &probe->work, block->count) != O3L_OK;
        return;
    }
    double gaps[3][4], distances[PARTS];
    uint64_t near = block->taken;
    UNROLLED_FOR (int axis = 0; axis < 3; axis++)
        near &= measure_quarters(probe, axis, corner.at[axis], level, gaps[axis]);
    int parts[PARTS], count = 0;
    for (; near; near &= near - 1) {
        int part = parts[count] = __builtin_ctzll(near);
        distances[count] = gaps[0][part & 3] + gaps[1][part >> 2 & 3] + gaps[2][part >> 4];
        count += distances[count] <= probe->limit;
    }
    while (count && !probe->has_failed) {
        int nearest = 0;
        double least = distances[0];
        for (int i = 1; i < count; i++) {
            nearest = distances[i] < least ? i : nearest;
            least = distances[i] < least ? distances[i] : least;
        }
        if (least > probe->limit)
            return;
        int part = parts[nearest];
        count--;
        parts[nearest] = parts[count], distances[nearest] = distances[count];
        struct voxel child_corner;
        UNROLLED_FOR (int axis = 0; axis < 3; axis++)
            child_corner.at[axis] =
                corner.at[axis] + ((uint64_t)(part >> 2 * axis & 3) << 2 * level);
        visit(probe, *child_at(block, part), level - 1, child_corner);
    }
}

/* The voxel on one axis, or its neighbour further out. */
ALWAYS_INLINE uint64_t voxel_beyond(double place, int64_t outwards)
{
    double bounded = place > 0x1p54 ? 0x1p54 : place > -0x1p54 ? place : -0x1p54;
    int64_t toward_zero = (int64_t)bounded;
    return (uint64_t)(toward_zero - (outwards < 0 && bounded < 0)) + VOXEL_BIAS;
}

static void search(struct probe *probe, struct xyz query, double limit)
{
    const struct voxel_map *map = probe->map;
    const double coordinates[] = {query.x, query.y, query.z}, reciprocal = 1 / map->voxel_size;
    probe->query = query;
    probe->limit = limit;
    probe->count = 0;
    probe->closest_row = INFINITY;
    probe->slack = (fabs(query.x) + fabs(query.y) + fabs(query.z)) * reciprocal * 0x1p-48;
    /* The least normal number covers distances whose squares vanish. */
    double reach = sqrt(limit + DBL_MIN) * reciprocal * (1 + 0x1p-48) + probe->slack;
    struct voxel low, high, corner = map->root_corner;
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        probe->in_voxels[axis] = coordinates[axis] * reciprocal;
        low.at[axis] = voxel_beyond(probe->in_voxels[axis] - reach, -1);
        high.at[axis] = voxel_beyond(probe->in_voxels[axis] + reach, 1);
    }
    const struct map_block *block = map->root;
    int level = map->root_level, ball_level = common_level(low, high);
    if (ball_level < level && common_level(low, corner) <= level) {
        for (; level > ball_level; level--) {
            int part = part_of(low, level);
            if (!(block->taken >> part & 1))
                return;
            block = *child_at(block, part);
        }
        UNROLLED_FOR (int axis = 0; axis < 3; axis++)
            corner.at[axis] = low.at[axis] & ~UINT64_C(0) << 2 * (level + 1);
    }
    visit(probe, block, level, corner);
}

int VARIANT(closest_in_map)(o3l_call *call, const struct voxel_map *map, const struct xyz *queries,
                            int64_t count, double radius, int32_t *rows)
{
    struct probe probe = {.call = call, .map = map, .k = 1};
    double widest = radius * radius * (1 + 0x1p-50);
    for (int64_t i = 0; i < count && !probe.has_failed; i++) {
        double limit = widest;
        if (rows[i] != NO_ROW) {
            struct xyz apart = minus(map->points[rows[i]], queries[i]);
            limit = dot(apart, apart) < limit ? dot(apart, apart) : limit;
        }
        rows[i] = NO_ROW;
        if (!is_finite_point(queries[i]))
            continue;
        search(&probe, queries[i], limit);
        if (probe.closest_row < INFINITY && sqrt(probe.limit) <= radius)
            rows[i] = (int32_t)probe.closest_row;
    }
    return probe.has_failed;
}

int VARIANT(nearest_rows_in_map)(o3l_call *call, const struct voxel_map *map,
                                 const struct xyz *queries, int64_t count, int64_t k, int32_t *rows)
{
    int64_t mark = o3l_mark(call), room = 3 * k + PARTS + OCTET;
    struct probe probe = {.call = call,
                          .map = map,
                          .k = k,
                          .distances = o3l_scratch(call, room, sizeof(double)),
                          .rows = o3l_scratch(call, room, sizeof(double)),
                          .sorted = o3l_scratch(call, room, sizeof(struct candidate))};
    if (!probe.distances || !probe.rows || !probe.sorted)
        return O3L_FAILED;
    double guess = INFINITY; /* The last query's reach is mostly near this one's. */
    for (int64_t i = 0; i < count && !probe.has_failed; i++) {
        memset(rows + i * k, 0, (size_t)k * sizeof *rows);
        if (!is_finite_point(queries[i]))
            continue;
        if (k == 1) {
            search(&probe, queries[i], INFINITY);
            rows[i] = probe.closest_row < INFINITY ? (int32_t)probe.closest_row : 0;
            continue;
        }
        const double limits[] = {1.4 * guess, 4 * guess, INFINITY};
        probe.count = 0;
        for (int attempt = 0; attempt < 3 && probe.count < k; attempt++)
            search(&probe, queries[i], limits[attempt]);
        if (probe.count < k) /* It was cancelled. */
            break;
        select_nearest(&probe);
        guess = probe.limit;
        for (int64_t j = 0; j < k; j++)
            rows[i * k + j] = (int32_t)probe.rows[j];
    }
    o3l_release(call, mark);
    return probe.has_failed;
}

#endif
