/* The points get a tree that is only as deep as the number of boxes repays. A box marks its points
 * in a bit set, and reading that back puts them in ascending order. */
#include "inside.h"

#include "core/even_splits.h"
#include "core/integers.h"
#include "core/result_size.h"
#include "core/tree/distance.h"
#include "marks.h"

enum {
    BOXES_PER_LEAF = 6, /* Splitting a leaf costs about as much as scanning it for this many. */
    LEAST_LEAF_SIZE = 128,
    POINTS_PER_TASK = 1 << 19,
    BOXES_PER_TASK = 1 << 12,
    BYTES_PER_TASK = 1 << 21,
    COPY_BYTES = 1 << 14,
    LOOK_AHEAD = 8,
    /* With so many points and boxes, the cache repays visiting the boxes in spatial order. */
    MANY_POINTS = 1 << 16,
    BOXES_PER_CLUSTER = 1 << 10
};

/* A box in the dtype in which points are tested. */
struct region {
    struct bounds bounds;
    real x, y, z, cos, sin, half_length, half_width, low, high;
};

struct finder {
    const struct scene *scene;
    int y_axis, z_axis; /* The axes of the points that are a box's y and z. */
    struct forest forest;
    int64_t box_count, grain;
    const lane_int *order;  /* in which to visit the boxes, or NULL for their own */
    struct region *regions; /* in that order */
    struct marks *marks;    /* of each worker */
    struct result_size size;
    struct box_rows *rows;
    const struct pooling *pooling;
    uint32_t *owners;
};

static int64_t box_number(const struct finder *finder, int64_t turn)
{
    return finder->order ? finder->order[turn] : turn;
}

static double greatest_below(double limit)
{
    volatile real rounded = (real)limit; /* GCC 12 drops a vectorised round trip through float. */
    return rounded < limit ? rounded : next_real(rounded, -INFINITY);
}

static int read_regions(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct finder *finder = context;
    const struct scene *scene = finder->scene;
    for (int64_t i = begin; i < end; i++) {
        if (finder->order && i + LOOK_AHEAD < end) {
            const real *later = (const real *)scene->boxes->data +
                                (int64_t)finder->order[i + LOOK_AHEAD] * scene->boxes->shape[1];
            __builtin_prefetch(later);
            __builtin_prefetch(later + scene->boxes->shape[1] - 1);
        }
        struct box box = box_at(scene->boxes, scene->layout, box_number(finder, i));
        box.half_length += scene->margin;
        box.half_width += scene->margin;
        if (scene->open_sides) {
            box.half_length = greatest_below(box.half_length);
            box.half_width = greatest_below(box.half_width);
        } else {
            box.below += scene->margin;
            box.above += scene->margin;
        }
        struct region *region = &finder->regions[i];
        *region = (struct region){.x = (real)box.x,
                                  .y = (real)box.y,
                                  .z = (real)box.z,
                                  .cos = (real)box.cos,
                                  .sin = (real)box.sin,
                                  .half_length = (real)box.half_length,
                                  .half_width = (real)box.half_width,
                                  .low = (real)-box.below,
                                  .high = (real)box.above};
        if (scene->open_sides && box.below == 0)
            box.below = 1; /* so that it does not count as empty */
        region->bounds = bounds_of(&box);
    }
    return O3L_OK;
}

static int copy_centers(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct finder *finder = context;
    const real *boxes = finder->scene->boxes->data;
    real *centers = (real *)finder->regions;
    for (int64_t i = begin; i < end; i++)
        memcpy(centers + i * DIMS, boxes + i * finder->scene->boxes->shape[1], DIMS * sizeof(real));
    return O3L_OK;
}

/* The order of a tree of the centres, unless that leaves some out. */
static int order_boxes(o3l_call *call, struct finder *finder)
{
    int64_t splits[] = {0, finder->box_count};
    struct cloud centers = {
        .points = (real *)finder->regions, .splits = splits, .dims = DIMS, .tree_count = 1};
    struct forest forest;
    if (o3l_parallel_for(call, finder->box_count, BOXES_PER_TASK, copy_centers, finder) != O3L_OK ||
        VARIANT(forest_build)(call, &forest, centers, BOXES_PER_CLUSTER) != O3L_OK)
        return O3L_FAILED;
    finder->order = forest_root(&forest, 0)->count == finder->box_count ? forest.indices : NULL;
    return O3L_OK;
}

