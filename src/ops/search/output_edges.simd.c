#include "core/integers.h"
#include "core/segments/segments.h"
#include "core/simd/simd.h"
#include "graph.h"

enum { ENTRIES_PER_TASK = 1 << 15 };

struct edges {
    struct graph_rows rows;
    int64_t *splits, *neighbors, *queries;
};

static int count_edges(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct edges edges = *(struct edges *)context;
    for (int64_t query = begin; query < end; query++) {
        int32_t dropped = edges.rows.drop_same_index ? (int32_t)query : -1, count = 0;
        int64_t start = row_start(&edges.rows, query);
        int64_t stop = edges.rows.counts ? start + edges.rows.counts[query]
                                         : row_start(&edges.rows, query + 1);
        for (int64_t i = start; i < stop; i++)
            count += (edges.rows.indices[i] >= 0) & (edges.rows.indices[i] != dropped);
        edges.splits[query + 1] = smaller(count, edges.rows.most);
    }
    return O3L_OK;
}

static int write_edges(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct edges edges = *(struct edges *)context;
    for (int64_t query = begin; query < end; query++) {
        const int32_t *restrict row = edges.rows.indices + row_start(&edges.rows, query);
        int64_t start = edges.splits[query], count = edges.splits[query + 1] - start;
        int64_t *restrict neighbors = edges.neighbors + start;
        int64_t *restrict queries = edges.queries + start;
        int64_t before = edges.rows.drop_same_index ? 0 : count;
        while (before < count && row[before] != query)
            before++;
        for (int64_t i = 0; i < before; i++)
            neighbors[i] = row[i];
        for (int64_t i = before; i < count; i++)
            neighbors[i] = row[i + 1];
        for (int64_t i = 0; i < count; i++)
            queries[i] = query;
    }
    return O3L_OK;
}

int VARIANT(output_edges)(o3l_call *call, const struct graph_rows *rows, int result)
{
    int64_t count = rows->query_count;
    int64_t grain = ENTRIES_PER_TASK / (row_start(rows, count) / (count + 1) + 1) + 1;
    struct edges edges = {.rows = *rows, .splits = o3l_scratch(call, count + 1, sizeof(int64_t))};
    if (!edges.splits || o3l_parallel_for(call, count, grain, count_edges, &edges) != O3L_OK ||
        prefix_sum(call, edges.splits, count) != O3L_OK)
        return O3L_FAILED;
    int64_t total = edges.splits[count];
    o3l_array *output = o3l_output(call, result, O3L_I64, 2, (int64_t[]){2, total});
    if (!output)
        return O3L_FAILED;
    edges.neighbors = (int64_t *)output->data + (rows->query_first ? total : 0);
    edges.queries = (int64_t *)output->data + (rows->query_first ? 0 : total);
    return o3l_parallel_for(call, count, grain, write_edges, &edges);
}
