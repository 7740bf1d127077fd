/* In the order of the scores, each kept box walks the tree of boxes and removes those that it
 * suppresses. An IoU above t needs a shared area of t times that of either box, and the walk skips
 * each node and box that cannot give so much.
 *
 * Above a threshold of 1/2 the centres must be close too. A box B is its own reflection through its
 * centre, so the parts that A and B do not share are at least as large as the part of A outside its
 * own reflection there. Those parts are under (1 - t) / t of A. With B's centre at x, y in the
 * frame of A, that gives (1 - |x| / half_length) (1 - |y| / half_width) > 2 - 1 / t.
 *
 * The boxes that are still there come up in batches. With several threads, all of a batch walk at
 * once and only list whom they would remove, and then the lists of those that are kept are applied.
 */
#if REAL_BYTES == 8
#include "box_tree.h"
#include "clip.h"
#include "core/integers.h"
#include "envelope.h"

enum { REMOVED = -1 }; /* The size of a box that is kept or suppressed, or of a node of such. */
enum { LOOK_AHEAD = 4, RANKS_PER_POLL = 1 << 12 };
enum { SMALLEST_BATCH = 16, LEAST_SHARED_BATCH = 128, LARGEST_BATCH = 1 << 12, LEAST_BATCHES = 64 };
enum { CREDIT_PER_HIT = 2, WASTE_BEFORE_SIFTING = 64 };
enum { BOXES_PER_TASK = 16, LIST_ROOM = 1 << 12 /* of a task */ };

struct walker {
    struct box_tree *tree;
    double ratio;  /* a little under the root of the threshold */
    int32_t *list; /* NULL to remove boxes at once */
    int64_t listed, slender_work, work;
    int64_t wasted_clips; /* in this walk, less a credit for each that was not */
    bool sifts;           /* Set for good once a walk has wasted many. */
    struct pairs pairs;
};

struct candidate {
    int32_t row;
    struct place place;
    const int32_t *overlapping; /* Their positions, or NULL if it has yet to walk. */
    int32_t count;
};

struct batch {
    struct box_tree *tree;
    struct candidate *candidates;
    int32_t *lists;
    _Atomic int64_t slender_work;
};

static void start_walker(struct walker *walker, struct box_tree *tree, int32_t *list)
{
    walker->tree = tree;
    walker->ratio = 0.9999 * sqrt(tree->task->threshold);
    walker->list = list;
    walker->listed = walker->slender_work = walker->work = walker->pairs.count = 0;
    walker->wasted_clips = 0;
    walker->sifts = false;
    walker->pairs.a = walker->pairs.b = tree->boxes;
    walker->pairs.with_height = false;
}

static void remove_overlapping(struct walker *walker)
{
    struct pairs *pairs = &walker->pairs;
    const struct suppression *task = walker->tree->task;
    double *sizes = forest_column(&walker->tree->forest, SIZE);
    bool as_f32 = task->boxes->dtype == O3L_F32; /* to agree with the IoU that users see */
    VARIANT(clip_pairs)(pairs);
    for (int64_t i = 0; i < pairs->count; i++) {
        if (!((as_f32 ? (float)pairs->ious[i] : pairs->ious[i]) > task->threshold))
            continue;
        walker->wasted_clips -= 1 + CREDIT_PER_HIT;
        if (!walker->list)
            sizes[pairs->in_b[i]] = REMOVED;
        else if (walker->listed < LIST_ROOM)
            walker->list[walker->listed++] = (int32_t)pairs->in_b[i];
    }
    walker->wasted_clips += pairs->count;
    walker->sifts |= walker->wasted_clips > WASTE_BEFORE_SIFTING;
    pairs->count = 0;
}

/* Walks lower this as they pass, several at once. Whichever value one reads is a true bound. */
ALWAYS_INLINE double largest_size(const struct node *node)
{
    double size;
    __atomic_load(&node->box[AXES + SIZE], &size, __ATOMIC_RELAXED);
    return size;
}

