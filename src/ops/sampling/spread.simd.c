/* The transpose of blending. A node adds its terms in the order of the points, whether one thread
 * scatters a whole slab or many gather its nodes, so both give the same bits. */
#include "core/sort/counting_sort.h"
#include "slab.h"

enum {
    POINTS_PER_POLL = 1 << 16,
    /* A node's sum moves to double precision after this many terms, which bounds its error. */
    TERMS_PER_SUM = 64,
    /* Gathering is about twice the work, and pays with more threads than this for each slab. */
    THREADS_PER_SLAB = 3,
    TERMS_PER_TASK = 1 << 14,
    TERMS_AHEAD = 16
};

ALWAYS_INLINE int poll_at(o3l_call *call, int64_t step)
{
    return step % POINTS_PER_POLL || !step ? O3L_OK : o3l_poll(call);
}

ALWAYS_INLINE int spread_one_by_one(o3l_call *call, struct slab slab, enum blend_layout layout)
{
    double *sums = o3l_scratch(call, slab.nodes, sizeof *sums);
    for (int64_t c = 0; c < slab.channels; c++) {
        if (!sums || o3l_zero(call, sums, slab.nodes * (int64_t)sizeof *sums) != O3L_OK)
            return O3L_FAILED;
        for (int64_t point = 0; point < slab.points; point++) {
            double value = slab.from[c * slab.points + point];
            UNROLLED_FOR (int corner = 0; corner < corner_count(layout); corner++) {
                int64_t place = place_of(slab, layout, point, corner);
                sums[node_at(slab, place)] += slab.weights[place] * value;
            }
            if (poll_at(call, point) != O3L_OK)
                return O3L_FAILED;
        }
        for (int64_t node = 0; node < slab.nodes; node++)
            slab.to[c * slab.nodes + node] = (real)sums[node];
    }
    return O3L_OK;
}

/* The sums of nodes with many terms. */
struct long_sums {
    uint8_t *terms;  /* of each node, since its sum last moved */
    uint32_t *slots; /* of each node, counting from 1 */
    struct long_sum {
        double lanes[LANES];
        int64_t node;
    } *sums;
    uint32_t count;
};

static void move_sum(struct long_sums *long_sums, vec *table, int64_t node)
{
    if (!long_sums->slots[node]) {
        long_sums->sums[long_sums->count] = (struct long_sum){.node = node};
        long_sums->slots[node] = ++long_sums->count;
    }
    double *lanes = long_sums->sums[long_sums->slots[node] - 1].lanes;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] += table[node][lane];
    table[node] = splat(0);
    long_sums->terms[node] = 0;
}

