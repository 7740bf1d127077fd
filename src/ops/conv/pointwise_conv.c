/* The convolution with one cell, and its two gradients. */
#include "passes.h"
#include "pointwise.h"

static int multiply(o3l_call *call, int32_t result, const o3l_array *features,
                    const o3l_array *matrix, bool transposed)
{
    int64_t shape[] = {features->shape[0], matrix->shape[!transposed]};
    o3l_array *output = o3l_output(call, result, matrix->dtype, 2, shape);
    if (!output)
        return O3L_FAILED;
    if (!features->size || !matrix->size)
        return o3l_zero(call, output->data, output->size * o3l_item_bytes(output->dtype));
    struct dense_product product = {shape[0],     features->shape[1], shape[1],    features->data,
                                    matrix->data, transposed,         output->data};
    return PICK_VARIANT(multiply_dense, call, output->dtype)(call, &product);
}

O3L_NAMES(pointwise_conv, (weight, features), (out));

static int pointwise_conv(o3l_call *call)
{
    struct pointwise_conv_args args = pointwise_conv_args(call);
    return multiply(call, O3L_RESULT(pointwise_conv, out), args.features->array, args.weight->array,
                    false);
}

const o3l_op pointwise_conv_op = {
    .signature = "open3dlike::pointwise_conv(Tensor weight, Tensor features) -> Tensor",
    .contract = "internal\n"
                "T: f32 | f64\n"
                "weight: T[Cin, Cout]\n"
                "features: T[N, Cin]\n"
                "-> out: T[N, Cout]\n"
                "linear weight, features\n"
                "gradient weight: pointwise_conv_backprop_filter(out_gradient=grad(out))\n"
                "gradient features: pointwise_conv_backprop_input(out_gradient=grad(out))\n",
    .doc = "features @ weight, with the same bits for any number of threads.\n"
           "@param weight The matrix.\n"
           "@param features One row for each point.\n",
    .run = pointwise_conv,
    .names = pointwise_conv_names,
};

O3L_NAMES(pointwise_conv_backprop_filter, (weight, features, out_gradient), (out));

static int pair_each_row_with_itself(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct operands *operands = context;
    int32_t *index = operands->index->data;
    int64_t *splits = operands->row_splits->data;
    for (int64_t row = begin; row < end; row++)
        index[row] = (int32_t)(splits[row] = row);
    return O3L_OK;
}

static int pointwise_conv_backprop_filter(o3l_call *call)
{
    struct pointwise_conv_backprop_filter_args args = pointwise_conv_backprop_filter_args(call);
    int64_t rows = args.features->array->shape[0];
    o3l_array index = {.data = o3l_scratch(call, rows + 1, sizeof(int32_t)), .size = rows};
    o3l_array splits = {.data = o3l_scratch(call, rows + 1, sizeof(int64_t)), .size = rows + 1};
    o3l_array cells = {.data = o3l_scratch_zeroed(call, rows, 1), .size = rows, .dtype = O3L_U8};
    struct operands operands = {.filters = args.weight->array,
                                .features = args.features->array,
                                .index = &index,
                                .kernel_index = &cells,
                                .row_splits = &splits,
                                .out_gradient = args.out_gradient->array};
    if (!index.data || !splits.data || !cells.data ||
        o3l_parallel_for(call, rows + 1, 1 << 17, pair_each_row_with_itself, &operands))
        return O3L_FAILED;
    return run_filter_gradient(call, &operands, O3L_RESULT(pointwise_conv_backprop_filter, out));
}

const o3l_op pointwise_conv_backprop_filter_op = {
    .signature = "open3dlike::pointwise_conv_backprop_filter(Tensor weight, Tensor features, "
                 "Tensor out_gradient) -> Tensor",
    .contract = "internal\n"
                "T: f32 | f64\n"
                "weight: T[Cin, Cout]\n"
                "features: T[N, Cin]\n"
                "out_gradient: T[N, Cout]\n"
                "require N < 2147483648\n"
                "-> out: T[Cin, Cout]\n",
    .doc = "The gradient of pointwise_conv with respect to its weight.\n"
           "@param weight Only its shape is used.\n"
           "@param features One row for each point.\n"
           "@param out_gradient The gradient of the result.\n",
    .run = pointwise_conv_backprop_filter,
    .names = pointwise_conv_backprop_filter_names,
};

O3L_NAMES(pointwise_conv_backprop_input, (weight, out_gradient), (out));

static int pointwise_conv_backprop_input(o3l_call *call)
{
    struct pointwise_conv_backprop_input_args args = pointwise_conv_backprop_input_args(call);
    return multiply(call, O3L_RESULT(pointwise_conv_backprop_input, out), args.out_gradient->array,
                    args.weight->array, true);
}

const o3l_op pointwise_conv_backprop_input_op = {
    .signature =
        "open3dlike::pointwise_conv_backprop_input(Tensor weight, Tensor out_gradient) -> Tensor",
    .contract = "internal\n"
                "T: f32 | f64\n"
                "weight: T[Cin, Cout]\n"
                "out_gradient: T[N, Cout]\n"
                "-> out: T[N, Cin]\n",
    .doc = "The gradient of pointwise_conv with respect to its features.\n"
           "@param weight The matrix.\n"
           "@param out_gradient The gradient of the result.\n",
    .run = pointwise_conv_backprop_input,
    .names = pointwise_conv_backprop_input_names,
};
