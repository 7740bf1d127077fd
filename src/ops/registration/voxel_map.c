#include "voxel_map.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/cells/grouping.h"

enum { CHANGING = -1 };

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAP_LEVELS. */
static void free_block(struct map_block *block, int level)
{
    for (int64_t i = 0; block && level && i < block->count; i++)
        free_block(children_of(block)[i], level - 1);
    free(block);
}

void map_destroy(void *state)
{
    struct voxel_map *map = state;
    free_block(map->root, map->root_level);
    free(map->points);
    free(map->kept.normals);
    free((void *)map->kept.stamps);
    free(map);
}

int map_enter_to_read(o3l_call *call, struct voxel_map *map)
{
    int32_t readers = map->readers;
    while (readers != CHANGING)
        if (atomic_compare_exchange_weak(&map->readers, &readers, readers + 1))
            return O3L_OK;
    return o3l_fail(call, O3L_FAILED, "the map cannot be read while another call changes it");
}

int map_enter_to_change(o3l_call *call, struct voxel_map *map)
{
    int32_t none = 0;
    if (atomic_compare_exchange_strong(&map->readers, &none, CHANGING))
        return O3L_OK;
    return o3l_fail(call, O3L_FAILED, "the map cannot be changed while another call uses it");
}

void map_leave(struct voxel_map *map)
{
    atomic_fetch_add(&map->readers, map->readers == CHANGING ? 1 : -1);
}

int map_check_dims(o3l_call *call, const struct voxel_map *map, const char *name,
                   const o3l_array *points)
{
    if (!map->dims || points->shape[points->rank - 1] == map->dims)
        return O3L_OK;
    return o3l_fail(call, O3L_BAD_VALUE,
                    "%s must have %d coordinates, as the map's points do, got %" PRId64, name,
                    map->dims, points->shape[points->rank - 1]);
}

/* Which points stay, and their new rows. */
struct renumbering {
    const int32_t *rows; /* NO_ROW drops one. NULL keeps the first `kept` as they are. */
    int64_t kept;
    double voxel_size;
};

static int part_of_point(struct xyz point, double voxel_size)
{
    const double coordinates[] = {point.x, point.y, point.z};
    struct voxel voxel;
    for (int axis = 0; axis < 3; axis++)
        voxel.at[axis] = (uint64_t)(int64_t)floor(coordinates[axis] / voxel_size) + VOXEL_BIAS;
    return part_of(voxel, 0);
}

static void set_place(struct map_block *leaf, int64_t place, struct xyz point, int64_t row)
{
    struct octet *octet = octets_of(leaf) + place / OCTET;
    place %= OCTET;
    octet->x[place] = point.x, octet->y[place] = point.y, octet->z[place] = point.z;
    octet->rows[place] = (double)row;
}

static void renumber_leaf(struct map_block *leaf, const struct renumbering *renumbering)
{
    int64_t count = 0;
    for (int64_t i = 0; i < leaf->count; i++) {
        struct octet *octet = octets_of(leaf) + i / OCTET;
        struct xyz point = {octet->x[i % OCTET], octet->y[i % OCTET], octet->z[i % OCTET]};
        int64_t row = (int64_t)octet->rows[i % OCTET];
        row = renumbering->rows ? renumbering->rows[row] : row < renumbering->kept ? row : NO_ROW;
        octet->x[i % OCTET] = NAN;
        if (row == NO_ROW)
            leaf->taken &= ~(UINT64_C(1) << part_of_point(point, renumbering->voxel_size));
        else
            set_place(leaf, count++, point, row);
    }
    leaf->count = count;
}

/* Returns the block, or frees it and returns NULL if nothing is left in it. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAP_LEVELS. */
static struct map_block *renumber(struct map_block *block, int level,
                                  const struct renumbering *renumbering)
{
    if (!block)
        return NULL;
    if (level) {
        struct map_block **children = children_of(block);
        block->count = 0;
        for (uint64_t rest = block->taken, i = 0; rest; rest &= rest - 1, i++) {
            children[block->count] = renumber(children[i], level - 1, renumbering);
            if (children[block->count])
                block->count++;
            else
                block->taken &= ~(rest & -rest);
        }
    } else {
        renumber_leaf(block, renumbering);
    }
    if (block->count)
        return block;
    free(block);
    return NULL;
}

