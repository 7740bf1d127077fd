/* The two ops behind contrib.subsample and contrib.subsample_batch. */
#include <string.h>

#include "core/arrays.h"
#include "core/cells/positions.h"
#include "core/cells/representatives.h"
#include "core/segments/reduction.h"

struct subsampling {
    const o3l_array *points, *features, *classes;
    int features_result; /* The classes come next. */
    struct grid grid;
    struct grouping grouping;
};

/* Each item has a grid of its own. */
static int place_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct subsampling *job = context;
    const int64_t *splits = job->grouping.items.splits;
    struct grid grid = job->grid;
    for (int64_t item = begin; item < end; item++)
        if (anchor_at_lowest(call, &grid, job->points->data, splits[item], splits[item + 1]) ||
            find_cells(call, &grid, job->points->data, job->grouping.cells, splits[item],
                       splits[item + 1]))
            return O3L_FAILED;
    return O3L_OK;
}

/* A ballot is a voxel and the two halves of a label. Equal ballots are grouped like equal cells. */
struct vote {
    const struct subsampling *job;
    int32_t *ballots; /* for each place in the list of members */
    int32_t *leaders, *tallies, *elected;
};

static int write_ballots(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct vote *vote = context;
    const struct grouping *grouping = &vote->job->grouping;
    for (int64_t place = begin; place < end; place++) {
        int32_t member = grouping->voxels.members[place];
        int64_t label = integer_at(vote->job->classes, member);
        vote->ballots[3 * place] = grouping->voxel_of[member];
        memcpy(vote->ballots + 3 * place + 1, &label, sizeof label);
        vote->tallies[place] = 0;
    }
    return O3L_OK;
}

static int count_ballots(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct vote vote = *(const struct vote *)context;
    const struct segments voxels = vote.job->grouping.voxels;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t most = 0, best_label = 0, best_place = 0;
        for (int64_t place = voxels.splits[voxel]; place < voxels.splits[voxel + 1]; place++) {
            int64_t label, tally = ++vote.tallies[vote.leaders[place]];
            memcpy(&label, vote.ballots + 3 * place + 1, sizeof label);
            bool leads = tally + (label < best_label) > most;
            most = leads ? tally : most;
            best_label = leads ? label : best_label;
            best_place = leads ? place : best_place;
            if (poll_now_and_then(call, place))
                return O3L_FAILED;
        }
        vote.elected[voxel] = voxels.members[best_place];
    }
    return O3L_OK;
}

static int output_classes(o3l_call *call, const struct subsampling *job)
{
    const struct segments *voxels = &job->grouping.voxels;
    int64_t count = voxels->splits[voxels->count];
    /* The cells have served, and have the size of the ballots. */
    struct vote vote = {job, job->grouping.cells, NULL, o3l_scratch(call, count, sizeof(int32_t)),
                        o3l_scratch(call, voxels->count, sizeof(int32_t))};
    struct segments all = {1, (int64_t[]){0, count}, NULL};
    if (!vote.tallies || !vote.elected ||
        o3l_parallel_for(call, count, POINTS_PER_TASK, write_ballots, &vote) ||
        !(vote.leaders = find_representatives(call, vote.ballots, 3, &all)) ||
        for_each_segment(call, voxels, POINTS_PER_TASK / 2, count_ballots, &vote))
        return O3L_FAILED;
    return output_chosen_rows(call, job->features_result + 1, job->classes, vote.elected,
                              voxels->count);
}

static int output_features(o3l_call *call, const struct subsampling *job)
{
    const o3l_array *features = job->features;
    int64_t shape[] = {job->grouping.voxels.count, features->shape[1]};
    o3l_array *means = o3l_output(call, job->features_result, features->dtype, 2, shape);
    if (!means)
        return O3L_FAILED;
    return reduce_segments(call,
                           &(struct reduction){job->grouping.voxels, REDUCE_MEAN, features->dtype,
                                               shape[1], features->data, means->data, NULL});
}

/* `features` is the place of that argument, and of that result; classes and sampleDl follow it. */
static int subsample_items(o3l_call *call, struct subsampling *job, int features, int64_t limit)
{
    const o3l_array *points = job->points = call->args[0]->array;
    struct grouping *grouping = &job->grouping;
    job->features = call->args[features]->array;
    job->classes = call->args[features + 1]->array;
    job->features_result = features;
    job->grid = (struct grid){points->dtype, 3, .divides = true, .points_name = "points",
                              .size_name = "sampleDl"};
    grouping->dims = 3;
    if (set_cell_size(call, &job->grid, call->args[features + 2]) ||
        !(grouping->cells = o3l_scratch(call, points->size, sizeof(int32_t))) ||
        for_each_segment(call, &grouping->items, POINTS_PER_TASK, place_items, job) ||
        group_points(call, grouping) || list_voxel_members(call, grouping) ||
        keep_first_voxels(call, grouping, limit))
        return O3L_FAILED;
    o3l_array *means =
        o3l_output(call, 0, points->dtype, 2, (int64_t[]){grouping->voxels.count, 3});
    if (!means ||
        for_each_voxel(call, PICK_VARIANT(mean_positions, call, points->dtype),
                       (struct voxel_points){grouping, &job->grid, points->data, NULL},
                       means->data) ||
        (job->features && output_features(call, job)))
        return O3L_FAILED;
    return job->classes ? output_classes(call, job) : O3L_OK;
}

