#include "keys.h"

#include "core/cells/grouping.h"
#include "core/random.h"

enum { MOST_SAMPLES = 16384, MOST_CELLS = 4000, LEAST_TO_THIN = 100, MOST_ROUNDS = 6 };
enum { LEAST_FIRST_KEYS = 96, MOST_FIRST_KEYS = 256, MOST_KEYS = 1024, KEYS_PER_TASK = 64 };
enum { UNIT_SAMPLES = 128 };
/* In the cloud's unit. Within these, f32 is exact enough, and a cell's number fits int32. */
#define FURTHEST 1e4
#define FINEST_CELL 1e-4
#define MOST_THICKNESS 0.25
#define LEAST_WIDTH 0.09

/* A length at which the cloud has much of its points, whatever its strays and piles. */
static double unit_of(const struct sample *sample)
{
    double distances[UNIT_SAMPLES];
    int64_t tries = smaller(sample->count, UNIT_SAMPLES), count = 0;
    for (int64_t i = 0; i < tries; i++) {
        distances[count] = norm(minus(sample->points[i * sample->count / tries], sample->middle));
        count += distances[count] > 0 && distances[count] < INFINITY;
    }
    return count ? quantile_of(distances, count, 0.4) : 1;
}

static struct xyz in_units(const struct keys *keys, struct xyz point)
{
    return scaled(minus(point, keys->middle), 1 / keys->unit);
}

/* Drops the strays from the sample, and tells whether the rest have one z. */
static bool write_in_units(const struct keys *keys, struct sample *sample, float *rows)
{
    int64_t count = 0;
    bool is_flat = true;
    for (int64_t i = 0; i < sample->count; i++) {
        struct xyz point = in_units(keys, sample->points[i]);
        if (!(dot(point, point) <= FURTHEST * FURTHEST))
            continue;
        is_flat &= point.z == 0;
        rows[3 * count] = (float)point.x, rows[3 * count + 1] = (float)point.y;
        rows[3 * count + 2] = (float)point.z;
        sample->points[count++] = sample->points[i];
    }
    sample->count = count;
    return is_flat;
}

/* Keeps the first row of each cell, at a size of cell that leaves about the right number. */
static int thin(o3l_call *call, struct sample *sample, float *rows, int dims)
{
    int64_t shape[] = {sample->count, 3}, splits[] = {0, sample->count}, mark = o3l_mark(call);
    const o3l_array points = {rows, shape, .size = 3 * sample->count, .rank = 2, .dtype = O3L_F32};
    double wanted = fmin(MOST_CELLS, 0.6 * (double)sample->count);
    double cell = dims == 2 ? 8 / wanted : 4 / sqrt(wanted);
    struct grouping grouping;
    for (int round = 1;; round++) {
        /* Irrational parts of a cell keep rounded coordinates off its faces. */
        struct grid grid = {O3L_F32, O3L_F32, 3, .size = {cell, cell, cell},
                            .origin = {0.381966 * cell, 0.585786 * cell, 0.267949 * cell}};
        grouping = (struct grouping){.items = {.count = 1, .splits = splits}};
        if (assign_cells(call, &grouping, &grid, &points) || group_points(call, &grouping))
            return O3L_FAILED;
        double ratio = (double)grouping.voxels.count / wanted;
        if ((ratio > 0.85 && ratio < 1.2) || round == MOST_ROUNDS)
            break;
        cell =
            fmax(cell * (dims == 2 ? ratio : sqrt(ratio) * sqrt(sqrt(sqrt(ratio)))), FINEST_CELL);
        o3l_release(call, mark);
    }
    sample->count = grouping.voxels.count;
    for (int64_t i = 0; i < sample->count; i++) {
        sample->points[i] = sample->points[grouping.first[i]];
        memmove(rows + 3 * i, rows + 3 * (int64_t)grouping.first[i], 3 * sizeof *rows);
    }
    o3l_release(call, mark);
    return O3L_OK;
}

