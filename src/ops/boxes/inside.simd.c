/* The points get a tree that is only as deep as the number of boxes repays. A box marks its points
 * in a bit set, and reading that back puts them in ascending order. */
#include "inside.h"

#include "core/tree/distance.h"

enum {
    BOXES_A_LEAF = 6, /* Splitting a leaf costs about as much as scanning it for this many. */
    LEAST_LEAF_SIZE = 256,
    POINTS_A_TASK = 1 << 19,
    BYTES_A_TASK = 1 << 21,
    COPY_BYTES = 1 << 14
};

/* A bit for each point, and a bit for each word of those that has any. All clear between boxes. */
struct marks {
    uint64_t *points, *words;
    int64_t word_count;
};

struct job {
    const struct scene *scene;
    struct forest forest;
    int64_t grain;
    struct box *boxes;
    struct marks *marks; /* of each worker */
    int64_t *row_splits, *indices;
    const struct pooling *pooling;
};

static int read_boxes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    for (int64_t i = begin; i < end; i++)
        job->boxes[i] = box_at(job->scene->boxes, job->scene->layout, i);
    return O3L_OK;
}

static int start_job(o3l_call *call, struct job *job)
{
    const struct scene *scene = job->scene;
    int64_t box_count = scene->item_count * scene->boxes_an_item;
    int64_t *splits = o3l_scratch(call, scene->item_count + 1, sizeof *splits);
    if (!splits || !(job->boxes = o3l_scratch(call, box_count, sizeof(struct box))) ||
        !(job->marks = o3l_scratch(call, call->worker_count, sizeof(struct marks))))
        return O3L_FAILED;
    memset(job->marks, 0, (size_t)call->worker_count * sizeof(struct marks));
    for (int64_t item = 0; item <= scene->item_count; item++)
        splits[item] = item * scene->points_an_item;
    int64_t leaf_size = scene->points_an_item * BOXES_A_LEAF / (scene->boxes_an_item + 1);
    leaf_size = leaf_size > LEAST_LEAF_SIZE ? leaf_size : LEAST_LEAF_SIZE;
    job->grain = POINTS_A_TASK / (leaf_size + 8 * (int64_t)LEAST_LEAF_SIZE) + 1;
    struct cloud cloud = {scene->points->data, splits, DIMS, scene->item_count};
    if (VARIANT(forest_build)(call, &job->forest, cloud, leaf_size) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, box_count, 1 << 12, read_boxes, job);
}

static struct marks *own_marks(o3l_call *call, const struct job *job)
{
    struct marks *marks = &job->marks[call->worker];
    if (!marks->points) {
        marks->word_count = job->scene->points_an_item / 4096 + 1;
        if (!(marks->points = o3l_scratch(call, 65 * marks->word_count, sizeof(uint64_t))))
            return NULL;
        memset(marks->points, 0, 65 * (size_t)marks->word_count * sizeof(uint64_t));
        marks->words = marks->points + 64 * marks->word_count;
    }
    return marks;
}

/* Writes up to `most` of the marked points, lowest first, and clears all. */
static void take_marked(const struct marks *marks, int64_t *indices, int64_t most)
{
    for (int64_t i = 0, count = 0; i < marks->word_count; i++) {
        for (uint64_t words = marks->words[i]; words; words &= words - 1) {
            int64_t word = 64 * i + __builtin_ctzll(words);
            for (uint64_t bits = marks->points[word]; bits && count < most; bits &= bits - 1)
                indices[count++] = 64 * word + __builtin_ctzll(bits);
            marks->points[word] = 0;
        }
        marks->words[i] = 0;
    }
}

/* The axes of the points that are a box's y and z. */
struct axes {
    int y, z;
};

ALWAYS_INLINE void mark_points(const struct marks *marks, const lane_int *indices, int64_t count,
                               int64_t origin)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t point = (uint64_t)(indices[i] - origin);
        marks->points[point / 64] |= (uint64_t)1 << point % 64;
        marks->words[point / 4096] |= (uint64_t)1 << point / 64 % 64;
    }
}

/* Counts a leaf's points in the box, and marks them if `marks` is given. */
ALWAYS_INLINE int64_t scan_leaf(const struct forest *forest, const struct node *leaf,
                                const struct box *box, struct axes axes, const struct marks *marks,
                                int64_t origin)
{
    enum { STAGED = 256 };
    const real *xs = forest->columns, *ys = forest_column(forest, axes.y);
    const real *zs = forest_column(forest, axes.z);
    const lane_int *indices = forest->indices;
    real x = (real)box->x, y = (real)box->y, z = (real)box->z;
    real c = (real)box->cos, s = (real)box->sin, low = (real)-box->below, high = (real)box->above;
    real length = (real)box->half_length, width = (real)box->half_width;
    lane_int staged[STAGED + LANES];
    int64_t total = 0;
    for (int64_t i = leaf->begin, end = i + leaf->count; i < end;) {
        int64_t count = 0;
        for (int64_t stop = end - i < STAGED ? end : i + STAGED; i < stop; i += LANES) {
            vec dx = load(xs + i) - x, dy = load(ys + i) - y;
            lane_set in = lanes_of((absolute(dx * c + dy * s) <= length) &
                                   (absolute(dy * c - dx * s) <= width));
            vec dz = load(zs + i) - z;
            in &= lanes_of((dz >= low) & (dz <= high)) & lanes_below(end - i);
            if (marks)
                store_packed(staged + count, load(indices + i), in);
            count += lane_count(in);
        }
        if (marks)
            mark_points(marks, staged, count, origin);
        total += count;
    }
    return total;
}

