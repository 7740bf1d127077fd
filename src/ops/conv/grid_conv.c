/* The sparse convolution with its filters stored as [out][cell][in], and its two gradients. */
#include "passes.h"

#define GRID_OPERANDS(args)                                                                        \
    .outputs_first = true, .filters = (args).weight->array, .features = (args).features->array,    \
    .index = (args).index->array, .kernel_index = (args).kernel_index->array,                      \
    .row_splits = (args).row_splits->array

#define GRID_CONV_DOC                                                                              \
    "@param weight A matrix for each kernel cell, with the cells on the middle axis.\n"            \
    "@param features One row for each input.\n"                                                    \
    "@param index The input of each pair.\n"                                                       \
    "@param kernel_index The kernel cell of each pair.\n"                                          \
    "@param row_splits Where each output's pairs start and end.\n"

O3L_NAMES(grid_conv, (weight, features, index, kernel_index, row_splits), (out));

static int grid_conv(o3l_call *call)
{
    struct grid_conv_args args = grid_conv_args(call);
    struct operands operands = {GRID_OPERANDS(args)};
    return run_forward(call, &operands, O3L_RESULT(grid_conv, out));
}

const o3l_op grid_conv_op = {
    .signature = "open3dlike::grid_conv(Tensor weight, Tensor features, "
                 "Tensor index, Tensor kernel_index, Tensor row_splits) -> Tensor",
    .contract = "internal\n"
                "T: f32 | f64\n"
                "weight: T[Cout, K, Cin]\n"
                "features: T[N, Cin]\n"
                "index: i32[E] in [0, N)\n"
                "kernel_index: i32[E] in [0, K)\n"
                "row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648 and K < 2147483648\n"
                "-> out: T[M, Cout]\n"
                "linear weight, features\n"
                "gradient weight: grid_conv_backprop_filter(out_gradient=grad(out))\n"
                "gradient features: grid_conv_backprop_input(out_gradient=grad(out))\n",
    .doc = "sparse_conv for filters that have their output channels first.\n" GRID_CONV_DOC,
    .run = grid_conv,
    .names = grid_conv_names,
};

O3L_NAMES(grid_conv_backprop_filter,
          (weight, features, index, kernel_index, row_splits, out_gradient), (out));

static int grid_conv_backprop_filter(o3l_call *call)
{
    struct grid_conv_backprop_filter_args args = grid_conv_backprop_filter_args(call);
    struct operands operands = {GRID_OPERANDS(args), .out_gradient = args.out_gradient->array};
    return run_filter_gradient(call, &operands, O3L_RESULT(grid_conv_backprop_filter, out));
}

const o3l_op grid_conv_backprop_filter_op = {
    .signature =
        "open3dlike::grid_conv_backprop_filter(Tensor weight, Tensor features, "
        "Tensor index, Tensor kernel_index, Tensor row_splits, Tensor out_gradient) -> Tensor",
    .contract = "internal\n"
                "T: f32 | f64\n"
                "weight: T[Cout, K, Cin]\n"
                "features: T[N, Cin]\n"
                "index: i32[E] in [0, N)\n"
                "kernel_index: i32[E] in [0, K)\n"
                "row_splits: splits[M] of E\n"
                "out_gradient: T[M, Cout]\n"
                "require N < 2147483648 and M < 2147483648 and K < 2147483648\n"
                "-> out: T[Cout, K, Cin]\n",
    .doc = "The gradient of grid_conv with respect to its weight.\n" GRID_CONV_DOC
           "@param out_gradient The gradient of the result.\n",
    .run = grid_conv_backprop_filter,
    .names = grid_conv_backprop_filter_names,
};

O3L_NAMES(grid_conv_backprop_input,
          (weight, features, index, kernel_index, row_splits, out_gradient), (out));

static int grid_conv_backprop_input(o3l_call *call)
{
    struct grid_conv_backprop_input_args args = grid_conv_backprop_input_args(call);
    struct operands operands = {GRID_OPERANDS(args), .out_gradient = args.out_gradient->array};
    return run_input_gradient(call, &operands, O3L_RESULT(grid_conv_backprop_input, out));
}

const o3l_op grid_conv_backprop_input_op = {
    .signature =
        "open3dlike::grid_conv_backprop_input(Tensor weight, Tensor features, "
        "Tensor index, Tensor kernel_index, Tensor row_splits, Tensor out_gradient) -> Tensor",
    .contract = "internal\n"
                "T: f32 | f64\n"
                "weight: T[Cout, K, Cin]\n"
                "features: T[N, Cin]\n"
                "index: i32[E] in [0, N)\n"
                "kernel_index: i32[E] in [0, K)\n"
                "row_splits: splits[M] of E\n"
                "out_gradient: T[M, Cout]\n"
                "require N < 2147483648 and M < 2147483648 and K < 2147483648\n"
                "-> out: T[N, Cin]\n",
    .doc = "The gradient of grid_conv with respect to its features.\n" GRID_CONV_DOC
           "@param out_gradient The gradient of the result.\n",
    .run = grid_conv_backprop_input,
    .names = grid_conv_backprop_input_names,
};
