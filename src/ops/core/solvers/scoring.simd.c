#include "scoring.h"

#include "core/integers.h"
#include "sums.h"

#if REAL_BYTES == 8

static void load_columns(const o3l_array *points, int64_t first, int64_t count,
                         double (*restrict columns)[BLOCK])
{
    const float *restrict narrow = (const float *)points->data + 3 * first;
    const double *restrict wide = points->data;
    if (points->dtype == O3L_F32)
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int axis = 0; axis < 3; axis++)
                columns[axis][i] = narrow[3 * i + axis];
    else
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int axis = 0; axis < 3; axis++)
                columns[axis][i] = wide[3 * (first + i) + axis];
}

void VARIANT(end_block)(struct block *block, int64_t count)
{
    block->count = count;
    for (int64_t i = count; i % PARTIAL_SUMS; i++)
        for (int column = 0; column < 6; column++)
            block->columns[column][i] = NAN;
}

void VARIANT(load_block)(const struct consensus *consensus, int64_t first, int64_t end,
                         struct block *block)
{
    int64_t count = smaller(end - first, BLOCK);
    load_columns(consensus->from, first, count, block->columns);
    if (consensus->to)
        load_columns(consensus->to, first, count, block->columns + 3);
    VARIANT(end_block)(block, count);
}

ALWAYS_INLINE ivec are_inliers(const struct block *block, int64_t i, const struct motion *motion,
                               double limit, bool is_plane)
{
    vec x = load(block->columns[0] + i), y = load(block->columns[1] + i);
    vec z = load(block->columns[2] + i), squares = splat(0);
    const double shift[] = {motion->shift.x, motion->shift.y, motion->shift.z};
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        struct xyz row = motion->rotation.rows[axis];
        vec residual = x * row.x + y * row.y + z * row.z + shift[axis];
        if (is_plane)
            return absolute(residual) <= limit;
        residual -= load(block->columns[3 + axis] + i);
        squares += residual * residual;
    }
    return squares <= limit;
}

int64_t VARIANT(count_inliers)(const struct scoring *scoring, const struct block *block,
                               const struct motion *motion)
{
    ivec counts = {0};
    if (scoring->consensus->to)
        for (int64_t i = 0; i < block->count; i += LANES)
            counts -= are_inliers(block, i, motion, scoring->limit, false);
    else
        for (int64_t i = 0; i < block->count; i += LANES)
            counts -= are_inliers(block, i, motion, scoring->limit, true);
    int64_t count = 0;
    for (int lane = 0; lane < LANES; lane++)
        count += counts[lane];
    return count;
}

enum {
    SUM_OF_ONES,
    SUM_FROM,
    SUM_TO = SUM_FROM + 3,
    SUM_PRODUCTS = SUM_TO + 3,
    SUMS = SUM_PRODUCTS + 9
};

ALWAYS_INLINE void add_inliers(const struct scoring *scoring, const struct block *block,
                               bool *inliers, partial_sums *sums, bool is_plane)
{
    const struct model model = scoring->consensus->model;
    const double places[] = {model.from.x, model.from.y, model.from.z,
                             model.to.x,   model.to.y,   model.to.z};
    double limit = scoring->limit;
    lane_int flags[BLOCK];
    for (int part = 0; part < PARTIAL_SUMS; part += LANES) {
        vec added[SUMS] = {0}, sides[6];
        for (int64_t i = part; i < block->count; i += PARTIAL_SUMS) {
            ivec is_in = are_inliers(block, i, &model.motion, limit, is_plane);
            store(flags + i, (vec)is_in);
            added[SUM_OF_ONES] += (vec)(is_in & (ivec)splat(1));
            UNROLLED_FOR (int j = 0; j < 6; j++) {
                int column = is_plane ? j % 3 : j;
                sides[j] = (vec)(is_in & (ivec)(load(block->columns[column] + i) - places[column]));
                added[SUM_FROM + j] += sides[j];
            }
            UNROLLED_FOR (int j = 0; j < 9; j++)
                added[SUM_PRODUCTS + j] += sides[3 + j / 3] * sides[j % 3];
        }
        UNROLLED_FOR (int j = 0; j < SUMS; j++)
            add_to_part(sums[j], part, added[j]);
    }
    for (int64_t i = 0, count = block->count; i < count; i++)
        inliers[i] = flags[i] & 1;
}

static struct xyz three_totals(partial_sums *sums)
{
    return (struct xyz){total_of(sums[0]), total_of(sums[1]), total_of(sums[2])};
}

static int mark_inliers(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct scoring *scoring = context;
    const struct consensus *consensus = scoring->consensus;
    partial_sums sums[SUMS] = {0};
    struct block block;
    for (int64_t first = begin; first < end; first += BLOCK) {
        VARIANT(load_block)(consensus, first, end, &block);
        if (consensus->to)
            add_inliers(scoring, &block, consensus->inliers + first, sums, false);
        else
            add_inliers(scoring, &block, consensus->inliers + first, sums, true);
    }
    struct moments *moments = &scoring->task_moments[begin / ROWS_PER_TASK];
    moments->count = total_of(sums[SUM_OF_ONES]);
    moments->from = three_totals(sums + SUM_FROM);
    moments->to = three_totals(sums + SUM_TO);
    for (int64_t row = 0; row < 3; row++)
        moments->products.rows[row] = three_totals(sums + SUM_PRODUCTS + 3 * row);
    return O3L_OK;
}

int VARIANT(sum_inliers)(o3l_call *call, struct scoring *scoring, struct moments *all)
{
    if (o3l_parallel_for(call, scoring->count, ROWS_PER_TASK, mark_inliers, scoring) != O3L_OK)
        return O3L_FAILED;
    *all = (struct moments){0};
    for (int64_t task = 0; task * ROWS_PER_TASK < scoring->count; task++) {
        const struct moments *part = &scoring->task_moments[task];
        all->count += part->count;
        all->from = plus(all->from, part->from);
        all->to = plus(all->to, part->to);
        for (int row = 0; row < 3; row++)
            all->products.rows[row] = plus(all->products.rows[row], part->products.rows[row]);
    }
    return O3L_OK;
}

#endif
