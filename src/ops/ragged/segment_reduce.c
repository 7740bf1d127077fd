/* segment_reduce, scatter_reduce and their gradients, which differ in how segments are given. */
#include "scatter.h"
#include "sum_rows.h"

O3L_NAMES(segment_reduce, (values, row_splits, reduce, fill, lenient), (values, arg));
O3L_NAMES(scatter_reduce, (values, index, size, reduce, fill, lenient), (values, arg));
O3L_NAMES(segment_reduce_grad, (values_gradient, row_splits, arg, num_values, reduce), (out));
O3L_NAMES(scatter_reduce_grad, (values_gradient, index, arg, reduce), (out));

enum { SEGMENTS_PER_TASK = 1 << 17 };

/* All but the results and the segments' members. */
static struct reduction forward(const o3l_array *values, int64_t segments, int reducer,
                                const o3l_array *fill, bool lenient)
{
    struct reduction reduction = {.segments.count = segments,
                                  .reducer = (enum reducer)reducer,
                                  .dtype = values->dtype,
                                  .values = values->data,
                                  .no_winner = lenient ? values->shape[0] : -1,
                                  .starts_from_infinity = lenient,
                                  .wraps = lenient};
    reduction.fill.i64 = 0;
    memcpy(&reduction.fill, fill->data, (size_t)o3l_item_bytes(fill->dtype));
    return reduction;
}

/* Results come before any work, so that one too large is refused at once. NULL on failure. */
static o3l_array *output_results(o3l_call *call, struct reduction *reduction,
                                 const o3l_array *values, int values_result, int arg_result)
{
    int64_t rows = reduction->segments.count;
    bool extreme = is_extreme(reduction->reducer);
    o3l_array *results = output_rows_like(call, values_result, values->dtype, values, rows);
    o3l_array *winners = extreme ? output_rows_like(call, arg_result, O3L_I64, values, rows)
                                 : o3l_output_1d(call, arg_result, O3L_I64, 0);
    if (!results || !winners)
        return NULL;
    reduction->channels = rows ? results->size / rows : 0;
    reduction->results = results->data;
    reduction->winners = extreme ? winners->data : NULL;
    return results;
}

static int fill_empty_sums(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct reduction *reduction = context;
    const int64_t *splits = reduction->segments.splits, item = o3l_item_bytes(reduction->dtype);
    for (int64_t segment = begin; segment < end; segment++)
        if (splits[segment] == splits[segment + 1])
            memcpy((char *)reduction->results + segment * item, &reduction->fill, (size_t)item);
    return O3L_OK;
}

static int segment_reduce(o3l_call *call)
{
    struct segment_reduce_args args = segment_reduce_args(call);
    const o3l_array *values = args.values->array, *splits = args.row_splits->array;
    struct reduction reduction = forward(values, splits->size - 1, args.reduce->choice,
                                         args.fill->array, args.lenient->integer);
    o3l_array *results =
        output_results(call, &reduction, values, O3L_RESULT(segment_reduce, values),
                       O3L_RESULT(segment_reduce, arg));
    if (!results)
        return O3L_FAILED;
    if (reduction.channels == 1 && reduction.reducer == REDUCE_SUM) {
        reduction.segments.splits = splits->data;
        if (sum_each_row(call, values, splits->data, results, reduction.wraps) != O3L_OK)
            return O3L_FAILED;
        if (!reduction.fill.i64)
            return O3L_OK;
        return o3l_parallel_for(call, results->size, SEGMENTS_PER_TASK, fill_empty_sums,
                                &reduction);
    }
    if (segments_of_splits(call, &reduction.segments, splits, values->shape[0]) != O3L_OK)
        return O3L_FAILED;
    return reduce_segments(call, &reduction);
}

static int scatter_reduce(o3l_call *call)
{
    struct scatter_reduce_args args = scatter_reduce_args(call);
    const o3l_array *values = args.values->array;
    struct reduction reduction = forward(values, args.size->integer, args.reduce->choice,
                                         args.fill->array, args.lenient->integer);
    if (!output_results(call, &reduction, values, O3L_RESULT(scatter_reduce, values),
                        O3L_RESULT(scatter_reduce, arg)))
        return O3L_FAILED;
    return reduce_by_index(call, &reduction, args.index->array);
}