static void keep_points(struct voxel_map *map, const int32_t *new_rows, int64_t kept)
{
    map->root = renumber(map->root, map->root_level,
                         &(struct renumbering){new_rows, kept, map->voxel_size});
    map->count = kept;
    while (map->root && map->root_level && map->root->count == 1) {
        struct map_block *root = map->root;
        int part = __builtin_ctzll(root->taken);
        for (int axis = 0; axis < 3; axis++)
            map->root_corner.at[axis] += (uint64_t)(part >> 2 * axis & 3) << 2 * map->root_level;
        map->root = children_of(root)[0];
        map->root_level--;
        free(root);
    }
}

int map_remove_beyond(o3l_call *call, struct voxel_map *map, struct xyz center, double radius)
{
    int32_t *new_rows = o3l_scratch(call, map->count, sizeof *new_rows), kept = 0;
    if (!new_rows)
        return O3L_FAILED;
    for (int64_t row = 0; row < map->count; row++) {
        new_rows[row] = norm(minus(map->points[row], center)) <= radius ? kept++ : NO_ROW;
        if (o3l_poll_step(call, row) != O3L_OK)
            return O3L_FAILED;
    }
    if (kept == map->count)
        return O3L_OK;
    for (int64_t row = 0; row < map->count; row++)
        if (new_rows[row] != NO_ROW)
            map->points[new_rows[row]] = map->points[row];
    keep_points(map, new_rows, kept);
    forget_normals(&map->kept);
    return O3L_OK;
}

/* The functions from here to add_point return false if memory runs out. They may then leave an
 * empty block, or NULL for one, which keep_points clears away. */

static bool grow_rows(struct voxel_map *map)
{
    size_t capacity = (size_t)smaller(larger(2 * map->capacity, 1024), INT32_MAX);
    void *points = realloc(map->points, capacity * sizeof *map->points);
    map->points = points ? points : map->points;
    void *normals = realloc(map->kept.normals, capacity * sizeof *map->kept.normals);
    map->kept.normals = normals ? normals : map->kept.normals;
    void *stamps = realloc((void *)map->kept.stamps, capacity * sizeof *map->kept.stamps);
    map->kept.stamps = stamps ? stamps : map->kept.stamps;
    if (!points || !normals || !stamps || capacity == (size_t)map->capacity)
        return false;
    map->capacity = (int64_t)capacity;
    return true;
}

/* Makes room for one more child or point in a block that may be NULL. The room is the next power of
 * two, from 4 children or one octet on. */
static bool make_room(struct map_block **slot, int level)
{
    int64_t count = *slot ? (*slot)->count : 0, least = level ? 4 : OCTET;
    if (count & (count - 1) || (count && count < least))
        return true;
    size_t item_bytes = level ? sizeof(struct map_block *) : sizeof(struct octet) / OCTET;
    struct map_block *block =
        realloc(*slot, sizeof *block + (size_t)larger(2 * count, least) * item_bytes);
    if (!block)
        return false;
    if (!count)
        *block = (struct map_block){0};
    *slot = block;
    return true;
}

/* Adds the part as NULL if the block lacks it. */
static bool find_child(struct map_block **slot, int level, int part, struct map_block ***child)
{
    if (*slot && (*slot)->taken >> part & 1) {
        *child = child_at(*slot, part);
        return true;
    }
    if (!make_room(slot, level))
        return false;
    struct map_block *block = *slot;
    *child = child_at(block, part);
    for (struct map_block **at = children_of(block) + block->count; at > *child; at--)
        at[0] = at[-1];
    **child = NULL;
    block->taken |= UINT64_C(1) << part;
    block->count++;
    return true;
}

