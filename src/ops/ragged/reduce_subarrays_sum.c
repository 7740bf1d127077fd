#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/arrays.h"
#include "core/segments/compensated.h"
#include "core/segments/reduction.h"
#include "core/segments/row_work.h"
#include "sum_rows.h"

O3L_NAMES(reduce_subarrays_sum, (values, row_splits), (out));
O3L_NAMES(reduce_subarrays_sum_grad, (out_gradient, row_splits, num_values), (out));

enum { ROW_COST = 16, ROWS_PER_CHECK = 1 << 17, WORK_PER_TASK = 1 << 18 };

struct summation {
    struct rows rows;
    int64_t row_count;
    sum_rows_kernel *sum_rows;
    atomic_bool *has_overflowed;
};

static void sum_range(const struct summation *summation, int64_t begin, int64_t end)
{
    if (!summation->sum_rows(&summation->rows, begin, end))
        *summation->has_overflowed = true;
}

static struct row_work work_of(const struct summation *summation)
{
    return (struct row_work){summation->rows.splits, summation->row_count,
                             summation->rows.value_count, ROW_COST};
}

static int sum_short_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct summation *summation = context;
    struct row_work rows = work_of(summation);
    sum_range(summation, first_row_from(&rows, begin), first_row_from(&rows, end));
    return O3L_OK;
}

static int sum_all_rows(o3l_call *call, struct summation *summation);

