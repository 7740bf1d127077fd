/* The sparse convolution and the gradients of its filters and features. */
#include "passes.h"
#include "shared_docs.h"

O3L_NAMES(sparse_conv,
          (filters, inp_features, inp_importance, neighbors_index, neighbors_kernel_index,
           neighbors_importance, neighbors_row_splits, normalize, max_temp_mem_MB, allow_tf32,
           outputs_first),
          (out));

static int sparse_conv(o3l_call *call)
{
    struct sparse_conv_args args = sparse_conv_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                .outputs_first = args.outputs_first->integer,
                                .kernel_index = args.neighbors_kernel_index->array};
    return run_forward(call, &operands, O3L_RESULT(sparse_conv, out));
}

const o3l_op sparse_conv_op = {
    .signature =
        "open3dlike::sparse_conv(Tensor filters, Tensor inp_features, Tensor? inp_importance, "
        "Tensor neighbors_index, Tensor neighbors_kernel_index, Tensor? "
        "neighbors_importance, Tensor neighbors_row_splits, bool normalize=False, int "
        "max_temp_mem_MB=64, bool allow_tf32=False, *, bool outputs_first=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout] if not outputs_first "
                "else [Cout, First, ...Rest, Cin]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "-> out: T[M, Cout]\n"
                "linear filters, inp_features\n"
                "gradient filters: sparse_conv_backprop_filter(out_features_gradient=grad(out))\n"
                "gradient inp_features: "
                "sparse_conv_backprop_input(out_features_gradient=grad(out))\n"
                "gradient neighbors_importance, inp_importance: "
                "sparse_conv_backprop_importance(out_features_gradient=grad(out))\n",
    .doc = "Convolve features over a list of pairs that each name a kernel cell.\n"
           "\n"
           "Each pair adds its input's features, times the matrix of its cell, to its output.\n"
           "@see sparse_conv_neighbors, sparse_conv_transpose, continuous_conv\n"
           "@return out One row for each output point; zeros if it has no pairs.\n" PAIR_DOC
               PLAIN_SCALING_DOC SPARSE_FILTER_DOC LAYOUT_DOC SPARSE_EXAMPLE
           ">>> ops.sparse_conv(filters, features, None, *pairs).tolist()\n"
           "[[32.0], [3.0]]\n",
    .run = sparse_conv,
    .names = sparse_conv_names,
};

O3L_NAMES(sparse_conv_backprop_filter,
          (filters, inp_features, inp_importance, neighbors_index, neighbors_kernel_index,
           neighbors_importance, neighbors_row_splits, out_features_gradient, normalize,
           max_temp_mem_MB, allow_tf32, outputs_first),
          (out));

static int sparse_conv_backprop_filter(o3l_call *call)
{
    struct sparse_conv_backprop_filter_args args = sparse_conv_backprop_filter_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                .outputs_first = args.outputs_first->integer,
                                .kernel_index = args.neighbors_kernel_index->array,
                                .out_gradient = args.out_features_gradient->array};
    return run_filter_gradient(call, &operands, O3L_RESULT(sparse_conv_backprop_filter, out));
}

const o3l_op sparse_conv_backprop_filter_op = {
    .signature =
        "open3dlike::sparse_conv_backprop_filter(Tensor filters, Tensor inp_features, Tensor? "
        "inp_importance, Tensor neighbors_index, Tensor neighbors_kernel_index, Tensor? "
        "neighbors_importance, Tensor neighbors_row_splits, Tensor out_features_gradient, "
        "bool normalize=False, int max_temp_mem_MB=64, bool allow_tf32=False, *, bool "
        "outputs_first=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout] if not outputs_first "
                "else [Cout, First, ...Rest, Cin]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> out: T[First, ...Rest, Cin, Cout] if not outputs_first "
                "else [Cout, First, ...Rest, Cin]\n",
    .doc = "The gradient of sparse_conv with respect to its filters.\n"
           "\n" FILTER_GRADIENT_DOC PAIR_DOC PLAIN_SCALING_DOC SPARSE_FILTER_DOC
               LAYOUT_DOC SPARSE_EXAMPLE
           ">>> ops.sparse_conv_backprop_filter(filters, features, None, *pairs, [[1], "
           "[1]]).tolist()\n"
           "[[[5.0]], [[3.0]]]\n",
    .run = sparse_conv_backprop_filter,
    .names = sparse_conv_backprop_filter_names,
};

O3L_NAMES(sparse_conv_backprop_input,
          (filters, inp_features, inp_importance, neighbors_index, neighbors_kernel_index,
           neighbors_importance, neighbors_row_splits, out_features_gradient, normalize,
           max_temp_mem_MB, allow_tf32, outputs_first),
          (out));

static int sparse_conv_backprop_input(o3l_call *call)
{
    struct sparse_conv_backprop_input_args args = sparse_conv_backprop_input_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                .outputs_first = args.outputs_first->integer,
                                .kernel_index = args.neighbors_kernel_index->array,
                                .out_gradient = args.out_features_gradient->array};
    return run_input_gradient(call, &operands, O3L_RESULT(sparse_conv_backprop_input, out));
}

const o3l_op sparse_conv_backprop_input_op = {
    .signature =
        "open3dlike::sparse_conv_backprop_input(Tensor filters, Tensor inp_features, Tensor? "
        "inp_importance, Tensor neighbors_index, Tensor neighbors_kernel_index, Tensor? "
        "neighbors_importance, Tensor neighbors_row_splits, Tensor out_features_gradient, "
        "bool normalize=False, int max_temp_mem_MB=64, bool allow_tf32=False, *, bool "
        "outputs_first=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout] if not outputs_first "
                "else [Cout, First, ...Rest, Cin]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> out: T[N, Cin]\n",
    .doc = "The gradient of sparse_conv with respect to its inp_features.\n"
           "\n" INPUT_GRADIENT_DOC PAIR_DOC PLAIN_SCALING_DOC SPARSE_FILTER_DOC
               LAYOUT_DOC SPARSE_EXAMPLE
           ">>> ops.sparse_conv_backprop_input(filters, features, None, *pairs, [[1], "
           "[1]]).tolist()\n"
           "[[1.0], [11.0]]\n",
    .run = sparse_conv_backprop_input,
    .names = sparse_conv_backprop_input_names,
};
