#include "surface.h"

#include <stdlib.h>

#include "core/neighbors/eigen_features.h"
#include "core/neighbors/index.h"
#include "surface_tree.h"
#include "voxel_map.h"

int surface_of_array(o3l_call *call, struct surface *surface, const o3l_array *points,
                     struct surface_use use)
{
    int64_t count = points->shape[0];
    *surface = (struct surface){.points = rows_of(points),
                                .dims = (int)points->shape[1],
                                .normal_neighbors = use.normal_neighbors};
    /* A search of all points among themselves costs far less a point than one of a few. */
    if (surface->dims == 3 && 3 * use.normal_count > count) {
        surface->normals = surface->points;
        if (!(surface->normals.values =
                  o3l_scratch(call, points->size, o3l_item_bytes(points->dtype))))
            return O3L_FAILED;
    } else if (use.normal_count) {
        surface->kept =
            (struct kept_normals){o3l_scratch(call, count, sizeof(struct xyz)),
                                  o3l_scratch_zeroed(call, count, sizeof(int32_t)), FIRST_STAMP};
        if (!surface->kept.normals || !surface->kept.stamps)
            return O3L_FAILED;
    }
    return PICK_VARIANT(build_surface, call, points->dtype)(
        call, surface, points, use.in_blocks || surface->normals.values);
}

/* An index keeps one block for us: room for its normals, its points by row, and the stamps. */
static void lay_out(struct surface *surface, const struct index *index, char *block)
{
    int64_t count = index->shape[0], width = index->shape[1];
    char *points = block + count * (int64_t)sizeof(struct xyz);
    void *stamps = points + count * width * o3l_item_bytes(index->dtype);
    surface->points = (struct rows){points, count, width, index->dtype};
    surface->kept = (struct kept_normals){(void *)block, stamps, FIRST_STAMP};
}

static int attach_block(o3l_call *call, struct surface *surface, struct index *index)
{
    int64_t row_bytes = index->shape[1] * o3l_item_bytes(index->dtype);
    void *none = NULL, *block = calloc((size_t)index->shape[0] + 1,
                                       sizeof(struct xyz) + (size_t)row_bytes + sizeof(int32_t));
    if (!block)
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for the normals of an index");
    lay_out(surface, index, block);
    int status = index_copy_points(call, index, (void *)surface->points.values);
    if (status != O3L_OK || !atomic_compare_exchange_strong(&index->attachment, &none, block))
        free(block);
    return status;
}

int surface_of_index(o3l_call *call, struct surface *surface, struct index *index)
{
    *surface = (struct surface){.dims = (int)index->shape[1],
                                .forest = index_forest(call, index, index->dtype),
                                .normal_neighbors = NORMAL_NEIGHBORS};
    if (!surface->forest || (!index->attachment && attach_block(call, surface, index)))
        return O3L_FAILED;
    lay_out(surface, index, index->attachment);
    surface->count = PICK_VARIANT(count_in_forest, call, index->dtype)(surface->forest);
    return O3L_OK;
}

void surface_of_map(struct surface *surface, const struct voxel_map *map)
{
    *surface = (struct surface){.points = {map->points, map->count, 3, O3L_F64},
                                .count = map->count,
                                .dims = map->dims,
                                .map = map,
                                .kept = map->kept,
                                .normal_neighbors = NORMAL_NEIGHBORS};
}

int find_closest(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                 int64_t count, double radius, int32_t *rows, double *leeways)
{
    if (surface->map)
        return PICK_F64_VARIANT(closest_in_map, call)(call, surface->map, queries, count, radius,
                                                      rows, leeways);
    return PICK_VARIANT(closest_in_tree, call, surface->points.dtype)(call, surface, queries, count,
                                                                      radius, rows);
}

int find_nearest_rows(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                      int64_t count, int64_t k, int32_t *rows)
{
    if (surface->map)
        return PICK_F64_VARIANT(nearest_rows_in_map, call)(call, surface->map, queries, count, k,
                                                           rows);
    return PICK_VARIANT(nearest_rows_in_tree, call, surface->points.dtype)(call, surface, queries,
                                                                           count, k, rows);
}

static struct patch patch_of_curve(const struct rows *points, const int32_t *rows, int64_t k)
{
    struct xyz origin = row_at(points, rows[0]), sum = {0, 0, 0};
    double xx = 0, xy = 0, yy = 0;
    for (int64_t i = 1; i < k; i++) {
        struct xyz offset = minus(row_at(points, rows[i]), origin);
        sum = plus(sum, offset);
        xx += offset.x * offset.x, xy += offset.x * offset.y, yy += offset.y * offset.y;
    }
    xx -= sum.x * sum.x / (double)k, xy -= sum.x * sum.y / (double)k;
    yy -= sum.y * sum.y / (double)k;
    /* With a trace of 1, the eigenvalues are 1/2 plus and minus the gap. */
    double half_difference = (xx - yy) / 2 / (xx + yy), product = xy / (xx + yy);
    double gap = sqrt(half_difference * half_difference + product * product);
    struct xyz normal = xx > yy ? (struct xyz){-product, half_difference + gap, 0}
                                : (struct xyz){gap - half_difference, -product, 0};
    return (struct patch){unit(normal), (0.5 - gap) / (0.5 + gap), 1, 0};
}