/* Cuts the row into pieces that are rows themselves, and sums their sums. */
static int sum_long_row(o3l_call *call, const struct summation *summation, int64_t row,
                        int64_t start, int64_t stop)
{
    int64_t mark = o3l_mark(call), item = o3l_item_bytes(summation->rows.dtype);
    int64_t count = (stop - start - 1) / LONGEST_ROW + 1;
    int64_t *splits = o3l_scratch(call, count + 1, sizeof *splits);
    void *partial_sums = o3l_scratch(call, count, item);
    if (!splits || !partial_sums)
        return O3L_FAILED;
    for (int64_t i = 0; i <= count; i++)
        splits[i] = i < count ? start + i * LONGEST_ROW : stop;
    struct summation pieces = {
        {summation->rows.values, stop, splits, partial_sums, summation->rows.dtype},
        count,
        summation->sum_rows,
        summation->has_overflowed};
    struct summation whole = {{partial_sums, count, (int64_t[]){0, count},
                               (char *)summation->rows.sums + row * item, summation->rows.dtype},
                              1,
                              summation->sum_rows,
                              summation->has_overflowed};
    if (sum_all_rows(call, &pieces) != O3L_OK || sum_all_rows(call, &whole) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

static int sum_all_rows(o3l_call *call, struct summation *summation)
{
    struct row_work rows = work_of(summation);
    int64_t work = work_before(&rows, summation->row_count);
    if (work <= LONGEST_ROW) {
        sum_range(summation, 0, summation->row_count);
        return O3L_OK;
    }
    if (o3l_parallel_for(call, work, WORK_PER_TASK, sum_short_rows, summation) != O3L_OK)
        return O3L_FAILED;
    /* A long row covers a multiple of LONGEST_ROW, so only those places need a look. */
    for (int64_t place = LONGEST_ROW; place <= work; place += LONGEST_ROW) {
        int64_t row = first_row_from(&rows, place) - 1;
        int64_t start = row_start(&rows, row), stop = row_start(&rows, row + 1);
        bool first_look = work_before(&rows, row) >= place - LONGEST_ROW;
        if (first_look && stop - start > LONGEST_ROW &&
            sum_long_row(call, summation, row, start, stop))
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* A sum that is not finite may have overflowed only on the way. Scaled terms cannot. */
static int redo_floats(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct summation *summation = context;
    const struct row_work rows = work_of(summation);
    const o3l_array values = {.data = (void *)summation->rows.values,
                              .dtype = summation->rows.dtype};
    o3l_array sums = {.data = summation->rows.sums, .dtype = values.dtype};
    for (int64_t row = begin, tally = 0; row < end; row++) {
        if (isfinite(real_at(&sums, row)))
            continue;
        double sum = 0, lost = 0;
        for (int64_t i = row_start(&rows, row), stop = row_start(&rows, row + 1);
             i < stop && !isnan(sum); i++) {
            ADD_COMPENSATED(sum, lost, 0x1p-64 * real_at(&values, i));
            if (o3l_poll_after(call, &tally, 1))
                return O3L_FAILED;
        }
        set_real_at(&sums, row, 0x1p64 * (isfinite(sum) ? sum + lost : sum));
    }
    return O3L_OK;
}

static int redo_integers(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct summation *summation = context;
    const struct row_work rows = work_of(summation);
    const o3l_array values = {.data = (void *)summation->rows.values,
                              .dtype = summation->rows.dtype};
    for (int64_t row = begin, tally = 0; row < end; row++) {
        __int128 sum = 0;
        for (int64_t i = row_start(&rows, row), stop = row_start(&rows, row + 1); i < stop; i++) {
            sum += integer_at(&values, i);
            if (o3l_poll_after(call, &tally, 1))
                return O3L_FAILED;
        }
        if (store_exact_sum(call, sum, values.dtype, false, row,
                            (char *)summation->rows.sums + row * o3l_item_bytes(values.dtype)))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int sum_each_row(o3l_call *call, const o3l_array *values, const int64_t *splits, o3l_array *sums,
                 bool wraps)
{
    atomic_bool has_overflowed = false;
    struct summation summation = {{values->data, values->size, splits, sums->data, values->dtype},
                                  sums->size,
                                  PICK_VARIANT(sum_rows, call, values->dtype),
                                  &has_overflowed};
    if (sum_all_rows(call, &summation) != O3L_OK)
        return O3L_FAILED;
    if (!has_overflowed)
        return O3L_OK;
    if (values->dtype == O3L_F32 || values->dtype == O3L_F64)
        return o3l_parallel_for(call, sums->size, ROWS_PER_CHECK, redo_floats, &summation);
    /* In order, so that the error names the first row at fault. */
    return wraps ? O3L_OK : serial_for(call, sums->size, ROWS_PER_CHECK, redo_integers, &summation);
}

static int reduce_subarrays_sum(o3l_call *call)
{
    struct reduce_subarrays_sum_args args = reduce_subarrays_sum_args(call);
    const o3l_array *values = args.values->array, *splits = args.row_splits->array;
    int64_t row_count = values->size ? splits->size - 1 : 0;
    o3l_array *sums =
        o3l_output_1d(call, O3L_RESULT(reduce_subarrays_sum, out), values->dtype, row_count);
    return sums ? sum_each_row(call, values, splits->data, sums, false) : O3L_FAILED;
}

static int spread_sums(o3l_call *call, const o3l_array *gradient, const int64_t *given,
                       o3l_array *out)
{
    const struct row_work rows = {given, gradient->size, out->size, 0};
    int64_t *splits = o3l_scratch(call, gradient->size + 1, sizeof *splits);
    if (!splits)
        return O3L_FAILED;
    splits[0] = row_start(&rows, 0);
    for (int64_t row = 1; row <= gradient->size; row++)
        splits[row] = larger(splits[row - 1], row_start(&rows, row));
    struct reduction backward = {.segments = {gradient->size, splits, NULL},
                                 .reducer = REDUCE_SUM,
                                 .dtype = out->dtype,
                                 .channels = 1,
                                 .values = out->data,
                                 .results = gradient->data};
    return spread_to_all_rows(call, &backward, out->size);
}

static int reduce_subarrays_sum_grad(o3l_call *call)
{
    struct reduce_subarrays_sum_grad_args args = reduce_subarrays_sum_grad_args(call);
    const o3l_array *gradient = args.out_gradient->array;
    o3l_array *out = o3l_output_1d(call, O3L_RESULT(reduce_subarrays_sum_grad, out),
                                   gradient->dtype, args.num_values->integer);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    return spread_sums(call, gradient, args.row_splits->array->data, out);
}

const o3l_op reduce_subarrays_sum_op = {
    .signature = "open3dlike::reduce_subarrays_sum(Tensor values, Tensor row_splits) -> Tensor",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V]\n"
                "promote values: bool | u8 | i8 | u16 | i16 -> i64\n"
                "row_splits: splits[R] within V unless V == 0\n"
                "-> out: T[R] if V > 0 else [0]\n"
                "gradient values: reduce_subarrays_sum_grad(out_gradient=grad(out), num_values=V)\n"
                "linear values\n"
                "linear_time\n",
    .doc = "Sum each row of a ragged array.\n"
           "\n"
           "An empty row gives 0. Booleans and integers under 32 bits are summed in int64, and an "
           "integer sum that does not fit its dtype is an error. Without any values the result is "
           "empty "
           "too, whatever the splits say: Open3D's convolutions pass an empty array to mean none.\n"
           "@param values The rows, one after another.\n"
           "@param row_splits Row i runs from splits[i] up to splits[i + 1].\n"
           "@return out The sum of each row.\n"
           "@see segment_reduce\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.reduce_subarrays_sum([1.0, 2.0, 3.0, 4.0], [0, 3, 3, 4])\n"
           "array([6., 0., 4.])\n",
    .run = reduce_subarrays_sum,
    .names = reduce_subarrays_sum_names,
};

const o3l_op reduce_subarrays_sum_grad_op = {
    .signature = "open3dlike::reduce_subarrays_sum_grad(Tensor out_gradient, Tensor row_splits, "
                 "int num_values) -> Tensor",
    .contract = "T: f32 | f64\n"
                "out_gradient: T[G]\n"
                "num_values: >= 0\n"
                "row_splits: splits[R] within num_values unless num_values == 0\n"
                "require G == R or num_values == 0\n"
                "-> out: T[num_values]\n"
                "internal\n",
    .doc = "The gradient of reduce_subarrays_sum with respect to its values.\n"
           "@param out_gradient The gradient of the sums.\n"
           "@param row_splits As they were given to the op.\n"
           "@param num_values How many values there were.\n"
           "@return out The gradient of each value, or 0 for one that is in no row.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.reduce_subarrays_sum_grad([3.0, 1.0], [1, 3, 4], 4)\n"
           "array([0., 3., 3., 1.])\n",
    .run = reduce_subarrays_sum_grad,
    .names = reduce_subarrays_sum_grad_names,
};
