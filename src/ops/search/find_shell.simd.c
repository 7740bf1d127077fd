/* A random sample is the lowest indices of a shuffled copy of the points, so its cost does not grow
 * with the ball. The other sample needs the whole ball, in the order of its indices. */
#include "find_shell.h"

#include "core/integers.h"
#include "core/random.h"
#include "core/simd/simd.h"

/* The original's buffer holds so many. A larger ball gets a random sample. */
enum { MOST_CANDIDATES = 2048, ENTRIES_PER_TASK = 1 << 15 };

struct candidate {
    real distance;
    int32_t index;
};

struct sampler {
    const struct shell_sample *sample;
    int32_t *ball_sizes; /* up to MOST_CANDIDATES + 1; NULL in a random sample */
    struct first_within shuffled;
    o3l_array shuffled_points;
    int32_t *origins; /* the row that each shuffled point came from */
};

ALWAYS_INLINE struct candidate measure(const struct shell_sample *sample, int64_t query,
                                       int32_t index)
{
    const real *from = (const real *)sample->shell.queries->data + 3 * query;
    const real *to = (const real *)sample->shell.points->data + 3 * (int64_t)index;
    real x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];
    return (struct candidate){x * x + y * y + z * z, index};
}

ALWAYS_INLINE void set_entry(const struct shell_sample *sample, int64_t place,
                             struct candidate candidate)
{
    sample->indices[place] = candidate.index;
    ((real *)sample->distances)[place] = candidate.distance;
}

/* The second half of a heapsort, on a list that is no heap. So it does not sort, but trained models
 * have seen the order that it leaves. */
static void unstack(struct candidate *list, int64_t count)
{
    for (int64_t end = count - 1; end > 0; end--) {
        struct candidate sinking = list[end];
        list[end] = list[0];
        int64_t hole = 0;
        for (int64_t child = 1; child < end; hole = child, child = 2 * child + 1) {
            child += child + 1 < end && list[child + 1].distance > list[child].distance;
            if (sinking.distance > list[child].distance)
                break;
            list[hole] = list[child];
        }
        list[hole] = sinking;
    }
}

static void sample_evenly(const void *context, int64_t query, const int32_t *ball, int64_t count)
{
    const struct shell_sample *sample = context;
    if (count > MOST_CANDIDATES)
        return;
    struct candidate list[MOST_CANDIDATES];
    for (int64_t i = 0; i < count; i++)
        list[i] = measure(sample, query, ball[i]);
    unstack(list, count);
    int64_t k = sample->shell.k, size = smaller(k, count);
    for (int64_t i = 0; i < k && i < count; i++)
        set_entry(sample, query * k + i, list[i * count / size]);
}

static int pad_entries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    for (int64_t place = begin; place < end; place++)
        set_entry(((struct sampler *)context)->sample, place, (struct candidate){INFINITY, -1});
    return O3L_OK;
}

/* Fisher and Yates's shuffle of each item. */
static int shuffle_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct sampler *sampler = context;
    const struct first_within *shell = &sampler->sample->shell;
    const real *points = shell->points->data;
    real *shuffled = sampler->shuffled.points->data;
    int32_t *origins = sampler->origins;
    uint64_t stream = mix_bits(sampler->sample->seed);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = shell->point_splits[item], stop = shell->point_splits[item + 1];
        for (int64_t row = first; row < stop; row++) {
            uint64_t bits = mix_bits(stream + (uint64_t)row) >> 32;
            int64_t other = first + (int64_t)(bits * (uint64_t)(row - first + 1) >> 32);
            origins[row] = (int32_t)row;
            origins[row] = origins[other];
            origins[other] = (int32_t)row;
            if (o3l_poll_step(call, row) != O3L_OK)
                return O3L_FAILED;
        }
        for (int64_t row = first; row < stop; row++)
            memcpy(shuffled + 3 * row, points + 3 * (int64_t)origins[row], 3 * sizeof(real));
    }
    return O3L_OK;
}

static int store_shuffled(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct sampler *sampler = context;
    const struct shell_sample *sample = sampler->sample;
    for (int64_t query = begin; query < end; query++) {
        if (sampler->ball_sizes && sampler->ball_sizes[query] <= MOST_CANDIDATES)
            continue;
        const int32_t *row = sampler->shuffled.rows + query * sampler->shuffled.k;
        for (int64_t i = 0; i < sampler->shuffled.counts[query]; i++)
            set_entry(sample, query * sample->shell.k + i,
                      measure(sample, query, sampler->origins[row[i]]));
    }
    return O3L_OK;
}

static int sample_randomly(o3l_call *call, struct sampler *sampler)
{
    struct first_within *shuffled = &sampler->shuffled;
    *shuffled = sampler->sample->shell;
    o3l_array *points = &sampler->shuffled_points;
    *points = *shuffled->points;
    int64_t point_count = points->shape[0], query_count = shuffled->queries->shape[0];
    shuffled->points = points;
    shuffled->k = smaller(shuffled->k, point_count);
    return !(points->data = o3l_scratch(call, points->size, sizeof(real))) ||
           !(sampler->origins = o3l_scratch(call, point_count, sizeof(int32_t))) ||
           !(shuffled->counts = o3l_scratch(call, query_count, sizeof(int32_t))) ||
           !(shuffled->rows = o3l_scratch(call, query_count * shuffled->k, sizeof(int32_t))) ||
           o3l_parallel_for(call, shuffled->item_count,
                            ENTRIES_PER_TASK * shuffled->item_count / point_count + 1,
                            shuffle_items, sampler) ||
           PICK_VARIANT(find_first_within, call, points->dtype)(call, shuffled) ||
           o3l_parallel_for(call, query_count, ENTRIES_PER_TASK / shuffled->k + 1, store_shuffled,
                            sampler);
}

int VARIANT(find_shell)(o3l_call *call, const struct shell_sample *sample)
{
    struct sampler sampler = {.sample = sample};
    struct first_within balls = sample->shell;
    int64_t query_count = balls.queries->shape[0];
    if (!query_count || !balls.k)
        return O3L_OK;
    if (o3l_parallel_for(call, query_count * balls.k, ENTRIES_PER_TASK, pad_entries, &sampler))
        return O3L_FAILED;
    if (!balls.points->size)
        return O3L_OK;
    if (sample->is_random)
        return sample_randomly(call, &sampler);

    balls.k = MOST_CANDIDATES + 1;
    balls.visit = sample_evenly;
    balls.context = sample;
    if (!(balls.counts = sampler.ball_sizes = o3l_scratch(call, query_count, sizeof(int32_t))) ||
        !(balls.rows = o3l_scratch(call, call->worker_count * balls.k, sizeof(int32_t))) ||
        PICK_VARIANT(find_first_within, call, balls.points->dtype)(call, &balls))
        return O3L_FAILED;
    for (int64_t query = 0; query < query_count; query++)
        if (balls.counts[query] > MOST_CANDIDATES)
            return sample_randomly(call, &sampler);
    return O3L_OK;
}