static int start_finder(o3l_call *call, struct finder *finder)
{
    const struct scene *scene = finder->scene;
    finder->y_axis = scene->layout == DETECTOR ? 1 : 2;
    finder->z_axis = scene->layout == DETECTOR ? 2 : 1;
    finder->box_count = scene->item_count * scene->boxes_per_item;
    finder->regions = o3l_scratch(call, finder->box_count, sizeof(struct region));
    finder->marks = o3l_scratch_zeroed(call, call->worker_count, sizeof(struct marks));
    struct cloud cloud = {.points = scene->points->data,
                          .splits = even_splits(call, scene->item_count, scene->points_per_item),
                          .dims = DIMS,
                          .tree_count = scene->item_count};
    if (!finder->regions || !finder->marks || !cloud.splits)
        return O3L_FAILED;
    int64_t leaf_size = larger(
        scene->points_per_item * BOXES_PER_LEAF / (scene->boxes_per_item + 1), LEAST_LEAF_SIZE);
    finder->grain = POINTS_PER_TASK / (leaf_size + 16 * (int64_t)LEAST_LEAF_SIZE) + 1;
    if (VARIANT(forest_build)(call, &finder->forest, cloud, leaf_size) != O3L_OK)
        return O3L_FAILED;
    if (scene->boxes->rank == 2 &&
        smaller(finder->box_count, scene->points_per_item) > MANY_POINTS &&
        finder->box_count <= INT32_MAX && order_boxes(call, finder) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, finder->box_count, BOXES_PER_TASK, read_regions, finder);
}

static const struct marks *own_marks(o3l_call *call, const struct finder *finder)
{
    struct marks *marks = &finder->marks[call->worker];
    if (!marks->points && marks_allocate(call, marks, finder->scene->points_per_item) != O3L_OK)
        return NULL;
    return marks;
}

/* What one box has found so far. */
struct found {
    int64_t count;
    int64_t origin;   /* the first point of the item */
    lane_int highest; /* of the first scene->most points, so no higher one is needed after them */
};

/* Counts a leaf's points in the region, and marks them if `marks` is given. */
ALWAYS_INLINE void scan_leaf(const struct finder *finder, const struct node *leaf,
                             struct region box, const struct marks *marks, struct found *found)
{
    enum { STAGED = 256 };
    const struct forest *forest = &finder->forest;
    const real *xs = forest->columns, *ys = forest_column(forest, finder->y_axis);
    const real *zs = forest_column(forest, finder->z_axis);
    const lane_int *indices = forest->indices;
    lane_int staged[STAGED + LANES];
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end;) {
        int64_t count = 0;
        for (int64_t stop = smaller(i + STAGED, end); i < stop; i += LANES) {
            vec dx = load(xs + i) - box.x, dy = load(ys + i) - box.y;
            lane_set in = lanes_of((absolute(dx * box.cos + dy * box.sin) <= box.half_length) &
                                   (absolute(dy * box.cos - dx * box.sin) <= box.half_width));
            vec dz = load(zs + i) - box.z;
            in &= lanes_of((dz >= box.low) & (dz <= box.high)) & lanes_below(end - i);
            if (marks)
                store_packed(staged + count, load(indices + i), in);
            count += lane_count(in);
        }
        if (marks && count) {
            struct marks set = *marks;
            for (int64_t j = 0, origin = found->origin; j < count; j++)
                marks_add(set, (uint64_t)(staged[j] - origin));
            if (found->count < finder->scene->most)
                found->highest = (lane_int)larger(found->highest, staged[count - 1]);
        }
        found->count += count;
        if (found->count >= finder->scene->most &&
            (!marks || i >= end || indices[i] > found->highest))
            return;
    }
}

enum coverage { NONE, SOME, ALL };

/* Of the sums a + b with each between its two values. NaN gives SOME. */
static enum coverage sum_coverage(real a0, real a1, real b0, real b1, real half)
{
    real least = (a0 < a1 ? a0 : a1) + (b0 < b1 ? b0 : b1);
    real most = (a0 < a1 ? a1 : a0) + (b0 < b1 ? b1 : b0);
    if (isnan(a0 + a1 + b0 + b1))
        return SOME;
    return least > half || most < -half ? NONE : least >= -half && most <= half ? ALL : SOME;
}

/* A node's corners go through the same roundings as a point, and rounding is monotonic, so NONE and
 * ALL are exact. */
