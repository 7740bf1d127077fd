#include "split.h"

enum { SAMPLES = 15, ON_STACK = 1024, POLL_ABOVE = 1 << 18 };

void VARIANT(node_fit)(const struct forest *forest, struct node *node)
{
    int64_t count = node->count, dims = forest->dims;
    for (int64_t axis = 0; axis < dims; axis++) {
        const real *values = forest_column(forest, axis) + node->begin;
        vec low = count < LANES ? choose(first_lanes(count), load(values), splat(values[0]))
                                : load(values + count - LANES);
        vec high = low;
        for (int64_t i = 0; i + LANES < count; i += LANES) {
            low = minimum(low, load(values + i));
            high = maximum(high, load(values + i));
        }
        node->box[axis] = lowest(low);
        node->box[dims + axis] = highest(high);
    }
    node->box[2 * dims] = 0;
    node->lowest_index = (int32_t)forest->indices[node->begin];
}

static real sample_median(const real *values, int64_t count)
{
    real sorted[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        real value = values[(2 * i + 1) * count / (2 * (int64_t)SAMPLES)];
        int place = i;
        for (; place > 0 && sorted[place - 1] > value; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = value;
    }
    return sorted[SAMPLES / 2];
}

/* A run is read in whole vectors, the last of which ends with the run and so repeats some lanes.
 * Then nothing is written outside the run, where another thread may be at work. */
struct sides {
    int64_t count, whole_vectors, left_count;
    uint16_t *left; /* of each whole vector */
    lane_set last_left, last_right;
};

static void find_sides(struct sides *sides, const real *values, real pivot)
{
    int64_t left_count = 0;
    for (int64_t v = 0; v < sides->whole_vectors; v++) {
        lane_set left = lanes_at_most(load(values + v * LANES), splat(pivot));
        sides->left[v] = (uint16_t)left;
        left_count += lane_count(left);
    }
    lane_set fresh = ALL_LANES & ~lanes_below((sides->whole_vectors + 1) * LANES - sides->count);
    sides->last_left = fresh & lanes_at_most(load(values + sides->count - LANES), splat(pivot));
    sides->last_right = fresh & ~sides->last_left;
    sides->left_count = left_count + lane_count(sides->last_left);
}

ALWAYS_INLINE void pack_side(real *to, const real *values, struct sides sides, lane_set flip,
                             lane_set last)
{
    for (int64_t v = 0; v < sides.whole_vectors; v++) {
        lane_set lanes = sides.left[v] ^ flip;
        store_packed(to, load(values + v * LANES), lanes);
        to += lane_count(lanes);
    }
    store_packed(to, load(values + sides.count - LANES), last);
}

static void partition_column(real *values, struct sides sides, real *spare)
{
    pack_side(spare, values, sides, 0, sides.last_left);
    pack_side(spare + sides.left_count, values, sides, ALL_LANES, sides.last_right);
    memcpy(values, spare, (size_t)sides.count * sizeof(real));
}

/* Moves the points at or below the pivot to the front, and tells how many they are. */
static int partition(o3l_call *call, const struct forest *forest, const struct node *node,
                     int64_t axis, real pivot, int64_t *left_count)
{
    real spare_on_stack[ON_STACK + LANES], *spare = spare_on_stack;
    uint16_t left_on_stack[ON_STACK / LANES];
    struct sides sides = {
        .count = node->count, .whole_vectors = (node->count - 1) / LANES, .left = left_on_stack};
    bool is_large = sides.count > ON_STACK;
    int64_t mark = is_large ? o3l_mark(call) : 0;
    if (is_large && (!(spare = o3l_scratch(call, sides.count + LANES, sizeof(real))) ||
                     !(sides.left = o3l_scratch(call, sides.whole_vectors, sizeof(uint16_t)))))
        return O3L_FAILED;
    find_sides(&sides, forest_column(forest, axis) + node->begin, pivot);
    /* The indices lie where one more column would. */
    for (int64_t column = 0; column <= forest->dims; column++) {
        if (sides.count > POLL_ABOVE && o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
        partition_column(forest_column(forest, column) + node->begin, sides, spare);
    }
    if (is_large)
        o3l_release(call, mark);
    *left_count = sides.left_count;
    return O3L_OK;
}

int VARIANT(node_split)(o3l_call *call, const struct forest *forest, struct node *node,
                        enum split_rule rule)
{
    const real *low = node->box, *high = node->box + forest->dims;
    int64_t axis = 0, left_count = 0;
    real widest = high[0] - low[0];
    for (int64_t other = 1; other < forest->dims; other++) {
        real width = high[other] - low[other];
        axis = width > widest ? other : axis;
        widest = width > widest ? width : widest;
    }
    if (rule != IN_HALVES && widest > 0) {
        real pivot = rule == AT_MEDIAN
                         ? sample_median(forest_column(forest, axis) + node->begin, node->count)
                         : low[axis] / 2 + high[axis] / 2;
        if (pivot >= high[axis])
            pivot = next_real(high[axis], low[axis]);
        if (partition(call, forest, node, axis, pivot, &left_count) != O3L_OK)
            return O3L_FAILED;
    }
    if (left_count == 0 || left_count == node->count)
        left_count = node->count / 2;

    struct node *left = node->children, *right = second_child(node, forest->dims);
    left->children = right->children = NULL;
    left->begin = node->begin;
    left->count = (int32_t)left_count;
    right->begin = left->begin + left->count;
    right->count = node->count - left->count;
    VARIANT(node_fit)(forest, left);
    VARIANT(node_fit)(forest, right);
    return O3L_OK;
}
