/* Quickhull. An open edge has the points that lie outside it. The furthest of those is a vertex,
 * and divides the edge in two; the points inside the new triangle drop out. */
#if REAL_BYTES == 8
#include "hull.h"

#include "core/simd/simd.h"

/* The edges form a stack, and so do their points: the top edge's come last. */
struct edge {
    struct point2 from, to, furthest;
    int64_t count;
};

/* Collects the points outside one edge. */
struct side {
    struct point2 from, direction;
    double *x, *y;
    int64_t count;
    vec best, best_x, best_y, best_places;
};

ALWAYS_INLINE struct side start_side(struct point2 from, struct point2 to, double *x, double *y)
{
    double dx = to.x - from.x, dy = to.y - from.y, length = fabs(dx) + fabs(dy);
    return (struct side){.from = from, .direction = {dx / length, dy / length}, .x = x, .y = y};
}

ALWAYS_INLINE lane_set take_outside(struct side *side, vec x, vec y, vec places, lane_set lanes,
                                    double tolerance)
{
    vec outward = (x - side->from.x) * side->direction.y - (y - side->from.y) * side->direction.x;
    lanes &= lanes_of(outward > tolerance);
    ivec better = mask_of(lanes) & (outward > side->best);
    side->best = choose(better, outward, side->best);
    side->best_x = choose(better, x, side->best_x);
    side->best_y = choose(better, y, side->best_y);
    side->best_places = choose(better, places, side->best_places);
    store_packed(side->x + side->count, x, lanes);
    store_packed(side->y + side->count, y, lanes);
    side->count += lane_count(lanes);
    return lanes;
}

/* Ties go to the first point, so the hull is the same for every vector width. */
ALWAYS_INLINE struct edge finish_side(const struct side *side, struct point2 to)
{
    struct edge edge = {.from = side->from, .to = to, .count = side->count};
    if (side->count) {
        vec places = choose(side->best == highest(side->best), side->best_places, splat(INFINITY));
        int lane = __builtin_ctz(lanes_at_most(places, splat(lowest(places))));
        edge.furthest = (struct point2){side->best_x[lane], side->best_y[lane]};
    }
    return edge;
}

/* Replaces the top edge, whose points start at `begin`, by its second half and then its first. */
static void divide_edge(const struct hull *hull, struct edge *top, int64_t begin, double *spare)
{
    struct edge edge = *top;
    double *x = hull->x + begin, *y = hull->y + begin;
    struct side first = start_side(edge.from, edge.furthest, spare, spare + edge.count + LANES);
    struct side second = start_side(edge.furthest, edge.to, x, y);
    vec places = __builtin_convertvector(lane_numbers(), vec);
    for (int64_t i = 0; i < edge.count; i += LANES, places += (double)LANES) {
        vec some_x = load(x + i), some_y = load(y + i);
        /* The vertex itself always drops out, so each division makes progress. */
        lane_set lanes = lanes_below(edge.count - i) &
                         lanes_of((some_x != edge.furthest.x) | (some_y != edge.furthest.y));
        lanes &= ~take_outside(&first, some_x, some_y, places, lanes, hull->tolerance);
        take_outside(&second, some_x, some_y, places, lanes, hull->tolerance);
    }
    memcpy(x + second.count, first.x, (size_t)first.count * sizeof *x);
    memcpy(y + second.count, first.y, (size_t)first.count * sizeof *y);
    top[0] = finish_side(&second, edge.to);
    top[1] = finish_side(&first, edge.furthest);
}

int VARIANT(find_hull)(o3l_call *call, struct hull *hull)
{
    /* The area outside an edge falls by half or more with each division, down to the tolerance. */
    enum { MOST_EDGES = 256 };
    struct edge stack[MOST_EDGES];
    double *spare = o3l_scratch(call, hull->count + HULL_PADDING, 2 * sizeof *spare);
    if (!spare || !(hull->vertices = o3l_scratch(call, hull->count + 1, sizeof(struct point2))))
        return O3L_FAILED;
    stack[0] = (struct edge){hull->first, hull->first, hull->last, hull->count};
    hull->vertex_count = 0;
    for (int64_t height = 1, end = hull->count; height > 0;) {
        struct edge *top = &stack[height - 1];
        int64_t count = top->count;
        end -= count;
        if (!count || height == MOST_EDGES) {
            hull->vertices[hull->vertex_count++] = top->from;
            height--;
            continue;
        }
        divide_edge(hull, top, end, spare);
        end += top[0].count + top[1].count;
        height++;
        if (o3l_poll_after(call, hull->work, count) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}
#endif