static bool raise_root(struct voxel_map *map, struct voxel voxel)
{
    if (!map->root) {
        map->root_level = 0;
        map->root_corner = voxel;
    }
    while (common_level(map->root_corner, voxel) > map->root_level) {
        struct map_block *root = NULL, **child;
        int level = map->root_level + 1;
        if (!find_child(&root, level, part_of(map->root_corner, level), &child))
            return false;
        *child = map->root;
        map->root = root;
        map->root_level = level;
    }
    return true;
}

/* The way to the last point's leaf. The next point mostly shares much of it. */
struct way {
    struct map_block **slots[MAP_LEVELS];
    struct voxel voxel;
};

static bool add_point(struct voxel_map *map, struct way *way, struct voxel voxel, struct xyz point)
{
    int level = common_level(way->voxel, voxel);
    if (!way->slots[0] || level > map->root_level) {
        if (!raise_root(map, voxel))
            return false;
        level = map->root_level;
        way->slots[level] = &map->root;
        for (int axis = 0; axis < 3; axis++)
            map->root_corner.at[axis] &= ~UINT64_C(0) << 2 * (level + 1);
    }
    for (way->voxel = voxel; level; level--)
        if (!find_child(way->slots[level], level, part_of(voxel, level), &way->slots[level - 1]))
            return false;
    uint64_t bit = UINT64_C(1) << part_of(voxel, 0);
    if (*way->slots[0] && (*way->slots[0])->taken & bit)
        return true;
    if ((map->count == map->capacity && !grow_rows(map)) || !make_room(way->slots[0], 0))
        return false;
    struct map_block *leaf = *way->slots[0];
    if (leaf->count % OCTET == 0)
        octets_of(leaf)[leaf->count / OCTET] =
            (struct octet){.x = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN}};
    leaf->taken |= bit;
    set_place(leaf, leaf->count++, point, map->count);
    atomic_init(&map->kept.stamps[map->count], NEVER_FOUND);
    map->points[map->count++] = point;
    return true;
}

static int add_points(o3l_call *call, struct voxel_map *map, const struct rows *points,
                      const struct grouping *cells)
{
    struct way way = {0};
    for (int64_t row = 0; row < points->count; row++) {
        struct xyz point = row_at(points, row);
        struct voxel voxel = {{0, 0, VOXEL_BIAS}};
        for (int axis = 0; axis < points->width; axis++)
            voxel.at[axis] = (uint64_t)cell_at(cells, row, axis) + VOXEL_BIAS;
        if (is_finite_point(point) && !add_point(map, &way, voxel, point))
            return o3l_fail(call, O3L_NO_MEMORY, "no room in a map of %" PRId64 " points",
                            map->count);
        if (o3l_poll_step(call, row) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int map_insert(o3l_call *call, struct voxel_map *map, const o3l_array *points)
{
    const struct grid grid = {.dtype = points->dtype,
                              .precision = O3L_F64,
                              .dims = (int)points->shape[1],
                              .divides = true,
                              .may_be_wide = true,
                              .size = {map->voxel_size, map->voxel_size, map->voxel_size},
                              .points_name = "points",
                              .size_name = "voxel_size"};
    /* The map outlives the call, so its points must be those that the cells were found for, even if
     * another thread writes to the caller's array. */
    o3l_array copy = *points;
    copy.data = copy_to_scratch(call, points->data, points->size * o3l_item_bytes(points->dtype));
    const struct rows rows = rows_of(&copy);
    struct grouping cells = {0};
    int64_t count_before = map->count;
    if (!copy.data || assign_cells(call, &cells, &grid, &copy))
        return O3L_FAILED;
    if (add_points(call, map, &rows, &cells) != O3L_OK) {
        keep_points(map, NULL, count_before);
        return O3L_FAILED;
    }
    if (map->count > count_before)
        forget_normals(&map->kept);
    if (rows.count) {
        map->dims = grid.dims;
        map->dtype = map->dtype == O3L_F64 ? O3L_F64 : points->dtype;
    }
    return O3L_OK;
}
