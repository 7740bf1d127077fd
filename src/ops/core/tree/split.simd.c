#include "split.h"

#include "core/simd/arithmetic.h"

/* Most nodes are small, so the end of a loop costs as much as its body. Hence each loop serves
 * several columns. Where too few are left, one is served twice, which does no harm. */
enum { AXES_AT_ONCE = 3, COLUMNS_AT_ONCE = 4 };
enum { ON_STACK = 1024, HUGE_NODE = 1 << 16, POLL_STEP = 1 << 18 };

ALWAYS_INLINE int fit(o3l_call *call, const struct forest *forest, struct node *node, int64_t dims)
{
    int64_t count = node->count, work = 0;
    for (int64_t first = 0; first < dims; first += AXES_AT_ONCE) {
        int64_t axes[AXES_AT_ONCE];
        const real *values[AXES_AT_ONCE];
        vec low[AXES_AT_ONCE], high[AXES_AT_ONCE];
        ivec used = first_lanes(count < LANES ? count : LANES);
        for (int a = 0; a < AXES_AT_ONCE; a++) {
            axes[a] = first + a < dims ? first + a : first;
            values[a] = forest_column(forest, axes[a]) + node->begin;
            vec last = load(values[a] + (count < LANES ? 0 : count - LANES));
            low[a] = high[a] = choose(used, last, splat(values[a][0]));
        }
        for (int64_t i = 0; i + LANES < count; i += LANES)
            for (int a = 0; a < AXES_AT_ONCE; a++) {
                low[a] = minimum(low[a], load(values[a] + i));
                high[a] = maximum(high[a], load(values[a] + i));
            }
        for (int a = 0; a < AXES_AT_ONCE; a++) {
            node->box[axes[a]] = lowest(low[a]);
            node->box[dims + axes[a]] = highest(high[a]);
        }
        if (dims > AXES_AT_ONCE && o3l_poll_after(call, &work, count) != O3L_OK)
            return O3L_FAILED;
    }
    node->box[2 * dims] = 0;
    node->lowest_index = (int32_t)forest->indices[node->begin];
    return O3L_OK;
}

int VARIANT(node_fit)(o3l_call *call, const struct forest *forest, struct node *node)
{
    return forest->dims == 3 ? fit(call, forest, node, 3) : fit(call, forest, node, forest->dims);
}

real VARIANT(median_of)(real samples[MEDIAN_SAMPLES])
{
    for (int i = 1; i < MEDIAN_SAMPLES; i++) {
        real value = samples[i];
        int place = i;
        for (; place > 0 && samples[place - 1] > value; place--)
            samples[place] = samples[place - 1];
        samples[place] = value;
    }
    return samples[MEDIAN_SAMPLES / 2];
}

/* The left side is packed in place, and the right side into spare columns. */
struct sides {
    real *columns[COLUMNS_AT_ONCE], *spare;
    int64_t spare_stride, left, right;
};

struct slice {
    vec values[COLUMNS_AT_ONCE];
    lane_set left;
};

ALWAYS_INLINE struct slice load_slice(const struct sides *sides, const real *keys, real pivot,
                                      int64_t place)
{
    struct slice slice;
    slice.left = lanes_at_most(load(keys + place), splat(pivot));
    UNROLLED_FOR (int c = 0; c < COLUMNS_AT_ONCE; c++)
        slice.values[c] = load(sides->columns[c] + place);
    return slice;
}

ALWAYS_INLINE void distribute(struct sides *sides, struct slice slice, lane_set lanes)
{
    lane_set left = slice.left & lanes, right = lanes & ~left;
    UNROLLED_FOR (int c = 0; c < COLUMNS_AT_ONCE; c++) {
        store_packed(sides->columns[c] + sides->left, slice.values[c], left);
        store_packed(sides->spare + c * sides->spare_stride + sides->right, slice.values[c], right);
    }
    sides->left += lane_count(left);
    sides->right += lane_count(right);
}

/* In scanned order, most slices of a large node go to one side. */
ALWAYS_INLINE void distribute_whole(struct sides *sides, struct slice slice)
{
    if (slice.left != 0 && slice.left != ALL_LANES) {
        distribute(sides, slice, ALL_LANES);
        return;
    }
    UNROLLED_FOR (int c = 0; c < COLUMNS_AT_ONCE; c++)
        store(slice.left ? sides->columns[c] + sides->left
                         : sides->spare + c * sides->spare_stride + sides->right,
              slice.values[c]);
    sides->left += slice.left ? LANES : 0;
    sides->right += slice.left ? 0 : LANES;
}

