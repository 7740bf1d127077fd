/* A part of a leaf is halved along its widest axis. Each point gets a key of 16 bits,
 *
 *     15                     7 6              0
 *     | place along the axis  | position      |
 *
 * so that no two are equal, and its rank is the number of keys below its own. Comparing all pairs
 * has no branch, and at this size beats any selection. */
#include "blocks.h"

enum { POSITION_BITS = 7, LAST_PLACE = (1 << (16 - POSITION_BITS)) - 1 };
enum {
    COLUMNS = DIMS + 1,
    HALF_ROOM = BLOCKED_LEAF_SIZE / 2 + MOST_LANES,
    POINTS_PER_TASK = 1 << 12
};

/* One vector of keys comes from several of coordinates, each in its own 16 bits of every lane. */
typedef int16_t keys __attribute__((vector_size(VEC_BYTES)));
enum { SOURCES = REAL_BYTES / 2, KEY_COUNT = SOURCES * LANES };

/* Added to a small number, this leaves the nearest integer in the low bits. */
#define ROUNDER ((real)(REAL_BYTES == 4 ? 0x1p23 : 0x1p52))

/* The columns of some points, and then their indices. A vector may be read past any of them. */
struct part {
    const real *columns;
    int64_t stride;
    int count;
};

/* Where the next block goes. */
struct destination {
    real *columns, *box;
    int64_t stride;
};

ALWAYS_INLINE void fit_part(struct part part, real *box, int64_t box_stride)
{
    int last = (part.count - 1) / LANES * LANES;
    ivec used = first_lanes(part.count - last);
    vec low[DIMS], high[DIMS];
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
        const real *values = part.columns + axis * part.stride;
        low[axis] = high[axis] = choose(used, load(values + last), splat(values[0]));
    }
    for (int i = 0; i < last; i += LANES)
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
            vec values = load(part.columns + axis * part.stride + i);
            low[axis] = minimum(low[axis], values);
            high[axis] = maximum(high[axis], values);
        }
    UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
        box[axis * box_stride] = lowest(low[axis]);
        box[(DIMS + axis) * box_stride] = highest(high[axis]);
    }
}

ALWAYS_INLINE void make_keys(struct part part, const real *box, keys *all)
{
    int axis = box[DIMS + 1] - box[1] > box[DIMS] - box[0];
    axis = box[DIMS + 2] - box[2] > box[DIMS + axis] - box[axis] ? 2 : axis;
    const real *values = part.columns + axis * part.stride;
    real low = box[axis], scale = LAST_PLACE / (box[DIMS + axis] - low);
    for (int first = 0; first < part.count; first += KEY_COUNT) {
        uvec joined = {0};
        UNROLLED_FOR (int source = 0; source < SOURCES; source++) {
            int i = first + source * LANES;
            ivec positions = lane_numbers() + i;
            vec places = (load(values + (i < part.count ? i : 0)) - low) * scale;
            uvec key = (uvec)(clamp(places, splat(0), splat(LAST_PLACE)) + ROUNDER)
                           << POSITION_BITS |
                       (uvec)positions | (uvec)above(positions, splat_int(part.count - 1));
            joined |= (key & 0xffff) << 16 * source;
        }
        all[first / KEY_COUNT] = (keys)joined ^ INT16_MIN; /* They are compared with signs. */
    }
}

ALWAYS_INLINE keys ranks_of(keys own, const keys *all, int count)
{
    keys ranks[2] = {0};
    for (int first = 0; first < count; first += KEY_COUNT)
        UNROLLED_FOR (int i = 0; i < KEY_COUNT; i++) {
            int16_t other;
            memcpy(&other, (const int16_t *)all + first + i, sizeof other);
            ranks[i % 2] -= own > other;
        }
    return ranks[0] + ranks[1];
}

/* A stable partition, with the `left_count` lowest ranks on the left. */
ALWAYS_INLINE void halve(struct part part, const real *box, int left_count,
                         real halves[2][COLUMNS][HALF_ROOM])
{
    keys all[BLOCKED_LEAF_SIZE / KEY_COUNT];
    make_keys(part, box, all);
    int64_t left = 0, right = 0;
    for (int first = 0; first < part.count; first += KEY_COUNT) {
        uvec is_left =
            (uvec)(ranks_of(all[first / KEY_COUNT], all, part.count) < (int16_t)left_count);
        UNROLLED_FOR (int source = 0; source < SOURCES; source++) {
            int i = first + source * LANES;
            ivec mask = (ivec)(is_left << 16 * (SOURCES - 1 - source));
            lane_set to_left = lanes_of(mask >> (8 * REAL_BYTES - 1));
            lane_set to_right = ~to_left & lanes_below(larger(part.count - i, 0));
            UNROLLED_FOR (int column = 0; column < COLUMNS; column++) {
                vec values = load(part.columns + column * part.stride + (i < part.count ? i : 0));
                store_packed(halves[0][column] + left, values, to_left);
                store_packed(halves[1][column] + right, values, to_right);
            }
            left += lane_count(to_left);
            right += lane_count(to_right);
        }
    }
}

