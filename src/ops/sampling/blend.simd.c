/* With channels first, a node's values lie far apart, and gathering them is slow. So a task
 * transposes LANES channels into a table with one vector for each node, works on whole vectors, and
 * transposes the result back. */
#include "blend.h"

#include "core/integers.h"
#include "core/simd/arithmetic.h"
#include "core/simd/transpose.h"
#include "corners.h"

enum {
    POINTS_PER_POLL = 1 << 16,
    VALUES_PER_TASK = 1 << 17,
    POINTS_PER_TASK = 32 * STRIP,
    /* The threads share one slab of so many points, instead of each taking its own. */
    LARGE_SLAB = 32 * POINTS_PER_TASK,
    /* A node's sum moves to double precision after this many terms, which bounds its error. */
    TERMS_PER_SUM = 64,
    /* With this many nodes for each point, few are used, and a table does not pay. */
    SPARSE_NODES = 64
};

/* Up to LANES channels of one item. */
struct slab {
    int64_t channels, points, nodes;
    const int32_t *indices;
    const real *weights, *from;
    real *to;
    const real *coords;
    int32_t side;
    vec *table; /* for blending: a vector for each node, or NULL */
};

ALWAYS_INLINE int corner_count(enum blend_layout layout)
{
    return layout == THREE_TOGETHER ? 3 : 8;
}

ALWAYS_INLINE int64_t place_of(struct slab slab, enum blend_layout layout, int64_t point,
                               int64_t corner)
{
    return layout == THREE_TOGETHER ? 3 * point + corner : corner * slab.points + point;
}

/* In bounds even if another thread writes to the indices. */
ALWAYS_INLINE int64_t node_at(struct slab slab, int64_t place)
{
    int64_t node = (uint32_t)slab.indices[place];
    return node < slab.nodes ? node : 0;
}

/* Makes `count` vectors, up to STRIP, from rows that lie `stride` apart. */
static void rows_to_vectors(vec *vectors, const real *rows, int64_t stride, int64_t channels,
                            int64_t count)
{
    /* Rows are often a power of two apart, and would evict each other if they were read in turn. */
    _Alignas(64) real strip[LANES][STRIP];
    for (int64_t c = 0; c < LANES; c++) {
        int64_t given = c < channels ? count : 0;
        if (given)
            memcpy(strip[c], rows + c * stride, (size_t)given * sizeof(real));
        for (int64_t i = given; i < count || i % LANES; i++)
            strip[c][i] = 0;
    }
    for (int64_t i = 0; i < count; i += LANES) {
        vec square[LANES];
        UNROLLED_FOR (int c = 0; c < LANES; c++)
            square[c] = load(strip[c] + i);
        transpose(square);
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            vectors[i + lane] = square[lane];
    }
}

static void vectors_to_rows(const vec *vectors, real *rows, int64_t stride, int64_t channels,
                            int64_t count)
{
    _Alignas(64) real strip[LANES][STRIP];
    for (int64_t i = 0; i < count; i += LANES) {
        vec square[LANES];
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            square[lane] = vectors[i + lane];
        transpose(square);
        UNROLLED_FOR (int c = 0; c < LANES; c++)
            store(strip[c] + i, square[c]);
    }
    for (int64_t c = 0; c < channels; c++)
        memcpy(rows + c * stride, strip[c], (size_t)count * sizeof(real));
}

ALWAYS_INLINE int poll_at(o3l_call *call, int64_t step)
{
    return step % POINTS_PER_POLL || !step ? O3L_OK : o3l_poll(call);
}

ALWAYS_INLINE void blend_one_by_one(struct slab strip, enum blend_layout layout, int64_t count,
                                    int64_t stride)
{
    for (int64_t c = 0; c < strip.channels; c++)
        for (int64_t point = 0; point < count; point++) {
            real sum = 0;
            UNROLLED_FOR (int corner = 0; corner < corner_count(layout); corner++) {
                int64_t place = place_of(strip, layout, point, corner);
                sum += strip.weights[place] * strip.from[c * strip.nodes + node_at(strip, place)];
            }
            strip.to[c * stride + point] = sum;
        }
}

ALWAYS_INLINE void blend_vectors(struct slab strip, enum blend_layout layout, int64_t count,
                                 int64_t stride, const vec *table)
{
    vec sums[STRIP];
    for (int64_t point = 0; point < count; point++) {
        vec sum = {0};
        UNROLLED_FOR (int corner = 0; corner < corner_count(layout); corner++) {
            int64_t place = place_of(strip, layout, point, corner);
            sum = multiply_add(splat(strip.weights[place]), table[node_at(strip, place)], sum);
        }
        sums[point] = sum;
    }
    for (int64_t point = count; point % LANES; point++)
        sums[point] = splat(0);
    vectors_to_rows(sums, strip.to, stride, strip.channels, count);
}

static int fill_table(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct slab *slab = context;
    for (int64_t first = begin; first < end; first += STRIP)
        rows_to_vectors(slab->table + first, slab->from + first, slab->nodes, slab->channels,
                        smaller(end - first, STRIP));
    return O3L_OK;
}

