/* One query at a time. A small ball lies in a few blocks of level 1, whose bits tell which leaves
 * to scan. A large one is searched from the root, nearest part first. Ties go to the lower row. */
#include <float.h>
#include <stdlib.h>

#include "core/integers.h"
#include "core/simd/arithmetic.h"
#include "voxel_map.h"

#if REAL_BYTES == 8

enum { PARTS = 64, MOST_TO_RANK = 192, SMALL_BALL_VOXELS = 12, LISTED_OCTETS = 128 };

/* A search for the closest point looks this many voxels further, to learn how safe its result is.
 */
#define LOOK_BEYOND 0.25
#define FIRST_REACH 1.0

/* For each axis, the parts of a block from each quarter on. */
static const uint64_t FROM_QUARTER[3][5] = {
    {UINT64_MAX, 0xeeeeeeeeeeeeeeee, 0xcccccccccccccccc, 0x8888888888888888, 0},
    {UINT64_MAX, 0xfff0fff0fff0fff0, 0xff00ff00ff00ff00, 0xf000f000f000f000, 0},
    {UINT64_MAX, 0xffffffffffff0000, 0xffffffff00000000, 0xffff000000000000, 0}};

struct candidate {
    double distance, row;
};

struct known_block {
    struct voxel corner;
    const struct map_block *block; /* NULL if the map has none there */
};

/* All distances are squared. */
struct probe {
    o3l_call *call;
    const struct voxel_map *map;
    double reciprocal; /* of the voxel size */
    int64_t k, work;
    bool has_failed;
    struct known_block known[PARTS]; /* on level 1, each by its part of the level above */

    struct xyz query;
    double in_voxels[3], slack; /* The query, and how far rounding may have moved it or a point. */
    double limit;

    /* With k = 1, of all points that were scanned: */
    struct candidate closest;
    double second_distance;

