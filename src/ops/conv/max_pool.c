/* Max pooling over a list of pairs, in memory that does not grow with pairs times channels. */
#include "max_pool.h"

enum { VALUES_PER_TASK = 1 << 18, PAIR_COST = 8 };

O3L_NAMES(max_pool, (features, index, row_splits), (out));
O3L_NAMES(max_pool_grad, (features, index, row_splits, out_gradient), (out));

static struct max_pool pool_of(const o3l_array *features, const o3l_array *index,
                               const o3l_array *splits)
{
    return (struct max_pool){.pairs = {.count = index->size,
                                       .row_count = splits->size - 1,
                                       .source_count = features->shape[0],
                                       .splits = splits->data,
                                       .sources = index->data},
                             .channels = features->shape[1],
                             .features = features->data};
}

static int run_rows(o3l_call *call, pool_task *task, struct max_pool *pool)
{
    int64_t grain = VALUES_PER_TASK / (pool->channels + PAIR_COST) + 1;
    return o3l_parallel_for(call, work_of(&pool->pairs), grain, task, pool);
}

static int max_pool(o3l_call *call)
{
    struct max_pool_args args = max_pool_args(call);
    const o3l_array *features = args.features->array;
    struct max_pool pool = pool_of(features, args.index->array, args.row_splits->array);
    o3l_array *out = output_rows_like(call, O3L_RESULT(max_pool, out), features->dtype, features,
                                      pool.pairs.row_count);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    pool.pooled = out->data;
    return run_rows(call, PICK_VARIANT(pool_rows, call, features->dtype), &pool);
}

/* Pools again, so that the caller need not keep the result, and may change it. */
static int max_pool_grad(o3l_call *call)
{
    struct max_pool_grad_args args = max_pool_grad_args(call);
    const o3l_array *features = args.features->array, *gradient = args.out_gradient->array;
    o3l_dtype dtype = features->dtype;
    o3l_array *out = o3l_output(call, O3L_RESULT(max_pool_grad, out), dtype, 2, features->shape);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    struct max_pool pool = pool_of(features, args.index->array, args.row_splits->array);
    if (!pool.pairs.count)
        return o3l_zero(call, out->data, out->size * o3l_item_bytes(dtype));
    pool.pooled_gradient = gradient->data;
    pool.gradient = out->data;
    if (!(pool.pooled = o3l_scratch(call, gradient->size, o3l_item_bytes(dtype))) ||
        run_rows(call, PICK_VARIANT(pool_rows, call, dtype), &pool) ||
        invert_pairs(call, &(struct convolution){.dtype = dtype, .pairs = pool.pairs}, &pool.pairs))
        return O3L_FAILED;
    return run_rows(call, PICK_VARIANT(unpool_rows, call, dtype), &pool);
}

#define POOL_DOC                                                                                   \
    "@param features One row for each input.\n"                                                    \
    "@param index The input of each pair.\n"                                                       \
    "@param row_splits Where each output's pairs start and end.\n"

const o3l_op max_pool_op = {
    .signature = "open3dlike::max_pool(Tensor features, Tensor index, Tensor row_splits) -> Tensor",
    .contract = "T: f32 | f64\n"
                "features: T[N, C]\n"
                "index: i32[E] in [0, N)\n"
                "row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "-> out: T[M, C]\n"
                "gradient features: max_pool_grad(out_gradient=grad(out))\n"
                "internal\n",
    .doc = "The maximum of 0 and the inputs of each output, channel by channel.\n" POOL_DOC
           "@return out One row for each output.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.max_pool([[2.0], [-1.0]], [0, 1, 1], [0, 2, 3]).tolist()\n"
           "[[2.0], [0.0]]\n",
    .run = max_pool,
    .names = max_pool_names,
};

const o3l_op max_pool_grad_op = {
    .signature = "open3dlike::max_pool_grad(Tensor features, Tensor index, Tensor row_splits, "
                 "Tensor out_gradient) -> Tensor",
    .contract = "T: f32 | f64\n"
                "features: T[N, C]\n"
                "index: i32[E] in [0, N)\n"
                "row_splits: splits[M] of E\n"
                "out_gradient: T[M, C]\n"
                "require N < 2147483648 and M < 2147483648\n"
                "-> out: T[N, C]\n"
                "internal\n",
    .doc = "The gradient of max_pool. Every input that equals a maximum gets all of it.\n" POOL_DOC
           "@param out_gradient The gradient of its result.\n"
           "@return out The gradient of the features.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.max_pool_grad([[2.0], [2.0]], [0, 1], [0, 2], [[5.0]]).tolist()\n"
           "[[5.0], [5.0]]\n",
    .run = max_pool_grad,
    .names = max_pool_grad_names,
};