ALWAYS_INLINE int blend_points(struct slab slab, enum blend_layout layout, int64_t begin,
                               int64_t end)
{
    int32_t indices[8 * STRIP];
    real weights[8 * STRIP];
    for (int64_t first = begin; first < end; first += STRIP) {
        int64_t count = smaller(end - first, STRIP);
        struct slab strip = slab;
        strip.to += first;
        if (layout == EIGHT_APART) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): this layout has coords. */
            VARIANT(corners_of_strip)(slab.coords + first, slab.points, count, slab.side, indices,
                                      weights, STRIP);
            strip.indices = indices;
            strip.weights = weights;
            strip.points = STRIP;
        } else {
            strip.indices += 3 * first;
            strip.weights += 3 * first;
        }
        if (slab.table)
            blend_vectors(strip, layout, count, slab.points, slab.table);
        else
            blend_one_by_one(strip, layout, count, slab.points);
    }
    return O3L_OK;
}

static int blend_three(o3l_call *call, void *slab, int64_t begin, int64_t end)
{
    (void)call;
    return blend_points(*(const struct slab *)slab, THREE_TOGETHER, begin, end);
}

static int blend_eight(o3l_call *call, void *slab, int64_t begin, int64_t end)
{
    (void)call;
    return blend_points(*(const struct slab *)slab, EIGHT_APART, begin, end);
}

static int blend_slab(o3l_call *call, struct slab slab, o3l_task blend)
{
    if (4 * slab.channels > LANES && slab.nodes / SPARSE_NODES <= slab.points &&
        (!(slab.table = o3l_scratch(call, slab.nodes + LANES, sizeof(vec))) ||
         o3l_parallel_for(call, slab.nodes, POINTS_PER_TASK, fill_table, &slab) != O3L_OK))
        return O3L_FAILED;
    return o3l_parallel_for(call, slab.points, POINTS_PER_TASK, blend, &slab);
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
    if (4 * slab.channels <= LANES)
        return spread_one_by_one(call, slab, layout);
    int64_t most_long = smaller(slab.points * corner_count(layout) / TERMS_PER_SUM, slab.nodes);
    vec *table = o3l_scratch_zeroed(call, slab.nodes + LANES, sizeof(vec)), values[STRIP];
    uint8_t *terms = o3l_scratch_zeroed(call, slab.nodes, sizeof *terms);
    struct long_sums long_sums = {terms, o3l_scratch_zeroed(call, slab.nodes, sizeof(uint32_t)),
                                  o3l_scratch(call, most_long, sizeof(struct long_sum)), 0};
    if (!table || !terms || !long_sums.slots || !long_sums.sums)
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

struct slabs {
    const struct blend *blend;
    bool spreads;
    int64_t slabs_per_item;
};

static int run_slabs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct slabs *slabs = context;
    const struct blend *blend = slabs->blend;
    int status = O3L_OK;
    for (int64_t i = begin; i < end && status == O3L_OK; i++) {
        int64_t item = i / slabs->slabs_per_item, channel = i % slabs->slabs_per_item * LANES;
        int64_t row = item * blend->channels + channel, mark = o3l_mark(call);
        struct slab slab = {
            .channels = smaller(blend->channels - channel, LANES),
            .points = blend->points,
            .nodes = blend->nodes,
            .from =
                (const real *)blend->from + row * (slabs->spreads ? blend->points : blend->nodes),
            .to = (real *)blend->to + row * (slabs->spreads ? blend->nodes : blend->points),
            .side = blend->side};
        if (blend->layout == EIGHT_APART && !slabs->spreads) {
            slab.coords = (const real *)blend->coords + item * 3 * blend->points;
        } else {
            int64_t place = item * blend->points * corner_count(blend->layout);
            slab.indices = blend->indices + place;
            slab.weights = (const real *)blend->weights + place;
        }
        if (blend->layout == THREE_TOGETHER)
            status = slabs->spreads ? spread_slab(call, slab, THREE_TOGETHER)
                                    : blend_slab(call, slab, blend_three);
        else
            status = slabs->spreads ? spread_slab(call, slab, EIGHT_APART)
                                    : blend_slab(call, slab, blend_eight);
        o3l_release(call, mark);
    }
    return status;
}

static int run_all(o3l_call *call, const struct blend *blend, bool spreads)
{
    struct slabs slabs = {blend, spreads, (blend->channels + LANES - 1) / LANES};
    int64_t grain = VALUES_PER_TASK / LANES / (blend->points + blend->nodes) + 1;
    int64_t count = blend->items * slabs.slabs_per_item;
    if (!spreads && blend->points >= LARGE_SLAB)
        return run_slabs(call, &slabs, 0, count);
    return o3l_parallel_for(call, count, grain, run_slabs, &slabs);
}

int VARIANT(blend_nodes)(o3l_call *call, struct blend *blend)
{
    return run_all(call, blend, false);
}

int VARIANT(spread_to_nodes)(o3l_call *call, struct blend *blend)
{
    return run_all(call, blend, true);
}
