/* Folds the importances and the normalisation into one factor for each pair. */
#include "convolution.h"
#include "core/simd/simd.h"

enum { WORK_PER_TASK = 1 << 16 };

struct scaling_task {
    const struct scaling *scaling;
    const struct pairs *pairs;
    real *scales;
};

static real row_total(const real *importance, int64_t begin, int64_t end)
{
    if (!importance)
        return (real)(end - begin);
    double total = 0;
    for (int64_t pair = begin; pair < end; pair++)
        total += importance[pair];
    return (real)total;
}

static real source_total(const struct scaling *scaling, int64_t source)
{
    const uint64_t *splits = (const uint64_t *)scaling->source_splits;
    return scaling->source_totals ? ((const real *)scaling->source_totals)[source]
                                  : (real)(int64_t)(splits[source + 1] - splits[source]);
}

static int scale_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct scaling_task *task = context;
    const struct scaling scaling = *task->scaling;
    const struct pairs pairs = *task->pairs;
    const real *of_pair = scaling.pair_importance, *of_point = scaling.point_importance;
    int64_t end_row = first_row_from_work(&pairs, end);
    for (int64_t row = first_row_from_work(&pairs, begin); row < end_row; row++) {
        int64_t start = split_at(&pairs, row), stop = split_at(&pairs, row + 1);
        real total = scaling.normalize && !scaling.transposed ? row_total(of_pair, start, stop) : 1;
        for (int64_t pair = start; pair < stop; pair++) {
            if (o3l_poll_step(call, pair) != O3L_OK)
                return O3L_FAILED;
            int64_t source = source_at(&pairs, pair);
            if (scaling.normalize && scaling.transposed)
                total = source_total(&scaling, source);
            /* A true division: the reciprocal of a tiny total would overflow. */
            real scale = (of_pair ? of_pair[pair] : 1) / (total == 0 ? 1 : total);
            task->scales[pair] =
                of_point ? scale * of_point[scaling.transposed ? row : source] : scale;
        }
    }
    return O3L_OK;
}

int VARIANT(scale_pairs)(o3l_call *call, const struct scaling *scaling, struct pairs *pairs)
{
    struct scaling_task task = {scaling, pairs, o3l_scratch(call, pairs->count, sizeof(real))};
    pairs->scales = task.scales;
    return task.scales ? o3l_parallel_for(call, work_of(pairs), WORK_PER_TASK, scale_rows, &task)
                       : O3L_FAILED;
}
