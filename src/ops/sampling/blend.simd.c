#include "core/sort/counting_sort.h"
#include "slab.h"

/* With this many nodes for each point, few are used, and a table does not pay. */
enum { SPARSE_NODES = 64 };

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

static int blend_slabs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct blend *blend = context;
    o3l_task task = blend->layout == THREE_TOGETHER ? blend_three : blend_eight;
    int64_t mark = o3l_mark(call);
    vec *room = NULL;
    for (int64_t i = begin; i < end; i++) {
        struct slab slab = slab_at(blend, i, false);
        if ((fills_lanes(slab) && slab.nodes / SPARSE_NODES <= slab.points &&
             make_table(call, &slab, &room)) ||
            o3l_parallel_for(call, slab.points, POINTS_PER_TASK, task, &slab))
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int VARIANT(blend_nodes)(o3l_call *call, struct blend *blend)
{
    if (blend->points < LARGE_SLAB)
        return o3l_parallel_for(call, slab_count(blend), slabs_per_task(blend), blend_slabs, blend);
    /* Otherwise all threads would wait for the same new page of each row. */
    int64_t bytes = blend->items * blend->channels * blend->points * REAL_BYTES;
    if (call->worker_count > 2 && touch_pages(call, blend->to, bytes) != O3L_OK)
        return O3L_FAILED;
    return blend_slabs(call, blend, 0, slab_count(blend));
}