/* Each point draws a lot for its tier. Within a tier they come in the order of the tree. */
static void draw_keys(struct keys *keys, const struct sample *sample, int64_t first_count)
{
    const int64_t ends[KEY_TIERS + 1] = {0, first_count, 2 * first_count, MOST_KEYS};
    int64_t count = 0;
    for (int tier = 0; tier < KEY_TIERS; tier++) {
        for (int64_t i = 0; i < sample->count; i++) {
            int32_t row = keys->thinned.order[i];
            int64_t lot =
                (int64_t)((mix_bits((uint64_t)row) >> 32) * (uint64_t)sample->count >> 32);
            if (lot >= ends[tier] && lot < ends[tier + 1])
                keys->each[count++].point = sample->points[row];
        }
        keys->counts[tier] = count;
    }
}

static int describe_some(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct keys *keys = context;
    struct key *each = keys->each + keys->described + begin;
    struct xyz queries[KEYS_PER_TASK] = {0};
    struct patch patches[KEYS_PER_TASK];
    for (int64_t i = 0; i < end - begin; i++)
        queries[i] = in_units(keys, each[i].point);
    if (find_patches(call, &keys->thinned, queries, end - begin, patch_size(keys->dims), patches))
        return O3L_FAILED;
    for (int64_t i = 0; i < end - begin; i++) {
        bool is_wide = patches[i].width > LEAST_WIDTH && is_finite_point(patches[i].normal);
        each[i].normal = patches[i].normal;
        each[i].radius = patches[i].radius * keys->unit;
        each[i].weight = is_wide ? fmax(1 - patches[i].thickness / MOST_THICKNESS, 0) : 0;
        each[i].thickness = patches[i].thickness;
        each[i].is_scattered = is_wide && each[i].weight == 0;
    }
    return O3L_OK;
}

int describe_keys(o3l_call *call, struct keys *keys, int tier)
{
    int64_t count = larger(keys->counts[tier], keys->described);
    if (o3l_parallel_for(call, count - keys->described, KEYS_PER_TASK, describe_some, keys))
        return O3L_FAILED;
    keys->described = count;
    return O3L_OK;
}

/* `values` is room for one of each key. */
static void find_typical(struct keys *keys, double *values)
{
    for (int64_t i = 0; i < keys->counts[0]; i++)
        values[i] = keys->each[i].radius;
    keys->scale = quantile_of(values, keys->counts[0], 0.5);
    int64_t count = 0;
    for (int64_t i = 0; i < keys->counts[0]; i++) {
        values[count] = keys->each[i].thickness;
        count += keys->each[i].weight > 0;
    }
    keys->noise = quantile_of(values, count, 0.5) / (double)(patch_size(keys->dims) - keys->dims);
}

int choose_keys(o3l_call *call, const struct surface *cloud, struct keys *keys)
{
    struct sample sample;
    if (sample_rows(call, &cloud->points, MOST_SAMPLES, &sample) != O3L_OK)
        return O3L_FAILED;
    *keys = (struct keys){.middle = sample.middle, .unit = unit_of(&sample)};
    float *rows = o3l_scratch(call, 3 * sample.count, sizeof *rows);
    if (!rows)
        return O3L_FAILED;
    keys->dims = write_in_units(keys, &sample, rows) ? 2 : 3;
    if (sample.count >= LEAST_TO_THIN && thin(call, &sample, rows, keys->dims))
        return O3L_FAILED;
    const o3l_array thinned = {rows, (int64_t[]){sample.count, 3}, .size = 3 * sample.count,
                               .rank = 2, .dtype = O3L_F32};
    double *values = o3l_scratch(call, sample.count, sizeof *values);
    keys->each = o3l_scratch(call, sample.count, sizeof *keys->each);
    if (!values || !keys->each || surface_of_array(call, &keys->thinned, &thinned, ONLY_SEARCHED))
        return O3L_FAILED;
    keys->thinned.dims = keys->dims;

    draw_keys(keys, &sample, clamped(cloud->count / 20, LEAST_FIRST_KEYS, MOST_FIRST_KEYS));
    if (describe_keys(call, keys, 0) != O3L_OK)
        return O3L_FAILED;
    find_typical(keys, values);
    return O3L_OK;
}