static int describe_patches(o3l_call *call, const struct rows *points, const int32_t *rows,
                            int64_t count, int64_t k, struct patch *patches)
{
    int64_t item_bytes = o3l_item_bytes(points->dtype);
    struct eigen_features found = {.normals = o3l_scratch(call, 3 * count, item_bytes),
                                   .features = o3l_scratch(call, 4 * count, item_bytes)};
    if (!found.normals || !found.features)
        return O3L_FAILED;
    struct listed_neighbors listed = {points->values, points->count, rows, count, k};
    PICK_VARIANT(describe_neighbors, call, points->dtype)(&listed, &found);
    const struct rows normals = {found.normals, count, 3, points->dtype};
    const struct rows features = {found.features, count, 4, points->dtype};
    for (int64_t i = 0; i < count; i++) {
        struct xyz shape = row_at(&features, i); /* linearity, planarity and scattering */
        patches[i] =
            (struct patch){row_at(&normals, i), shape.z / (shape.y + shape.z), 1 - shape.x, 0};
    }
    return O3L_OK;
}

int find_patches(o3l_call *call, const struct surface *surface, const struct xyz *queries,
                 int64_t count, int64_t k, struct patch *patches)
{
    k = smaller(k, surface->count);
    int64_t mark = o3l_mark(call);
    int32_t *rows = o3l_scratch(call, count * k, sizeof *rows);
    if (!rows || find_nearest_rows(call, surface, queries, count, k, rows) ||
        (surface->dims == 3 && describe_patches(call, &surface->points, rows, count, k, patches)))
        return O3L_FAILED;
    for (int64_t i = 0; i < count; i++) {
        if (surface->dims == 2)
            patches[i] = patch_of_curve(&surface->points, rows + i * k, k);
        patches[i].radius = norm(minus(row_at(&surface->points, rows[i * k + k - 1]), queries[i]));
    }
    o3l_release(call, mark);
    return O3L_OK;
}

/* The distinct rows of one batch whose normals are not yet known. */
enum { MISSING_SLOTS = 2 * MOST_QUERIES, KNOWN = -1 };
struct missing {
    int64_t count;
    int32_t rows[MOST_QUERIES];
    int16_t slots[MISSING_SLOTS]; /* 1 more than a place in `rows` */
    struct xyz points[MOST_QUERIES];
    struct patch patches[MOST_QUERIES];
};

static int16_t place_among_missing(struct missing *missing, const struct rows *points, int32_t row)
{
    int16_t *slot = &missing->slots[row % MISSING_SLOTS];
    if (!*slot || missing->rows[*slot - 1] != row) {
        missing->rows[missing->count] = row;
        missing->points[missing->count] = row_at(points, row);
        *slot = (int16_t)++missing->count;
    }
    return (int16_t)(*slot - 1);
}

int read_normals(o3l_call *call, const struct surface *surface, const int32_t *rows, int64_t count,
                 double normals[3][COLUMN_ROOM])
{
    const struct rows all = surface->normals;
    if (all.values) {
        for (int64_t i = 0; i < count; i++)
            set_column(normals, i, row_at(&all, rows[i]));
        return O3L_OK;
    }
    int64_t mark = o3l_mark(call);
    struct missing *missing = o3l_scratch(call, 1, sizeof *missing);
    if (!missing)
        return O3L_FAILED;
    missing->count = 0;
    memset(missing->slots, 0, sizeof missing->slots);
    int16_t places[MOST_QUERIES];
    for (int64_t i = 0; i < count; i++)
        places[i] = (int16_t)(has_normal(&surface->kept, rows[i])
                                  ? KNOWN
                                  : place_among_missing(missing, &surface->points, rows[i]));
    if (missing->count && find_patches(call, surface, missing->points, missing->count,
                                       surface->normal_neighbors, missing->patches))
        return O3L_FAILED;
    for (int64_t i = 0; i < missing->count; i++)
        keep_normal(&surface->kept, missing->rows[i], missing->patches[i].normal);
    for (int64_t i = 0; i < count; i++)
        set_column(normals, i,
                   places[i] == KNOWN ? surface->kept.normals[rows[i]]
                                      : missing->patches[places[i]].normal);
    o3l_release(call, mark);
    return O3L_OK;
}