ALWAYS_INLINE void write_block(struct part block, struct destination *to)
{
    fit_part(block, to->box++, LEAF_BLOCKS);
    if (block.count == BLOCK_POINTS)
        UNROLLED_FOR (int column = 0; column < COLUMNS; column++)
            memmove(to->columns + column * to->stride, block.columns + column * block.stride,
                    BLOCK_POINTS * sizeof(real));
    else
        for (int i = 0; i < block.count; i++)
            UNROLLED_FOR (int column = 0; column < COLUMNS; column++)
                memmove(to->columns + column * to->stride + i,
                        block.columns + column * block.stride + i, sizeof(real));
    to->columns += BLOCK_POINTS;
}

/* NOLINTNEXTLINE(misc-no-recursion): four calls deep at most. */
static void arrange_part(struct part part, const real *box, struct destination *to)
{
    _Alignas(64) real halves[2][COLUMNS][HALF_ROOM];
    int left_count = (part.count + BLOCK_POINTS - 1) / (2 * BLOCK_POINTS) * BLOCK_POINTS;
    halve(part, box, left_count, halves);
    struct part sides[] = {{halves[0][0], HALF_ROOM, left_count},
                           {halves[1][0], HALF_ROOM, part.count - left_count}};
    UNROLLED_FOR (int side = 0; side < 2; side++) {
        real side_box[2 * DIMS];
        if (sides[side].count <= BLOCK_POINTS) {
            write_block(sides[side], to);
        } else {
            fit_part(sides[side], side_box, 1);
            arrange_part(sides[side], side_box, to);
        }
    }
}

struct arrangement {
    const struct forest *from;
    real *columns;
    struct block_boxes *boxes;
};

static void arrange_leaf(const struct arrangement *job, const struct node *leaf)
{
    struct block_boxes *boxes = memset(&job->boxes[leaf->leaf_number], 0, sizeof *boxes);
    struct part part = {job->from->columns + leaf->begin, job->from->stride, leaf->count};
    struct destination to = {job->columns + leaf->begin, boxes->rows[0], part.stride};
    if (leaf->count > BLOCK_POINTS)
        arrange_part(part, leaf->box, &to);
    else
        write_block(part, &to);
}

/* The leaves that begin in a range of positions.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static void arrange_below(const struct arrangement *job, const struct node *node, int64_t begin,
                          int64_t end)
{
    if (node->begin >= end || node->begin + node->count <= begin || !node->count)
        return;
    if (node->children) {
        arrange_below(job, node->children, begin, end);
        arrange_below(job, second_child(node, DIMS), begin, end);
    } else if (node->begin >= begin) {
        arrange_leaf(job, node);
    }
}

static int arrange_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct arrangement *job = context;
    const struct forest *forest = job->from;
    int64_t tree = 0;
    for (int64_t above = forest->tree_count; above - tree > 1;) {
        int64_t middle = (tree + above) / 2;
        *(forest_root(forest, middle)->begin <= begin ? &tree : &above) = middle;
    }
    for (; tree < forest->tree_count && forest_root(forest, tree)->begin < end; tree++) {
        const struct node *root = forest_root(forest, tree);
        arrange_below(job, root, begin, end);
        /* What lies between the trees is read too, as the end of a vector. */
        int64_t gap = larger(begin, root->begin + root->count);
        int64_t gap_end = tree + 1 < forest->tree_count
                              ? smaller(end, forest_root(forest, tree + 1)->begin)
                              : end;
        for (int64_t column = 0;
             job->columns != forest->columns && gap < gap_end && column < COLUMNS; column++)
            memcpy(job->columns + column * forest->stride + gap,
                   forest_column(forest, column) + gap, (size_t)(gap_end - gap) * sizeof(real));
    }
    return O3L_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static void number_below(struct forest *forest, struct node *node)
{
    for (; node->children; node = second_child(node, DIMS))
        number_below(forest, node->children);
    node->leaf_number = (int32_t)forest->leaf_count++;
}

void VARIANT(number_leaves)(struct forest *forest)
{
    forest->leaf_count = 0;
    for (int64_t tree = 0; tree < forest->tree_count; tree++)
        if (forest_root(forest, tree)->count)
            number_below(forest, forest_root(forest, tree));
}

int VARIANT(arrange_blocks)(o3l_call *call, struct forest *forest, bool in_place)
{
    struct arrangement job = {
        .from = forest,
        .columns =
            in_place ? forest->columns : o3l_scratch(call, COLUMNS, forest->stride * REAL_BYTES),
        .boxes = o3l_scratch(call, forest->leaf_count, sizeof *job.boxes)};
    if (!job.columns || !job.boxes ||
        o3l_parallel_for(call, forest->stride, POINTS_PER_TASK, arrange_range, &job))
        return O3L_FAILED;
    forest->columns = job.columns;
    forest->indices = (lane_int *)forest_column(forest, DIMS);
    forest->block_boxes = job.boxes;
    return O3L_OK;
}
