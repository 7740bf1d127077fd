/* segment_reduce, scatter_reduce and their gradients. They differ only in how segments are given.
 */
#include <string.h>

#include "core/segments/reduction.h"
#include "core/sort/counting_sort.h"

struct narrowing {
    const o3l_array *index;
    int64_t size;
    int32_t *keys;
};

static int narrow_index(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct narrowing job = *(const struct narrowing *)context;
    bool wide = job.index->dtype == O3L_I64;
    const void *index = job.index->data;
    for (int64_t i = begin; i < end; i++) {
        uint32_t key = wide ? (uint32_t)((const int64_t *)index)[i] : ((const uint32_t *)index)[i];
        job.keys[i] = key < (uint32_t)job.size ? (int32_t)key : 0;
    }
    return O3L_OK;
}

/* Works on a copy, which no other thread can change between the count and the fill. */
static int segments_of_index(o3l_call *call, struct segments *segments, const o3l_array *index,
                             int64_t size)
{
    struct narrowing job = {index, size, o3l_scratch(call, index->size, sizeof(int32_t))};
    *segments = (struct segments){size, NULL, NULL};
    if (!job.keys || o3l_parallel_for(call, index->size, 1 << 18, narrow_index, &job))
        return O3L_FAILED;
    return list_members(call, segments, job.keys, index->size);
}

static o3l_array *output_like(o3l_call *call, int result, o3l_dtype dtype, const o3l_array *model,
                              int64_t rows)
{
    int64_t shape[O3L_MAX_RANK];
    memcpy(shape, model->shape, (size_t)model->rank * sizeof *shape);
    shape[0] = rows;
    return o3l_output(call, result, dtype, model->rank, shape);
}

/* Sets all but the segments. The results come first, so that one too large is refused at once. */
static int start_reduction(o3l_call *call, struct reduction *job, int64_t rows, int reducer)
{
    const o3l_array *values = call->args[0]->array;
    bool extreme = reducer >= REDUCE_MIN;
    o3l_array *results = output_like(call, 0, values->dtype, values, rows);
    o3l_array *winners =
        extreme ? output_like(call, 1, O3L_I64, values, rows) : o3l_output_1d(call, 1, O3L_I64, 0);
    if (!results || !winners)
        return O3L_FAILED;
    *job = (struct reduction){{0},
                              (enum reducer)reducer,
                              values->dtype,
                              rows ? results->size / rows : 0,
                              values->data,
                              results->data,
                              extreme ? winners->data : NULL};
    return O3L_OK;
}

static int segment_reduce(o3l_call *call)
{
    enum { VALUES, ROW_SPLITS, REDUCE };
    const o3l_array *splits = call->args[ROW_SPLITS]->array;
    struct reduction job;
    if (start_reduction(call, &job, splits->size - 1, call->args[REDUCE]->choice) ||
        segments_of_splits(call, &job.segments, splits, call->args[VALUES]->array->shape[0]))
        return O3L_FAILED;
    return reduce_segments(call, &job);
}

static int scatter_reduce(o3l_call *call)
{
    enum { INDEX = 1, SIZE, REDUCE };
    int64_t size = call->args[SIZE]->integer;
    struct reduction job;
    if (start_reduction(call, &job, size, call->args[REDUCE]->choice) ||
        segments_of_index(call, &job.segments, call->args[INDEX]->array, size))
        return O3L_FAILED;
    return reduce_segments(call, &job);
}

enum { GRADIENT, SEGMENTS, ARG };

static int spread(o3l_call *call, struct segments segments, int64_t rows, int reducer)
{
    const o3l_array *gradient = call->args[GRADIENT]->array, *winners = call->args[ARG]->array;
    o3l_array *result = output_like(call, 0, gradient->dtype, gradient, rows);
    if (!result)
        return O3L_FAILED;
    return spread_segments(call,
                           &(struct reduction){segments, (enum reducer)reducer, gradient->dtype,
                                               rows ? result->size / rows : 0, result->data,
                                               gradient->data, winners ? winners->data : NULL});
}

static int segment_reduce_grad(o3l_call *call)
{
    enum { NUM_VALUES = ARG + 1, REDUCE };
    int64_t rows = call->args[NUM_VALUES]->integer;
    struct segments segments;
    if (segments_of_splits(call, &segments, call->args[SEGMENTS]->array, rows) != O3L_OK)
        return O3L_FAILED;
    return spread(call, segments, rows, call->args[REDUCE]->choice);
}

static int scatter_reduce_grad(o3l_call *call)
{
    enum { REDUCE = ARG + 1 };
    const o3l_array *index = call->args[SEGMENTS]->array;
    struct segments segments;
    if (segments_of_index(call, &segments, index, call->args[GRADIENT]->array->shape[0]) != O3L_OK)
        return O3L_FAILED;
    return spread(call, segments, index->size, call->args[REDUCE]->choice);
}

