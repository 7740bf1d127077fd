#include <math.h>
#include <string.h>

#include "core/sort/radix_sort.h"
#include "suppress.h"

O3L_NAMES(nms, (boxes, scores, nms_overlap_thresh), (out));
O3L_NAMES(box_nms, (boxes, scores, threshold, labels, max_output), (out));

/* The rows by rising key, and by rising row among equal keys. A record holds a row under 32 bits
 * of its key, so wider keys are sorted twice. NULL on failure. */
static int32_t *sort_rows(o3l_call *call, const uint64_t *keys, int64_t count)
{
    int32_t *rows = o3l_scratch(call, count, sizeof *rows);
    int64_t mark = o3l_mark(call);
    struct records records = {.count = count, .low = 32};
    if (!rows || !(records.items = o3l_scratch(call, count, sizeof(uint64_t))) ||
        !(records.spare = o3l_scratch(call, count, sizeof(uint64_t))))
        return NULL;
    uint64_t varying = 0;
    for (int32_t i = 0; i < count; i++) {
        rows[i] = i;
        varying |= keys[i] ^ keys[0];
        if (o3l_poll_step(call, i) != O3L_OK)
            return NULL;
    }
    while (varying) {
        int shift = __builtin_ctzll(varying);
        records.high = 64 - __builtin_clz((uint32_t)(varying >> shift));
        varying &= ~((uint64_t)UINT32_MAX << shift);
        for (int64_t i = 0; i < count; i++) {
            records.items[i] = keys[rows[i]] >> shift << 32 | (uint32_t)rows[i];
            if (o3l_poll_step(call, i) != O3L_OK)
                return NULL;
        }
        if (radix_sort(call, &records) != O3L_OK)
            return NULL;
        for (int64_t i = 0; i < count; i++)
            rows[i] = (int32_t)(records.items[i] & INT32_MAX);
    }
    o3l_release(call, mark);
    return rows;
}

/* Falls as the score rises, and is the same for both zeros. */
static uint64_t key_of(double score)
{
    double size = fabs(score);
    uint64_t bits, middle = (uint64_t)1 << 63;
    memcpy(&bits, &size, sizeof bits);
    return score < 0 ? middle + bits : middle - bits;
}

static int rank_and_group(o3l_call *call, struct suppression *task, const o3l_array *scores,
                          const o3l_array *labels)
{
    int64_t count = task->boxes->shape[0];
    uint64_t *keys = o3l_scratch(call, count, sizeof *keys);
    int64_t *splits = o3l_scratch(call, labels ? count + 1 : 2, sizeof *splits);
    if (!keys || !splits)
        return O3L_FAILED;
    for (int64_t i = 0; i < count; i++) {
        keys[i] = key_of(real_at(scores, i));
        if (o3l_poll_step(call, i) != O3L_OK)
            return O3L_FAILED;
    }
    if (!(task->members = task->ranking = sort_rows(call, keys, count)))
        return O3L_FAILED;
    splits[0] = 0;
    if (labels) {
        memcpy(keys, labels->data, (size_t)count * sizeof *keys);
        if (!(task->members = sort_rows(call, keys, count)))
            return O3L_FAILED;
        for (int64_t i = 1; i < count; i++)
            if (keys[task->members[i]] != keys[task->members[i - 1]])
                splits[++task->group_count] = i;
    }
    splits[++task->group_count] = count;
    task->group_splits = splits;
    return O3L_OK;
}

/* Below a threshold of 0 a box suppresses its whole group, and from 1 on it suppresses nothing. */
static int keep_without_overlaps(o3l_call *call, const struct suppression *task, int64_t *kept)
{
    int64_t count = task->boxes->shape[0];
    int32_t *groups = o3l_scratch(call, count, sizeof *groups);
    bool *suppressed = o3l_scratch(call, task->group_count, sizeof *suppressed);
    if (!groups || !suppressed)
        return O3L_FAILED;
    for (int32_t group = 0; group < task->group_count; group++) {
        suppressed[group] = false;
        for (int64_t i = task->group_splits[group]; i < task->group_splits[group + 1]; i++)
            groups[task->members[i]] = group;
    }
    for (int64_t rank = 0; rank < count && *kept < task->most_kept; rank++) {
        int32_t row = task->ranking[rank];
        if (!suppressed[groups[row]])
            task->kept[(*kept)++] = row;
        suppressed[groups[row]] = task->threshold < 0;
    }
    return O3L_OK;
}

