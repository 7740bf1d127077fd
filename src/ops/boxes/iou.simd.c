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
        vec x_low = splat(a.x_low[row]), x_high = splat(a.x_high[row]);
        vec y_low = splat(a.y_low[row]), y_high = splat(a.y_high[row]);
        int64_t stop = end - start < columns ? end - start : columns;
        for (int64_t i = begin > start ? begin - start : 0; i < stop; i += LANES) {
            lane_set near = lanes_of((load(b.x_low + i) <= x_high) & (load(b.x_high + i) >= x_low) &
                                     (load(b.y_low + i) <= y_high) & (load(b.y_high + i) >= y_low));
            if (add_pairs(&pairs, row, i, near & lanes_below(stop - i)))
                write_pairs(&pairs, matrix->out);
        }
        row++;
    }
    write_pairs(&pairs, matrix->out);
    return O3L_OK;
}

static int fill_aligned(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct iou *iou = context;
    struct box a[PAIRS_AT_ONCE], b[PAIRS_AT_ONCE];
    struct pairs pairs = {
        .a = a, .b = b, .with_height = has_height(iou->layout), .count = end - begin};
    for (int64_t i = 0; i < pairs.count; i++) {
        a[i] = box_at(iou->a, iou->layout, begin + i);
        b[i] = box_at(iou->b, iou->layout, begin + i);
        pairs.in_a[i] = pairs.in_b[i] = i;
    }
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
#endif