/* Needless writes would pass the cache line between threads, but cost a lone walk less than a test.
 */
ALWAYS_INLINE void lower_largest_size(const struct walker *walker, struct node *node, double size)
{
    if (!walker->list || size < largest_size(node))
        __atomic_store(&node->box[AXES + SIZE], &size, __ATOMIC_RELAXED);
}

/* A kept box, and what it asks of those that it might suppress. */
struct kept {
    struct bounds bounds;
    struct bounds core;    /* Their bounds must reach this far in. It may be inside out. */
    struct bounds centres; /* Twice their centres must be in here. */
    double size, least_size, most_size;
    int32_t position;
    bool is_slender, sifts;
};

ALWAYS_INLINE struct kept kept_at(const struct walker *walker, int32_t position)
{
    const struct box_tree *tree = walker->tree;
    double ratio = walker->ratio;
    const double *key = tree->forest.columns + position;
    int64_t stride = tree->forest.stride;
    struct bounds own = {key[X_LOW * stride], key[Y_LOW * stride], key[X_HIGH * stride],
                         key[Y_HIGH * stride]};
    double size = key[SIZE * stride], least = ratio * size;
    double x = least * (least / (own.y_high - own.y_low));
    double y = least * (least / (own.x_high - own.x_low));
    double distance = fabs(own.x_low) + fabs(own.x_high) + fabs(own.y_low) + fabs(own.y_high);
    /* Within these limits, no product in the sifting overflows or vanishes. */
    bool sifts = walker->sifts && ratio > 0.1 && size > 1e-100 && distance < 1e100;
    struct bounds centres = {-INFINITY, -INFINITY, INFINITY, INFINITY};
    if (sifts && ratio * ratio > 0.5) {
        double reach = 1 / (ratio * ratio) - 1, slack = 16 * DBL_EPSILON * distance;
        double x_reach = reach * (own.x_high - own.x_low) + slack, x_sum = own.x_low + own.x_high;
        double y_reach = reach * (own.y_high - own.y_low) + slack, y_sum = own.y_low + own.y_high;
        centres =
            (struct bounds){x_sum - x_reach, y_sum - y_reach, x_sum + x_reach, y_sum + y_reach};
    }
    return (struct kept){.bounds = own,
                         .centres = centres,
                         .sifts = sifts,
                         .core = {own.x_low + x, own.y_low + y, own.x_high - x, own.y_high - y},
                         .size = size,
                         .least_size = least,
                         .most_size = size / ratio,
                         .position = position,
                         .is_slender = is_slender(&own, size)};
}

ALWAYS_INLINE bool may_suppress(const struct kept *kept, const struct node *node)
{
    const double *low = node->box, *high = node->box + AXES;
    if (kept->sifts && !((low[X_LOW] + low[X_HIGH] <= kept->centres.x_high) &
                         (high[X_LOW] + high[X_HIGH] >= kept->centres.x_low) &
                         (low[Y_LOW] + low[Y_HIGH] <= kept->centres.y_high) &
                         (high[Y_LOW] + high[Y_HIGH] >= kept->centres.y_low)))
        return false;
    return (low[X_LOW] <= kept->core.x_high) & (high[X_HIGH] >= kept->core.x_low) &
           (low[Y_LOW] <= kept->core.y_high) & (high[Y_HIGH] >= kept->core.y_low) &
           (low[SIZE] <= kept->most_size) & (largest_size(node) >= kept->least_size);
}

/* One box of each pair as the other sees it: its centre, and the sizes of both. */
struct view {
    vec x, y, own_length, own_width, length, width; /* The sizes are halves. */
};

/* The lanes that fail by the rule of the centres, or in which the box shares less than four times
 * `needed` even with the bounds of the other in its frame. */
