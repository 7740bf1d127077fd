#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/arrays.h"
#include "core/segments/compensated.h"
#include "core/segments/row_work.h"
#include "sum_rows.h"

O3L_NAMES(reduce_subarrays_sum, (values, row_splits), (out));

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
static int redo_overflowed(o3l_call *call, void *context, int64_t begin, int64_t end)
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

static int reduce_subarrays_sum(o3l_call *call)
{
    struct reduce_subarrays_sum_args args = reduce_subarrays_sum_args(call);
    const o3l_array *values = args.values->array, *splits = args.row_splits->array;
    int64_t row_count = values->size ? splits->size - 1 : 0;
    o3l_array *sums =
        o3l_output_1d(call, O3L_RESULT(reduce_subarrays_sum, out), values->dtype, row_count);
    if (!sums)
        return O3L_FAILED;
    atomic_bool has_overflowed = false;
    struct summation summation = {
        {values->data, values->size, splits->data, sums->data, values->dtype},
        row_count,
        PICK_VARIANT(sum_rows, call, values->dtype),
        &has_overflowed};
    if (sum_all_rows(call, &summation) != O3L_OK)
        return O3L_FAILED;
    return has_overflowed
               ? o3l_parallel_for(call, row_count, ROWS_PER_CHECK, redo_overflowed, &summation)
               : O3L_OK;
}

const o3l_op reduce_subarrays_sum_op = {
    .signature = "open3dlike::reduce_subarrays_sum(Tensor values, Tensor row_splits) -> Tensor",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V]\n"
                "promote values: bool | u8 | i8 | u16 | i16 -> i64\n"
                "row_splits: splits[R] within V unless V == 0\n"
                "-> out: T[R] if V > 0 else [0]\n"
                "linear_time\n",
    .doc = "Sum each row of a ragged array.\n"
           "\n"
           "An empty row gives 0, int32 and int64 wrap round, and narrower integers and booleans "
           "are summed in int64. Without any values the result is empty "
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