ALWAYS_INLINE enum coverage coverage_of(const struct finder *finder, const struct node *node,
                                        const struct region *box)
{
    const real *low = node->box, *high = node->box + DIMS;
    int y = finder->y_axis, z = finder->z_axis;
    real z0 = low[z] - box->z, z1 = high[z] - box->z;
    if (!(low[0] <= box->bounds.x_high && high[0] >= box->bounds.x_low &&
          low[y] <= box->bounds.y_high && high[y] >= box->bounds.y_low && z0 <= box->high &&
          z1 >= box->low))
        return NONE;
    if (high[0] - low[0] > box->bounds.x_high - box->bounds.x_low)
        return SOME;
    real x0 = low[0] - box->x, x1 = high[0] - box->x, y0 = low[y] - box->y, y1 = high[y] - box->y;
    real c = box->cos, s = box->sin;
    enum coverage along = sum_coverage(x0 * c, x1 * c, y0 * s, y1 * s, box->half_length);
    enum coverage across = sum_coverage(y0 * c, y1 * c, -(x0 * s), -(x1 * s), box->half_width);
    if (along == NONE || across == NONE)
        return NONE;
    return along == ALL && across == ALL && z0 >= box->low && z1 <= box->high ? ALL : SOME;
}

/* The number of points that a box takes, or -1 once the call has failed. */
static int64_t find_inside(o3l_call *call, const struct finder *finder, int64_t turn,
                           const struct marks *marks, int64_t *work)
{
    const struct region *box = &finder->regions[turn];
    const struct node *root = forest_root(&finder->forest, turn / finder->scene->boxes_per_item);
    const struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top = root;
    top += root->count > 0;
    struct found found = {.origin = root->begin};
    while (top > stack) {
        const struct node *node = *--top;
        if (found.count >= finder->scene->most && (!marks || node->lowest_index > found.highest))
            continue;
        enum coverage coverage = coverage_of(finder, node, box);
        if (coverage == NONE)
            continue;
        if (coverage == ALL && !marks) {
            found.count += node->count;
        } else if (node->children) {
            const struct node *a = node->children, *b = second_child(node, DIMS);
            bool a_first = a->lowest_index < b->lowest_index;
            *top++ = a_first ? b : a;
            *top++ = a_first ? a : b;
        } else {
            if (marks)
                scan_leaf(finder, node, *box, marks, &found);
            else
                scan_leaf(finder, node, *box, NULL, &found);
            if (o3l_poll_after(call, work, node->count / 16 + 1) != O3L_OK)
                return -1;
        }
    }
    return smaller(found.count, finder->scene->most);
}

static int count_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct finder *finder = context;
    int64_t total = 0;
    for (int64_t turn = begin, work = 0; turn < end; turn++) {
        __builtin_prefetch(finder->rows->splits + box_number(finder, turn) + 1, 1);
        int64_t count = find_inside(call, finder, turn, NULL, &work);
        if (count < 0)
            return O3L_FAILED;
        total += finder->rows->splits[box_number(finder, turn) + 1] = count;
    }
    return result_size_add(call, &finder->size, total);
}

static int fill_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct finder *finder = context;
    const struct marks *marks = own_marks(call, finder);
    const int64_t *splits = finder->rows->splits;
    int64_t *indices = finder->rows->indices->data;
    if (!marks)
        return O3L_FAILED;
    for (int64_t turn = begin, work = 0; turn < end; turn++) {
        if (finder->order && turn + LOOK_AHEAD < end) {
            __builtin_prefetch(splits + finder->order[turn + LOOK_AHEAD]);
            __builtin_prefetch(indices + splits[finder->order[turn + LOOK_AHEAD / 2]], 1);
        }
        int64_t box = box_number(finder, turn), count = splits[box + 1] - splits[box];
        if (!count)
            continue;
        if (find_inside(call, finder, turn, marks, &work) < 0)
            return O3L_FAILED;
        marks_take(*marks, indices + splits[box], count);
    }
    return O3L_OK;
}

int VARIANT(list_inside)(o3l_call *call, const struct scene *scene, struct box_rows *rows)
{
    struct finder finder = {.scene = scene, .rows = rows, .size = {.entry_bytes = sizeof(int64_t)}};
    if (start_finder(call, &finder) != O3L_OK ||
        o3l_parallel_for(call, finder.box_count, finder.grain, count_rows, &finder) != O3L_OK)
        return O3L_FAILED;
    rows->splits[0] = 0;
    for (int64_t box = 0; box < finder.box_count; box++)
        rows->splits[box + 1] += rows->splits[box];
    int64_t total = rows->splits[finder.box_count];
    if (!(rows->indices = o3l_output_1d(call, rows->indices_result, O3L_I64, total)))
        return O3L_FAILED;
    int64_t grain =
        smaller(finder.grain, POINTS_PER_TASK / 4 / (total / (finder.box_count + 1) + 1) + 1);
    return o3l_parallel_for(call, finder.box_count, grain, fill_rows, &finder);
}