ALWAYS_INLINE int spread_slab(o3l_call *call, struct slab slab, enum blend_layout layout)
{
    if (!fills_lanes(slab))
        return spread_one_by_one(call, slab, layout);
    int64_t most_long = smaller(slab.points * corner_count(layout) / TERMS_PER_SUM, slab.nodes);
    vec *table = slab.table, values[STRIP];
    uint8_t *terms = o3l_scratch_zeroed(call, slab.nodes, sizeof *terms);
    struct long_sums long_sums = {terms, o3l_scratch_zeroed(call, slab.nodes, sizeof(uint32_t)),
                                  o3l_scratch(call, most_long, sizeof(struct long_sum)), 0};
    if (!terms || !long_sums.slots || !long_sums.sums ||
        o3l_zero(call, table, (slab.nodes + LANES) * (int64_t)sizeof(vec)))
        return O3L_FAILED;
    for (int64_t first = 0; first < slab.points; first += STRIP) {
        int64_t count = smaller(slab.points - first, STRIP);
        rows_to_vectors(values, slab.from + first, slab.points, slab.channels, count);
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int corner = 0; corner < corner_count(layout); corner++) {
                int64_t place = place_of(slab, layout, first + i, corner);
                int64_t node = node_at(slab, place);
                table[node] = multiply_add(splat(slab.weights[place]), values[i], table[node]);
                if (__builtin_expect(++terms[node] == TERMS_PER_SUM, 0))
                    move_sum(&long_sums, table, node);
            }
        if (poll_at(call, first) != O3L_OK)
            return O3L_FAILED;
    }
    for (const struct long_sum *sum = long_sums.sums; sum < long_sums.sums + long_sums.count; sum++)
        for (int lane = 0; lane < LANES; lane++)
            table[sum->node][lane] = (real)(sum->lanes[lane] + table[sum->node][lane]);
    for (int64_t first = 0; first < slab.nodes; first += STRIP) {
        vectors_to_rows(table + first, slab.to + first, slab.nodes, slab.channels,
                        smaller(slab.nodes - first, STRIP));
        if (poll_at(call, first) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

struct scattering {
    const struct blend *blend;
    vec **tables; /* Each worker keeps one, since new pages are slow. */
};

static int spread_slabs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct scattering *job = context;
    const struct blend *blend = job->blend;
    vec **table = &job->tables[call->worker];
    for (int64_t i = begin; i < end; i++) {
        struct slab slab = slab_at(blend, i, true);
        if (fills_lanes(slab) && !*table &&
            !(*table = o3l_scratch(call, slab.nodes + LANES, sizeof(vec))))
            return O3L_FAILED;
        slab.table = *table;
        int64_t mark = o3l_mark(call);
        if (blend->layout == THREE_TOGETHER ? spread_slab(call, slab, THREE_TOGETHER)
                                            : spread_slab(call, slab, EIGHT_APART))
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

/* The terms of each node of one item. */
struct gathering {
    struct slab slab;
    enum blend_layout layout;
    struct segments terms; /* The members are points, once they have their weights. */
    int32_t *keys;
    real *weights;
};

static int read_nodes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct gathering job = *(const struct gathering *)context;
    for (int64_t point = begin, corners = corner_count(job.layout); point < end; point++)
        for (int corner = 0; corner < corners; corner++)
            job.keys[point * corners + corner] =
                (int32_t)node_at(job.slab, place_of(job.slab, job.layout, point, corner));
    return O3L_OK;
}

static int read_weights(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct gathering job = *(const struct gathering *)context;
    for (int64_t i = begin; i < end; i++) {
        int32_t term = job.terms.members[i];
        int32_t point = job.layout == THREE_TOGETHER ? term / 3 : term / 8;
        int32_t corner = term - point * corner_count(job.layout);
        job.weights[i] = job.slab.weights[place_of(job.slab, job.layout, point, corner)];
        job.terms.members[i] = point;
    }
    return O3L_OK;
}

static int list_terms(o3l_call *call, struct gathering *job)
{
    int64_t count = job->slab.points * corner_count(job->layout);
    job->terms = (struct segments){.count = job->slab.nodes};
    job->keys = o3l_scratch(call, count, sizeof(real));
    job->weights = (real *)job->keys; /* which are done with by then */
    return !job->keys ||
           o3l_parallel_for(call, job->slab.points, TERMS_PER_TASK, read_nodes, job) ||
           list_members(call, &job->terms, job->keys, count) ||
           o3l_parallel_for(call, count, TERMS_PER_TASK, read_weights, job);
}

ALWAYS_INLINE vec sum_terms(const struct gathering *job, int64_t begin, int64_t end, int64_t last)
{
    const int32_t *points = job->terms.members;
    vec sum = {0};
    for (int64_t i = begin; i < end; i++) {
        __builtin_prefetch(job->slab.table + points[smaller(i + TERMS_AHEAD, last)]);
        sum = multiply_add(splat(job->weights[i]), job->slab.table[points[i]], sum);
    }
    return sum;
}

ALWAYS_INLINE vec sum_of_node(const struct gathering *job, int64_t node)
{
    const int64_t *splits = job->terms.splits;
    int64_t first = splits[node], end = splits[node + 1], last = splits[job->terms.count] - 1;
    if (end - first < TERMS_PER_SUM)
        return sum_terms(job, first, end, last);
    double lanes[LANES] = {0};
    vec sum;
    for (; first <= end; first += TERMS_PER_SUM) {
        sum = sum_terms(job, first, smaller(first + TERMS_PER_SUM, end), last);
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += sum[lane];
    }
    for (int lane = 0; lane < LANES; lane++)
        sum[lane] = (real)lanes[lane];
    return sum;
}

static int gather_vectors(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct gathering job = *(const struct gathering *)context;
    vec sums[STRIP] = {0};
    for (int64_t first = begin; first < end; first += STRIP) {
        int64_t count = smaller(end - first, STRIP);
        for (int64_t i = 0; i < count; i++)
            sums[i] = sum_of_node(&job, first + i);
        vectors_to_rows(sums, job.slab.to + first, job.slab.nodes, job.slab.channels, count);
    }
    return O3L_OK;
}

static int gather_one_by_one(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct gathering job = *(const struct gathering *)context;
    for (int64_t c = 0; c < job.slab.channels; c++)
        for (int64_t node = begin; node < end; node++) {
            const real *values = job.slab.from + c * job.slab.points;
            double sum = 0;
            for (int64_t i = job.terms.splits[node]; i < job.terms.splits[node + 1]; i++)
                sum += job.weights[i] * (double)values[job.terms.members[i]];
            job.slab.to[c * job.slab.nodes + node] = (real)sum;
        }
    return O3L_OK;
}

static int gather_item(o3l_call *call, const struct blend *blend, int64_t begin, int64_t end)
{
    struct gathering job = {.slab = slab_at(blend, begin, true), .layout = blend->layout};
    if (list_terms(call, &job) != O3L_OK)
        return O3L_FAILED;
    vec *room = NULL;
    for (int64_t i = begin; i < end; i++) {
        job.slab = slab_at(blend, i, true);
        bool in_vectors = fills_lanes(job.slab);
        if ((in_vectors && make_table(call, &job.slab, &room)) ||
            for_each_segment(call, &job.terms, TERMS_PER_TASK,
                             in_vectors ? gather_vectors : gather_one_by_one, &job))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(spread_to_nodes)(o3l_call *call, struct blend *blend)
{
    int64_t count = slab_count(blend), per_item = count / blend->items;
    if (blend->points < LARGE_SLAB || blend->points > INT32_MAX / 16 || blend->nodes > INT32_MAX ||
        count * THREADS_PER_SLAB >= call->worker_count) {
        struct scattering job = {
            blend, (vec **)o3l_scratch_zeroed(call, call->worker_count, sizeof(vec *))};
        return !job.tables ||
               o3l_parallel_for(call, count, slabs_per_task(blend), spread_slabs, &job);
    }
    for (int64_t first = 0, mark = o3l_mark(call); first < count; first += per_item) {
        if (gather_item(call, blend, first, first + per_item) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}