ALWAYS_INLINE ivec falls_short(struct view view, vec cos, vec sin, vec needed, double closeness,
                               vec slack)
{
    vec x = absolute(view.x) - slack, y = absolute(view.y) - slack;
    vec x_reach = view.length * cos + view.width * sin + slack;
    vec y_reach = view.length * sin + view.width * cos + slack;
    vec along = minimum(minimum(view.own_length, x_reach), (view.own_length + x_reach - x) / 2);
    vec across = minimum(minimum(view.own_width, y_reach), (view.own_width + y_reach - y) / 2);
    vec room = maximum(view.own_length - x, splat(0)) * maximum(view.own_width - y, splat(0));
    return (along * across < needed) | (room < closeness * view.own_length * view.own_width);
}

/* Of the boxes from `first` on, those that may be suppressed, by tests far cheaper than a clip. */
ALWAYS_INLINE lane_set sift(const struct walker *walker, const struct box *own, int64_t first,
                            int64_t last)
{
    vec dx = {0}, dy = {0}, length = {0}, width = {0}, b_cos = {0}, b_sin = {0};
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
        const struct box *box = &walker->tree->boxes[smaller(first + lane, last)];
        dx[lane] = box->x;
        dy[lane] = box->y;
        length[lane] = box->half_length;
        width[lane] = box->half_width;
        b_cos[lane] = box->cos;
        b_sin[lane] = box->sin;
    }
    dx -= own->x;
    dy -= own->y;
    double threshold = walker->ratio * walker->ratio, closeness = 2 - 1 / threshold;
    vec own_length = splat(own->half_length), own_width = splat(own->half_width);
    vec cos = absolute(own->cos * b_cos + own->sin * b_sin);
    vec sin = absolute(own->cos * b_sin - own->sin * b_cos);
    vec needed = threshold / (1 + threshold) * (own_length * own_width + length * width);
    vec slack = 16 * DBL_EPSILON * (own_length + own_width + length + width);
    struct view from_own = {dx * own->cos + dy * own->sin,
                            dy * own->cos - dx * own->sin,
                            own_length,
                            own_width,
                            length,
                            width};
    struct view from_other = {
        dx * b_cos + dy * b_sin, dy * b_cos - dx * b_sin, length, width, own_length, own_width};
    /* Two strips that cross share the product of their widths over the sine. */
    vec strips = minimum(own_length, own_width) * minimum(length, width);
    ivec is_turned = (own_length < own_width) ^ (length < width);
    ivec fails = strips < needed * (choose(is_turned, cos, sin) - 4 * DBL_EPSILON);
    fails |= falls_short(from_own, cos, sin, needed, closeness, slack);
    fails |= falls_short(from_other, cos, sin, needed, closeness, slack);
    return lanes_of(~fails);
}

ALWAYS_INLINE void scan_leaf(struct walker *walker, struct kept kept, struct node *leaf)
{
    const double *keys = walker->tree->forest.columns;
    int64_t stride = walker->tree->forest.stride;
    vec ratio = splat(walker->ratio);
    lane_set remaining = 0;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end; i += LANES) {
        vec x = minimum(splat(kept.bounds.x_high), load(keys + X_HIGH * stride + i)) -
                maximum(splat(kept.bounds.x_low), load(keys + X_LOW * stride + i));
        vec y = minimum(splat(kept.bounds.y_high), load(keys + Y_HIGH * stride + i)) -
                maximum(splat(kept.bounds.y_low), load(keys + Y_LOW * stride + i));
        vec sizes = load(keys + SIZE * stride + i);
        vec needed = ratio * maximum(splat(kept.size), sizes);
        lane_set lanes = lanes_below(end - i) & lanes_at_most(splat(0), sizes);
        remaining |= lanes;
        lanes &= lanes_at_most(splat(0), minimum(x, y)) &
                 lanes_at_most(needed * needed, x * y + DBL_MIN) &
                 lanes_at_most(needed, minimum(splat(kept.size), sizes));
        if (kept.sifts) {
            vec x_sum = load(keys + X_LOW * stride + i) + load(keys + X_HIGH * stride + i);
            vec y_sum = load(keys + Y_LOW * stride + i) + load(keys + Y_HIGH * stride + i);
            lanes &= lanes_of((x_sum >= kept.centres.x_low) & (x_sum <= kept.centres.x_high) &
                              (y_sum >= kept.centres.y_low) & (y_sum <= kept.centres.y_high));
            if (!lanes)
                continue;
            lanes &= sift(walker, &walker->tree->boxes[kept.position], i, end - 1);
        }
        if (add_pairs(&walker->pairs, kept.position, i, lanes))
            remove_overlapping(walker);
    }
    if (!remaining)
        lower_largest_size(walker, leaf, REMOVED);
}