static int keep_best(o3l_call *call, struct suppression task, const o3l_array *scores,
                     const o3l_array *labels, int32_t result)
{
    int64_t count = task.boxes->shape[0], kept = 0;
    task.most_kept = smaller(task.most_kept, count);
    o3l_array *out = o3l_output_1d(call, result, O3L_I64, task.most_kept);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    task.kept = out->data;
    suppress_kernel *kernel = task.threshold >= 0 && task.threshold < 1
                                  ? PICK_F64_VARIANT(suppress, call)
                                  : keep_without_overlaps;
    if (rank_and_group(call, &task, scores, labels) != O3L_OK ||
        kernel(call, &task, &kept) != O3L_OK)
        return O3L_FAILED;
    return o3l_shrink(call, out, kept);
}

#define NMS_CONTRACT                                                                               \
    "S: f32 | f64\n"                                                                               \
    "scores: S[N] | [N, 1] >= -inf\n"                                                              \
    "require N < 2147483648\n"                                                                     \
    "-> out: i64[*K] in [0, N)\n"                                                                  \
    "bound K <= N\n"
#define NMS_DOC                                                                                    \
    "Going by falling score, and by rising index among equal scores, a box is kept unless its "    \
    "IoU with a kept one is above the threshold. A box with a side of 0 or less has an IoU of 0 "  \
    "with all.\n"                                                                                  \
    "@param boxes A box in each row.\n"                                                            \
    "@param scores The score of each box.\n"                                                       \
    "@return out The rows of the kept boxes, best first.\n"

static int nms(o3l_call *call)
{
    struct nms_args args = nms_args(call);
    struct suppression task = {.boxes = args.boxes->array,
                               .layout = CORNERS,
                               .threshold = args.nms_overlap_thresh->real,
                               .most_kept = INT64_MAX};
    return keep_best(call, task, args.scores->array, NULL, O3L_RESULT(nms, out));
}

const o3l_op nms_op = {
    .signature = "open3dlike::nms(Tensor boxes, Tensor scores, float nms_overlap_thresh) -> Tensor",
    .contract = "T: f32 | f64\n"
                "boxes: T[N, 5] finite\n"
                "nms_overlap_thresh: T >= -inf\n" NMS_CONTRACT,
    .doc = "Keep the best of turned rectangles that overlap, in Open3D's layout.\n"
           "\n"
           "A box is a_min, b_min, a_max, b_max, and an angle in radians by which it is then "
           "turned about its centre: clockwise, if a points right and b up.\n"
           "\n" NMS_DOC "@param nms_overlap_thresh 1 keeps all, and below 0 only the best.\n"
           "@see box_nms\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> boxes = [[0, 0, 4, 2, 0], [0, 0, 4, 2, 0.1], [9, 0, 13, 2, 0]]\n"
           ">>> ops.nms(boxes, scores=[0.5, 0.9, 0.7], nms_overlap_thresh=0.5)\n"
           "array([1, 2])\n",
    .run = nms,
    .names = nms_names,
};

static int box_nms(o3l_call *call)
{
    struct box_nms_args args = box_nms_args(call);
    struct suppression task = {
        .boxes = args.boxes->array,
        .layout = DETECTOR_FLAT,
        .threshold = args.threshold->real,
        .most_kept = args.max_output->kind == O3L_KIND_NONE ? INT64_MAX : args.max_output->integer};
    return keep_best(call, task, args.scores->array, args.labels->array, O3L_RESULT(box_nms, out));
}

const o3l_op box_nms_op = {
    .signature = "open3dlike::box_nms(Tensor boxes, Tensor scores, float threshold, "
                 "Tensor? labels=None, int? max_output=None) -> Tensor",
    .contract = "T: f32 | f64\n"
                "boxes: T[N, 7] finite\n"
                "threshold: T >= -inf\n"
                "labels: i64[N]\n"
                "max_output: >= 0\n" NMS_CONTRACT "bound K <= max_output\n",
    .doc = "Keep the best of turned boxes that overlap when seen from above.\n"
           "\n" DETECTOR_DOC " Here z and the height are ignored.\n"
           "\n" NMS_DOC "@param threshold 1 keeps all, and below 0 only the best of each label.\n"
           "@param labels If given, only boxes with equal labels suppress each other.\n"
           "@param max_output Stop after keeping this many, over all labels.\n"
           "@see box_iou, nms\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> boxes = [[0, 0, 0, 4, 2, 1, yaw] for yaw in (0, 0.1, 0.2)]\n"
           ">>> ops.box_nms(boxes, scores=[0.5, 0.9, 0.7], threshold=0.5, labels=[3, 3, 8])\n"
           "array([1, 2])\n",
    .run = box_nms,
    .names = box_nms_names,
};