ALWAYS_INLINE void move_right_side(const struct sides *sides, int64_t place)
{
    UNROLLED_FOR (int c = 0; c < COLUMNS_AT_ONCE; c++)
        store(sides->columns[c] + sides->left + place,
              load(sides->spare + c * sides->spare_stride + place));
}

/* For up to LANES points, where a whole vector would reach into another run. */
static int64_t partition_few(struct sides sides, int64_t count, const real *keys, real pivot)
{
    struct slice slice = load_slice(&sides, keys, pivot, 0);
    lane_set left = slice.left & lanes_below(count);
    for (int c = 0; c < COLUMNS_AT_ONCE; c++) {
        store_packed(sides.spare, slice.values[c], left);
        store_packed(sides.spare + lane_count(left), slice.values[c], ~left & ALL_LANES);
        store_first(sides.columns[c], load(sides.spare), count);
    }
    return lane_count(left);
}

/* The odd points go first. Then no store passes what has been read, or leaves the run, where
 * another thread may be at work. Gives the size of the left side, or -1 if the call has failed. */
ALWAYS_INLINE int64_t partition_columns(o3l_call *call, struct sides sides, int64_t count,
                                        const real *keys, real pivot)
{
    if (count <= LANES)
        return partition_few(sides, count, keys, pivot);
    int64_t odd = (count - 1) % LANES + 1;
    struct slice head = load_slice(&sides, keys, pivot, 0),
                 next = load_slice(&sides, keys, pivot, odd);
    distribute(&sides, head, lanes_below(odd));
    distribute(&sides, next, ALL_LANES);
    for (int64_t i = odd + LANES; i < count;) {
        for (int64_t stop = count - i < POLL_STEP ? count : i + POLL_STEP; i < stop; i += LANES)
            if (count > ON_STACK)
                distribute_whole(&sides, load_slice(&sides, keys, pivot, i));
            else
                distribute(&sides, load_slice(&sides, keys, pivot, i), ALL_LANES);
        if (i < count && o3l_poll(call) != O3L_OK)
            return -1;
    }
    if (sides.right < LANES) {
        UNROLLED_FOR (int c = 0; c < COLUMNS_AT_ONCE; c++)
            store_first(sides.columns[c] + sides.left, load(sides.spare + c * sides.spare_stride),
                        sides.right);
        return sides.left;
    }
    for (int64_t i = 0, last = sides.right - LANES; i < last;) {
        for (int64_t stop = last - i < POLL_STEP ? last : i + POLL_STEP; i < stop; i += LANES)
            move_right_side(&sides, i);
        if (i < last && o3l_poll(call) != O3L_OK)
            return -1;
    }
    move_right_side(&sides, sides.right - LANES);
    return sides.left;
}

static int64_t count_above(const real *keys, int64_t count, real pivot)
{
    int32_t total = 0;
    for (int64_t i = 0; i < count; i++)
        total += keys[i] > pivot;
    return total;
}

int VARIANT(partition_span)(o3l_call *call, const struct forest *forest, struct span span,
                            struct cut cut, int64_t *left_count)
{
    _Alignas(64) real on_stack[COLUMNS_AT_ONCE * (ON_STACK + 2 * MOST_LANES)];
    const real *keys = forest_column(forest, cut.axis) + span.begin;
    int64_t count = span.count;
    /* For a huge node, it pays to ask for no more memory than it needs. */
    int64_t most_right = count > HUGE_NODE ? count_above(keys, count, cut.pivot) : count;
    struct sides sides = {.spare = on_stack, .spare_stride = forest_stride(most_right)};
    bool is_large = count > ON_STACK;
    int64_t mark = is_large ? o3l_mark(call) : 0;
    if (is_large &&
        !(sides.spare = o3l_scratch(call, COLUMNS_AT_ONCE * sides.spare_stride, sizeof(real))))
        return O3L_FAILED;
    /* The indices lie where one more column would. The group with the keys must go last. */
    int64_t groups = forest->dims / COLUMNS_AT_ONCE + 1, group = cut.axis / COLUMNS_AT_ONCE;
    for (int64_t done = 0, work = 0; done < groups; done++) {
        group = group + 1 < groups ? group + 1 : 0;
        for (int c = 0; c < COLUMNS_AT_ONCE; c++) {
            int64_t column = group * COLUMNS_AT_ONCE + c;
            sides.columns[c] =
                forest_column(forest, column < forest->dims ? column : forest->dims) + span.begin;
        }
        if ((*left_count = partition_columns(call, sides, count, keys, cut.pivot)) < 0 ||
            o3l_poll_after(call, &work, count) != O3L_OK)
            return O3L_FAILED;
    }
    if (is_large)
        o3l_release(call, mark);
    return O3L_OK;
}