/* Ends early if the list is full. */
static int walk(o3l_call *call, struct walker *walker, struct place place)
{
    const struct box_tree *tree = walker->tree;
    struct kept kept = kept_at(walker, place.position);
    walker->wasted_clips = 0;
    if (!walker->list)
        forest_column(&tree->forest, SIZE)[place.position] = REMOVED;
    bool by_envelopes = kept.is_slender && tree->envelopes;
    struct box own = by_envelopes ? lengthwise(tree->boxes[place.position]) : (struct box){0};
    double needed_area = kept.least_size * kept.least_size;

    struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top++ = forest_root(&tree->forest, place.group);
    while (top > stack) {
        struct node *node = *--top;
        if (by_envelopes && !may_share(&own, &tree->envelopes[node->lowest_index], needed_area))
            continue;
        if (node->children) {
            struct node *first = node->children, *second = second_child(node, AXES);
            lower_largest_size(walker, node, greater(largest_size(first), largest_size(second)));
            *top = first;
            top += may_suppress(&kept, first);
            *top = second;
            top += may_suppress(&kept, second);
            continue;
        }
        scan_leaf(walker, kept, node);
        walker->slender_work += kept.is_slender ? node->count : 0;
        if (o3l_poll_after(call, &walker->work, node->count) != O3L_OK)
            return O3L_FAILED;
        if (walker->listed == LIST_ROOM)
            break;
    }
    remove_overlapping(walker);
    return O3L_OK;
}

/* The order of the scores jumps all over the tree. */
ALWAYS_INLINE void prefetch_box(const struct box_tree *tree, const struct candidate *candidate)
{
    int32_t position = candidate->place.position;
    if (position == NOT_IN_TREE)
        return;
    __builtin_prefetch(&tree->boxes[position]);
    UNROLLED_FOR (int axis = 0; axis < SIZE; axis++)
        __builtin_prefetch(forest_column(&tree->forest, axis) + position);
}

static int list_overlapping(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct batch *batch = context;
    struct walker walker;
    start_walker(&walker, batch->tree, batch->lists + begin / BOXES_PER_TASK * LIST_ROOM);
    for (int64_t i = begin; i < end; i++)
        prefetch_box(batch->tree, &batch->candidates[i]);
    for (int64_t i = begin; i < end; i++) {
        struct candidate *candidate = &batch->candidates[i];
        int64_t start = walker.listed;
        if (candidate->place.position != NOT_IN_TREE &&
            walk(call, &walker, candidate->place) != O3L_OK)
            return O3L_FAILED;
        if (walker.listed == LIST_ROOM)
            break; /* These are in a pile, and the first of them may remove the others. */
        candidate->overlapping = walker.list + start;
        candidate->count = (int32_t)(walker.listed - start);
    }
    batch->slender_work += walker.slender_work;
    return O3L_OK;
}

ALWAYS_INLINE bool is_removed(const struct box_tree *tree, struct place place)
{
    return place.position != NOT_IN_TREE &&
           forest_column(&tree->forest, SIZE)[place.position] == REMOVED;
}