    /* Otherwise, the candidates within the limit: */
    int64_t count;
    double *distances, *rows;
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

ALWAYS_INLINE void scan_for_closest(struct probe *probe, const struct octet **octets, int64_t count)
{
    const vec none = splat(INFINITY);
    ivec is_first = first_lanes(1);
    vec best = choose(is_first, splat(probe->closest.distance), none);
    vec rows = splat(probe->closest.row), second = splat(probe->second_distance);
    for (int64_t i = 0; i < count; i++)
        UNROLLED_FOR (int first = 0; first < OCTET; first += LANES) {
            vec distances = minimum(distances_to(octets[i], first, probe->query), none);
            vec own_rows = load(octets[i]->rows + first);
            rows = choose((distances < best) | ((distances == best) & (own_rows < rows)), own_rows,
                          rows);
            second = minimum(second, maximum(distances, best));
            best = minimum(distances, best);
        }
    double least = lowest(best), row = lowest(choose(best == least, rows, none));
    probe->closest = (struct candidate){least, row};
    probe->second_distance =
        lowest(minimum(second, choose((best == least) & (rows == row), none, best)));
    probe->limit = least < probe->limit ? least : probe->limit;
}

ALWAYS_INLINE void scan_for_many(struct probe *probe, const struct octet **octets, int64_t count)
{
    const struct xyz query = probe->query;
    double *distances = probe->distances, *rows = probe->rows;
    for (int64_t i = 0; i < count;) {
        const vec limit = splat(probe->limit);
        int64_t kept = probe->count, enough = probe->limit < INFINITY ? 3 * probe->k : probe->k;
        for (; i < count && kept < enough; i++)
            UNROLLED_FOR (int first = 0; first < OCTET; first += LANES) {
                vec some = distances_to(octets[i], first, query);
                lane_set near = lanes_at_most(some, limit);
                store_packed(distances + kept, some, near);
                store_packed(rows + kept, load(octets[i]->rows + first), near);
                kept += lane_count(near);
            }
        probe->count = kept;
        if (kept >= enough)
            select_nearest(probe);
        /* Where distances overflow, all tie, and there is nothing to choose by. */
        if (probe->count == probe->k && probe->limit == INFINITY)
            probe->limit = DBL_MAX;
    }
}

static void scan(struct probe *probe, const struct octet **octets, int64_t count)
{
    if (probe->k == 1)
        scan_for_closest(probe, octets, count);
    else
        scan_for_many(probe, octets, count);
    probe->has_failed |= o3l_poll_after(probe->call, &probe->work, count * OCTET) != O3L_OK;
}

/* Writes an address for each octet that a leaf can have, which spares a loop of unknown length, and
 * returns how many it does have. Those past its end are never read, and are made as integers. */
ALWAYS_INLINE int64_t list_octets(const struct map_block *leaf, const struct octet **octets)
{
    UNROLLED_FOR (uintptr_t i = 0; i < PARTS / OCTET; i++)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        octets[i] = (const struct octet *)((uintptr_t)octets_of(leaf) + i * sizeof(struct octet));
    return (int64_t)((uint64_t)(leaf->count + OCTET - 1) / OCTET);
}

/* A lower bound on the distance to each quarter of a block along one axis. Returns the bits of the
 * parts whose quarter is in reach. */
ALWAYS_INLINE uint64_t measure_quarters(const struct probe *probe, int axis, uint64_t corner,
                                        int level, double gaps[4])
{
    double side = (double)(INT64_C(1) << 2 * level);
    double offset = probe->in_voxels[axis] - (double)(int64_t)(corner - VOXEL_BIAS);
    double half = side / 2 * (1 + 0x1p-48) + probe->slack;
    uint64_t parts = 0;
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        double gap = fabs(offset - (i + 0.5) * side) * (1 - 0x1p-48) - half;
        gap = (gap > 0 ? gap : 0) * probe->map->voxel_size;
        gaps[i] = gap * gap;
        parts |= (FROM_QUARTER[axis][i] ^ FROM_QUARTER[axis][i + 1]) &
                 -(uint64_t)(gaps[i] <= probe->limit);
    }
    return parts;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAP_LEVELS. */
static void visit(struct probe *probe, const struct map_block *block, int level,
                  struct voxel corner)
{
    if (!level) {
        const struct octet *octets[PARTS / OCTET];
        scan(probe, octets, list_octets(block, octets));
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

static const struct map_block *descend_to(const struct voxel_map *map, struct voxel corner)
{
    if (common_level(corner, map->root_corner) > map->root_level)
        return NULL;
    const struct map_block *block = map->root;
    for (int level = map->root_level; block && level > 1; level--) {
        int part = part_of(corner, level);
        block = block->taken >> part & 1 ? *child_at(block, part) : NULL;
    }
    return block;
}

ALWAYS_INLINE const struct map_block *block_at(struct probe *probe, struct voxel corner)
{
    struct known_block *known = &probe->known[part_of(corner, 2)];
    if ((known->corner.at[0] ^ corner.at[0]) | (known->corner.at[1] ^ corner.at[1]) |
        (known->corner.at[2] ^ corner.at[2]))
        *known = (struct known_block){corner, descend_to(probe->map, corner)};
    return known->block;
}

/* The leaves of a block on level 1 that reach from the voxel `low` to `high` on one axis. */
ALWAYS_INLINE uint64_t parts_between(int axis, uint64_t corner, uint64_t low, uint64_t high)
{
    uint64_t first = low > corner ? (low - corner) / 4 : 0;
    uint64_t last = high - corner < 16 ? (high - corner) / 4 : 3;
    return FROM_QUARTER[axis][first] & ~FROM_QUARTER[axis][last + 1];
}

/* On one axis, for a place within 2^52 voxels of the origin. */
ALWAYS_INLINE uint64_t voxel_of(double place)
{
    int64_t toward_zero = (int64_t)place;
    return (uint64_t)(toward_zero - ((double)toward_zero > place)) + VOXEL_BIAS;
}

static void scan_small_ball(struct probe *probe, double reach)
{
    uint64_t low[3], high[3];
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        low[axis] = voxel_of(probe->in_voxels[axis] - reach);
        high[axis] = voxel_of(probe->in_voxels[axis] + reach);
    }
    const struct octet *octets[LISTED_OCTETS + PARTS / OCTET];
    int64_t count = 0;
    for (uint64_t z = low[2] / 16 * 16; z <= high[2]; z += 16)
        for (uint64_t y = low[1] / 16 * 16; y <= high[1]; y += 16)
            for (uint64_t x = low[0] / 16 * 16; x <= high[0]; x += 16) {
                const struct map_block *block = block_at(probe, (struct voxel){{x, y, z}});
                if (!block)
                    continue;
                uint64_t near = block->taken & parts_between(0, x, low[0], high[0]) &
                                parts_between(1, y, low[1], high[1]) &
                                parts_between(2, z, low[2], high[2]);
                for (; near; near &= near - 1) {
                    count += list_octets(*child_at(block, __builtin_ctzll(near)), octets + count);
                    if (count > LISTED_OCTETS) {
                        scan(probe, octets, count);
                        count = 0;
                    }
                }
            }
    scan(probe, octets, count);
}

/* Returns whether it has scanned every point within the limit, and not only those that mattered. */
ALWAYS_INLINE bool search(struct probe *probe, struct xyz query, double limit)
{
    const struct voxel_map *map = probe->map;
    probe->query = query;
    probe->limit = limit;
    probe->count = 0;
    probe->closest = (struct candidate){INFINITY, INFINITY};
    probe->second_distance = INFINITY;
    struct xyz place = scaled(query, probe->reciprocal);
    probe->in_voxels[0] = place.x, probe->in_voxels[1] = place.y, probe->in_voxels[2] = place.z;
    probe->slack = (fabs(place.x) + fabs(place.y) + fabs(place.z)) * 0x1p-48;
    /* The least normal number covers distances whose squares vanish. */
    double reach = sqrt(limit + DBL_MIN) * probe->reciprocal * (1 + 0x1p-48) + probe->slack;
    bool is_small = reach < SMALL_BALL_VOXELS && map->root_level > 0;
    if (is_small)
        scan_small_ball(probe, reach);
    else
        visit(probe, map->root, map->root_level, map->root_corner);
    return is_small;
}

static void start_probe(struct probe *probe, o3l_call *call, const struct voxel_map *map, int64_t k)
{
    *probe = (struct probe){.call = call, .map = map, .reciprocal = 1 / map->voxel_size, .k = k};
}

ALWAYS_INLINE double least_of(double a, double b)
{
    return a < b ? a : b;
}

int VARIANT(closest_in_map)(o3l_call *call, const struct voxel_map *map, const struct xyz *queries,
                            int64_t count, double radius, int32_t *rows, double *leeways)
{
    struct probe probe;
    start_probe(&probe, call, map, 1);
    const double first_reach = FIRST_REACH * map->voxel_size;
    for (int64_t i = 0; i < count && !probe.has_failed; i++) {
        if (leeways && leeways[i] > 0)
            continue;
        int32_t known = rows[i];
        rows[i] = NO_ROW;
        if (!is_finite_point(queries[i]))
            continue;
        double reach = known == NO_ROW
                           ? radius
                           : least_of(norm(minus(map->points[known], queries[i])), radius);
        double beyond = leeways ? LOOK_BEYOND * map->voxel_size : 0, enough = reach + beyond;
        bool saw_all;
        /* The closest point is mostly much nearer than what is known, so the ball starts small. */
        for (reach = enough > 2 * first_reach ? first_reach : enough;;) {
            saw_all = search(&probe, queries[i], reach * reach * (1 + 0x1p-46));
            if (reach >= enough || probe.closest.distance <= reach * reach)
                break;
            enough = least_of(enough, sqrt(probe.closest.distance) + beyond);
            reach = reach == first_reach && enough > 8 * reach ? 4 * reach : enough;
        }
        double distance = sqrt(probe.closest.distance), leeway = least_of(distance, reach) - radius;
        if (distance <= radius && distance < INFINITY) {
            rows[i] = (int32_t)probe.closest.row;
            double second = least_of(sqrt(probe.second_distance), reach);
            leeway = least_of((second - distance) / 2, radius - distance);
        }
        if (leeways && saw_all)
            leeways[i] = leeway - (probe.slack + 0x1p-40) * map->voxel_size;
    }
    return probe.has_failed;
}

int VARIANT(nearest_rows_in_map)(o3l_call *call, const struct voxel_map *map,
                                 const struct xyz *queries, int64_t count, int64_t k, int32_t *rows)
{
    if (k == 1) {
        for (int64_t i = 0; i < count; i++)
            rows[i] = NO_ROW;
        int status = VARIANT(closest_in_map)(call, map, queries, count, INFINITY, rows, NULL);
        for (int64_t i = 0; i < count; i++)
            rows[i] = rows[i] == NO_ROW ? 0 : rows[i];
        return status;
    }
    int64_t mark = o3l_mark(call), room = 3 * k + OCTET + OCTET;
    struct probe probe;
    start_probe(&probe, call, map, k);
    if (!(probe.distances = o3l_scratch(call, room, sizeof(double))) ||
        !(probe.rows = o3l_scratch(call, room, sizeof(double))) ||
        !(probe.sorted = o3l_scratch(call, room, sizeof(struct candidate))))
        return O3L_FAILED;
    double guess = INFINITY; /* The last query's reach is mostly near this one's. */
    for (int64_t i = 0; i < count && !probe.has_failed; i++) {
        memset(rows + i * k, 0, (size_t)k * sizeof *rows);
        if (!is_finite_point(queries[i]))
            continue;
        const double limits[] = {1.5 * guess, 4 * guess, INFINITY};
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
