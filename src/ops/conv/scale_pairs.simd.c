/* Folds the importances and the normalisation into one factor for each pair, and back. */
#include "convolution.h"
#include "core/simd/simd.h"

enum { WORK_PER_TASK = 1 << 16 };

struct scaling_task {
    const struct scaling *scaling;
    const struct pairs *pairs;
    real *scales;
    const struct scaling_gradients *gradients;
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
    struct scaling_task task = {scaling, pairs, o3l_scratch(call, pairs->count, sizeof(real)),
                                NULL};
    pairs->scales = task.scales;
    return task.scales ? o3l_parallel_for(call, work_of(pairs), WORK_PER_TASK, scale_rows, &task)
                       : O3L_FAILED;
}

static int differentiate_row(o3l_call *call, const struct scaling_task *task, int64_t row)
{
    const struct scaling scaling = *task->scaling;
    const struct pairs pairs = *task->pairs;
    const real *of_pair = scaling.pair_importance, *of_point = scaling.point_importance;
    real *shares = task->gradients->shares, *of_pairs = task->gradients->of_pairs;
    int64_t start = split_at(&pairs, row), stop = split_at(&pairs, row + 1);
    real total = scaling.normalize && !scaling.transposed ? row_total(of_pair, start, stop) : 0;
    double row_sum = 0;
    for (int64_t pair = start; pair < stop; pair++) {
        if (o3l_poll_step(call, pair) != O3L_OK)
            return O3L_FAILED;
        int64_t source = source_at(&pairs, pair);
        if (scaling.normalize && scaling.transposed)
            total = source_total(&scaling, source);
        real response = shares[pair] / (total == 0 ? 1 : total);
        real point = of_point ? of_point[scaling.transposed ? row : source] : 1;
        real by_point = of_pair ? response * of_pair[pair] : response;
        if (of_pairs)
            of_pairs[pair] = response * point;
        if (scaling.transposed) {
            row_sum += by_point;
            shares[pair] = total == 0 ? 0 : -by_point * point / total;
        } else {
            row_sum += by_point * point;
            shares[pair] = by_point;
        }
    }
    if (task->gradients->of_rows)
        ((real *)task->gradients->of_rows)[row] = (real)row_sum;
    /* Each importance is also a term of its row's total. */
    if (of_pairs && !scaling.transposed && total != 0)
        for (int64_t pair = start; pair < stop; pair++)
            of_pairs[pair] -= (real)(row_sum / total);
    return O3L_OK;
}

static int differentiate_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct scaling_task *task = context;
    int64_t end_row = first_row_from_work(task->pairs, end);
    for (int64_t row = first_row_from_work(task->pairs, begin); row < end_row; row++)
        if (differentiate_row(call, task, row) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

int VARIANT(find_scaling_gradients)(o3l_call *call, const struct scaling *scaling,
                                    const struct pairs *pairs,
                                    const struct scaling_gradients *gradients)
{
    return o3l_parallel_for(call, work_of(pairs), WORK_PER_TASK, differentiate_rows,
                            &(struct scaling_task){scaling, pairs, NULL, gradients});
}