static int subsample(o3l_call *call)
{
    int64_t splits[] = {0, call->args[0]->array->shape[0]};
    struct subsampling job = {.grouping.items = {1, splits, NULL}};
    return subsample_items(call, &job, 1, INT64_MAX);
}

static int subsample_batch(o3l_call *call)
{
    enum { POINTS, BATCHES, FEATURES, MAX_P = 6 };
    const o3l_array *lengths = call->args[BATCHES]->array;
    int64_t count = call->args[POINTS]->array->shape[0], limit = call->args[MAX_P]->integer;
    int64_t *splits = o3l_scratch(call, lengths->size + 1, sizeof *splits);
    o3l_array *new_lengths = o3l_output_1d(call, BATCHES, lengths->dtype, lengths->size);
    if (!splits || !new_lengths)
        return O3L_FAILED;
    splits[0] = 0;
    for (int64_t i = 0; i < lengths->size; i++)
        splits[i + 1] = splits[i] + clamped(integer_at(lengths, i), 0, count - splits[i]);
    struct subsampling job = {.grouping.items = {lengths->size, splits, NULL}};
    if (subsample_items(call, &job, FEATURES, limit < 1 ? INT64_MAX : limit) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; i < lengths->size; i++) {
        int64_t length = job.grouping.item_splits[i + 1] - job.grouping.item_splits[i];
        if (lengths->dtype == O3L_I32)
            ((int32_t *)new_lengths->data)[i] = (int32_t)length;
        else
            ((int64_t *)new_lengths->data)[i] = length;
    }
    return O3L_OK;
}

#define SUBSAMPLE_CONTRACT                                                                         \
    "T: f32 | f64\n"                                                                               \
    "F: f32 | f64\n"                                                                               \
    "K: u8 | i8 | u16 | i16 | u32 | i32 | i64\n"                                                   \
    "points: T[N, 3] finite\n"                                                                     \
    "features: F[N, C]\n"                                                                          \
    "classes: K[N]\n"                                                                              \
    "sampleDl: T finite > 0\n" GROUPING_LIMIT "-> points: T[*M, 3]\n"                              \
    "-> features: F[M, C]\n"                                                                       \
    "-> classes: K[M]\n"                                                                           \
    "internal\n"
#define SUBSAMPLE_DOC                                                                              \
    "@param points The points.\n"                                                                  \
    "@param features A row for each point.\n"                                                      \
    "@param classes A label for each point.\n"                                                     \
    "@param sampleDl The side of a cell.\n"                                                        \
    "@param verbose Changes nothing.\n"                                                            \
    "@return points The mean point of each occupied cell.\n"                                       \
    "@return features Its mean features.\n"                                                        \
    "@return classes Its most frequent label, and of those the smallest.\n"

const o3l_op subsample_op = {
    .signature =
        "open3dlike::subsample(Tensor points, Tensor? features=None, Tensor? classes=None, "
        "float sampleDl=0.1, int verbose=0) -> (Tensor points, Tensor? features, Tensor? "
        "classes)",
    .contract = SUBSAMPLE_CONTRACT,
    .doc = "The op behind contrib.subsample.\n" SUBSAMPLE_DOC "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.subsample([[0.25, 0, 0], [0.75, 0, 0]], sampleDl=1).points\n"
           "array([[0.5, 0. , 0. ]])\n",
    .run = subsample,
};

const o3l_op subsample_batch_op = {
    .signature =
        "open3dlike::subsample_batch(Tensor points, Tensor batches, Tensor? features=None, "
        "Tensor? classes=None, float sampleDl=0.1, str method='barycenters', int max_p=0, "
        "int verbose=0) -> (Tensor points, Tensor batches, Tensor? features, Tensor? "
        "classes)",
    .contract = SUBSAMPLE_CONTRACT "L: i32 | i64\n"
                                   "batches: L[B] >= 0 sum N\n"
                                   "method: 'barycenters'\n"
                                   "-> batches: L[B] >= 0 sum M\n",
    .doc = "The op behind contrib.subsample_batch.\n" SUBSAMPLE_DOC
           "@param batches How many points each item has.\n"
           "@param method There is only this one.\n"
           "@param max_p If positive, an item keeps this many cells, those met first.\n"
           "@return batches How many cells each item has.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.subsample_batch([[0, 0, 0]] * 3, [2, 0, 1]).batches\n"
           "array([1, 0, 1])\n",
    .run = subsample_batch,
};