/* All but the segments. */
static struct reduction backward(const o3l_array *gradient, const o3l_array *winners,
                                 const o3l_array *result, int reducer)
{
    return (struct reduction){.reducer = (enum reducer)reducer,
                              .dtype = gradient->dtype,
                              .channels = result->size ? result->size / result->shape[0] : 0,
                              .values = result->data,
                              .results = gradient->data,
                              .winners = winners ? winners->data : NULL};
}

static int segment_reduce_grad(o3l_call *call)
{
    struct segment_reduce_grad_args args = segment_reduce_grad_args(call);
    const o3l_array *gradient = args.values_gradient->array;
    int64_t rows = args.num_values->integer;
    o3l_array *result = output_rows_like(call, O3L_RESULT(segment_reduce_grad, out),
                                         gradient->dtype, gradient, rows);
    if (!result)
        return O3L_FAILED;
    struct reduction reduction = backward(gradient, args.arg->array, result, args.reduce->choice);
    if (segments_of_splits(call, &reduction.segments, args.row_splits->array, rows) != O3L_OK)
        return O3L_FAILED;
    return spread_segments(call, &reduction);
}

static int scatter_reduce_grad(o3l_call *call)
{
    struct scatter_reduce_grad_args args = scatter_reduce_grad_args(call);
    const o3l_array *gradient = args.values_gradient->array, *index = args.index->array;
    o3l_array *result = output_rows_like(call, O3L_RESULT(scatter_reduce_grad, out),
                                         gradient->dtype, gradient, index->size);
    if (!result || !result->size)
        return result ? O3L_OK : O3L_FAILED;
    struct reduction reduction = backward(gradient, args.arg->array, result, args.reduce->choice);
    if (segments_of_index(call, &reduction.segments, index, gradient->shape[0]) != O3L_OK)
        return O3L_FAILED;
    return spread_to_all_rows(call, &reduction, index->size);
}

#define REDUCE_DOC                                                                                 \
    "NaN propagates. Booleans and integers under 32 bits are summed in int64, and an integer sum " \
    "that does not fit its dtype is an error. The mean of booleans or integers is float64.\n"      \
    "@param values A row of any shape for each member.\n"                                          \
    "@param reduce What to make of the rows of a segment, channel by channel.\n"                   \
    "@param fill The result of an empty segment.\n"                                                \
    "@param lenient Lets integer sums wrap round, and starts an extreme from the infinity that "   \
    "loses to every number, so that NaN never wins. Where nothing wins, the result is `fill`, "    \
    "and `arg` is the number of rows.\n"                                                           \
    "@return values A row for each segment.\n"                                                     \
    "@return arg For min and max, the lowest row of the input that holds the result, or -1 in an " \
    "empty segment. Otherwise empty.\n"
#define GRADIENT_PARAMETERS                                                                        \
    "@param values_gradient The gradient of the reduced values.\n"                                 \
    "@param arg The op's other result. Only min and max need it.\n"                                \
    "@param reduce As it was given to the op.\n"                                                   \
    "@return out The gradient of each row of the values.\n"

const o3l_op segment_reduce_op = {
    .signature = "open3dlike::segment_reduce(Tensor values, Tensor row_splits, str reduce='sum', "
                 "*, Tensor fill=0, bool lenient=False) -> (Tensor values, Tensor arg)",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V, ...]\n"
                "row_splits: splits[R] of V\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "promote values: bool | u8 | i8 | u16 | i16 -> i64 if reduce == 'sum'\n"
                "promote values: bool | u8 | i8 | u16 | i16 | u32 | i32 | u64 | i64 -> f64 "
                "if reduce == 'mean'\n"
                "fill: T[] setting\n"
                "-> values: T[R, ...]\n"
                "-> arg: i64[R, ...] if reduce == 'min' or reduce == 'max' else [0]\n"
                "gradient values: segment_reduce_grad(values_gradient=grad(values), arg=arg, "
                "num_values=V)\n"
                "reduces values\n",
    .doc = "The sum, mean, minimum or maximum of each run of rows.\n"
           "\n" REDUCE_DOC "@param row_splits Segment i runs from splits[i] up to splits[i + 1].\n"
           "@see scatter_reduce, ragged_to_dense\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> largest = ops.segment_reduce([-4.0, -2.0, -7.0], [0, 2, 2, 3], 'max')\n"
           ">>> largest.values, largest.arg\n"
           "(array([-2.,  0., -7.]), array([ 1, -1,  2]))\n",
    .run = segment_reduce,
    .names = segment_reduce_names,
    .choices = {reducer_choices},
};

