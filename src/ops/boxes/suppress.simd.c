/* The bounds of a box are a point in four dimensions, so a node of their tree bounds its boxes
 * whatever their sizes. Each kept box walks that tree and strikes out those that it suppresses. */
#if REAL_BYTES == 8
#include "suppress.h"

#include "clip.h"
#include "core/tree/tree.h"

enum { X_LOW, Y_LOW, X_HIGH, Y_HIGH, SIDES };
enum { BOXES_A_TASK = 1 << 12, LEAF_SIZE = 64, LOOK_AHEAD = 4, EMPTY = -1 };

struct place {
    int32_t position, group; /* An empty box is not in the tree. */
};

struct job {
    const struct suppression *task;
    struct box *boxes; /* in the order of the tree */
    struct bounds *bounds;
    struct forest forest;
    struct place *places; /* of each row */
    int64_t work;
    struct pairs pairs;
};

static int read_members(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    for (int64_t i = begin; i < end; i++) {
        int64_t row = job->task->members[i];
        struct box box = box_at(job->task->boxes, job->task->layout, row);
        job->bounds[i] = bounds_of(&box);
        job->places[row].position = EMPTY;
    }
    return O3L_OK;
}

/* Reading the boxes again costs less than keeping them to be reordered. */
static int read_in_tree_order(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    for (int64_t i = begin; i < end; i++)
        job->boxes[i] =
            box_at(job->task->boxes, job->task->layout, job->task->members[job->forest.indices[i]]);
    return O3L_OK;
}

static int plant_trees(o3l_call *call, struct job *job)
{
    const struct suppression *task = job->task;
    int64_t count = task->boxes->shape[0];
    if (!(job->boxes = o3l_scratch(call, count, sizeof(struct box))) ||
        !(job->places = o3l_scratch(call, count, sizeof(struct place))))
        return O3L_FAILED;
    double *bounds = (double *)job->boxes; /* until the tree has its copy */
    job->bounds = (struct bounds *)bounds;
    struct cloud cloud = {bounds, task->group_splits, SIDES, task->group_count};
    if (o3l_parallel_for(call, count, BOXES_A_TASK, read_members, job) != O3L_OK ||
        VARIANT(forest_build)(call, &job->forest, cloud, LEAF_SIZE) != O3L_OK)
        return O3L_FAILED;
    for (int32_t group = 0; group < task->group_count; group++) {
        const struct node *root = forest_root(&job->forest, group);
        for (int32_t i = root->begin; i < root->begin + root->count; i++) {
            job->places[task->members[job->forest.indices[i]]] = (struct place){i, group};
            if (poll_now_and_then(call, i) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return o3l_parallel_for(call, count, BOXES_A_TASK, read_in_tree_order, job);
}

/* A box that is kept or suppressed gets a NaN bound, and so meets no other. */
static void strike_out_overlapping(struct job *job)
{
    struct pairs *pairs = &job->pairs;
    double *x_low = forest_column(&job->forest, X_LOW);
    bool as_f32 = job->task->boxes->dtype == O3L_F32; /* to agree with the IoU that users see */
    VARIANT(clip_pairs)(pairs);
    for (int64_t i = 0; i < pairs->count; i++)
        if ((as_f32 ? (float)pairs->ious[i] : pairs->ious[i]) > job->task->threshold)
            x_low[pairs->in_b[i]] = NAN;
    pairs->count = 0;
}

ALWAYS_INLINE bool meets(const struct node *node, struct bounds bounds)
{
    return (node->box[X_LOW] <= bounds.x_high) & (node->box[SIDES + X_HIGH] >= bounds.x_low) &
           (node->box[Y_LOW] <= bounds.y_high) & (node->box[SIDES + Y_HIGH] >= bounds.y_low);
}

static int keep(o3l_call *call, struct job *job, struct place place)
{
    const struct box *box = &job->boxes[place.position];
    double *x_low = forest_column(&job->forest, X_LOW);
    const double *y_low = forest_column(&job->forest, Y_LOW);
    const double *x_high = forest_column(&job->forest, X_HIGH);
    const double *y_high = forest_column(&job->forest, Y_HIGH);
    struct bounds own = {x_low[place.position], y_low[place.position], x_high[place.position],
                         y_high[place.position]};
    x_low[place.position] = NAN;
    /* The union is at least this box, so the bounds must share that part of its area. */
    vec least_area = splat(job->task->threshold * 3.999 * box->half_length * box->half_width);

    const struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top++ = forest_root(&job->forest, place.group);
    while (top > stack) {
        const struct node *node = *--top;
        if (node->children) {
            *top = node->children;
            top += meets(*top, own);
            *top = second_child(node, SIDES);
            top += meets(*top, own);
            continue;
        }
        for (int64_t i = node->begin, end = i + node->count; i < end; i += LANES) {
            vec left = load(x_low + i);
            vec x = minimum(splat(own.x_high), load(x_high + i)) - maximum(splat(own.x_low), left);
            vec y = minimum(splat(own.y_high), load(y_high + i)) -
                    maximum(splat(own.y_low), load(y_low + i));
            ivec near = (left <= own.x_high) & (minimum(x, y) >= 0) & (x * y >= least_area);
            if (add_pairs(&job->pairs, place.position, i, lanes_of(near) & lanes_below(end - i)))
                strike_out_overlapping(job);
        }
        if (note_work(call, &job->work, node->count) != O3L_OK)
            return O3L_FAILED;
    }
    strike_out_overlapping(job);
    return O3L_OK;
}

/* The order of the scores jumps all over the tree. */
ALWAYS_INLINE void prefetch_box(const struct job *job, int32_t row)
{
    int32_t position = job->places[row].position;
    if (position == EMPTY)
        return;
    __builtin_prefetch(&job->boxes[position]);
    UNROLLED_FOR (int side = 0; side < SIDES; side++)
        __builtin_prefetch(forest_column(&job->forest, side) + position);
}

int VARIANT(suppress)(o3l_call *call, const struct suppression *task, int64_t *kept_count)
{
    struct job job = {.task = task};
    if (plant_trees(call, &job) != O3L_OK)
        return O3L_FAILED;
    job.pairs.a = job.pairs.b = job.boxes;
    const double *x_low = forest_column(&job.forest, X_LOW);
    int64_t count = task->boxes->shape[0], kept = 0;
    for (int64_t rank = 0; rank < count && kept < task->most_kept; rank++) {
        if (rank % BOXES_A_TASK == BOXES_A_TASK - 1 && o3l_progress(call, rank, count) != O3L_OK)
            return O3L_FAILED;
        if (rank + LOOK_AHEAD < count)
            prefetch_box(&job, task->ranking[rank + LOOK_AHEAD]);
        struct place place = job.places[task->ranking[rank]];
        if (place.position != EMPTY && isnan(x_low[place.position]))
            continue;
        task->kept[kept++] = task->ranking[rank];
        if (place.position != EMPTY && keep(call, &job, place) != O3L_OK)
            return O3L_FAILED;
    }
    *kept_count = kept;
    return O3L_OK;
}
#endif