/* Threads lower an owner at once. Whichever comes last, the lowest stays. */
static int claim_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct finder *finder = context;
    int64_t points = finder->scene->points_per_item, boxes = finder->scene->boxes_per_item;
    const struct marks *marks = own_marks(call, finder);
    int64_t mark = o3l_mark(call), *indices = o3l_scratch(call, points, sizeof *indices);
    if (!marks || !indices)
        return O3L_FAILED;
    for (int64_t box = begin, work = 0; box < end; box++) {
        int64_t count = find_inside(call, finder, box, marks, &work);
        if (count < 0)
            return O3L_FAILED;
        marks_take(*marks, indices, count);
        uint32_t *owners = finder->owners + box / boxes * points, own = (uint32_t)(box % boxes);
        for (int64_t i = 0; i < count; i++) {
            uint32_t *owner = owners + indices[i], seen = __atomic_load_n(owner, __ATOMIC_RELAXED);
            while (own < seen && !__atomic_compare_exchange_n(owner, &seen, own, true,
                                                              __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            }
        }
    }
    o3l_release(call, mark);
    return O3L_OK;
}

static int disown(o3l_call *call, void *owners, int64_t begin, int64_t end)
{
    (void)call;
    memset((int32_t *)owners + begin, -1, (size_t)(end - begin) * sizeof(int32_t));
    return O3L_OK;
}

int VARIANT(find_owners)(o3l_call *call, const struct scene *scene, int32_t *owners)
{
    struct finder finder = {.scene = scene, .owners = (uint32_t *)owners};
    if (start_finder(call, &finder) ||
        o3l_parallel_for(call, scene->item_count * scene->points_per_item, POINTS_PER_TASK, disown,
                         owners))
        return O3L_FAILED;
    return o3l_parallel_for(call, finder.box_count, finder.grain, claim_points, &finder);
}

/* Repeats the first `period` values up to `total`, in copies that are long but stay in cache. */
static int repeat_values(o3l_call *call, real *values, int64_t period, int64_t total, int64_t *work)
{
    for (int64_t done = period; done < total;) {
        int64_t count = smaller(total - done, period);
        memcpy(values + done, values, (size_t)count * sizeof(real));
        done += count;
        if (period * REAL_BYTES < COPY_BYTES)
            period = done;
        if (o3l_poll_after(call, work, count / 16) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int pool_boxes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct finder *finder = context;
    const struct pooling *pooling = finder->pooling;
    int64_t samples = pooling->pooled->shape[2], width = pooling->pooled->shape[3];
    int64_t points = finder->scene->points_per_item, channels = width - DIMS, work = 0;
    const struct marks *marks = own_marks(call, finder);
    int64_t mark = o3l_mark(call);
    int64_t *indices = o3l_scratch(call, smaller(samples, points), sizeof *indices);
    if (!marks || !indices)
        return O3L_FAILED;
    for (int64_t box = begin; box < end; box++) {
        int64_t count = find_inside(call, finder, box, marks, &work);
        if (count < 0)
            return O3L_FAILED;
        marks_take(*marks, indices, count);
        pooling->flags[box] = !count;
        real *rows = (real *)pooling->pooled->data + box * samples * width;
        rows[0] = 0;
        for (int64_t i = 0, origin = box / finder->scene->boxes_per_item * points; i < count; i++) {
            int64_t point = origin + indices[i];
            memcpy(rows + i * width, (const real *)finder->scene->points->data + point * DIMS,
                   DIMS * sizeof(real));
            if (channels)
                memcpy(rows + i * width + DIMS,
                       (const real *)pooling->features->data + point * channels,
                       (size_t)channels * sizeof(real));
            if (o3l_poll_after(call, &work, width / 16 + 1) != O3L_OK)
                return O3L_FAILED;
        }
        if (repeat_values(call, rows, count ? count * width : 1, samples * width, &work) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int VARIANT(pool_inside)(o3l_call *call, const struct scene *scene, const struct pooling *pooling)
{
    struct finder finder = {.scene = scene, .pooling = pooling};
    if (start_finder(call, &finder) != O3L_OK)
        return O3L_FAILED;
    int64_t grain = BYTES_PER_TASK / (pooling->pooled->size / finder.box_count * REAL_BYTES) + 1;
    return o3l_parallel_for(call, finder.box_count, smaller(grain, finder.grain), pool_boxes,
                            &finder);
}