const o3l_op scatter_reduce_op = {
    .signature =
        "open3dlike::scatter_reduce(Tensor values, Tensor index, int size, str "
        "reduce='sum', *, Tensor fill=0, bool lenient=False) -> (Tensor values, Tensor arg)",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V, ...]\n"
                "index: i32 | i64 [V] in [-1, size)\n"
                "size: in [0, 2147483648)\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "require V < 2147483648\n"
                "promote values: bool | u8 | i8 | u16 | i16 -> i64 if reduce == 'sum'\n"
                "promote values: bool | u8 | i8 | u16 | i16 | u32 | i32 | u64 | i64 -> f64 "
                "if reduce == 'mean'\n"
                "fill: T[] setting\n"
                "-> values: T[size, ...]\n"
                "-> arg: i64[size, ...] if reduce == 'min' or reduce == 'max' else [0]\n"
                "gradient values: scatter_reduce_grad(values_gradient=grad(values), arg=arg)\n"
                "reduces values\n",
    .doc = "The sum, mean, minimum or maximum of the rows that have the same index.\n"
           "\n" REDUCE_DOC "@param index The segment of each row, in any order. A row with -1 is "
           "left out, such as the noise of `dbscan`.\n"
           "@param size How many segments there are.\n"
           "@see segment_reduce, voxel_sample, voxel_pooling\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.scatter_reduce([1.0, 5.0, 2.0], [2, 0, 2], 3, 'mean').values\n"
           "array([5. , 0. , 1.5])\n",
    .run = scatter_reduce,
    .names = scatter_reduce_names,
    .choices = {reducer_choices},
};

const o3l_op segment_reduce_grad_op = {
    .signature = "open3dlike::segment_reduce_grad(Tensor values_gradient, Tensor row_splits, "
                 "Tensor? arg, int num_values, str reduce='sum') -> Tensor",
    .contract = "T: f32 | f64\n"
                "values_gradient: T[R, ...]\n"
                "row_splits: splits[R] of num_values\n"
                "arg: i64[R, ...] | absent in [-1, num_values]\n"
                "num_values: >= 0\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "require given(arg) or R == 0 or reduce == 'sum' or reduce == 'mean'\n"
                "-> out: T[num_values, ...]\n",
    .doc = "The gradient of segment_reduce with respect to its values.\n" GRADIENT_PARAMETERS
           "@param row_splits As they were given to the op.\n"
           "@param num_values How many rows the values have.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.segment_reduce_grad([3.0, 1.0], [0, 2, 3], None, 3, 'mean')\n"
           "array([1.5, 1.5, 1. ])\n",
    .run = segment_reduce_grad,
    .names = segment_reduce_grad_names,
    .choices = {reducer_choices},
};

const o3l_op scatter_reduce_grad_op = {
    .signature = "open3dlike::scatter_reduce_grad(Tensor values_gradient, Tensor index, Tensor? "
                 "arg, str reduce='sum') -> Tensor",
    .contract = "T: f32 | f64\n"
                "values_gradient: T[R, ...]\n"
                "index: i32 | i64 [V] in [-1, R)\n"
                "arg: i64[R, ...] | absent in [-1, V]\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "require given(arg) or R == 0 or reduce == 'sum' or reduce == 'mean'\n"
                "require V < 2147483648 and R < 2147483648\n"
                "-> out: T[V, ...]\n",
    .doc = "The gradient of scatter_reduce with respect to its values.\n" GRADIENT_PARAMETERS
           "@param index As it was given to the op.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.scatter_reduce_grad([3.0, 1.0], [0, 1, 0], [2, 1], 'max')\n"
           "array([0., 1., 3.])\n",
    .run = scatter_reduce_grad,
    .names = scatter_reduce_grad_names,
    .choices = {reducer_choices},
};
