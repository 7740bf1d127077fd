/* segment_reduce, scatter_reduce and their gradients, which differ in how segments are given. */
#include "reduce_ops.h"

/* Sets all but the segments' members. Results come first, so that one too large is refused at once.
 */
static int start_reduction(o3l_call *call, struct reduction *reduction, const o3l_array *values,
                           int values_result, int arg_result)
{
    int64_t rows = reduction->segments.count;
    bool extreme = is_extreme(reduction->reducer);
    o3l_array *results = output_rows_like(call, values_result, values->dtype, values, rows);
    o3l_array *winners = extreme ? output_rows_like(call, arg_result, O3L_I64, values, rows)
                                 : o3l_output_1d(call, arg_result, O3L_I64, 0);
    if (!results || !winners)
        return O3L_FAILED;
    reduction->dtype = values->dtype;
    reduction->channels = rows ? results->size / rows : 0;
    reduction->member_count = values->shape[0];
    reduction->values = values->data;
    reduction->results = results->data;
    reduction->winners = extreme ? winners->data : NULL;
    return O3L_OK;
}

int run_segment_reduce(o3l_call *call, bool is_lenient)
{
    struct segment_reduce_args args = segment_reduce_args(call);
    const o3l_array *values = args.values->array, *splits = args.row_splits->array;
    struct reduction reduction = {.segments.count = splits->size - 1,
                                  .reducer = (enum reducer)args.reduce->choice,
                                  .is_lenient = is_lenient};
    if (start_reduction(call, &reduction, values, O3L_RESULT(segment_reduce, values),
                        O3L_RESULT(segment_reduce, arg)) ||
        segments_of_splits(call, &reduction.segments, splits, values->shape[0]))
        return O3L_FAILED;
    return reduce_segments(call, &reduction);
}

int run_scatter_reduce(o3l_call *call, bool is_lenient)
{
    struct scatter_reduce_args args = scatter_reduce_args(call);
    struct reduction reduction = {.segments.count = args.size->integer,
                                  .reducer = (enum reducer)args.reduce->choice,
                                  .is_lenient = is_lenient};
    if (start_reduction(call, &reduction, args.values->array, O3L_RESULT(scatter_reduce, values),
                        O3L_RESULT(scatter_reduce, arg)))
        return O3L_FAILED;
    return reduce_by_index(call, &reduction, args.index->array);
}

static int segment_reduce(o3l_call *call)
{
    return run_segment_reduce(call, false);
}

static int scatter_reduce(o3l_call *call)
{
    return run_scatter_reduce(call, false);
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

int segment_reduce_grad(o3l_call *call)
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

int scatter_reduce_grad(o3l_call *call)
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
    return spread_segments(call, &reduction);
}

#define REDUCE_DOC                                                                                 \
    "An empty segment gives 0, and NaN propagates. Booleans and integers under 32 bits are "       \
    "summed in int64, and an integer sum that does not fit its dtype is an error. The mean of "    \
    "booleans is float64, and that of integers is cut toward zero.\n" REDUCE_PARAMETERS            \
    "@return arg For min and max, the lowest row of the input that holds the result, or -1 in an " \
    "empty segment. Otherwise empty.\n"

const o3l_op segment_reduce_op = {
    .signature = "open3dlike::segment_reduce(Tensor values, Tensor row_splits, str reduce='sum') "
                 "-> (Tensor values, Tensor arg)",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V, ...]\n"
                "row_splits: splits[R] of V\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "promote values: bool | u8 | i8 | u16 | i16 -> i64 if reduce == 'sum'\n"
                "promote values: bool -> f64 if reduce == 'mean'\n"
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
    .signature = "open3dlike::scatter_reduce(Tensor values, Tensor index, int size, str "
                 "reduce='sum') -> (Tensor values, Tensor arg)",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V, ...]\n"
                "index: i32 | i64 [V] in [0, size)\n"
                "size: in [0, 2147483648)\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "require V < 2147483648\n"
                "promote values: bool | u8 | i8 | u16 | i16 -> i64 if reduce == 'sum'\n"
                "promote values: bool -> f64 if reduce == 'mean'\n"
                "-> values: T[size, ...]\n"
                "-> arg: i64[size, ...] if reduce == 'min' or reduce == 'max' else [0]\n"
                "gradient values: scatter_reduce_grad(values_gradient=grad(values), arg=arg)\n"
                "reduces values\n",
    .doc = "The sum, mean, minimum or maximum of the rows that have the same index.\n"
           "\n" REDUCE_DOC "@param index The segment of each row, in any order.\n"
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
                "arg: i64[R, ...] | absent in [-1, num_values)\n"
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
                "index: i32 | i64 [V] in [0, R)\n"
                "arg: i64[R, ...] | absent in [-1, V)\n"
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
