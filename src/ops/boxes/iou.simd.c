/* Only pairs whose bounds meet are clipped. */
#if REAL_BYTES == 8
#include "iou.h"

#include "clip.h"

enum { BOXES_PER_TASK = 1 << 11, ENTRIES_PER_TASK = 1 << 15 };

struct side {
    const o3l_array *array;
    enum layout layout;
    struct box *boxes;
    double *x_low, *y_low, *x_high, *y_high;
};

struct matrix {
    struct side a, b;
    o3l_array *out;
};

static int read_boxes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct side *side = context;
    for (int64_t i = begin; i < end; i++) {
        side->boxes[i] = box_at(side->array, side->layout, i);
        struct bounds bounds = bounds_of(&side->boxes[i]);
        side->x_low[i] = bounds.x_low;
        side->y_low[i] = bounds.y_low;
        side->x_high[i] = bounds.x_high;
        side->y_high[i] = bounds.y_high;
    }
    return O3L_OK;
}

static int read_side(o3l_call *call, struct side *side, const o3l_array *array, enum layout layout)
{
    int64_t count = array->shape[0], stride = (count / LANES + 2) * LANES;
    struct box *boxes = o3l_scratch(call, count, sizeof *boxes);
    double *x = o3l_scratch(call, 4 * stride, sizeof *x);
    if (!boxes || !x)
        return O3L_FAILED;
    *side = (struct side){array, layout, boxes, x, x + stride, x + 2 * stride, x + 3 * stride};
    for (int64_t column = 0; column < 4; column++)
        store(x + column * stride + count, splat(0));
    return o3l_parallel_for(call, count, BOXES_PER_TASK, read_boxes, side);
}

/* Which of the boxes of `side` from `first` on have bounds that meet `own`. */
ALWAYS_INLINE lane_set near_lanes(const struct side *side, int64_t first, struct bounds own)
{
    return lanes_of(
        (load(side->x_low + first) <= own.x_high) & (load(side->x_high + first) >= own.x_low) &
        (load(side->y_low + first) <= own.y_high) & (load(side->y_high + first) >= own.y_low));
}

ALWAYS_INLINE struct bounds bounds_at(const struct side *side, int64_t row)
{
    return (struct bounds){side->x_low[row], side->y_low[row], side->x_high[row],
                           side->y_high[row]};
}

static void write_pairs(struct pairs *pairs, o3l_array *out)
{
    VARIANT(clip_pairs)(pairs);
    for (int64_t i = 0; i < pairs->count; i++)
        set_real_at(out, pairs->in_a[i] * out->shape[1] + pairs->in_b[i], pairs->ious[i]);
    pairs->count = 0;
}

static int fill_entries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct matrix *matrix = context;
    const struct side a = matrix->a, b = matrix->b;
    struct pairs pairs = {.a = a.boxes, .b = b.boxes, .with_height = has_height(a.layout)};
    int64_t item = o3l_item_bytes(matrix->out->dtype), columns = matrix->out->shape[1];
    memset((char *)matrix->out->data + begin * item, 0, (size_t)((end - begin) * item));
    for (int64_t row = begin / columns, start = row * columns; start < end; start += columns) {
        struct bounds own = bounds_at(&a, row);
        int64_t stop = end - start < columns ? end - start : columns;
        for (int64_t i = begin > start ? begin - start : 0; i < stop; i += LANES) {
            lane_set near = near_lanes(&b, i, own);
            if (add_pairs(&pairs, row, i, near & lanes_below(stop - i)))
                write_pairs(&pairs, matrix->out);
        }
        row++;
    }
    write_pairs(&pairs, matrix->out);
    return O3L_OK;
}

/* Reads the boxes of the rows from `begin` on into `a` and `b`, as so many pairs. */
static void read_aligned(const struct iou *iou, int64_t begin, struct box *a, struct box *b,
                         struct pairs *pairs)
{
    for (int64_t i = 0; i < pairs->count; i++) {
        a[i] = box_at(iou->a, iou->layout, begin + i);
        b[i] = box_at(iou->b, iou->layout, begin + i);
        pairs->in_a[i] = pairs->in_b[i] = i;
    }
}

static int fill_aligned(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct iou *iou = context;
    struct box a[PAIRS_AT_ONCE], b[PAIRS_AT_ONCE];
    struct pairs pairs = {
        .a = a, .b = b, .with_height = has_height(iou->layout), .count = end - begin};
    read_aligned(iou, begin, a, b, &pairs);
    VARIANT(clip_pairs)(&pairs);
    for (int64_t i = 0; i < pairs.count; i++)
        set_real_at(iou->out, begin + i, pairs.ious[i]);
    return O3L_OK;
}

