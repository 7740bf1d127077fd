/* All slabs get their tables first. Then each strip of points goes through the slabs of its item.
 */
#include "slab.h"

struct weighing {
    const struct blend *blend;
    const real *gradient;
    vec *tables;
    int64_t table_length;
};

/* Over a range of [slab][strip of nodes]. */
static int fill_tables(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct weighing *weighing = context;
    int64_t nodes = weighing->blend->nodes, strips = pieces_of(nodes, STRIP);
    for (int64_t i = begin; i < end; i++) {
        const struct blend *blend = weighing->blend;
        int64_t number = i / strips, per_item = pieces_of(blend->channels, LANES);
        int64_t channel = number % per_item * LANES,
                row = number / per_item * blend->channels + channel;
        struct slab slab = {.channels = smaller(blend->channels - channel, LANES),
                            .from = (const real *)blend->from + row * nodes,
                            .table = weighing->tables + number * weighing->table_length,
                            .columns = nodes};
        fill_table(call, &slab, i % strips * STRIP, smaller(i % strips * STRIP + STRIP, nodes));
    }
    return O3L_OK;
}

static void weigh_strip(const struct weighing *weighing, int64_t item, int64_t first)
{
    const struct blend *blend = weighing->blend;
    int64_t count = smaller(blend->points - first, STRIP),
            start = 3 * (item * blend->points + first);
    const struct slab strip = {.nodes = blend->nodes, .indices = blend->indices + start};
    int64_t slabs = pieces_of(blend->channels, LANES);
    vec gradients[STRIP], sums[3 * STRIP];
    memset(sums, 0, (size_t)(3 * count) * sizeof *sums);
    for (int64_t slab = 0; slab < slabs; slab++) {
        const vec *table = weighing->tables + (item * slabs + slab) * weighing->table_length;
        int64_t row = item * blend->channels + slab * LANES;
        rows_to_vectors(gradients, weighing->gradient + row * blend->points + first, blend->points,
                        smaller(blend->channels - slab * LANES, LANES), count);
        for (int64_t point = 0; point < count; point++)
            UNROLLED_FOR (int64_t place = 3 * point; place < 3 * point + 3; place++)
                sums[place] =
                    multiply_add(gradients[point], table[node_at(strip, place)], sums[place]);
    }
    for (int64_t place = 0; place < 3 * count; place++)
        ((real *)blend->to)[start + place] = sum_of_lanes(sums[place]);
}

/* Over a range of [item][strip of points]. */
static int weigh_strips(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct weighing *weighing = context;
    int64_t strips = pieces_of(weighing->blend->points, STRIP);
    for (int64_t i = begin; i < end; i++)
        weigh_strip(weighing, i / strips, i % strips * STRIP);
    return O3L_OK;
}

int VARIANT(find_weight_gradients)(o3l_call *call, const struct blend *blend, const void *gradient)
{
    int64_t length = pieces_of(blend->nodes, LANES) * LANES, slabs = slab_count(blend);
    struct weighing weighing = {blend, gradient, o3l_scratch(call, slabs * length, sizeof(vec)),
                                length};
    if (!weighing.tables ||
        o3l_parallel_for(call, slabs * pieces_of(blend->nodes, STRIP),
                         VALUES_PER_TASK / LANES / STRIP, fill_tables, &weighing))
        return O3L_FAILED;
    return o3l_parallel_for(call, blend->items * pieces_of(blend->points, STRIP),
                            VALUES_PER_TASK / STRIP / (blend->channels + LANES) + 1, weigh_strips,
                            &weighing);
}
