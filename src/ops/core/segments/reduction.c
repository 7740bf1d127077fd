#include "reduction.h"

enum { VALUES_PER_TASK = 1 << 19, MEMBER_COST = 4, MEAN_TILE = 32 };

static int64_t members_per_task(const struct reduction *job)
{
    return VALUES_PER_TASK / (job->channels + MEMBER_COST) + 1;
}

/* Exact, and cut toward zero. */
static int integer_mean(o3l_call *call, const struct reduction *job, int64_t segment,
                        int64_t channel)
{
    int64_t start = job->segments.splits[segment], stop = job->segments.splits[segment + 1];
    int64_t width = smaller(job->channels - channel, MEAN_TILE), count = stop - start;
    bool wide = job->dtype == O3L_I64;
    __int128 sums[MEAN_TILE];
    for (int64_t i = 0; i < width; i++)
        sums[i] = 0;
    for (int64_t place = start; place < stop; place++) {
        int64_t at = member_at(job->segments.members, place) * job->channels + channel;
        for (int64_t i = 0; i < width; i++)
            sums[i] += wide ? ((int64_t *)job->values)[at + i] : ((int32_t *)job->values)[at + i];
        if ((place + 1) % (VALUES_PER_TASK / MEAN_TILE) == 0 && o3l_poll(call))
            return O3L_FAILED;
    }
    for (int64_t i = 0, at = segment * job->channels + channel; i < width; i++) {
        int64_t mean = (int64_t)(count > 1 ? sums[i] / count : sums[i]);
        if (wide)
            ((int64_t *)job->results)[at + i] = mean;
        else
            ((int32_t *)job->results)[at + i] = (int32_t)mean;
    }
    return O3L_OK;
}

static int integer_means(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct reduction *job = context;
    for (int64_t segment = begin; segment < end; segment++)
        for (int64_t channel = 0; channel < job->channels; channel += MEAN_TILE)
            if (integer_mean(call, job, segment, channel) != O3L_OK)
                return O3L_FAILED;
    return O3L_OK;
}

/* Cuts the segment into pieces that are segments themselves, and reduces their results. */
static int reduce_long_segment(o3l_call *call, const struct reduction *job, int64_t segment)
{
    int64_t start = job->segments.splits[segment], stop = job->segments.splits[segment + 1];
    int64_t mark = o3l_mark(call), channels = job->channels, item = o3l_item_bytes(job->dtype);
    /* Short pieces, so that the errors of all levels together stay within one kernel's. */
    int64_t length = LONGEST_SEGMENT / 16, count = (stop - start - 1) / length + 1;
    struct reduction pieces = *job;
    pieces.reducer = job->reducer == REDUCE_MEAN ? REDUCE_SUM : job->reducer;
    pieces.segments.count = count;
    if (!(pieces.segments.splits = o3l_scratch(call, count + 1, sizeof(int64_t))) ||
        !(pieces.results = o3l_scratch(call, count * channels, item)) ||
        (job->winners && !(pieces.winners = o3l_scratch(call, count * channels, sizeof(int64_t)))))
        return O3L_FAILED;
    for (int64_t i = 0; i <= count; i++)
        pieces.segments.splits[i] = smaller(start + i * length, stop);

    struct reduction whole = pieces;
    whole.segments = (struct segments){1, (int64_t[]){0, count}, NULL};
    whole.values = pieces.results;
    whole.results = (char *)job->results + segment * channels * item;
    whole.winners = job->winners ? job->winners + segment * channels : NULL;
    if (reduce_segments(call, &pieces) || reduce_segments(call, &whole))
        return O3L_FAILED;
    for (int64_t i = 0; i < channels; i++) {
        if (whole.winners)
            whole.winners[i] = pieces.winners[whole.winners[i] * channels + i];
        else if (job->reducer == REDUCE_MEAN && job->dtype == O3L_F32)
            ((float *)whole.results)[i] /= (float)(stop - start);
        else if (job->reducer == REDUCE_MEAN)
            ((double *)whole.results)[i] /= (double)(stop - start);
    }
    o3l_release(call, mark);
    return O3L_OK;
}

static int reduce_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct reduction *job = context;
    /* A row that just fills a narrower vector is faster in that than in a part of a wider one. */
    int64_t bytes = job->channels * o3l_item_bytes(job->dtype);
    int level = bytes == 16 ? O3L_CPU_BASELINE : bytes == 32 ? O3L_CPU_AVX2 : O3L_CPU_AVX512;
    const o3l_call capped = {.cpu_level = (int32_t)smaller(call->cpu_level, level)};
    reduce_kernel *kernel = PICK_VARIANT(reduce_short_segments, &capped, job->dtype);
    while ((begin = kernel(job, begin, end)) < end)
        if (reduce_long_segment(call, job, begin++) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

int reduce_segments(o3l_call *call, const struct reduction *job)
{
    if (!job->channels)
        return O3L_OK;
    bool exact = job->reducer == REDUCE_MEAN && (job->dtype == O3L_I32 || job->dtype == O3L_I64);
    return for_each_segment(call, &job->segments, members_per_task(job),
                            exact ? integer_means : reduce_range, (void *)job);
}

static int spread_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct reduction *job = context;
    int64_t first = job->segments.splits[0];
    PICK_VARIANT(spread_to_members, call, job->dtype)(job, first + begin, first + end);
    return O3L_OK;
}

int spread_segments(o3l_call *call, const struct reduction *job)
{
    const int64_t *splits = job->segments.splits;
    int64_t members = job->channels ? splits[job->segments.count] - splits[0] : 0;
    return o3l_parallel_for(call, members, members_per_task(job), spread_range, (void *)job);
}
