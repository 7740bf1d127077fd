#include "core/neighbors/nearest_rows.h"
#include "inliers.h"

enum { ROWS_PER_TASK = 1 << 13 };

struct spacing {
    struct trees trees;
    double *means; /* of each point's distances; NaN if it is left out */
    double std_ratio;
    bool *inliers;
};

struct row_lengths {
    double *means;
    int64_t k;
};

ALWAYS_INLINE int64_t row_length(void *context, int64_t query)
{
    (void)query;
    return ((const struct row_lengths *)context)->k;
}

ALWAYS_INLINE void average_row(void *context, struct row row)
{
    double sum = 0;
    for (int64_t i = 0; i < row.count; i++)
        sum += row.distances[i * row.step];
    ((struct row_lengths *)context)->means[row.query] = sum / (double)row.count;
}

static int average_run(o3l_call *call, void *context, struct run run)
{
    const struct spacing *spacing = context;
    struct row_lengths rows = {spacing->means,
                               smaller(spacing->trees.search->request.k, run.root->count)};
    return VARIANT(nearest_rows)(
        call, &spacing->trees, run,
        (struct nearest_visitor){.length = row_length, .visit = average_row, .context = &rows});
}

static void copy_mean(void *context, int64_t from, int64_t to)
{
    const struct spacing *spacing = context;
    spacing->means[to] = spacing->means[from];
}

static void leave_out(void *context, int64_t query)
{
    ((struct spacing *)context)->means[query] = NAN;
}

struct deviations {
    double count, sum, squares;
};

struct item {
    const double *means;
    bool *inliers;
    double center, limit;
    struct deviations *parts;
};

/* A distance that overflows marks an outlier, and stays out of the statistics. */
static int sum_deviations(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct item *item = context;
    struct deviations part = {0};
    for (int64_t i = begin; i < end; i++)
        if (item->means[i] < INFINITY) {
            double deviation = item->means[i] - item->center;
            part.count++;
            part.sum += deviation;
            part.squares += deviation * deviation;
        }
    item->parts[begin / ROWS_PER_TASK] = part;
    return O3L_OK;
}

static int compare_with_limit(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct item item = *(const struct item *)context;
    for (int64_t i = begin; i < end; i++)
        item.inliers[i] = item.means[i] <= item.limit;
    return O3L_OK;
}

/* The second pass, around the first one's mean, takes out its rounding: equal values all pass. */
static int judge_items(o3l_call *call, void *context, int64_t first, int64_t end)
{
    const struct spacing *spacing = context;
    const int64_t *splits = spacing->trees.search->layout.points.splits;
    for (int64_t number = first, mark = o3l_mark(call); number < end; number++) {
        int64_t count = splits[number + 1] - splits[number];
        int64_t tasks = pieces_of(count, ROWS_PER_TASK);
        struct item item = {.means = spacing->means + splits[number],
                            .inliers = spacing->inliers + splits[number],
                            .parts = o3l_scratch(call, tasks, sizeof *item.parts)};
        for (int pass = 0; pass < 2; pass++) {
            if (!item.parts || o3l_parallel_for(call, count, ROWS_PER_TASK, sum_deviations, &item))
                return O3L_FAILED;
            struct deviations all = {0};
            for (int64_t task = 0; task < tasks; task++) {
                all.count += item.parts[task].count;
                all.sum += item.parts[task].sum;
                all.squares += item.parts[task].squares;
            }
            double shift = all.sum / fmax(all.count, 1);
            double variance = fmax(all.squares - shift * all.sum, 0) / fmax(all.count - 1, 1);
            item.center += shift;
            item.limit = item.center + spacing->std_ratio * sqrt(variance);
        }
        if (o3l_parallel_for(call, count, ROWS_PER_TASK, compare_with_limit, &item) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

int VARIANT(find_statistical_inliers)(o3l_call *call, const struct search *search, double std_ratio,
                                      bool *inliers)
{
    struct spacing spacing = {.means =
                                  o3l_scratch(call, search->layout.points.count, sizeof(double)),
                              .std_ratio = std_ratio,
                              .inliers = inliers};
    struct segments items = {search->layout.item_count, (int64_t *)search->layout.points.splits,
                             NULL};
    return !spacing.means || VARIANT(trees_build)(call, &spacing.trees, search) ||
           VARIANT(for_each_unsearched)(call, &spacing.trees, leave_out, &spacing) ||
           VARIANT(for_each_distinct_run)(call, &spacing.trees, grain_for_rows(search->request.k),
                                          average_run, copy_mean, &spacing) ||
           for_each_segment(call, &items, ROWS_PER_TASK, judge_items, &spacing);
}