int VARIANT(fill_iou)(o3l_call *call, const struct iou *iou)
{
    if (iou->out->rank == 1)
        return o3l_parallel_for(call, iou->out->size, PAIRS_AT_ONCE, fill_aligned, (void *)iou);
    struct matrix matrix = {.out = iou->out};
    if (read_side(call, &matrix.a, iou->a, iou->layout) != O3L_OK ||
        read_side(call, &matrix.b, iou->b, iou->layout) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, iou->out->size, ENTRIES_PER_TASK, fill_entries, &matrix);
}

struct aligned_gradients {
    const struct iou *iou;
    o3l_array *of_a, *of_b;
};

static int differentiate_aligned(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct aligned_gradients *task = context;
    struct box a[PAIRS_AT_ONCE], b[PAIRS_AT_ONCE];
    struct pairs pairs = {.with_height = has_height(task->iou->layout), .count = end - begin};
    double slopes[SLOPE_COUNT][PAIR_ROOM];
    read_aligned(task->iou, begin, a, b, &pairs);
    for (int is_b = 0; is_b < 2; is_b++) {
        pairs.a = is_b ? a : b;
        pairs.b = is_b ? b : a;
        VARIANT(differentiate_pairs)(&pairs, slopes);
        for (int64_t i = 0, row = begin; row < end; i++, row++) {
            double gradient = pairs.ious[i] > 0 ? real_at(task->iou->out, row) : 0;
            for (int column = 0; column < SLOPE_COUNT; column++)
                set_real_at(is_b ? task->of_b : task->of_a, row * SLOPE_COUNT + column,
                            gradient * slopes[column][i]);
        }
    }
    return O3L_OK;
}

/* The gradient of each box of one side is a sum over the other side, in its order. */
struct side_gradient {
    const struct side *own, *other;
    const o3l_array *gradient;
    int64_t own_stride, other_stride; /* in the gradient */
    double (*sums)[SLOPE_COUNT];
    o3l_array *result;
};

static void add_slopes(const struct side_gradient *task, struct pairs *pairs)
{
    double slopes[SLOPE_COUNT][PAIR_ROOM];
    /* The pairs were listed with the own box first, but slopes are by the second. */
    for (int64_t i = 0; i < pairs->count; i++) {
        int64_t own = pairs->in_a[i];
        pairs->in_a[i] = pairs->in_b[i];
        pairs->in_b[i] = own;
    }
    VARIANT(differentiate_pairs)(pairs, slopes);
    for (int64_t i = 0; i < pairs->count; i++) {
        if (pairs->ious[i] == 0)
            continue;
        int64_t own = pairs->in_b[i], other = pairs->in_a[i];
        double gradient =
            real_at(task->gradient, own * task->own_stride + other * task->other_stride);
        for (int column = 0; column < SLOPE_COUNT; column++)
            task->sums[own][column] += gradient * slopes[column][i];
    }
    pairs->count = 0;
}

static int differentiate_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct side_gradient *task = context;
    const struct side other = *task->other;
    struct pairs pairs = {
        .a = other.boxes, .b = task->own->boxes, .with_height = has_height(other.layout)};
    for (int64_t row = begin, count = other.array->shape[0], tally = 0; row < end; row++) {
        struct bounds own = bounds_at(task->own, row);
        for (int64_t i = 0; i < count; i += LANES) {
            if (!add_pairs(&pairs, row, i, near_lanes(&other, i, own) & lanes_below(count - i)))
                continue;
            add_slopes(task, &pairs);
            if (o3l_poll_after(call, &tally, PAIRS_AT_ONCE) != O3L_OK)
                return O3L_FAILED;
        }
    }
    add_slopes(task, &pairs);
    for (int64_t row = begin; row < end; row++)
        for (int column = 0; column < SLOPE_COUNT; column++)
            set_real_at(task->result, row * SLOPE_COUNT + column, task->sums[row][column]);
    return O3L_OK;
}

static int differentiate_side(o3l_call *call, struct side_gradient task)
{
    int64_t count = task.own->array->shape[0];
    if (!(task.sums = o3l_scratch_zeroed(call, count, sizeof *task.sums)))
        return O3L_FAILED;
    return o3l_parallel_for(call, count, ENTRIES_PER_TASK / task.other->array->shape[0] + 1,
                            differentiate_rows, &task);
}

int VARIANT(fill_iou_gradients)(o3l_call *call, const struct iou *iou, o3l_array *of_a,
                                o3l_array *of_b)
{
    if (iou->out->rank == 1)
        return o3l_parallel_for(call, iou->out->size, PAIRS_AT_ONCE, differentiate_aligned,
                                &(struct aligned_gradients){iou, of_a, of_b});
    struct side a, b;
    int64_t columns = iou->out->shape[1];
    if (read_side(call, &a, iou->a, iou->layout) || read_side(call, &b, iou->b, iou->layout) ||
        differentiate_side(call, (struct side_gradient){&a, &b, iou->out, columns, 1, NULL, of_a}))
        return O3L_FAILED;
    return differentiate_side(call,
                              (struct side_gradient){&b, &a, iou->out, 1, columns, NULL, of_b});
}
#endif