#define REDUCE_RULE "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
#define FORWARD_CONTRACT(rows)                                                                     \
    "T: i32 | i64 | f32 | f64\n"                                                                   \
    "values: T[V, ...]\n" REDUCE_RULE "-> values: T[" rows ", ...]\n"                              \
    "-> arg: i64[" rows ", ...] if reduce == 'min' or reduce == 'max' else [0]\n"
#define FORWARD_DOC                                                                                \
    "An empty segment gives 0, and NaN propagates. Integer sums wrap round, and the mean of "      \
    "integers is cut toward zero.\n"                                                               \
    "@param values A row of any shape for each member.\n"                                          \
    "@param reduce What to make of the rows of a segment, channel by channel.\n"                   \
    "@return values A row for each segment.\n"                                                     \
    "@return arg For min and max, the lowest row of the input that holds the result, or -1 in an " \
    "empty segment. Otherwise empty.\n"
#define BACKWARD_CONTRACT(rows)                                                                    \
    "T: f32 | f64\n"                                                                               \
    "values_gradient: T[R, ...]\n"                                                                 \
    "arg: i64[R, ...] | absent in [-1, " rows ")\n" REDUCE_RULE                                    \
    "require given(arg) or R == 0 or reduce == 'sum' or reduce == 'mean'\n"                        \
    "-> out: T[" rows ", ...]\n"
#define BACKWARD_DOC                                                                               \
    "@param values_gradient The gradient of the reduced values.\n"                                 \
    "@param arg The op's other result. Only min and max need it.\n"                                \
    "@param reduce As it was given to the op.\n"                                                   \
    "@return out The gradient of each row of the values.\n"

const o3l_op segment_reduce_op = {
    .signature = "open3dlike::segment_reduce(Tensor values, Tensor row_splits, str reduce='sum') "
                 "-> (Tensor values, Tensor arg)",
    .contract = FORWARD_CONTRACT(
        "R") "row_splits: splits[R] of V\n"
             "gradient values: segment_reduce_grad(values_gradient=grad(values), arg=arg, "
             "num_values=V)\n",
    .doc = "The sum, mean, minimum or maximum of each run of rows.\n"
           "\n" FORWARD_DOC "@param row_splits Segment i runs from splits[i] up to splits[i + 1].\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> largest = ops.segment_reduce([-4.0, -2.0, -7.0], [0, 2, 2, 3], 'max')\n"
           ">>> largest.values, largest.arg\n"
           "(array([-2.,  0., -7.]), array([ 1, -1,  2]))\n",
    .run = segment_reduce,
};

const o3l_op scatter_reduce_op = {
    .signature = "open3dlike::scatter_reduce(Tensor values, Tensor index, int size, str "
                 "reduce='sum') -> (Tensor values, Tensor arg)",
    .contract = FORWARD_CONTRACT(
        "size") "index: i32 | i64 [V] in [0, size)\n"
                "size: in [0, 2147483648)\n"
                "require V < 2147483648\n"
                "gradient values: scatter_reduce_grad(values_gradient=grad(values), arg=arg)\n",
    .doc = "The sum, mean, minimum or maximum of the rows that have the same index.\n"
           "\n" FORWARD_DOC "@param index The segment of each row, in any order.\n"
           "@param size How many segments there are.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.scatter_reduce([1.0, 5.0, 2.0], [2, 0, 2], 3, 'mean').values\n"
           "array([5. , 0. , 1.5])\n",
    .run = scatter_reduce,
};

const o3l_op segment_reduce_grad_op = {
    .signature = "open3dlike::segment_reduce_grad(Tensor values_gradient, Tensor row_splits, "
                 "Tensor? arg, int num_values, str reduce='sum') -> Tensor",
    .contract = BACKWARD_CONTRACT("num_values") "row_splits: splits[R] of num_values\n"
                                                "num_values: >= 0\n",
    .doc = "The gradient of segment_reduce with respect to its values.\n" BACKWARD_DOC
           "@param row_splits As they were given to the op.\n"
           "@param num_values How many rows the values have.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.segment_reduce_grad([3.0, 1.0], [0, 2, 3], None, 3, 'mean')\n"
           "array([1.5, 1.5, 1. ])\n",
    .run = segment_reduce_grad,
};

const o3l_op scatter_reduce_grad_op = {
    .signature = "open3dlike::scatter_reduce_grad(Tensor values_gradient, Tensor index, Tensor? "
                 "arg, str reduce='sum') -> Tensor",
    .contract = BACKWARD_CONTRACT("V") "index: i32 | i64 [V] in [0, R)\n"
                                       "require V < 2147483648 and R < 2147483648\n",
    .doc = "The gradient of scatter_reduce with respect to its values.\n" BACKWARD_DOC
           "@param index As it was given to the op.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.scatter_reduce_grad([3.0, 1.0], [0, 1, 0], [2, 1], 'max')\n"
           "array([0., 1., 3.])\n",
    .run = scatter_reduce_grad,
};
