/* Boruvka's method. In each round every component hooks onto another by its lightest edge, and the
 * edges within components are dropped. An edge's place breaks ties, so the only cycles are pairs
 * that chose the same edge. */
#include "spanning_forest.h"

#include <stdbool.h>

enum { VERTICES_PER_TASK = 1 << 14 };
#define NO_EDGE UINT64_MAX
#define READ(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define WRITE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

struct round {
    struct graph graph;
    int64_t *starts;            /* the place of each list's first edge */
    _Atomic uint64_t *lightest; /* for each component: weight and place */
};

static int start_vertices(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct round round = *(const struct round *)context;
    for (int64_t vertex = begin; vertex < end; vertex++) {
        WRITE(round.graph.links[vertex], (uint32_t)vertex << 1);
        WRITE(round.lightest[vertex], NO_EDGE);
        if (round.graph.tags)
            round.graph.tags[vertex] = NO_TAG;
    }
    return O3L_OK;
}

static inline void lower(_Atomic uint64_t *slot, uint64_t key, bool is_shared)
{
    uint64_t held = READ(*slot);
    if (!is_shared)
        WRITE(*slot, key < held ? key : held);
    else
        while (key < held && !atomic_compare_exchange_weak(slot, &held, key)) {
        }
}

/* Moves the edges to the roots of their ends, drops the loops, and offers the rest. */
static inline void offer_list(struct round round, int64_t number, bool is_shared)
{
    struct edge_list *list = &round.graph.lists[number];
    struct edge *edges = list->edges;
    int64_t kept = 0;
    for (int64_t i = 0, count = list->count; i < count; i++) {
        struct edge edge = edges[i];
        uint32_t a = READ(round.graph.links[edge.ends[0]]),
                 b = READ(round.graph.links[edge.ends[1]]);
        edges[kept] = (struct edge){{a >> 1, b >> 1}, edge.weight ^ ((a ^ b) & 1), edge.tag};
        kept += (a ^ b) > 1;
    }
    list->count = kept;
    /* Edges come in rows with the same first end, which is offered only the lightest of each. */
    uint64_t place = (uint64_t)round.starts[number];
    for (int64_t i = 0; i < kept;) {
        uint32_t first = edges[i].ends[0];
        uint64_t least = NO_EDGE;
        for (; i < kept && edges[i].ends[0] == first; i++) {
            uint64_t key = (uint64_t)(edges[i].weight >> 1) << 32 | (place + (uint64_t)i);
            least = key < least ? key : least;
            lower(&round.lightest[edges[i].ends[1]], key, is_shared);
        }
        lower(&round.lightest[first], least, is_shared);
    }
}

static int offer_edges(o3l_call *call, void *context, int64_t list, int64_t end)
{
    (void)call, (void)end;
    const struct round *round = context;
    if (round->graph.list_count > 1)
        offer_list(*round, list, true);
    else
        offer_list(*round, list, false);
    return O3L_OK;
}

static int hook_components(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct round round = *(const struct round *)context;
    for (int64_t vertex = begin; vertex < end; vertex++) {
        uint64_t key = READ(round.lightest[vertex]);
        if (key == NO_EDGE)
            continue;
        int64_t place = (uint32_t)key,
                list = o3l_row_of(round.starts, round.graph.list_count, place);
        struct edge edge = round.graph.lists[list].edges[place - round.starts[list]];
        uint32_t other = edge.ends[0] ^ edge.ends[1] ^ (uint32_t)vertex;
        if (vertex < other && READ(round.lightest[other]) == key)
            continue;
        WRITE(round.graph.links[vertex], other << 1 | (edge.weight & 1));
        if (round.graph.tags)
            round.graph.tags[vertex] = edge.tag;
    }
    return O3L_OK;
}

/* Links a vertex and its ancestors to their root. Tasks that meet write the same values. */
static inline void link_to_root(_Atomic uint32_t *links, uint32_t vertex)
{
    uint32_t final = vertex << 1;
    for (uint32_t link; (link = READ(links[final >> 1])) >> 1 != final >> 1;)
        final = link ^ (final & 1);
    for (uint32_t link; (link = READ(links[vertex])) >> 1 != final >> 1; vertex = link >> 1) {
        WRITE(links[vertex], final);
        final ^= link & 1;
    }
}

static int flatten_hooked(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct round round = *(const struct round *)context;
    (void)call;
    for (int64_t vertex = begin; vertex < end; vertex++)
        if (READ(round.lightest[vertex]) != NO_EDGE) {
            WRITE(round.lightest[vertex], NO_EDGE);
            link_to_root(round.graph.links, (uint32_t)vertex);
        }
    return O3L_OK;
}

static int flatten_all(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    for (int64_t vertex = begin; vertex < end; vertex++)
        link_to_root(((const struct round *)context)->graph.links, (uint32_t)vertex);
    return O3L_OK;
}

static int64_t place_lists(const struct round *round)
{
    round->starts[0] = 0;
    for (int64_t list = 0; list < round->graph.list_count; list++)
        round->starts[list + 1] = round->starts[list] + round->graph.lists[list].count;
    return round->starts[round->graph.list_count];
}

int find_spanning_forest(o3l_call *call, const struct graph *graph)
{
    int64_t mark = o3l_mark(call), vertices = graph->vertex_count, edges;
    struct round round = {*graph, o3l_scratch(call, graph->list_count + 1, sizeof(int64_t)),
                          o3l_scratch(call, vertices, sizeof(uint64_t))};
    if (!round.starts || !round.lightest ||
        o3l_parallel_for(call, vertices, VERTICES_PER_TASK, start_vertices, &round))
        return O3L_FAILED;
    while ((edges = place_lists(&round))) {
        if (edges > UINT32_MAX)
            return o3l_fail(call, O3L_BAD_VALUE, "k is too large: the graph has over 2^32 edges");
        if (o3l_parallel_for(call, graph->list_count, 1, offer_edges, &round) ||
            o3l_parallel_for(call, vertices, VERTICES_PER_TASK, hook_components, &round) ||
            o3l_parallel_for(call, vertices, VERTICES_PER_TASK, flatten_hooked, &round))
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return o3l_parallel_for(call, vertices, VERTICES_PER_TASK, flatten_all, &round);
}