/* The number of points in a box, or -1 once the call has failed. */
static int64_t find_inside(o3l_call *call, const struct job *job, int64_t number,
                           const struct marks *marks, int64_t *work)
{
    const struct box *box = &job->boxes[number];
    struct bounds bounds = bounds_of(box);
    struct axes axes = job->scene->layout == DETECTOR ? (struct axes){1, 2} : (struct axes){2, 1};
    const struct node *root = forest_root(&job->forest, number / job->scene->boxes_an_item);
    const struct node *stack[TREE_MAX_DEPTH + 2], **top = stack;
    *top = root;
    top += root->count > 0;
    int64_t count = 0;
    while (top > stack) {
        const struct node *node = *--top;
        const real *low = node->box, *high = node->box + DIMS;
        if (!(low[0] <= bounds.x_high && high[0] >= bounds.x_low && low[axes.y] <= bounds.y_high &&
              high[axes.y] >= bounds.y_low && low[axes.z] - (real)box->z <= (real)box->above &&
              high[axes.z] - (real)box->z >= (real)-box->below))
            continue;
        if (node->children) {
            *top++ = second_child(node, DIMS);
            *top++ = node->children;
            continue;
        }
        count += marks ? scan_leaf(&job->forest, node, box, axes, marks, root->begin)
                       : scan_leaf(&job->forest, node, box, axes, NULL, 0);
        if (note_work(call, work, node->count / LANES + 1) != O3L_OK)
            return -1;
    }
    return count;
}

static int count_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t box = begin, work = 0; box < end; box++)
        if ((job->row_splits[box + 1] = find_inside(call, job, box, NULL, &work)) < 0)
            return O3L_FAILED;
    return O3L_OK;
}

static int fill_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const struct marks *marks = own_marks(call, job);
    for (int64_t box = begin, work = 0; box < end; box++) {
        int64_t count = job->row_splits[box + 1] - job->row_splits[box];
        if (!count)
            continue;
        if (!marks || find_inside(call, job, box, marks, &work) < 0)
            return O3L_FAILED;
        take_marked(marks, job->indices + job->row_splits[box], count);
    }
    return O3L_OK;
}

int VARIANT(list_inside)(o3l_call *call, const struct scene *scene)
{
    enum { INDICES, ROW_SPLITS };
    struct job job = {.scene = scene};
    int64_t box_count = scene->boxes_an_item;
    o3l_array *row_splits = o3l_output_1d(call, ROW_SPLITS, O3L_I64, box_count + 1);
    if (!row_splits || start_job(call, &job) != O3L_OK)
        return O3L_FAILED;
    job.row_splits = row_splits->data;
    if (o3l_parallel_for(call, box_count, job.grain, count_rows, &job) != O3L_OK)
        return O3L_FAILED;
    job.row_splits[0] = 0;
    for (int64_t box = 0; box < box_count; box++)
        job.row_splits[box + 1] += job.row_splits[box];
    o3l_array *indices = o3l_output_1d(call, INDICES, O3L_I64, job.row_splits[box_count]);
    if (!indices)
        return O3L_FAILED;
    job.indices = indices->data;
    return o3l_parallel_for(call, box_count, job.grain, fill_rows, &job);
}

/* Repeats the first `period` values up to `total`, in copies that are long but stay in cache. */
static int repeat_values(o3l_call *call, real *values, int64_t period, int64_t total, int64_t *work)
{
    for (int64_t done = period; done < total;) {
        int64_t count = total - done < period ? total - done : period;
        memcpy(values + done, values, (size_t)count * sizeof(real));
        done += count;
        if (period * REAL_BYTES < COPY_BYTES)
            period = done;
        if (note_work(call, work, count / LANES) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int pool_boxes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const struct pooling *pooling = job->pooling;
    int64_t samples = pooling->pooled->shape[2], width = pooling->pooled->shape[3];
    int64_t points = job->scene->points_an_item, channels = width - DIMS, work = 0;
    const struct marks *marks = own_marks(call, job);
    int64_t mark = o3l_mark(call);
    int64_t *indices = o3l_scratch(call, samples < points ? samples : points, sizeof *indices);
    if (!marks || !indices)
        return O3L_FAILED;
    for (int64_t box = begin; box < end; box++) {
        int64_t count = find_inside(call, job, box, marks, &work);
        if (count < 0)
            return O3L_FAILED;
        count = count < samples ? count : samples;
        take_marked(marks, indices, count);
        pooling->flags[box] = !count;
        real *rows = (real *)pooling->pooled->data + box * samples * width;
        rows[0] = 0;
        for (int64_t i = 0, origin = box / job->scene->boxes_an_item * points; i < count; i++) {
            int64_t point = origin + indices[i];
            memcpy(rows + i * width, (const real *)job->scene->points->data + point * DIMS,
                   DIMS * sizeof(real));
            if (channels)
                memcpy(rows + i * width + DIMS,
                       (const real *)pooling->features->data + point * channels,
                       (size_t)channels * sizeof(real));
            if (note_work(call, &work, width / LANES + 1) != O3L_OK)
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
    struct job job = {.scene = scene, .pooling = pooling};
    if (start_job(call, &job) != O3L_OK)
        return O3L_FAILED;
    int64_t box_count = scene->item_count * scene->boxes_an_item;
    int64_t grain = BYTES_A_TASK / (pooling->pooled->size / box_count * REAL_BYTES) + 1;
    return o3l_parallel_for(call, box_count, grain < job.grain ? grain : job.grain, pool_boxes,
                            &job);
}
