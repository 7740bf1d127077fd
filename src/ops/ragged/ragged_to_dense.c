#include <string.h>

#include "core/segments/segments.h"
#include "pad_rows.h"

O3L_NAMES(ragged_to_dense, (values, row_splits, out_col_size, default_value), (out));

enum { BYTES_PER_TASK = 1 << 20 };

struct dense_fill {
    struct padding padding;
    int64_t blank_items;
    pad_rows_kernel *pad_rows;
};

/* `begin` and `end` count items of the result, so that a long row can be cut. */
static int copy_and_fill(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct dense_fill *fill = context;
    const struct padding *padding = &fill->padding;
    int64_t item = padding->item_bytes;
    while (begin < end) {
        int64_t row = begin / padding->columns, column = begin % padding->columns;
        int64_t start = clamped(padding->splits[row], 0, padding->value_count);
        int64_t left = clamped(padding->splits[row + 1], 0, padding->value_count) - start - column;
        int64_t count = smaller(smaller(end - begin, padding->columns - column),
                                left > 0 ? left : fill->blank_items);
        const char *from = left > 0 ? padding->values + (start + column) * item : padding->blank;
        memcpy(padding->dense + begin * item, from, (size_t)(count * item));
        begin += count;
    }
    return O3L_OK;
}

static int pad_short_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct dense_fill *fill = context;
    int64_t columns = fill->padding.columns, left = fill->pad_rows(&fill->padding, begin, end);
    return copy_and_fill(call, context, left * columns, end * columns);
}

static char *repeat_default(o3l_call *call, const o3l_array *value, int64_t bytes)
{
    char *blank = o3l_scratch(call, bytes + BLANK_MARGIN, 1);
    if (!blank)
        return NULL;
    int64_t filled = value->size * o3l_item_bytes(value->dtype);
    memcpy(blank, value->data, (size_t)filled);
    for (; filled < bytes; filled *= 2)
        memcpy(blank + filled, blank, (size_t)smaller(filled, bytes - filled));
    memset(blank + bytes, 0, BLANK_MARGIN);
    return blank;
}

static int ragged_to_dense(o3l_call *call)
{
    struct ragged_to_dense_args args = ragged_to_dense_args(call);
    const o3l_array *values = args.values->array, *splits = args.row_splits->array;
    int64_t rows = splits->size - 1, columns = args.out_col_size->integer;
    if (values->rank == O3L_MAX_RANK)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "values has invalid shape: %d axes, and the limit is %d", values->rank,
                        O3L_MAX_RANK - 1);
    int64_t shape[O3L_MAX_RANK] = {rows, columns};
    memcpy(shape + 2, values->shape + 1, (size_t)(values->rank - 1) * sizeof *shape);
    o3l_array *dense =
        o3l_output(call, O3L_RESULT(ragged_to_dense, out), values->dtype, values->rank + 1, shape);
    if (!dense || !dense->size)
        return dense ? O3L_OK : O3L_FAILED;

    int64_t item = dense->size / rows / columns * o3l_item_bytes(values->dtype);
    int64_t blank_items = smaller(columns, 16 * (int64_t)SHORT_ROW_BYTES / item + 1);
    const char *blank = repeat_default(call, args.default_value->array, blank_items * item);
    if (!blank)
        return O3L_FAILED;
    struct dense_fill fill = {
        {values->data, splits->data, blank, dense->data, values->shape[0], item, columns},
        blank_items,
        PICK_F32_VARIANT(pad_rows, call)};
    if (columns * item <= SHORT_ROW_BYTES)
        return o3l_parallel_for(call, rows, BYTES_PER_TASK / (columns * item), pad_short_rows,
                                &fill);
    return o3l_parallel_for(call, rows * columns, BYTES_PER_TASK / item, copy_and_fill, &fill);
}

const o3l_op ragged_to_dense_op = {
    .signature = "open3dlike::ragged_to_dense(Tensor values, Tensor row_splits, int out_col_size, "
                 "Tensor default_value) -> Tensor",
    .contract = "T: u8 | i8 | i16 | i32 | i64 | f32 | f64\n"
                "values: T[V, ...]\n"
                "row_splits: splits[R] within V\n"
                "out_col_size: >= 0\n"
                "default_value: T[] | [...] setting\n"
                "-> out: T[R, out_col_size, ...]\n",
    .doc = "Cut or pad each row of a ragged array to one length.\n"
           "@param values The rows, one after another.\n"
           "@param row_splits Row i runs from splits[i] up to splits[i + 1].\n"
           "@param out_col_size How many items a row of the result has.\n"
           "@param default_value The item that fills short rows, or a number to fill items with.\n"
           "@return out The first items of each row, and then the default.\n"
           "@see segment_reduce, voxelize\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.ragged_to_dense([1, 2, 3, 4], [0, 3, 3, 4], 2, -1)\n"
           "array([[ 1,  2],\n"
           "       [-1, -1],\n"
           "       [ 4, -1]])\n",
    .run = ragged_to_dense,
    .names = ragged_to_dense_names,
};