/* Takes up to `most` boxes that are still there, from `rank` on, and tells how many. */
static int64_t fill_batch(const struct batch *batch, int64_t *rank, int64_t most)
{
    const struct box_tree *tree = batch->tree;
    int64_t count = 0, stop = smaller(*rank + RANKS_PER_POLL, tree->task->boxes->shape[0]);
    while (*rank < stop && count < most) {
        struct candidate *first = batch->candidates + count;
        int64_t more = smaller(stop - *rank, most - count);
        for (int64_t i = 0; i < more; i++) {
            int32_t row = tree->task->ranking[*rank + i];
            first[i] = (struct candidate){.row = row, .place = tree->places[row]};
        }
        for (int64_t i = 0; i < more; i++) {
            batch->candidates[count] = first[i];
            count += !is_removed(tree, first[i].place);
        }
        *rank += more;
    }
    return count;
}

/* Envelopes are made once slender boxes have done enough work to repay them. */
static int consider_envelopes(o3l_call *call, const struct batch *batch,
                              const struct walker *walker)
{
    struct box_tree *tree = batch->tree;
    int64_t work = walker->slender_work + batch->slender_work;
    if (tree->envelopes || work <= 4 * tree->task->boxes->shape[0])
        return O3L_OK;
    return VARIANT(make_envelopes)(call, tree);
}

static int keep_in_turn(o3l_call *call, const struct batch *batch, int64_t count,
                        struct walker *walker, int64_t *kept_count)
{
    struct box_tree *tree = batch->tree;
    double *sizes = forest_column(&tree->forest, SIZE);
    for (int64_t i = 0; i < count; i++) {
        const struct candidate *candidate = &batch->candidates[i];
        if (!candidate->overlapping && i + LOOK_AHEAD < count)
            prefetch_box(tree, candidate + LOOK_AHEAD);
        if (is_removed(tree, candidate->place))
            continue;
        tree->task->kept[(*kept_count)++] = candidate->row;
        if (candidate->place.position == NOT_IN_TREE)
            continue;
        if (consider_envelopes(call, batch, walker) ||
            (!candidate->overlapping && walk(call, walker, candidate->place)))
            return O3L_FAILED;
        sizes[candidate->place.position] = REMOVED;
        for (int32_t j = 0; j < candidate->count; j++)
            sizes[candidate->overlapping[j]] = REMOVED;
    }
    return O3L_OK;
}

int VARIANT(suppress)(o3l_call *call, const struct suppression *task, int64_t *kept_count)
{
    int64_t total = task->boxes->shape[0];
    int64_t largest = clamped(total / LEAST_BATCHES, SMALLEST_BATCH, LARGEST_BATCH);
    struct box_tree tree = {.task = task};
    struct batch batch = {&tree, o3l_scratch(call, largest, sizeof(struct candidate)), NULL, 0};
    if (!batch.candidates || VARIANT(build_box_trees)(call, &tree) != O3L_OK ||
        (call->worker_count > 1 && largest >= LEAST_SHARED_BATCH &&
         !(batch.lists =
               o3l_scratch(call, pieces_of(largest, BOXES_PER_TASK), LIST_ROOM * sizeof(int32_t)))))
        return O3L_FAILED;
    struct walker walker;
    start_walker(&walker, &tree, NULL);
    *kept_count = 0;
    for (int64_t rank = 0, size = SMALLEST_BATCH; rank < total && *kept_count < task->most_kept;) {
        int64_t before = *kept_count, first_rank = rank;
        int64_t count = fill_batch(&batch, &rank, smaller(size, task->most_kept - before));
        if ((batch.lists && count >= LEAST_SHARED_BATCH &&
             o3l_parallel_for(call, count, BOXES_PER_TASK, list_overlapping, &batch)) ||
            keep_in_turn(call, &batch, count, &walker, kept_count) ||
            (rank / RANKS_PER_POLL > first_rank / RANKS_PER_POLL &&
             o3l_progress(call, rank, total)))
            return O3L_FAILED;
        /* The walk of a box that its own batch removes is wasted. */
        bool is_wasteful = 8 * (*kept_count - before) < 7 * count;
        size = clamped(is_wasteful ? size / 2 : size * 2, SMALLEST_BATCH, largest);
    }
    return O3L_OK;
}
#endif
